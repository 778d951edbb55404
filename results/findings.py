"""Selections of the recorded runs, and their statistics as `report --table` computes them."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from hiersweep.orchestrator.analysis.all_statistics import all_statistics
from hiersweep.orchestrator.analysis.conditions import Conditions
from hiersweep.orchestrator.analysis.results import Row, SweepResults
from hiersweep.orchestrator.results.table_files import read_table
from hiersweep.sweeps.published import SETTINGS, murty2023

SWEPT = "hidden_size", "learning_rate"
MCCOY_SWEEPS = (
    "architectures",
    "squashing",
    "tree_units",
    "encoder_decoder",
    "unambiguous",
    "structure_information",
    "multitask",
)


def _as_bundled(*sweeps: str) -> pl.Expr:
    """Selects the rows of these sweeps, without any whose command changed a setting."""
    return pl.col("sweep").is_in(sweeps) & ~pl.col("command").str.contains(" --set ", literal=True)


_MULLIGAN = _as_bundled("side_tasks", "few_shot")
SELECTIONS = {
    **{name: ([name], _as_bundled(name)) for name in SWEPT},
    "mccoy": (list(SETTINGS), _as_bundled(*MCCOY_SWEEPS)),
    "own_draws": (list(SETTINGS), _as_bundled("own_draws")),
    "side_tasks": (["task", "side_tasks"], _MULLIGAN & (pl.col("shots") == 0)),
    "few_shot": (["task", "side_tasks", "shots"], _MULLIGAN),
    "murty": (["task"], pl.col("sweep") == "murty2023"),
    "li": (["l2_penalty", "layers"], _as_bundled("li2025")),
    "order": (["hidden_size", "order_seed"], pl.col("sweep") == "order_seed"),
}
"""For each name, the columns that make up a condition, and the rows."""


class Findings:
    """What the tables in a folder show."""

    def __init__(self, folder: Path) -> None:
        self._table = read_table(folder / "runs.csv", [])
        self._passives = pl.read_csv(folder / "passives.csv", schema_overrides={"run_id": pl.String})
        self._statistics: dict[str, Row] = {}
        types = {"run_id": pl.String, "dev_exact": pl.Float64, "gen_hierarchical": pl.Float64}
        self.curves = pl.read_csv(folder / "curves.csv", schema_overrides=types)

    def runs(self, name: str) -> pl.DataFrame:
        """Gives a selection's rows, in an order that does not depend on when they were recorded."""
        by, rows = SELECTIONS[name]
        return self._table.runs.filter(rows).sort(*by, "seed", "run_id")

    def results(self, name: str) -> SweepResults:
        by, _ = SELECTIONS[name]
        correlate = by if name in SWEPT else []
        return replace(self._table, name=name, runs=self.runs(name), by=by, correlate=correlate, notes=[])

    def statistics(self, name: str) -> Row:
        if name not in self._statistics:
            self._statistics[name] = all_statistics(Conditions(self.results(name)))
        return self._statistics[name]

    def correlations(self) -> list[Row]:
        """Gives our correlations for which McCoy et al. published one."""
        rows = (row for name in SWEPT for row in self.statistics(name)["correlations"])
        return [row for row in rows if row["published"] is not None]

    def medians(self, name: str = "mccoy") -> list[tuple[Row, Row]]:
        """Sets each model's headline metric, and then its test_exact, beside McCoy et al.'s.

        A row's `ended` counts the runs that diverged too.
        """
        ended = dict(Conditions(self.results(name)).runs.group_by("_condition").len().iter_rows())
        rows = [row | {"ended": ended[row["condition"]]} for row in self.statistics(name)["published"]]
        rows.sort(key=lambda row: (row["label"], row["metric"] == "test_exact"))
        return list(zip(rows[::2], rows[1::2], strict=True))

    def advantages(self) -> list[Row]:
        """Gives the advantages of side tasks that Mulligan et al. published."""
        return _published(self.statistics("side_tasks")["advantages"])

    def gains(self) -> list[Row]:
        """Gives the gains from shots that Mulligan et al. published."""
        return _published(self.statistics("few_shot")["few_shot_gains"])

    def few_shot(self, task: str) -> pl.DataFrame:
        """Gives a target's runs at every number of shots, with the further scores of passives."""
        runs = self.runs("few_shot").filter(task=task)
        return runs.join(self._passives, on="run_id", how="left", maintain_order="left")

    def murty_curves(self) -> pl.DataFrame:
        """Gives each evaluation of our runs of Murty et al.'s model, beside their quartiles at that step."""
        runs = self.runs("murty").select("run_id", "task", "layers", "heads", "feedforward_size", "seed")
        theirs = pl.DataFrame(murty2023()).cast({"layers": pl.Int64, "step": pl.Int64})
        both = runs.join(self.curves, on="run_id").join(theirs, on=["task", "layers", "step"])
        return both.sort(-pl.col("heads"), "step", "seed")


def _published(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row["published"] is not None and row["difference"] is not None]


def condition_means(runs: pl.DataFrame, metric: str) -> pl.Series:
    """Gives the mean of each side-task condition that has the metric. An average over them weighs each the same."""
    return runs.drop_nulls(metric).group_by("side_tasks", maintain_order=True).agg(pl.mean(metric))[metric]
