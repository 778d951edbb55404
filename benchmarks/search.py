"""Replays searches on published runs and on a noisy function, beside random search at the same cost.

    CONFORMANCE_DIR=FOLDER python -m benchmarks.search [--repeats 200] [--samplers tpe,random,gp]

Each figure is the true median gen score of the setting that a search picks, as a mean over repeats. The searches use
the product's own halving and sampler. Random search gives every candidate the same number of seeds, and in each repeat
it may train as many runs as the search beside it did. Neither abandons a run, and confirmation is not counted.
"""

import argparse
import math
import os
import random
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean, stdev

import optuna

from benchmarks.search_problems import MIN_TEST_EXACT, Problem, li, mccoy, noisy_function
from hiersweep.orchestrator.common.console import table_text
from hiersweep.orchestrator.config.parts import BUILT_IN
from hiersweep.orchestrator.config.sweeps import Given
from hiersweep.orchestrator.searching.candidates import Candidate, leaders
from hiersweep.orchestrator.searching.definition import WORST_TASK, Search
from hiersweep.orchestrator.searching.halves import Score
from hiersweep.orchestrator.searching.halving import Halving, Propose
from hiersweep.orchestrator.searching.sampling import MakeSampler, Sampler, tpe
from hiersweep.orchestrator.searching.space import Point, draw

SEEDS = 9
EQUAL_SEEDS = (1, 3, SEEDS)
SAMPLERS: dict[str, MakeSampler] = {
    "tpe": tpe,
    "tpe-default": lambda seed, first: optuna.samplers.TPESampler(seed=seed, n_startup_trials=first),
    "tpe-independent": lambda seed, first: optuna.samplers.TPESampler(
        seed=seed, n_startup_trials=first, multivariate=False
    ),
    "gp": lambda seed, first: optuna.samplers.GPSampler(seed=seed, n_startup_trials=first),
    "random": lambda seed, first: optuna.samplers.RandomSampler(seed),
}
_RANDOM_TRIES = 2000

IsNew = Callable[[Point], bool]


def search_of(problem: Problem, repeat: int) -> Search:
    """Gives a search with the rounds of the bundled `questions`."""
    return Search(
        name=problem.name,
        description="",
        base=Given(),
        spaces=tuple(Given(dict(space)) for space in problem.spaces),
        tasks=("task",),
        objective=WORST_TASK,
        min_test_exact=MIN_TEST_EXACT,
        seeds=SEEDS,
        budget=problem.budget,
        batch=problem.batch,
        first_seeds=1,
        keep=0.33,
        finalists=3,
        fresh_seeds=1,
        sampler_seed=repeat,
        parts=BUILT_IN,
        notes=(),
    )


def replay(problem: Problem, search: Search, proposer: Callable[[IsNew], Propose]) -> tuple[float, int]:
    """Runs one search, and gives the worth of its choice and the number of its runs."""
    rng = random.Random(f"runs {search.sampler_seed}")
    tried: list[Point] = []
    propose = proposer(lambda point: problem.exists(point) and point not in tried)

    def note(candidates: Sequence[Candidate]) -> Point | None:
        point = propose(candidates)
        if point:
            tried.append(point)
        return point

    halving = Halving(search, note)
    runs = 0
    while halving.pending:
        candidate, seeds = halving.pending[0]
        results = {seed: problem.run(candidate.point, rng) for seed in seeds}
        halving.record(
            [
                Score("", "task", seed, "finished", test, {search.metric: gen})
                for seed, (gen, test) in results.items()
            ]
        )
        runs += len(seeds)
    best = leaders(halving.candidates, search)
    return problem.worth(best[0].point if best else None), runs


def ours(problem: Problem, repeat: int, make: MakeSampler) -> tuple[float, int]:
    search = search_of(problem, repeat)
    return replay(problem, search, lambda is_new: Sampler(search, is_new, make).propose)


def random_search(problem: Problem, repeat: int, runs: int, seeds: int) -> float:
    """Gives the worth of the best of as many random candidates as these runs pay for, rounded up."""
    search = replace(
        search_of(problem, repeat), budget=math.ceil(runs / seeds), seeds=seeds, first_seeds=seeds
    )
    rng = random.Random(f"points {repeat}")

    def proposer(is_new: IsNew) -> Propose:
        def propose(candidates: Sequence[Candidate]) -> Point | None:
            points = (draw(rng.choice(problem.spaces), rng) for _ in range(_RANDOM_TRIES))
            return next(filter(is_new, points), None)

        return propose

    worth, _ = replay(problem, search, proposer)
    return worth


def _mean(values: Sequence[float]) -> str:
    return f"{fmean(values):.3f} ± {stdev(values) / math.sqrt(len(values)):.3f}"


def compare(problem: Problem, sampler: str, repeats: int) -> list[str]:
    """Gives a row of the table."""
    found = [ours(problem, repeat, SAMPLERS[sampler]) for repeat in range(repeats)]
    costs = [runs for _, runs in found]
    baselines = [
        _mean([random_search(problem, repeat, runs, seeds) for repeat, runs in enumerate(costs)])
        for seeds in EQUAL_SEEDS
    ]
    worths = [worth for worth, _ in found]
    return [problem.name, f"{problem.optimum:.3f}", sampler, f"{fmean(costs):.0f}", _mean(worths), *baselines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=200)
    parser.add_argument("--samplers", default="tpe", help=f"some of {', '.join(SAMPLERS)}, joined by commas")
    arguments = parser.parse_args()
    folder = os.environ.get("CONFORMANCE_DIR")
    if not folder:
        sys.exit("Set CONFORMANCE_DIR to the folder of the authors' data.")
    warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
    rows = [
        compare(problem, sampler, arguments.repeats)
        for problem in (mccoy(Path(folder)), li(Path(folder)), noisy_function())
        for sampler in arguments.samplers.split(",")
    ]
    header = [
        "problem",
        "optimum",
        "sampler",
        "runs",
        "ours",
        *(f"random, {seeds} each" for seeds in EQUAL_SEEDS),
    ]
    print(table_text(rows, header, "lrlrrrrr"))
    print("Each ± is a standard error.")


if __name__ == "__main__":
    main()
