"""Problems for benchmarks/search.py. Each knows the true median of every setting, and draws runs without training."""

import math
import random
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import polars as pl

from hiersweep.orchestrator.searching.space import Choices, Dimension, Point, Range

Result = tuple[float, float]
"""A gen score and a test score."""
MIN_TEST_EXACT = 0.9


@dataclass(frozen=True)
class Problem:
    name: str
    spaces: list[Mapping[str, Dimension]]
    budget: int
    batch: int
    exists: Callable[[Point], bool]
    run: Callable[[Point, random.Random], Result]
    truth: Callable[[Point], Result]
    optimum: float

    def worth(self, point: Point | None) -> float:
        """Gives the true median gen score of a choice, or 0 for none, and for one that does not learn the task."""
        if point is None:
            return 0.0
        gen, test = self.truth(point)
        return gen if test >= MIN_TEST_EXACT else 0.0


def _replayed(name: str, runs: pl.DataFrame, settings: list[str]) -> Problem:
    """Makes a problem of published runs, drawn with replacement. The budget is three quarters of the conditions."""
    results = {
        key: group.select("gen", "test").rows()
        for key, group in runs.partition_by(settings, as_dict=True).items()
    }
    medians = {
        key: (median(gen for gen, _ in rows), median(test for _, test in rows))
        for key, rows in results.items()
    }

    def key(point: Point) -> tuple[object, ...]:
        return tuple(point[setting] for setting in settings)

    return Problem(
        name,
        [{setting: Choices(tuple(runs[setting].unique().sort())) for setting in settings}],
        budget=len(results) * 3 // 4,
        batch=4,
        exists=lambda point: key(point) in results,
        run=lambda point, rng: rng.choice(results[key(point)]),
        truth=lambda point: medians[key(point)],
        optimum=max(gen for gen, test in medians.values() if test >= MIN_TEST_EXACT),
    )


def mccoy(folder: Path) -> Problem:
    """Makes a problem of their sequential models on questions. A tree would win every search at once."""
    runs = pl.read_csv(folder / "published" / "mccoy2020_runs.csv", infer_schema_length=None)
    sequential = runs.filter(
        pl.col("dataset") == "question",
        pl.col("encoder") == pl.col("decoder"),
        ~pl.col("encoder").str.starts_with("Tree"),
    )
    scores = sequential.with_columns(gen="gen_hierarchical", test="test_exact").drop_nulls(["gen", "test"])
    return _replayed("McCoy et al.", scores, ["encoder", "attention"])


def li(folder: Path) -> Problem:
    """Makes a problem of their Transformers. The table has no test scores, so each counts as having learned."""
    runs = pl.read_csv(folder / "published" / "li2025_runs.csv")
    scores = runs.with_columns(gen="gen_accuracy", test=pl.lit(1.0))
    return _replayed("Li et al.", scores, ["layers", "heads", "weight_decay"])


_FLOOR = 0.02
_PEAK = 0.8
_SPREAD = 1.5
"""Seeds spread by so much in log odds, which puts half of them between 0.27 and 0.73 where the median is 0.5."""


def _bump(value: float, best: float, width: float) -> float:
    """Gives a factor that is 1 at the best value, and falls to 0.3 with the distance from it on a log scale."""
    return 0.3 + 0.7 * math.exp(-((math.log(value / best) / width) ** 2))


def _true_scores(point: Point) -> Result:
    rate = point["rate"]
    if not 0.0003 <= rate <= 0.03:  # Such a model learns nothing, and guesses.
        return 0.5, 0.0
    share = {"a": 0.3, "b": 1.0, "c": 0.5, "d": 0.6}[point["side"]] * _bump(point["decay"], 0.1, 2.0)
    if point["family"] == "first":
        share *= _bump(rate, 0.01, 1.2) * _bump(point["size"], 64, 1.0)
    else:
        share *= 0.6 * _bump(rate, 0.001, 1.2) * {1: 0.5, 2: 1.0, 3: 0.8}[point["layers"]]
    return _FLOOR + (_PEAK - _FLOOR) * share, 1.0


def _noisy_scores(point: Point, rng: random.Random) -> Result:
    gen, test = _true_scores(point)
    log_odds = math.log(gen / (1 - gen)) + rng.gauss(0, _SPREAD)
    return 1 / (1 + math.exp(-log_odds)), test


def noisy_function() -> Problem:
    """Makes a problem with two families, of which the first has the optimum. One setting has no effect."""
    shared: dict[str, Dimension] = {
        "side": Choices(("a", "b", "c", "d")),
        "decay": Range(0.001, 1.0, None, log=True, whole=False),
        "idle": Range(0.0, 0.5, 0.1, log=False, whole=False),
    }
    first: dict[str, Dimension] = {
        "family": Choices(("first",)),
        "rate": Range(0.0005, 0.1, None, log=True, whole=False),
        "size": Range(16, 256, 1, log=True, whole=True),
    }
    second: dict[str, Dimension] = {
        "family": Choices(("second",)),
        "rate": Range(0.0001, 0.01, None, log=True, whole=False),
        "layers": Choices((1, 2, 3)),
    }
    return Problem(
        "noisy function",
        [first | shared, second | shared],
        budget=80,
        batch=8,
        exists=lambda point: True,
        run=_noisy_scores,
        truth=_true_scores,
        optimum=_PEAK,
    )
