"""The registry of tasks. Add one with `TASKS[name] = Task(...)`."""

from grammar.errors import DataError, suggest
from grammar.tasks.passive import PASSIVE
from grammar.tasks.question import QUESTION
from grammar.tasks.task import Task
from grammar.tasks.tense import TENSE

TASKS: dict[str, Task] = {"question": QUESTION, "tense": TENSE, "passive": PASSIVE}


def get_task(name: str, paper: str | None = None) -> Task:
    """The task, in the form that this paper gave it."""
    if name not in TASKS:
        raise DataError(
            f"There is no task {name!r}. {suggest(name, TASKS)} A task of your own must be loaded first."
        )
    return TASKS[name].by_paper.get(paper or "", TASKS[name])
