"""Chooses a sweep's figures and writes their captions."""

from dataclasses import replace

import polars as pl

from hiersweep.orchestrator.analysis.conditions import Conditions
from hiersweep.orchestrator.analysis.labels import ALONE
from hiersweep.orchestrator.analysis.parts_of_sets import KINDS
from hiersweep.orchestrator.analysis.words import CLAUSES, FOLLOWS, in_words, listed
from hiersweep.orchestrator.report.examples import CURVES
from hiersweep.orchestrator.report.figures import by_condition, by_setting, curves, multitask
from hiersweep.orchestrator.report.figures.charts import METRIC, TITLE, Figure
from hiersweep.orchestrator.report.figures.layout import Axis, colouring
from hiersweep.orchestrator.report.figures.marks import (
    BLUE,
    GREY,
    PALETTE,
    RED,
    STYLES,
    FigureLook,
    RowLabels,
)
from hiersweep.orchestrator.report.page import Datasets

DENSE = 5000  # runs: beyond this, points are smaller and each is drawn once
MOST_BARS = 200
MOST_PANELS = 48
MOST_TARGETS = 12  # panels of the side tasks' figure
MOST_BOXES_BESIDE_TREND = 50
CREDITS = {"exact": "whole sentences right", "partial": "partial credit"}
FIGURE_3_SHOTS = (10, 100, 1000)
STAR = "* Includes runs that did not learn the task."

FIRST_WORD = {
    "gen_first_word": ("the target's auxiliary", BLUE),
    "gen_first_word_first_aux": ("another in the input", "#e8863a"),
    "gen_first_word_other_aux": ("one not in the input", "#8e6bb0"),
    "gen_first_word_non_aux": ("not an auxiliary", GREY),
}
_EDIT_COLOURS = {
    "d2p2": BLUE, "d1p2": "#67a3d3", "dnp2": "#b9d7ec", "d1p1": RED, "d2p1": "#f0935a", "dnp1": "#fbd0b0",
    "d1po": "#5e3c99", "d2po": "#9b83c4", "dnpo": "#d3c8e8",
}  # fmt: skip
EDITS = {f"gen_{edit}": (in_words(f"gen_{edit}", {}), colour) for edit, colour in _EDIT_COLOURS.items()} | {
    "gen_other": ("any other output", GREY)
}
MAIN_VERB = {
    "gen_main_verb": ("the right verb", BLUE),
    "gen_main_verb_wrong_agreement": ("right stem, wrong number", "#e8863a"),
}
Groups = list[list[Figure]]


def _states(rows: pl.DataFrame, but: tuple[str, ...] = ()) -> list[str]:
    """Lists the states that these rows have, in the order of the legend."""
    present = set(rows["_state"])
    return [state for state in STYLES if state in present and state not in but]


class FigureChooser:
    """Chooses the figures of each section. A method gives groups of them, and a group shares a place on the page."""

    def __init__(self, conditions: Conditions, axes: list[Axis], data: Datasets, width: int) -> None:
        self.conditions = conditions
        self.axes = axes
        self.data = data
        self.summary = data["conditions"]
        factor, levels, _ = colouring(conditions)
        states = _states(data["runs"], but=("diverged", "abandoned"))
        dense = data["runs"].height > DENSE
        self.look = FigureLook(states, width, dense, conditions.titles, factor, list(dict.fromkeys(levels)))
        self.rows = RowLabels(conditions.labels, self.look)
        self.line = next((a for a in axes if a.kind == "trend" and len(a.levels) == len(conditions)), None)
        """The axis of a sweep that is one line of points."""

    def results(self) -> Groups:
        found = [self._along(axis) for axis in self.axes]
        in_trends = {condition for axis in self.axes if axis.kind == "trend" for condition in axis.series}
        count = len(self.conditions)
        if len(in_trends) < count or (
            count <= MOST_BOXES_BESIDE_TREND and self.summary["planned"].gt(1).any()
        ):
            found.append(self._by_condition())
        if all(axis.kind == "trend" for axis in self.axes):
            return [[figure] for figure in found]
        return [found]

    def _states_with(self, metric: str) -> list[str]:
        """Lists the states of the runs that have a metric, so that a legend names no other."""
        return _states(self.data["runs"].drop_nulls(metric))

    def _with_test(self, share: float) -> dict[str, tuple[float, str]]:
        """Gives the panel of the chosen metric and, if there is room, one of the test score with this share of it."""
        test = self.conditions.test_metric
        is_news = test != self.conditions.headline and self.data["runs"][test].count()
        if self.look.dense or self.look.narrow or not is_news:
            return {METRIC: (1, TITLE)}
        return {METRIC: (1 - share, TITLE), test: (share, self.look.title(test))}

    def _along(self, axis: Axis) -> Figure:
        # The name becomes that of a file, and a table's column may be called anything.
        name = axis.setting if axis.setting.isidentifier() and axis.setting.isascii() else axis.key
        setting = self.look.title(axis.setting)
        if axis.kind == "trend":
            line = (
                "The line is a LOESS fit to the runs shown." if axis.smooth else "The line joins the medians."
            )
            chart = by_setting.trend(self._with_test(0.45), axis, self.look)
            return Figure(f"trend_{name}", f"By {setting}", f"Each point is a run. {line}", chart)
        if axis.kind == "heat":
            published = "_published" in self.summary.columns
            note = ""
            if self.summary["runs_below_half_test"].sum():
                note = STAR
            if not self.summary["_median_learned"].all():
                note = f"Grey: the median run did not learn the task. {note}"
            if published:
                note += " In brackets: McCoy et al. (2020), with a dash where theirs did not learn."
            caption = f"Each cell is the median of a condition's finished runs: {TITLE}."
            chart = by_setting.heat(axis, self.look, published)
            return Figure(f"heat_{name}", f"Medians by {setting}", caption, chart, note)
        sides = self.summary["_sides"].unique(maintain_order=True).to_list()
        caption = "Lines join the means. Each point is a run, moved sideways a little to keep it visible."
        rules = [rule for rule in ("hierarchical", "linear") if rule in self.summary["_rule"]]
        chart = multitask.few_shot(axis, sides, rules, self.summary["_target"].n_unique(), self.look)
        return Figure("few_shot", "By number of shots", caption, chart)

    def _by_condition(self) -> Figure:
        caption = "Each point is a run. The box spans the quartiles, and the black bar is the median."
        marked = self.look.states
        theirs = self.data.get("published_marks")
        if theirs is not None and (not self.look.narrow or self.conditions.metric in theirs["shown_on"]):
            marked = [*marked, *_states(theirs)]
            caption += " The gold marks are the published median and quartiles."
        chart = by_condition.boxes(self._with_test(0.3), self.rows, marked)
        return Figure("by_condition", "Every run, by condition", caption, chart)

    def gen_sets(self) -> Groups:
        conditions = self.conditions
        if not conditions.gen_set_scores or len(conditions) > MOST_BARS:
            return []
        main = {"main": conditions.headline} if conditions.runs["gen"].count() else {}
        scores = main | conditions.gen_set_scores
        panels = {metric: (1 / len(scores), self.look.title(name)) for name, metric in scores.items()}
        caption = "Each panel is a gen set, scored by its headline metric. Each point is a run."
        chart = by_condition.boxes(panels, self.rows, self.look.states)
        return [[Figure("gen_sets", "By gen set", caption, chart)]]

    def side_tasks(self) -> Groups:
        """Gives the likes of Figures 1 and 3 of Mulligan et al."""
        conditions = self.conditions
        if "side_tasks" not in conditions.axes or self.summary["_target"].n_unique() > MOST_TARGETS:
            return []
        credits = {
            kind: metric
            for kind, metric in (("exact", "gen_exact"), ("partial", conditions.headline))
            if metric in conditions.runs.columns and conditions.runs[metric].count()
        }
        if not credits:
            return []
        fewest, *more = sorted(set(self.summary["_shots"]))
        title = f"Means at {fewest:,} shots" if more else "Means"
        rows = {CREDITS[kind]: (metric, fewest) for kind, metric in credits.items()}
        found = [self._bars("side_tasks", title, rows)]
        if more:
            shown = [shots for shots in FIGURE_3_SHOTS if shots in more] or more[-3:]
            for kind, metric in credits.items():
                rows = {f"{shots:,} shots": (metric, shots) for shots in shown}
                figure = self._bars(f"side_tasks_{kind}", f"With shots: {CREDITS[kind]}", rows)
                figure.note = f"The bars show {CREDITS[kind]}. {figure.note}"
                found.append(figure)
        return [found]

    def _bars(self, name: str, title: str, rows: dict[str, tuple[str, int]]) -> Figure:
        rules = self.summary.filter(pl.col("_sides") != ALONE)["_rule"].unique().sort().to_list()
        chart = multitask.bars(rows, rules, self.summary["_target"].n_unique(), self.look)
        caption = (
            "As in Figures 1 and 3 of Mulligan et al. (2021), a panel is a target task and a bar is a mean."
        )
        note = "The dashed line is the task trained alone. Partial credit is the task's headline metric."
        shots = listed([f"{n:,}" for n in dict.fromkeys(n for _, n in rows.values())])
        which = f" at {shots} shots" if "shots" in self.conditions.axes else ""
        empty = f"the bars are for finished runs with side tasks{which}, and the filters leave none."
        return Figure(name, title, caption, chart, note, empty=empty)

    def rules(self) -> Groups:
        """Gives a panel for each rule of a task that has rivals. With few labels, an output can follow several."""
        rules = [metric for metric in self.conditions.measures if metric.startswith(FOLLOWS)]
        rules.sort(key=lambda metric: metric != f"{FOLLOWS}hierarchical")
        if not rules or len(self.conditions) > MOST_BARS:
            return []
        panels = {metric: (1 / len(rules), self.look.title(metric)) for metric in rules}
        needs = f"{rules[0]}_median"
        rows = RowLabels(list(self.summary.drop_nulls(needs)["_label"]), self.look)
        caption = "Each panel has the share of gen outputs that are exactly what one rule gives. Each point is a run."
        note = ""
        if "classification" in self.conditions.forms:
            note = "Rules can give the same label, so the shares may add up to more than 1."
        chart = by_condition.boxes(panels, rows, self._states_with(rules[0]), needs)
        return [[Figure("rules", "Which rule the outputs follow", caption, chart, note)]]

    def parts(self) -> Groups:
        """Gives the figures by paradigm, by label and by kind, if the conditions are few enough to tell by colour."""
        found = []
        for kind in KINDS.values():
            rows = self.data.get(f"by_{kind}")
            if (
                rows is None
                or rows["_label"].n_unique() > len(PALETTE)
                or rows["metric"].n_unique() > MOST_BARS
            ):
                continue
            name = pl.col("part").str.replace_all("_", " ")
            if rows["split"].n_unique() > 1:
                name = pl.format("{} ({})", name, "split")
            rows = rows.with_columns(_part=name)
            self.data[f"by_{kind}"] = rows
            names = RowLabels(rows["_part"].unique(maintain_order=True).to_list(), self.look)
            labels = rows.sort("_condition")["_label"].unique(maintain_order=True).to_list()
            chart = by_condition.by_part(f"by_{kind}", names, labels)
            note = "Points are medians over runs, and lines span the quartiles."
            found.append(Figure(f"by_{kind}", f"By {kind}", "", chart, note))
        return [found] if found else []

    def errors(self) -> Groups:
        if len(self.conditions) > MOST_BARS:
            return []
        kinds = [
            self._shares("errors_first_word", "First word", FIRST_WORD),
            self._shares("errors_auxiliaries", "Which auxiliary moved", EDITS),
            self._shares("errors_main_verb", "Main verb", MAIN_VERB, with_rest=True),
            self._relative_clauses(),
        ]
        found = [figure for figure in kinds if figure]
        return [found] if found else []

    def _shares(
        self, name: str, title: str, parts: dict[str, tuple[str, str]], with_rest: bool = False
    ) -> Figure | None:
        """Stacks the mean shares of some kinds of output, if the runs were scored on all of them."""
        if not set(parts) <= set(self.conditions.measures):
            return None
        has_published = "error_means" in self.data and not self.line
        dataset = "error_means" if has_published else "conditions"
        columns = {f"{metric}_mean": style for metric, style in parts.items()}
        scored = self.data[dataset].drop_nulls(list(columns))
        if scored.is_empty():
            return None
        if with_rest:
            columns["_rest"] = ("any other output", GREY)
        caption = "Means over finished runs. To see a category run by run, choose it as the metric."
        note = STAR if scored["runs_below_half_test"].sum() else ""
        if parts is EDITS:
            caption += (
                " The hierarchical rule deletes and preposes the second, and the linear rule the first."
            )
            if has_published:
                note += (
                    " McCoy et al.'s program counted a preposed auxiliary from outside the input as other."
                )
        chart = by_condition.stacked(
            dataset, columns, RowLabels(list(scored["_label"]), self.look), self.line
        )
        return Figure(name, title, caption, chart, note)

    def _relative_clauses(self) -> Figure | None:
        measures = self.conditions.measures
        panels = {
            metric: (1 / len(CLAUSES), title) for metric, title in CLAUSES.items() if metric in measures
        }
        if not panels:
            return None
        needs = f"{next(iter(panels))}_median"
        note = "First-word accuracy, by the relative clause on the subject."
        caption = "Each point is a run."
        rows = RowLabels(list(self.summary.drop_nulls(needs)["_label"]), self.look)
        if self.look.dense:
            chart = by_condition.boxes(panels, rows, [], needs)
            note += f" {STAR}"
            caption = "Medians and quartiles. To see a clause's runs, choose it as the metric."
        elif self.line:
            chart = by_setting.trend(panels, self.line, self.look)
        else:
            chart = by_condition.boxes(panels, rows, self._states_with(next(iter(panels))), needs)
        return Figure("relative_clauses", "By relative clause", caption, chart, note)

    def curves(self, sampled: str) -> Groups:
        """Gives the learning curves. `sampled` is the sentence on what they leave out."""
        rows = self.data.get("curves")
        if rows is None:
            return []
        axis = next((a for a in self.axes if len(a.series) == len(self.conditions)), None)
        panel = axis.group if axis else "_panel"
        panels = rows[panel].n_unique()
        if panels > MOST_PANELS:
            panels = 1
        measures = [measure for measure in CURVES if measure in rows.columns and rows[measure].count()]
        found = []
        for measure in measures:
            chart = curves.lines(measure, _states(rows.drop_nulls(measure)), panel, panels, axis, self.look)
            found.append(Figure(f"curves_{measure}", CURVES[measure], "Each line is a run.", chart, sampled))
        bands = self.data.get("bands")
        if bands is None or bands["_panel"].n_unique() > MOST_PANELS:
            return [found] if found else []
        overlaid = []
        for measure, each in zip(measures, found, strict=True):
            note = (
                "Lines are medians and bands are quartiles, while at least half of a condition's runs train."
            )
            if measure == "gen_hierarchical" and bands["_theirs"].any():
                note += " Gold, dashed: the 20 seeds of Murty et al. (2023), whose curves do not record their settings."
            chart = curves.bands(measure, bands["_panel"].n_unique(), self.look)
            overlaid.append(replace(each, caption="", chart=chart, note=f"{note} {sampled}"))
        apart = [
            replace(each, name=f"run_{each.name}", title=f"{each.title}, by run", exported=place == 0)
            for place, each in enumerate(found)
        ]
        return [overlaid + apart]
