import importlib
import shlex
import shutil
import subprocess
import sys

import polars as pl
import pytest

import hiersweep
from hiersweep.orchestrator.cli.planning import plan_from_flags
from hiersweep.orchestrator.results.tables import runs_frame
from hiersweep.sweeps import published
from tests.helpers import IN_PROCESS, ROOT, sweep_file

RUNS = pl.read_csv(ROOT / "results" / "runs.csv", infer_schema=False)


def test_the_pages_tables_come_from_the_recorded_runs():
    done = subprocess.run(
        [sys.executable, "results/compare.py", "--check"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("command", RUNS["command"].unique(maintain_order=True))
def test_a_recorded_command_plans_its_rows(command, monkeypatch):
    """So no seed was drawn again, and no change since has made the rows stale.

    A command may be half-finished, and some of its runs may stand under an earlier command.
    """
    monkeypatch.chdir(ROOT)
    _, _, sweep, *words = shlex.split(command)
    flags = {"--set": [], "--where": [], "--seeds": [], "--cohort": []}
    for flag, value in zip(words[::2], words[1::2], strict=True):
        flags[flag].append(value)
    seeds = int(flags["--seeds"][0]) if flags["--seeds"] else None
    plan = plan_from_flags(sweep, flags["--set"], flags["--where"], seeds, quick=False)
    assert set(RUNS.filter(command=command)["run_id"]) <= {run.id for run in plan.runs}


def test_no_run_is_recorded_twice():
    assert RUNS["run_id"].is_unique().all()


def test_every_recorded_run_names_its_commit():
    assert RUNS["commit"].str.contains("^[0-9a-f]{40}").fill_null(False).all()


def test_the_recorded_curves_give_their_runs_steps_and_dev_accuracy():
    curves = pl.read_csv(ROOT / "results" / "curves.csv", schema_overrides={"run_id": pl.String})
    dev, keeps_last = (
        pl.col("dev_exact"),
        pl.col("run_id").is_in(RUNS.filter(keep="last")["run_id"].to_list()),
    )
    kept = pl.when(keeps_last.first()).then(dev.sort_by("step").last()).otherwise(dev.max())
    ends = curves.group_by("run_id").agg(steps=pl.max("step"), dev_exact=kept).sort("run_id")
    runs = RUNS.join(ends, on="run_id", how="semi").select(ends.columns).cast(dict(ends.schema))
    assert len(ends) and ends.equals(runs.sort("run_id"))
    assert not curves.select("run_id", "step").is_duplicated().any()


@pytest.fixture
def script(monkeypatch):
    """Imports a script of results/ by its name."""
    monkeypatch.syspath_prepend(ROOT / "results")
    return importlib.import_module


def made_up(sweep, seeds, gen):
    """Gives a finished row for each run of a sweep, with `gen` for its scores on the gen set."""
    return runs_frame(hiersweep.plan(sweep, seeds=seeds), {}).with_columns(
        status=pl.lit("finished"),
        sweep=pl.lit(sweep),
        command=pl.lit(f"hiersweep sweep {sweep}"),
        **dict.fromkeys(("gen_hierarchical", "gen_first_word", "gen_exact"), gen),
        test_exact=0.9,
    )


@pytest.fixture
def findings_with(script, tmp_path):
    """Reads the recorded tables, with these rows in place of those of their sweeps and ids."""

    def read(rows, without=()):
        others = RUNS.filter(
            ~pl.col("run_id").is_in(rows["run_id"].to_list()),
            ~pl.col("sweep").is_in([*rows["sweep"].unique(), *without]),
        )
        pl.concat([others, rows.cast(pl.String)], how="diagonal").write_csv(tmp_path / "runs.csv")
        for name in ("curves.csv", "passives.csv"):
            shutil.copy(ROOT / "results" / name, tmp_path)
        return script("findings").Findings(tmp_path)

    return read


def test_li_et_als_criterion_pools_the_heads_and_waits_for_six_runs(script, findings_with):
    rows = made_up("li2025", 3, gen=pl.when(layers=1).then(0.01).when(layers=2).then(0.8).otherwise(0.5))
    rejecting = {
        n: rows.with_columns(
            gen_hierarchical=pl.when(pl.col("layers") <= n, l2_penalty=0)
            .then(1)
            .otherwise("gen_hierarchical")
        )
        for n in (1, 2)
    }
    altered = rows.head(1).with_columns(
        run_id=pl.lit("other"), command=pl.lit("hiersweep sweep li2025 --set a=1")
    )
    for table, expected in [
        (
            pl.concat([rows[1:], altered]),
            ("53 of 54", "8 inside, 0 outside, 1 with too few runs", "incomplete"),
        ),
        (rejecting[1], ("54 of 54", "8 inside, 1 outside", "met")),
        (rejecting[2][:-1], ("53 of 54", "6 inside, 2 outside, 1 with too few runs", "**missed**")),
    ]:
        findings = findings_with(table)
        check = script("criteria").li(findings)
        assert (check.runs, check.ours, check.outcome) == expected
    assert "| 0 | **1.000 in 6 runs, outside**; theirs 0.40 (band 0.00 to 0.56) |" in script("blocks").li(
        findings
    )


def test_the_criteria_on_shots_read_the_first_seed_of_a_whole_grid(script, findings_with):
    criteria = script("criteria")
    shots = pl.col("shots")
    gen = pl.when(seed=1).then(0.5).when(task="tense").then(0.2 - shots / 10_000).otherwise(shots / 1000)
    rows = made_up("few_shot", 2, gen)
    findings = findings_with(rows)
    # Seven equal scores have an interval of ±2.447 × 0.5 / 7, for the outcome that was not seen.
    assert [(check.runs, check.ours, check.outcome) for check in criteria.few_shot(findings)[:5]] == [
        ("49 of 49", "+1.00, p < 0.0001", "met"),
        ("7 of 7", "1.000 (0.825 to 1.000), which holds it only because it is widened", "met"),
        ("49 of 49", "−1.00, p < 0.0001", "**missed**"),
        ("7 of 7", "0.100 (0.000 to 0.275)", "**missed**"),
        ("49 of 49", "ρ with shots: +1.00, p < 0.0001; 1.00 at 1,000 in 7 runs", "no criterion"),
    ]
    assert "| 2021: tense's partial credit at 1,000 shots | 7 of 7 |" in script("blocks").misses(findings)

    partial = findings_with(rows.filter((shots < 1000) | (pl.col("side_tasks") == "")))
    assert [check.outcome for check in criteria.few_shot(partial)[:4]] == ["incomplete"] * 4
    assert "| 1,000 | 0.91 | 0.75 (2 runs) in 1 of 7 conditions |" in script("blocks").shots(partial)


def test_mccoy_et_als_criterion_needs_every_verdict_and_allows_four_to_differ(script, findings_with):
    sweeps = script("findings").MCCOY_SWEEPS
    planned = pl.concat(made_up(sweep, 6, gen=0.5) for sweep in sweeps).unique("run_id", maintain_order=True)
    parts = []
    for settings, theirs in zip(published.published_conditions(), published.mccoy2020(), strict=True):
        gen, test = (spread.median for spread in theirs.metrics.values())
        runs = planned.filter(**settings)
        parts.append(runs.with_columns(gen_hierarchical=gen, gen_first_word=gen, test_exact=test))
    rows = pl.concat(parts)

    def judged(table):
        check = script("criteria").mccoy(findings_with(table, without=sweeps))
        return check.runs, check.ours, check.outcome

    def failing(conditions):
        accurate = (pl.col("test_exact") > 0.9) & (pl.col("encoder") == "tree")
        chosen = accurate & (accurate.cum_sum() <= 6 * conditions)
        return rows.with_columns(test_exact=pl.when(chosen).then(0.0).otherwise("test_exact"))

    one_short = "both verdicts in 41 of 42; 0 of the 82 verdicts differ"
    assert judged(rows[1:]) == ("251 of 252", one_short, "incomplete")
    assert judged(failing(4)) == (
        "252 of 252",
        "both verdicts in 42 of 42; 4 of the 84 verdicts differ",
        "met",
    )
    assert judged(failing(5))[2] == "**missed**"
    diverged = pl.concat([rows[:6].with_columns(status=pl.lit("diverged")), rows[6:]])
    assert judged(diverged) == ("252 of 252", one_short, "**missed**")
    assert "| 0 (6 more diverged) |" in script("blocks").models(findings_with(diverged, without=sweeps))


def test_only_a_figure_whose_runs_changed_is_drawn_again(script, findings_with):
    rows = RUNS.filter(sweep="learning_rate").reverse()
    stale_figures = script("draw").stale_figures
    figures = ROOT / "docs" / "figures"
    assert stale_figures(findings_with(rows), figures) == []
    assert stale_figures(findings_with(rows[1:]), figures) == [figures / "learning_rate.png"]


def test_the_released_scorer_reads_only_the_copula(script):
    outputs = [
        "my yak isn't amused .",
        "the newt is amused .",
        "my yak isn't admired .",
        "my yak are amused .",
        "yak .",
    ]
    predictions = pl.DataFrame({"prediction": outputs}).with_columns(
        run_id=pl.lit("a"), split=pl.lit("gen"), target=pl.lit(outputs[0])
    )
    assert script("passives").passive_scores(predictions).row(0) == ("a", 0.6, 0.4)


def test_a_passive_run_is_scored_once_even_if_it_is_recorded_already(script, tmp_path):
    path = sweep_file(tmp_path, seeds=2)
    store = tmp_path / "store"
    hiersweep.run(path, store=store, options=IN_PROCESS, set={"grammar": "mulligan2021", "task": "passive"})

    def scored():
        script("collect").collect(
            str(path), ["grammar=mulligan2021", "task=passive"], store=str(store), out=tmp_path
        )
        return pl.read_csv(tmp_path / "passives.csv", infer_schema=False)

    first = scored()
    assert len(first) == 2 and first["gen_released_scorer"].count() == 2
    assert scored().equals(first)
    (tmp_path / "passives.csv").unlink()
    assert scored().equals(first)
