"""Seeded simulations: each 95% interval covers at least 93% of the time, wherever it is given."""

import numpy as np
import pytest
from scipy import stats

from hiersweep.orchestrator.analysis.stats.correlations import spearman
from hiersweep.orchestrator.analysis.stats.hypothesis_tests import mean_difference
from hiersweep.orchestrator.analysis.stats.intervals import median_interval, share_interval
from hiersweep.orchestrator.searching.confirmation import worst_interval

LEAST = 0.93
SHAPES = {"bimodal": (0.3, 0.3), "near zero": (0.3, 6), "near one": (8, 1), "broad": (2, 2)}
RUNS = [*range(1, 13), 15, 20, 30, 50, 100]


def covers(intervals, truth):
    """None where no interval was given."""
    given = [low <= truth <= high for low, high in filter(None, intervals) if low is not None]
    return np.mean(given) if given else None


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_a_median(shape):
    for n in RUNS:
        samples = np.random.default_rng(n).beta(*shape, (2000, n))
        found = covers(map(median_interval, samples), stats.beta.median(*shape))
        assert found >= LEAST if n >= 6 else found is None, n


def test_a_share():
    truths = np.linspace(0.005, 0.995, 199)[:, None]
    for n in RUNS:
        low, high = np.array([share_interval(k, n) for k in range(n + 1)]).T
        chances = stats.binom.pmf(np.arange(n + 1), n, truths)
        assert (chances * ((low <= truths) & (truths <= high))).sum(axis=1).min() >= 0.95, n


def test_the_worst_of_two_medians():
    for n in RUNS:
        draws = np.random.default_rng(n).beta(0.3, 0.3, (1000, 2, n))
        found = covers([worst_interval(samples, sequential=False) for samples in draws], 0.5)
        assert found >= LEAST if n >= 7 else found is None, n


@pytest.mark.parametrize(
    ("first", "second"), [("bimodal", "near zero"), ("near one", "near zero"), ("broad", "bimodal")]
)
def test_a_difference_of_means(first, second):
    truth = stats.beta.mean(*SHAPES[first]) - stats.beta.mean(*SHAPES[second])
    for n in RUNS:
        a, b = (
            np.random.default_rng([n, i]).beta(*SHAPES[name], (1000, n))
            for i, name in enumerate((first, second))
        )
        rows = (mean_difference([x], [y]) for x, y in zip(a, b, strict=True))
        found = covers(((row["low"], row["high"]) for row in rows), truth)
        assert found >= LEAST if n >= 2 else found is None, n


@pytest.mark.parametrize("pearson", [0, 0.65])
def test_a_rank_correlation(pearson):
    for n in (3, 4, 5, 6, 7, 9, 10, 20, 100):
        x, noise = np.random.default_rng(n).standard_normal((2, 400, n))
        rows = map(spearman, x, pearson * x + np.sqrt(1 - pearson**2) * noise)
        found = covers(((row["low"], row["high"]) for row in rows), 6 / np.pi * np.arcsin(pearson / 2))
        assert found >= LEAST if n >= 4 else found is None, n
