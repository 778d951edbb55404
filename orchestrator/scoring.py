"""A run's metrics from its predictions: when it ends, and again whenever a metric is new or has changed."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

import grammar
from grammar.metrics.scoring import Metrics
from orchestrator.console import tell
from orchestrator.errors import InputError, StoreError
from orchestrator.spec.documents import digest
from orchestrator.spec.parts import Parts
from orchestrator.spec.runs import Run
from orchestrator.store import tables
from orchestrator.store.files import stamp
from orchestrator.store.records import Record
from orchestrator.store.store import Store

LOG_ODDS = "gen_log_odds"
Scores = dict[str, Any]
"""Fields of a `Record`."""


def _versions(metrics: Metrics) -> Scores:
    each = {name: metric.version for name, metric in metrics.items()}
    return {"metrics_version": grammar.METRICS_VERSION, "metric_versions": each}


def scores(
    dataset: grammar.Dataset,
    outputs: dict[str, Any],
    metrics: Metrics,
    log_odds: Sequence[float | None] = (),
    with_task: bool = True,
) -> Scores:
    """Scores the outputs for each split."""
    counts: dict[str, list[float]] = {}
    for split, each in outputs.items():
        found = grammar.score(dataset, split, each, metrics=metrics, with_task=with_task)
        counts |= {name: list(count) for name, count in found.items()}
    if known := [value for value in log_odds if value is not None and np.isfinite(value)]:
        counts[LOG_ODDS] = [float(np.sum(known, dtype=np.float64)), len(known)]
    means = {name: hits / total for name, (hits, total) in counts.items()}
    return _versions(metrics) | {"metrics": means, "counts": counts}


def stored_outputs(store: Store, record: Record) -> tuple[dict[str, list[str]], list[float | None]]:
    """The predictions for each split, and the log odds."""
    columns = tables.decode(tables.PREDICTIONS, store.results.content(record, tables.PREDICTIONS)).to_pydict()
    outputs: dict[str, list[str]] = {"test": [], "gen": []}
    for split, text in zip(columns["split"], columns["prediction"], strict=True):
        outputs[split].append(text)
    return outputs, columns["log_odds"]


class Rescorer:
    """Brings records up to date with a plan's metrics. It saves what it computes, if the store can be written.

    With `force` it computes every metric again.
    """

    def __init__(self, store: Store, parts: Parts, force: bool = False) -> None:
        self._store, self._parts, self._force, self._writable = store, parts, force, True
        self._versions = _versions(parts.metrics)
        self._key = digest(self._versions)
        self._later = {digest([name, metric.version]): metric for name, metric in parts.later_metrics.items()}
        self._saved = {file.parts[:3]: file.path for file in store.files.sealed("scores") if file.whole}

    def state(self, run_id: str, record_path: str) -> str:
        """Changes whenever `current` may give other metrics for this record."""
        rescored = self._saved.get((run_id, digest(record_path), self._key))
        more = [*self._later, *filter(None, [rescored])]
        return f"{record_path} {grammar.METRICS_VERSION}" + f" {digest(more)}" * bool(more)

    def current(self, run: Run, record: Record) -> Record:
        if record.status != "finished":
            return record
        stored = cache(partial(stored_outputs, self._store, record))

        def compute(metrics: Metrics, whole: bool) -> Scores:
            try:
                dataset = self._store.dataset(run.data_key, run.data, keep=False)
                return scores(dataset, stored()[0], metrics, stored()[1] if whole else (), whole)
            except grammar.DataError as error:
                raise InputError(f"Run {run.id} cannot be scored: {error} The run itself is safe.") from None

        base = self._read(record, self._key)
        if not base and (self._force or any(getattr(record, k) != v for k, v in self._versions.items())):
            base = self._save(record, self._key, compute(self._parts.metrics, True))
        record = replace(record, **base or {})
        for key, metric in self._later.items():
            if not (found := self._read(record, key)):
                found = compute({metric.name: metric}, False)
                found = self._save(record, key, found) if metric.version else found
            for column in found["metrics"].keys() & record.metrics.keys():
                raise InputError(f"The metric {metric.name!r} would replace the column {column}. Rename it.")
            record = replace(
                record, metrics=record.metrics | found["metrics"], counts=record.counts | found["counts"]
            )
        return record

    def _read(self, record: Record, key: str) -> Scores | None:
        if not self._force and (path := self._saved.get((record.run_id, digest(record.path), key))):
            with suppress(FileNotFoundError, ValueError):  # deleted or damaged, and it can be computed again
                return json.loads(self._store.files.read(path))
        return None

    def _save(self, record: Record, key: str, found: Scores) -> Scores:
        if self._writable:
            stem = f"scores/{record.run_id[:2]}/{record.run_id}.{digest(record.path)}.{key}.{stamp()}"
            try:
                self._store.files.seal(stem, "json", json.dumps(found).encode(), durable=False)
            except StoreError:
                self._writable = False
                tell(
                    [
                        f"{self._store.files.shown} cannot be written, so the new scores are used but not saved."
                    ]
                )
        return found
