"""Scores stored runs on one half of the gen set.

A record's own gen metrics cover the whole set, so nothing here reads them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from hashlib import sha256

from hiersweep import grammar
from hiersweep.grammar.datasets.gen_sets import GenSet
from hiersweep.grammar.language.cfg import BRACKETS
from hiersweep.grammar.metrics.scoring import Metrics
from hiersweep.orchestrator.common.errors import InputError, bad_input, suggest
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.inference.outputs import Outputs, read_outputs
from hiersweep.orchestrator.results.leaks import leaked_rows
from hiersweep.orchestrator.results.scores import LOG_ODDS, output_counts, stored_outputs
from hiersweep.orchestrator.results.scoring import Rescorer
from hiersweep.orchestrator.results.teaching import Teaching
from hiersweep.orchestrator.searching.definition import DEFAULT_METRIC, Search
from hiersweep.orchestrator.store.datasets import gen_set_key
from hiersweep.orchestrator.store.records import Record
from hiersweep.orchestrator.store.store import Store

REPORTED = (DEFAULT_METRIC, "gen_exact")
"""These columns are reported whatever the search maximizes."""
Counts = dict[str, Sequence[float]]


class Half(Enum):
    SEARCH = 0
    HELD_OUT = 1


def half_of(words: Sequence[str]) -> Half:
    """Gives a sentence's half. The words alone decide, so it holds for every candidate, whatever its data settings."""
    sentence = " ".join(word for word in words if word not in BRACKETS)
    return Half(sha256(sentence.encode()).digest()[0] % 2)


@dataclass(frozen=True)
class Score:
    """What one run scored on one half. Only a finished run has figures."""

    run_id: str
    task: str
    seed: int
    status: str
    test_exact: float | None = None
    """Without a test set, this is dev_exact."""
    gen: Mapping[str, float] = field(default_factory=dict)
    """The search's metric, and those of `REPORTED` that the run has."""
    gen_examples: int | None = None
    """The search's metric counted so many."""
    error: str | None = None
    skill: float | None = None
    deciding_examples: int = 0
    """The model was trained on so many examples of its task on which the rules differ."""


def _metrics(run: Run) -> Metrics:
    return {**run.parts.metrics, **run.parts.later_metrics}


def _of_gen_set(name: str, gen_set: GenSet) -> str:
    return f"gen_{gen_set.name}{name.removeprefix('gen')}"


class Scorer:
    """Scores stored runs on one half of their gen sets."""

    def __init__(self, store: Store, half: Half, search: Search) -> None:
        self._store = store
        self._half = half
        self._metric = search.metric
        self._metric_place = search.metric_place
        self._rows: dict[str, list[int]] = {}
        self._teaching = Teaching(store)
        self._checked: set[tuple[str, str]] = set()

    def check_metric(self, run: Run) -> None:
        """Refuses a metric that this run will not have, before it is trained. It scores the targets as outputs."""
        kind = (run.settings["task"], run.data.form)
        if self._metric == DEFAULT_METRIC or kind in self._checked:
            return
        self._checked.add(kind)
        with bad_input(grammar.DataError):
            self._store.create()
            known = self._columns(run, self._store.datasets.of(run))
            for gen_set in run.gen_sets:
                own = self._columns(run, self._store.datasets.gen_set(run, gen_set))
                known += [_of_gen_set(name, gen_set) for name in own]
        if self._metric not in known:
            raise InputError(
                f"{self._metric_place}: the task {kind[0]} has no metric {self._metric}. "
                f"{suggest(self._metric, known)}"
            )

    def _columns(self, run: Run, dataset: grammar.Dataset) -> list[str]:
        targets = Outputs(dataset.written(dataset.splits["gen"]))
        counts = output_counts(dataset, "gen", targets, _metrics(run))
        # A metric of the user's may apply only to wrong outputs.
        return sorted({*counts, LOG_ODDS, *(f"gen_{name}" for name in _metrics(run))})

    def scores(self, runs: Sequence[Run]) -> list[Score]:
        records = self._store.results.records(run.id for run in runs)
        rescorer = Rescorer(self._store, runs[0].parts)
        scores = {}
        # The store keeps one dataset open at a time.
        for run in sorted(runs, key=lambda run: run.data_key):
            record = records.get(run.id) or Record(run.id, "failed", {}, "")
            scores[run.id] = self._score(run, rescorer.current(run, record), rescorer)
        return [scores[run.id] for run in runs]

    def _score(self, run: Run, record: Record, rescorer: Rescorer) -> Score:
        score = Score(run.id, run.settings["task"], run.settings["seed"], record.status, error=record.error)
        if record.status == "failed":
            return score
        score = replace(score, deciding_examples=self._teaching.deciding_examples(run))
        if record.status != "finished":
            return score
        counts = self._counts(run, stored_outputs(self._store, record)["gen"])
        for gen_set in run.gen_sets:
            if self._metric.startswith(f"gen_{gen_set.name}_"):
                counts |= self._gen_set_counts(
                    run, gen_set, rescorer.gen_set_predictions(run, record, gen_set)
                )
        if self._metric not in counts:
            raise InputError(
                f"Run {run.id} ({score.task}) has no {self._metric}. A search needs, in each half of the gen set, "
                "examples that count towards it, which the model can read and was not trained on. Use more "
                "examples, or check the data with `hiersweep data`."
            )
        return replace(
            score,
            test_exact=record.metrics.get("test_exact", record.dev_exact),
            gen={
                name: counts[name][0] / counts[name][1]
                for name in (self._metric, *REPORTED)
                if name in counts
            },
            gen_examples=int(counts[self._metric][1]),
            skill=record.skill,
        )

    def _gen_set_counts(self, run: Run, gen_set: GenSet, table: bytes | None) -> Counts:
        if not table:
            return {}
        counts = self._counts(run, read_outputs(table)["gen"], gen_set)
        return {_of_gen_set(name, gen_set): count for name, count in counts.items()}

    def _counts(self, run: Run, outputs: Outputs, gen_set: GenSet | None = None) -> Counts:
        """Scores the outputs for this half of the run's gen split, or of one of its gen sets."""
        store = self._store
        dataset = store.datasets.gen_set(run, gen_set) if gen_set else store.datasets.of(run)
        key = gen_set_key(run, gen_set) if gen_set else run.data_key
        if key not in self._rows:
            inputs = dataset.word_lists(dataset.inputs(dataset.splits["gen"]))
            self._rows[key] = [row for row, words in enumerate(inputs) if half_of(words) is self._half]
        leaked = leaked_rows(store, run, dataset, gen_set)
        rows = [row for row in self._rows[key] if not leaked[row]]
        if not rows:
            return {}
        return output_counts(dataset, "gen", outputs.take(rows), _metrics(run), rows)
