"""Kills, extensions, failures and spaces that run out."""

import os
import shutil
import signal

import pytest

import hiersweep
from hiersweep import Note
from hiersweep.orchestrator.searching.report import write_search_report
from hiersweep.orchestrator.searching.summary import summarize_search
from hiersweep.orchestrator.searching.wording import console_text
from hiersweep.orchestrator.store.store import Store
from tests.helpers import PLAIN, finish, start, wait_for
from tests.orchestrator.searching.helpers import mirrored, search, search_file

FRAGILE = """
import os
from hiersweep.models.cells import CELLS, SRN

class Fragile(SRN):
    def step(self, x, state):
        if "MENDED" not in os.environ:
            raise RuntimeError("not today")
        return super().step(x, state)

class Exploding(SRN):
    def step(self, x, state):
        return (super().step(x, state)[0] * float("nan"),)

CELLS.update(fragile=Fragile, exploding=Exploding)
"""


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["killed", "interrupted"])
def test_a_search_stopped_midway_ends_as_an_undisturbed_one(undisturbed, tmp_path, how):
    store = tmp_path / "store"
    process = start("search", undisturbed.path, "--store", store, "--cohort", 1, *PLAIN, cwd=tmp_path)
    try:
        wait_for(lambda: len(list(store.glob("records/*/*"))) >= 7 or process.poll() is not None)
    finally:
        os.kill(process.pid, how)
    finish(process, -signal.SIGKILL if how == signal.SIGKILL else 130)
    assert {state for _, state, *_ in mirrored(store)} <= {"COMPLETE", "PRUNED"}

    resumed = search(undisturbed.path, store, undisturbed.options)
    assert resumed.reused >= 6 and resumed.trained > 0
    assert resumed.candidates == undisturbed.found.candidates
    assert summarize_search(resumed) == summarize_search(undisturbed.found)
    assert mirrored(store) == mirrored(undisturbed.store)


def test_a_larger_budget_extends_a_search_even_from_the_middle_of_a_batch(undisturbed, tmp_path):
    store = tmp_path / "store"
    shutil.copytree(undisturbed.store, store, ignore=shutil.ignore_patterns("searches", "optuna.db"))
    short = search(undisturbed.path, store, undisturbed.options, budget=7)
    assert [c.point for c in short.candidates] == [c.point for c in undisturbed.found.candidates[:7]]
    assert len(mirrored(store)) == 7
    assert search(undisturbed.path, store, undisturbed.options).candidates == undisturbed.found.candidates

    longer = search(undisturbed.path, store, undisturbed.options, budget=14)
    assert [c.point for c in longer.candidates[:12]] == [c.point for c in undisturbed.found.candidates]
    assert len({tuple(params.items()) for _, _, params, *_ in mirrored(store)}) == 14
    searched = {score.seed for candidate in longer.candidates for score in candidate.scores}
    assert searched.isdisjoint(score.seed for each in longer.confirmations for score in each.scores)


def test_a_lost_study_is_rebuilt_from_the_store_without_training(undisturbed, tmp_path, capsys):
    store = tmp_path / "store"
    shutil.copytree(undisturbed.store, store)
    (store / "optuna.db").write_text("This is no database. " * 100)
    assert search(undisturbed.path, store).candidates == undisturbed.found.candidates
    assert "Delete it, and the next command rebuilds it" in capsys.readouterr().err

    (store / "optuna.db").unlink()
    again = search(undisturbed.path, store)
    assert (again.trained, again.reused) == (0, undisturbed.found.trained)
    assert mirrored(store) == mirrored(undisturbed.store)


def test_a_pruned_candidate_has_fewer_runs_and_none_is_cut_short(undisturbed):
    assert {(c.state, len(c.scores)) for c in undisturbed.found.candidates} == {
        ("complete", 2),
        ("pruned", 1),
    }
    assert [state.lower() for _, state, *_ in mirrored(undisturbed.store)] == [
        candidate.state for candidate in undisturbed.found.candidates
    ]
    records = Store(undisturbed.store).results.records()
    assert len(records) == undisturbed.found.trained and {r.steps for r in records.values()} == {30}


def test_failed_and_diverged_candidates_do_not_stop_a_search(tmp_path, monkeypatch):
    (tmp_path / "cells.py").write_text(FRAGILE)
    space = {"cell": ["fragile", "exploding", "gru"]}
    path = search_file(tmp_path, extensions=["cells.py"], space=space, seeds=1, confirm={"seeds": 1})
    found = search(path, tmp_path / "store")
    by_cell = {candidate.point["cell"]: candidate for candidate in found.candidates}
    assert found.failed == 1 and by_cell["fragile"].state == "failed"
    assert [score.status for score in by_cell["exploding"].scores] == ["diverged"]
    assert {each.candidate.point["cell"] for each in found.confirmations} == {"gru", "exploding"}
    assert "1 confirmation run diverged" in console_text(summarize_search(found))
    assert sorted(state for _, state, *_ in mirrored(tmp_path / "store")) == ["COMPLETE", "COMPLETE", "FAIL"]
    assert write_search_report(found, summarize_search(found), tmp_path / "report", figures=False).exists()

    monkeypatch.setenv("MENDED", "1")
    again = search(path, tmp_path / "store")
    assert again.failed == 0 and [c.point for c in again.candidates] == [c.point for c in found.candidates]
    assert [state for _, state, *_ in mirrored(tmp_path / "store")] == ["COMPLETE"] * 3


def test_when_nothing_learns_nothing_is_confirmed(undisturbed, tmp_path):
    path = search_file(tmp_path, min_test_exact=0.9, budget=3)
    shutil.copytree(undisturbed.store, tmp_path / "store")
    found, out = search(path, tmp_path / "store"), tmp_path / "report"
    assert found.trained == 0, "another search's runs are reused"
    assert max(candidate.standing.worst for candidate in found.candidates) > 0, "right by chance"
    assert {(candidate.state, candidate.seeds) for candidate in found.candidates} == {("did not learn", 1)}

    write_search_report(undisturbed.found, summarize_search(undisturbed.found), out, figures=False)
    write_search_report(found, summary := summarize_search(found), out, figures=False)
    assert summary["confirmed"] is None and not (out / "winner.yaml").exists()
    assert "Nothing to confirm" in (out / "index.html").read_text()


def test_a_damaged_point_is_proposed_again(undisturbed, tmp_path):
    store = shutil.copytree(undisturbed.store, tmp_path / "store")
    [noted] = store.glob("searches/*/1.*")
    noted.write_bytes(noted.read_bytes().replace(b"0.", b"9.", 1))
    with pytest.warns(Note):
        found = search(undisturbed.path, store, undisturbed.options, budget=3)
    assert found.trained == 0
    assert found.candidates[1].point == undisturbed.found.candidates[1].point


def test_a_search_with_set_does_not_take_over_its_name(undisturbed, tmp_path):
    store = shutil.copytree(undisturbed.store, tmp_path / "store")
    before = hiersweep.load_runs("tiny", store)["run_id"].to_list()
    search(undisturbed.path, store, overrides={"task": "tense"}, budget=1)
    assert hiersweep.load_runs("tiny", store)["run_id"].to_list() == before
