"""Estimates how long a sweep will still take, from the steps that its runs have taken so far."""

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.execution.scheduling.packing import step_work

_FEWEST_SECONDS = 3.0
"""No pace is judged from less time than this."""
_RECENT_SECONDS = 60.0
_GUESSES = 3
"""The first guess at how long runs go on counts for as much as so many runs that have ended."""
_PATIENCES_AHEAD = 2
_SHARE_AHEAD = 0.2
"""A run that could have stopped goes on for twice its patience, or for this share of its steps if that is more."""


@dataclass(frozen=True)
class _Length:
    """What a run's settings say of its length, in steps."""

    least: int
    most: float
    patience: int
    """The steps without improvement that end it, or 0 if it does not stop early."""
    scoring: float
    """The steps that take as long as its last scoring."""

    @classmethod
    def of(cls, run: Run) -> "_Length":
        settings = run.settings
        most = float("inf") if settings["max_steps"] is None else settings["max_steps"]
        # A gen example is decoded, and scored under both rules. A forward pass is a third of a step.
        passes = settings.get("test_size", 0) + 3 * settings.get("gen_size", 0)
        scoring = 1 + passes / (3 * run.protocol.batch_size)
        if settings["patience"] is None:
            return cls(int(most), most, 0, scoring)
        patience = settings["patience"] * settings["eval_every"]
        return cls(int(min(most, max(settings["min_steps"], patience))), most, patience, scoring)

    @property
    def guessed_overrun(self) -> int:
        """By how many patiences it outlasts `least`. After a long `min_steps`, most runs have little left to learn."""
        return 2 if self.least > 2 * self.patience else 4

    def overrun(self, step: int) -> float:
        """Returns the patiences by which a run at this step has outlasted `least`."""
        return max(0, step - self.least) / self.patience if self.patience else 0

    def steps_left(self, step: int, overrun: float) -> float:
        end = self.least + overrun * self.patience
        if step > self.least:
            end = max(end, step + _PATIENCES_AHEAD * self.patience, step * (1 + _SHARE_AHEAD))
        return max(0, min(end, self.most) - step) + self.scoring


class _Pace:
    """The seconds that a unit of work has lately taken."""

    def __init__(self, share_kept: float) -> None:
        """It remembers the last minute, or this share of all its time if that is more."""
        self._share_kept = share_kept
        self._began: float | None = None
        self._samples: deque[tuple[float, float, float]] = deque()

    @property
    def begun(self) -> bool:
        return self._began is not None

    def note(self, now: float, spent: float, done: float) -> None:
        """Takes the seconds spent and the work done so far. Only the moments at which work is seen done count."""
        samples = self._samples
        if samples and done <= samples[-1][2]:
            return
        if self._began is None:
            self._began = now
        samples.append((now, spent, done))
        oldest = now - max(_RECENT_SECONDS, self._share_kept * (now - self._began))
        while len(samples) > 2 and samples[1][0] <= oldest:
            samples.popleft()

    def seconds_per_work(self) -> float | None:
        if not self._samples:
            return None
        first, last = self._samples[0], self._samples[-1]
        if last[0] - first[0] < _FEWEST_SECONDS:
            return None
        return (last[1] - first[1]) / (last[2] - first[2])


class Estimate(NamedTuple):
    """How far a sweep is."""

    share_done: float
    seconds_left: float | None


class TimeLeft:
    """Follows a sweep's runs.

    A cohort in training is timed by its own pace, and the runs that wait by the pace of all workers. The sweep
    lasts until the workers have done all of that between them, and at least as long as its slowest cohort.
    """

    def __init__(self) -> None:
        self._lengths: dict[str, _Length] = {}
        self._step_work: dict[str, float] = {}
        self._steps: dict[str, int] = {}
        self._done: dict[str, float] = {}
        """The work that has been seen done of each run."""
        self._ended: set[str] = set()
        self._stopped_early = 0
        self._overruns = 0.0
        """The sum of the patiences by which those runs outlasted their least lengths."""
        self._pace = _Pace(share_kept=0.5)
        self._cohort_paces: dict[str, tuple[_Pace, set[str]]] = {}
        self._worker_counts: deque[tuple[float, int]] = deque()
        self._worker_seconds = 0.0
        self._busy_workers = 0
        self._last_look = 0.0

    def add(self, run: Run) -> None:
        self._lengths[run.id] = _Length.of(run)
        self._step_work[run.id] = step_work(run)

    def resume(self, steps: Mapping[str, int]) -> None:
        """Takes the steps of the checkpoints from which runs go on, which are no guide to the pace."""
        self._steps |= steps

    def look(
        self, now: float, cohorts: Mapping[str, Mapping[str, int]], ended: Mapping[str, str]
    ) -> Estimate:
        """Takes the steps of each cohort in training, by any name of it, and the status of each run that has ended."""
        for steps in cohorts.values():
            for run, step in steps.items():
                self._advance(run, step)
        for run in ended.keys() - self._ended:
            self._end(run, ended[run])
        training = {run for steps in cohorts.values() for run in steps}
        overruns = self._overruns + sum(
            self._lengths[run].overrun(self._steps.get(run, 0)) for run in training
        )
        left = {run: self._work_left(run, overruns) for run in self._lengths if run not in self._ended}
        waiting = [work for run, work in left.items() if run not in training]
        workers = self._count_workers(now, len(cohorts))
        self._note_paces(now, cohorts, workers if waiting and ended else None)

        reached = sum(self._steps.get(run, 0) * work for run, work in self._step_work.items())
        share_done = reached / (reached + sum(left.values())) if left else 1.0
        pace = self._pace.seconds_per_work()
        if not pace or not left or self._mostly_scoring():
            return Estimate(share_done, None)
        times = [
            (self._own_pace(name) or pace) * sum(left.get(run, 0) for run in steps)
            for name, steps in cohorts.items()
        ]
        together = (sum(times) + pace * sum(waiting)) / workers
        return Estimate(share_done, max(together, pace * max(waiting, default=0), *times))

    def _own_pace(self, cohort: str) -> float | None:
        """Returns a cohort's pace, once it has trained for longer than it will be scored."""
        pace, members = self._cohort_paces[cohort]
        if all(self._steps.get(run, 0) < self._lengths[run].scoring for run in members):
            return None
        return pace.seconds_per_work()

    def _mostly_scoring(self) -> bool:
        """Returns whether the runs are so short that their steps tell little, and none has been scored yet."""
        return not self._ended and all(each.scoring > each.most for each in self._lengths.values())

    def _advance(self, run: str, step: int) -> None:
        gained = step - self._steps.get(run, 0)
        if gained > 0:
            self._steps[run] = step
            self._done[run] = self._done.get(run, 0) + gained * self._step_work[run]

    def _end(self, run: str, status: str) -> None:
        self._ended.add(run)
        if status != "finished":
            return
        length = self._lengths[run]
        self._advance(run, length.least)  # A short run may end between two looks.
        self._done[run] = self._done.get(run, 0) + length.scoring * self._step_work[run]
        if length.patience and length.least < length.most:
            self._stopped_early += 1
            self._overruns += length.overrun(self._steps.get(run, 0))

    def _work_left(self, run: str, overruns: float) -> float:
        """`overruns` includes those of the runs still in training, since short runs are the first to end."""
        length = self._lengths[run]
        overrun = (_GUESSES * length.guessed_overrun + overruns) / (_GUESSES + self._stopped_early)
        return length.steps_left(self._steps.get(run, 0), overrun) * self._step_work[run]

    def _count_workers(self, now: float, training: int) -> int:
        """Returns the most cohorts that have lately trained at once, since a worker is not seen between two."""
        counts = self._worker_counts
        counts.append((now, training))
        while counts[0][0] < now - _RECENT_SECONDS:
            counts.popleft()
        return max(1, *(count for _, count in counts))

    def _note_paces(self, now: float, cohorts: Mapping[str, Collection[str]], busy: int | None) -> None:
        """`busy` counts the workers that are at work, where that is not just those whose cohorts have begun."""
        self._cohort_paces = {
            name: self._cohort_paces.get(name) or (_Pace(share_kept=0.1), set(runs))
            for name, runs in cohorts.items()
        }
        for pace, members in self._cohort_paces.values():
            if done := sum(self._done.get(run, 0) for run in members):
                pace.note(now, now, done)
        self._worker_seconds += self._busy_workers * (now - self._last_look)
        self._last_look = now
        # Starting the first workers and building their data is no guide to the pace.
        self._busy_workers = busy or sum(pace.begun for pace, _ in self._cohort_paces.values())
        if done := sum(self._done.values()):
            self._pace.note(now, self._worker_seconds, done)
