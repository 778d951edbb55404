"""What the charts share: colours, marks, and the room that a figure has."""

import textwrap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import altair as alt

from hiersweep.orchestrator.analysis.words import in_words
from hiersweep.orchestrator.report.figures.charts import DOMAIN, FULL, INK, LETTER, METRIC, TITLE
from hiersweep.orchestrator.report.figures.layout import HAS_LEARNED, NOT_LEARNED

BLUE = "#2166ac"
RED = "#c8491b"
GOLD = "#d99400"
GREY = "#b4bcc6"
PALETTE = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#56b4e9", INK, "#e69f00", "#999999"]
"""The colours are after Okabe and Ito, and stay apart for colour-blind readers."""
PLAIN = ".10~g"  # 150 and 0.0005, never 1.5e+2
SHORT_COUNT = "datum.value ? format(datum.value, '~s') : '0'"
"""This labels an axis with 0, 500 and 1k. An axis's own format would give all its labels one unit."""
PUBLISHED = "McCoy et al. (2020)"
DRAFT = "a draft of theirs"
LI = "Li et al. (2025)"
PAPERS = [PUBLISHED, DRAFT, LI]
MOST_PANEL_COLUMNS = 3
CROSS = "M-1,-1L1,1M-1,1L1,-1"
STYLES = {
    HAS_LEARNED: (BLUE, "circle"),
    NOT_LEARNED: (RED, CROSS),
    "finished": (BLUE, "square"),  # in a table without test_exact
    "diverged": ("#7b3294", CROSS),
    "abandoned": (GREY, CROSS),
    PUBLISHED: (GOLD, "diamond"),
    DRAFT: (GOLD, "triangle-up"),
    LI: (GOLD, "square"),
}
IN_ORDER = alt.EncodingSortField("_condition", op="min")
TOOLTIP = [
    alt.Tooltip("_label:N", title="condition"),
    alt.Tooltip("_seed:N", title="seed"),
    alt.Tooltip("run_id:N"),
]

# Sizes in pixels.
LINE = 13  # a line of text
Y_AXIS = 62  # a numeric axis with its title
GAP = 22  # between panels
MOST_HEIGHT = 7000  # of a chart with a row for each condition


@dataclass
class FigureLook:
    """What every figure of a report has in common."""

    states: Sequence[str]
    width: int = FULL
    dense: bool = False
    labels: Mapping[str, str] = field(default_factory=dict)
    factor: str = ""
    levels: Sequence[str] = ()
    """The values of `_colour`, which is the factor that colours runs."""

    @property
    def narrow(self) -> bool:
        return self.width < FULL

    def title(self, name: str) -> str:
        return TITLE if name == METRIC else in_words(name, self.labels)

    def legend(
        self, names: Iterable[str], title: str | None = None, indent: int = Y_AXIS, **more: Any
    ) -> alt.Legend:
        """Makes a legend with as many columns as fit."""
        room = self.width - indent - (len(title) * LETTER + 16 if title else 0)
        longest = max(map(len, names), default=1) * LETTER + 30
        columns = max(1, int(room // longest))
        limit = max(room - 24, 100)
        return alt.Legend(title=title, titleOrient="left", columns=columns, labelLimit=limit, **more)

    def marks(self, states: Sequence[str] = (), indent: int = Y_AXIS) -> dict[str, Any]:
        """Encodes runs. The shape says whether one learned the task, and the colour the same or the factor's level."""
        styles = {state: STYLES[state] for state in states or self.states}
        ink = alt.ExprRef(f"indexof({PAPERS}, datum.value) < 0 ? '{INK}' : '{GOLD}'")
        legend = self.legend(
            styles, indent=indent, orient="bottom", symbolStrokeColor=ink if self.levels else alt.Undefined
        )
        encoding = styled("_state", styles, legend if list(styles) != [HAS_LEARNED] else None)
        if self.levels:
            encoding["color"] = self.colour("_colour", self.levels, self.factor, indent)
        return encoding

    def colour(
        self,
        column: str,
        levels: Sequence[str],
        title: str = "",
        indent: int = Y_AXIS,
        symbol: str = "stroke",
    ) -> alt.Color:
        """Encodes a column by colour. The domain is fixed, so that a level keeps its colour whatever is filtered out.

        Filled marks need a `symbol` with an area, since their legend has no outline.
        """
        colours: dict[str, Any] = {"range": PALETTE} if len(levels) <= len(PALETTE) else {"scheme": "viridis"}
        legend = self.legend(levels, title or None, indent, symbolType=symbol, symbolStrokeWidth=3)
        kind = "N" if "range" in colours else "O"
        return alt.Color(f"{column}:{kind}", scale=alt.Scale(domain=list(levels), **colours), legend=legend)

    def panels(self, count: int) -> tuple[int, int]:
        """Gives the number of columns of a grid of so many panels, and the width of each."""
        room = self.width - Y_AXIS - 14
        if self.narrow or count == 1:
            return 1, room
        columns = 2 if count == 4 else min(count, MOST_PANEL_COLUMNS)
        return columns, room // columns - GAP


@dataclass
class RowLabels:
    """Labels down the side of a chart, wrapped so that they leave it most of its width."""

    labels: Sequence[str]
    look: FigureLook

    def __post_init__(self) -> None:
        self.letters = int(self.look.width * 0.42 / LETTER)
        wrapped = [textwrap.wrap(text, self.letters, break_on_hyphens=False) for text in self.labels]
        self.lines = max(map(len, wrapped), default=1)
        self.width = int(max((len(line) for each in wrapped for line in each), default=0) * LETTER) + 16
        self.room = self.look.width - self.width - 28

    def y(self, column: str = "_label", labelled: bool = True) -> alt.Y:
        lines = wrapping("datum.label", self.letters)
        axis = alt.Axis(
            ticks=False, domain=False, labelPadding=8, labelExpr=lines, labelLineHeight=LINE,
            labelOffset=alt.ExprRef(f"(1 - length({lines})) * {LINE / 2}"),
        )  # fmt: skip
        return alt.Y(f"{column}:N", sort=IN_ORDER, title=None, axis=axis if labelled else None)

    def step(self, roomy: int) -> int:
        """Gives the height of a row, which is `roomy` if there are few and their labels fit."""
        rows = max(len(self.labels), 1)
        wanted = roomy if rows <= 50 else roomy * 2 // 3
        wanted = max(wanted, self.lines * LINE + 4)
        return max(1, min(wanted, MOST_HEIGHT // rows))


def wrapping(text: str, letters: int) -> str:
    """Gives a Vega expression that wraps a text into lines of so many letters."""
    pattern = f"regexp('(.{{1,{letters}}})(?: +|$)|(.{{{letters}}})', 'g')"
    return rf"split(trim(replace('' + {text}, {pattern}, '$1$2\n')), '\n')"


def header(width: int) -> alt.Header:
    return alt.Header(
        labelExpr=wrapping("datum.label", int(width / LETTER)), labelFontSize=11, labelLineHeight=LINE
    )


def title_lines(title: str, width: int) -> str | list[str]:
    if title == TITLE:  # the page fills this one in
        return title
    return textwrap.wrap(title, max(8, int(width / LETTER)), break_long_words=False)


def scale(metric: str) -> alt.Scale:
    if metric in ("test_perplexity", "dev_loss"):
        return alt.Scale(zero=False, padding=8)
    return alt.Scale(domain=DOMAIN if metric == METRIC else [0, 1], padding=8, nice=False)


def data(name: str, *needed: str) -> alt.Chart:
    """Starts a chart of the rows of a dataset that have a value in each `needed` column."""
    chart = alt.Chart(alt.NamedData(name))
    if not needed:
        return chart
    return chart.transform_filter(" && ".join(f"isValid(datum['{column}'])" for column in needed))


def styled(column: str, styles: Mapping[str, tuple[str, str]], legend: alt.Legend | None) -> dict[str, Any]:
    """Encodes each value of a column by a colour and a shape, under one legend."""
    colours = [colour for colour, _ in styles.values()]
    shapes = [shape for _, shape in styles.values()]
    return {
        "color": alt.Color(f"{column}:N", scale=alt.Scale(domain=list(styles), range=colours), legend=legend),
        "shape": alt.Shape(f"{column}:N", scale=alt.Scale(domain=list(styles), range=shapes), legend=legend),
    }


def dots(chart: alt.Chart, size: int, dense: bool, **more: Any) -> alt.Chart:
    """Marks points with a translucent stroke. With `opacity`, a PNG or PDF would composite each one apart."""
    stroke = 1 if size < 30 else 1.4
    if dense:
        size = 8
        stroke = 0.5
    return chart.mark_point(size=size, strokeWidth=stroke, opacity=1, strokeOpacity=0.65, **more)


def stars(conditions: alt.Chart) -> alt.Chart:
    """Marks the conditions that include runs that did not learn the task."""
    return conditions.transform_filter("datum.runs_below_half_test > 0").mark_text(
        text="*", color=RED, fontSize=16
    )
