"""The Python API: define, run and load a sweep. docs/python.md shows it in use.

Every function takes a sweep as a bundled name, a file or the result of `define`, and selects from it as the
commands do: `set={"hidden_size": 64}`, `where={"cell": ["gru", "tree"]}`, `seeds=3`, `quick=True`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from grammar.metrics.metric import metric
from models.families.module import model
from orchestrator.console import Note, tell
from orchestrator.errors import ClusterError, InputError, StoreError
from orchestrator.execution.options import Options
from orchestrator.spec.documents import Node
from orchestrator.spec.plans import Plan, make_plan
from orchestrator.spec.selection import select
from orchestrator.spec.sweeps import Sweep, load_sweep, read_sweep
from orchestrator.store.store import Store

if TYPE_CHECKING:
    import polars as pl

    from orchestrator.execution.driver import Outcome
    from orchestrator.loading import Loader

__version__ = metadata.version("hiersweep")
__all__ = [
    "ClusterError",
    "InputError",
    "Note",
    "Options",
    "StoreError",
    "__version__",
    "define",
    "load_curves",
    "load_predictions",
    "load_runs",
    "metric",
    "model",
    "plan",
    "report",
    "run",
]

SweepLike = str | Path | Sweep


class Selecting(TypedDict, total=False):
    set: Mapping[str, Any]
    where: Mapping[str, Any]
    seeds: int
    quick: bool


def define(name: str, **sections: Any) -> Sweep:
    """A sweep from the sections of a sweep file: `base`, `grid`, `cases`, `seeds` and so on."""
    return read_sweep(Node(sections, f"sweep {name}"), name, Path.cwd())


def plan(sweep: SweepLike, **selecting: Unpack[Selecting]) -> Plan:
    """Its `runs` each have an `id` and `settings`. Nothing is trained or read from a store."""
    if unknown := selecting.keys() - Selecting.__annotations__.keys():
        raise TypeError(f"unexpected argument {min(unknown)!r}; select with set, where, seeds and quick")
    loaded = sweep if isinstance(sweep, Sweep) else load_sweep(sweep)
    parts = loaded.parts()
    planned = make_plan(loaded, select(parts, **selecting), parts)
    tell(planned.notes)
    return planned


def run(
    sweep: SweepLike,
    store: str | Path = "runs",
    options: Options | None = None,
    **selecting: Unpack[Selecting],
) -> Outcome:
    """Train what the store lacks. The outcome counts the runs `planned`, `trained`, `reused` and `failed`."""
    from orchestrator.execution.driver import Driver
    from orchestrator.execution.process_state import environment_kept

    planned = plan(sweep, **selecting)
    with environment_kept(), Driver(Store(store), options or Options()) as driver:
        outcome = driver.train(planned)
    if (planned.parts.later_metrics or planned.gen_sets) and not outcome.interrupted:
        _load(store, planned)  # computes and saves them
    if outcome.interrupted:
        raise KeyboardInterrupt
    return outcome


def _load(store: str | Path, planned: Plan) -> Loader:
    from orchestrator.loading import Loader

    return Loader(Store(store).require(), planned)


def load_runs(sweep: SweepLike, store: str | Path = "runs", **selecting: Unpack[Selecting]) -> pl.DataFrame:
    """A row for each planned run: `run_id`, `status`, every setting, `steps`, and the metrics."""
    return _load(store, plan(sweep, **selecting)).runs()


def load_curves(sweep: SweepLike, store: str | Path = "runs", **selecting: Unpack[Selecting]) -> pl.DataFrame:
    """A row for each evaluation: `run_id`, `step`, `train_loss`, `dev_exact`, `gen_hierarchical`."""
    return _load(store, plan(sweep, **selecting)).curves()


def load_predictions(
    sweep: SweepLike,
    store: str | Path = "runs",
    run_ids: Iterable[str] | None = None,
    **selecting: Unpack[Selecting],
) -> pl.DataFrame:
    """A row for each test and gen example: `run_id`, `split`, `source`, `target`, `prediction`, `log_odds`."""
    return _load(store, plan(sweep, **selecting)).predictions(run_ids)


def report(
    sweep: SweepLike, out: str | Path, store: str | Path = "runs", **selecting: Unpack[Selecting]
) -> Path:
    """Write the report, and return its page."""
    from orchestrator.analysis.report import write_report

    results = (loader := _load(store, plan(sweep, **selecting))).results()
    tell(note for note in results.notes if note not in loader.plan.notes)
    return write_report(results, Path(out))
