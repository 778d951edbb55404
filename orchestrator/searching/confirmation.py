"""What the finalists score on fresh seeds and the held-out half, and when they have had seeds enough."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

from hiersweep.orchestrator.analysis.stats.intervals import order_interval
from hiersweep.orchestrator.analysis.stats.sequences import MISS, sequence_interval, sequence_rank
from hiersweep.orchestrator.searching.candidates import DID_NOT_LEARN, FAILED, Candidate, Standing, by_task
from hiersweep.orchestrator.searching.definition import DEFAULT_METRIC, FIRST_FRESH_SEED, Search
from hiersweep.orchestrator.searching.halves import Score

Interval = tuple[float, float]

# The verdicts on a candidate that learned the task. Those for another metric only say where its median lies.
HIERARCHICAL = "hierarchical"
NOT_HIERARCHICAL = "not hierarchical"
TAUGHT = "taught"
UNDECIDED = "undecided"

_LEAST_MORE_SEEDS = 2
_GROWTH = 0.25
"""Each look adds this share of the seeds so far, so that many can be trained side by side."""


def worst_interval(samples: Sequence[Sequence[float]], sequential: bool) -> Interval | None:
    """Gives a 95% interval for the lowest of the samples' true medians, whatever their distributions.

    A `sequential` one holds however often it is looked at, and the samples share its 5%. For a fixed number of values
    the lower end is too high only if that of the truly worst sample is, so only the upper ends share their 2.5%.
    Too few values give None.
    """
    shared = MISS / len(samples)
    lows = []
    highs = []
    for values in samples:
        wide = sequence_interval(values, shared) if sequential else order_interval(values, shared)
        own = wide if sequential else order_interval(values, MISS)
        if not own or not wide:
            return None
        lows.append(own[0])
        highs.append(wide[1])
    return min(lows), min(highs)


def first_look(search: Search) -> int:
    """Counts the fewest seeds that have a sequential interval, or all the fresh seeds if they are fewer."""
    least = next(n for n in count(1) if sequence_rank(n, MISS / len(search.tasks)))
    return min(least, search.fresh_seeds)


def is_sequential(search: Search) -> bool:
    """Says whether the confirmation can end before its limit. If not, the narrower interval of one look is valid."""
    return first_look(search) < search.fresh_seeds


@dataclass
class Confirmation:
    """A finalist with its scores on the fresh seeds and the held-out half."""

    search: Search
    candidate: Candidate
    scores: list[Score] = field(default_factory=list)

    @property
    def seeds(self) -> int:
        return len(self.scores) // len(self.search.tasks)

    @property
    def standing(self) -> Standing | None:
        return Standing.of(self.scores, self.search)

    @property
    def unused_seeds(self) -> range:
        return range(FIRST_FRESH_SEED + self.seeds, FIRST_FRESH_SEED + self.search.fresh_seeds)

    @property
    def next_seeds(self) -> range:
        """The seeds to add before the next look. There are none once the verdict is clear, or at the limit."""
        if not self.scores:
            return self.unused_seeds[: first_look(self.search)]
        if not self.standing or self._is_clear:
            return range(0)
        return self.unused_seeds[: max(_LEAST_MORE_SEEDS, round(_GROWTH * self.seeds))]

    @property
    def _is_clear(self) -> bool:
        learning = self.interval(self.search.constraint)
        if learning and learning[1] < self.search.minimum:
            return True
        return self.side != 0

    def interval(self, column: str, task: str | None = None) -> Interval | None:
        """Gives the 95% interval of one task's median, or without a task that of the worst task's."""
        values = by_task(self.scores, column)
        tasks = [task] if task else self.search.tasks
        if not self.standing or not values.keys() >= set(tasks):
            return None
        return worst_interval([values[each] for each in tasks], is_sequential(self.search))

    @property
    def side(self) -> int:
        """It is 1 if the metric's whole interval lies above the threshold, -1 if below, and otherwise 0."""
        ends = self.interval(self.search.metric)
        if ends and ends[0] > self.search.threshold:
            return 1
        if ends and ends[1] < self.search.threshold:
            return -1
        return 0

    @property
    def verdict(self) -> str:
        standing = self.standing
        if not standing:
            return FAILED
        if not standing.learned:
            return DID_NOT_LEARN
        if self.candidate.taught:
            return TAUGHT
        if not self.side:
            return UNDECIDED
        if self.search.metric == DEFAULT_METRIC:
            return HIERARCHICAL if self.side > 0 else NOT_HIERARCHICAL
        return f"{'above' if self.side > 0 else 'below'} {self.search.threshold:g}"
