"""The tables of a sweep's page. Each function adds its rows to `data` and returns their blocks."""

from dataclasses import replace

import polars as pl

from orchestrator.analysis.charts import METRIC
from orchestrator.analysis.conditions import Conditions
from orchestrator.analysis.examples import sample_examples
from orchestrator.analysis.opening import fixed_settings
from orchestrator.analysis.page import Block, Column, Table, Text
from orchestrator.analysis.published import lacking
from orchestrator.analysis.results import Row

Data = dict[str, pl.DataFrame]

CONDITION = Column("condition", "_label")
INTERVAL = Column("95% interval", ("low", "high"), "signed_range")
NOTES = [Column("published", "paper"), Column("note", "note")]
STAR = " *\u00a0Includes runs that did not learn the task."


def _table(data: Data, name: str, rows: list[Row], columns: list[Column], caption: str) -> list[Block]:
    """Nothing when there are no rows. Text columns that are empty throughout are left out."""
    if not rows:
        return []
    kept = [{k: v for k, v in row.items() if not isinstance(v, dict | list)} for row in map(_annotated, rows)]
    data[name] = table = pl.DataFrame(kept, infer_schema_length=None)
    shown = [c for c in columns if c.format != "text" or table[str(c.keys)].count()]
    starred = any(column.flag and table[column.flag].sum() for column in shown)
    return [Table(name, shown, caption + STAR * starred)]


def _annotated(row: Row) -> Row:
    row = dict(row)
    figure = row.pop("published", None)
    if isinstance(figure, float):
        figure = format(figure, ".2f" if row.get("shots") == 0 else "+.2f").replace("-", "−")
    notes = [
        row.get("undefined")
        and ("" if row["undefined"].startswith("no interval") else "undefined: ") + row["undefined"],
        row.get("caveat") and f"not comparable: {row['caveat']}",
        row.get("pooled_over") and f"pooled over {', '.join(row['pooled_over'])}",
    ]
    among = row.get("among") if row.get("held") else None
    return row | {"paper": figure, "note": "; ".join(filter(None, notes)) or None, "among": among}


def summary(data: Data) -> list[Block]:
    if not data["conditions"]["finished"].gt(1).any():
        return []
    columns = [
        CONDITION,
        Column("finished", ("finished", "planned"), "ratio"),
        Column("learned", "learned", "count"),
        Column("median", f"{METRIC}_median", "number", flag="runs_below_half_test"),
        Column("95% interval", (f"{METRIC}_ci_low", f"{METRIC}_ci_high"), "range"),
        Column("quartiles", (f"{METRIC}_q1", f"{METRIC}_q3"), "range"),
        Column("mean", f"{METRIC}_mean", "number"),
        Column("hierarchical", ("hierarchical_runs", "hierarchical_of"), "ratio"),
        Column("its 95% interval", ("hierarchical_share_low", "hierarchical_share_high"), "range"),
    ]
    caption = (
        f"{METRIC} over all finished runs, with a bootstrap interval of the median. Hierarchical: the "
        "learned runs with gen_hierarchical above 0.5, and the Wilson interval of that share."
    )
    if data["conditions"]["finished"].is_between(2, 5).any():
        caption += " With fewer than six runs, a bootstrap interval is too narrow."
    starred = data["conditions"]["runs_below_half_test"].sum() > 0
    return [Table("conditions", columns, caption + STAR * starred)]


def gen_sets(conditions: Conditions) -> list[Block]:
    measures = {"main": conditions.headline} if conditions.runs["gen"].count() else {}
    columns = [CONDITION]
    for name, metric in (measures | conditions.gen_set_scores).items():
        exact = "gen_exact" if metric in measures.values() else f"gen_{name}_exact"
        columns += [
            Column(m, f"{m}_median", "number")
            for m in dict.fromkeys((metric, exact))
            if m in conditions.measures
        ]
    caption = "The median of each gen set's headline metric, and of its whole-sentence accuracy."
    return [Table("conditions", columns, caption)] * bool(conditions.gen_set_scores)


def published(data: Data, conditions: Conditions, rows: list[Row]) -> list[Block]:
    if absent := lacking(conditions):
        return [Text(f"Nothing is compared, because the table has no column for {', '.join(absent)}.")]
    columns = [
        Column("condition", "label"),
        Column("ours", "median", "number", flag="unlearned"),
        Column("quartiles", ("q1", "q3"), "range"),
        Column("published", "published_median", "number"),
        Column("quartiles", ("published_q1", "published_q3"), "range"),
        Column("in their range", ("inside_range", "n"), "ratio"),
        replace(INTERVAL, title="ours − theirs"),
        Column("verdict", "outcome", "badge"),
    ]
    caption = (
        "Medians beside those of McCoy, Frank and Linzen (2020), who ran 100 seeds each. The 95% interval "
        "of ours minus theirs holds for any distribution and needs six runs. Agrees: it lies within ±0.15. "
        "Differs: it excludes 0 and reaches past that margin."
    )
    if any(row["draft"] for row in rows):
        caption += " Draft: the figures come from a draft of the authors' website."
    shown = [
        row
        | {"_condition": row["condition"], "label": row["label"] + " (draft)" * row["draft"]}
        | {"outcome": row["verdict"] or f"none: {row['caveat']}"}
        for row in rows
    ]
    headline = [row for row in shown if row["metric"] != "test_exact"]
    test = [row for row in shown if row["metric"] == "test_exact"]
    named = " or ".join(dict.fromkeys(row["metric"] for row in headline))
    return [
        *_table(data, "published", headline, columns, f"Generalization ({named}). {caption}"),
        *_table(data, "published_test", test, columns, "The same for test_exact."),
    ]


def correlations(data: Data, statistics: Row) -> list[Block]:
    start = [Column("among", "among"), Column("setting", "setting"), Column("metric", "metric")]
    start.append(Column("runs", "n", "count", flag="unlearned"))
    spearman = [*start, Column("ρ", "rho", "signed"), INTERVAL, Column("p", "p", "p"), *NOTES]
    ratio = [
        *start,
        Column("χ²(1)", "chi2", "number"),
        Column("p", "p", "p"),
        Column("p (F test)", "p_f", "p"),
    ]
    return [
        *_table(
            data,
            "correlations",
            statistics["correlations"],
            spearman,
            "Spearman correlations over all finished runs, whatever the pickers show. The p-values are "
            "two-sided and uncorrected.",
        ),
        *_table(
            data,
            "likelihood_ratios",
            statistics["likelihood_ratio_tests"],
            [*ratio, NOTES[1]],
            "Does the setting predict the metric beyond test_exact? A likelihood-ratio test of nested linear "
            "models. With few runs, trust the F test.",
        ),
    ]


def pairwise(data: Data, tests: Row) -> list[Block]:
    if tests["undefined"]:
        return [Text(f"Pairwise tests are undefined: {tests['undefined']}.")] * (
            data["conditions"].height > 1
        )
    columns = [
        Column("A", "a"),
        Column("B", "b"),
        Column("P(A > B)", "p_a_greater", "number", flag="unlearned"),
        Column("p", "p", "p"),
        Column("p (Holm)", "p_holm", "p"),
        NOTES[1],
    ]
    rows = [
        row | {"_condition": row["condition_a"], "_other_condition": row["condition_b"]}
        for row in tests["pairs"]
    ]
    caption = (
        f"Mann-Whitney tests on {tests['metric']}. P(A > B) is the chance that a run of A beats a run of B, "
        f"a tie counting half. Holm's correction is over {tests['family']}, whatever the pickers show."
    )
    return _table(data, "pairs", rows, columns, caption)


def multitask(data: Data, statistics: Row) -> list[Block]:
    blocks = []
    for kind, other in (
        ("multitask", "its single-task baseline"),
        ("hierarchical", "its twin with linear side tasks"),
    ):
        rows = [
            row | {"_condition": row["condition"]} for row in statistics["advantages"] if row["kind"] == kind
        ]
        columns = [Column("condition", "a"), Column("metric", "metric")]
        columns += [Column(f"{kind} advantage", "difference", "signed", flag="unlearned"), INTERVAL, *NOTES]
        caption = f"The {kind} advantage is a condition's mean minus that of {other}, with Welch's interval."
        if any(row["published"] is not None for row in rows):
            caption += " Published: Mulligan, Frank and Linzen (2021)."
        blocks += _table(data, f"{kind}_advantages", rows, columns, caption)
    return blocks


def few_shot(data: Data, rows: list[Row]) -> list[Block]:
    columns = [
        Column("among", "among"),
        Column("metric", "metric"),
        Column("shots", "shots", "count"),
        Column("seen", "shots_seen_mean", "count"),
        Column("runs", "n_a", "count"),
        Column("mean", "mean", "number", flag="unlearned"),
        Column("gain", "difference", "signed"),
        INTERVAL,
        *NOTES,
    ]
    caption = (
        "The gain over 0 shots, averaged over the side-task conditions. Seen: the mean number of shots met "
        "in training. Mulligan, Frank and Linzen (2021) give the mean at 0 shots, and the gain elsewhere."
    )
    return _table(data, "few_shot_gains", rows, columns, caption)


def runs(data: Data, conditions: Conditions) -> list[Block]:
    examples = sample_examples(conditions)
    columns = [CONDITION, Column("seed", "_seed")][: 1 + bool(data["runs"]["_seed"].count())]
    columns += [Column("outcome", "_state", "badge"), Column(METRIC, METRIC, "number", flag="_unlearned")]
    columns += [Column("test_exact", "test_exact", "number")]
    columns += [Column("steps", "steps", "count")] * ("steps" in conditions.measures) + [
        Column("run", "run_id")
    ]
    caption = "Click a heading to sort."
    if examples:
        outputs = pl.col("run_id").replace_strict(examples, default=None, return_dtype=pl.String)
        data["runs"] = data["runs"].with_columns(_examples=outputs)
        caption += (
            " Example outputs are evenly spaced through the gen and test sets; differing words are marked."
        )
        if len(examples) < (finished := data["conditions"]["finished"].sum()):
            caption += f" They are here for a sample of {len(examples):,} of the {finished:,} finished runs."
    return [Table("runs", columns, caption, "_examples" if examples else None)]


def unfinished(data: Data, conditions: Conditions) -> list[Block]:
    counts = ("planned", "finished", "missing", "diverged", "failed")
    short = (
        data["conditions"]
        .filter(pl.col("finished") < pl.col("planned"))
        .select("_condition", "_label", *counts)
    )
    columns = [CONDITION, *(Column(name, name, "count") for name in counts)]
    blocks = _table(data, "unfinished", short.to_dicts(), columns, "Conditions that lack some of their runs.")
    if "error" in conditions.runs.columns:
        cause = pl.col("error").cast(pl.String).str.strip_chars().str.split("\n").list.last().str.head(300)
        causes = conditions.runs.select(cause).drop_nulls().group_by("error", maintain_order=True).len()
        columns = [Column("runs", "len", "count"), Column("error", "error")]
        blocks += _table(data, "errors", causes.to_dicts(), columns, "The last line of each error.")
    return blocks


def settings(conditions: Conditions) -> list[Block]:
    fixed = fixed_settings(conditions)
    return [Text(" · ".join(f"{name} = {value}" for name, value in fixed.items()))] if fixed else []
