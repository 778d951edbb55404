"""Searches over forms, and for other metrics."""

import json

import polars as pl
import pytest

import hiersweep
from hiersweep.orchestrator.searching.halves import Half, Scorer
from hiersweep.orchestrator.store.store import Store
from tests.helpers import PLAIN
from tests.orchestrator.searching.helpers import planner_of, search_file

SMALL = {
    "space": {"cell": ["lstm", "gru"]},
    "budget": 2,
    "seeds": 1,
    "prune": {"after": 1},
    "confirm": {"candidates": 1, "seeds": 1},
}


def without_test_exact(path):
    sections = json.loads(path.read_text())
    del sections["min_test_exact"]
    path.write_text(json.dumps(sections))
    return path


@pytest.mark.parametrize("form", ["sentences", "classification"])
def test_a_search_scores_each_form_on_half_of_the_gen_set(hs, tmp_path, form):
    path = without_test_exact(search_file(tmp_path, {"form": form}, min_skill=0, **SMALL))
    found = hs("search", path, "--out", "report", "--no-figures", *PLAIN)
    scores = pl.read_csv("report/scores.csv", schema_overrides={"run_id": pl.String})
    [fresh] = scores.filter(half="held_out").to_dicts()
    [run] = hiersweep.load_runs(found.winner).to_dicts()
    assert 10 < fresh["gen_examples"] < 50
    assert found.confirmed["gen_hierarchical"] == fresh["gen_hierarchical"]
    assert found.confirmed["tasks"]["question"]["skill"] == run["skill"]


def test_a_search_of_language_models_asks_for_skill(hs, tmp_path):
    path = search_file(tmp_path, {"form": "sentences", "max_steps": 1}, **SMALL)
    assert "min_skill: 0.5" in hs("search", path, *PLAIN, status=2).stderr
    found = hs("search", without_test_exact(path), "--no-figures", *PLAIN)
    assert found.min_skill == 0.5 and found.confirmed is None
    assert {trial["state"] for trial in found.trials} == {"did not learn"}


def test_the_form_can_be_searched(hs, tmp_path):
    sections = SMALL | {"space": {"form": ["transformation", "sentences", "classification"]}, "budget": 3}
    path = without_test_exact(search_file(tmp_path, min_skill=0, **sections))
    found = hs("search", path, "--no-figures", *PLAIN)
    assert sorted(trial["settings"]["form"] for trial in found.trials) == sorted(sections["space"]["form"])
    assert None not in [trial["search_figure"] for trial in found.trials]


@pytest.mark.parametrize("metric", ["gen_first_word", "gen_objects_hierarchical", "gen_log_odds"])
def test_the_metric_is_maximized_and_its_halves_make_up_the_runs_column(hs, tmp_path, metric):
    gen_sets = {"objects": {"subject": "orc", "size": 40}}
    path = search_file(tmp_path, metric=metric, gen_sets=gen_sets, **SMALL)
    found = hs("search", path, "--out", "report", "--no-figures", *PLAIN)
    assert found.confirmed["search_figure"] == max(trial["search_figure"] for trial in found.trials)
    assert found.threshold == (0 if metric == "gen_log_odds" else 0.5)

    [whole] = hiersweep.load_runs(found.winner)[metric]
    [run] = hiersweep.plan(found.winner).runs
    halves = [Scorer(Store("runs"), half, planner_of(path).search).scores([run])[0] for half in Half]
    examples = sum(half.gen_examples for half in halves)
    assert examples == (40 if "objects" in metric else 60)
    assert sum(half.gen[metric] * half.gen_examples for half in halves) / examples == pytest.approx(whole)
    assert found.confirmed[metric] == halves[Half.HELD_OUT.value].gen[metric]


def test_an_unknown_metric_is_refused_before_anything_is_trained(hs, tmp_path):
    refused = hs("search", search_file(tmp_path, metric="gen_exakt"), *PLAIN, status=2)
    assert "tiny.yaml, line" in refused.stderr and "Did you mean 'gen_exact'?" in refused.stderr
    assert not list(tmp_path.glob("runs/records/*"))
