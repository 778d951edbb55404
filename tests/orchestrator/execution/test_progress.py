from dataclasses import replace
from types import SimpleNamespace

import pytest

import hiersweep
from benchmarks.time_left import Recorded, ratios, recordings
from hiersweep.orchestrator.execution import progress
from hiersweep.orchestrator.execution.scheduling.time_left import TimeLeft
from hiersweep.orchestrator.store.leases import Lease
from hiersweep.orchestrator.store.store import Store
from tests.helpers import tiny


def runs_of(steps, seeds=1, **settings):
    return hiersweep.plan(tiny(base={"max_steps": steps, **settings}, seeds=seeds)).runs


def following(runs):
    time_left = TimeLeft()
    for run in runs:
        time_left.add(run)
    return time_left


def test_the_time_left_leaves_out_the_wait_for_the_first_step(tmp_path, monkeypatch):
    first, added = runs_of(100_000, seeds=2)
    store = Store(str(tmp_path))
    lease = Lease("ours", {})
    monitor = progress.ProgressMonitor(store, "tiny", [first], 0, {})

    def line(seconds, step):
        monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: seconds))
        store.leases.renew(replace(lease, steps={first.id: step}))
        return monitor._look()[2]

    assert "left" not in line(1, 0)
    assert "left" not in line(60, 100)
    assert line(70, 1100) == "0 of 1 runs done, 1 training (up to step 1,100), about 16 min left"
    monitor.add([added])
    assert line(80, 2100) == "0 of 2 runs done, 1 training (up to step 2,100), about 33 min left"


@pytest.mark.parametrize(("sweep", "cores"), [("architectures", 8), ("multitask", 2), ("tree_units", 2)])
def test_the_time_left_of_a_recorded_sweep_holds_within_a_factor_of_two(sweep, cores):
    found = ratios(recordings(sweep)["8ae76c9", "Intel(R) Xeon(R) Processor @ 2.60GHz"], cores, pause=10)
    # Nothing tells when the last run will run out of patience, so the very end may miss.
    assert all(0.5 <= ratio <= 2 for ratio in found[:-12])


def test_a_last_long_run_is_timed_by_its_own_pace_while_other_cores_idle():
    short = [Recorded(run, 10_000, 100.0) for run in runs_of(10_000, seeds=14)]
    long = [Recorded(run, 500_000, 7500.0) for run in runs_of(500_000, cell="lstm")]
    found = ratios({each.run.id: each for each in short + long}, cores=8)
    assert min(found) > 0.9 and max(found) < 1.1


def test_a_run_that_goes_on_far_past_its_expected_length_is_not_taken_to_be_nearly_done():
    (run,) = runs_of(None, patience=3, eval_every=1000, min_steps=30_000)
    time_left = following([run])
    time_left.look(0, {"cohort": {run.id: 199_000}}, {})
    assert time_left.look(10, {"cohort": {run.id: 200_000}}, {}).seconds_left == pytest.approx(400, abs=1)


def test_runs_that_go_on_long_lengthen_the_runs_that_wait_before_any_has_ended():
    runs = runs_of(None, seeds=103, patience=3, eval_every=1000, min_steps=30_000)
    time_left = following(runs)
    for now, step in [(0, 59_000), (3, 60_000)]:
        estimate = time_left.look(now, {"cohort": {run.id: step for run in runs[:3]}}, {})
    # Each of the hundred is expected to last as long as these three at least, at 1,000 steps a second.
    assert estimate.seconds_left > 100 * 60


def test_steps_from_a_checkpoint_are_no_guide_to_the_pace():
    (run,) = runs_of(100_000)
    time_left = following([run])
    time_left.resume({run.id: 50_000})
    for now, step in enumerate([0, 0, 50_000, 50_100, 50_200, 50_300, 50_400]):
        estimate = time_left.look(now, {"cohort": {run.id: step}}, {})
    assert estimate == pytest.approx((0.504, 496), rel=0.001)


def test_runs_that_end_between_two_looks_give_a_pace_too():
    runs = runs_of(20, seeds=100)
    time_left = following(runs)
    for now in range(1, 21):
        estimate = time_left.look(now, {}, {run.id: "finished" for run in runs[:now]})
    assert estimate.seconds_left == pytest.approx(80)
