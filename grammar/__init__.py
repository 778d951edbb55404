"""Sentences, rules, datasets, file formats and metrics. Needs only numpy."""

from grammar.build import build_dataset, dataset_from_files
from grammar.cfg import grammar_path
from grammar.config import DataConfig
from grammar.dataset import SPLITS, Dataset, Split
from grammar.describe import describe
from grammar.errors import DataError
from grammar.files import read_vocabulary, write_dataset
from grammar.metrics import METRICS, METRICS_VERSION, Count, score
from grammar.predictions import Prediction, read_predictions, score_predictions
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
    "Prediction",
    "Split",
    "Task",
    "Tree",
    "build_dataset",
    "dataset_from_files",
    "describe",
    "grammar_path",
    "identity",
    "join",
    "named_files",
    "read_predictions",
    "read_vocabulary",
    "resolve",
    "score",
    "score_predictions",
    "word",
    "write_dataset",
]
