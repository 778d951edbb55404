"""95% intervals that need only numpy."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

CONFIDENCE = 0.95
Z = 1.959963984540054
RESAMPLES = 10_000


def bootstrap_median(values: Sequence[float] | np.ndarray, seed: int = 0) -> tuple[float, float] | None:
    """The seeded percentile-bootstrap interval of the median, or None for fewer than two values."""
    sample = np.asarray(values, dtype=float)
    if not np.isfinite(sample).all():
        raise ValueError("bootstrap_median needs finite values: drop the missing ones first")
    if len(sample) < 2:
        return None
    low, high = bootstrap_medians(sample[None], seed)[0]
    return float(low), float(high)


def bootstrap_medians(samples_CN: np.ndarray, seed: int = 0) -> np.ndarray:
    """`bootstrap_median` for C samples of one size: C rows of (low, high)."""
    lower_P, upper_P, count_P = _middle_ranks(samples_CN.shape[1], seed)
    sorted_CN = np.sort(samples_CN, axis=1)
    medians_CP = (sorted_CN[:, lower_P] + sorted_CN[:, upper_P]) / 2
    order_CP = np.argsort(medians_CP, axis=1)
    below_CP = np.cumsum(count_P[order_CP], axis=1)
    tail = round(RESAMPLES * (1 - CONFIDENCE) / 2)
    ends_C2 = np.stack([(below_CP < tail).sum(1), (below_CP <= RESAMPLES - tail).sum(1)], axis=1)
    return np.take_along_axis(medians_CP, np.take_along_axis(order_CP, ends_C2, 1), 1)


@lru_cache(maxsize=256)
def _middle_ranks(n: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The ranks of the two middle values in each resample, as distinct pairs with their counts.

    A resample is floor(n·U) for n uniform draws, and its median depends only on the middle draws. The k-th
    smallest is Beta(k, n + 1 − k), so it is drawn directly and the cost does not grow with n.
    """
    rng = np.random.default_rng([seed, n])
    k = (n + 1) // 2
    lower = rng.beta(k, n + 1 - k, RESAMPLES)
    upper = lower if n % 2 else lower + (1 - lower) * rng.beta(1, n - k, RESAMPLES)
    lower_rank, upper_rank = (np.minimum((u * n).astype(int), n - 1) for u in (lower, upper))
    pairs, counts = np.unique(lower_rank * n + upper_rank, return_counts=True)
    return pairs // n, pairs % n, counts


def wilson(successes: int, trials: int) -> tuple[float, float] | None:
    """Wilson's score interval of a share, or None without trials."""
    if not trials:
        return None
    centre = successes + Z**2 / 2
    half = Z * math.sqrt(successes * (trials - successes) / trials + Z**2 / 4)
    low, high = (centre - half) / (trials + Z**2), (centre + half) / (trials + Z**2)
    return 0.0 if successes == 0 else low, 1.0 if successes == trials else high


def median_interval(values: Sequence[float] | np.ndarray) -> tuple[float, float] | None:
    """Two of the values, which enclose the true median at least 95% of the time, whatever the distribution.

    Fewer than six values have none.
    """
    return order_interval(values, 1 - CONFIDENCE)


def order_miss(n: int, rank: int) -> float:
    """The most often that the rank-th smallest and largest of n values fail to enclose the true median."""
    return 2 * sum(math.comb(n, below) for below in range(rank)) / 2**n


def order_interval(values: Sequence[float] | np.ndarray, miss: float) -> tuple[float, float] | None:
    """The narrowest pair of order statistics that misses the median at most this often, whatever the
    distribution. None when even the whole range misses more often."""
    ordered = np.sort(np.asarray(values, dtype=float))
    n = len(ordered)
    rank, ways, tail, total = 0, 1, 1, 2**n
    while 2 * tail / total <= miss:
        rank += 1
        ways = ways * (n - rank + 1) // rank
        tail += ways
    return (float(ordered[rank - 1]), float(ordered[n - rank])) if rank else None
