"""Figures as Vega-Lite: one specification serves the page and the exported PNG, SVG and PDF."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

# A figure that follows the metric picker has these in place of the metric's name and its axis's domain.
METRIC = "__METRIC__"
DOMAIN = ["__DOMAIN__"]

LARGE = 1_000_000  # square pixels
INK, MUTED, GRID = "#1f2933", "#5f6b7a", "#e9edf1"
THEME = {
    "font": "Helvetica, Arial, 'Liberation Sans', sans-serif",
    "background": "white",
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 12, "titleFontSize": 12, "labelColor": INK, "titleColor": INK, "gridColor": GRID,
        "domainColor": "#aab4bf", "tickColor": "#aab4bf", "labelLimit": 0,
    },
    "legend": {"labelFontSize": 12, "titleFontSize": 12, "labelLimit": 0, "symbolOpacity": 1,
               "gradientOpacity": 1},
    "header": {"labelFontSize": 12, "labelFontWeight": "bold", "labelColor": INK},
    "title": {"orient": "bottom", "anchor": "start", "fontSize": 11, "fontWeight": "normal", "color": MUTED},
    "aria": False,  # a description of each of 10,000 points doubles the size of an SVG
}  # fmt: skip


@dataclass
class Metric:
    name: str
    meaning: str = ""
    domain: tuple[float, float] = (0, 1)


@dataclass
class Figure:
    """`chart` is an altair chart that takes its data by name: `alt.NamedData("runs")`."""

    name: str
    """Also the name of its files."""
    title: str
    caption: str
    chart: Any
    note: str = ""
    """Printed inside the figure, so that it travels with an exported copy."""
    exported: bool = True

    @cached_property
    def _drawn(self) -> dict[str, Any]:
        return self.chart.to_dict(validate=False)

    def spec(self) -> dict[str, Any]:
        return (
            self._drawn
            | {"config": THEME}
            | ({"title": {"text": self.note, "offset": 12}} if self.note else {})
        )

    def sources(self, datasets: Iterable[str]) -> list[str]:
        text = json.dumps(self.spec())
        return [name for name in datasets if json.dumps({"name": name}) in text]


def _without_tooltips(node: Any) -> Any:
    if isinstance(node, dict):
        return {key: _without_tooltips(value) for key, value in node.items() if key != "tooltip"}
    return [_without_tooltips(item) for item in node] if isinstance(node, list) else node


def complete_spec(figure: Figure, datasets: Mapping[str, pl.DataFrame], metric: Metric | None) -> str:
    """The figure for one metric, as JSON that holds its data. page.js does the same in the browser."""
    text = json.dumps(_without_tooltips(figure.spec()))
    if metric:
        text = text.replace(METRIC, metric.name).replace(json.dumps(DOMAIN), json.dumps(metric.domain))
    data = {
        name: datasets[name].select(c for c in datasets[name].columns if c in text).write_json()
        for name in figure.sources(datasets)
    }
    inline = ",".join(f"{json.dumps(name)}:{rows}" for name, rows in data.items())
    return f'{text[:-1]},"datasets":{{{inline}}}}}' if data else text


def export_figures(
    figures: Iterable[Figure], datasets: Mapping[str, pl.DataFrame], metric: Metric | None, folder: Path
) -> None:
    """Writes NAME.png, NAME.svg and NAME.pdf for each figure, without a browser or a network."""
    import vl_convert

    for figure in (f for f in figures if f.exported):
        folder.mkdir(exist_ok=True)
        svg = vl_convert.vegalite_to_svg(complete_spec(figure, datasets, metric), allowed_base_urls=[])
        (folder / f"{figure.name}.svg").write_text(svg, encoding="utf-8")
        # Only a figure several screens long gets fewer pixels, and that one is read on a screen.
        size = re.search(r'width="([\d.]+)" height="([\d.]+)"', svg)
        scale = 1 if size and float(size[1]) * float(size[2]) > LARGE else 2
        (folder / f"{figure.name}.png").write_bytes(vl_convert.svg_to_png(svg, scale=scale))
        (folder / f"{figure.name}.pdf").write_bytes(vl_convert.svg_to_pdf(svg))
