"""Trains a cohort to its end, and hands its checkpoints and its ended runs to the store's writer."""

import time
import traceback
from collections.abc import Callable, Container, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hiersweep import grammar
from hiersweep.models.training.trainer import Trainer
from hiersweep.orchestrator.common.errors import StoreError
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.execution.options import Options
from hiersweep.orchestrator.execution.worker import finalize
from hiersweep.orchestrator.execution.worker.claim import Stopped
from hiersweep.orchestrator.execution.worker.cpu_time import CpuAccount
from hiersweep.orchestrator.execution.worker.failures import record_failure
from hiersweep.orchestrator.execution.worker.store_writer import StoreWriter
from hiersweep.orchestrator.results.skill import is_hopeless
from hiersweep.orchestrator.store.series import CheckpointSeries
from hiersweep.orchestrator.store.store import Store

_SLICE_SECONDS = 0.5
_FIRST_CHECKPOINT_SECONDS = 10.0
_RUNS_AT_A_TIME = 2
"""One is scored while the other is written. More would take memory, and only wait for the interpreter's lock."""


@dataclass(frozen=True)
class _Ended:
    """A run that has ended and been decoded, and waits to be stored."""

    place: int
    decoded: finalize.Decoded | None
    provenance: dict[str, Any]


@dataclass
class TrainingLoop:
    """The training of one cohort, whose runs it knows by their places in `runs`.

    A run's record is committed only after a checkpoint in which the run has ended, so that a restart rebuilds the
    very cohort that went on without it. While the store is busy no checkpoint is taken, and ended runs wait.
    """

    store: Store
    dataset: grammar.Dataset
    options: Options
    runs: Sequence[Run]
    wanted: Container[str]
    """The runs to store. The others are stored already, and only keep their places in a stack."""
    trainer: Trainer
    account: CpuAccount
    tick: Callable[[], None]
    """It raises `Stopped` when training must stop."""
    report: Callable[[set[str]], None]
    """It is called after each slice of training, with the ids of the runs that have been stored."""
    provenance: Callable[[], dict[str, Any]]

    def __post_init__(self) -> None:
        self._series = CheckpointSeries(self.store.files)
        self._writer = StoreWriter()
        self._unstored = dict(enumerate(self.trainer.states))
        self._undecoded = list(self._unstored)
        self._waiting: dict[int, _Ended] = {}
        self._ended_in_checkpoint: set[int] = set()
        self._began = time.monotonic()
        self._checkpoint_due = self._began + min(self.options.checkpoint_seconds, _FIRST_CHECKPOINT_SECONDS)

    def run(self) -> None:
        with self._writer:
            try:
                while self._undecoded or self._waiting:
                    self._take_turn()
                self._writer.idle(None)
                if self._unstored:  # The writer passes over runs when it is asked to stop.
                    self.tick()
            except Stopped:
                self._writer.idle(None)
                if any(state.step for state in self._unstored.values()):
                    save_checkpoint = self._checkpoint()
                    save_checkpoint()
                raise
        self._report()
        if not self._unstored:  # A run that failed as it was scored keeps its checkpoint for the next try.
            self._series.delete()

    def _take_turn(self) -> None:
        self.tick()
        if not self._undecoded:
            self._writer.idle(_SLICE_SECONDS)
        elif not self._next_to_decode():
            with self.account.charging(self.trainer.states):
                self.trainer.advance(_SLICE_SECONDS, self.tick)
            self._abandon_hopeless()
        self._report()
        self._hand_over()
        if places := self._next_to_decode():
            self._decode(places)
            self._hand_over()

    def _abandon_hopeless(self) -> None:
        """Ends the runs that have not begun to learn by their `abandon_step`. Training pauses at each evaluation."""
        for run, state in zip(self.runs, self.trainer.states, strict=True):
            if not state.ended and is_hopeless(run.settings, self.dataset, state.curve, state.step):
                self.trainer.sync()
                state.ended = "abandoned"

    def _report(self) -> None:
        self.report({run.id for place, run in enumerate(self.runs) if place not in self._unstored})

    def _next_to_decode(self) -> list[int]:
        """Returns the first runs that have ended and are not decoded. Those that end at one step share a stack."""
        states = self.trainer.states
        ended = [place for place in self._undecoded if states[place].ended]
        step = min((states[place].step for place in ended), default=0)
        return [place for place in ended if states[place].step == step]

    def _decode(self, places: list[int]) -> None:
        self.trainer.release()
        leaving = [(self.runs[place], self.trainer.states[place]) for place in places]
        decoded = finalize.decode(leaving, self.dataset, self.trainer.device, self.tick, self.store)
        provenance = self.provenance()
        for place in places:
            run_id = self.runs[place].id
            threads = self.trainer.states[place].threads
            own = provenance | {"cpu_seconds": self.account.seconds[run_id], "threads": threads}
            self._waiting[place] = _Ended(place, decoded.get(run_id), own)
            self._undecoded.remove(place)

    def _checkpoint(self) -> Callable[[], None]:
        """Copies the states out, and returns the function that writes them."""
        self.trainer.sync()
        # Training replaces a state's arrays and changes none, so only the curve needs a copy of its own.
        copies = {
            self.runs[place].id: replace(state, curve=list(state.curve))
            for place, state in self._unstored.items()
        }
        now = time.monotonic()
        self._checkpoint_due = now + min(self.options.checkpoint_seconds, max(now - self._began, 1.0))
        return partial(self._series.save, copies, dict(self.account.seconds))

    def _hand_over(self) -> None:
        """Gives the writer a checkpoint if one is needed, and then the runs that it may store."""
        if self._writer.idle():
            ended = {place for place, state in self._unstored.items() if state.ended}
            # The last run of a cohort leaves none behind that would have to be rebuilt.
            someone_leaves = bool(ended - self._ended_in_checkpoint) and len(self._unstored) > 1
            if someone_leaves or time.monotonic() >= self._checkpoint_due:
                self._writer.submit(self._checkpoint())
            self._ended_in_checkpoint |= ended
        ready = [
            self._waiting.pop(place) for place in sorted(self._ended_in_checkpoint & self._waiting.keys())
        ]
        if ready:
            self._writer.submit(partial(self._store_all, ready))

    def _store_all(self, ready: list[_Ended]) -> None:
        with ThreadPoolExecutor(_RUNS_AT_A_TIME) as pool:
            list(pool.map(self._store, ready))

    def _store(self, ended: _Ended) -> None:
        run = self.runs[ended.place]
        state = self.trainer.states[ended.place]
        keep_weights = self.options.stores_weights(self.trainer.architecture.family)
        try:
            self.tick()
            if run.id in self.wanted:
                finalize.finish(
                    self.store, run, state, self.dataset, ended.decoded, ended.provenance, keep_weights
                )
        except Stopped:
            return
        except StoreError:
            raise
        except Exception:
            record_failure(self.store, run, traceback.format_exc())
            return
        del self._unstored[ended.place]
        # The rest of the cohort may train for hours yet, and has use for this memory.
        state.weights = state.best_weights = state.mean = state.square = state.optimizer = {}
