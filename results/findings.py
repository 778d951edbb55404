"""The replicated selections of results/runs.csv, and their statistics as `report --table` computes them."""

from functools import cache
from pathlib import Path

import polars as pl

from orchestrator.analysis.report import statistics
from orchestrator.analysis.results import Results, Row
from orchestrator.analysis.table import read_table

TABLE = Path(__file__).with_name("runs.csv")

# name: --by, and each --where
SELECTIONS = {
    "hidden_size": ("hidden_size", ["sweep=hidden_size"]),
    "learning_rate": ("learning_rate", ["sweep=learning_rate"]),
    "models": ("task,cell,attention", ["sweep=architectures,tree_units"]),
    "side_tasks": ("side_tasks", ["sweep=side_tasks", "task=question"]),
    "few_shot": ("shots", ["grammar=mulligan2021", "task=question", "side_tasks=none"]),
    "mulligan": ("task,side_tasks,shots", ["grammar=mulligan2021"]),
}


@cache
def selected(name: str) -> Results:
    by, where = SELECTIONS[name]
    return read_table(TABLE, by.split(","), where)


@cache
def found(name: str) -> Row:
    return statistics(selected(name))


def correlations() -> list[Row]:
    """Those that McCoy et al. published."""
    rows = [row for name in ("hidden_size", "learning_rate") for row in found(name)["correlations"]]
    return [row for row in rows if row["published"] is not None]


def medians() -> list[Row]:
    """Each model's headline metric and test_exact beside McCoy et al.'s, with its runs' `values`."""
    rows = []
    for row in found("models")["published"]:
        settings = found("models")["conditions"][row["condition"]]["settings"]
        runs = selected("models").runs.filter(
            pl.col(key).eq_missing(value) for key, value in settings.items()
        )
        model = settings["cell"]
        if settings["attention"]:
            model = f"{model.upper()}, {settings['attention'].replace('none', 'no')} attention"
        name = f"{settings['task']}, {model}"
        rows.append(row | {"name": name, "values": runs[row["metric"]].to_list()})
    return rows


def gains() -> list[Row]:
    """Mulligan et al.'s two differences from questions alone."""
    side = next(row for row in found("side_tasks")["advantages"] if row["metric"] == "gen_exact")
    shots = next(row for row in found("few_shot")["few_shot_gains"] if row["shots"] == 100)
    return [side | {"name": "hierarchical passive side task"}, shots | {"name": "100 shots"}]
