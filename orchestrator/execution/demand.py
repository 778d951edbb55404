"""Says which runs of a plan are left, and under adaptive seeds which to train ahead on what would stand idle."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from typing import Protocol, Self

from hiersweep.orchestrator.common.console import count
from hiersweep.orchestrator.config.plans import Plan
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.execution.scheduling.capacity import Capacity
from hiersweep.orchestrator.execution.scheduling.packing import work
from hiersweep.orchestrator.results.settling import OPEN, SeedStanding, SeedStandings, Settler, counted_plan
from hiersweep.orchestrator.store.results import COMPLETE, Entry


def _cheap_cohort(run: Run, gpu: bool) -> int:
    """Counts the runs like this one that a cohort trains in under twice the time of one."""
    if not run.architecture().family.stacks:
        return 1
    alone = work([run], {}, gpu)
    each_more = work([run, run], {}, gpu) - alone
    return max(1, round(alone / max(each_more, 1)))


@dataclass(frozen=True)
class Workload:
    """What the store lacks of a plan. With fixed seeds the least is the most."""

    title: str
    reused: int
    least: list[Run]
    most: list[Run]

    @classmethod
    def of(cls, plan: Plan, standings: SeedStandings, index: Mapping[str, Entry]) -> Self:
        complete = {run_id for run_id, entry in index.items() if entry.status in COMPLETE}
        counted = counted_plan(plan, standings).runs
        closed = {condition for condition, standing in standings.items() if standing.state != OPEN}
        least = [run for run in counted if run.id not in complete]
        most = [run for run in plan.runs if run.id not in complete and run.condition not in closed]
        # An open condition may have runs in the store that do not count yet.
        kept = {run.id for run in counted} | {run.id for run in plan.runs if run.condition not in closed}
        return cls(plan.title, len(kept & complete), least, most)

    @property
    def runs(self) -> str:
        """The number of runs that will count, or its limits."""
        most = self.reused + len(self.most)
        if len(self.least) == len(self.most):
            return count(most, "run")
        return f"{self.reused + len(self.least):,} to {most:,} runs"

    @property
    def text(self) -> str:
        left = f"{len(self.most):,}"
        if len(self.least) < len(self.most):
            left = f"between {len(self.least):,} and {left}"
        return f"{self.title}: {self.runs}, {self.reused:,} in the store, {left} to train"


def is_trainable(entry: Entry | None, before: Entry | None) -> bool:
    """Says whether a run is still to be trained. A failure from `before` this command is tried again, once."""
    if not entry or entry.status == "cut off":
        return True
    return entry.status not in COMPLETE and entry == before


class RunDemand(Protocol):
    """What decides which runs are trained, as the store fills."""

    @property
    def run_ids(self) -> Sequence[str]:
        """The runs whose records it wants to hear of."""

    @property
    def is_adaptive(self) -> bool:
        """Whether results can add to the runs that it needs."""

    def needed(self, index: Mapping[str, Entry]) -> list[Run]:
        """Gives the runs that are left and are certain to count, under this index of the store."""

    def filled(
        self, free: Sequence[Run], taken: Collection[str], capacity: Capacity, cohort: int | None
    ) -> list[Run]:
        """Adds to the needed runs that are `free` those that may be needed next, until the capacity is used.

        `taken` has the runs that are in training.
        """


class WantedRuns:
    """The demand of a sweep."""

    def __init__(
        self, runs: Sequence[Run], before: Mapping[str, Entry], settler: Settler | None = None
    ) -> None:
        """`runs` are the most that may be trained, and `before` is the index from before this command.

        The failures in that index are tried again, and later ones are not. Without a settler every run is wanted.
        """
        self.run_ids = [run.id for run in runs]
        adaptive = settler.conditions if settler else ()
        self._fixed = [run for run in runs if run.condition not in adaptive]
        self.is_adaptive = len(self._fixed) < len(runs)
        self._settler = settler
        self._before = before
        self._index = before
        self._growing: list[SeedStanding] = []

    def _is_trainable(self, run: Run) -> bool:
        return is_trainable(self._index.get(run.id), self._before.get(run.id))

    def needed(self, index: Mapping[str, Entry]) -> list[Run]:
        self._index = {**self._before, **index}
        standings = self._settler.standings(self._index).values() if self._settler else ()
        # No seed counts after one that has failed.
        self._growing = [
            each for each in standings if each.needed and all(map(self._is_trainable, each.needed))
        ]
        wanted = [*self._fixed, *(run for standing in standings for run in standing.needed)]
        return list(filter(self._is_trainable, wanted))

    def filled(
        self, free: Sequence[Run], taken: Collection[str], capacity: Capacity, cohort: int | None
    ) -> list[Run]:
        """Fills up the needed runs' cohorts with further seeds, and then the idle slots."""
        chosen = {run.id: run for run in free}
        busy = len([run for run in self._fixed if run.id in chosen])
        queues = []
        for standing in self._growing:
            size = cohort or _cheap_cohort(standing.runs[0], capacity.gpu)
            waiting = [run for run in standing.runs if self._is_trainable(run) and run.id not in taken]
            cohorts = [waiting[start : start + size] for start in range(0, len(waiting), size)]
            while cohorts and cohorts[0][0].id in chosen:
                chosen |= {run.id: run for run in cohorts.pop(0)}
                busy += 1
            queues.append(cohorts)
        in_turns = (runs for turn in zip_longest(*queues) for runs in turn if runs)
        for runs in islice(in_turns, max(0, capacity.slots - busy)):
            chosen |= {run.id: run for run in runs}
        return list(chosen.values())
