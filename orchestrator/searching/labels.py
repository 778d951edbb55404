"""Labels for the points of a figure, joined where they would overlap."""

from collections.abc import Mapping
from itertools import combinations

from hiersweep.orchestrator.report.figures.charts import LETTER
from hiersweep.orchestrator.report.figures.marks import LINE

Place = tuple[float, float]
"""A position in a figure, in pixels."""


def _text(numbers: list[int]) -> str:
    return ", ".join(map(str, sorted(numbers)))


def joined_labels(places: Mapping[int, Place]) -> dict[int, str]:
    """Gives centred labels for numbered points, by the point that carries each. Neighbours share the first one's."""
    groups = {number: [number] for number in places}

    def overlap(pair: tuple[int, int]) -> bool:
        (x, y), (other_x, other_y) = (places[number] for number in pair)
        letters = sum(len(_text(groups[number])) for number in pair)
        return abs(x - other_x) < (letters / 2 + 1) * LETTER and abs(y - other_y) < LINE

    while True:
        pair = next(filter(overlap, combinations(groups, 2)), None)
        if not pair:
            return {number: _text(group) for number, group in groups.items()}
        first, second = pair
        groups[first] += groups.pop(second)
