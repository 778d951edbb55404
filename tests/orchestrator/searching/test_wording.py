"""A search's page says what was found, and no more."""

from itertools import combinations
from xml.etree import ElementTree

import polars as pl
import pytest

import hiersweep
from hiersweep.orchestrator.searching.labels import joined_labels
from tests.helpers import CLASSIFIER, PLAIN
from tests.orchestrator.searching.helpers import search_file

ONE_SEED = {"seeds": 1, "prune": None, "confirm": {"candidates": 3, "seeds": 1}}


def first_sentences(visit, tmp_path):
    page = visit(tmp_path / "report" / "index.html")
    return page.locator("main p:visible").first.inner_text(), page.locator("main").inner_text()


def test_a_taught_winner_is_never_called_hierarchical(hs, tmp_path):
    sections = {"space": {"deciding_share": [0, 0.5]}, "seeds": 1, "prune": None}
    path = search_file(tmp_path, CLASSIFIER, confirm={"candidates": 1, "seeds": 6}, **sections)
    found = hs("search", path, "--out", "report", "--no-figures", *PLAIN)
    best = found.confirmed
    assert best["settings"] == {"deciding_share": 0.5} and best["interval"][0] > 0.5
    assert best["verdict"] == "taught"
    assert dict(pl.read_csv("report/trials.csv")["deciding_share", "taught"].rows()) == {0: False, 0.5: True}
    page = (tmp_path / "report/index.html").read_text()
    assert "The best candidate was taught the rule" in page and "fit two rules" not in page
    assert "tiny: taught" in (tmp_path / "report/winner.yaml").read_text()


@pytest.mark.parametrize(
    ("setting", "untaught", "taught"),
    [
        ("shots", 0, 5),
        ("evidence", "ambiguous", "hierarchical"),
        ("withhold", "strict", "differing_auxiliaries"),
    ],
)
def test_deciding_examples_teach_however_they_got_into_training(hs, tmp_path, setting, untaught, taught):
    base = {"grammar": "mulligan2021", "max_steps": 1, "eval_every": 1}
    path = search_file(tmp_path, base, space={setting: [untaught, taught]}, **ONE_SEED)
    found = hs("search", path, "--no-figures", *PLAIN)
    assert {each["settings"][setting]: each["taught"] for each in found.trials} == {
        untaught: False,
        taught: True,
    }


def test_a_hierarchical_side_task_does_not_teach_the_target(hs, tmp_path):
    path = search_file(
        tmp_path, {"max_steps": 1}, space={"side_tasks": [[], ["tense:hierarchical"]]}, **ONE_SEED
    )
    assert [each["taught"] for each in hs("search", path, "--no-figures", *PLAIN).trials] == [False, False]


@pytest.mark.parametrize("minimum", [0, 0.9])
def test_the_page_begins_by_saying_that_nothing_learned(hs, tmp_path, visit, minimum):
    path = search_file(tmp_path, budget=2, min_test_exact=minimum, **ONE_SEED)
    hs("search", path, "--out", "report", "--no-figures", *PLAIN)
    assert first_sentences(visit, tmp_path)[0].startswith("No candidate learned the task")


def test_a_tie_is_named_and_its_labels_do_not_overlap(hs, tmp_path):
    path = search_file(
        tmp_path, {"max_steps": 0}, budget=3, tasks=["question", "tense"], metric="gen_exact", **ONE_SEED
    )
    assert hs("search", path, "--out", "report", *PLAIN).tied == [0, 1, 2]
    assert (
        "The best 3 candidates (0, 1 and 2) were tied at 0.000"
        in (tmp_path / "report/index.html").read_text()
    )
    assert "run's hierarchical score is the share" in (tmp_path / "report/index.html").read_text()
    drawn = ElementTree.parse(tmp_path / "report/figures/trade_off_0_1.svg")
    [labels] = [node for node in drawn.iter() if node.get("class", "").startswith("mark-text role-mark")]
    assert [label.text for label in labels] == ["0, 1, 2"]


def test_every_point_keeps_its_number_and_no_two_labels_touch():
    places = {number: (9.0 * (number % 7) ** 2, 11.0 * (number % 3) ** 3) for number in range(30)}
    labels = joined_labels(places)
    assert sorted(int(number) for text in labels.values() for number in text.split(", ")) == list(places)
    assert len(labels) > 3
    for first, second in combinations(labels, 2):
        half_widths = 3 * (
            len(labels[first]) + len(labels[second])
        )  # A digit is about 6 pixels wide and 11 high.
        across, up = (abs(a - b) for a, b in zip(places[first], places[second], strict=True))
        assert across > half_widths or up > 11


def test_a_quick_page_gives_the_sizes_that_were_trained(hs, tmp_path, visit):
    space = {"hidden_size": [640, 768], "cell": ["gru", "lstm"]}
    path = search_file(tmp_path, {"train_size": 54_321, "max_steps": 7777}, space=space)
    found = hs("search", path, "--quick", "--out", "report", "--no-figures", *PLAIN)
    _, text = first_sentences(visit, tmp_path)
    assert not [size for size in ("640", "768", "54321", "54,321", "7777", "7,777") if size in text]
    stored = hiersweep.load_runs(found.winner)
    rows = dict(line.split("\t") for line in text.splitlines() if line.count("\t") == 1)
    for name in ("train_size", "max_steps"):
        assert rows[name].replace(",", "") == str(stored[name][0])
