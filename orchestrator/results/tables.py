"""A plan's runs, curves and predictions from the store, as polars DataFrames."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import polars as pl

from hiersweep import grammar
from hiersweep.grammar.language.cfg import BUNDLED
from hiersweep.orchestrator.analysis.published.verdicts import table_follows_protocol
from hiersweep.orchestrator.analysis.results import SweepResults, pooling_notes
from hiersweep.orchestrator.common.console import tell
from hiersweep.orchestrator.common.errors import Damaged
from hiersweep.orchestrator.config.parts import Parts
from hiersweep.orchestrator.config.plans import Plan, Scoring
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.config.settings import cell_value
from hiersweep.orchestrator.results.comparing import compared_columns
from hiersweep.orchestrator.results.data_notes import data_notes
from hiersweep.orchestrator.results.items import NO_ITEMS, ItemScorer
from hiersweep.orchestrator.results.leaks import may_leak
from hiersweep.orchestrator.results.scores import LOG_ODDS, VARIATION, headline_of
from hiersweep.orchestrator.results.scoring import TRACKED, Rescorer
from hiersweep.orchestrator.results.settling import Settler, counted_plan, unscored_notes
from hiersweep.orchestrator.results.skill import PERPLEXITY
from hiersweep.orchestrator.results.teaching import Teaching
from hiersweep.orchestrator.results.worked_example import worked_example
from hiersweep.orchestrator.store import tables
from hiersweep.orchestrator.store.left_out import left_out_notes
from hiersweep.orchestrator.store.records import Record
from hiersweep.orchestrator.store.store import Store
from hiersweep.orchestrator.store.superseded import superseded_notes

_TYPES = {int: pl.Int64, float: pl.Float64, bool: pl.Boolean, str: pl.String, list: pl.String}
_MEASURES = {
    "steps": pl.Int64,
    "best_step": pl.Int64,
    "dev_exact": pl.Float64,
    "dev_loss": pl.Float64,
    "skill": pl.Float64,
    "learned": pl.Boolean,
    "shots_seen": pl.Int64,
    "error": pl.String,
}
_STOPPING = {
    "interval_width": pl.Float64,
    "max_seeds": pl.Int64,
    "interval_metric": pl.String,
    "settled": pl.Boolean,
}


def _metric_columns(plan: Plan, records: Sequence[Record]) -> list[str]:
    """Gives the built-in metrics, and then those that the plan names or that any record has."""
    later = plan.parts.later_metrics
    own = {f"{split}_{name}" for name in later for split in ("test", "gen")}
    for gen_set in plan.gen_sets:
        own |= {f"gen_{gen_set}_{name}" for name in ("hierarchical", "exact", "pos", "log_odds", *later)}
    for record in records:
        own |= record.metrics.keys()
    return list(dict.fromkeys([*grammar.METRICS, PERPLEXITY, LOG_ODDS, VARIATION, *sorted(own)]))


def runs_frame(plan: Plan, records: Mapping[str, Record]) -> pl.DataFrame:
    """Gives a row for each of the plan's runs. One that has no record is `missing`."""
    runs = plan.runs
    found = [records.get(run.id) or Record(run.id, "missing", {}, "") for run in runs]
    columns = [
        pl.Series("run_id", [run.id for run in runs], pl.String),
        pl.Series("status", [record.status for record in found], pl.String),
        pl.Series("quick", [run.settings["quick"] for run in runs], pl.Boolean),
    ]
    for name, setting in plan.parts.settings.items():
        values = [cell_value(run.settings, name) for run in runs]
        columns.append(pl.Series(name, values, _TYPES[setting.kind]))
    for name, kind in _MEASURES.items():
        columns.append(pl.Series(name, [getattr(record, name) for record in found], kind))
    for name in _metric_columns(plan, found):
        columns.append(pl.Series(name, [record.metrics.get(name) for record in found], pl.Float64))
    return pl.DataFrame(columns)


def _renamed(record: Record, scoring: Scoring) -> Record:
    """Gives the record with the columns that this sweep's metrics have in a comparison."""
    if not scoring.metric_names:
        return record
    columns = compared_columns(scoring, record.metrics)
    return replace(
        record,
        metrics={columns.get(name, name): value for name, value in record.metrics.items()},
        counts={columns.get(name, name): count for name, count in record.counts.items()},
    )


def _frame(name: str, run_id: str | None, data: bytes | None) -> pl.DataFrame:
    """Reads one of a run's tables. Without data it gives the columns alone."""
    table = pl.DataFrame(tables.decode(name, data))
    return table.with_columns(run_id=pl.lit(run_id, pl.String)).select("run_id", *table.columns)


class Loader:
    """Reads a plan's records, with today's scores, and then the tables that are asked for."""

    def __init__(self, store: Store, plan: Plan, rescore: bool = False) -> None:
        self._standings = Settler(store, plan, rescore).standings()
        plan = counted_plan(plan, self._standings)
        self.plan = plan
        self._store = store
        self._rescore = rescore
        self._rescorers: dict[Parts, Rescorer] = {}
        self._item_scorer = ItemScorer(store)
        self._stored = store.results.records(run.id for run in plan.runs)
        self._runs = {run.id: run for run in plan.runs if run.id in self._stored}
        # The store keeps one dataset in memory.
        current = {
            run.id: self._current(run) for run in sorted(self._runs.values(), key=lambda run: run.data_key)
        }
        self.records = {run_id: current[run_id] for run_id in self._runs}
        self._notes = superseded_notes(store, plan, [run for run in plan.runs if run.id not in self._stored])
        self._notes += unscored_notes(self._standings)
        self._notes += store.results.damage.values()
        for rescorer in self._rescorers.values():
            self._notes += rescorer.notes
        tell(self._notes)

    def _rescorer(self, run: Run) -> Rescorer:
        if run.parts not in self._rescorers:
            self._rescorers[run.parts] = Rescorer(self._store, run.parts, self._rescore)
        return self._rescorers[run.parts]

    def _scorings(self, run: Run) -> Sequence[Scoring]:
        return self.plan.scorings.get(run.id) or [Scoring(run, {})]

    def _current(self, run: Run) -> Record:
        """Gives the run's record, with the scores of every sweep that has the run."""
        first, *others = (
            _renamed(self._rescorer(scoring.run).current(scoring.run, self._stored[run.id]), scoring)
            for scoring in self._scorings(run)
        )
        for other in others:
            first = replace(first, metrics=other.metrics | first.metrics, counts=other.counts | first.counts)
        return first

    def runs(self) -> pl.DataFrame:
        table = runs_frame(self.plan, self.records)
        if not self._standings:
            return table
        columns = {condition: standing.columns for condition, standing in self._standings.items()}
        rows = [columns.get(run.condition, dict.fromkeys(_STOPPING)) for run in self.plan.runs]
        return table.hstack(pl.DataFrame(rows, schema=_STOPPING))

    def _curve(self, run: Run) -> list[pl.DataFrame]:
        record = self._stored[run.id]
        curve = _frame(tables.CURVE, run.id, self._store.results.content(record, tables.CURVE))
        if self._rescorer(run).tracked_leaks(run, record):
            curve = curve.with_columns(
                pl.lit(None, pl.Float64).alias(name) for name in TRACKED if name in curve
            )
        return [curve]

    def _predictions(self, run: Run) -> list[pl.DataFrame]:
        record = self._stored[run.id]
        own = _frame(tables.PREDICTIONS, run.id, self._store.results.content(record, tables.PREDICTIONS))
        if record.status != "finished":
            return [own]
        of_gen_sets = {}
        for scored, _ in self._scorings(run):
            for gen_set in scored.gen_sets:
                table = self._rescorer(scored).gen_set_predictions(scored, record, gen_set)
                if table:
                    frame = _frame(tables.PREDICTIONS, run.id, table)
                    of_gen_sets[gen_set.name] = frame.with_columns(split=pl.lit(f"gen_{gen_set.name}"))
        return [own, *of_gen_sets.values()]

    def _note(self, note: str) -> None:
        tell([note])
        if note not in self._notes:
            self._notes.append(note)

    def _table(self, name: str, run_ids: Iterable[str] | None) -> pl.DataFrame:
        def read(run: Run) -> list[pl.DataFrame]:
            try:
                return self._curve(run) if name == tables.CURVE else self._predictions(run)
            except Damaged as error:
                self._note(f"Run {run.id} is left out wherever {name} is needed. {error}")
                return []

        wanted = self._runs if run_ids is None else run_ids
        runs = [self._runs[run_id] for run_id in wanted if run_id in self._runs]
        frames = [frame for frames in self._store.files.each(read, runs) for frame in frames if len(frame)]
        return pl.concat([_frame(name, None, None), *frames])

    def curves(self, run_ids: Iterable[str] | None = None) -> pl.DataFrame:
        return self._table(tables.CURVE, run_ids).drop("time")

    def predictions(self, run_ids: Iterable[str] | None = None) -> pl.DataFrame:
        return self._table(tables.PREDICTIONS, run_ids)

    def _scored_items(self, scoring: Scoring, record: Record) -> Iterator[pl.DataFrame]:
        run = scoring.run
        for gen_set in (None, *run.gen_sets):
            if gen_set:
                table = self._rescorer(run).gen_set_predictions(run, record, gen_set)
            else:
                table = self._store.results.content(record, tables.PREDICTIONS)
            items = self._item_scorer.items(run, gen_set, table)
            if len(items):
                yield items.rename(compared_columns(scoring, items.columns))

    def _items(self, run: Run) -> list[pl.DataFrame]:
        """Gives a table for each of a run's gen sets, with the scores of every sweep that has the run."""
        by_split: dict[str, pl.DataFrame] = {}
        try:
            for scoring in self._scorings(run):
                for items in self._scored_items(scoring, self._stored[run.id]):
                    split = items["split"][0]
                    known = by_split.get(split, items)
                    by_split[split] = known.hstack(items.drop(known.columns, strict=False))
        except (Damaged, grammar.DataError) as error:
            self._note(f"Run {run.id} is left out wherever the scores of single examples are needed. {error}")
            return []
        return list(by_split.values())

    def items(self, run_ids: Iterable[str]) -> pl.DataFrame:
        """Gives a row for each run and each gen example that counts, with its scores under the gen split's names."""
        runs = [self._runs[run_id] for run_id in run_ids if run_id in self._runs]
        finished = [run for run in runs if self._stored[run.id].status == "finished"]
        frames = [
            frame for run in sorted(finished, key=lambda run: run.data_key) for frame in self._items(run)
        ]
        return pl.concat([NO_ITEMS, *frames], how="diagonal")

    def _headline(self, run: Run) -> str | None:
        recorded = self.records[run.id].headline
        if recorded or run.parts.inert:
            return recorded
        with suppress(grammar.DataError):  # Its grammar's file may be gone.
            return headline_of(run.data.form, run.data.task_named(run.data.task))
        return None

    def _headlines(self) -> set[str]:
        """Gives the metrics that gen_hierarchical repeats in these runs."""
        scored = [run for run in self._runs.values() if "gen_hierarchical" in self.records[run.id].metrics]
        return set(filter(None, map(self._headline, {run.data_key: run for run in scored}.values())))

    def _has_own_code(self) -> bool:
        every = {run.parts for run in self.plan.runs}
        return any(parts.extensions or any(parts.unfiled.values()) or parts.inert for parts in every)

    def _taught_by_data(self) -> bool:
        teaching = Teaching(self._store)
        for run in filter(may_leak, self._runs.values()):
            with suppress(Damaged):  # Loading the run says so.
                if teaching.deciding_examples(run):
                    return True
        return False

    def results(self) -> SweepResults:
        """Gives all that a report or a summary is made from."""
        plan = self.plan
        notes = [
            *plan.notes,
            *data_notes(self._store, plan.runs, keep=False),
            *left_out_notes(self._store, plan),
        ]
        # The list is shared, so that damage which is met while the report is written is noted in it.
        self._notes[:] = dict.fromkeys([*notes, *self._notes, *pooling_notes(self._headlines())])
        tasks = {
            (run.settings["task"], run.settings["grammar"], run.settings.get("form")): run
            for run in self._runs.values()
        }
        worked = (worked_example(self._store, run, self._headline(run) or "") for run in tasks.values())
        has_own_code = self._has_own_code()
        edited = {name for name in BUNDLED if not grammar.is_unedited(name)}
        return SweepResults(
            name=plan.name,
            description=plan.description,
            runs=self.runs(),
            by=list(plan.by),
            correlate=list(plan.correlate),
            quick=plan.quick,
            curves=self.curves,
            predictions=lambda run_id: self.predictions([run_id]).drop("run_id"),
            items=self.items,
            taught_by_data=self._taught_by_data,
            protocol=lambda row: (
                not has_own_code and row["grammar"] not in edited and table_follows_protocol(row)
            ),
            notes=self._notes,
            gen_sets=plan.gen_sets,
            worked=list(dict.fromkeys(filter(None, worked))),
            style=plan.analysis,
        )
