import codecs
import csv
import json
import re
from xml.etree import ElementTree

import polars as pl
import pytest

from hiersweep.orchestrator.analysis.conditions import Conditions
from hiersweep.orchestrator.analysis.results import SweepResults
from hiersweep.orchestrator.common.errors import InputError
from hiersweep.orchestrator.report.examples import mark_differences, sample_curves, sample_runs
from hiersweep.orchestrator.report.writing import figure_spec, write_report
from hiersweep.orchestrator.results.table_files import read_table
from tests.orchestrator.analysis.made_up import HOSTILE, KINDS, grid, sweep, with_status

FILES = {
    "runs.parquet",
    "runs.csv",
    "summary.csv",
    "summary.tex",
    "summary.md",
    "table.tex",
    "statistics.json",
    "index.html",
    "methods.md",
    ".hiersweep-written",
}


def strict_json(path):
    return json.loads(path.read_text(), parse_constant=pytest.fail)


def test_every_file_and_format_is_written(hostile_report):
    assert {path.name for path in hostile_report.iterdir()} == FILES | {"figures"}
    for suffix, start in (
        ("png", b"\x89PNG"),
        ("svg", b"<svg"),
        ("pdf", b"%PDF"),
        ("vl.json", b"{"),
        ("csv", b""),
    ):
        for name in ("by_condition", "curves_dev_exact"):
            assert (hostile_report / "figures" / f"{name}.{suffix}").read_bytes().startswith(start)
    assert strict_json(hostile_report / "statistics.json")["runs"]["failed"] == 1


def test_an_exported_figure_has_a_point_per_run_and_its_text_as_text(hostile_report):
    svg = ElementTree.parse(hostile_report / "figures" / "by_condition.svg").getroot()
    assert {*HOSTILE, "7 of 8 runs finished."} <= set(svg.itertext())
    assert [len(g) for g in svg.iter() if "mark-symbol role-mark" in g.get("class", "")] == [7, 7]


@pytest.mark.parametrize("name", ["runs.csv", "summary.csv"])
def test_no_cell_is_a_formula(hostile_report, name):
    with (hostile_report / name).open(newline="") as file:
        cells = {cell for row in csv.reader(file) for cell in row}
    assert "'=1+1" in cells
    assert not any(cell.startswith(("=", "+", "@")) for cell in cells)


def test_guarded_cells_read_back(hostile_report):
    assert (
        read_table(hostile_report / "runs.csv", ["task"]).runs["task"].unique(maintain_order=True).to_list()
        == HOSTILE
    )


def test_a_csv_file_that_is_not_ascii_tells_a_spreadsheet_so_and_reads_back(tmp_path):
    write_report(sweep("s", grid(label=["a → b", "c"]), 1), tmp_path, figures=False)
    assert (tmp_path / "runs.csv").read_bytes().startswith(codecs.BOM_UTF8 + b"run_id,")
    assert (tmp_path / "summary.csv").read_bytes().startswith(b"planned,")
    assert read_table(tmp_path / "runs.csv", ["label"]).runs["label"].to_list() == ["a → b", "c"]


def test_latex_text_stays_text(hostile_report):
    text = (hostile_report / "summary.tex").read_text()
    escaped = r"\textbackslash{}input\{x\} 5\% \$a\_b\$ \& {[}c{]}(d) \textbar{} \#"
    assert text.count(escaped) == 2  # the caption and a row
    assert escaped.replace(r"\_", r"\_\allowbreak{}") in (hostile_report / "table.tex").read_text()
    assert not re.search(r"[<>]|\\input|(?<!\\)[$#_]", text)


def test_markdown_text_stays_text(hostile_report):
    text = (hostile_report / "summary.md").read_text()
    assert r"| \\input{x} 5% \$a_b\$ &amp; \[c\](d) \| # |" in text
    assert "<" not in text


def test_a_sweep_with_nothing_finished_says_so(tmp_path):
    results = with_status(KINDS["few_shot"](1), ["missing"] * 147)
    results.runs = results.runs.drop(pl.selectors.starts_with("gen_", "test_"))
    results.correlate = ["shots"]
    page = write_report(results, tmp_path)
    assert "No run has finished" in page.read_text()
    assert {path.name for path in tmp_path.iterdir()} == FILES
    assert "too few runs" in strict_json(tmp_path / "statistics.json")["correlations"][0]["undefined"]


def test_the_opening_says_what_is_missing(tmp_path):
    results = with_status(sweep("s", [{}], 9, quick=True), ["missing", "missing", "diverged"])
    text = write_report(results, tmp_path, figures=False).read_text()
    for words in ("6 of 9", "no result yet for 2 runs", "1 run diverged", "These are quick runs"):
        assert words in text


@pytest.mark.parametrize(
    ("settings", "taught"),
    [
        ({"withhold": "strict", "shots": 0}, False),
        ({"withhold": "differing_auxiliaries"}, True),
        ({"shots": 5}, True),
        ({"deciding_share": 0.01}, True),
        ({"evidence": "hierarchical"}, True),
    ],
)
def test_the_page_says_that_training_fits_two_rules_only_where_it_does(tmp_path, settings, taught):
    text = write_report(sweep("s", [settings], 2), tmp_path, figures=False).read_text()
    assert ("<i>taught</i>" in text) == taught
    assert ("The training sentences fit two rules" in text) != taught


@pytest.mark.parametrize("metric", ["test_exact", "gen_exact", "gen_log_odds"])
def test_one_run_with_one_metric_is_enough(tmp_path, metric):
    (tmp_path / "in.csv").write_text(f"condition,{metric}\na,0.25\n")
    write_report(read_table(tmp_path / "in.csv", ["condition"]), tmp_path)
    assert pl.read_csv(tmp_path / "summary.csv")[f"{metric}_median"].to_list() == [0.25]
    assert "mark-symbol role-mark" in (tmp_path / "figures" / "by_condition.svg").read_text()


def test_a_very_large_report_exports_its_main_figure_with_every_run(tmp_path, monkeypatch):
    monkeypatch.setattr("hiersweep.orchestrator.report.figures.choosing.DENSE", 5)
    page = write_report(sweep("s", grid(cell=["gru", "lstm"]), 3), tmp_path)
    assert {path.stem for path in tmp_path.glob("figures/*.svg")} == {"by_condition"}
    assert "this figure has no file" in page.read_text()
    svg = ElementTree.parse(tmp_path / "figures" / "by_condition.svg").getroot()
    assert next(len(g) for g in svg.iter() if "mark-symbol role-mark" in g.get("class", "")) == 6


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="cannot be written"):
        write_report(SweepResults("", "", pl.DataFrame(), []), tmp_path / "taken")


def test_samples_take_as_many_runs_from_each_condition():
    runs = pl.DataFrame({"run_id": list("abcdefghi"), "_condition": [0, 0, 0, 1, 1, 1, 2, 2, 2]})
    assert sample_runs(runs, 7) == list("adgbeh")
    assert sample_runs(runs, 2) == list("ag")


def test_thinned_curves_keep_their_ends_and_say_so():
    results = sweep("s", grid(cell=["gru", "lstm"]), 110)
    steps = pl.DataFrame({"step": range(1, 101), "dev_exact": 0.5})
    results.curves = lambda ids: pl.DataFrame({"run_id": ids}).join(steps, how="cross")
    curves, note = sample_curves(Conditions(results))
    assert curves.group_by("run_id").agg(pl.col("step").max())["step"].to_list() == [100] * 200
    assert "200 of the 220 runs" in note
    assert "One evaluation in 2" in note


@pytest.mark.parametrize(("hierarchical", "drawn"), [(0.5, "gen_hierarchical"), (None, "gen_exact")])
def test_gen_exact_is_drawn_over_training_where_it_is_the_only_gen_score(hierarchical, drawn):
    results = sweep("s", [{}], 2)
    steps = pl.DataFrame({"step": [1, 2], "gen_hierarchical": hierarchical, "gen_exact": 0.25})
    results.curves = lambda ids: pl.DataFrame({"run_id": ids}).join(steps, how="cross")
    assert f"{drawn}_median" in figure_spec(results, f"curves_{drawn}")
    other = "gen_exact" if hierarchical else "gen_hierarchical"
    with pytest.raises(InputError, match="has no figure"):
        figure_spec(results, f"curves_{other}")


def test_differing_words_are_marked():
    target, output = mark_differences("does the yak swim ?", "do the yak swim swim ?")
    assert [[piece for piece in side[1::2] if piece] for side in (target, output)] == [
        ["does"],
        ["do", "swim"],
    ]
    assert " ".join(output).split() == ["do", "the", "yak", "swim", "swim", "?"]
