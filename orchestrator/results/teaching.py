"""Counts the deciding examples that a model was trained on, in its own run or in one that it starts from."""

from hiersweep import grammar
from hiersweep.grammar.datasets.describe import training_evidence
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.results.leaks import training_of
from hiersweep.orchestrator.store.store import Store


def _in_dataset(dataset: grammar.Dataset, task: str) -> int:
    """Counts the training examples of a task on which the rules differ, shots among them."""
    if task not in dataset.markers:
        return 0
    shots = int(dataset.splits["train"].is_shot.sum()) if task == dataset.task else 0
    return shots + int((training_evidence(dataset, task) == 1).sum())


class Teaching:
    """Counts the deciding examples of a store's runs, and reads each dataset once for a task."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._counts: dict[tuple[str, str], int] = {}

    def deciding_examples(self, run: Run) -> int:
        """Counts those of the run's task. It raises Damaged if some of the run's training is not known."""
        task = run.settings["task"]
        training = training_of(self._store, run)
        total = 0
        for trained in training.runs:
            key = (trained.data_key, task)
            if key not in self._counts:
                self._counts[key] = _in_dataset(training.dataset(trained), task)
            total += self._counts[key]
        return total
