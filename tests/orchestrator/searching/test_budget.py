"""How a search spends its budget: it abandons runs that do not learn, and leaves no worker idle."""

import os

import polars as pl
import pytest

import hiersweep
from benchmarks import search as benchmark
from benchmarks import search_problems
from hiersweep.orchestrator.searching.sampling import tpe
from tests.helpers import IN_PROCESS, PLAIN, ROOT, json_command, tiny
from tests.orchestrator.searching.helpers import search_file

LEARNABLE = {
    "hidden_size": 32, "attention": "location", "bidirectional": True, "teacher_forcing": 1, "batch_size": 32,
    "max_steps": 400, "eval_every": 100, "max_source_length": 12, "train_size": 2000, "dev_size": 40, "test_size": 40,
    "learning_rate": 0.01, "clip_norm": 1,
}  # fmt: skip
HOPELESS = 1e-6
WAITING = """
import glob
import time

from hiersweep.models.cells import CELLS, SRN

class Waiting(SRN):
    def step(self, x, state):
        deadline = time.monotonic() + 180
        while x.requires_grad and len(glob.glob("{store}/records/*/*")) < 2:
            assert time.monotonic() < deadline, "the other worker stood idle"
            time.sleep(0.1)
        return super().step(x, state)

CELLS.update(waiting=Waiting)
"""


@pytest.mark.parametrize("cell", ["gru", "minimal_gru"], ids=["native", "torch"])
def test_only_a_run_that_has_not_begun_to_learn_is_abandoned(tmp_path, cell):
    options = hiersweep.Options(ray=False, mlflow=False, cohort=2)
    base = LEARNABLE | {"cell": cell, "gen_size": 0}
    sections = {"extensions": [str(ROOT / "examples/minimal_gru.py")] if cell != "gru" else [], "seeds": 1}
    grid = {"learning_rate": [HOPELESS, 0.01]}
    stoppable = tiny("stoppable", base | {"abandon_step": 150}, grid=grid, **sections)
    assert hiersweep.run(stoppable, tmp_path, options).trained == 2
    runs = hiersweep.load_runs(stoppable, tmp_path)
    assert runs["status", "steps"].rows() == [("abandoned", 200), ("finished", 400)]
    assert runs["test_exact"].is_null().to_list() == [True, False]
    assert hiersweep.run(stoppable, tmp_path, options).reused == 2

    whole = tiny("whole", base, grid=grid, **sections)
    assert set(hiersweep.load_runs(whole, tmp_path)["status"]) == {"missing"}


def test_the_rule_changes_nothing_in_a_run_that_it_spares(tmp_path):
    sweep = tiny(base=LEARNABLE | {"gen_size": 0}, grid={"abandon_step": [None, 200]}, seeds=1)
    hiersweep.run(sweep, tmp_path, IN_PROCESS)
    first, second = hiersweep.load_curves(sweep, tmp_path).partition_by("run_id", include_key=False)
    assert first.equals(second)


def test_a_search_abandons_halfway_and_confirms_with_whole_runs(hs, tmp_path):
    sections = {
        "space": {"learning_rate": [HOPELESS, 0.01]},
        "seeds": 1,
        "prune": None,
        "confirm": {"seeds": 1},
    }
    path = search_file(tmp_path, LEARNABLE, min_test_exact=0.1, **sections)
    found = hs("search", path, "--out", "report", "--no-figures", *PLAIN)
    trials = {each["settings"]["learning_rate"]: (each["state"], each["abandoned"]) for each in found.trials}
    assert trials == {HOPELESS: ("did not learn", 1), 0.01: ("complete", 0)}
    runs = hiersweep.load_runs("tiny").sort("seed", "learning_rate")
    assert runs["status", "steps", "abandon_step"].rows() == [
        ("abandoned", 200, 200),
        ("finished", 400, 200),
        ("finished", 400, None),
    ]
    assert hiersweep.load_runs(found.winner)["run_id"].to_list() == [runs["run_id"][-1]]

    hs("report", "tiny", "--out", "all", "--no-figures")
    conditions = pl.read_csv("all/summary.csv")
    assert sorted(conditions["finished", "abandoned"].rows()) == [(0, 1), (1, 0), (1, 0)]


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two workers")
def test_a_worker_trains_the_next_round_while_the_slowest_run_goes_on(tmp_path):
    """One of the batch's two runs cannot end until two others have, so one of those is of a later round."""
    (tmp_path / "cells.py").write_text(WAITING.format(store=tmp_path / "runs"))
    sections = {"space": {"cell": ["waiting", "gru"]}, "batch": 2, "confirm": {"candidates": 1, "seeds": 1}}
    path = search_file(tmp_path, extensions=["cells.py"], **sections)
    flags = ["--no-figures", "--cohort", 1]
    found = json_command("search", path, *flags, cwd=tmp_path)
    assert found["failed"] == 0
    assert found["trials"] == json_command("search", path, *flags, *PLAIN, cwd=tmp_path)["trials"]


def test_the_benchmark_picks_better_than_random_search_with_nine_seeds_each():
    problem = search_problems.noisy_function()
    ours = [benchmark.ours(problem, repeat, tpe) for repeat in range(4)]
    random = [benchmark.random_search(problem, repeat, runs, 9) for repeat, (_, runs) in enumerate(ours)]
    assert problem.optimum * 4 >= sum(worth for worth, _ in ours) > sum(random)


def test_the_benchmark_replays_the_published_runs(conformance):
    for problem in (search_problems.mccoy(conformance), search_problems.li(conformance)):
        worth, runs = benchmark.ours(problem, 0, tpe)
        assert 0 < worth <= problem.optimum and problem.budget < runs < problem.budget * benchmark.SEEDS
