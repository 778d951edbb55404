"""What MLflow has of one run, and what must be written to bring that up to date."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.config.settings import cell_value
from hiersweep.orchestrator.store.records import Record
from hiersweep.orchestrator.tracking.writing import Point, Update, now

RUN_ID = "hiersweep.run_id"
CONDITION = "hiersweep.condition"
STATE = "hiersweep.state"
"""This tag changes whenever the store has something else to show for the run."""
LAST_POINT = "hiersweep.last_point"
"""This tag has the time of the last point of the curve that was written."""

# A curve's names differ from the final metrics', since MLflow shows a metric's last value as the run's.
CURVES = {
    "train_loss": "train_loss",
    "extra_loss": "extra_loss",
    "dev_loss": "curve_dev_loss",
    "dev_exact": "curve_dev_exact",
    "gen_hierarchical": "curve_gen_hierarchical",
    "gen_exact": "curve_gen_exact",
}
_MLFLOW_STATUS = {
    "running": "RUNNING",
    "stopped": "KILLED",
    "failed": "FAILED",
    "finished": "FINISHED",
    "diverged": "FINISHED",
    "abandoned": "FINISHED",
}
_MEASURES = ("steps", "best_step", "dev_exact", "dev_loss", "skill", "shots_seen")
_LONGEST_ERROR = 2000


@dataclass
class Mirrored:
    """A run as MLflow has it."""

    mlflow_id: str
    tags: dict[str, str]
    status: str = "RUNNING"
    metrics: dict[str, float] = field(default_factory=dict)
    """Each metric has its last value here."""
    params: dict[str, str] = field(default_factory=dict)

    @property
    def skill(self) -> float | None:
        """It says how well the run learned its task. A run that an earlier release wrote has only its exact match."""
        return self.metrics.get("skill", self.metrics.get("test_exact", self.metrics.get("dev_exact")))

    def lacking(self, params: Mapping[str, str]) -> dict[str, str]:
        """Gives the parameters that are not written yet. A path may change, and a written parameter may not."""
        return {name: value for name, value in params.items() if name not in self.params}

    def take(self, update: Update) -> "Mirrored":
        """Follows an update that has been written."""
        self.tags |= update.tags | update.marks
        self.metrics |= {name: value for name, value, *_ in update.metrics}
        self.status = update.status
        self.params |= update.params
        return self


def params(run: Run, without: Collection[str] = ()) -> dict[str, str]:
    """Gives a run's settings as MLflow's parameters."""
    values = {name: cell_value(run.settings, name) for name in run.settings if name not in without}
    return {name: "null" if value is None else str(value) for name, value in values.items()}


def _milliseconds(point: Mapping[str, Any]) -> int:
    return int(point["time"] * 1000)


@dataclass(frozen=True)
class RunView:
    """A run as the store has it: ended, with a record, or else with the curve of its checkpoint."""

    run: Run
    condition: str
    """The key of its condition, which runs with other seeds of any kind share."""
    state: str
    status: str
    curve: list[dict[str, Any]]
    record: Record | None = None

    @property
    def _final(self) -> dict[str, float]:
        if not self.record:
            return {}
        more = {name: getattr(self.record, name) for name in _MEASURES}
        return {name: value for name, value in (self.record.metrics | more).items() if value is not None}

    @property
    def _last_points(self) -> list[str]:
        """These are the values of the tag LAST_POINT when 0, 1, 2 and so on points have been written."""
        return ["", *(repr(point["time"]) for point in self.curve)]

    def extends(self, mirrored: Mirrored) -> bool:
        """Says whether all that MLflow has of the run still holds. It does not after another attempt, for one."""
        same_curve = mirrored.tags.get(LAST_POINT, "") in self._last_points
        return same_curve and mirrored.metrics.keys() <= {*self._final, *CURVES.values()}

    def _points(self, mirrored: Mirrored | None, ended: int) -> list[Point]:
        written = self._last_points.index(mirrored.tags.get(LAST_POINT, "")) if mirrored else 0
        points = [
            (key, point[name], _milliseconds(point), point["step"])
            for point in self.curve[written:]
            for name, key in CURVES.items()
            if point.get(name) is not None
        ]
        final = self._final
        # Of two values at one step, MLflow shows the later.
        at = now() if mirrored else ended
        for name, value in final.items():
            if not mirrored or mirrored.metrics.get(name) != value:
                points.append((name, value, at, int(final.get("steps", 0))))
        return points

    def update(self, mirrored: Mirrored | None) -> Update:
        """Gives what must be written to a run that this extends, or to a new one."""
        ended = _milliseconds(self.curve[-1]) if self.curve else now()
        tags = {RUN_ID: self.run.id, "status": self.status}
        if self.record and self.record.error:
            tags["error"] = self.record.error[:_LONGEST_ERROR]
        if self.record and self.record.learned is not None:
            tags["learned"] = str(self.record.learned).lower()
        return Update(
            tags,
            _MLFLOW_STATUS[self.status],
            self._points(mirrored, ended),
            params=mirrored.lacking(params(self.run)) if mirrored else params(self.run),
            ended=None if self.status == "running" else ended,
            marks={CONDITION: self.condition, LAST_POINT: self._last_points[-1], STATE: self.state},
            began=_milliseconds(self.curve[0]) if self.curve else ended,
        )
