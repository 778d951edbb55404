"""The demand of a search, whose next runs follow from the results of earlier ones."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Protocol

from hiersweep.orchestrator.config.plans import Plan
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.execution.demand import is_trainable
from hiersweep.orchestrator.execution.scheduling.capacity import Capacity
from hiersweep.orchestrator.store.results import Entry
from hiersweep.orchestrator.store.store import Store

HaveEnded = Callable[[Sequence[Run]], bool]
"""A function that says whether each of some runs has its record in the store."""


class RunChooser(Protocol):
    """What chooses runs by the results of earlier ones. Any one thread may be the caller."""

    def advance(self, have_ended: HaveEnded) -> Sequence[Run]:
        """Goes on as far as the ended runs allow, and gives the runs that it then waits for."""

    def ahead(self) -> Sequence[Run]:
        """Gives runs that it may ask for later, the likeliest first."""

    def plan(self, runs: list[Run]) -> Plan:
        """Gives the plan under which these runs are stored."""


class Feed:
    """A `RunDemand` that takes its runs from a chooser."""

    is_adaptive = True

    def __init__(self, store: Store, chooser: RunChooser, admit: Callable[[Plan, list[Run]], None]) -> None:
        """`admit` gets each plan of new runs before any is trained, with those of them that the store lacks."""
        self._store = store
        self._chooser = chooser
        self._admit = admit
        self.runs: dict[str, Run] = {}
        """All that the chooser has asked for, and what was trained ahead."""
        self.before: dict[str, Entry] = {}
        """The entry that each run had when it was first looked up."""
        self._index: dict[str, Entry] = {}
        self._looked_up: set[str] = set()
        self._unadmitted: dict[str, Run] = {}

    @property
    def run_ids(self) -> list[str]:
        return [run.id for run in self.runs.values() if self._is_trainable(run)]

    def _is_trainable(self, run: Run) -> bool:
        return is_trainable(self._index.get(run.id), self.before.get(run.id))

    def _look_up(self, runs: Iterable[Run]) -> None:
        unknown = {run.id for run in runs} - self._looked_up
        if not unknown:
            return
        found = self._store.results.index(unknown)
        self.before.update(found)
        self._index.update(found)
        self._looked_up |= unknown

    def _ask_for(self, runs: Sequence[Run]) -> None:
        self._look_up(runs)
        self._unadmitted |= {run.id: run for run in runs if run.id not in self.runs}

    def _have_ended(self, runs: Sequence[Run]) -> bool:
        self._ask_for(runs)
        return not any(map(self._is_trainable, runs))

    def _admit_new(self) -> None:
        new = list(self._unadmitted.values())
        if not new:
            return
        self._admit(self._chooser.plan(new), list(filter(self._is_trainable, new)))
        self.runs |= self._unadmitted
        self._unadmitted = {}

    def needed(self, index: Mapping[str, Entry]) -> list[Run]:
        self._index.update(index)
        awaited = self._chooser.advance(self._have_ended)
        self._ask_for(awaited)
        self._admit_new()
        return list(filter(self._is_trainable, awaited))

    def filled(
        self, free: Sequence[Run], taken: Collection[str], capacity: Capacity, cohort: int | None
    ) -> list[Run]:
        """Gives each idle slot a single run, so that it is soon free again for one that is needed."""
        idle = capacity.slots - len(free)
        if idle <= 0:
            return list(free)
        chosen = {run.id for run in free}
        likely = [run for run in self._chooser.ahead() if run.id not in chosen and run.id not in taken]
        self._look_up(likely)
        extra = list(filter(self._is_trainable, likely))[:idle]
        self._ask_for(extra)
        self._admit_new()
        return [*free, *extra]
