"""Sentences, rules, datasets, file formats and metrics. Needs only numpy."""

from grammar import metrics as metrics
from grammar import tasks as tasks
from grammar.config import DataConfig
from grammar.datasets.build import build_dataset, dataset_from_files, describe_mix
from grammar.datasets.dataset import SPLITS, Dataset, Split
from grammar.datasets.describe import describe
from grammar.datasets.notes import dataset_notes, setting_notes, task_notes
from grammar.datasets.settings import identity, is_bundled, is_unedited, named_files, resolve
from grammar.errors import DataError
from grammar.formats.files import read_vocabulary, write_dataset
from grammar.formats.predictions import Prediction, read_predictions, score_predictions
from grammar.language.cfg import grammar_path
from grammar.language.trees import Tree, join, word
from grammar.metrics.scoring import METRICS, METRICS_VERSION, Count, score
from grammar.tasks.task import TASKS, Differ, Example, Task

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
    "dataset_notes",
    "describe",
    "describe_mix",
    "grammar_path",
    "identity",
    "is_bundled",
    "is_unedited",
    "join",
    "named_files",
    "read_predictions",
    "read_vocabulary",
    "resolve",
    "score",
    "score_predictions",
    "setting_notes",
    "task_notes",
    "word",
    "write_dataset",
]
