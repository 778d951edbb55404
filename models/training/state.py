"""Everything about one run that changes while it trains, and the stopping rule."""

import math
from dataclasses import dataclass, field
from typing import Any

from hiersweep.models.config import RunConfig
from hiersweep.models.stacking.parameters import Weights

_TENSORS = ("weights", "best_weights", "mean", "square", "optimizer")


def _score(exact: float | None, loss: float | None, select_by: str) -> float:
    """The measure that decides, so that more is better. It is −∞ before the first evaluation."""
    if select_by == "dev_loss":
        return -math.inf if loss is None else -loss
    return -math.inf if exact is None else exact


@dataclass
class RunState:
    """One run's progress, unpadded. With its `RunConfig`, that is enough to go on in any cohort."""

    step: int = 0
    ended: str | None = None
    """How it ended, if it has: `finished` or `diverged`, or what the caller of the trainer has set."""
    best_step: int = 0
    best_exact: float | None = None
    """The dev exact match at the best step. Sentences have none."""
    best_loss: float | None = None
    """The dev loss at the best step."""
    stale: int = 0
    """The number of evaluations in a row without a strictly better score."""
    totals: list[float] = field(default_factory=lambda: [0.0, 0.0])
    """The summed loss and scored words since the last evaluation."""
    curve: list[dict[str, Any]] = field(default_factory=list)
    threads: list[list[int]] = field(default_factory=list)
    """Each step from which the worker gave it another number of threads, with that number. It starts on one."""
    weights: Weights = field(default_factory=dict)
    best_weights: Weights = field(default_factory=dict)
    mean: Weights = field(default_factory=dict)
    square: Weights = field(default_factory=dict)
    optimizer: Weights = field(default_factory=dict)
    """The state of a module's own optimizers."""

    def record(self, run: RunConfig, exact: float | None, loss: float | None, select_by: str) -> bool:
        """Apply the stopping rule to an evaluation, and say whether it is the best. A tie goes to the later."""
        score = _score(exact, loss, select_by)
        best = _score(self.best_exact, self.best_loss, select_by)
        self.stale = 0 if score > best else self.stale + 1
        if self.step == run.max_steps or self.out_of_patience(run):
            self.ended = "finished"
        if score < best:
            return False
        self.best_exact = exact
        self.best_loss = loss
        self.best_step = self.step
        return True

    def out_of_patience(self, run: RunConfig) -> bool:
        return run.patience is not None and self.stale >= run.patience and self.step >= run.min_steps

    def flatten(self) -> tuple[Weights, dict[str, Any]]:
        """Split the state into named arrays and plain values, for a checkpoint."""
        arrays = {
            f"{group}/{name}": array for group in _TENSORS for name, array in getattr(self, group).items()
        }
        return arrays, {key: value for key, value in vars(self).items() if key not in _TENSORS}

    @classmethod
    def unflatten(cls, arrays: Weights, values: dict[str, Any]) -> "RunState":
        """The state that `flatten` gave these for."""
        state = cls(**values)
        for key, array in arrays.items():
            group, name = key.split("/", 1)
            getattr(state, group)[name] = array
        return state
