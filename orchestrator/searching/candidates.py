"""Candidates, their figures, and how they are ranked."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, median

from hiersweep.orchestrator.searching.definition import LOST_LOG_ODDS, Search, is_log_odds
from hiersweep.orchestrator.searching.halves import Score
from hiersweep.orchestrator.searching.space import Point

# The states of a candidate.
COMPLETE = "complete"
PRUNED = "pruned"
DID_NOT_LEARN = "did not learn"
FAILED = "failed"


def _value(score: Score, column: str) -> float | None:
    if score.status != "finished":
        return LOST_LOG_ODDS if is_log_odds(column) else 0.0
    return score.gen.get(column) if column.startswith("gen_") else getattr(score, column)


def by_task(scores: Sequence[Score], column: str) -> dict[str, list[float]]:
    """Gives each task's values of a column. A task is left out if its finished runs lack the column.

    A run that diverged or was abandoned counts as 0. To leave it out would reward settings that seldom work.
    """
    values: dict[str, list[float]] = {score.task: [] for score in scores}
    lacking = set()
    for score in scores:
        value = _value(score, column)
        if value is None:
            lacking.add(score.task)
        else:
            values[score.task].append(value)
    return {task: own for task, own in values.items() if task not in lacking}


def medians(scores: Sequence[Score], column: str) -> dict[str, float]:
    return {task: median(values) for task, values in by_task(scores, column).items()}


@dataclass(frozen=True)
class Standing:
    """Each task's medians over some seeds."""

    gen: dict[str, float]
    """The medians of the search's metric."""
    test: dict[str, float]
    """The medians of the column that the search constrains."""
    shortfall: float
    """How far the lowest of those lies below the constraint: 0 or less if it is met."""

    @classmethod
    def of(cls, scores: Sequence[Score], search: Search) -> "Standing | None":
        """Gives None if a run failed: that says nothing about the settings, and the next command tries it again."""
        if any(score.status == FAILED for score in scores):
            return None
        test = medians(scores, search.constraint)
        # Rounded, since the mean of 0.85 and 0.95 falls just short of 0.9 in binary.
        return cls(medians(scores, search.metric), test, round(search.minimum - min(test.values()), 12))

    @property
    def worst(self) -> float:
        return min(self.gen.values())

    @property
    def merit(self) -> tuple[float, float]:
        """What candidates are ranked by: the worst task, and then the mean over tasks."""
        return self.worst, fmean(self.gen.values())

    @property
    def learned(self) -> bool:
        return self.shortfall <= 0

    def dominates(self, other: "Standing") -> bool:
        return self.gen != other.gen and all(value >= other.gen[task] for task, value in self.gen.items())


@dataclass
class Candidate:
    """A point that the search tried, with its scores on the search seeds and the search half."""

    number: int
    point: Point
    scores: list[Score] = field(default_factory=list)
    standings: list[Standing | None] = field(default_factory=list)
    """Its standing after each round that it has ended, over all its seeds until then."""
    has_all_seeds: bool = False

    def add_round(self, scores: Sequence[Score], search: Search) -> None:
        self.scores += scores
        self.standings.append(Standing.of(self.scores, search))
        self.has_all_seeds = self.seeds == search.seeds

    @property
    def standing(self) -> Standing | None:
        return self.standings[-1] if self.standings else None

    @property
    def seeds(self) -> int:
        return len({score.seed for score in self.scores})

    @property
    def taught(self) -> bool:
        """Whether it was shown examples that decide between the rules."""
        return any(score.deciding_examples for score in self.scores)

    @property
    def state(self) -> str:
        if not self.standing:
            return FAILED
        if not self.standing.learned:
            return DID_NOT_LEARN
        return COMPLETE if self.has_all_seeds else PRUNED


def ranked(entries: Iterable[tuple[Candidate, Standing | None]], search: Search) -> list[Candidate]:
    """Orders the candidates that meet the constraint in these standings, best first. On a tie the earlier leads."""
    learned = [(candidate, standing) for candidate, standing in entries if standing and standing.learned]
    rivals = [standing for _, standing in learned] if search.pareto else []

    def rank(entry: tuple[Candidate, Standing]) -> tuple[int, tuple[float, float]]:
        _, standing = entry
        return -sum(rival.dominates(standing) for rival in rivals), standing.merit

    return [candidate for candidate, _ in sorted(learned, key=rank, reverse=True)]


def leaders(candidates: Sequence[Candidate], search: Search) -> list[Candidate]:
    """Gives the complete candidates, best first."""
    return ranked(((each, each.standing) for each in candidates if each.state == COMPLETE), search)


def front(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Gives the complete candidates that no other beats on one task without losing on another."""
    complete = [(each, each.standing) for each in candidates if each.standing and each.state == COMPLETE]
    return [each for each, own in complete if not any(other.dominates(own) for _, other in complete)]
