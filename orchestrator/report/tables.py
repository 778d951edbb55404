"""The tables of a sweep's page. Each function adds its rows to `data` and returns their blocks."""

import polars as pl

from hiersweep.orchestrator.analysis.conditions import Conditions
from hiersweep.orchestrator.analysis.results import Row
from hiersweep.orchestrator.analysis.words import SETTLED, counted, in_words
from hiersweep.orchestrator.report.examples import sample_examples
from hiersweep.orchestrator.report.figures.charts import METRIC, TITLE
from hiersweep.orchestrator.report.opening import fixed_settings
from hiersweep.orchestrator.report.page import Block, Column, Datasets, TableBlock, Text

CONDITION = Column("condition", "_label")
INTERVAL = Column("95% interval", ("low", "high"), "signed_range")
NOTE = Column("note", "note")
MCCOY = Column("McCoy et al. (2020)", "paper")
MULLIGAN = Column("Mulligan et al. (2021)", "paper")
STAR = " *\u00a0Includes runs that did not learn the task."
WIDENED = (
    "An interval is wider than the runs' spread alone would make it, since a few seeds can miss a rare outcome: "
    "it allows for one unseen seed whose score lies 0.5 from the mean."
)
_STANDING_ALONE = ("no interval", "no test")  # Reasons that start so need no "undefined" before them.


def table(data: Datasets, name: str, rows: list[Row], columns: list[Column], caption: str) -> list[Block]:
    """Gives a table of these rows, or nothing without any. Text columns that are empty throughout are left out."""
    if not rows:
        return []
    kept = [{k: v for k, v in row.items() if not isinstance(v, dict | list)} for row in map(_annotated, rows)]
    frame = pl.DataFrame(kept, infer_schema_length=None)
    data[name] = frame
    shown = [c for c in columns if c.format != "text" or frame[str(c.keys)].count()]
    if any(column.flag and frame[column.flag].sum() for column in shown):
        caption += STAR
    return [TableBlock(name, shown, caption)]


def of_conditions(rows: list[Row]) -> list[Row]:
    """Marks each row, so that the filters hide it with its condition."""
    return [row | {"_condition": row["condition"]} for row in rows]


def of_several_conditions(rows: list[Row]) -> list[Row]:
    """Marks each row, so that the filters hide it with any of its conditions."""
    return [row | {"_conditions": " ".join(map(str, row["conditions"]))} for row in rows]


def _worded(conditions: Conditions, rows: list[Row]) -> list[Row]:
    """Adds each row's metric in words under `measure`, and its setting under `varied`."""
    titles = conditions.titles
    return [
        row | {"measure": in_words(row["metric"], titles), "varied": in_words(row.get("setting", ""), titles)}
        for row in rows
    ]


def _annotated(row: Row) -> Row:
    """Adds to a row of statistics the texts that the page shows: `paper`, `note` and `among`."""
    row = dict(row)
    figure = row.pop("published", None)
    if isinstance(figure, float):
        # The figure at 0 shots is a mean. All others are differences or correlations, which have a sign.
        figure = format(figure, ".2f" if row.get("shots") == 0 else "+.2f").replace("-", "−")
    notes = []
    if reason := row.get("undefined"):
        notes.append(reason if reason.startswith(_STANDING_ALONE) else f"undefined: {reason}")
    if row.get("caveat"):
        notes.append(f"not comparable: {row['caveat']}")
    if row.get("pooled_over"):
        notes.append(f"pooled over {', '.join(row['pooled_over'])}")
    among = row.get("among") if row.get("held") else None
    return row | {"paper": figure, "note": "; ".join(notes) or None, "among": among}


def summary(data: Datasets, conditions: Conditions) -> list[Block]:
    """Gives the table of conditions, unless none has several runs to summarize."""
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
    ]
    caption = (
        f"The median, its interval, the quartiles and the mean are of the {TITLE}, over all finished runs. "
    )
    caption += conditions.sampling.in_words() or "An interval of a median needs six runs."
    if "settled" in data["conditions"].columns:
        words = [SETTLED[each] for each in data["conditions"]["settled"]]
        data["conditions"] = data["conditions"].with_columns(_settled=pl.Series(words))
        columns.append(Column("settled", "_settled", "badge"))
    if conditions.test_metric not in ("test_exact", conditions.headline):
        title = f"median {in_words(conditions.test_metric, conditions.titles)}"
        columns.append(
            Column(title, f"{conditions.test_metric}_median", "number", beside=conditions.headline)
        )
    if data["conditions"]["hierarchical_of"].sum():
        columns += [
            Column(
                "runs above 0.5", ("hierarchical_runs", "hierarchical_of"), "ratio", beside="gen_hierarchical"
            ),
            Column(
                "95% interval of that share",
                ("hierarchical_share_low", "hierarchical_share_high"),
                "range",
                beside="gen_hierarchical",
            ),
        ]
    if conditions.has_whole_sentences:
        title = "median whole-sentence accuracy"
        columns.append(Column(title, "gen_exact_median", "number", beside="gen_hierarchical"))
    if data["conditions"]["runs_below_half_test"].sum():
        caption += STAR
    block = TableBlock("conditions", columns, caption, metric=METRIC)
    block.captions_beside["gen_hierarchical"] = (
        f"A run is above 0.5 if it learned the task and {counted(conditions.scored_as)} for more than half of the "
        "gen set."
    )
    return [block]


def gen_sets(conditions: Conditions) -> list[Block]:
    if not conditions.gen_set_scores:
        return []
    measures = {"main": conditions.headline} if conditions.runs["gen"].count() else {}
    columns = [CONDITION]
    for name, metric in (measures | conditions.gen_set_scores).items():
        exact = "gen_exact" if metric in measures.values() else f"gen_{name}_exact"
        columns += [
            Column(in_words(m, conditions.titles), f"{m}_median", "number")
            for m in dict.fromkeys((metric, exact))
            if m in conditions.measures
        ]
    caption = "These are the medians of each gen set's scores."
    return [TableBlock("conditions", columns, caption)]


def correlations(data: Datasets, conditions: Conditions, statistics: Row) -> list[Block]:
    start = [Column("among", "among"), Column("setting", "varied"), Column("measure", "measure")]
    start.append(Column("runs", "n", "count", flag="unlearned"))
    spearman = [*start, Column("ρ", "rho", "signed"), INTERVAL, Column("p", "p", "p"), MCCOY, NOTE]
    ratio = [
        *start,
        Column("χ²(1)", "chi2", "number"),
        Column("p", "p", "p"),
        Column("p (F test)", "p_f", "p"),
    ]
    return [
        *table(
            data,
            "correlations",
            _worded(conditions, statistics["correlations"]),
            spearman,
            "Spearman correlations over all finished runs, whatever the filters show. The p-values are "
            "two-sided and uncorrected.",
        ),
        *table(
            data,
            "likelihood_ratios",
            _worded(conditions, statistics["likelihood_ratio_tests"]),
            [*ratio, NOTE],
            f"Does the setting predict the measure beyond the {in_words(conditions.test_metric, {})}? A "
            "likelihood-ratio test of nested linear models. With few runs, trust the F test.",
        ),
    ]


def pairwise(data: Datasets, conditions: Conditions, tests: Row) -> list[Block]:
    if tests["undefined"]:
        if data["conditions"].height <= 1:
            return []
        return [Text(f"Pairwise tests are undefined: {tests['undefined']}.")]
    columns = [
        Column("A", "a"),
        Column("B", "b"),
        Column("P(A > B)", "p_a_greater", "number", flag="unlearned"),
        Column("p", "p", "p"),
        Column("p (Holm)", "p_holm", "p"),
        NOTE,
    ]
    rows = [
        row
        | {
            "_condition": row["condition_a"],
            "_other_condition": row["condition_b"],
            "metric": tests["metric"],
        }
        for row in tests["pairs"]
    ]
    caption = (
        f"P(A > B) is the chance that a run of A has a higher {in_words(tests['metric'], conditions.titles)} than a "
        "run of B, a tie counting half."
    )
    if all(row["p"] is None for row in rows):
        columns = [column for column in columns if column.format != "p"]
    else:
        test = "Mann-Whitney's"
        if conditions.sampling.crossed:
            test += ", or where runs share seeds a test of mean ranks that allows for it"
        caption += (
            f" The test is {test}. Holm's correction is over {tests['family']}, whatever the filters show."
        )
    return table(data, "pairs", rows, columns, caption)


def multitask(data: Datasets, conditions: Conditions, statistics: Row) -> list[Block]:
    blocks = []
    for kind, other in (
        ("multitask", "the same task trained alone"),
        ("hierarchical", "its twin with linear side tasks"),
    ):
        rows = of_conditions([row for row in statistics["advantages"] if row["kind"] == kind])
        columns = [Column("condition", "a"), Column("measure", "measure")]
        columns += [
            Column(f"{kind} advantage", "difference", "signed", flag="unlearned"),
            INTERVAL,
            MULLIGAN,
            NOTE,
        ]
        caption = f"The {kind} advantage is a condition's mean minus that of {other}."
        if any(row["low"] is not None for row in rows):
            caption += f" {WIDENED}"
        blocks += table(data, f"{kind}_advantages", _worded(conditions, rows), columns, caption)
    return blocks


def few_shot(data: Datasets, conditions: Conditions, statistics: Row) -> list[Block]:
    columns = [
        Column("among", "among"),
        Column("shots", "shots", "count"),
        Column("seen", "shots_seen_mean", "count"),
        Column("runs", "n_a", "count"),
        Column("mean", "mean", "number", flag="unlearned"),
        Column("gain", "difference", "signed"),
        INTERVAL,
    ]
    with_published = [*columns, MULLIGAN, NOTE]
    averaged = of_several_conditions(statistics["few_shot_gains"])
    apart = of_several_conditions(statistics["few_shot_gains_by_side_tasks"])
    if not averaged:
        return []
    caption = (
        f"A gain is the mean {in_words(averaged[0]['metric'], conditions.titles)} minus that at 0 shots. Seen is the "
        "mean number of shots met in training. The published figure at 0 shots is a mean, and the others are gains."
    )
    if any(row["low"] is not None for row in (*averaged, *apart)):
        caption += f" {WIDENED}"
    if len(apart) == len(averaged):
        return table(data, "few_shot_gains", averaged, with_published, caption)
    caption += (
        " Each row averages over the side-task conditions, so it is hidden when the filters hide one of them."
    )
    return [
        *table(data, "few_shot_gains", averaged, with_published, caption),
        *table(
            data,
            "few_shot_gains_apart",
            [row | {"caveat": None} for row in apart],  # This table has no published figures.
            [*columns, NOTE],
            "These are the gains of each side-task condition.",
        ),
    ]


def _run_columns(data: Datasets, conditions: Conditions) -> list[Column]:
    columns = [CONDITION]
    if data["runs"]["_seed"].count():
        columns.append(Column("seed", "_seed"))
    return [
        *columns,
        Column("outcome", "_state", "badge"),
        Column(TITLE, METRIC, "number", flag="_unlearned"),
        Column(in_words(conditions.test_metric, {}), conditions.test_metric, "number"),
    ]


def runs(data: Datasets, conditions: Conditions) -> list[Block]:
    columns = _run_columns(data, conditions)
    if "steps" in conditions.measures:
        columns.append(Column("steps", "steps", "count"))
    return [
        TableBlock("runs", [*columns, Column("run", "run_id")], "Click a heading to sort.", metric=METRIC)
    ]


def examples(data: Datasets, conditions: Conditions) -> list[Block]:
    found = sample_examples(conditions)
    if not found:
        return []
    outputs = pl.col("run_id").replace_strict(found, default=None, return_dtype=pl.String)
    data["examples"] = data["runs"].with_columns(_examples=outputs).drop_nulls("_examples")
    caption = "The sentences are evenly spaced through each set. Words that differ are marked."
    finished = data["conditions"]["finished"].sum()
    if len(found) < finished:
        caption += f" They are here for a sample of {len(found):,} of the {finished:,} finished runs."
    return [TableBlock("examples", _run_columns(data, conditions), caption, "_examples", METRIC)]


def unfinished(data: Datasets, conditions: Conditions) -> list[Block]:
    """Gives the tables of the conditions that lack runs, and of the errors."""
    counts = ("planned", "finished", "missing", "diverged", "abandoned", "failed")
    short = (
        data["conditions"]
        .filter(pl.col("finished") < pl.col("planned"))
        .select("_condition", "_label", *counts)
    )
    columns = [CONDITION, *(Column(name, name, "count") for name in counts)]
    blocks = table(data, "unfinished", short.to_dicts(), columns, "Conditions that lack some of their runs.")
    if "error" in conditions.runs.columns:
        cause = pl.col("error").cast(pl.String).str.strip_chars().str.split("\n").list.last().str.head(300)
        causes = conditions.runs.select(cause).drop_nulls().group_by("error", maintain_order=True).len()
        columns = [Column("runs", "len", "count"), Column("error", "error")]
        blocks += table(data, "errors", causes.to_dicts(), columns, "The last line of each error.")
    return blocks


def settings(conditions: Conditions) -> list[Block]:
    fixed = fixed_settings(conditions)
    return [Text(" · ".join(f"{name} = {value}" for name, value in fixed.items()))] if fixed else []
