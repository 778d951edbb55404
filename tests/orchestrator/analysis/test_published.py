from dataclasses import astuple

import numpy as np
import polars as pl
import pytest
from pytest import approx

import hiersweep
from hiersweep.orchestrator.analysis.all_statistics import all_statistics
from hiersweep.orchestrator.analysis.conditions import Conditions
from hiersweep.orchestrator.analysis.published.verdicts import band, difference_interval, verdict
from hiersweep.orchestrator.analysis.results import SweepResults
from hiersweep.orchestrator.analysis.summary import by_condition, summarize
from hiersweep.orchestrator.config.settings import cell_value
from hiersweep.orchestrator.report.sweep_page import sweep_page
from hiersweep.orchestrator.report.writing import write_report
from hiersweep.orchestrator.results.table_files import read_table
from hiersweep.sweeps.published import LI_GRID, SETTINGS, Spread, mccoy2020, published_conditions
from results.authors import BY, authors_runs
from tests.helpers import ROOT
from tests.orchestrator.analysis.made_up import KINDS, grid, results, statistics

PART = "our runs, from 60 to {}, cover only part of the published 60 to 357"
NO_ATTENTION = {"attention": "none"}  # published: median 0.01, quartiles 0.0075 and 0.03


def spread_of(values):
    ordered = np.sort(values)
    q1, median, q3 = np.quantile(ordered, [0.25, 0.5, 0.75])
    return Spread(ordered[0], q1, ordered[37], median, ordered[62], q3, ordered[-1])


def compared(condition, scores, **fields):
    return statistics(results([condition], [scores], [], **fields))["published"]


def test_the_authors_runs_give_the_authors_summary(conformance):
    folder = conformance / "published"
    expected = pl.read_csv(folder / "mccoy2020_summary.csv").sort(BY)
    found = summarize(read_table(folder / "mccoy2020_runs.csv", BY)).select(expected.columns).sort(BY)
    assert found.rows() == expected.rows()


def test_the_shipped_table_follows_from_the_authors_runs(conformance):
    groups = authors_runs(conformance / "published").partition_by(SETTINGS, as_dict=True)
    assert len(groups) == len(mccoy2020())
    for condition in mccoy2020():
        runs = groups[tuple(condition.settings[name] for name in SETTINGS)]
        assert condition.draft == (runs["version"][0] == "draft")
        for metric, spread in condition.metrics.items():
            assert astuple(spread) == approx(astuple(spread_of(runs[metric].to_numpy())))


def test_the_authors_runs_never_differ_from_themselves(conformance):
    rows = statistics(SweepResults("", "", authors_runs(conformance / "published"), list(SETTINGS)))[
        "published"
    ]
    assert len(rows) == 84
    assert all(row["difference"] == approx(0) and row["inside_range"] == 100 for row in rows)
    assert sorted(row["verdict"] for row in rows) == ["agrees"] * 84


def test_the_published_gen_scores_that_no_gen_set_allows_are_marked(conformance):
    """No output is both the hierarchical and the linear one, so the two shares cannot add up to more than 1."""
    runs = authors_runs(conformance / "published")
    conditions = Conditions(SweepResults("", "", runs, list(SETTINGS)))
    both = pl.col("gen_exact") + pl.col("gen_agree_recent") > 1.01
    impossible = conditions.runs.filter(both, evidence="ambiguous")["_condition"]
    [row] = [row for row in all_statistics(conditions)["published"] if row["doubtful"]]
    assert impossible.to_list() == [row["condition"]] * 98 and row["metric"] == "gen_main_verb"


@pytest.mark.parametrize("auxiliaries", [True, False])
def test_the_page_says_which_published_figure_is_doubtful(tmp_path, auxiliaries):
    condition = {"task": "tense", "side_tasks": "question:hierarchical", "auxiliaries": auxiliaries}
    runs = results([NO_ATTENTION | condition], [[0.9] * 6], [])
    page = write_report(runs, tmp_path, figures=False).read_text()
    assert ("(doubtful)" in page) == ("measured on questions" in page) == auxiliaries


@pytest.mark.parametrize("auxiliaries", [True, False])
def test_no_figure_draws_a_doubtful_published_score(auxiliaries):
    condition = {"task": "tense", "side_tasks": "question:hierarchical", "auxiliaries": auxiliaries}
    conditions = Conditions(results([NO_ATTENTION | condition], [[0.9] * 6], []))
    drawn = sweep_page(conditions, by_condition(conditions), all_statistics(conditions)).datasets
    marked = set(drawn["published_marks"]["shown_on"])
    assert "test_exact" in marked
    assert ("gen" in marked) == ("error_means" in drawn) == (not auxiliaries)
    assert ("measured on questions" in str(drawn["published_errors"]["note"][0])) == auxiliaries


def test_each_of_the_42_conditions_finds_itself():
    conditions = [{"attention": None} | condition for condition in published_conditions()]
    rows = statistics(results(conditions, [[0.5]] * 42, list(SETTINGS)))["published"]
    assert [row["published_median"] for row in rows] == [
        s.median for c in mccoy2020() for s in c.metrics.values()
    ]
    assert sum(row["draft"] for row in rows) == 2 * 10


@pytest.mark.parametrize("n", [6, 9, 30])
def test_the_interval_covers_even_when_seeds_are_bimodal(n):
    rng = np.random.default_rng(n)
    intervals = [
        difference_interval(rng.beta(0.1, 0.1, n), spread_of(rng.beta(0.1, 0.1, 100))) for _ in range(1000)
    ]
    assert np.mean([low <= 0 <= high for low, high in intervals]) >= 0.95


def test_the_interval_by_hand():
    spread = Spread(0, 0.2, 0.3, 0.35, 0.4, 0.6, 1)
    assert difference_interval(np.array([0.5, 0.6, 0.7, 0.7, 0.8, 0.9]), spread) == approx((0.095, 0.605))
    assert difference_interval(np.arange(1, 11) / 10, spread) == approx((0.2 - 0.405, 0.9 - 0.295))


@pytest.mark.parametrize(
    ("metric", "runs", "most_agreeing"), [("gen", 6, 0.09), ("test_exact", 6, 0.12), ("test_exact", 20, 0.06)]
)
def test_the_verdicts_two_error_rates(conformance, metric, runs, most_agreeing):
    """As docs/analysis.md states them, by the bands that are shipped."""
    groups = authors_runs(conformance / "published").partition_by(SETTINGS, as_dict=True)
    names = [
        next(m for m in c.metrics if (m == "test_exact") == (metric == "test_exact")) for c in mccoy2020()
    ]
    values = np.array(
        [groups[tuple(c.settings[n] for n in SETTINGS)][m] for c, m in zip(mccoy2020(), names, strict=True)]
    )
    medians = np.median(values[:, np.random.default_rng(0).integers(100, size=(300, runs))], axis=2)
    bands = [band(c.bands[m], runs) for c, m in zip(mccoy2020(), names, strict=True)]
    agree = np.array(
        [[np.mean([verdict(m, each) == "agrees" for m in own]) for own in medians.tolist()] for each in bands]
    )
    truth = np.median(values, axis=1)
    assert agree.diagonal().mean() >= 0.985 and agree.diagonal().min() >= 0.95
    assert agree[abs(truth - truth[:, None]) >= 0.0499].mean() <= most_agreeing


@pytest.mark.parametrize(
    ("scores", "expected", "inside"),
    [([0.02] * 6, "agrees", 6), ([0.02] * 5, "too few runs", 5), ([0.9] * 6, "differs", 0)],
)
def test_a_verdict_needs_six_runs(scores, expected, inside):
    row = compared(NO_ATTENTION, scores)[0]
    assert (row["verdict"], row["inside_range"], row["published_median"]) == (expected, inside, 0.01)


@pytest.mark.parametrize(
    ("change", "fields", "caveat"),
    [
        ({}, {"quick": True}, "quick runs"),
        ({}, {"protocol": lambda row: False}, "altered protocol"),
        ({"hidden_size": 64}, {"protocol": lambda row: True}, "altered protocol"),
        ({"dropout": 0.0}, {}, "altered protocol"),
        ({"keep": "last"}, {}, "altered protocol"),
        ({"layers": 2}, {}, "altered protocol"),
        ({"objective": "language_model"}, {}, "altered protocol"),
        ({"recurrent_layers": 2}, {}, "altered protocol"),  # in a table that an earlier release wrote
        ({"clip_norm": 1.0}, {}, "altered protocol"),
        ({"patience": None}, {}, "altered protocol"),
        ({"max_steps": 40_000, "steps": 40_000}, {}, "altered protocol"),
    ],
)
def test_quick_or_altered_runs_get_no_verdict(change, fields, caveat):
    rows = compared(NO_ATTENTION | change, [0.02] * 6, **fields)
    assert [(row["verdict"], row["low"], row["caveat"]) for row in rows] == [(None, None, caveat)] * 2


def test_other_conditions_and_mixtures_are_not_compared():
    assert compared({"grammar": "mulligan2021"}, [0.5]) == []
    assert statistics(results(grid(attention=["none", "content"]), [[0.5]] * 2, []))["published"] == []
    rows = statistics(results(grid(hidden_size=[64, 256]), [[0.5]] * 2, ["hidden_size"]))["published"]
    assert {row["label"] for row in rows} == {"hidden size 256"}


@pytest.mark.parametrize(
    ("attention", "sizes", "expected"),
    [
        ("location", [60, 150, 210, 270, 357], [(0.62, None), (-0.56, None)]),
        ("location", [60, 90, 120], [(0.62, PART.format(120)), (-0.56, PART.format(120))]),
        ("location", [60, 90, 357], [(0.62, PART.format(357)), (-0.56, PART.format(357))]),
        ("location", [32, 90, 120], [(0.62, "published for 60 to 357"), (-0.56, "published for 60 to 357")]),
        ("none", [60, 90, 120], [(None, None)] * 2),
    ],
)
def test_published_correlations_appear_only_where_they_apply(attention, sizes, expected):
    conditions = grid(attention=[attention], hidden_size=sizes)
    found = statistics(results(conditions, [[0.5]] * len(sizes), ["hidden_size"], correlate=["hidden_size"]))
    assert [(row["published"], row["caveat"]) for row in found["correlations"]] == expected


def test_the_grid_tables_and_the_kinds_of_error_stand_beside_ours():
    found = statistics(KINDS["grid"](1))
    grid_rows = {row["label"]: row["published_median"] for row in found["published_grid"]}
    assert len(grid_rows) == 63 and grid_rows["gru · location attention · hidden size 2048"] == 0.97
    assert grid_rows["srn · no attention · hidden size 512"] is None
    errors = {(row["label"], row["metric"]): row["published_mean"] for row in found["published_errors"]}
    assert errors["gru · location attention · hidden size 256", "gen_dnp2"] == 0.327


@pytest.mark.parametrize(("form", "rows"), [("classification", 0), ("transformation", 2), (None, 2)])
def test_only_a_transformation_is_one_of_mccoy_et_als_conditions(form, rows):
    assert len(compared({"form": form}, [0.5] * 6)) == rows


def bracket_runs(conformance, **changed):
    """Li et al.'s own scores, as runs with the settings of the bundled sweep."""
    theirs = pl.read_csv(conformance / "published" / "li2025_runs.csv").partition_by(
        "layers", "heads", "weight_decay", as_dict=True
    )
    planned = hiersweep.plan("li2025", seeds=1).runs
    settings = [{name: cell_value(run.settings, name) for name in run.settings} | changed for run in planned]
    scores = [theirs[tuple(each[name] for name in LI_GRID)]["gen_accuracy"] for each in settings]
    return results(settings, scores, list(LI_GRID))


def test_li_et_als_runs_agree_with_themselves_in_every_condition_of_the_bundled_sweep(conformance):
    found = statistics(bracket_runs(conformance))
    rows = found["published_li"]
    assert [(row["verdict"], row["inside_range"]) for row in rows] == [("agrees", 15)] * 18
    assert [row["difference"] for row in rows] == approx([0] * 18) and found["published"] == []
    assert sorted({round(row["published_pooled_median"], 2) for row in rows}) == approx(
        [0, 0.23, 0.34, 0.40, 0.70, 0.71, 0.80, 0.88]
    )


def test_the_page_has_li_et_als_table_and_marks(conformance):
    conditions = Conditions(bracket_runs(conformance))
    page = sweep_page(conditions, by_condition(conditions), all_statistics(conditions))
    assert page.datasets["published_li"]["outcome"].to_list() == ["agrees"] * 18
    assert set(page.datasets["published_marks"]["_state"]) == {"Li et al. (2025)"}
    assert "Li et al. (2025) published results for 18" in str(page.opening)


@pytest.mark.parametrize("changed", [{"max_steps": 50_000}, {"norm": "post"}, {"adam_beta2": 0.95}])
def test_brackets_under_another_protocol_get_no_verdict(conformance, changed):
    rows = statistics(bracket_runs(conformance, **changed))["published_li"]
    assert {(row["verdict"], row["caveat"]) for row in rows} == {(None, "altered protocol")}


def test_the_derived_tables_follow_from_the_authors_runs(conformance, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "results")
    import derive_published

    shipped = derive_published.TABLES
    monkeypatch.setattr(derive_published, "TABLES", tmp_path)
    derive_published.write_tables(conformance / "published")
    assert {p.name: p.read_text() for p in tmp_path.iterdir()} == {
        p.name: p.read_text() for p in shipped.iterdir()
    }
