"""Trains what the store lacks of a plan."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from types import TracebackType
from typing import Self

from hiersweep.models.backends import backend, slow_notice
from hiersweep.orchestrator.common.console import count, say, tell
from hiersweep.orchestrator.common.errors import InputError, StoreError
from hiersweep.orchestrator.common.signals import Interrupts
from hiersweep.orchestrator.config.plans import Plan
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.execution import preflight
from hiersweep.orchestrator.execution.demand import RunDemand, WantedRuns, Workload
from hiersweep.orchestrator.execution.executors.cluster import RayCluster
from hiersweep.orchestrator.execution.executors.embedded import EmbeddedRay
from hiersweep.orchestrator.execution.executors.executor import Executor
from hiersweep.orchestrator.execution.executors.in_process import InProcess
from hiersweep.orchestrator.execution.executors.ray_library import running_ray
from hiersweep.orchestrator.execution.feed import Feed, RunChooser
from hiersweep.orchestrator.execution.gpu_health.monitor import GpuMonitor
from hiersweep.orchestrator.execution.options import Options
from hiersweep.orchestrator.execution.progress import ProgressMonitor
from hiersweep.orchestrator.execution.repeats import drift_note, lacking_weights
from hiersweep.orchestrator.execution.rounds import Rounds
from hiersweep.orchestrator.results.settling import Settler, counted_plan
from hiersweep.orchestrator.store.definitions import note_plan
from hiersweep.orchestrator.store.faults import Faults
from hiersweep.orchestrator.store.files import stamp
from hiersweep.orchestrator.store.results import Entry
from hiersweep.orchestrator.store.snapshots import REPEAT_OF, repeat
from hiersweep.orchestrator.store.store import Store
from hiersweep.orchestrator.store.superseded import superseded_notes
from hiersweep.orchestrator.tracking.background import BackgroundMirror


@dataclass(frozen=True)
class Outcome:
    """What became of a plan's runs."""

    planned: int
    """With adaptive seeds, these are the runs that count. Others may have been trained ahead."""
    trained: int
    """This command trained so many, even if they diverged. Those of another command count as reused."""
    reused: int
    failed: int
    interrupted: bool = False


class Driver:
    """Trains plans inside a `with` block. Ray starts only when there is work, and then serves every later plan."""

    def __init__(self, store: Store, options: Options) -> None:
        self.store = store
        self.options = _on_running_ray(options)
        self._session = stamp()
        self._interrupts = Interrupts()
        self._stop = self._interrupts.stop
        self._exits = ExitStack()
        self._executor: Executor | None = None
        self._faults = Faults(store.files, self._session)
        self._gpus = GpuMonitor(self._faults, options.device)
        self._told_of_slowness = False
        self._told_of_store = False
        self.mirror = BackgroundMirror(store, self._stop, options.experiment) if options.mlflow else None

    def __enter__(self) -> Self:
        self._exits.callback(self._interrupts.restore)
        self._exits.push(self._close_mirror)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._exits.__exit__(kind, error, trace)

    def _close_mirror(self, failure: type[BaseException] | None, *_: object) -> None:
        if self.mirror:
            self.mirror.close(wait=not failure)

    def train(self, plan: Plan) -> Outcome:
        """Trains the runs that are missing, and then again those that lack weights which are asked for."""
        ids = [run.id for run in plan.runs]
        before = self.store.results.index(ids)
        settler = Settler(self.store, plan)
        self._train_missing(plan, settler, before)
        return self._finish(counted_plan(plan, settler.standings()), ids, before)

    def train_from(self, chooser: RunChooser) -> Outcome:
        """Trains what a chooser asks for, until it asks for no more."""
        feed = Feed(self.store, chooser, self._admit)
        missing = feed.needed({})
        self._begin(missing)
        if missing:
            reused = len(feed.runs) - len(missing)
            self._train(chooser.plan([]).title, missing, reused, feed.before, feed, open_ended=True)
        return self._finish(chooser.plan(list(feed.runs.values())), list(feed.runs), feed.before)

    def _admit(self, plan: Plan, missing: list[Run]) -> None:
        self._prepare(plan, missing)
        if self.mirror:
            self.mirror.follow(plan)

    def _finish(self, plan: Plan, ids: Sequence[str], before: dict[str, Entry]) -> Outcome:
        """Sees to the weights, and counts. `plan` has the runs that count, and `ids` all that may have been trained."""
        counted = {run.id for run in plan.runs}
        repeats = [] if self._stop.is_set() else self._repeat_for_weights(plan, before)
        trained = set()
        failed = set()
        for record in self.store.results.newer([*ids, *(run.id for run in repeats)], before).values():
            if record.provenance.get("command", self._session) != self._session:
                continue
            run_id = record.settings.get(REPEAT_OF, record.run_id)
            if record.status == "failed":
                failed.add(run_id)
            else:
                trained.add(run_id)
        reused = self.store.results.complete(counted) - trained - failed
        return Outcome(len(counted), len(trained), len(reused), len(failed & counted), self._stop.is_set())

    def _train_missing(self, plan: Plan, settler: Settler, before: Mapping[str, Entry]) -> None:
        workload = Workload.of(plan, settler.standings(before), before)
        missing = workload.least
        self._prepare(plan, workload.most)
        say(workload.text)
        for entry in before.values():
            if entry.status == "cut off":
                say(f"{self.store.files.show(entry.path)} is cut off, so that run is trained again.")
        self._begin(missing)
        if self.mirror:
            self.mirror.follow(plan)
        if missing:
            self._train(
                plan.title, missing, workload.reused, before, WantedRuns(workload.most, before, settler)
            )

    def _begin(self, missing: Sequence[Run]) -> None:
        self._interrupts.catch()
        if missing:
            self._start_executor(missing)
            self._tell_of_slowness(missing)
        elif not self._told_of_store:
            say(f"The store is {self.store.files.shown}.")
        self._told_of_store = True

    def _prepare(self, plan: Plan, missing: list[Run]) -> None:
        """Refuses what cannot be trained, and notes the plan in the store."""
        store = self.store
        if plan.stored:
            preflight.check_models(None, missing)
        preflight.check_data(store, missing)
        preflight.check_models(store, missing)
        preflight.check_origins(store, missing)
        tell(superseded_notes(store, plan, missing))
        try:
            notes = preflight.tell_of_data(store, plan.runs)
            if all(run.identity for run in plan.runs):
                note_plan(store, plan, notes)
        except StoreError:
            if missing:  # With nothing to train, the store need not be writable.
                raise

    def _repeat_for_weights(self, plan: Plan, before: dict[str, Entry]) -> list[Run]:
        """Trains stored runs again for their weights. Returns the repeats, and adds their entries to `before`."""
        store = self.store
        lacking = lacking_weights(store, plan.runs, self.options.keep_weights)
        if not lacking:
            return []
        say(
            f"The store lacks the weights of {count(len(lacking), 'run')}, which must be trained again for them."
        )
        repeats = [repeat(run) for run in lacking]
        ids = [run.id for run in repeats]
        # An earlier repeat may have ended, but its weights were another model's or have been deleted since.
        store.results.remove(store.results.complete(ids))
        before.update(store.results.index(ids))
        self._start_executor(repeats)
        self._train(plan.title, repeats, 0, before, WantedRuns(repeats, before))
        ended = store.results.complete(ids)
        repeated = [run for run, again in zip(lacking, repeats, strict=True) if again.id in ended]
        if drifted := lacking_weights(store, repeated, self.options.keep_weights):
            tell([drift_note(store, drifted)])
        return repeats

    def _train(
        self,
        title: str,
        runs: list[Run],
        reused: int,
        before: Mapping[str, Entry],
        demand: RunDemand,
        open_ended: bool = False,
    ) -> None:
        assert self._executor
        store = self.store
        monitor = ProgressMonitor(store, title, runs, reused, before, self._gpus.tell, open_ended)
        rounds = Rounds(
            store, self.options, self._session, self._executor, self._gpus, self._stop, demand, monitor.add
        )
        monitor.start()
        try:
            rounds.train()
        finally:
            monitor.close()
        store.checkpoints.tidy(store.results.complete(store.checkpoints.latest()))

    def _new_executor(self) -> Executor:
        if not self.options.ray:
            return InProcess(self.options)
        if self.options.cluster:
            return RayCluster(self.options, self.store, self._session, self._stop)
        return EmbeddedRay(self.options)

    def _start_executor(self, runs: Sequence[Run]) -> None:
        if self._executor:
            return
        self._executor = self._new_executor()
        self._exits.callback(self.store.leases.clear_stop, self._session)
        self._exits.callback(self._faults.clear)
        self._exits.callback(self._executor.close)
        hardware = self._executor.hardware()
        self._interrupts.catch()  # Either call may have started Ray, which takes SIGTERM for itself.
        say(
            f"Training on {hardware.description}, by {_back_ends(runs, hardware.gpu)}. "
            f"The store is {self.store.files.shown}."
        )
        tell(_idle_options(self.options, runs, hardware.gpu))
        self._executor.start()
        self._interrupts.catch()

    def _tell_of_slowness(self, runs: Sequence[Run]) -> None:
        assert self._executor
        if self._told_of_slowness or self.options.cluster or self._executor.capacity().gpu:
            return
        if notice := slow_notice(run.architecture() for run in runs):
            self._told_of_slowness = True
            say(notice)


def _on_running_ray(options: Options) -> Options:
    """Points the options at the Ray that the calling program is connected to, if there is one."""
    address = running_ray() if options.ray else None
    if not address:
        return options
    if options.address not in (None, "auto", address):
        raise InputError(
            f"address={options.address!r}: this program is connected to the Ray at {address} already. Leave "
            "the address out to train there, or call ray.shutdown() first."
        )
    return replace(options, address=address)


def _back_ends(runs: Sequence[Run], gpu: bool) -> str:
    names = sorted({backend(run.architecture(), "cuda" if gpu else "cpu") for run in runs})
    noun = "back end" if len(names) == 1 else "back ends"
    return f"the {' and '.join(names)} {noun}"


def _idle_options(options: Options, runs: Sequence[Run], gpu: bool) -> list[str]:
    """Returns a note on each option that has no effect on these runs."""
    notes = []
    # A node with a GPU may still join a cluster.
    never_a_gpu = not gpu and (not options.cluster or options.device == "cpu")
    if never_a_gpu and options.gpu_fraction < 1:
        notes.append("--gpu-fraction has no effect without a GPU.")
    if never_a_gpu and any(run.settings["tf32"] for run in runs):
        notes.append("tf32 has no effect without a GPU.")
    if (options.cohort or 1) > 1 and not any(run.architecture().family.stacks for run in runs):
        notes.append("--cohort has no effect on plain modules, which train alone.")
    return [f"{note} Remove it." for note in notes]
