"""Messages go to stderr, and results to stdout."""

import json
from functools import cache
from typing import Any

from rich.console import Console


@cache
def console() -> Console:
    return Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(text: str) -> None:
    console().print(text)


def result(text: str, data: dict[str, Any], as_json: bool) -> None:
    print(json.dumps(data, allow_nan=False) if as_json else text, flush=True)


def duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("h", 3600), ("min", 60)):
        if seconds >= 1.5 * size:
            return f"{seconds / size:.{0 if unit == 'min' else 1}f} {unit}"
    return f"{max(seconds, 1):.0f} s"


def size(number: float) -> str:
    """Of so many bytes."""
    return f"{number / 1e9:,.1f} GB" if number >= 1e9 else f"{number / 1e6:.1f} MB"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
