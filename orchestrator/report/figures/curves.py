"""Charts of a measure over training."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from hiersweep.orchestrator.report.figures.layout import HAS_LEARNED, Axis
from hiersweep.orchestrator.report.figures.marks import (
    BLUE,
    GOLD,
    IN_ORDER,
    PLAIN,
    SHORT_COUNT,
    TOOLTIP,
    FigureLook,
    data,
    header,
)

_ON_LOG_AXIS = ("train_loss", "dev_loss")
_STEPS = alt.X("step:Q", title="training step").axis(labelExpr=SHORT_COUNT, tickCount=4)


def _y(column: str, measure: str, look: FigureLook) -> alt.Y:
    scale = alt.Scale(domain=[0, 1])
    if measure in _ON_LOG_AXIS:
        scale = alt.Scale(type="log", nice=False)
    elif measure == "extra_loss":  # It may be 0 or negative.
        scale = alt.Scale(zero=False)
    return alt.Y(f"{column}:Q", title=look.title(measure), scale=scale).axis(tickCount=4)


def _in_panels(chart: Any, column: str, panels: int, look: FigureLook) -> Any:
    columns, width = look.panels(panels)
    chart = chart.properties(width=width, height=280 if width > 400 else 200)
    if panels == 1:
        return chart
    return chart.facet(
        alt.Facet(f"{column}:N", sort=IN_ORDER, title=None, header=header(width)), columns=columns
    )


def _drawable(column: str, measure: str) -> str:
    """Gives a Vega filter for the values that can be drawn. A log axis has no 0."""
    if measure in _ON_LOG_AXIS:
        return f"isValid(datum.{column}) && datum.{column} > 0"
    return f"isValid(datum.{column})"


def lines(
    measure: str, states: Sequence[str], panel: str, panels: int, axis: Axis | None, look: FigureLook
) -> Any:
    """Draws a line per run. With an axis, its colour is that setting and a dashed line did not learn."""
    encoding: dict[str, Any] = {"color": look.marks(states)["color"]}
    if axis:
        kind = "log" if axis.logarithmic else "linear"
        if axis.kind == "shots":
            kind = "symlog"
        scale = alt.Scale(scheme=alt.SchemeParams("viridis", extent=[0, 0.9]), type=kind, nice=False)  # type: ignore[arg-type]
        few = len(axis.levels) <= 12
        legend = look.legend([f"{level:g}" for level in axis.levels], look.title(axis.setting), format=PLAIN)
        colour = alt.Color(f"{axis.x}:{'O' if few else 'Q'}", legend=legend)
        encoding["color"] = colour.scale(scheme=scale["scheme"]) if few else colour.scale(scale)
    if (axis or look.levels) and list(states) != [HAS_LEARNED]:
        dashes = alt.Scale(
            domain=states, range=[[1, 0] if s in (HAS_LEARNED, "finished") else [3, 3] for s in states]
        )
        encoding["strokeDash"] = alt.StrokeDash(
            "_state:N", scale=dashes, legend=look.legend(states, orient="bottom")
        )
    chart = (
        data("curves")
        .transform_filter(_drawable(measure, measure))
        .mark_line(strokeWidth=1, strokeOpacity=0.7)
    )
    tooltip = [*TOOLTIP, "step:Q", f"{measure}:Q"]
    chart = chart.encode(_STEPS, _y(measure, measure, look), detail="run_id:N", tooltip=tooltip, **encoding)
    return _in_panels(chart, panel, panels, look)


def bands(measure: str, panels: int, look: FigureLook) -> Any:
    """Draws each condition's median inside its quartiles, with any published ones behind."""
    ours = alt.Chart().transform_filter(f"!datum._theirs && {_drawable(f'{measure}_q1', measure)}")
    theirs = alt.Chart().transform_filter(f"datum._theirs && isValid(datum.{measure}_q1)")
    colour = look.colour("_colour", look.levels, look.factor) if look.levels else alt.value(BLUE)
    layers = []
    for chart, ink, dashes in ((theirs, alt.value(GOLD), [4, 3]), (ours, colour, [1, 0])):
        chart = chart.encode(_STEPS, color=ink, detail="_condition:N", tooltip=[TOOLTIP[0], "step:Q"])
        layers += [
            chart.mark_area(fillOpacity=0.2).encode(_y(f"{measure}_q1", measure, look), y2=f"{measure}_q3:Q"),
            chart.mark_line(strokeWidth=2, strokeDash=dashes).encode(_y(f"{measure}_median", measure, look)),
        ]
    return _in_panels(alt.layer(*layers, data=alt.NamedData("bands")), "_panel", panels, look)
