"""The one error of this package, and the limits past which it is raised."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_GRAMMAR_BYTES = 1_000_000
MAX_DATA_BYTES = 500_000_000
MAX_SYMBOLS = 1_000
MAX_VOCABULARY = 30_000
MAX_DEPTH = 100
MAX_NESTING = 15
MAX_SENTENCE_WORDS = 200
MAX_SPLIT_SIZE = 2_000_000


class DataError(ValueError):
    """Bad input. The message names the file, the line, the value and the remedy."""


def suggest(word: object, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known word, or all of them if they are few."""
    known = list(known)
    if close := get_close_matches(str(word).lower(), known, n=1) or get_close_matches(str(word), known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(known)}." if len(known) <= 12 else ""
