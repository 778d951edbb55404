"""Trains what the store lacks of a plan."""

import threading
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from typing import Self

import grammar
from models.backends import backend as back_end
from models.backends import slow_notice
from orchestrator.console import count, say
from orchestrator.errors import InputError
from orchestrator.execution.backends import Backend, InProcess
from orchestrator.execution.failures import record_failure
from orchestrator.execution.gpu_watch import GpuWatch
from orchestrator.execution.jobs import Job
from orchestrator.execution.options import Options
from orchestrator.execution.packing import pack
from orchestrator.execution.progress import Monitor
from orchestrator.execution.signals import Interrupts
from orchestrator.execution.sizing import repack
from orchestrator.spec.extensions import activate
from orchestrator.spec.plans import Plan
from orchestrator.spec.runs import Run
from orchestrator.store.faults import Faults
from orchestrator.store.files import stamp
from orchestrator.store.results import COMPLETE, Entry
from orchestrator.store.store import Store
from orchestrator.tracking.background import BackgroundMirror

_FRUITLESS_ROUNDS = 3
_DIED = (
    "Its worker died again and again without an error. The usual cause is a lack of memory: try --workers 1."
)


@dataclass(frozen=True)
class Outcome:
    planned: int
    trained: int
    """Completed since the command began, diverged runs included."""
    reused: int
    failed: int
    interrupted: bool = False


def _backend(options: Options, store: Store, session: str, stop: threading.Event) -> Backend:
    if not options.ray:
        return InProcess(options)
    if options.cluster:
        from orchestrator.execution.cluster import RayCluster

        return RayCluster(options, store, session, stop)
    from orchestrator.execution.embedded import EmbeddedRay

    return EmbeddedRay(options)


def _back_ends(runs: Sequence[Run], gpu: bool) -> str:
    names = sorted({back_end(run.architecture(), "cuda" if gpu else "cpu") for run in runs})
    return f"the {' and '.join(names)} back end{'s' * (len(names) > 1)}"


class Driver:
    """Use it in a `with` block. Ray starts only when there is work, and then serves every later plan."""

    def __init__(self, store: Store, options: Options) -> None:
        self.store, self.options, self._session = store, options, stamp()
        self._interrupts, self._exits = Interrupts(), ExitStack()
        self._backend: Backend | None = None
        self._faults = Faults(store.files, self._session)
        self._gpus = GpuWatch(self._faults, options.device)
        self._told_of_slowness = False
        self._store_named = False
        self.mirror = BackgroundMirror(store, self._interrupts.stop) if options.mlflow else None

    def __enter__(self) -> Self:
        self._exits.callback(self._interrupts.restore)
        if self.mirror:
            self._exits.push(lambda failure, *_: self.mirror.close(wait=not failure))  # type: ignore[union-attr]
        return self

    def __exit__(self, *failure: object) -> None:
        self._exits.__exit__(*failure)  # type: ignore[arg-type]

    def train(self, plan: Plan) -> Outcome:
        store, ids = self.store, [run.id for run in plan.runs]
        activate(plan.extensions)
        before = store.results.index(ids)
        missing = [run for run in plan.runs if run.id not in before or before[run.id].status not in COMPLETE]
        reused = len(ids) - len(missing)
        self._check_users_data(missing)
        store.create()
        store.note_sweep(plan.title, ids)
        say(f"{plan.title}: {count(len(ids), 'run')}, {reused:,} in the store, {len(missing):,} to train")
        for entry in before.values():
            if entry.status == "cut off":
                say(f"{store.files.show(entry.path)} is cut off, so that run is trained again.")
        self._interrupts.catch()
        if missing:
            self._start(missing)
            self._tell_of_slowness(missing)
        elif not self._store_named:
            say(f"The store is {store.files.shown}.")
        self._store_named = True
        if self.mirror:
            self.mirror.follow(plan)
        if missing:
            monitor = Monitor(store, plan.title, missing, reused, before, self._gpus.tell)
            monitor.start()
            try:
                self._train(plan, missing, before)
            finally:
                monitor.close()
            store.checkpoints.tidy(store.results.complete(store.checkpoints.latest()))
        after = Counter(
            entry.status for run, entry in store.results.index(ids).items() if entry != before.get(run)
        )
        return Outcome(
            len(ids),
            after["finished"] + after["diverged"],
            reused,
            after["failed"],
            self._interrupts.stop.is_set(),
        )

    def _check_users_data(self, runs: Sequence[Run]) -> None:
        """Build the datasets that come from the user's files: faults show now, and workers need only the store."""
        for run in {(run.data_key, run.settings.get("parses")): run for run in runs}.values():
            if not grammar.named_files(run.data):
                continue
            try:
                self.store.create()
                dataset = self.store.dataset(run.data_key, run.data)
            except grammar.DataError as error:
                raise InputError(str(error)) from None
            for note in dataset.notes:
                say(note)
            unparsed = [
                n
                for n, s in dataset.splits.items()
                if len(s) and (s.source_tree is None or s.target_tree is None)
            ]
            if run.settings.get("parses") == "correct" and unparsed:
                raise InputError(
                    f"A tree model needs parses, and the {unparsed[0]} set has sentences without one. Put brackets "
                    "in the file, name a grammar that covers it, or set parses: right_branching."
                )

    def _start(self, runs: Sequence[Run]) -> None:
        if not self._backend:
            self._backend = backend = _backend(self.options, self.store, self._session, self._interrupts.stop)
            self._exits.callback(self.store.leases.clear_stop, self._session)
            self._exits.callback(self._faults.clear)
            self._exits.callback(backend.close)
            place = backend.locate()
            self._interrupts.catch()
            say(
                f"Training on {place.text}, by {_back_ends(runs, place.gpu)}. The store is {self.store.files.shown}."
            )
            backend.start()
            self._interrupts.catch()

    def _tell_of_slowness(self, runs: Sequence[Run]) -> None:
        assert self._backend
        notice = slow_notice(run.architecture() for run in runs)
        if notice and not (self._told_of_slowness or self.options.cluster or self._backend.capacity().gpu):
            self._told_of_slowness = True
            say(notice)

    def _train(self, plan: Plan, missing: list[Run], before: dict[str, Entry]) -> None:
        assert self._backend
        store, stop, waiting, deaths = self.store, self._interrupts.stop, False, ""
        arrange = repack if self.options.cluster else pack
        tries: Counter[tuple[str, int]] = Counter()  # per run and the step that it started from
        while not stop.is_set():
            elsewhere = store.leases.held_by_others(self._session)
            index = store.results.index(run.id for run in missing)
            missing = [
                r
                for r in missing
                if index.get(r.id) in (None, before.get(r.id)) or index[r.id].status == "cut off"
            ]
            if not missing:
                return
            free = [run for run in missing if run.id not in elsewhere]
            if not free:
                if not waiting:
                    say(f"Waiting for {count(len(missing), 'run')} that another command is training.")
                waiting = True
                stop.wait(1.0)
                continue
            checkpoints = store.checkpoints.latest()
            capacity = self._backend.provide(free, checkpoints)
            if stop.is_set():
                return
            starts = {
                run.id: (run.id, checkpoints[run.id].step if run.id in checkpoints else 0) for run in free
            }
            tries.update(starts.values())
            for run in free:
                if tries[starts[run.id]] > _FRUITLESS_ROUNDS:
                    fault = self._gpus.last_fault(run.id)
                    cause = (fault.trace, fault.error) if fault else (f"{_DIED}\n{deaths}".strip(), _DIED)
                    record_failure(store, run, *cause)
            free = [run for run in free if tries[starts[run.id]] <= _FRUITLESS_ROUNDS]
            # A run whose workers keep dying gets a last try alone, where it takes no other down with it.
            alone = {run.id for run in free if tries[starts[run.id]] == _FRUITLESS_ROUNDS}
            cohorts = arrange(
                [run for run in free if run.id not in alone], capacity, self.options.cohort, checkpoints
            )
            cohorts += [[run] for run in free if run.id in alone]
            if resumed := sum(run.id in checkpoints for run in free):
                say(f"Continuing {count(resumed, 'run')} from checkpoints.")
            if cohorts:
                job = Job(
                    store.files.location, self._session, [], self.options, capacity.gpu, plan.extensions
                )
                jobs = [replace(job, runs=runs, last_resort=self._gpus.last_resort) for runs in cohorts]
                ended = self._backend.run(jobs, stop)
                deaths = ended.deaths or deaths
                if (not stop.is_set() and self._gpus.review(self._backend, capacity.gpu)) or ended.outgrown:
                    tries.subtract(starts.values())
                if ended.outgrown:
                    say("The cluster has changed, so what is left is packed again.")
