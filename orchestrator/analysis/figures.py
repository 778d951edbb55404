"""Chooses a sweep's figures and writes their captions."""

import polars as pl

from orchestrator.analysis import plots
from orchestrator.analysis.charts import METRIC, Figure
from orchestrator.analysis.conditions import Conditions
from orchestrator.analysis.examples import CURVES
from orchestrator.analysis.layout import Axis
from orchestrator.analysis.plots import BLUE, GREY, RED, Panel

DENSE = 5000  # runs: beyond this, points are smaller and each is drawn once
MOST_BARS = 200
MOST_PANELS = 48
STAR = "* Includes runs that did not learn the task."

FIRST_WORD = {
    "gen_first_word": ("the auxiliary that the target fronts", BLUE),
    "gen_first_word_first_aux": ("another auxiliary of the input", "#e8863a"),
    "gen_first_word_other_aux": ("an auxiliary not in the input", "#8e6bb0"),
    "gen_first_word_non_aux": ("not an auxiliary", GREY),
}
EDITS = {
    "gen_d2p2": ("deletes second, preposes second (hierarchical)", BLUE),
    "gen_d1p2": ("deletes first, preposes second", "#67a3d3"),
    "gen_dnp2": ("deletes none, preposes second", "#b9d7ec"),
    "gen_d1p1": ("deletes first, preposes first (linear)", RED),
    "gen_d2p1": ("deletes second, preposes first", "#f0935a"),
    "gen_dnp1": ("deletes none, preposes first", "#fbd0b0"),
    "gen_d1po": ("deletes first, preposes another", "#5e3c99"),
    "gen_d2po": ("deletes second, preposes another", "#9b83c4"),
    "gen_dnpo": ("deletes none, preposes another", "#d3c8e8"),
    "gen_other": ("any other output", GREY),
}
MAIN_VERB = {
    "gen_main_verb": ("the right verb", BLUE),
    "gen_main_verb_wrong_agreement": ("the right stem, wrong agreement", "#e8863a"),
}
CLAUSES = {
    "gen_first_word_orc": "object relative",
    "gen_first_word_src_t": "transitive subject relative",
    "gen_first_word_src_i": "intransitive subject relative",
}
CURVE_TITLES = {
    "dev_exact": "Dev accuracy",
    "gen_hierarchical": "Generalization",
    "train_loss": "Training loss",
}


def _states(rows: pl.DataFrame, but: str = "") -> list[str]:
    present = set(rows["_state"])
    return [state for state in plots.STYLES if state in present and state != but]


def _only_axis(conditions: Conditions, axes: list[Axis]) -> Axis | None:
    """The axis of a sweep that is one line of points."""
    return next((a for a in axes if a.kind == "trend" and len(a.levels) == len(conditions)), None)


def results(conditions: Conditions, axes: list[Axis], data: dict[str, pl.DataFrame]) -> list[list[Figure]]:
    states = _states(data["runs"], but="diverged")
    dense = data["runs"].height > DENSE
    tested = bool(data["runs"]["test_exact"].count()) and not dense
    found = []
    for axis in axes:
        name = axis.setting if axis.setting.isidentifier() and axis.setting.isascii() else axis.key
        if axis.kind == "trend":
            line = (
                "The line is a LOESS fit to the runs shown." if axis.smooth else "The line joins the medians."
            )
            chart = plots.trend(
                [Panel(METRIC, 480), Panel("test_exact", 340)][: 1 + tested], states, axis, dense
            )
            found.append(Figure(f"trend_{name}", f"By {axis.setting}", f"Each point is a run. {line}", chart))
        elif axis.kind == "heat":
            note = f"Grey: the median test_exact is below 0.5. {STAR}"
            caption = f"The median {METRIC} of each condition's finished runs."
            found.append(
                Figure(f"heat_{name}", f"Medians by {axis.setting}", caption, plots.heat(axis), note)
            )
        else:
            sides = data["conditions"]["_sides"].unique(maintain_order=True).to_list()
            caption = "Lines join the means. Each point is a run, moved sideways a little to keep it visible."
            found.append(
                Figure("few_shot", "By number of shots", caption, plots.few_shot(axis, states, sides, dense))
            )
    drawn = {c for axis in axes if axis.kind == "trend" for c in axis.series}
    if len(drawn) < len(conditions) or (len(conditions) <= 50 and data["conditions"]["planned"].gt(1).any()):
        caption = "Each point is a run. The box spans the quartiles, and the black bar is the median."
        marked = states
        if "published_marks" in data:
            marked = [*states, plots.PUBLISHED, *_states(data["published_marks"], but=plots.PUBLISHED)]
        chart = plots.boxes(
            [Panel(METRIC, 470), Panel("test_exact", 170)][: 1 + tested], marked, len(conditions), dense
        )
        found.append(Figure("by_condition", "Every run, by condition", caption, chart))
    return [found] if any(axis.kind != "trend" for axis in axes) else [[figure] for figure in found]


def gen_sets(conditions: Conditions, data: dict[str, pl.DataFrame]) -> list[list[Figure]]:
    scores = conditions.gen_set_scores
    if not scores or len(conditions) > MOST_BARS:
        return []
    main = [conditions.headline] * bool(conditions.runs["gen"].count())
    metrics, states = [*main, *scores.values()], _states(data["runs"], but="diverged")
    panels = [
        Panel(metric, max(640 // len(metrics), 60), title)
        for metric, title in zip(metrics, ["main"] * len(main) + [*scores], strict=True)
    ]
    chart = plots.boxes(panels, states, len(conditions), data["runs"].height > DENSE)
    caption = "Each panel is a gen set, scored by its headline metric. Each point is a run."
    return [[Figure("gen_sets", "By gen set", caption, chart)]]


def errors(conditions: Conditions, axes: list[Axis], data: dict[str, pl.DataFrame]) -> list[list[Figure]]:
    axis, summary = _only_axis(conditions, axes), data["conditions"]
    kinds = []
    if len(conditions) > MOST_BARS:
        return []
    for name, title, parts, rest in (
        ("first_word", "First word", FIRST_WORD, None),
        ("auxiliaries", "Which auxiliary moved", EDITS, None),
        ("main_verb", "Main verb", MAIN_VERB, "any other output"),
    ):
        if set(parts) <= set(conditions.measures):
            scored = summary.drop_nulls([f"{metric}_mean" for metric in parts])
            caption = "Means over finished runs. To see a category run by run, choose it as the metric."
            note = STAR if scored["runs_below_half_test"].sum() else ""
            if scored.height:
                chart = plots.stacked(parts, rest, scored.height, axis)
                kinds.append(Figure(f"errors_{name}", title, caption, chart, note))
    if panels := [
        Panel(m, 260 if axis else 210, title) for m, title in CLAUSES.items() if m in conditions.measures
    ]:
        states, needs = _states(data["runs"], but="diverged"), f"{panels[0].metric}_median"
        note, caption = "gen_first_word, by the relative clause on the subject.", "Each point is a run."
        if data["runs"].height > DENSE:
            chart = plots.boxes(panels, [], summary[needs].count(), True, needs)
            note += f" {STAR}"
            caption = "Medians and quartiles. To see a clause's runs, choose it as the metric."
        elif axis:
            chart = plots.trend(panels, states, axis, False)
        else:
            chart = plots.boxes(panels, states, summary[needs].count(), False, needs)
        kinds.append(Figure("relative_clauses", "By relative clause", caption, chart, note))
    return [kinds] if kinds else []


def curves(conditions: Conditions, axes: list[Axis], rows: pl.DataFrame, sampled: str) -> list[list[Figure]]:
    axis = next((a for a in axes if len(a.series) == len(conditions)), None)
    panel = axis.group if axis else "_label"
    panels = rows[panel].n_unique()
    if panels > MOST_PANELS:
        panels = 1
    found = [
        Figure(
            f"curves_{measure}",
            CURVE_TITLES[measure],
            "Each line is a run.",
            plots.curves(measure, _states(rows), panel, panels, axis),
            sampled.strip(),
        )
        for measure in CURVES
        if measure in rows.columns and rows[measure].count()
    ]
    # Where it was tracked, generalization over time is what the sweep was run for.
    found.sort(key=lambda figure: figure.name != "curves_gen_hierarchical")
    return [found] if found else []
