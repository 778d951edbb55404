"""What is too big to show for every run: a fair sample of learning curves and example outputs."""

import json
import math
from difflib import SequenceMatcher

import numpy as np
import polars as pl

from hiersweep.orchestrator.analysis.conditions import FINISHED, Conditions
from hiersweep.orchestrator.analysis.results import Row
from hiersweep.orchestrator.store.results import COMPLETE

MOST_CURVES = 200
MOST_CURVE_POINTS = 12_000
MOST_RUNS_WITH_EXAMPLES = 100
EXAMPLES = {"gen": 5, "test": 2}
# Where it was tracked, generalization over time is what the sweep was run for, so it comes first.
CURVES = {
    "gen_hierarchical": "Generalization",
    "gen_exact": "Whole gen sentences",
    "dev_exact": "Dev accuracy",
    "dev_loss": "Dev loss",
    "train_loss": "Training loss",
    "extra_loss": "The model's own loss",
}
"""The measures that are drawn over training, with the titles of their figures."""


def _evenly_spaced(length: int, most: int) -> np.ndarray:
    """Gives at most so many positions in a sequence of this length, from its first to its last."""
    return np.unique(np.linspace(0, length - 1, min(length, most)).round().astype(int))


def sample_runs(runs: pl.DataFrame, most: int) -> list[str]:
    """Picks the first runs of every condition, as many of each as fit. The scores play no part in the choice."""
    ranked = runs.select("run_id", "_condition", turn=pl.int_range(pl.len()).over("_condition"))
    ranked = ranked.sort("turn", "_condition")
    if ranked.height <= most:
        return ranked["run_id"].to_list()
    turns = max(1, ranked["turn"][most])
    chosen = ranked.filter(pl.col("turn") < turns)["run_id"]
    return chosen.gather(_evenly_spaced(len(chosen), most)).to_list()


def sample_curves(conditions: Conditions) -> tuple[pl.DataFrame, str]:
    """Loads learning curves, and gives a sentence on what was left out."""
    trained = conditions.runs.filter(pl.col("status").is_in(COMPLETE))
    if conditions.results.curves is None or trained.is_empty():
        return pl.DataFrame(), ""
    chosen = sample_runs(trained, MOST_CURVES)
    curves = conditions.results.curves(chosen)
    if curves.is_empty():
        return pl.DataFrame(), ""
    values = [pl.col(name).cast(pl.Float64) for name in CURVES if name in curves.columns]
    curves = curves.select("run_id", "step", *(pl.when(v.is_finite()).then(v) for v in values))
    if {"gen_exact", "gen_hierarchical"} <= set(curves.columns):
        # gen_exact is drawn where it is the only gen score, as in a task without rules.
        stands_alone = curves["gen_exact"].is_not_null() & curves["gen_hierarchical"].is_null()
        if not stands_alone.any():
            curves = curves.drop("gen_exact")
    note = ""
    if len(chosen) < trained.height:
        note = f" A sample of {len(chosen):,} of the {trained.height:,} runs: the first of each condition."
    stride = math.ceil(curves.height / MOST_CURVE_POINTS)
    if stride > 1:
        position = pl.int_range(pl.len()).over("run_id")
        length = pl.len().over("run_id")
        curves = curves.sort("run_id", "step").filter((position % stride == 0) | (position == length - 1))
        note += f" One evaluation in {stride} is drawn, and the last."
    return curves, note


def curve_bands(curves: pl.DataFrame) -> pl.DataFrame:
    """Gives each condition's quartiles by step. They end where most runs have, since the rest are no fair sample."""
    parts = {"q1": 0.25, "median": 0.5, "q3": 0.75}
    bands = curves.group_by("_condition", "step").agg(
        pl.len(),
        *(
            pl.col(m).quantile(q, "linear").alias(f"{m}_{part}")
            for m in CURVES
            if m in curves.columns
            for part, q in parts.items()
        ),
    )
    return (
        bands.filter(2 * pl.col("len") >= pl.max("len").over("_condition"))
        .drop("len")
        .sort("_condition", "step")
    )


def mark_differences(target: str, output: str) -> tuple[list[str], list[str]]:
    """Cuts each sentence into pieces that alternate: words that the other shares, and words that it does not."""
    sentences = target.split(), output.split()
    pieces: tuple[list[str], list[str]] = ([], [])
    ends = [0, 0]
    for *starts, size in SequenceMatcher(None, *sentences, autojunk=False).get_matching_blocks():
        for side, (words, start) in enumerate(zip(sentences, starts, strict=True)):
            pieces[side].extend([" ".join(words[ends[side] : start]), " ".join(words[start : start + size])])
            ends[side] = start + size
    return ["", *pieces[0]], ["", *pieces[1]]


def _preference(row: Row) -> str:
    """Says which sentence of a pair a model gave the higher probability."""
    if row["prediction"] is None:
        return "neither: the pair is left out"
    if not row["prediction"]:
        return "neither: a tie"
    which = "the good one" if row["prediction"] == row["target"] else "the bad one"
    return which if row.get("log_odds") is None else f"{which} (log odds {row['log_odds']:+z.2f})"


def _lines(row: Row, form: str) -> dict[str, list[str]]:
    """Gives the lines that show one example, by their titles, each in pieces as `mark_differences` cuts them."""
    if form == "sentences":
        good, bad = mark_differences(row["target"] or "", row.get("rival") or "")
        return {"good": good, "bad": bad, "prefers": [_preference(row)]}
    target, output = mark_differences(row["target"] or "", row["prediction"] or "")
    return {
        "input": [row["source"]],
        "label" if form == "classification" else "target": target,
        "output": output,
    }


def _splits(predictions: pl.DataFrame, form: str) -> dict[str, int]:
    """Gives the splits to show, and how many examples of each. A test sentence has no output in `sentences`."""
    of_gen = [split for split in predictions["split"].unique(maintain_order=True) if split.startswith("gen")]
    gen = "gen" if "gen" in of_gen or not of_gen else of_gen[0]
    if form == "sentences":
        return {gen: EXAMPLES["gen"]}
    return {gen: EXAMPLES["gen"], "test": EXAMPLES["test"]}


def sample_examples(conditions: Conditions) -> dict[str, str]:
    """Gives, by run id, JSON rows of a split's name and an example's lines.

    The sentences are evenly spaced through each split, so runs on the same data show the same ones.
    """
    if conditions.results.predictions is None:
        return {}
    runs = conditions.runs.filter(FINISHED)
    forms = dict(runs.select("run_id", "form").iter_rows()) if "form" in runs.columns else {}
    found = {}
    for run_id in sample_runs(runs, MOST_RUNS_WITH_EXAMPLES):
        predictions = conditions.results.predictions(run_id)
        form = forms.get(run_id) or "transformation"
        rows = []
        for split, most in _splits(predictions, form).items():
            positions = (predictions["split"] == split).arg_true()
            chosen = predictions[positions.gather(_evenly_spaced(len(positions), most))]
            rows += [[split, _lines(row, form)] for row in chosen.iter_rows(named=True)]
        if rows:
            found[run_id] = json.dumps(rows)
    return found
