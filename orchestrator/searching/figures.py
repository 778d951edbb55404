"""The figures of a search's report."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import altair as alt
import polars as pl

from hiersweep.orchestrator.analysis.words import in_words
from hiersweep.orchestrator.report.figures.charts import INK, MUTED, Figure
from hiersweep.orchestrator.report.figures.marks import BLUE, CROSS, GOLD, GREY, RED, data, styled
from hiersweep.orchestrator.searching.candidates import COMPLETE, DID_NOT_LEARN, PRUNED
from hiersweep.orchestrator.searching.confirmation import TAUGHT
from hiersweep.orchestrator.searching.definition import Search
from hiersweep.orchestrator.searching.importances import TOP_SHARE
from hiersweep.orchestrator.searching.labels import joined_labels

WORST = "worst task"
Limits = tuple[float, float]

# The kinds of mark in the figure of the confirmation.
SEED = "one fresh seed"
MEDIAN = "confirmed median and 95% interval"
SEARCHED = "the search's own figure"

_HISTORY_SIZE = (660, 280)
_TRADE_OFF_SIZE = (400, 400)
_PADDING = 12
_NOT_CONFIRMED = "Search half and search seeds: not confirmed."
_LEGEND = alt.Legend(title=None)
_STATES = {
    COMPLETE: (BLUE, "circle"),
    PRUNED: (GOLD, "diamond"),
    DID_NOT_LEARN: (RED, CROSS),
    TAUGHT: (MUTED, "triangle-up"),
}
_KINDS = {MEDIAN: (BLUE, "square"), SEED: (GREY, "circle"), SEARCHED: (GOLD, "triangle-down")}


def _panel_width(targets: list[str]) -> int:
    return min(320, 570 // len(targets) - 20)


def limits(table: pl.DataFrame, columns: Sequence[str]) -> Limits:
    """Gives the ends of an axis for these columns. They are 0 and 1, unless values lie outside."""
    values = [0.0, 1.0, *(value for column in columns for value in table[column].drop_nulls())]
    return min(values), max(values)


def _gen_limits(search: Search, trials: pl.DataFrame) -> Limits:
    return limits(trials, [f"gen_{place}" for place in range(len(search.tasks))])


def _score(channel: Any, field: str, title: str, ends: Limits = (0, 1)) -> Any:
    return channel(f"{field}:Q", title=title).scale(domain=list(ends), nice=False).axis(tickCount=5)


def _candidates(x: Any, y: Any, trials: pl.DataFrame, labels: str = "") -> Any:
    """Draws a point for each candidate, styled by its state, and the texts of the column `labels` above them."""
    tooltip = ["candidate:N", "state:N", "settings:N", "seeds:N"]
    states = {state: style for state, style in _STATES.items() if state != TAUGHT or trials["taught"].any()}
    points = (
        data("trials").mark_point(size=70).encode(x, y, tooltip=tooltip, **styled("mark", states, _LEGEND))
    )
    if not labels:
        return points
    texts = data("trials").transform_filter(f"datum.{labels}").mark_text(dy=-15, color=INK, fontSize=11)
    return points + texts.encode(x, y, text=f"{labels}:N")


def _pixels(values: pl.Series, length: int, ends: Limits) -> pl.Series:
    """Gives where values lie on an axis of this length."""
    low, high = ends
    return (values.cast(pl.Float64) - low) * length / (high - low)


def _labels(trials: pl.DataFrame, name: str, x: pl.Series, y: pl.Series) -> pl.Series:
    finalists = trials.filter("finalist")["candidate"]
    texts = joined_labels({number: (x[number], y[number]) for number in finalists})
    return pl.Series(name, [texts.get(number) for number in trials["candidate"]], pl.String)


def with_labels(trials: pl.DataFrame, search: Search) -> pl.DataFrame:
    """Adds to the table of candidates a column of the finalists' numbers for each figure that shows them."""
    ends = _gen_limits(search, trials)
    width, height = _HISTORY_SIZE
    in_order = trials["candidate"] * (width - 2 * _PADDING) / max(trials.height - 1, 1)
    columns = [_labels(trials, "label_history", in_order, _pixels(trials["search_figure"], height, ends))]
    width, height = _TRADE_OFF_SIZE
    for i, j in combinations(range(len(search.tasks)), 2):
        x = _pixels(trials[f"gen_{i}"], width, ends)
        columns.append(_labels(trials, f"label_{i}_{j}", x, _pixels(trials[f"gen_{j}"], height, ends)))
    return trials.with_columns(columns)


def history(search: Search, trials: pl.DataFrame) -> list[Figure]:
    """Draws the objective, each task and the constraint over the candidates."""
    whole = "datum.value % 1 ? '' : datum.label"  # the padding lets a short axis have ticks at halves
    x = alt.X("candidate:Q").axis(tickMinStep=1, format="d", labelExpr=whole, grid=False)
    x = x.scale(nice=False, padding=_PADDING)
    several = len(search.tasks) > 1
    ends = _gen_limits(search, trials)
    score = f"median {in_words(search.metric, {})}"
    title = f"worst task's {score}" if several else score
    best = data("trials").mark_line(interpolate="step-after", color=BLUE, strokeWidth=1.5)
    chart = best.encode(x, _score(alt.Y, "best_so_far", title, ends))
    chart += _candidates(x, _score(alt.Y, "search_figure", title, ends), trials, "label_history")
    caption = (
        "Candidates in the order tried. The line follows the best complete one, and the finalists are numbered. "
        "Close ones share a label. A model that did not learn can score by chance, and never counts."
    )
    figures = [Figure("history", "Objective", caption, chart, _NOT_CONFIRMED)]
    if several:
        for place, task in enumerate(search.tasks):
            chart = _candidates(x, _score(alt.Y, f"gen_{place}", f"{task}: {score}", ends), trials)
            caption = f"Each candidate's median on {task} alone."
            figures.append(Figure(f"history_{place}", task, caption, chart, _NOT_CONFIRMED))
    constraint = search.constraint
    title = f"median {in_words(constraint, {})}"
    chart = _candidates(
        x, _score(alt.Y, f"lowest_{constraint}", f"lowest {title}" if several else title), trials
    )
    chart += data("trials").mark_rule(strokeDash=[4, 4], color=MUTED).encode(y=f"max(min_{constraint}):Q")
    where = " on the task where it is lowest" if several else ""
    caption = f"Each candidate's {title}{where}. The dashed line is the constraint."
    figures.append(Figure("constraint", "Constraint", caption, chart))
    width, height = _HISTORY_SIZE
    for figure in figures:
        figure.chart = figure.chart.properties(width=width, height=height)
    return figures


def trade_offs(search: Search, trials: pl.DataFrame) -> list[Figure]:
    """Draws each pair of tasks against each other."""
    figures = []
    ends = _gen_limits(search, trials)
    score = f"median {in_words(search.metric, {})}"
    width, height = _TRADE_OFF_SIZE
    ring = data("trials").transform_filter("datum.on_front").mark_point(size=220, color=INK, strokeWidth=1)
    for (i, first), (j, second) in combinations(enumerate(search.tasks), 2):
        x = _score(alt.X, f"gen_{i}", f"{first}: {score}", ends)
        y = _score(alt.Y, f"gen_{j}", f"{second}: {score}", ends)
        chart = ring.encode(x, y) + _candidates(x, y, trials, f"label_{i}_{j}")
        caption = (
            "A candidate that scores high on both tasks lies at the top right. Rings mark the Pareto front of the "
            "complete candidates. The finalists are numbered, and those that lie close together share a label."
        )
        chart = chart.properties(width=width, height=height)
        figures.append(Figure(f"trade_off_{i}_{j}", f"{first} and {second}", caption, chart, _NOT_CONFIRMED))
    return figures


def importance(targets: list[str], settings: list[str]) -> Figure:
    """Draws each setting's share of importance, with a panel for each target."""
    bars = data("importances").mark_bar(color=BLUE).properties(width=_panel_width(targets))
    return Figure(
        "importances",
        "What sets the best candidates apart",
        f"PED-ANOVA: how much each setting's values among the best {TOP_SHARE:.0%} of candidates differ from its "
        "values among all. Numbers are put into at most five bins. Candidates that did not learn rank last, so a "
        "setting also matters by deciding whether a model learns. One that the sampler settled early varies little, "
        "and gets a small share however much it matters. The shares add up to 1 even where the differences are "
        "noise: a hint, not a test.",
        bars.encode(
            _score(alt.X, "importance", "share of importance"),
            alt.Y("setting:N", title=None, sort=settings),
            alt.Column("target:N", title=None, sort=targets),
            tooltip=["setting:N", alt.Tooltip("importance:Q", format=".2f")],
        ),
        _NOT_CONFIRMED,
    )


def confirmation(search: Search, labels: list[str], targets: list[str], ends: Limits) -> Figure:
    """Draws each finalist's fresh seeds, their median and the search's own figure."""

    def marks(kind: str, field: str = "value") -> alt.Chart:
        chart = alt.Chart().transform_filter(alt.FieldEqualPredicate(field="kind", equal=kind))
        return chart.encode(
            _score(alt.X, field, in_words(search.metric, {}), ends), alt.Y("label:N", title=None, sort=labels)
        )

    layers = alt.layer(
        alt.Chart().mark_rule(strokeDash=[4, 4], color=GREY).encode(x=alt.datum(search.threshold)),
        marks(MEDIAN, "low").mark_rule(color=BLUE, strokeWidth=2).encode(x2="high:Q"),
        *(
            marks(kind)
            .mark_point(filled=True, size=size, yOffset=offset)
            .encode(**styled("kind", _KINDS, _LEGEND))
            for kind, size, offset in ((SEED, 30, 11), (MEDIAN, 70, 0), (SEARCHED, 70, -11))
        ),
        data=alt.NamedData("marks"),
        width=_panel_width(targets),
        height=alt.Step(50),
    )
    return Figure(
        "confirmation",
        "Finalists on fresh seeds",
        "In the order in which the search ranked them. Fresh seeds are scored on the held-out half of the gen set.",
        layers.facet(column=alt.Column("target:N", title=None, sort=targets)),
    )
