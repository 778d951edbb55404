"""The charts of Mulligan, Frank and Linzen (2021)."""

from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt

from hiersweep.orchestrator.analysis.labels import ALONE
from hiersweep.orchestrator.report.figures.charts import INK, LETTER, METRIC, TITLE
from hiersweep.orchestrator.report.figures.layout import Axis
from hiersweep.orchestrator.report.figures.marks import (
    IN_ORDER,
    SHORT_COUNT,
    TOOLTIP,
    FigureLook,
    dots,
    header,
    scale,
    wrapping,
)


def few_shot(axis: Axis, sides: Sequence[str], rules: Sequence[str], targets: int, look: FigureLook) -> Any:
    """Draws means against the number of shots, on a log axis that has room for 0."""
    x = alt.X(f"{axis.x}:Q", title="shots (log scale)").scale(type="symlog", nice=False, padding=10)
    x = x.axis(
        values=axis.levels, labelExpr=SHORT_COUNT, labelOverlap="greedy", labelSeparation=2, labelFontSize=11
    )
    y: dict[str, Any] = {"title": TITLE, "scale": scale(METRIC)}
    colour = look.colour("_sides", sides, "side tasks")
    dashes = alt.Scale(
        domain=["", "hierarchical", "linear", "ambiguous", "mixed"],
        range=[[1, 0], [1, 0], [5, 3], [1, 2], [1, 2]],
    )
    legend = (
        look.legend(rules, "their rule", values=rules, orient="bottom", symbolStrokeColor=INK)
        if rules
        else None
    )
    points = dots(alt.Chart(), 12, look.dense, xOffset=alt.ExprRef("datum._jitter * 6"))
    lines = alt.Chart().mark_line(strokeWidth=2).encode(x=x, y=alt.Y(f"mean({METRIC}):Q", **y), color=colour)
    columns, width = look.panels(targets)
    layers = alt.layer(
        points.encode(
            x=x, y=alt.Y(f"{METRIC}:Q", **y), color=colour, shape=look.marks()["shape"], tooltip=TOOLTIP
        ),
        lines.encode(
            strokeDash=alt.StrokeDash("_rule:N", scale=dashes, legend=legend), detail=f"{axis.group}:N"
        ),
        data=alt.NamedData("runs"),
        width=width,
        height=190 if look.narrow else 240,
    )
    panels = layers.facet(
        alt.Facet("_target:N", sort=IN_ORDER, title=None, header=header(width)), columns=columns
    )
    return panels.transform_filter(f"isValid(datum.{METRIC}) && isValid(datum.{axis.x})")


def bars(rows: Mapping[str, tuple[str, int]], rules: Sequence[str], targets: int, look: FigureLook) -> Any:
    """Draws means as bars, and the single-task mean as a line. `rows` has each row's metric and shots by title."""
    columns = min(targets, 3)
    width = (look.width - 76) // columns - 16
    slanted = (
        {"labelAngle": -50}
        if width < 150
        else {"labelAngle": 0, "labelExpr": wrapping("datum.label", int(width / 3 / LETTER))}
    )
    drawn = []
    for title, (metric, shots) in rows.items():
        y = alt.Y(f"{metric}_mean:Q", title=title, scale=alt.Scale(domain=[0, 1])).axis(tickCount=4)
        sides = alt.Chart().transform_filter(alt.datum._sides != ALONE)
        layers = alt.layer(
            sides.mark_bar().encode(
                alt.X("_sides:N", sort=IN_ORDER, title="side tasks").axis(
                    ticks=False, labelFontSize=11, **slanted
                ),
                y,
                alt.XOffset("_rule:N", scale=alt.Scale(domain=rules)),
                look.colour("_rule", rules, "side tasks' rule", symbol="square"),
                tooltip=[TOOLTIP[0], alt.Tooltip(f"{metric}_mean:Q", title="mean", format=".3f")],
            ),
            alt.Chart()
            .transform_filter(alt.datum._sides == ALONE)
            .mark_rule(color=INK, strokeDash=[5, 3])
            .encode(y),
            data=alt.NamedData("conditions"),
            width=width,
            height=130,
        )
        facet = alt.Facet("_target:N", sort=IN_ORDER, title=None, header=header(width))
        panels = layers.facet(facet, columns=columns, spacing=14).resolve_scale(
            x="independent", xOffset="independent"
        )
        drawn.append(panels.transform_filter(f"datum._shots == {shots} && isValid(datum.{metric}_mean)"))
    return alt.vconcat(*drawn)
