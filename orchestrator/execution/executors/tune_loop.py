"""Feeds jobs to Ray Tune, which only schedules them. What is finished, and where to resume, is read from the store."""

import tempfile
import threading
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hiersweep.orchestrator.common.errors import StoreError
from hiersweep.orchestrator.execution.executors.executor import MoreJobs
from hiersweep.orchestrator.execution.executors.ray_library import import_ray
from hiersweep.orchestrator.execution.executors.trial import trial
from hiersweep.orchestrator.execution.jobs import Job
from hiersweep.orchestrator.store.files import stamp

_RETRIES_OF_A_LOST_WORKER = 3
_LOOPS: dict[str, "TuneLoop"] = {}
"""Tune pickles its searcher and its stopper, so they hold only a key to their state."""


def _loop(key: str) -> "TuneLoop":
    """Returns a running loop. This function is pickled by its name, where the registry itself would be copied."""
    return _LOOPS[key]


class TuneLoop(threading.Thread):
    """One call of `Tuner.fit`, off the main thread so that the driver keeps the signals."""

    def __init__(
        self,
        jobs: Sequence[Job],
        resources: dict[str, float],
        slots: int,
        stop: threading.Event,
        more: MoreJobs | None = None,
    ) -> None:
        super().__init__(daemon=True)
        self._resources = resources
        self._stop_asked = stop
        self._more = more
        self._may_refill = False
        self._job_count = -1 if more else len(jobs)  # Tune takes -1 for no limit.
        self._waiting = deque(jobs)
        self._running: dict[str, Job] = {}
        self._ended: dict[str, Job] = {}
        self.slots = slots
        self.crashes: list[tuple[Job, str]] = []
        """The jobs whose workers died, each with what is known of the cause."""
        self.retired = False
        """A trial was given a retired GPU. That GPU must be reserved, or it would be given every job that waits."""
        self.abort = threading.Event()
        self.error: BaseException | None = None

    @property
    def interrupted(self) -> bool:
        """Whether no more jobs may start."""
        return self._stop_asked.is_set() or self.error is not None or self.retired

    @property
    def exhausted(self) -> bool:
        """Whether no more jobs will start."""
        may_get_more = self._more is not None and bool(self._running)
        return self.interrupted or not (self._waiting or may_get_more)

    def unfinished(self) -> list[Job]:
        # Tune's thread changes both collections, and a copy is atomic.
        return [*self._running.copy().values(), *self._waiting.copy()]

    def drop_waiting(self) -> None:
        self._more = None
        self._waiting.clear()

    def refill(self) -> None:
        """Asks for more jobs, once after a job has ended, if a slot would otherwise stand empty."""
        more = self._more
        free = self.slots - len(self._running)
        if more and self._may_refill and free > 0 and not self._waiting and not self.interrupted:
            self._may_refill = False
            try:
                self._waiting.extend(more(free))
            except Exception as error:  # Tune would hide it, and end the workers without a checkpoint.
                self.error = error

    def start_trial(self, trial_id: str) -> dict[str, str] | None:
        """Returns the next job as a trial's configuration, or None while none waits or every slot is taken."""
        # Tune's own limit cannot follow a growing cluster.
        if not self._waiting or len(self._running) >= self.slots:
            return None
        job = self._waiting.popleft()
        self._running[trial_id] = job
        return {"job": job.encode()}

    def end_trial(self, trial_id: str, result: dict[str, Any]) -> None:
        self._may_refill = True
        if trial_id in self._running:
            self._ended[trial_id] = self._running.pop(trial_id)
        if "store_error" in result:
            self.error = StoreError(result["store_error"])
        if "retired" in result:
            self.retired = True
        if "crash" in result:
            self.crashes.append((self._ended[trial_id], result["crash"]))

    def run(self) -> None:
        key = stamp()
        _LOOPS[key] = self
        try:
            with tempfile.TemporaryDirectory(prefix="hiersweep-tune-", ignore_cleanup_errors=True) as folder:
                self._fit(key, folder)
        except BaseException as error:
            self.error = self.error or error
        finally:
            del _LOOPS[key]

    def _fit(self, key: str, folder: str) -> None:
        tune = import_ray().tune
        tuner = tune.Tuner(
            tune.with_resources(trial, self._resources),
            tune_config=tune.TuneConfig(
                search_alg=_job_queue(key),
                num_samples=self._job_count,
                reuse_actors=True,  # A new worker takes seconds to import torch.
                trial_dirname_creator=lambda each: each.trial_id,  # By default the whole job would name it.
            ),
            run_config=tune.RunConfig(
                name="cohorts",
                storage_path=folder,
                verbose=0,
                stop=_stopper(key),
                failure_config=tune.FailureConfig(max_failures=_RETRIES_OF_A_LOST_WORKER),
            ),
        )
        results = tuner.fit()
        jobs = self._ended | self._running
        for result in results:
            if result.error:
                self.crashes.append((jobs[Path(result.path).name], str(result.error)))


def _job_queue(key: str) -> Any:
    """Returns a searcher that searches nothing. Unlike a grid, it lets the driver hold jobs back or drop them."""
    from ray.tune.search import Searcher

    class JobQueue(Searcher):
        def suggest(self, trial_id: str) -> Any:
            _loop(key).refill()
            if _loop(key).exhausted:
                return self.FINISHED
            return _loop(key).start_trial(trial_id)

        def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
            _loop(key).end_trial(trial_id, result or {})

        def save(self, checkpoint_path: str) -> None:
            """Saves nothing, since a sweep resumes from the store."""

    return JobQueue(metric="done", mode="max")  # Tune demands a metric, and every result has this one.


def _stopper(key: str) -> Any:
    """Returns a stopper, which is the only way to end Tune's loop from another thread."""
    from ray.tune import Stopper

    class Abort(Stopper):
        def __call__(self, trial_id: str, result: Any) -> bool:
            return False

        def stop_all(self) -> bool:
            return _loop(key).abort.is_set()

    return Abort()
