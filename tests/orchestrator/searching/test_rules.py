"""Sampling, ranking and intervals, on made-up scores."""

from dataclasses import replace

import numpy as np
import pytest

from hiersweep.orchestrator.searching.candidates import Candidate, Standing, front, leaders
from hiersweep.orchestrator.searching.confirmation import Confirmation, worst_interval
from hiersweep.orchestrator.searching.halves import Score
from hiersweep.orchestrator.searching.halving import Halving
from hiersweep.orchestrator.searching.importances import importances
from hiersweep.orchestrator.searching.loop import Findings
from hiersweep.orchestrator.searching.proposals import Proposals
from hiersweep.orchestrator.store.store import Store
from tests.orchestrator.searching.helpers import planner_of, search_file

TASKS = ("question", "tense")
ONE_SEED = {"seeds": 1, "prune": None}


@pytest.fixture
def rules(tmp_path):
    path = search_file(tmp_path, tasks=TASKS, min_test_exact=0.9, confirm={"candidates": 3}, **ONE_SEED)
    return planner_of(path).search


def score(task, seed, gen, test=1.0):
    return Score("id", task, seed, "finished", test, {"gen_hierarchical": gen})


def scores(question, tense, test=1.0):
    return [
        score(task, seed, gen, test)
        for task, values in zip(TASKS, (question, tense), strict=True)
        for seed, gen in enumerate(values)
    ]


def candidates(rules, *figures):
    found = [Candidate(number, {}) for number in range(len(figures))]
    for candidate, (question, tense, *test) in zip(found, figures, strict=True):
        candidate.add_round(scores([question], [tense], *test), rules)
    return found


def sampled(folder, count, figure=lambda point: (0.5, 0.5), **sections):
    planner = planner_of(search_file(folder, tasks=TASKS, budget=count, **ONE_SEED, **sections))
    halving = Halving(planner.search, Proposals(planner, Store(folder / "store")).propose)
    while halving.pending:
        question, tense, *test = figure(halving.pending[0].candidate.point)
        halving.record(scores([question], [tense], *test))
    return Findings(planner, None, halving.candidates)


def halved(rules, figure, **changes):
    """The candidates after a search on one task, where `figure` gives scores by candidate and seed."""
    rules = replace(rules, tasks=("question",), seeds=9, first_seeds=1, keep=0.33, **changes)
    halving = Halving(rules, lambda earlier: {"number": len(earlier)})
    while halving.pending:
        assert len(halving.pending) <= rules.batch
        candidate, seeds = halving.pending[0]
        halving.record([score("question", seed, *figure(candidate.number, seed)) for seed in seeds])
    return halving.candidates


def test_the_objective_is_the_worst_tasks_median(rules):
    assert Standing.of(scores([0.1, 0.9, 0.8], [1.0, 0.3, 0.2]), rules).worst == 0.3


def test_diverged_seeds_count_against_a_candidate(rules):
    standing = Standing.of(
        scores([1.0], [1.0]) + [Score("id", "tense", s, "diverged") for s in (1, 2)], rules
    )
    assert standing.worst == 0 and not standing.learned


def test_a_model_that_learned_nothing_cannot_win_at_chance(rules):
    field = candidates(rules, (0.5, 0.5, 0.02), (0.1, 0.0), (0.3, 0.0), (0.3, 0.0))
    assert [candidate.number for candidate in leaders(field, rules)] == [2, 3, 1]


def test_the_best_third_of_each_round_gets_three_times_the_seeds(rules):
    field = halved(rules, lambda number, seed: (1 - number / 100,), budget=37, finalists=1)
    assert [candidate.seeds for candidate in field] == [9] * 3 + [3] * 9 + [1] * 25


def test_a_lucky_first_seed_is_found_out_in_the_next_round(rules):
    def figure(number, seed):
        if number == 0:
            return (1.0 if seed == 0 else 0.0,)
        return (0.9 - number / 100,)

    field = halved(rules, figure, budget=27, finalists=1)
    assert (field[0].seeds, field[0].state) == (3, "pruned") and field[1].state == "complete"


def test_a_small_search_still_gets_its_finalists_but_none_that_did_not_learn(rules):
    field = halved(rules, lambda number, seed: (1 - number / 10, 0.0 if number < 2 else 1.0), budget=6)
    assert [candidate.seeds for candidate in field] == [1, 1, 9, 9, 9, 1]


def test_a_pareto_search_confirms_specialists(rules):
    field = candidates(rules, (0.5, 0.5), (0.4, 0.4), (0.9, 0.0), (0.1, 0.8))
    assert [c.number for c in front(field)] == [0, 2, 3]
    assert [c.number for c in leaders(field, replace(rules, objective="pareto"))] == [0, 3, 2, 1]
    assert [c.number for c in leaders(field, rules)] == [0, 1, 3, 2]


@pytest.mark.parametrize(("seeds", "tasks"), [(6, 1), (7, 2), (9, 2), (20, 3)])
def test_the_interval_covers_the_worst_median_even_for_two_clusters(seeds, tasks):
    draws = np.random.default_rng(0).beta(0.3, 0.3, (4000, tasks, seeds))
    intervals = [worst_interval(samples, sequential=False) for samples in draws]
    assert np.mean([low <= 0.5 <= high for low, high in intervals]) >= 0.95


@pytest.mark.parametrize(
    ("tense", "test", "verdict", "interval"),
    [
        ([0.6, 0.7, 0.7, 0.7, 0.7, 0.7, 0.8], 1.0, "hierarchical", (0.6, 0.8)),
        ([0.4, 0.7, 0.7, 0.7, 0.7, 0.7, 0.95], 1.0, "undecided", (0.4, 0.9)),
        ([0.1] * 7, 1.0, "not hierarchical", (0.1, 0.1)),
        ([0.9] * 7, 0.5, "did not learn", (0.9, 0.9)),
        ([0.9] * 6, 1.0, "undecided", None),
    ],
)
def test_verdicts(rules, tense, test, verdict, interval):
    own = scores([0.9] * len(tense), tense, test)
    confirmation = Confirmation(replace(rules, fresh_seeds=len(tense)), Candidate(0, {}), own)
    assert (confirmation.verdict, confirmation.interval("gen_hierarchical")) == (verdict, interval)


def confirmed(rules, draw, limit=60):
    confirmation = Confirmation(replace(rules, tasks=("question",), fresh_seeds=limit), Candidate(0, {}))
    while confirmation.next_seeds:
        confirmation.scores += [score("question", seed, draw(seed)) for seed in confirmation.next_seeds]
    return confirmation


def test_fresh_seeds_are_added_until_the_verdict_is_clear_or_the_limit_is_reached(rules):
    clear = confirmed(rules, lambda seed: 0.9)
    assert (clear.verdict, clear.seeds) == ("hierarchical", 8)
    slower = confirmed(rules, lambda seed: 0.9 if seed % 8 == 0 else 0.1)
    assert slower.verdict == "not hierarchical" and 8 < slower.seeds < 60
    never = confirmed(rules, lambda seed: seed % 2)
    assert (never.verdict, never.seeds) == ("undecided", 60)


def test_looking_again_and_again_gives_no_more_false_verdicts_than_it_may(rules):
    rng = np.random.default_rng(0)
    verdicts = [confirmed(rules, lambda seed: rng.beta(0.3, 0.3)).verdict for _ in range(600)]
    assert verdicts.count("undecided") >= 0.95 * len(verdicts)


def test_a_finite_space_ends_after_each_distinct_run_that_makes_sense(tmp_path):
    space = {
        "cell": ["gru", "tree"],
        "attention": ["none", "content"],
        "dropout": {"from": 0, "to": 0.35, "step": 0.1},
    }
    found = sampled(tmp_path, 100, space=space)
    applied = [tuple(found.planner.applied(candidate.point).values()) for candidate in found.candidates]
    sequential = [
        ("gru", attention, dropout) for attention in ("content", "none") for dropout in (0, 0.1, 0.2, 0.3)
    ]
    assert sorted(applied) == [*sequential, ("tree",)]


def test_lists_nulls_and_booleans_can_be_choices(tmp_path):
    space = {"side_tasks": [[], ["passive:linear"]], "clip_norm": [None, 1], "brackets": [False, True]}
    found = sampled(tmp_path, 100, space=space, base={"grammar": "mulligan2021"})
    runs = [found.planner.runs(candidate.point, [0])[0].settings for candidate in found.candidates]
    assert len(runs) == 8
    assert {(tuple(run["side_tasks"]), run["clip_norm"]) for run in runs} == {
        (side, clip) for side in ((), ("passive:linear",)) for clip in (None, 1.0)
    }


@pytest.mark.parametrize("objective", ["worst_task", "pareto"])
def test_tpe_climbs_to_the_constraint_and_the_importances_say_by_what(tmp_path, objective):
    def figure(point):
        share = point["hidden_size"] / 1000
        return share, share, 1.0 if share <= 0.5 else 1.3 - share

    space = {"hidden_size": {"from": 1, "to": 1000}, "dropout": {"from": 0, "to": 0.9}}
    found = sampled(tmp_path, 50, figure, space=space, objective=objective, min_test_exact=0.9)
    assert 350 < np.median([candidate.point["hidden_size"] for candidate in found.candidates[25:]]) < 650
    assert 450 < leaders(found.candidates, found.planner.search)[0].point["hidden_size"] <= 500
    shares = importances(found)
    assert shares["hidden_size"] > shares["dropout"] and sum(shares.values()) == pytest.approx(1)


def test_equal_scores_give_no_importances(tmp_path):
    assert importances(sampled(tmp_path, 10)) == {}


def test_the_sampler_finds_the_better_space_and_keeps_to_each_ones_ranges(tmp_path):
    space = [
        {"cell": "gru", "hidden_size": {"from": 1, "to": 100}},
        {"cell": "lstm", "hidden_size": {"from": 101, "to": 200}, "dropout": [0, 0.1]},
    ]
    found = sampled(
        tmp_path, 40, lambda point: (0.9, 0.9) if point["cell"] == "lstm" else (0.1, 0.1), space=space
    )
    points = [candidate.point for candidate in found.candidates]
    assert all((p["cell"] == "lstm") == (p["hidden_size"] > 100) == ("dropout" in p) for p in points)
    assert sum(point["cell"] == "lstm" for point in points[20:]) >= 15
    shares = importances(found)
    assert shares["cell"] > shares["dropout"]


def test_a_number_and_a_choice_that_always_go_together_are_equally_important(tmp_path):
    attention = {32: "none", 64: "location", 80: "content"}
    space = [
        {
            "hidden_size": {"from": 32, "to": 80, "step": 16},
            "attention": list(attention.values()),
            "min_slots": 30,
        },
        {"hidden_size": [32, 48], "cell": "transformer"},
    ]
    planner = planner_of(search_file(tmp_path, tasks=TASKS, space=space, **ONE_SEED))
    sizes = [32, 64, 80] * 12
    field = candidates(planner.search, *[(size / 100 + n / 1000,) * 2 for n, size in enumerate(sizes)])
    for candidate, size in zip(field, sizes, strict=True):
        candidate.point = {"hidden_size": size, "attention": attention[size], "min_slots": 30}
    assert importances(Findings(planner, None, field)) == pytest.approx(
        {"hidden_size": 0.5, "attention": 0.5}
    )
