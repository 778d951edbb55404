"""Replays recorded sweeps on a simulated clock, and compares the time left that is shown with the truth.

    python benchmarks/time_left.py [--cores 2 8]

Each run takes the steps and the CPU seconds that results/runs.csv has for it, in the cohorts that a sweep would pack.
"""

import argparse
import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import hiersweep
from hiersweep.orchestrator.config.runs import Run
from hiersweep.orchestrator.execution.scheduling.capacity import Capacity
from hiersweep.orchestrator.execution.scheduling.packing import pack
from hiersweep.orchestrator.execution.scheduling.time_left import TimeLeft

RUNS = Path(__file__).resolve().parents[1] / "results" / "runs.csv"
SWEEPS = (
    "hidden_size",
    "learning_rate",
    "architectures",
    "side_tasks",
    "squashing",
    "multitask",
    "tree_units",
    "unambiguous",
)
_FEWEST_RUNS = 12
_START_SECONDS = 15.0
"""A worker takes so long to start and to get its data. Each further worker starts a second later."""


class Recorded(NamedTuple):
    """A run, with what it really took."""

    run: Run
    steps: int
    seconds: float


def recordings(sweep: str) -> dict[tuple[str, str], dict[str, Recorded]]:
    """Returns the timed runs of a bundled sweep by id, for each commit and processor that trained some.

    They are kept apart because their steps differ several times in speed, as those of one command never do.
    """
    runs = hiersweep.plan(sweep).runs
    with RUNS.open() as file:
        rows = {row["run_id"]: row for row in csv.DictReader(file) if row["cpu_seconds"]}
    found: dict[tuple[str, str], dict[str, Recorded]] = {}
    for run in runs:
        row = rows.get(run.id)
        if row and row["sweep"] == sweep:
            recording = found.setdefault((row["commit"][:7], row["hardware"]), {})
            recording[run.id] = Recorded(run, int(row["steps"]), float(row["cpu_seconds"]))
    return found


def _steps_after(cohort: Sequence[Recorded], seconds: float) -> dict[str, int]:
    """The step of each run that is still training, so long after its cohort's first step."""
    members = sorted(cohort, key=lambda each: each.steps)
    step = 0
    while members:
        seconds_per_step = sum(each.seconds / each.steps for each in members)
        until_next_end = (members[0].steps - step) * seconds_per_step
        if seconds < until_next_end:
            return {each.run.id: step + int(max(0, seconds) / seconds_per_step) for each in members}
        seconds -= until_next_end
        step = members.pop(0).steps
    return {}


def replay(
    runs: Mapping[str, Recorded], cores: int, pause: float
) -> Iterator[tuple[float, float, float | None]]:
    """Yields the time, the seconds that are really left, and those that are shown, at every `pause` seconds."""
    free_at = [_START_SECONDS + core for core in range(cores)]
    cohorts = []
    for packed in pack([each.run for each in runs.values()], Capacity(cores)):
        core = free_at.index(min(free_at))
        cohort = [runs[run.id] for run in packed]
        cohorts.append((free_at[core], cohort))
        free_at[core] += sum(each.seconds for each in cohort)
    time_left = TimeLeft()
    for each in runs.values():
        time_left.add(each.run)
    now = 0.0
    while now < max(free_at):
        begun = [(start, cohort) for start, cohort in cohorts if start <= now]
        steps = {str(i): _steps_after(cohort, now - start) for i, (start, cohort) in enumerate(begun)}
        training = {name: each for name, each in steps.items() if each}
        ended = {each.run.id for _, cohort in begun for each in cohort}.difference(*training.values())
        estimate = time_left.look(now, training, dict.fromkeys(ended, "finished"))
        yield now, max(free_at) - now, estimate.seconds_left
        now += pause


def ratios(runs: Mapping[str, Recorded], cores: int, pause: float = 5.0) -> list[float]:
    """The time shown over the time really left, from the end of the first minute to the start of the last."""
    return [
        (shown or 0) / left for now, left, shown in replay(runs, cores, pause) if now >= 60 and left >= 60
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cores", type=int, nargs="+", default=[2, 8])
    options = parser.parse_args()
    print(
        f"{'sweep':<16}{'runs':>5}{'cores':>6}{'at 1 min':>10}{'least':>7}{'median':>8}{'most':>7}{'within 2×':>11}"
    )
    for sweep in SWEEPS:
        for runs in recordings(sweep).values():
            if len(runs) < _FEWEST_RUNS:
                continue
            for cores in options.cores:
                found = ratios(runs, cores)
                within = sum(0.5 <= ratio <= 2 for ratio in found) / len(found)
                print(
                    f"{sweep:<16}{len(runs):>5}{cores:>6}{found[0]:>10.2f}{min(found):>7.2f}"
                    f"{median(found):>8.2f}{max(found):>7.2f}{within:>11.1%}"
                )


if __name__ == "__main__":
    main()
