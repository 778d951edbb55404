"""Brings a sweep's MLflow experiment up to date with the store. Doing it twice changes nothing."""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator import scoring
from orchestrator.console import say
from orchestrator.errors import InputError, StoreError
from orchestrator.spec.plans import Plan
from orchestrator.spec.runs import Run
from orchestrator.spec.settings import cell_value
from orchestrator.store import tables
from orchestrator.store.files import stamp
from orchestrator.store.records import Record
from orchestrator.store.store import Store
from orchestrator.tracking.connection import connect, own_server

if TYPE_CHECKING:
    from mlflow import MlflowClient

RUN_ID, STATE, LAST_POINT = "hiersweep.run_id", "hiersweep.state", "hiersweep.last_point"
SUMMARY = "summary"
# A curve's names differ from the final metrics', since MLflow shows a metric's last value as the run's.
CURVES = {
    "train_loss": "train_loss",
    "dev_exact": "curve_dev_exact",
    "gen_hierarchical": "curve_gen_hierarchical",
}
_BATCH = 800
_TURN_SECONDS = 5.0


@dataclass
class _Mirrored:
    mlflow_id: str
    state: str = ""
    """The store's record or checkpoint that MLflow has in full."""
    last_point: str = ""
    """The time of the last curve point that MLflow has."""


def _milliseconds(seconds: float) -> int:
    return int(seconds * 1000)


class Mirror:
    def __init__(self, store: Store) -> None:
        self._store, self._name = Store(store.files.location), stamp()
        self._connection: MlflowClient | None = None
        self._experiments: dict[str, tuple[str, dict[str, _Mirrored]]] = {}
        self._unreadable: set[str] = set()

    @contextmanager
    def _turn(self) -> Iterator["MlflowClient"]:
        """One writer at a time per store. After another's turn, or an error, what MLflow holds is read again."""
        self._store.mirrors.mkdir(parents=True, exist_ok=True)
        with open(self._store.mirrors / "mlflow.lock", "a+") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            lock.seek(0)
            if lock.read() != self._name:
                self._experiments.clear()
                lock.truncate(0)
                lock.write(self._name)
                lock.flush()
            try:
                self._connection = self._connection or connect(self._store)
                yield self._connection
            except BaseException:
                self._experiments.clear()
                raise

    def forget_shared(self) -> None:
        """Read again what a shared server holds, since another machine may have written to it."""
        if own_server():
            self._experiments.clear()

    def _experiment(self, client: "MlflowClient", plan: Plan) -> tuple[str, dict[str, _Mirrored]]:
        if plan.title not in self._experiments:
            found = client.get_experiment_by_name(plan.title)
            if found and found.lifecycle_stage == "deleted":  # it would block its name for ever
                client.restore_experiment(found.experiment_id)
            tags = {
                "mlflow.experimentKind": "custom_model_development",
                "mlflow.note.content": plan.description,
            }
            artifacts = (
                None if own_server() else (self._store.mirrors / "mlflow-artifacts" / stamp()).as_uri()
            )
            experiment = (
                found.experiment_id if found else client.create_experiment(plan.title, artifacts, tags)
            )
            runs, token = [], None
            while True:
                page = client.search_runs([experiment], max_results=1000, page_token=token)
                runs += [(run.info.run_id, run.data.tags) for run in page if RUN_ID in run.data.tags]
                if not (token := page.token):
                    break
            known: dict[str, _Mirrored] = {}
            # Drivers on two machines share no lock, and may both create a run. Each then keeps the same one.
            for mlflow_id, tags in sorted(dict(runs).items()):
                if tags[RUN_ID] in known:
                    client.delete_run(mlflow_id)
                else:
                    known[tags[RUN_ID]] = _Mirrored(mlflow_id, tags.get(STATE, ""), tags.get(LAST_POINT, ""))
            self._experiments[plan.title] = experiment, known
        return self._experiments[plan.title]

    def sync(self, plan: Plan, stopped: Callable[[], bool] = lambda: False) -> bool:
        """Mirror for a few seconds. True if nothing is left to do."""
        store = self._store
        checkpoints = store.checkpoints.latest()
        index = store.results.index(run.id for run in plan.runs)
        rescorer = scoring.Rescorer(store, plan.parts)
        with self._turn() as client:
            experiment, known = self._experiment(client, plan)
            deadline = time.monotonic() + _TURN_SECONDS
            for run in plan.runs:
                entry, checkpoint, mirrored = index.get(run.id), checkpoints.get(run.id), known.get(run.id)
                # After a failure, a later checkpoint shows that the run is being tried again.
                if (
                    entry
                    and entry.status != "cut off"
                    and not (
                        entry.status == "failed" and checkpoint and checkpoint.name > entry.path.split(".")[1]
                    )
                ):
                    state = rescorer.state(run, entry.path)
                elif checkpoint:
                    state, entry = checkpoint.name, None
                else:
                    continue
                if state in self._unreadable or (mirrored and mirrored.state == state):
                    continue
                if stopped() or time.monotonic() > deadline:
                    return False
                if entry:
                    try:
                        record = rescorer.current(run, store.results.record(entry))
                        data = store.results.content(record, tables.CURVE)
                    except (StoreError, InputError) as error:  # one damaged run must not hold up the others
                        say(f"Run {run.id} is left out of MLflow. {error}")
                        self._unreadable.add(state)
                        continue
                    curve = tables.decode(tables.CURVE, data).to_pylist()
                else:
                    assert checkpoint
                    record, curve = None, checkpoint.values["curve"]
                known[run.id] = self._write(client, experiment, plan, run, mirrored, state, curve, record)
        return True

    def _write(
        self,
        client: "MlflowClient",
        experiment: str,
        plan: Plan,
        run: Run,
        mirrored: _Mirrored | None,
        state: str,
        curve: list[dict[str, Any]],
        record: Record | None,
    ) -> _Mirrored:
        from mlflow.entities import Metric, Param, RunTag

        times = ["", *(repr(point["time"]) for point in curve)]
        # Metrics cannot be taken back, so a run that shows another attempt's, or older scores, is replaced.
        if mirrored and (mirrored.last_point not in times or mirrored.state.startswith("records/")):
            client.delete_run(mirrored.mlflow_id)
            mirrored = None
        ended = _milliseconds(curve[-1]["time"] if curve else time.time())
        if not mirrored:
            condition = ", ".join(
                f"{name}={cell_value(run.settings, name)}" for name in plan.by if name in run.settings
            )
            name = f"{condition}, " * bool(condition) + f"seed={run.settings['seed']}"
            began = _milliseconds(curve[0]["time"]) if curve else ended
            tags = {RUN_ID: run.id, "condition": condition or "all"}
            mirrored = _Mirrored(client.create_run(experiment, began, tags, name).info.run_id)
        metrics = [
            Metric(key, point[name], _milliseconds(point["time"]), point["step"])
            for point in curve[times.index(mirrored.last_point) :]
            for name, key in CURVES.items()
            if point[name] is not None
        ]
        tags = {"status": record.status if record else "running"}
        if record:
            final = record.metrics | {
                name: getattr(record, name) for name in ("steps", "best_step", "dev_exact", "shots_seen")
            }
            metrics += [
                Metric(key, value, ended, record.steps or 0)
                for key, value in final.items()
                if value is not None
            ]
            tags |= {"error": record.error[:2000]} if record.error else {}
        # A path may change while the run stays the same, and a parameter may not, so they are written once.
        shown = (
            {}
            if mirrored.state or mirrored.last_point
            else {name: cell_value(run.settings, name) for name in run.settings}
        )
        params = [Param(name, "null" if value is None else str(value)) for name, value in shown.items()]
        client.log_batch(mirrored.mlflow_id, metrics[:_BATCH], params, [RunTag(*tag) for tag in tags.items()])
        for start in range(_BATCH, len(metrics), _BATCH):
            client.log_batch(mirrored.mlflow_id, metrics[start : start + _BATCH])
        if record:
            client.set_terminated(
                mirrored.mlflow_id, "FAILED" if record.status == "failed" else "FINISHED", ended
            )
        client.log_batch(mirrored.mlflow_id, tags=[RunTag(LAST_POINT, times[-1]), RunTag(STATE, state)])
        return _Mirrored(mirrored.mlflow_id, state, times[-1])

    def attach(self, plan: Plan, summary: str, report: Path | None = None) -> None:
        """Show the summary as the experiment's description, and keep a report in a run named `report`."""
        with self._turn() as client:
            experiment, known = self._experiment(client, plan)
            note = f"{plan.description}\n\n" + "\n".join(f"    {line}" for line in summary.splitlines())
            client.set_experiment_tag(experiment, "mlflow.note.content", note[:4900])
            if report:
                if SUMMARY not in known:
                    known[SUMMARY] = _Mirrored(
                        client.create_run(experiment, tags={RUN_ID: SUMMARY}, run_name="report").info.run_id
                    )
                for name in ("index.html", "summary.csv", "summary.md", "statistics.json", "runs.csv"):
                    if (report / name).exists():
                        client.log_artifact(known[SUMMARY].mlflow_id, str(report / name))
                client.set_terminated(known[SUMMARY].mlflow_id)
