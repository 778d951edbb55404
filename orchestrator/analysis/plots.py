"""The charts of a sweep, over the datasets of `layout.py`. Importing this imports altair."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import altair as alt

from orchestrator.analysis.charts import DOMAIN, GRID, INK, METRIC
from orchestrator.analysis.layout import LEARNED, UNLEARNED, Axis

BLUE, RED, GOLD, GREY = "#2166ac", "#c8491b", "#d99400", "#b4bcc6"
PLAIN = ".10~g"  # 150 and 0.0005, never 1.5e+2
PUBLISHED = "published median and quartiles"
DRAFT = "the same, from a draft"
CROSS = "M-1,-1L1,1M-1,1L1,-1"
STYLES = {
    LEARNED: (BLUE, "circle"),
    UNLEARNED: (RED, CROSS),
    "finished": (BLUE, "square"),  # in a table without test_exact
    "diverged": ("#7b3294", CROSS),
    PUBLISHED: (GOLD, "diamond"),
    DRAFT: (GOLD, "triangle-up"),
}
SIDE_COLOURS = [INK, "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", GREY]
IN_ORDER = alt.EncodingSortField("_condition", op="min")
TOOLTIP = [
    alt.Tooltip("_label:N", title="condition"),
    alt.Tooltip("_seed:N", title="seed"),
    alt.Tooltip("run_id:N"),
]


@dataclass
class Panel:
    metric: str
    width: int
    title: str = ""

    def scale(self) -> alt.Scale:
        return alt.Scale(domain=DOMAIN if self.metric == METRIC else [0, 1], padding=8, nice=False)


def data(name: str, *needed: str) -> alt.Chart:
    chart = alt.Chart(alt.NamedData(name))
    return chart.transform_filter(" && ".join(f"isValid(datum['{c}'])" for c in needed)) if needed else chart


def styled(field: str, styles: Mapping[str, tuple[str, str]]) -> dict[str, Any]:
    """A colour and a shape for each value of a field, under one legend."""
    legend = alt.Legend(title=None, orient="top")
    colours, shapes = ([style[part] for style in styles.values()] for part in (0, 1))
    return {
        "color": alt.Color(f"{field}:N", scale=alt.Scale(domain=list(styles), range=colours), legend=legend),
        "shape": alt.Shape(f"{field}:N", scale=alt.Scale(domain=list(styles), range=shapes), legend=legend),
    }


def _by_state(states: Sequence[str]) -> dict[str, Any]:
    return styled("_state", {state: STYLES[state] for state in states})


def _dots(chart: alt.Chart, size: int, dense: bool, **more: Any) -> alt.Chart:
    """Points, translucent through their stroke: `opacity` makes a PNG or PDF composite each one apart."""
    size, stroke = (8, 0.5) if dense else (size, 1 if size < 30 else 1.4)
    return chart.mark_point(size=size, strokeWidth=stroke, opacity=1, strokeOpacity=0.65, **more)


def _rows(labelled: bool = True) -> alt.Y:
    axis = alt.Axis(ticks=False, domain=False, labelPadding=8) if labelled else None
    return alt.Y("_label:N", sort=IN_ORDER, title=None, axis=axis)


def _step(rows: int, roomy: int) -> alt.Step:
    return alt.Step(max(1, min(roomy if rows <= 50 else roomy * 2 // 3, 7000 // rows)))


def _stars(conditions: alt.Chart) -> alt.Chart:
    return conditions.transform_filter("datum.runs_below_half_test > 0").mark_text(
        text="*", color=RED, fontSize=16
    )


def boxes(
    panels: Sequence[Panel], states: Sequence[str], rows: int, dense: bool, needs: str = "_label"
) -> Any:
    """A row per condition: every run, the quartiles and the median. `needs` drops rows where it is null.

    Without `states` there are no points.
    """
    drawn: list[Any] = []
    beside = PUBLISHED in states
    step = _step(rows, 48 if rows <= 8 else 34 if beside else 28)
    height = step["step"]
    box, up, below = (height * share for share in ((0.48, -0.13, 0.3) if beside else (0.62, 0, 0)))
    for panel in panels:
        m = panel.metric
        axis = alt.Axis(orient="top" if rows > 30 else "bottom", tickCount=max(2, panel.width // 80))
        x: dict[str, Any] = {"scale": panel.scale(), "title": panel.title or m, "axis": axis}
        y = _rows(labelled=not drawn)
        summary = data("conditions", needs).encode(y=y)
        tooltip = [TOOLTIP[0], alt.Tooltip(f"{m}_median:Q", title="median", format=".3f")]
        scored = summary.transform_filter(f"isValid(datum['{m}_median'])")
        layers = [
            summary.mark_rule(color=GRID, yOffset=height / 2),
            scored.transform_filter(f"isValid(datum['{m}_q1'])")
            .mark_bar(size=box, yOffset=up, fill="#dce8f4", stroke="#7f9fc2")
            .encode(x=alt.X(f"{m}_q1:Q", **x), x2=f"{m}_q3:Q", tooltip=tooltip),
            _dots(
                data("runs", m),
                36 if rows <= 8 else 18,
                dense,
                yOffset=alt.ExprRef(f"datum._jitter * {box * 0.42} + {up}"),
            ).encode(x=alt.X(f"{m}:Q", **x), y=y, tooltip=[*TOOLTIP, f"{m}:Q"], **_by_state(states)),
            scored.mark_tick(color=INK, thickness=2.5, size=box * 1.15, yOffset=up, opacity=1).encode(
                x=alt.X(f"{m}_median:Q", **x), tooltip=tooltip
            ),
        ]
        if not states:
            layers[2] = _stars(summary).encode(x=alt.value(panel.width + 4))
        if beside:
            theirs = data("published_marks").transform_filter(f"datum.shown_on == '{m}'").encode(y=y)
            layers += [
                theirs.mark_rule(color=GOLD, strokeWidth=2, yOffset=below).encode(
                    x=alt.X("published_q1:Q", **x), x2="published_q3:Q"
                ),
                theirs.mark_point(size=40, fill=GOLD, opacity=1, yOffset=below).encode(
                    x=alt.X("published_median:Q", **x), tooltip="published_median:Q", **_by_state(states)
                ),
            ]
        drawn.append(alt.layer(*layers, width=panel.width, height=step))
    return alt.hconcat(*drawn, spacing=24).resolve_scale(y="shared")


def _logarithmic(axis: Axis) -> bool:
    return axis.levels[0] > 0 and axis.levels[-1] / axis.levels[0] > 30


def trend(panels: Sequence[Panel], states: Sequence[str], axis: Axis, dense: bool) -> Any:
    """Every run against a numeric setting, with a LOESS curve or a line through the medians."""
    log = _logarithmic(axis)
    scale = alt.Scale(type="log" if log else "linear", zero=False, nice=False, padding=12)
    ticks = alt.Axis(
        format=PLAIN, tickCount=6, values=axis.levels if len(axis.levels) <= 8 else alt.Undefined
    )
    x = alt.X(f"{axis.x}:Q", title=axis.setting, scale=scale, axis=ticks)
    marks = _by_state(states)
    line: dict[str, Any] = {}
    if axis.groups > 1:
        # A fixed domain, so that a series keeps its colour whatever the pickers leave out.
        names = list(dict.fromkeys(axis.series.values()))
        colours = alt.Scale(domain=names, scheme="tableau10" if axis.groups <= 10 else "tableau20")
        legend = alt.Legend(title=None, orient="bottom", columns=3, symbolType="stroke")
        line["color"] = marks["color"] = alt.Color(
            f"{axis.group}:N", sort=IN_ORDER, scale=colours, legend=legend
        )
    drawn: list[Any] = []
    for panel in panels:
        m = panel.metric
        runs = data("runs", m, axis.x)
        y = alt.Y(f"{m}:Q", title=panel.title or m, scale=panel.scale())
        if axis.smooth:
            fitted = (
                runs.transform_calculate(_t=f"log(datum.{axis.x})" if log else f"datum.{axis.x}")
                .transform_loess("_t", m, groupby=[axis.group], bandwidth=0.6)
                .transform_calculate(**{axis.x: "exp(datum._t)" if log else "datum._t"})
            )
        else:
            fitted = runs.transform_aggregate(
                [alt.AggregatedFieldDef("median", m, **{"as": m})], groupby=[axis.group, axis.x]
            )
        points = _dots(runs, 36, dense)
        drawn.append(
            alt.layer(
                points.encode(x=x, y=y, tooltip=[*TOOLTIP, f"{m}:Q"], **marks),
                fitted.mark_line(color=INK, strokeWidth=2, clip=True).encode(x=x, y=y, **line),
                width=panel.width,
                height=300,
            )
        )
    return alt.hconcat(*drawn, spacing=28)


def heat(axis: Axis) -> Any:
    """Medians on a grid, grey where the median run did not learn the task."""
    median = f"{METRIC}_median"
    cells = (
        data("conditions", axis.x)
        .transform_calculate(
            _grey="isValid(datum.test_exact_median) && datum.test_exact_median < 0.5",
            _dark=f"datum.{median} > lerp(domain('color'), 0.55)",
            _number=f"format(datum.{median}, abs(datum.{median}) < 100 ? '.2f' : ',.0f')",
            _text=f"isValid(datum.{median}) ? datum._number + (datum.runs_below_half_test ? '*' : '') : '–'",
        )
        .encode(
            x=alt.X(
                f"{axis.x}_text:O", sort=alt.EncodingSortField(axis.x, op="min"), title=axis.setting
            ).axis(labelAngle=0, orient="top", ticks=False, domain=False),
            y=alt.Y(f"{axis.group}:N", sort=IN_ORDER, title=None).axis(
                ticks=False, domain=False, labelPadding=8
            ),
            tooltip=[TOOLTIP[0], f"{median}:Q", "planned:Q", "finished:Q", "learned:Q"],
        )
    )
    colour = alt.Color(
        f"{median}:Q", scale=alt.Scale(domain=DOMAIN, scheme="blues"), title=["median", METRIC]
    )
    ink = alt.ExprRef(f"datum._grey ? '#707a86' : datum._dark ? 'white' : '{INK}'")
    return alt.layer(
        cells.transform_filter(f"isValid(datum.{median})")
        .mark_rect(stroke="white", strokeWidth=2)
        .encode(color=colour),
        cells.transform_filter("datum._grey").mark_rect(fill="#e4e4e4", stroke="white", strokeWidth=2),
        cells.mark_text(fontSize=13, color=ink).encode(text="_text:N"),
        width=alt.Step(72),
        height=_step(axis.groups, 32),
    )


def few_shot(axis: Axis, states: Sequence[str], sides: Sequence[str], dense: bool) -> Any:
    """Means against the number of shots, on a log axis that has room for 0."""
    x = alt.X(f"{axis.x}:Q", title="shots (log scale)").scale(type="symlog", nice=False, padding=12)
    x = x.axis(values=axis.levels, format="d", labelOverlap=False, labelFontSize=11)
    y: dict[str, Any] = {"title": METRIC, "scale": Panel(METRIC, 0).scale()}
    colour = (
        alt.Color("_sides:N", title="side tasks", sort=IN_ORDER)
        .scale(domain=sides, range=SIDE_COLOURS)
        .legend(symbolType="stroke")
    )
    dashes = alt.Scale(
        domain=["", "hierarchical", "linear", "ambiguous"], range=[[1, 0], [1, 0], [5, 3], [1, 2]]
    )
    legend = alt.Legend(title="side tasks' rule", values=["hierarchical", "linear"], symbolStrokeColor=INK)
    points = _dots(alt.Chart(), 12, dense, xOffset=alt.ExprRef("datum._jitter * 6"))
    shape = _by_state(states)["shape"].legend(title="runs", symbolStrokeColor=INK)
    lines = alt.Chart().mark_line(strokeWidth=2).encode(x=x, y=alt.Y(f"mean({METRIC}):Q", **y), color=colour)
    layers = alt.layer(
        points.encode(x=x, y=alt.Y(f"{METRIC}:Q", **y), color=colour, shape=shape, tooltip=TOOLTIP),
        lines.encode(
            strokeDash=alt.StrokeDash("_rule:N", scale=dashes, legend=legend), detail=f"{axis.group}:N"
        ),
        data=alt.NamedData("runs"),
        width=270,
        height=300,
    )
    panels = layers.facet(alt.Facet("_target:N", sort=IN_ORDER, title=None), columns=3)
    return panels.transform_filter(f"isValid(datum.{METRIC}) && isValid(datum.{axis.x})")


def stacked(parts: dict[str, tuple[str, str]], rest: str | None, rows: int, axis: Axis | None) -> Any:
    """Mean shares of the categories in `parts` (metric -> name, colour), a bar for each condition."""
    columns = {f"{metric}_mean": style for metric, style in parts.items()}
    base = data("conditions", *columns)
    if rest:
        base = base.transform_calculate(_rest="max(0, 1 - " + " - ".join(f"datum.{c}" for c in columns) + ")")
        columns["_rest"] = (rest, GREY)
    names, colours = (list(column) for column in zip(*columns.values(), strict=True))
    bars = (
        base.transform_fold(list(columns), as_=["_part", "_share"])
        .transform_calculate(_order=f"indexof({list(columns)}, datum._part)")
        .transform_calculate(_name=f"{names}[datum._order]")
        .mark_bar()
        .encode(
            color=alt.Color("_name:N", title=None)
            .scale(domain=names, range=colours)
            .legend(orient="top", columns=2),
            order="_order:Q",
            tooltip=[
                TOOLTIP[0],
                alt.Tooltip("_name:N", title="output"),
                alt.Tooltip("_share:Q", title="share", format=".3f"),
            ],
        )
    )
    share: dict[str, Any] = {
        "title": "mean share of gen outputs",
        "scale": alt.Scale(domain=[0, 1], clamp=True),
    }
    stars = _stars(base)
    if axis:
        x = alt.X(f"{axis.x}:O", title=axis.setting).axis(
            labelAngle=0, labelOverlap="parity", labelSeparation=12, format=PLAIN, ticks=False
        )
        layers = bars.encode(x=x, y=alt.Y("_share:Q", **share)), stars.encode(x=x, y=alt.value(-4))
        return alt.layer(*layers, width=min(860, 60 * rows), height=260)
    layers = bars.encode(x=alt.X("_share:Q", **share), y=_rows()), stars.encode(x=alt.value(568), y=_rows())
    return alt.layer(*layers, width=560, height=_step(rows, 22))


def curves(measure: str, states: Sequence[str], panel: str | None, panels: int, axis: Axis | None) -> Any:
    """A line per run. With an axis, its colour is that setting and a dashed line did not learn."""
    loss = measure == "train_loss"
    encoding: dict[str, Any] = {"color": _by_state(states)["color"]}
    if axis:
        kind = "symlog" if axis.kind == "shots" else "log" if _logarithmic(axis) else "linear"
        scale = alt.Scale(scheme=alt.SchemeParams("viridis", extent=[0, 0.9]), type=kind, nice=False)  # type: ignore[arg-type]
        few = len(axis.levels) <= 12
        colour = alt.Color(
            f"{axis.x}:{'O' if few else 'Q'}", title=axis.setting, legend=alt.Legend(format=PLAIN)
        )
        encoding["color"] = colour.scale(scheme=scale["scheme"]) if few else colour.scale(scale)
        dashes = alt.Scale(
            domain=states, range=[[1, 0] if s in (LEARNED, "finished") else [3, 3] for s in states]
        )
        encoding["strokeDash"] = alt.StrokeDash("_state:N", scale=dashes, title=None)
    width, height = (700, 320) if panels == 1 else (400, 220) if panels in (2, 4) else (280, 150)
    lines = (
        data("curves", measure)
        .transform_filter(f"datum.{measure} > 0" if loss else "true")
        .mark_line(strokeWidth=1, strokeOpacity=0.7)
        .encode(
            x=alt.X("step:Q").axis(labelExpr="datum.value ? format(datum.value, '~s') : '0'", tickCount=5),
            y=alt.Y(f"{measure}:Q", scale=alt.Scale(type="log") if loss else alt.Scale(domain=[0, 1])).axis(
                tickCount=4
            ),
            detail="run_id:N",
            tooltip=[*TOOLTIP, "step:Q", f"{measure}:Q"],
            **encoding,
        )
        .properties(width=width, height=height)
    )
    if panel is None or panels == 1:
        return lines
    header = alt.Header(labelLimit=width + 10, labelFontSize=11)
    facet = alt.Facet(f"{panel}:N", sort=IN_ORDER, title=None, header=header, columns=2 if panels == 4 else 3)
    return lines.encode(facet=facet)
