"""The command from end to end, and its report."""

import json
from dataclasses import replace
from wsgiref.util import setup_testing_defaults

import optuna
import polars as pl
from optuna_dashboard import wsgi

import hiersweep
from hiersweep.orchestrator.searching.points import Planner
from hiersweep.orchestrator.searching.report import write_search_report
from hiersweep.orchestrator.searching.summary import summarize_search
from tests.helpers import PLAIN, command, json_command
from tests.orchestrator.report.browsing import check_page
from tests.orchestrator.searching.helpers import mirrored, search, search_file

SHORT_SENTENCES = {
    "hidden_size": 32, "learning_rate": 0.02, "batch_size": 32, "max_steps": 300, "eval_every": 300,
    "train_size": 10_000, "dev_size": 50, "test_size": 300, "gen_size": 600, "max_source_length": 12,
}  # fmt: skip


def test_a_search_finds_and_confirms_the_tree_model(tmp_path):
    """In 300 steps no model masters whole sentences, so there is no constraint and the objective alone decides."""
    path = search_file(
        tmp_path,
        SHORT_SENTENCES,
        space={"cell": ["gru", "tree"], "attention": ["none", "location"]},
        confirm={"candidates": 1, "seeds": 6},
    )
    found = json_command("search", path, "--out", "report", *PLAIN, cwd=tmp_path)
    best = found["confirmed"]
    assert best["settings"] == {"cell": "tree"} and best["verdict"] == "hierarchical"
    assert 0.5 < best["interval"][0] <= best["gen_hierarchical"] <= best["interval"][1]
    assert found["exhausted"] and len(found["trials"]) == 3 and found["reused"] == 0
    assert found["trained"] == sum(trial["seeds"] for trial in found["trials"]) + 6

    scores = pl.read_csv(tmp_path / "report/scores.csv", schema_overrides={"run_id": pl.String})
    fresh = scores.filter(half="held_out")
    assert fresh["gen_hierarchical"].median() == best["gen_hierarchical"]
    winner = hiersweep.load_runs(found["winner"], tmp_path / "runs")
    assert winner["run_id"].to_list() == fresh["run_id"].to_list() and set(winner["status"]) == {"finished"}
    assert {"confirmation.png", "history.svg"} <= {
        file.name for file in (tmp_path / "report/figures").iterdir()
    }


def test_a_quick_pareto_search_has_one_objective_per_task(tmp_path):
    path = search_file(tmp_path, tasks=["question", "tense"], objective="pareto", confirm={"candidates": 1})
    found = search(path, tmp_path / "store", quick=True)
    assert len(found.candidates) == 4
    for (_, _, _, values, *_), candidate in zip(mirrored(tmp_path / "store"), found.candidates, strict=True):
        assert values == [candidate.standing.gen["question"], candidate.standing.gen["tense"]]
    page = write_search_report(found, summarize_search(found), tmp_path / "report").read_text()
    assert "its figures mean nothing" in page and "too few seeds for a 95% interval" in page
    assert "tense: median hierarchical score" in (tmp_path / "report/figures/trade_off_0_1.svg").read_text()


def test_a_users_text_stays_text(undisturbed, tmp_path):
    text = '</script><img src=x onerror="alert(1)">\nseeds: 99 # $title'
    planner = Planner(replace(undisturbed.found.planner.search, name=text, description=text))
    found = replace(undisturbed.found, planner=planner)
    assert (
        "<img src=x"
        not in write_search_report(found, summarize_search(found), tmp_path, figures=False).read_text()
    )
    winner = hiersweep.plan(tmp_path / "winner.yaml")
    assert text in winner.description
    assert [run.id for run in winner.runs] == [score.run_id for score in found.confirmations[0].scores]
    assert json.loads((tmp_path / "search.json").read_text())["name"] == text


def test_the_list_and_bad_input(tmp_path):
    listed = json_command("search", "--list", cwd=tmp_path)["searches"]
    assert {"hierarchical", "hierarchical_small"} <= {row["name"] for row in listed}
    assert "Did you mean 'hierarchical'?" in command("search", "hierarchicl", cwd=tmp_path, status=2).stderr
    (tmp_path / "file").touch()
    assert "--out" in command("search", "hierarchical", "--out", "file", cwd=tmp_path, status=2).stderr
    assert not (tmp_path / "runs").exists()


def test_the_page_fits_downloads_and_is_restored(undisturbed, visit, tmp_path):
    page = visit(
        write_search_report(undisturbed.found, summarize_search(undisturbed.found), tmp_path, figures=False)
    )
    assert "began with the main auxiliary" in page.locator("#worked").inner_text()
    assert "whole gen sentences" in page.locator("#opening").inner_text()
    assert {"confirmation", "history"} <= check_page(page, visit)


def test_optuna_dashboard_finds_the_trials(undisturbed):
    app = wsgi(optuna.storages.RDBStorage(undisturbed.found.study.url))

    def get(path):
        request = {"PATH_INFO": path}
        setup_testing_defaults(request)
        return json.loads(b"".join(app(request, lambda *response: None)))

    [study] = get("/api/studies")["study_summaries"]
    assert study["study_name"] == undisturbed.found.study.name
    trials = get(f"/api/studies/{study['study_id']}")["trials"]
    for trial, candidate in zip(trials, undisturbed.found.candidates, strict=True):
        assert trial["values"] == [candidate.standing.worst] and trial["state"].lower() == candidate.state
        params = {each["name"]: each["param_external_value"] for each in trial["params"]}
        assert params == {name: str(value) for name, value in candidate.point.items()}
