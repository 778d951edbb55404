"""Runs each cohort as one Ray Tune trial.

Tune only schedules. What is finished, and where to resume, is always read from the store.
"""

import logging
import os
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Sequence
from typing import Any

from orchestrator.errors import StoreError
from orchestrator.execution.capacity import Capacity
from orchestrator.execution.jobs import Job
from orchestrator.execution.options import Options
from orchestrator.store.store import Store

RAY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_AIR_NEW_OUTPUT": "0",  # the newer output prints banners at any verbosity
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or Ray uploads the current folder under `uv run`
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",  # a CPU trial sees no GPU
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000000",  # Tune's own state is never restored
}
_RETRIES_OF_A_LOST_WORKER = 3
_GRACE_SECONDS = 20.0


def import_ray() -> Any:
    """Ray, with its outbound defaults and its output switched off. HIERSWEEP_RAY_LOGS=1 lets it speak."""
    os.environ.update(RAY_ENVIRONMENT)
    warnings.filterwarnings("ignore", module=r"ray(\.|$)")
    import ray
    import ray.tune

    if not os.environ.get("HIERSWEEP_RAY_LOGS"):
        for name in ("ray", "ray.tune", "ray.train"):
            logging.getLogger(name).handlers = [logging.NullHandler()]
            logging.getLogger(name).propagate = False
    return ray


def _trial(config: dict[str, str]) -> dict[str, str]:
    from orchestrator.execution.worker import Worker

    try:
        Worker(Job.decode(config["job"])).work()
    except StoreError as error:  # returned, since Tune would retry an exception
        return {"store_error": str(error)}
    return {"store_error": ""}


class _Tuning(threading.Thread):
    """Tune's loop, off the main thread so that the driver keeps the signals."""

    def __init__(
        self, jobs: Sequence[Job], resources: dict[str, float], slots: int, stop: threading.Event
    ) -> None:
        super().__init__(daemon=True)
        self._jobs, self._resources, self._slots, self._no_more = jobs, resources, slots, stop
        self.abort = threading.Event()
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            with tempfile.TemporaryDirectory(prefix="hiersweep-tune-", ignore_cleanup_errors=True) as folder:
                self._fit(folder)
        except BaseException as error:
            self.error = self.error or error

    def _fit(self, folder: str) -> None:
        from ray import tune

        tuning, waiting = self, iter(self._jobs)

        class Queue(tune.search.Searcher):
            def suggest(self, trial_id: str) -> Any:
                job = None if tuning._no_more.is_set() or tuning.error else next(waiting, None)
                return {"job": job.encode()} if job else self.FINISHED

            def on_trial_complete(self, trial_id: str, result: Any = None, error: bool = False) -> None:
                if result and result.get("store_error"):
                    tuning.error = StoreError(result["store_error"])

            def save(self, checkpoint_path: str) -> None:
                pass

        class Abort(tune.Stopper):
            def __call__(self, trial_id: str, result: Any) -> bool:
                return False

            def stop_all(self) -> bool:
                return tuning.abort.is_set()

            def __reduce__(self) -> Any:  # Tune pickles its settings, and an Event cannot be
                return tune.stopper.NoopStopper, ()

        Queue.__reduce__ = lambda self: (tune.search.BasicVariantGenerator, ())  # type: ignore[method-assign]
        # An autoscaler sees only pending trials, and by default a searcher has just one.
        os.environ["TUNE_MAX_PENDING_TRIALS_PG"] = str(self._slots)
        tune.Tuner(
            tune.with_resources(_trial, self._resources),
            tune_config=tune.TuneConfig(
                search_alg=Queue(metric="done", mode="max"),
                num_samples=len(self._jobs),
                max_concurrent_trials=self._slots,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="cohorts",
                storage_path=folder,
                verbose=0,
                stop=Abort(),
                failure_config=tune.FailureConfig(max_failures=_RETRIES_OF_A_LOST_WORKER),
            ),
        ).fit()


class TuneBackend:
    def __init__(self, options: Options) -> None:
        self.options = options

    def capacity(self) -> Capacity:
        raise NotImplementedError

    def run(self, jobs: Sequence[Job], stop: threading.Event) -> None:
        resources = {"CPU": 1.0} | ({"GPU": self.options.gpu_fraction} if jobs[0].gpu else {})
        tuning = _Tuning(jobs, resources, self.capacity().slots, stop)
        tuning.start()
        while tuning.is_alive() and not stop.is_set() and not tuning.error:
            tuning.join(0.1)
        if tuning.is_alive():
            self._wind_down(tuning, jobs[0])
        if tuning.error and not stop.is_set():
            raise tuning.error

    def _wind_down(self, tuning: _Tuning, job: Job) -> None:
        """Give the workers time to checkpoint, then end the trials."""
        leases, deadline = Store(job.store).leases, time.monotonic() + _GRACE_SECONDS
        try:
            leases.request_stop(job.session)
            while time.monotonic() < deadline and any(
                lease.session == job.session for lease in leases.live()
            ):
                time.sleep(0.1)
        except StoreError:  # then they cannot checkpoint either
            pass
        tuning.abort.set()
        tuning.join(5)

    def close(self) -> None:
        if "ray" in sys.modules:
            sys.modules["ray"].shutdown()
