"""A search: its spaces, its rules and its budget."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from itertools import pairwise
from typing import Any

from hiersweep.grammar.datasets.gen_sets import GenSet
from hiersweep.orchestrator.common.limits import MAX_RUNS
from hiersweep.orchestrator.config.documents import digest
from hiersweep.orchestrator.config.parts import Parts
from hiersweep.orchestrator.config.sweeps import Given

FOLDER = "searches"
WORST_TASK = "worst_task"
PARETO = "pareto"
DEFAULT_METRIC = "gen_hierarchical"
EARLY_STOP = ("abandon_step", "abandon_below")
FIRST_FRESH_SEED = MAX_RUNS
"""Search seeds count from 0, and no search may have this many runs, so the two kinds never meet."""
LOST_LOG_ODDS = -1000.0
"""It stands for the log odds of a run without scores. It is finite, since JSON and Optuna take nothing else."""


def is_log_odds(column: str) -> bool:
    return column.endswith("_log_odds")


@dataclass(frozen=True)
class Search:
    """A search as its file and the user's flags describe it."""

    name: str
    description: str
    base: Given
    spaces: tuple[Given, ...]
    """Each has a `Dimension` for each of its settings. A candidate is a point of one of them."""
    tasks: tuple[str, ...]
    objective: str
    min_test_exact: float
    seeds: int
    budget: int
    batch: int
    """So many candidates are in training at a time."""
    first_seeds: int
    keep: float
    """The share of a round's candidates that go on to the next."""
    finalists: int
    fresh_seeds: int
    """The most that a finalist gets."""
    sampler_seed: int
    parts: Parts
    notes: tuple[str, ...]
    metric: str = DEFAULT_METRIC
    metric_place: str = ""
    gen_sets: Mapping[GenSet, str] = field(default_factory=dict)
    """Each has the place where it was written."""
    overrides: Given = field(default_factory=Given)
    set_flags: Mapping[str, Any] = field(default_factory=dict)
    """The values of `--set`, `task` among them, as a stored sweep lists them."""
    quick: bool = False
    min_skill: float | None = None
    """If it is given, it takes the place of `min_test_exact`."""

    @property
    def constraint(self) -> str:
        """The column by which a candidate must show that it has learned."""
        return "test_exact" if self.min_skill is None else "skill"

    @property
    def minimum(self) -> float:
        """The median of that column that a candidate needs on every task."""
        return self.min_test_exact if self.min_skill is None else self.min_skill

    @property
    def threshold(self) -> float:
        """The value of the metric with which the confirmation compares a finalist."""
        return 0.0 if is_log_odds(self.metric) else 0.5

    @property
    def title(self) -> str:
        return f"{self.name} (quick)" if self.quick else self.name

    @property
    def pareto(self) -> bool:
        return self.objective == PARETO

    @property
    def varied(self) -> dict[str, str]:
        """The settings of all the spaces, each with the first place where it was written."""
        places: dict[str, str] = {}
        for space in self.spaces:
            for name in space.values:
                places.setdefault(name, space.places[name])
        return places

    @property
    def rounds(self) -> list[range]:
        """The seeds that a candidate gets in each round. Its total grows by 1 / `keep`, so rounds cost about alike."""
        totals = [0, self.first_seeds]
        while totals[-1] < self.seeds:
            total = max(round(totals[-1] / self.keep), totals[-1] + 1)
            is_nearly_all = self.keep == 1 or total >= 0.75 * self.seeds
            totals.append(self.seeds if is_nearly_all else total)
        return [range(start, stop) for start, stop in pairwise(totals)]

    @property
    def most_runs(self) -> int:
        """The runs that it trains if nothing is pruned."""
        confirming = min(self.finalists, self.budget) * self.fresh_seeds
        return (self.budget * self.seeds + confirming) * len(self.tasks)

    @property
    def key(self) -> str:
        """A digest of all that decides which points are tried. The budget only decides how many.

        Stores keep points under it, so a section that is left at its default must not change it.
        """
        rules = [self.objective, self.min_test_exact, self.seeds, self.batch, self.first_seeds, self.keep]
        if self.min_skill is not None:
            rules.append(self.min_skill)
        spaces = [{name: asdict(each) for name, each in space.values.items()} for space in self.spaces]
        identity: dict[str, Any] = {
            "settings": [self.base.values, self.overrides.values, self.tasks, self.quick],
            "space": spaces[0] if len(spaces) == 1 else spaces,
            "rules": [*rules, self.sampler_seed],
            "extensions": [extension.digest for extension in self.parts.extensions],
        }
        if self.metric != DEFAULT_METRIC:
            sets = [each for each in self.gen_sets if self.metric.startswith(f"gen_{each.name}_")]
            identity["metric"] = [
                self.metric,
                [[each.depth, each.subject, each.size, each.content] for each in sets],
                [file.digest for file in self.parts.metric_files],
            ]
        return digest(identity)
