"""A plan's runs, curves and predictions from the store, as polars DataFrames."""

from collections.abc import Iterable, Mapping

import polars as pl

import grammar
from grammar.language.cfg import BUNDLED
from orchestrator import scoring
from orchestrator.analysis.results import Results, Row, pooling_notes
from orchestrator.console import tell
from orchestrator.spec.plans import Plan
from orchestrator.spec.settings import SETTINGS, cell_value
from orchestrator.store import tables
from orchestrator.store.records import Record
from orchestrator.store.store import Store
from orchestrator.store.superseded import superseded_notes

_TYPES = {int: pl.Int64, float: pl.Float64, bool: pl.Boolean, str: pl.String, list: pl.String}
_MEASURES = {
    "steps": pl.Int64,
    "best_step": pl.Int64,
    "dev_exact": pl.Float64,
    "shots_seen": pl.Int64,
    "error": pl.String,
}


def runs_frame(plan: Plan, records: Mapping[str, Record]) -> pl.DataFrame:
    runs = plan.runs
    found = [records.get(run.id) or Record(run.id, "missing", {}, "") for run in runs]
    named = {f"{split}_{name}" for name in plan.parts.later_metrics for split in ("test", "gen")}
    own = sorted(named.union(*(record.metrics for record in found)))
    columns = [
        pl.Series("run_id", [run.id for run in runs], pl.String),
        pl.Series("status", [record.status for record in found], pl.String),
        pl.Series("quick", [run.settings["quick"] for run in runs], pl.Boolean),
    ]
    for name, setting in plan.parts.settings.items():
        columns.append(
            pl.Series(name, [cell_value(run.settings, name) for run in runs], _TYPES[setting.kind])
        )
    for name, kind in _MEASURES.items():
        columns.append(pl.Series(name, [getattr(record, name) for record in found], kind))
    for name in dict.fromkeys([*grammar.METRICS, scoring.LOG_ODDS, *own]):
        columns.append(pl.Series(name, [record.metrics.get(name) for record in found], pl.Float64))
    return pl.DataFrame(columns)


class Loader:
    def __init__(self, store: Store, plan: Plan, rescore: bool = False) -> None:
        self._store, self.plan = store, plan
        stored, rescorer = (
            store.results.records(run.id for run in plan.runs),
            scoring.Rescorer(store, plan.parts, rescore),
        )
        # In plan order, so that runs of one dataset are rescored one after another.
        self.records = {
            run.id: rescorer.current(run, stored[run.id]) for run in plan.runs if run.id in stored
        }
        self._notes = superseded_notes(store, plan, [run for run in plan.runs if run.id not in stored])
        tell(self._notes)

    def runs(self) -> pl.DataFrame:
        return runs_frame(self.plan, self.records)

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
        plan, scored = (
            self.plan,
            {run for run, record in self.records.items() if "gen_hierarchical" in record.metrics},
        )
        headlines = {
            self.records[run.id].headline or f"gen_{run.data.task_named(run.data.task).headline}"
            for run in {run.data_key: run for run in plan.runs if run.id in scored}.values()
        }
        own = plan.extensions or any(plan.parts.unfiled.values())
        edited = {name for name in BUNDLED if not grammar.is_unedited(name)}
        return Results(
            plan.name,
            plan.description,
            self.runs(),
            list(plan.by),
            list(plan.correlate),
            plan.quick,
            self.curves,
            lambda run_id: self.predictions([run_id]).drop("run_id"),
            lambda row: not own and row["grammar"] not in edited and _papers_training(row),
            [*plan.notes, *self._notes, *pooling_notes(headlines)],
        )


def _papers_training(row: Row) -> bool:
    from orchestrator.analysis.published import table_follows_protocol

    later = all(
        row[name] in setting.frozen
        for name, setting in SETTINGS.items()
        if setting.frozen and name != "track_generalization"
    )
    return later and table_follows_protocol(row)
