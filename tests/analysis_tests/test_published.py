from dataclasses import astuple

import numpy as np
import polars as pl
import pytest
from pytest import approx

from orchestrator.analysis.published import difference_interval, verdict
from orchestrator.analysis.report import statistics
from orchestrator.analysis.results import Results
from orchestrator.analysis.summary import summarize
from orchestrator.analysis.table import read_table
from sweeps.published import SETTINGS, Spread, mccoy2020, published_conditions
from tests.analysis_tests.authors import BY, authors_runs
from tests.analysis_tests.made_up import grid, results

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
    groups = authors_runs(conformance).partition_by(SETTINGS, as_dict=True)
    assert len(groups) == len(mccoy2020())
    for condition in mccoy2020():
        runs = groups[tuple(condition.settings[name] for name in SETTINGS)]
        assert condition.draft == (runs["version"][0] == "draft")
        for metric, spread in condition.metrics.items():
            assert astuple(spread) == approx(astuple(spread_of(runs[metric].to_numpy())))


def test_the_authors_runs_never_differ_from_themselves(conformance):
    rows = statistics(Results("", "", authors_runs(conformance), list(SETTINGS)))["published"]
    assert len(rows) == 84
    assert all(row["difference"] == approx(0) and row["inside_range"] == 100 for row in rows)
    assert sorted(row["verdict"] for row in rows) == ["agrees"] * 79 + ["too few runs"] * 5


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
    ("interval", "expected"),
    [
        ((-0.15, 0.15), "agrees"),
        ((0.05, 0.1), "agrees"),
        ((0.01, 0.16), "differs"),
        ((-0.5, -0.2), "differs"),
        ((0.0, 0.3), "too few runs"),
        ((-0.2, 0.1), "too few runs"),
    ],
)
def test_verdicts(interval, expected):
    assert verdict(interval) == expected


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
    assert {row["label"] for row in rows} == {"hidden_size 256"}


@pytest.mark.parametrize(
    ("attention", "sizes", "expected"),
    [
        ("location", [60, 90, 120], [(0.62, None), (-0.56, None)]),
        ("location", [32, 90, 120], [(0.62, "published for 60 to 357"), (-0.56, "published for 60 to 357")]),
        ("none", [60, 90, 120], [(None, None)] * 2),
    ],
)
def test_published_correlations_appear_only_where_they_apply(attention, sizes, expected):
    conditions = grid(attention=[attention], hidden_size=sizes)
    found = statistics(results(conditions, [[0.5]] * 3, ["hidden_size"], correlate=["hidden_size"]))
    assert [(row["published"], row["caveat"]) for row in found["correlations"]] == expected
