"""Reads a file of examples into word ids, checking every line."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

from grammar.config import DataConfig
from grammar.datasets.dataset import SPLITS
from grammar.errors import MAX_SENTENCE_WORDS, MAX_SPLIT_SIZE, DataError, suggest
from grammar.formats.files import find_files, read_examples
from grammar.formats.textfile import stamp, tokenize
from grammar.language.arrays import PAD, Sentences, pad_rows, widen
from grammar.language.cfg import BRACKETS, BUNDLED, END_MARKS, Grammar, load_grammar
from grammar.language.trees import Tree, join, split_depths

READER_VERSION = 1


@dataclass(frozen=True, eq=False)
class Table:
    """Sentences with end marks but no markers or brackets. Depths come from the brackets, or are padding."""

    path: Path
    lines: list[int]
    markers: list[str]
    distinct_markers: frozenset[str]
    source: Sentences
    target: Sentences
    bracketed: bool
    digest: str

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"


def read_tables(
    config: DataConfig, grammar: Grammar, splits: Sequence[str] = SPLITS, limit: int | None = None
) -> dict[str, Table]:
    """An empty file counts as a missing one."""
    markers = tuple(marker for task in config.tasks.values() for marker in task.markers)
    files = find_files(config, splits)
    tables = {split: _read(path, stamp(path), grammar, markers, limit) for split, path in files.items()}
    for split, table in tables.items():
        if not table.lines and (split in ("train", "dev") or not any(t.lines for t in tables.values())):
            raise DataError(f"{table.path} has no examples. Write one source<TAB>target per line.")
    return {split: table for split, table in tables.items() if table.lines}


def task_of(config: DataConfig, marker: str, preferred: Sequence[str]) -> str:
    return next(name for name in (*preferred, *config.tasks) if marker in config.tasks[name].markers)


def main_task(config: DataConfig, tables: dict[str, Table]) -> str:
    """The task of most examples in the last split that there is."""
    [(marker, _)] = Counter(list(tables.values())[-1].markers).most_common(1)
    return task_of(config, marker, [config.task])


def tasks_in(config: DataConfig, tables: dict[str, Table]) -> list[str]:
    """The target, then any other task in the files. The gen set must belong to the target."""
    target = config.task
    own, last = config.tasks[target].markers, list(tables.values())[-1]
    if "gen" in tables:
        strays = last.distinct_markers - {own[0]}
    else:
        strays = last.distinct_markers if last.distinct_markers.isdisjoint(own) else frozenset()
    if strays:
        row, marker = next((row, marker) for row, marker in enumerate(last.markers) if marker in strays)
        other = task_of(config, marker, [target])
        remedy = "A gen set holds no copies: remove the line" if other == target else f"Set task to {other}"
        raise DataError(f"{last.where(row)}: the marker is {marker!r}, but the task is {target}. {remedy}.")
    markers = sorted(frozenset().union(*(table.distinct_markers for table in tables.values())))
    tasks = [target]
    # A copy's marker may be shared between tasks, so the transformations' markers come first.
    for marker in sorted(markers, key=lambda m: all(task.markers[0] != m for task in config.tasks.values())):
        tasks.append(task_of(config, marker, tasks))
    return list(dict.fromkeys(tasks))


@lru_cache(maxsize=16)
def _read(path: Path, _stamp: object, grammar: Grammar, known: tuple[str, ...], limit: int | None) -> Table:
    lines, markers = list[int](), list[str]()
    sources, targets = _Column(grammar), _Column(grammar)
    digest = hashlib.sha256()
    for number, source_text, target_text in islice(read_examples(path), limit):
        source, target = tokenize(source_text), tokenize(target_text)
        try:
            if len(lines) == MAX_SPLIT_SIZE:
                raise DataError(f"this is past the limit of {MAX_SPLIT_SIZE:,} examples. Use fewer.")
            markers.append(_take_marker(source, known))
            sources.add(source, "source", (".",))
            targets.add(target, "target", END_MARKS)
        except DataError as error:
            raise DataError(f"{path}, line {number}: {error}") from None
        lines.append(number)
        digest.update(f"{' '.join(source)} {markers[-1]}\t{' '.join(target)}\n".encode())
    bracketed = any(sources.depths)
    return Table(
        path,
        lines,
        markers,
        frozenset(markers),
        sources.done(),
        targets.done(),
        bracketed,
        digest.hexdigest(),
    )


def _take_marker(source: list[str], known: tuple[str, ...]) -> str:
    if source[:1] == ["["] and source[-1] == "]" and source[-2].lower() in known:
        source[:] = source[1:-1]  # a bracket round the whole, marker included
    found = source.pop() if source else ""
    if found.lower() not in known:
        raise DataError(
            f"the source ends in {found!r}, not in a task's marker. {suggest(found, known)} "
            "Other markers need a task of your own."
        )
    return found.lower()


class _Column:
    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar
        self.ids = {word: index for word, index in grammar.ids.items() if index and word not in END_MARKS}
        self.tokens: list[list[int]] = []
        self.depths: list[tuple[int, ...]] = []

    def add(self, words: list[str], side: str, end_marks: tuple[str, ...]) -> None:
        if len(words) > 5 * MAX_SENTENCE_WORDS:
            raise self._too_long(side)
        layout = ""
        if "[" in words or "]" in words:
            layout = "".join([word if word in BRACKETS else "w" for word in words])
            words = [word for word in words if word not in BRACKETS]
        if len(words) > MAX_SENTENCE_WORDS:
            raise self._too_long(side)
        if len(words) < 2 or words[-1] not in end_marks:
            raise DataError(
                f"the {side} {' '.join(words)!r} is not a sentence that ends in "
                f"{' or '.join(map(repr, end_marks))}. Complete it."
            )
        try:
            self.tokens.append([*map(self.ids.__getitem__, words[:-1]), self.grammar.ids[words[-1]]])
        except KeyError as error:
            raise self._unknown(error.args[0]) from None
        self.depths.append(_bracket_depths(layout) if layout else ())

    def done(self) -> Sentences:
        tokens = pad_rows(self.tokens)
        return Sentences(tokens, widen(pad_rows(self.depths), tokens.shape[1]))

    def _too_long(self, side: str) -> DataError:
        return DataError(f"the {side} is past the limit of {MAX_SENTENCE_WORDS} words. Remove the line.")

    def _unknown(self, word: str) -> DataError:
        if word in END_MARKS:
            return DataError(
                f"{word!r} stands inside a sentence. Write one sentence on each side of the tab."
            )
        others = [name for name in BUNDLED if name != self.grammar.name and word in load_grammar(name).ids]
        hint = f"The grammar {others[0]} has it." if others else suggest(word, self.ids)
        return DataError(
            f"{word!r} is not a word of the grammar {self.grammar.name}. Correct it, or set grammar to one "
            f"that has it. {hint}".strip()
        )


@lru_cache(maxsize=100_000)
def _bracket_depths(layout: str) -> tuple[int, ...]:
    """The split depths of a layout such as `[[ww]w]w`."""
    open_phrases: list[list[Tree]] = [[]]
    for sign in layout:
        if sign == "[":
            open_phrases.append([])
        elif sign == "w":
            open_phrases[-1].append(Tree(sign))
        elif len(open_phrases) > 1 and open_phrases[-1]:
            phrase = join(*open_phrases.pop())
            open_phrases[-1].append(phrase)
        else:
            raise DataError("a ']' closes nothing, or an empty phrase. Balance the brackets.")
    if len(open_phrases) > 1:
        raise DataError("a '[' is never closed. Balance the brackets.")
    return (*split_depths(join(*open_phrases[0])), PAD)
