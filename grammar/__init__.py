"""Sentences, rules, datasets, file formats and metrics. Needs only numpy."""

from grammar.build import build_dataset
from grammar.cfg import grammar_path
from grammar.config import DataConfig
from grammar.dataset import SPLITS, Dataset, Split
from grammar.errors import DataError
from grammar.metrics import METRICS, METRICS_VERSION, Count, score
from grammar.settings import identity, named_files, resolve
from grammar.tasks import TASKS
from grammar.tasks.task import Differ, Example, Task
from grammar.trees import Tree, join, word

__all__ = [
    "METRICS",
    "METRICS_VERSION",
    "SPLITS",
    "TASKS",
    "Count",
    "DataConfig",
    "DataError",
    "Dataset",
    "Differ",
    "Example",
    "Split",
    "Task",
    "Tree",
    "build_dataset",
    "grammar_path",
    "identity",
    "join",
    "named_files",
    "resolve",
    "score",
    "word",
]
