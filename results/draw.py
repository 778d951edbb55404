"""The replication figure: our runs beside the published results."""

from pathlib import Path
from typing import Any

import altair as alt
import findings
import vl_convert

from orchestrator.analysis.charts import INK, MUTED, THEME
from orchestrator.analysis.plots import BLUE, GOLD, PLAIN
from orchestrator.analysis.results import Row

SHARE = alt.Scale(domain=[0, 1])
WIDTH = 220
NAME = alt.Y("name:N", title=None, sort=None)


def _title(text: str, subtitle: str) -> alt.Title:
    return alt.Title(
        text, subtitle=subtitle, orient="top", fontSize=13, fontWeight="bold", color=INK, subtitleColor=MUTED,
        frame="group",
    )  # fmt: skip


def _chart(rows: list[Row], *columns: str) -> Any:
    return alt.Chart(alt.InlineData(values=[{name: row[name] for name in columns} for row in rows]))


def _trend(setting: str) -> Any:
    row = next(r for r in findings.correlations() if r["setting"] == setting and r["metric"] != "test_exact")
    title = _title(setting.replace("_", " "), "Spearman {rho:+.2f}; published {published:+.2f}".format(**row))
    return (
        _chart(findings.selected(setting).runs.to_dicts(), setting, "gen_first_word")
        .mark_circle(color=BLUE, size=55, opacity=0.85)
        .encode(
            alt.X(f"{setting}:Q", title=None, axis=alt.Axis(format=PLAIN, tickCount=4)),
            alt.Y("gen_first_word:Q", scale=SHARE, title="questions that front the main auxiliary"),
        )
        .properties(width=WIDTH, height=235, title=title)
    )


def _models() -> Any:
    rows = [row for row in findings.medians() if row["metric"] != "test_exact"]
    theirs = _chart(rows, "name", "published_min", "published_median", "published_max").encode(NAME)
    ours = _chart([row | {"value": value} for row in rows for value in row["values"]], "name", "value")
    return alt.layer(
        theirs.mark_bar(color=GOLD, opacity=0.2, size=18).encode(x="published_min:Q", x2="published_max:Q"),
        theirs.mark_tick(color=GOLD, thickness=3, size=22, opacity=1).encode(x="published_median:Q"),
        ours.mark_circle(color=BLUE, size=55, opacity=0.7).encode(
            NAME, alt.X("value:Q", scale=SHARE, title=None)
        ),
    ).properties(
        width=WIDTH,
        height=95,
        title=_title("hierarchical generalization", "our runs; published median and range"),
    )


def _gains() -> Any:
    rows = _chart(findings.gains(), "name", "difference", "low", "high", "published").encode(NAME)
    return alt.layer(
        rows.mark_rule(color=BLUE, strokeWidth=2).encode(x="low:Q", x2="high:Q"),
        rows.mark_tick(color=GOLD, thickness=3, size=22, opacity=1).encode(x="published:Q"),
        rows.mark_circle(color=BLUE, size=55, opacity=1).encode(
            alt.X("difference:Q", title=None, axis=alt.Axis(labelFlush=False))
        ),
    ).properties(
        width=WIDTH,
        height=64,
        title=_title("gain over questions alone", "our mean and 95% interval; published"),
    )


def draw(path: Path) -> None:
    note = "Blue: hiersweep. Gold: McCoy et al. (2020) and, at bottom right, Mulligan et al. (2021)."
    chart = alt.hconcat(_trend("hidden_size"), _trend("learning_rate"), alt.vconcat(_models(), _gains()))
    spec = chart.to_dict() | {"config": THEME, "title": {"text": note, "offset": 12}}
    path.write_bytes(vl_convert.vegalite_to_png(spec, scale=2, allowed_base_urls=[]))
