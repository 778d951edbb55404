"""What a report's page holds: sections of text, tables and figures. rendering.py turns it into HTML.

Blocks name datasets and hold no rows themselves. The filters select from every dataset by its `_condition`,
`_other_condition` and `_conditions` columns, where it has them, and the picker fills in `charts.METRIC`.
Everything given is plain text.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import polars as pl

from hiersweep.orchestrator.analysis.words import Worked
from hiersweep.orchestrator.report.figures.charts import Figure, MetricChoice

Datasets = dict[str, pl.DataFrame]
Format = Literal["text", "badge", "count", "ratio", "number", "signed", "range", "signed_range", "p"]


@dataclass
class Column:
    """A column of a table on the page. `keys` names one column of the dataset, or two for a ratio or a range."""

    title: str
    keys: str | tuple[str, str]
    format: Format = "text"
    flag: str | None = None
    """A column that, where it is true or not 0, puts an asterisk on this one."""
    flag_title: str = "did not learn"
    """The heading of that column in the table's CSV."""
    beside: str | None = None
    """The one metric of the picker with which this column is shown. Such columns stand last."""


@dataclass
class TableBlock:
    """A table on the page. It can be sorted, and is split into pages when it is long."""

    dataset: str
    columns: list[Column]
    caption: str = ""
    examples: str | None = None
    """A column of example outputs, shown when a row is opened: see `examples.py`."""
    metric: str | None = None
    """The metric that its numbers are of, for its CSV. Without one, a row's own `metric` is given."""
    captions_beside: dict[str, str] = field(default_factory=dict)
    """What the caption gains while the picker has a certain metric."""


@dataclass
class Text:
    """A paragraph."""

    text: str
    warning: bool = False


Block = Text | TableBlock | list[Figure]  # figures in one list share a place, with a tab each


@dataclass
class Section:
    title: str
    blocks: list[Block]


@dataclass
class Page:
    title: str
    description: str
    opening: list[Text]
    sections: list[Section]
    datasets: Mapping[str, pl.DataFrame]
    lead: str = ""
    """What a reader must know before all else. It stands under the title."""
    taught: bool = False
    """Whether some runs were trained on examples that decide between the rules."""
    score: str = "score"
    """What the introduction calls the headline metric, which needs a fuller name if the page is about another."""
    tiles: list[tuple[str, str]] = field(default_factory=list)
    """The headline numbers, each as its value and what it is."""
    metrics: list[MetricChoice] = field(default_factory=list)
    """The metrics of the picker. The page opens on the first."""
    conditions: list[str] = field(default_factory=list)
    filters: dict[str, list[str]] = field(default_factory=dict)
    """For each setting that can be filtered, its value in each condition."""
    worked: list[Worked] = field(default_factory=list)
    form: str = "transformation"
    """The form to illustrate if there is no worked example."""
    source: str = ""
    """The name of the sweep or the table, which stands above the title."""
    baselines: dict[int, int] = field(default_factory=dict)
    """For a condition, the one that it is compared with. Filters that keep the first keep the second too."""
    files: list[str] = field(default_factory=list)
    """The files that stand beside the page."""
    file_notes: list[str] = field(default_factory=list)
    """What a reader should know about those files."""

    @property
    def figures(self) -> list[Figure]:
        blocks = [block for section in self.sections for block in section.blocks]
        return [figure for block in blocks if isinstance(block, list) for figure in block]

    @property
    def exported_figures(self) -> list[Figure]:
        return [figure for figure in self.figures if figure.exported]
