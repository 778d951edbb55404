"""Finds the examples that a model was trained on, in its own run or in one that it starts from.

An example is known by its source, with its marker and without brackets, and a pair by its good sentence. Such a gen
example counts towards no metric.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from hiersweep import grammar
from hiersweep.grammar.config import SENTENCES
from hiersweep.grammar.datasets.gen_sets import GenSet
from hiersweep.grammar.language.cfg import BRACKETS
from hiersweep.grammar.tasks.task import UNKNOWN
from hiersweep.orchestrator.common.errors import Damaged
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.store.store import Store

_trained_on: WeakKeyDictionary[grammar.Dataset, dict[tuple[str, str], np.ndarray]] = WeakKeyDictionary()
"""For a dataset, by a split's name and a training set's key: which of the split's examples that training set has."""


def _inputs(dataset: grammar.Dataset, name: str, form: str) -> Iterator[str]:
    """Gives the texts by which examples of this form are known, for a split of any form."""
    split = dataset.splits[name]
    if form != SENTENCES:
        yield from map(" ".join, dataset.word_lists(split.source, BRACKETS))
        return
    for row, words in enumerate(dataset.word_lists(split.target, BRACKETS)):
        # Two sentences that differ only in their unknown words are not the same.
        yield split.written[row] if split.written and UNKNOWN in words else " ".join(words)


@dataclass(frozen=True)
class Training:
    """The runs whose training sets a model has met."""

    store: Store
    runs: list[Run]

    def has(self, dataset: grammar.Dataset, split: str) -> np.ndarray:
        """Says for each example of a split whether it was trained on. It raises Damaged if that cannot be told."""
        known = _trained_on.setdefault(dataset, {})
        found = np.zeros(len(dataset.splits[split]), dtype=bool)
        for run in self.runs:
            if (split, run.data_key) not in known:
                trained = set(_inputs(self.dataset(run), "train", dataset.form))
                met = [text in trained for text in _inputs(dataset, split, dataset.form)]
                known[split, run.data_key] = np.array(met, dtype=bool)
            found |= known[split, run.data_key]
        return found

    def dataset(self, run: Run) -> grammar.Dataset:
        try:
            # `of` would push the dataset that is being scored out of the store's memory.
            return self.store.datasets.stored(run.data_key) or self.store.datasets.of(run, keep=False)
        except grammar.DataError as error:
            raise Damaged(f"It is not known which examples run {run.id} was trained on. {error}") from None


def _origins(store: Store, run: Run) -> list[Run]:
    origins = []
    while origin := run.settings.get("init_run"):
        record = store.results.records([origin]).get(origin)
        if not record:
            raise Damaged(
                f"The store lacks run {origin}, from which run {run.id} starts, so it is not known which gen "
                "examples count. Copy it here with `hiersweep store copy`, or train it again."
            )
        run = record.run(run.parts)
        origins.append(run)
    return origins


def training_of(store: Store, run: Run) -> Training:
    """Gives all of a run's training. It raises Damaged if the store lacks a run that it starts from."""
    return Training(store, [run, *_origins(store, run)])


def _is_from_files(run: Run, gen_set: GenSet | None) -> bool:
    return bool(run.settings.get("data_files") or (gen_set and gen_set.file))


def may_leak(run: Run, gen_set: GenSet | None = None) -> bool:
    """Whether a run's gen split, or one of its gen sets, can have examples that it was trained on."""
    return "init_run" in run.settings or _is_from_files(run, gen_set)


def leaked_rows(
    store: Store, run: Run, dataset: grammar.Dataset, gen_set: GenSet | None = None
) -> np.ndarray:
    """Says for each gen example of the run's own dataset, or of a gen set's, whether the model was trained on it."""
    # Examples that are drawn for a run are drawn apart from its own training set.
    own = [run] if _is_from_files(run, gen_set) else []
    return Training(store, [*own, *_origins(store, run)]).has(dataset, "gen")


def countable_gen_rows(store: Store, run: Run, dataset: grammar.Dataset) -> np.ndarray:
    """Gives the rows of the run's gen split that count. There are none if that cannot be told."""
    with suppress(Damaged):  # Loading the run says so.
        return np.flatnonzero(~leaked_rows(store, run, dataset))
    return np.array([], dtype=np.int64)


def leak_notes(training: Training, dataset: grammar.Dataset, name: str) -> list[str]:
    """Counts the examples that were trained on in a dataset's test split, or in its gen split, called `name`."""
    met = training.has(dataset, "test" if name == "test" else "gen")
    if not met.any():
        return []
    place = "the run's training set"
    if len(training.runs) > 1:
        place = "the training set of the run or of one that it starts from"
    effect = "so the test scores may reflect memory" if name == "test" else "and count towards no gen metric"
    return [f"{met.sum():,} of the {len(met):,} {name} examples are in {place}, {effect}."]
