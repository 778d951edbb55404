"""A run: its settings with the defaults filled in, and the id that follows from them."""

import json
from dataclasses import dataclass, fields
from functools import lru_cache
from hashlib import sha256
from typing import Any

import grammar
from models.config import TRAINER_VERSION, Architecture, Protocol, RunConfig, halves
from orchestrator.errors import InputError
from orchestrator.spec.settings import DATA, MODEL, SETTINGS, TRAINING, Settings

_TREE_DEFAULTS = {"batch_size": 1, "eval_every": 5000, "min_steps": 150_000}
_TRANSFORMER_ONLY = ("layers", "heads", "objective", "positions", "tied_embeddings")
_DEFAULTS = {name: setting.default for name, setting in SETTINGS.items()}


@dataclass(frozen=True, slots=True)
class Run:
    id: str
    settings: Settings
    """Those that apply to it, and `quick`."""
    data_key: str
    lineage: str | None
    """Shared by the fixed-length runs that differ only in `max_steps`, if a longer can continue a shorter."""

    def _part(self, kind: Any, **given: Any) -> Any:
        return kind(
            **{f.name: self.settings[f.name] for f in fields(kind) if f.name in self.settings} | given
        )

    @property
    def data(self) -> grammar.DataConfig:
        return self._part(grammar.DataConfig)

    @property
    def protocol(self) -> Protocol:
        return self._part(Protocol)

    @property
    def config(self) -> RunConfig:
        return self._part(RunConfig, dropout=self.settings.get("dropout", 0.0))

    def architecture(self, vocabulary: int = 100, longest_source: int = 0) -> Architecture:
        """Planning, which has no dataset yet, uses the defaults."""
        return self._part(
            Architecture, vocabulary=vocabulary, slots=max(self.settings.get("min_slots", 20), longest_source)
        )

    @property
    def expected_steps(self) -> int:
        """A guess for ordering and estimates: early stopping mostly comes some evaluations after it is allowed."""
        last = self.settings["max_steps"]
        if self.settings["patience"] is None:
            return last
        guess = self.settings["min_steps"] + 5 * self.settings["patience"] * self.settings["eval_every"]
        return min(guess, last or guess)


def digest(value: Any) -> str:
    return sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def data_identity(config: grammar.DataConfig, extensions: list[str]) -> Settings:
    """What a dataset follows from. Its digest is the dataset's key in the store."""
    return grammar.identity(config) | ({"extensions": extensions} if extensions else {})


def expand_cell(settings: Settings) -> Settings:
    """`cell` as `encoder` and `decoder`. One of those beside it wins."""
    both = dict.fromkeys(("encoder", "decoder"), settings["cell"]) if "cell" in settings else {}
    return both | {name: value for name, value in settings.items() if name != "cell"}


def with_defaults(given: Settings) -> Settings:
    """Every setting, whether or not it applies."""
    full = _DEFAULTS | given
    follow = (_TREE_DEFAULTS if "tree" in (full["encoder"], full["decoder"]) else {}) | (
        {"patience": 6} if full["brackets"] else {}
    )
    full |= follow | given
    return full | {"cell": full["encoder"] if full["encoder"] == full["decoder"] else None}


def _check(full: Settings) -> None:
    pair = full["encoder"], full["decoder"]
    rules = [
        ("tree" in pair and full["attention"] != "none",
         f"attention: {full['attention']} does not go with a tree, which has no state per word. Set it to none."),
        ("tree" in pair and full["brackets"],
         "brackets: true does not go with a tree model, which is given the parse already. Set it to false."),
        ("transformer" in pair and pair[0] != pair[1],
         f"encoder: {pair[0]} and decoder: {pair[1]} do not pair. A Transformer is both; use cell: transformer."),
        ("transformer" in pair and full["attention"] != "none",
         f"attention: {full['attention']} is for recurrent decoders; a Transformer has its own. Set it to none."),
        ("transformer" in pair and full["hidden_size"] % full["heads"],
         f"heads: {full['heads']} does not divide hidden_size: {full['hidden_size']}. Change one of them."),
        (full["patience"] is None and full["max_steps"] is None,
         "patience: null never stops early, so the run would not end. Set max_steps too."),
        (full["decay"] != "none" and full["max_steps"] is None,
         f"decay: {full['decay']} needs to know where the rate reaches 0. Set max_steps too."),
    ]  # fmt: skip
    for broken, message in rules:
        if broken:
            raise InputError(message)


def _idle(full: Settings) -> set[str]:
    """The model and training settings that have no effect on this run."""
    pair = full["encoder"], full["decoder"]
    applies = {
        "attention": not {"tree", "transformer"} & set(pair),
        "parses": "tree" in pair,
        "min_slots": full["attention"] != "none",
        "dropout": pair[1] != "tree",
        "teacher_forcing": pair[1] not in ("tree", "transformer"),
        "cut_loss": pair[1] not in ("tree", "transformer") and full["teacher_forcing"] < 1,
        "weight_decay": full["optimizer"] == "adamw",
        "min_steps": full["patience"] is not None,
    } | dict.fromkeys(_TRANSFORMER_ONLY, "transformer" in pair)
    return {name for name, used in applies.items() if not used}


class Resolver:
    """Makes runs from given settings. It reads each named file once, so make a new one for each plan."""

    def __init__(self, extensions: tuple[str, ...] = (), quick: bool = False) -> None:
        """`extensions` are the digests of the sweep's Python files."""
        self._extensions, self._quick = list(extensions), quick
        self._data = lru_cache(maxsize=None)(self._resolve_data)

    def _resolve_data(self, values: tuple[Any, ...]) -> tuple[Settings, Settings, str]:
        config = grammar.DataConfig(**dict(zip(DATA, values, strict=True)))
        try:
            settings, identity = grammar.resolve(config), data_identity(config, self._extensions)
        except grammar.DataError as error:
            raise InputError(str(error)) from None
        return settings, identity, digest(identity)

    def runs(self, given: Settings, seeds: list[int]) -> list[Run]:
        full = with_defaults(given)
        _check(full)
        data, of_data, data_key = self._data(tuple(full[name] for name in DATA))
        idle, versions = _idle(full), halves()
        own = {name: full[name] for name in (*MODEL, *TRAINING) if name not in idle}
        identity = {
            name: value
            for name, value in own.items()
            if name != "cell" and value not in SETTINGS[name].frozen
        }
        identity["data"] = of_data
        identity["versions"] = {"trainer": TRAINER_VERSION} | {
            half: versions[full[half]] for half in ("encoder", "decoder")
        }
        if self._quick:
            identity["quick"] = True
        continues = full["patience"] is None and full["decay"] == "none"
        return [
            Run(
                digest(identity | {"seed": seed}),
                data | own | {"seed": seed, "quick": self._quick},
                data_key,
                digest(identity | {"seed": seed, "max_steps": None}) if continues else None,
            )
            for seed in seeds
        ]
