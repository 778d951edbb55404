"""A run's metrics from its predictions: when it ends, and again whenever the metrics have changed."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

import grammar
from orchestrator.errors import InputError
from orchestrator.spec.runs import Run
from orchestrator.store import tables
from orchestrator.store.files import stamp
from orchestrator.store.results import Record
from orchestrator.store.store import Store

LOG_ODDS = "gen_log_odds"


def scores(counts: dict[str, grammar.Count], log_odds: Sequence[float | None] = ()) -> dict[str, Any]:
    """The part of a record that holds metrics. `counts` keeps each share's numerator and denominator."""
    metrics = {name: hits / total for name, (hits, total) in counts.items()}
    totals: dict[str, Any] = {name: list(count) for name, count in counts.items()}
    if known := [value for value in log_odds if value is not None and np.isfinite(value)]:
        totals[LOG_ODDS] = [float(np.sum(known, dtype=np.float64)), len(known)]
        metrics[LOG_ODDS] = totals[LOG_ODDS][0] / len(known)
    return {"metrics_version": grammar.METRICS_VERSION, "metrics": metrics, "counts": totals}


def run_of(record: Record) -> Run:
    return Run(record["run_id"], record["settings"], record["data_key"], None)


def rescore(store: Store, record: Record) -> dict[str, Any]:
    """`scores`, from the stored predictions."""
    dataset = store.dataset(record["data_key"], run_of(record).data)
    columns = tables.decode(tables.PREDICTIONS, store.results.content(record, tables.PREDICTIONS)).to_pydict()
    counts: dict[str, grammar.Count] = {}
    try:
        for split in ("test", "gen"):
            outputs = [
                text
                for own, text in zip(columns["split"], columns["prediction"], strict=True)
                if own == split
            ]
            counts |= grammar.score(dataset, split, outputs)
    except grammar.DataError as error:
        raise InputError(f"Run {record['run_id']} cannot be scored again: {error}") from None
    return scores(counts, columns["log_odds"])


def current(store: Store, record: Record, force: bool = False) -> Record:
    """The record with this release's metrics. Recomputed ones are kept beside the run for the next time."""
    if record["status"] != "finished" or (record["metrics_version"] == grammar.METRICS_VERSION and not force):
        return record
    folder = f"{record['folder']}/scores-{grammar.METRICS_VERSION}"
    if not force:
        for file in store.files.sealed(folder):
            if file.whole:
                return record | json.loads(store.files.read(file.path))
    fresh = rescore(store, record)
    if not force:
        store.files.seal(f"{folder}/{stamp()}", "json", json.dumps(fresh).encode())
    return record | fresh
