"""Hands runs to an executor, round after round, until each is stored or has failed."""

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from hiersweep.orchestrator.common.console import count, say
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.execution import preflight
from hiersweep.orchestrator.execution.demand import RunDemand
from hiersweep.orchestrator.execution.executors.executor import Executor
from hiersweep.orchestrator.execution.gpu_health.monitor import GpuMonitor
from hiersweep.orchestrator.execution.jobs import Job
from hiersweep.orchestrator.execution.options import Options
from hiersweep.orchestrator.execution.scheduling.capacity import Capacity
from hiersweep.orchestrator.execution.scheduling.cluster_estimates import repack
from hiersweep.orchestrator.execution.scheduling.packing import own_first, pack
from hiersweep.orchestrator.execution.worker.failures import Death, record_failure
from hiersweep.orchestrator.store.checkpoints import Checkpoint
from hiersweep.orchestrator.store.following import Follower, Observation
from hiersweep.orchestrator.store.store import Store

_FRUITLESS_ROUNDS = 3
"""A run fails when it has started so many times from one step without being stored."""


@dataclass
class Rounds:
    """The training of what a demand asks for. Each round packs what is left of it."""

    store: Store
    options: Options
    session: str
    executor: Executor
    gpus: GpuMonitor
    stop: threading.Event
    demand: RunDemand
    announce: Callable[[Sequence[Run]], None]
    """It is told of the runs that an adaptive demand adds."""
    _starts: Counter[tuple[str, int]] = field(default_factory=Counter)
    """How often each run has been started from each step."""
    _deaths: dict[str, Death] = field(default_factory=dict)

    def train(self) -> None:
        """Returns when the demand is met, or when `stop` is set."""
        follower = Follower(self.store)
        waiting = False
        while not self.stop.is_set():
            # Waiting may last for hours, and must not list every record at each look.
            look = follower.look(self.demand.run_ids, afresh=not waiting)
            runs = self.demand.needed(look.index)
            if not runs:
                return
            elsewhere = self._held_elsewhere(look)
            free = [run for run in runs if run.id not in elsewhere]
            if not free and self.demand.is_adaptive:
                free = self.demand.filled([], elsewhere, self.executor.capacity(), self.options.cohort)
            if free:
                waiting = False
                self._round(free, elsewhere, self._idle_commands(look, runs))
                continue
            if not waiting:
                say(f"Waiting for {count(len(runs), 'run')} that another command is training.")
            waiting = True
            self.stop.wait(follower.pause)

    def _held_elsewhere(self, look: Observation) -> set[str]:
        """Returns the runs that other commands are training, or may just have stored."""
        leased = {run for lease in look.leases for run in lease.steps}
        theirs = {run for lease in look.leases if lease.session != self.session for run in lease.steps}
        # A run that has left its lease stays among the steps until its record has been sought.
        return theirs | (look.steps.keys() - leased)

    def _idle_commands(self, look: Observation, runs: Sequence[Run]) -> int:
        """Counts the commands of a shared sweep that are not training any of these runs, this one among them."""
        wanted = {run.id for run in runs}
        busy = {lease.session for lease in look.leases if wanted & lease.steps.keys()} - {self.session}
        _, commands = self.options.share
        return max(1, commands - len(busy))

    def _round(self, runs: list[Run], elsewhere: set[str], commands: int) -> None:
        checkpoints = self.store.checkpoints.latest()
        capacity = self.executor.provide(runs, checkpoints)
        if self.stop.is_set():
            return
        shared = replace(capacity, slots=capacity.slots * commands)
        if self.demand.is_adaptive:
            runs = self.demand.filled(runs, elsewhere, shared, self.options.cohort)
            self.announce(runs)
        starts = [(run.id, checkpoints[run.id].step if run.id in checkpoints else 0) for run in runs]
        self._starts.update(starts)
        tries = {run_id: self._starts[run_id, step] for run_id, step in starts}
        runs = self._without_hopeless(runs, tries)
        if not runs:
            return
        if resumed := sum(run.id in checkpoints for run in runs):
            say(f"Continuing {count(resumed, 'run')} from checkpoints.")
        job = Job(
            self.store.files.location,
            self.session,
            [],
            self.options,
            capacity.gpu,
            last_resort=self.gpus.last_resort,
        )
        jobs = [replace(job, runs=cohort) for cohort in self._cohorts(runs, tries, shared, checkpoints)]
        more = partial(self._more_jobs, job, {run.id for run in runs}) if self.demand.is_adaptive else None
        ended = self.executor.run(jobs, self.stop, more)
        if self.stop.is_set():
            return
        # The first death is kept, since a later one in the same process may be only its consequence.
        self._deaths = ended.deaths | self._deaths
        gpu_failed = capacity.gpu and self.gpus.review(self.executor.retire)
        if gpu_failed or ended.outgrown:  # The runs are not to blame for this round.
            self._starts.subtract(starts)
        if ended.outgrown:
            say("The cluster has changed, so what is left is packed again.")

    def _more_jobs(self, job: Job, handed_out: set[str], free_slots: int) -> list[Job]:
        """Gives jobs for the slots that have come free within a round, and adds their runs to `handed_out`."""
        look = Follower(self.store).look(self.demand.run_ids, afresh=True)
        taken = handed_out | self._held_elsewhere(look)
        free = [run for run in self.demand.needed(look.index) if run.id not in taken]
        capacity = replace(self.executor.capacity(), gpu=job.gpu)
        runs = self.demand.filled(free, taken, replace(capacity, slots=free_slots), self.options.cohort)
        if not runs:
            return []
        handed_out.update(run.id for run in runs)
        self.announce(runs)
        # They are packed for all the slots, since the busy ones will come free too.
        capacity = replace(capacity, slots=max(capacity.slots, free_slots))
        cohorts = pack(runs, capacity, self.options.cohort, self.store.checkpoints.latest())
        return [replace(job, runs=cohort) for cohort in cohorts]

    def _without_hopeless(self, runs: list[Run], tries: Mapping[str, int]) -> list[Run]:
        """Records the failure of the runs that have been tried too often, and returns the others."""
        retried = {run.data_key: run for run in runs if tries[run.id] > 1}
        for run in retried.values():
            preflight.built(self.store, run)  # Its worker may have found that the data cannot be built.
        for run in runs:
            if tries[run.id] > _FRUITLESS_ROUNDS:
                cause = self.gpus.last_fault(run.id) or self._deaths.get(run.id, Death())
                record_failure(self.store, run, cause.trace, cause.error)
        return [run for run in runs if tries[run.id] <= _FRUITLESS_ROUNDS]

    def _cohorts(
        self,
        runs: Sequence[Run],
        tries: Mapping[str, int],
        capacity: Capacity,
        checkpoints: Mapping[str, Checkpoint],
    ) -> list[list[Run]]:
        # A run whose workers keep dying gets a last try alone, where it takes no other down with it.
        alone = [[run] for run in runs if tries[run.id] == _FRUITLESS_ROUNDS]
        together = [run for run in runs if tries[run.id] < _FRUITLESS_ROUNDS]
        arrange = repack if self.options.cluster else pack
        cohorts = arrange(together, capacity, self.options.cohort, checkpoints)
        return own_first(cohorts, self.options.share) + alone
