"""A plan's runs, curves and predictions from the store, as polars DataFrames."""

from collections.abc import Iterable, Mapping

import polars as pl

import grammar
from orchestrator import scoring
from orchestrator.analysis.results import Results, Row
from orchestrator.spec.extensions import activate
from orchestrator.spec.plans import Plan
from orchestrator.spec.runs import Run
from orchestrator.spec.settings import SETTINGS, cell_value
from orchestrator.store import tables
from orchestrator.store.results import Record
from orchestrator.store.store import Store

_TYPES = {int: pl.Int64, float: pl.Float64, bool: pl.Boolean, str: pl.String, list: pl.String}
_MEASURES = {
    "steps": pl.Int64,
    "best_step": pl.Int64,
    "dev_exact": pl.Float64,
    "shots_seen": pl.Int64,
    "error": pl.String,
}


def runs_frame(runs: list[Run], records: Mapping[str, Record]) -> pl.DataFrame:
    found = [records.get(run.id, {}) for run in runs]
    own = sorted({name for record in records.values() for name in record.get("metrics", ())})
    columns = [
        pl.Series("run_id", [run.id for run in runs], pl.String),
        pl.Series("status", [record.get("status", "missing") for record in found], pl.String),
        pl.Series("quick", [run.settings["quick"] for run in runs], pl.Boolean),
    ]
    columns += [
        pl.Series(name, [cell_value(run.settings, name) for run in runs], _TYPES[s.kind])
        for name, s in SETTINGS.items()
    ]
    columns += [
        pl.Series(name, [record.get(name) for record in found], kind) for name, kind in _MEASURES.items()
    ]
    metrics = [record.get("metrics", {}) for record in found]
    for name in dict.fromkeys([*grammar.METRICS, scoring.LOG_ODDS, *own]):
        columns.append(pl.Series(name, [values.get(name) for values in metrics], pl.Float64))
    return pl.DataFrame(columns)


class Loader:
    def __init__(self, store: Store, plan: Plan, rescore: bool = False) -> None:
        activate(plan.extensions)
        self._store, self.plan = store, plan
        records = store.results.records(run.id for run in plan.runs)
        # In plan order, so that runs of one dataset are rescored one after another.
        self.records = {
            run.id: scoring.current(store, records[run.id], rescore) for run in plan.runs if run.id in records
        }

    def runs(self) -> pl.DataFrame:
        return runs_frame(self.plan.runs, self.records)

    def _table(self, name: str, run_ids: Iterable[str] | None) -> pl.DataFrame:
        def read(run_id: str | None) -> pl.DataFrame:
            data = self._store.results.content(self.records[run_id], name) if run_id else None
            return pl.DataFrame(tables.decode(name, data)).select(
                pl.lit(run_id, pl.String).alias("run_id"), pl.all()
            )

        wanted = [
            run_id for run_id in (self.records if run_ids is None else run_ids) if run_id in self.records
        ]
        return pl.concat(
            [read(None).clear(), *(frame for frame in self._store.files.each(read, wanted) if len(frame))]
        )

    def curves(self, run_ids: Iterable[str] | None = None) -> pl.DataFrame:
        return self._table(tables.CURVE, run_ids).drop("time")

    def predictions(self, run_ids: Iterable[str] | None = None) -> pl.DataFrame:
        return self._table(tables.PREDICTIONS, run_ids)

    def results(self) -> Results:
        plan = self.plan
        return Results(
            plan.name,
            plan.description,
            self.runs(),
            list(plan.by),
            list(plan.correlate),
            plan.quick,
            self.curves,
            lambda run_id: self.predictions([run_id]).drop("run_id"),
            lambda row: not plan.extensions and _papers_training(row),
        )


def _papers_training(row: Row) -> bool:
    from orchestrator.analysis.published import table_follows_protocol

    later = all(
        row[name] in setting.frozen
        for name, setting in SETTINGS.items()
        if setting.frozen and name != "track_generalization"
    )
    return later and table_follows_protocol(row)
