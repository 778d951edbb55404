"""Which of our runs compare with published ones, and the verdict on those that do."""

from collections.abc import Container, Iterator
from functools import cache

import numpy as np
import polars as pl

from hiersweep.models import BUILT_IN
from hiersweep.models.family import TRANSFORMATION
from hiersweep.orchestrator.analysis.conditions import Conditions
from hiersweep.orchestrator.analysis.results import Row
from hiersweep.orchestrator.analysis.stats.intervals import CONFIDENCE, order_interval, order_miss
from hiersweep.orchestrator.config import parts
from hiersweep.sweeps import published

ROUNDING = 0.005  # the published runs have two decimals

# Without these a table's rows cannot be told from another condition's, so nothing is compared.
NEEDED = ("grammar", "task", "evidence", "side_tasks", "brackets", "encoder", "decoder", "hidden_size",
          "learning_rate")  # fmt: skip
# The papers' values of the settings that a sweep may vary around them.
SCALE = {"hidden_size": 256, "learning_rate": 0.001, "shots": 0}


def lacking(conditions: Conditions) -> list[str]:
    """Names the columns that a comparison with the papers needs and the runs lack."""
    return [column for column in NEEDED if column not in conditions.runs.columns]


def transformations(runs: pl.DataFrame) -> pl.DataFrame:
    """Selects the runs that map a source to an output, as those of McCoy, Mulligan and Murty et al. do."""
    if "form" not in runs.columns:
        return runs
    return runs.filter(pl.col("form").cast(pl.String).fill_null(TRANSFORMATION) == TRANSFORMATION)


def _reads_parses(row: Row) -> bool:
    return any(BUILT_IN[name].reads_parses for name in (row["encoder"], row["decoder"]) if name in BUILT_IN)


def _identity(row: Row) -> Row:
    """Gives the settings that name a published condition, with None wherever one does not apply."""
    identity = {name: row.get(name) for name in ("grammar", *published.SETTINGS)}
    identity["side_tasks"] = identity["side_tasks"] or ""
    identity["attention" if _reads_parses(row) else "parses"] = None
    if row["task"] != "tense" and "tense:" not in str(identity["side_tasks"]):
        identity["auxiliaries"] = None
    return identity


def _distinct(conditions: Conditions, runs: pl.DataFrame, ignore: str = "") -> list[Row]:
    """Picks a run for each combination of settings among these runs, the seed aside."""
    outcomes = {"run_id", "status", "error", "seed", "learned", "settled", "interval_width"}
    outcomes |= {ignore, *conditions.measures}
    settings = [
        c for c, dtype in runs.schema.items() if not (c in outcomes or c[0] == "_" or dtype.is_nested())
    ]
    return runs.unique(settings, keep="first", maintain_order=True).to_dicts()


def _protocol(row: Row) -> Row:
    """Gives the papers' values of the settings that do not name a condition."""
    tree = _reads_parses(row)
    m21 = row["grammar"] == "mulligan2021"
    protocol = {
        "train_size": 100_000, "dev_size": 1000, "test_size": 10_000, "gen_size": 10_000, "data_files": None,
        "max_source_length": 29, "dropout": 0.1, "min_slots": 30 if m21 else 20, "optimizer": "sgd",
        "teacher_forcing": 0.5, "cut_loss": not m21, "batch_size": 1 if tree else 5,
        "eval_every": 5000 if tree else 1000, "min_steps": 150_000 if tree else 30_000,
        "patience": 6 if row["brackets"] else 3,
    }  # fmt: skip
    if m21:
        return protocol | {"withhold": "differing_auxiliaries"}
    return protocol


def has_frozen_values(row: Row, but: Container[str]) -> bool:
    """Says whether a run leaves the later settings at their frozen values, which is what the papers' programs did."""
    for name, setting in parts.BUILT_IN.settings.items():
        if not setting.frozen or name in but:
            continue
        # A table that an earlier release wrote has the setting under the name that it had then.
        columns = [name, setting.former_name] if setting.former_name else [name]
        if any(row.get(column) not in (*setting.frozen, None) for column in columns):
            return False
    return True


def table_follows_protocol(row: Row) -> bool:
    """Says whether a run follows the papers' protocol, in those settings that its row has."""
    if not has_frozen_values(row, but={"track_generalization"}):
        return False
    for name, expected in _protocol(row).items():
        if name not in row or row[name] == expected:
            continue
        # Null mostly means that a setting does not apply. For these it is a value: no limit.
        if row[name] is not None or name == "patience" or (name == "max_source_length" and row["brackets"]):
            return False
    return row.get("max_steps") is None or row.get("steps") is None or row["steps"] < row["max_steps"]


def are_quick(conditions: Conditions, runs: pl.DataFrame) -> bool:
    return conditions.results.quick or ("quick" in runs.columns and runs["quick"].any())


def caveat(conditions: Conditions, runs: pl.DataFrame, swept: str = "") -> str | None:
    """Says why these runs are no test of a published figure, or gives None when they are one."""
    if are_quick(conditions, runs):
        return "quick runs"
    follows = conditions.results.protocol or table_follows_protocol
    if "steps" in runs.columns:
        runs = runs.sort("steps", descending=True, nulls_last=True)  # the run likeliest to have met max_steps
    for row in _distinct(conditions, runs, swept):
        if swept:
            row[swept] = SCALE[swept]
        if any((row.get(name) or 0) != value for name, value in SCALE.items()) or not follows(row):
            return "altered protocol"
    return None


def identity_of(conditions: Conditions, runs: pl.DataFrame, swept: str = "") -> Row | None:
    """Gives the settings that these runs have in common, unless they are a mixture or lie elsewhere on a grid."""
    if lacking(conditions) or runs.is_empty() or transformations(runs).height < runs.height:
        return None
    for name, value in SCALE.items():
        if name != swept and name in conditions.by and (runs[name].fill_null(0) != value).any():
            return None
    columns = [c for c in ("grammar", *published.SETTINGS) if c in runs.columns]
    first, *rest = (_identity(row) for row in runs.select(columns).unique().iter_rows(named=True))
    return first if all(other == first for other in rest) else None


def matches(identity: Row | None, wanted: Row) -> bool:
    return identity is not None and all(identity[name] == value for name, value in wanted.items())


def difference_interval(
    values: np.ndarray,
    spread: published.Spread,
    runs: int = published.RUNS,
    rank: int = published.MEDIAN_RANK,
) -> tuple[float, float] | None:
    """Bounds our true median minus the published one, with at least 95% coverage for any two distributions.

    Both medians lie between their order statistics with probability (1 − ours' miss)(1 − theirs), and then
    the difference lies between the extremes. Fewer than six runs cannot reach 95%, and give None. The published
    interval is that of so many `runs`, at this `rank` from each end.
    """
    ours = order_interval(values, _our_miss(runs, rank))
    if ours is None:
        return None
    low = ours[0] - spread.median_high - ROUNDING
    high = ours[1] - spread.median_low + ROUNDING
    return round(low, 12), round(high, 12)


@cache
def _our_miss(runs: int, rank: int) -> float:
    """Gives how often our interval may miss, once the published one has taken its share."""
    return 1 - CONFIDENCE / (1 - order_miss(runs, rank))


def band(bands: dict[int, tuple[float, float]], runs: int) -> tuple[float, float] | None:
    """Gives where the median of so many runs is expected. Between two tabulated numbers, the wider band holds."""
    fewer = [each for each in bands if each <= runs]
    if not fewer:
        return None
    low, high = bands[max(fewer)]
    return round(low - ROUNDING, 12), round(high + ROUNDING, 12)


def verdict(figure: float | None, interval: tuple[float, float] | None, effect: bool = False) -> str:
    """Judges our median by the published band, or a published `effect` by our own interval, which must exclude 0."""
    if figure is None or interval is None:
        return "too few runs"
    low, high = interval
    if not low <= round(figure, 12) <= high:
        return "differs"
    return "too few runs" if effect and low <= 0 <= high else "agrees"


def published_among(conditions: Conditions) -> Iterator[tuple[int, pl.DataFrame, published.Condition]]:
    """Gives those of our conditions that McCoy et al. ran, each with our runs and their results."""
    if lacking(conditions):
        return
    candidates = conditions.runs.filter(
        pl.col("grammar").cast(pl.String) == "mccoy2020",
        *(pl.col(name).fill_null(0) == value for name, value in SCALE.items() if name in conditions.by),
    )
    for condition in candidates["_condition"].unique().sort():
        runs = conditions.runs_of([condition])
        identity = identity_of(conditions, runs)
        for entry in published.mccoy2020():
            if matches(identity, entry.settings):
                yield condition, runs, entry


def compare(conditions: Conditions) -> list[Row]:
    """Gives two rows for each published condition among ours: the task's headline metric, and test_exact."""
    rows = []
    for condition, runs, entry in published_among(conditions):
        reason = caveat(conditions, runs)
        for metric, spread in entry.metrics.items():
            values = runs["test_exact" if metric == "test_exact" else "gen"].drop_nulls().to_numpy()
            row: Row = {"metric": metric, "draft": entry.draft}
            row["doubtful"] = metric != "test_exact" and matches(
                entry.settings, published.SCORED_ON_SIDE_TASK
            )
            row |= against(values, spread, band(entry.bands[metric], len(values)))
            rows.append(of_condition(conditions, condition, row, reason))
    return rows


def of_condition(conditions: Conditions, condition: int, compared: Row, caveat: str | None) -> Row:
    """Completes a comparison with its condition, and takes its verdict away if the runs can give none."""
    row = {"condition": condition, "label": conditions.labels[condition], **compared}
    row |= {"unlearned": conditions.unlearned(condition), "caveat": caveat}
    row["undefined"] = conditions.sampling.obstacle([condition])
    if caveat or row["undefined"]:
        row |= dict.fromkeys(("low", "high", "band_low", "band_high", "verdict"))
    return row


def against(
    values: np.ndarray,
    spread: published.Spread,
    expected: tuple[float, float] | None,
    runs: int = published.RUNS,
    rank: int = published.MEDIAN_RANK,
) -> Row:
    """Sets our values beside a published spread, and judges their median by the `expected` band."""
    q1, median, q3 = np.quantile(values, [0.25, 0.5, 0.75]).tolist() if len(values) else [None] * 3
    interval = difference_interval(values, spread, runs, rank)
    slack = ROUNDING + 1e-12
    return {
        "n": len(values),
        "q1": q1,
        "median": median,
        "q3": q3,
        **{f"published_{name}": getattr(spread, name) for name in ("min", "q1", "median", "q3", "max")},
        "inside_range": int(((values >= spread.min - slack) & (values <= spread.max + slack)).sum()),
        "difference": None if median is None else median - spread.median,
        "low": interval and interval[0],
        "high": interval and interval[1],
        "band_low": expected and expected[0],
        "band_high": expected and expected[1],
        "verdict": verdict(median, expected),
    }
