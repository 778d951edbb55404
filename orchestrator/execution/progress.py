"""Shows how far a sweep is, as read from the store: a live bar on a terminal, and plain lines elsewhere."""

import json
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from rich.progress import BarColumn, Progress, TextColumn

from hiersweep.atomic import write_atomically
from hiersweep.orchestrator.common.console import console, duration, say
from hiersweep.orchestrator.common.errors import StoreError
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.execution.scheduling.time_left import TimeLeft
from hiersweep.orchestrator.store.following import Follower
from hiersweep.orchestrator.store.results import Entry
from hiersweep.orchestrator.store.store import Store

PROGRESS_FILE = "HIERSWEEP_PROGRESS_FILE"
"""A job on a cluster writes its progress to the file in this variable, for whoever attaches to it."""
_LINE_SECONDS = 30.0
_LINE_SECONDS_AFTER_NEWS = 5.0
_LOOKS_FOR_EACH_NEWS = 6
"""Other news is rare, and on object storage each search for it is a paid listing."""

Show = Callable[[str, int, float, str], None]
"""It takes the sweep's title, the runs that have ended, the share of the work that is done, and a line of text."""


@contextmanager
def display() -> Iterator[Show]:
    """Gives a function that shows progress on stderr."""
    columns = TextColumn("{task.description}", markup=False), BarColumn(20), TextColumn("{task.fields[text]}")
    live = console().is_terminal
    last_line = time.monotonic()
    last_ended = 0
    with Progress(*columns, console=console(), transient=True, disable=not live, refresh_per_second=2) as bar:
        task = bar.add_task("", total=1, text="starting")

        def show(title: str, ended: int, share: float, text: str) -> None:
            nonlocal last_line, last_ended
            bar.update(task, description=title, completed=share, text=text)
            pause = _LINE_SECONDS if ended == last_ended else _LINE_SECONDS_AFTER_NEWS
            if not live and time.monotonic() - last_line > pause:
                say(f"{title}: {text}")
                last_line = time.monotonic()
                last_ended = ended

        yield show


@contextmanager
def _recording(path: Path) -> Iterator[Show]:
    """Gives a function that writes progress to a file, which lasts as long as the block."""

    def record(*progress: object) -> None:
        write_atomically(path, json.dumps(progress).encode())

    try:
        yield record
    finally:
        path.unlink(missing_ok=True)


class ProgressMonitor(threading.Thread):
    """Shows the progress of some runs, and their workers' notes, from `start` until `close`."""

    def __init__(
        self,
        store: Store,
        title: str,
        runs: Sequence[Run],
        reused: int,
        before: Mapping[str, Entry],
        news: Callable[[], None] = lambda: None,
        open_ended: bool = False,
    ) -> None:
        """`runs` are to be trained, and `before` is the index from before that, whose failures are not ours.

        `news` is called now and then, to say what else has happened. With `open_ended`, most runs are yet to be
        added, so no time left is shown.
        """
        super().__init__(daemon=True)
        self._store = store
        self._follower = Follower(store)
        self._title = title
        self._reused = reused
        self._before = before
        self._news = news
        self._open_ended = open_ended
        self._news_due = 0.0
        self._closed = threading.Event()
        self._told: set[str] = set()
        self._time_left = TimeLeft()
        self._run_ids: set[str] = set()
        self._added = deque(runs)
        """The runs that this thread has yet to take up."""

    def add(self, runs: Sequence[Run]) -> None:
        """Follows these runs too. Any thread may call it."""
        self._added.extend(runs)

    def run(self) -> None:
        with suppress(StoreError):  # Training reports it.
            latest = self._store.checkpoints.latest()
            self._time_left.resume({run: checkpoint.step for run, checkpoint in latest.items()})
        file = os.environ.get(PROGRESS_FILE)
        with _recording(Path(file)) if file else display() as show:
            while not self._closed.is_set():
                with suppress(StoreError):
                    show(self._title, *self._look())
                self._closed.wait(self._follower.pause)

    def close(self) -> None:
        self._closed.set()
        self.join()

    def _take_up_added(self) -> None:
        while self._added:
            run = self._added.popleft()
            self._run_ids.add(run.id)
            self._time_left.add(run)

    def _look(self) -> tuple[int, float, str]:
        """Returns the number of runs that have ended, the share of the work that is done, and a line of text."""
        if time.monotonic() >= self._news_due:
            self._news()
            self._news_due = time.monotonic() + _LOOKS_FOR_EACH_NEWS * self._follower.pause
        self._take_up_added()
        look = self._follower.look(self._run_ids)
        for note in {note for lease in look.leases for note in lease.notes} - self._told:
            self._told.add(note)
            say(note)
        ended = {
            run: entry.status
            for run, entry in look.index.items()
            if entry != self._before.get(run) and entry.status != "cut off"
        }
        leased = {
            lease.name: {
                run: step for run, step in lease.steps.items() if run in look.steps and run not in ended
            }
            for lease in look.leases
        }
        cohorts = {name: steps for name, steps in leased.items() if steps}
        estimate = self._time_left.look(time.monotonic(), cohorts, ended)

        text = f"{self._reused + len(ended):,} of {self._reused + len(self._run_ids):,} runs done"
        if failed := list(ended.values()).count("failed"):
            text += f" ({failed:,} failed)"
        training = {run: step for steps in cohorts.values() for run, step in steps.items()}
        if training:
            text += f", {len(training):,} training (up to step {max(training.values()):,})"
        if estimate.seconds_left and not self._open_ended:
            text += f", about {duration(estimate.seconds_left)} left"
        return len(ended), estimate.share_done, text
