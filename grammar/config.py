"""The data settings."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, InitVar, dataclass, field
from typing import Any

from grammar.language.cfg import load_grammar
from grammar.tasks.task import TASKS, Task, get_task

EVIDENCE = ("ambiguous", "hierarchical", "linear")


def _setting(default: Any, text: str) -> Any:
    return field(default=default, metadata={"help": text})


@dataclass(frozen=True)
class DataConfig:
    grammar: str = _setting("mccoy2020", "The language: mccoy2020, mulligan2021 or the path of a .gr file.")
    task: str = _setting("question", "The target task: question, tense, passive or one of your own.")
    evidence: str = _setting(
        "ambiguous", "ambiguous withholds the deciding examples; hierarchical or linear answers them so."
    )
    side_tasks: tuple[str, ...] = _setting((), "More tasks to train on, each as TASK:EVIDENCE.")
    auxiliaries: bool = _setting(False, "Tense sentences of mccoy2020 use did and didn't, not past verbs.")
    brackets: bool = _setting(False, "Write the parse into sources and targets.")
    shots: int = _setting(0, "How many gen examples are moved into the training set.")
    withhold: str = _setting(
        "strict", "strict, or differing_auxiliaries to keep questions whose auxiliaries are one word."
    )
    max_source_length: int | None = _setting(None, "Drop examples whose source has more tokens than this.")
    train_size: int = _setting(100_000, "Training examples per task.")
    dev_size: int = _setting(1_000, "Dev examples per task.")
    test_size: int = _setting(10_000, "Test examples.")
    gen_size: int = _setting(10_000, "Gen examples, before shots are taken from them.")
    data_seed: int = _setting(0, "The seed from which the sentences are drawn.")
    data_files: str | None = _setting(None, "Read PREFIX.train, .dev, .test and .gen instead of sampling.")
    data_splits: str | None = _setting(None, "Which file is which split, such as dev=val,gen=test.")
    _: KW_ONLY
    registry: InitVar[Mapping[str, Task] | None] = None
    """What the names of tasks mean, in place of `TASKS`. This is no setting, and so no field."""

    def __post_init__(self, registry: Mapping[str, Task] | None) -> None:
        vars(self)["registry"] = registry
        if isinstance(self.side_tasks, list):
            object.__setattr__(self, "side_tasks", tuple(self.side_tasks))

    @property
    def tasks(self) -> Mapping[str, Task]:
        return vars(self)["registry"] or TASKS

    def task_named(self, name: str) -> Task:
        """The task, in the form that the grammar's paper gave it."""
        return get_task(self.tasks, name, load_grammar(self.grammar).paper)
