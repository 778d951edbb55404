"""Every setting: its type, default and meaning."""

import reprlib
from dataclasses import dataclass, fields
from functools import cache
from typing import Annotated, Any

from pydantic import Field, TypeAdapter, ValidationError

from grammar import DataConfig
from models import config
from orchestrator.errors import InputError, suggest
from orchestrator.limits import MAX_BATCH_SIZE, MAX_HIDDEN_SIZE

Settings = dict[str, Any]


@dataclass(frozen=True)
class Setting:
    kind: type
    default: Any
    help: str
    bounds: tuple[tuple[str, float], ...] = ()
    choices: tuple[str, ...] = ()
    nullable: bool = False
    frozen: tuple[Any, ...] = ()
    """For a setting added after runs were stored: the one value that gives the behaviour from before it.

    Run ids leave the setting out when it has this value. It never changes, whatever becomes of the default.
    """


def _whole(default: int | None, text: str, least: int = 1, most: int = 2**53, **more: Any) -> Setting:
    return Setting(int, default, text, (("ge", least), ("le", most)), **more)


def _choice(choices: tuple[str, ...], text: str, **more: Any) -> Setting:
    return Setting(str, choices[0], text, choices=choices, **more)


def _data_setting(default: Any, annotation: Any, text: str) -> Setting:
    kinds = getattr(annotation, "__args__", (annotation,))
    return Setting(list if isinstance(default, tuple) else kinds[0], default, text, nullable=default is None)


DATA = {f.name: _data_setting(f.default, f.type, f.metadata["help"]) for f in fields(DataConfig)}
MODEL = {
    "cell": Setting(str, "gru", "Sets both `encoder` and `decoder`."),
    "encoder": Setting(str, "gru", "A cell, `tree` or `transformer`."),
    "decoder": Setting(str, "gru", "A cell, `tree` or `transformer`."),
    "attention": _choice(config.ATTENTIONS, "The sequential decoder's attention."),
    "hidden_size": _whole(256, "Units in the state and in the embeddings.", most=MAX_HIDDEN_SIZE),
    "parses": _choice(config.PARSES, "The trees that a tree model is given."),
    "dropout": Setting(
        float, 0.1, "On the decoder's embeddings; in a Transformer on every branch.", (("ge", 0), ("lt", 1))
    ),
    "min_slots": _whole(
        20, "Attention has this many slots, or one per word of the longest source.", most=4096
    ),
    "layers": _whole(2, "Transformer blocks, in each of encoder and decoder.", most=128),
    "heads": _whole(4, "Transformer attention heads. They must divide `hidden_size`.", most=MAX_HIDDEN_SIZE),
    "objective": _choice(config.OBJECTIVES, "The Transformer's form and loss."),
    "positions": _choice(config.POSITIONS, "The Transformer's position embeddings."),
    "tied_embeddings": Setting(bool, False, "One table for a Transformer's inputs and output layer."),
}
TRAINING = {
    "optimizer": _choice(config.OPTIMIZERS, "Adam and AdamW use β = (0.9, 0.999) and ε = 1e-8."),
    "learning_rate": Setting(float, 0.001, "The step size, or its peak under a schedule.", (("gt", 0),)),
    "weight_decay": Setting(float, 0.01, "AdamW's decay, on every weight.", (("ge", 0),)),
    "warmup_steps": _whole(0, "The rate rises linearly over these steps.", least=0, frozen=(0,)),
    "decay": _choice(
        config.DECAYS, "After the warm-up the rate falls to 0 at `max_steps`.", frozen=("none",)
    ),
    "clip_norm": Setting(
        float, None, "Clip each run's gradient to this norm.", (("gt", 0),), nullable=True, frozen=(None,)
    ),
    "loss": _choice(("sum", "mean"), "Over the batch's words.", frozen=("sum",)),
    "batch_size": _whole(5, "Sentences of one source length per step. Trees: 1.", most=MAX_BATCH_SIZE),
    "teacher_forcing": Setting(
        float, 0.5, "The chance that a batch is teacher-forced.", (("ge", 0), ("le", 1))
    ),
    "cut_loss": Setting(bool, True, "A free-running batch's loss ends where its first sentence does."),
    "eval_every": _whole(1000, "Steps between dev evaluations. Trees: 5,000."),
    "min_steps": _whole(30_000, "No early stop before this step. Trees: 150,000.", least=0),
    "max_steps": _whole(None, "Stop here at the latest.", nullable=True),
    "patience": _whole(
        3, "Stop after so many evaluations without gain; null never does. Brackets: 6.", nullable=True
    ),
    "keep": _choice(("best", "last"), "Which weights are scored and stored.", frozen=("best",)),
    "track_generalization": Setting(
        bool, False, "Put `gen_hierarchical`, on a sample, in the curve.", frozen=(False,)
    ),
    "tf32": Setting(bool, False, "Let a GPU multiply in TF32: faster, and less exact.", frozen=(False,)),
    "seed": _whole(0, "Decides the run's weights, sentences, dropout and coins.", least=0),
    "order_seed": _whole(0, "Decides the order of sentence lengths, which a cohort shares.", least=0),
}
SETTINGS = DATA | MODEL | TRAINING
PATHS = ("grammar", "data_files")


@cache
def _adapter(name: str) -> TypeAdapter[Any]:
    setting = SETTINGS[name]
    bounds: dict[str, Any] = dict(setting.bounds) | (
        {"allow_inf_nan": False} if setting.kind is float else {}
    )
    kind: Any = Annotated[list[str] if setting.kind is list else setting.kind, Field(**bounds)]
    return TypeAdapter(kind)


def check_name(name: Any, place: str) -> None:
    if name not in SETTINGS:
        raise InputError(f"{place}: there is no setting {name!r}. {suggest(str(name), SETTINGS)}")


def coerce(name: str, value: Any, place: str) -> Any:
    """The value in its setting's type. `place` says where it was written, for the message if it has none."""
    check_name(name, place)
    setting = SETTINGS[name]
    if setting.kind is list and (value is None or isinstance(value, str)):
        value = [part.strip() for part in (value or "").split(",") if part.strip() not in ("", "none")]
    if value is None and setting.nullable:
        return None
    fault = f"{place}: {name} cannot be {'null' if value is None else reprlib.repr(value)}."
    if isinstance(value, bool) and setting.kind is not bool:
        raise InputError(f"{fault} It is not a true-or-false setting.")
    choices = tuple(config.halves()) if name in ("cell", "encoder", "decoder") else setting.choices
    if choices and value not in choices:
        raise InputError(f"{fault} {suggest(reprlib.repr(value).strip(chr(39)).lower(), choices)}")
    try:
        value = _adapter(name).validate_python(value)
    except ValidationError as error:
        raise InputError(f"{fault} {error.errors()[0]['msg'].replace('Input', 'It', 1)}.") from None
    return tuple(sorted(value)) if setting.kind is list else setting.kind(value)


def cell_value(settings: Settings, name: str) -> Any:
    """A resolved setting as it stands in a table: null where it does not apply, and a list joined by commas."""
    value = settings.get(name)
    return ",".join(value) if isinstance(value, list | tuple) else value
