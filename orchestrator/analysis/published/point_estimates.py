"""The published figures that have no spread, and so get no verdict, beside ours."""

import numpy as np
import polars as pl

from hiersweep.orchestrator.analysis.conditions import FINISHED, Conditions
from hiersweep.orchestrator.analysis.published.verdicts import (
    SCALE,
    caveat,
    identity_of,
    lacking,
    matches,
    published_among,
    transformations,
)
from hiersweep.orchestrator.analysis.results import Row
from hiersweep.sweeps import published

M20_QUESTIONS = {
    "grammar": "mccoy2020",
    "task": "question",
    "evidence": "ambiguous",
    "side_tasks": "",
    "brackets": False,
}
M20_SWEPT = M20_QUESTIONS | {"encoder": "gru", "decoder": "gru", "attention": "location"}
M21_MODEL = {"grammar": "mulligan2021", "evidence": "ambiguous", "brackets": False, "encoder": "gru",
             "decoder": "gru", "attention": "content"}  # fmt: skip
MURTY = {
    "grammar": "mccoy2020",
    "evidence": "ambiguous",
    "encoder": "transformer",
    "objective": "language_model",
}
MURTY_SHAPE = {"hidden_size": 512, "norm": "post"}
NOTHING: Row = {"published": None, "caveat": None}


def _beside(conditions: Conditions, runs: pl.DataFrame, figure: float | str | None, swept: str = "") -> Row:
    """Gives a published figure with the reason, if any, why these runs do not compare with it."""
    if figure is None:
        return NOTHING
    return {"published": figure, "caveat": caveat(conditions, runs, swept)}


def _range_caveat(values: np.ndarray, low: float, high: float) -> str | None:
    """Says why our values do not fill the published range: nine tenths of its span, and each fifth of it.

    A correlation depends on its range, so ours compares only if they do.
    """
    if not len(values) or values.min() < low or values.max() > high:
        return f"published for {low:g} to {high:g}"
    if np.ptp(values) < 0.9 * (high - low) or not np.histogram(values, 5, (low, high))[0].all():
        ours = f"{values.min():g} to {values.max():g}"
        return f"our runs, from {ours}, cover only part of the published {low:g} to {high:g}"
    return None


def published_correlation(conditions: Conditions, runs: pl.DataFrame, setting: str, metric: str) -> Row:
    """Gives McCoy et al.'s correlation of this setting and metric, if these runs are of their model."""
    figure = published.SPEARMAN.get((setting, "test_exact" if metric == "test_exact" else "gen_first_word"))
    if figure is None or metric not in ("test_exact", "gen_hierarchical", "gen"):
        return NOTHING
    if not matches(identity_of(conditions, runs, setting), M20_SWEPT):
        return NOTHING
    beside = _beside(conditions, runs, figure, setting)
    values = runs.drop_nulls(metric)[setting].to_numpy()
    return beside | {"caveat": beside["caveat"] or _range_caveat(values, *published.SPEARMAN_RANGE[setting])}


def published_advantage(conditions: Conditions, runs: pl.DataFrame, kind: str, metric: str) -> Row:
    """Gives Mulligan et al.'s advantage of this kind, if these runs are of one of their conditions."""
    identity = identity_of(conditions, runs) if metric == "gen_exact" else None
    if identity is None or not matches(identity, M21_MODEL):
        return NOTHING
    figures = published.ADVANTAGES.get((identity["task"], identity["side_tasks"]), {})
    return _beside(conditions, runs, figures.get(kind))


def published_gain(conditions: Conditions, runs: pl.DataFrame, shots: int) -> Row:
    """Gives Mulligan et al.'s gain at so many shots, if these runs are of their model."""
    if lacking(conditions) or conditions.headline not in ("gen_hierarchical", "gen"):
        return NOTHING
    identity = identity_of(conditions, runs.with_columns(side_tasks=pl.lit(""), auxiliaries=None), "shots")
    if identity is None or not matches(identity, M21_MODEL):
        return NOTHING
    beside = _beside(conditions, runs, published.FEW_SHOT.get(identity["task"], {}).get(shots), "shots")
    if beside["published"] is None or beside["caveat"]:
        return beside
    if identity["task"] == "passive":
        return beside | {"caveat": "the authors scored the object noun phrase differently"}
    if runs.filter(FINISHED)["side_tasks"].n_unique() < published.SIDE_TASK_CONDITIONS:
        return beside | {"caveat": "published as an average over all side tasks"}
    return beside


def _having(conditions: Conditions, wanted: Row) -> pl.DataFrame:
    """Selects the finished runs of transformations with these settings."""
    runs = transformations(conditions.runs.filter(FINISHED))
    if wanted.keys() - set(runs.columns):
        return runs.clear()
    same = (pl.col(name).cast(pl.String) == pl.lit(value).cast(pl.String) for name, value in wanted.items())
    return runs.filter(same)


def mean_test_scores(conditions: Conditions) -> list[Row]:
    """Sets our means on the test set beside Mulligan et al.'s two. Each condition weighs the same."""
    runs = conditions.runs.clear() if lacking(conditions) else _having(conditions, M21_MODEL)
    rows = []
    figures = {"test_exact": published.M21_TEST_EXACT, "test_partial": published.M21_TEST_PARTIAL}
    all_conditions = len(published.FEW_SHOT) * published.SIDE_TASK_CONDITIONS
    for metric, figure in figures.items():
        if metric not in runs.columns or not runs[metric].count():
            continue
        used = runs.drop_nulls(metric)
        reason = caveat(conditions, used, "shots")
        if not reason and used.n_unique(["task", "side_tasks"]) < all_conditions:
            reason = "published as an average over all tasks and side tasks"
        mean = used.group_by("_condition", maintain_order=True).agg(pl.mean(metric))[metric].mean()
        rows.append(
            {"metric": metric, "n": used.height, "mean": mean, "published_mean": figure, "caveat": reason}
        )
    return rows


def grid_medians(conditions: Conditions) -> list[Row]:
    """Gives a row for each of our conditions that stands in McCoy et al.'s tables by hidden size or learning rate."""
    swept = [name for name in ("hidden_size", "learning_rate") if name in conditions.by]
    if not swept or lacking(conditions) or "attention" not in conditions.runs.columns:
        return []
    table = published.grid_medians()
    rows = []
    for runs in _having(conditions, M20_QUESTIONS).sort("_condition").partition_by("_condition"):
        first = runs.row(0, named=True)
        setting = next((name for name in swept if first[name] != SCALE[name]), swept[0])
        key = setting, first[setting], first["encoder"], first["attention"]
        if key in table and first["encoder"] == first["decoder"] and identity_of(conditions, runs, setting):
            condition = first["_condition"]
            row = {
                "condition": condition,
                "label": conditions.labels[condition],
                "n": runs["gen"].count(),
                "median": runs["gen"].median(),
                "published_median": table[key],
                "unlearned": conditions.unlearned(condition),
                "caveat": caveat(conditions, runs, setting),
            }
            rows.append(row)
    return rows


def error_means(conditions: Conditions) -> list[Row]:
    """Sets our mean share of each kind of error beside McCoy et al.'s."""
    rows: list[Row] = []
    for condition, runs, entry in published_among(conditions):
        reason = caveat(conditions, runs)
        if matches(entry.settings, published.SCORED_ON_SIDE_TASK):
            reason = "theirs appears to have been measured on questions"
        shared = {"condition": condition, "label": conditions.labels[condition], "caveat": reason}
        rows += (
            shared | {"metric": metric, "mean": runs[metric].mean(), "published_mean": mean}
            for metric, mean in entry.means.items()
            if metric in conditions.measures and runs[metric].count()
        )
    return rows


def murty_quartiles(conditions: Conditions, curves: pl.DataFrame) -> list[Row]:
    """Gives, for each condition of Murty et al.'s model, their quartiles up to the first step past ours."""
    bundled = "murty2023" in conditions.results.name
    runs = _having(conditions, MURTY | ({} if bundled else MURTY_SHAPE))
    if runs.is_empty() or not curves["gen_hierarchical"].count():
        return []
    last = curves.select(pl.max("step")).item()
    rows: list[Row] = []
    models = runs.select("_condition", "task", "layers").unique().sort("_condition")
    for condition, task, layers in models.iter_rows():
        theirs = [
            row
            for row in published.murty2023()
            if row["task"] == task and (bundled or row["layers"] == layers)
        ]
        earlier = sum(row["step"] < last for row in theirs)
        rows += (
            {"_condition": condition, "step": int(row["step"])}
            | {f"gen_hierarchical_{part}": row[part] for part in ("q1", "median", "q3")}
            for row in theirs[: max(2, earlier + 1)]
        )
    return rows
