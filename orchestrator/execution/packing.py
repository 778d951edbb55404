"""Groups runs into cohorts. The same runs on the same machines always pack the same way."""

import heapq
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import fields
from functools import lru_cache
from typing import TypeVar

from models.config import Architecture, Protocol
from models.costs import Cost, cost
from orchestrator.execution.capacity import Capacity
from orchestrator.spec.runs import Run
from orchestrator.store.checkpoints import Checkpoint

T = TypeVar("T")
Cohort = list[Run]

_SHARED = (
    *(f.name for kind in (Architecture, Protocol) for f in fields(kind)),
    "min_slots", "track_generalization", "tf32",
)  # fmt: skip
_GPU_SPEED = 100
"""About how much more arithmetic a GPU does than a core in the time of one operator call."""
_GPU_BYTES = 40 * 2**30
"""Assumed when planning. A worker cuts its cohort to the memory that it really has."""

_cost = lru_cache(maxsize=4096)(cost)


def run_cost(run: Run) -> Cost:
    return _cost(
        run.architecture(), run.protocol, run.settings["hidden_size"], run.settings.get("train_size", 100_000)
    )


def work(cohort: Cohort, done: int = 0, gpu: bool = False) -> float:
    """The time that a cohort still needs, in the units of `Cost.step`. Its first run is its widest."""
    each = run_cost(cohort[0])
    steps = [max(run.expected_steps - done, 1) for run in cohort]
    return each.step(0) * max(steps) + each.flops * sum(steps) / (_GPU_SPEED if gpu else 1)


def even_parts(items: Sequence[T], count: int) -> list[list[T]]:
    return [list(items[len(items) * i // count : len(items) * (i + 1) // count]) for i in range(count)]


def _compatible(runs: Sequence[Run], checkpoints: Mapping[str, Checkpoint]) -> list[Cohort]:
    """Runs that can share a stack, widest first. Those that were checkpointed together stay together."""
    groups: dict[Hashable, Cohort] = {}
    pads = lru_cache(None)(lambda encoder, decoder: Architecture(0, encoder, decoder).pads)
    for run in runs:
        settings = run.settings
        width = None if pads(settings["encoder"], settings["decoder"]) else settings["hidden_size"]
        resumed = checkpoints[run.id].name if run.id in checkpoints else None
        groups.setdefault((run.data_key, width, resumed, *map(settings.get, _SHARED)), []).append(run)
    return [sorted(group, key=lambda run: -run.settings["hidden_size"]) for group in groups.values()]


def _cut(group: Cohort, capacity: Capacity, resumed: bool) -> list[Cohort]:
    """A band of sizes ends where its padding would cost more than another cohort's operator calls."""
    bands: list[Cohort] = []
    costs = {size: run_cost(run) for size, run in {run.settings["hidden_size"]: run for run in group}.items()}
    widest, wasted = costs[group[0].settings["hidden_size"]], 0.0
    for run in group:
        own = costs[run.settings["hidden_size"]]
        wasted += (widest.flops - own.flops) / (_GPU_SPEED if capacity.gpu else 1)
        if not bands or (wasted > widest.step(0) and not resumed):
            bands.append([])
            widest, wasted = own, 0.0
        bands[-1].append(run)
    cohorts = []
    for band in bands:
        most = run_cost(band[0]).cohort_size(_GPU_BYTES if capacity.gpu else capacity.memory, capacity.gpu)
        cohorts += even_parts(band, -(-len(band) // most))
    return cohorts


def makespan(times: Sequence[float], slots: int) -> float:
    """When the last slot is free, if the longest start first."""
    ends = [0.0] * min(slots, max(len(times), 1))
    for time in sorted(times, reverse=True):
        heapq.heapreplace(ends, ends[0] + time)
    return max(ends)


def pack(
    runs: Sequence[Run],
    capacity: Capacity,
    pinned: int | None = None,
    checkpoints: Mapping[str, Checkpoint] | None = None,
) -> list[Cohort]:
    """Cohorts, longest first."""
    saved = checkpoints or {}

    def timed(cohort: Cohort) -> tuple[float, Cohort]:
        return work(
            cohort, min(saved[run.id].step if run.id in saved else 0 for run in cohort), capacity.gpu
        ), cohort

    groups = _compatible(runs, saved)
    if pinned:
        cohorts = [timed(group[i : i + pinned]) for group in groups for i in range(0, len(group), pinned)]
    else:
        cohorts = [
            timed(cohort) for group in groups for cohort in _cut(group, capacity, group[0].id in saved)
        ]
        # Halve cohorts while that ends the sweep sooner: the longest while slots stand empty, then those that
        # start last. One halving alone may gain nothing, so look a whole wave ahead.
        trial, best = list(cohorts), makespan([time for time, _ in cohorts], capacity.slots)
        for _ in range(3 * capacity.slots if len(cohorts) < 32 * capacity.slots else 0):
            trial.sort(key=lambda item: -item[0])
            last_wave = (len(trial) - 1) // capacity.slots * capacity.slots
            order = [*range(last_wave, len(trial)), *range(last_wave)]
            if trial[0][0] > sum(time for time, _ in trial) / capacity.slots:
                order.insert(0, 0)
            place = next((i for i in order if len(trial[i][1]) > 1), None)
            if place is None:
                break
            trial[place : place + 1] = map(timed, even_parts(trial[place][1], 2))
            span = makespan([time for time, _ in trial], capacity.slots)
            if span < 0.99 * best or (len(trial) <= capacity.slots and span <= best):
                cohorts, best = list(trial), span
    return [cohort for _, cohort in sorted(cohorts, key=lambda item: -item[0])]
