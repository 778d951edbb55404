"""Numbers and tables as the docs write them."""

from collections.abc import Iterable, Sequence

NOTHING = "–"


def plain(value: float | None, digits: int = 2) -> str:
    return NOTHING if value is None else f"{value:.{digits}f}"


def signed(value: float) -> str:
    return f"{value:+z.2f}".replace("-", "−")


def with_interval(value: float, low: float | None, high: float | None) -> str:
    if low is None or high is None:
        return signed(value)
    return f"{signed(value)} ({signed(low)} to {signed(high)})"


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])
