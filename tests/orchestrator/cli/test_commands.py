"""The commands, as a user runs them."""

import json
import runpy
from functools import partial

import polars as pl
import pytest
import typer
from typer.testing import CliRunner

import hiersweep
from hiersweep.models import backends
from hiersweep.orchestrator.cli.evaluate import evaluate
from tests.helpers import IN_PROCESS, PLAIN, ROOT, command, json_command, sweep_file

CHECKPOINTS = [
    "question_GRU_GRU_location_0.001_256_0",
    "question_SRN_SRN_content_0.001_256_0",
    "question_Tree_Tree_none_0.001_256_0",
    "tense_GRU_GRU_none_0.001_256_0",
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("commands")
    base = {"max_steps": 200, "eval_every": 100, "attention": "content"}
    sweep = sweep_file(
        folder, base=base, grid={"hidden_size": [8, 12, 16]}, analysis={"correlate": ["hidden_size"]}
    )
    hiersweep.run(sweep, folder / "runs", IN_PROCESS)
    return folder


def test_a_sweep_prints_its_results_on_stdout_and_its_messages_on_stderr(folder):
    done = command("sweep", "tiny.yaml", *PLAIN, cwd=folder)
    assert "medians" in done.stdout and "Spearman, hidden_size with test_exact" in done.stdout
    assert done.stderr.splitlines() == [
        "tiny: 3 runs, 3 in the store, 0 to train",
        f"The store is {folder / 'runs'}.",
        "Trained 0, reused 3, failed 0.",
    ]


def test_status_counts_what_is_missing(folder):
    found = json_command("status", "tiny.yaml", "--seeds", 2, cwd=folder)
    assert [found[key] for key in ("planned", "finished", "running", "failed", "missing")] == [6, 3, 0, 0, 3]
    header, row = (line.split() for line in command("status", cwd=folder).stdout.splitlines())
    others = dict.fromkeys(("diverged", "abandoned", "running", "failed", "missing"), "0")
    assert dict(zip(header, row, strict=True)) == {"sweep": "tiny", "planned": "3", "finished": "3"} | others


def test_the_report_has_a_row_for_each_planned_run(folder):
    done = command(
        "report", "tiny.yaml", "--seeds", 2, "--out", "out", "--no-mlflow", "--no-figures", cwd=folder
    )
    assert done.stdout == f"Report: {folder / 'out' / 'index.html'}\n"
    runs, summary = (
        pl.read_parquet(folder / "out" / "runs.parquet"),
        pl.read_csv(folder / "out" / "summary.csv"),
    )
    assert runs["status"].to_list() == ["finished", "missing"] * 3
    assert summary["gen_hierarchical_median"].to_list() == runs["gen_hierarchical"].drop_nulls().to_list()
    again = ["--table", "out/runs.csv", "--by", "hidden_size", "--no-figures"]
    command("report", *again, "--out", "again", cwd=folder)
    assert pl.read_csv(folder / "again" / "summary.csv").equals(summary)
    assert "would overwrite" in command("report", *again, "--out", "out", cwd=folder, status=2).stderr


def test_evaluating_a_run_on_its_own_data_gives_its_stored_metrics(folder):
    sizes = [
        f"--set={name}_size={size}"
        for name, size in zip(["train", "dev", "test", "gen"], [200, 10, 20, 20], strict=True)
    ]
    described = json_command("data", *sizes, "--out", "data/own", cwd=folder)
    assert described["train_is_ambiguous"] and described["gen_decides"] and len(described["files"]) == 4
    row = hiersweep.load_runs(folder / "tiny.yaml", folder / "runs").row(-1, named=True)
    metrics = json_command("evaluate", row["run_id"], "--data", "data/own", "--out", "p.tsv", cwd=folder)
    scores = {name: value for name, value in metrics.items() if name != "notes"}
    assert scores == {name: row[name] for name in scores} and "gen_first_word" in scores
    stored = hiersweep.load_predictions(folder / "tiny.yaml", folder / "runs", [row["run_id"]])
    assert pl.read_csv(folder / "p.tsv", separator="\t")["prediction"].equals(stored["prediction"])
    assert json_command("evaluate", "p.tsv", "--data", "data/own", cwd=folder) == metrics
    assert (
        "no finished run" in command("evaluate", "0" * 16, "--data", "data/own", cwd=folder, status=2).stderr
    )


@pytest.mark.parametrize("name", CHECKPOINTS)
@pytest.mark.parametrize("backend", ["native", "torch"])
def test_the_authors_checkpoints_give_their_predictions_and_metrics(
    conformance, tmp_path, monkeypatch, name, backend
):
    if backend == "torch":
        monkeypatch.setattr(backends, "library", lambda: None)
    elif not backends.library():
        pytest.skip("needs an installation with a C compiler")
    monkeypatch.chdir(tmp_path)
    (app := typer.Typer()).command()(evaluate)
    folder, data = conformance / "checkpoints", conformance / "data" / name.split("_")[0]
    arguments = ["--data", data, "--vocabulary", folder / "index.txt", "--limit", 500, "--out", "p.tsv"]
    done = CliRunner().invoke(app, [*map(str, [folder / name, *arguments]), "--json"], catch_exceptions=False)
    metrics = json.loads(done.stdout)
    ours, theirs = (
        path.read_text().splitlines() for path in (tmp_path / "p.tsv", folder / f"{name}.predictions.tsv")
    )
    differing = sum(a != b for a, b in zip(ours, theirs, strict=True))
    assert differing <= 5
    published = json.loads((folder / f"{name}.metrics.json").read_text())
    assert {key: metrics[key] for key in published} == pytest.approx(published, abs=1e-6 + differing / 90)


def test_the_manuals_python_program_runs(tmp_path, capsys, monkeypatch):
    program = (ROOT / "docs" / "python.md").read_text().split("```python\n")[1].split("```")[0]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        hiersweep, "run", partial(hiersweep.run, options=hiersweep.Options(ray=False, mlflow=False))
    )
    names = {}
    exec(program, names)
    assert names["runs"]["status"].to_list() == ["finished"] * 6
    assert "lstm" in capsys.readouterr().out


def test_the_analysis_example_prints_its_tables(folder, capsys, monkeypatch):
    monkeypatch.setattr("sys.argv", ["analysis.py", str(folder / "tiny.yaml"), str(folder / "runs")])
    runpy.run_path(str(ROOT / "examples" / "analysis.py"), run_name="__main__")
    printed = capsys.readouterr().out
    assert "gen_hierarchical" in printed and "source_words" in printed


def test_an_extensions_source_is_in_the_id_and_its_faults_have_a_line(tmp_path):
    cell = tmp_path / "cell.py"
    cell.write_text((ROOT / "examples" / "minimal_gru.py").read_text())
    sweep = sweep_file(tmp_path, base={"cell": "minimal_gru"}, extensions=["cell.py"])
    first = hiersweep.plan(sweep).runs[0].id
    cell.write_text(cell.read_text() + "# changed\n")
    assert hiersweep.plan(sweep).runs[0].id != first
    with pytest.raises(hiersweep.InputError, match="cell cannot be 'minimal_gru'"):
        hiersweep.plan("demo", set={"cell": "minimal_gru"})
    cell.write_text("\n1 / 0\n")
    with pytest.raises(hiersweep.InputError, match=r"cell\.py, line 2: ZeroDivisionError"):
        hiersweep.plan(sweep)
