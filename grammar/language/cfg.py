"""A weighted context-free grammar, and the .gr files it is read from."""

import hashlib
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from grammar.errors import (
    MAX_DEPTH,
    MAX_GRAMMAR_BYTES,
    MAX_SENTENCE_WORDS,
    MAX_SYMBOLS,
    MAX_VOCABULARY,
    DataError,
    suggest,
)
from grammar.formats.textfile import read_lines, split_fields, stamp, tokenize
from grammar.language.trees import Tree, literal

BUNDLED = ("mccoy2020", "mulligan2021")
START, END_MARKS, BRACKETS = "SOS", (".", "?"), ("[", "]")
_MOST_NODES = 250_000

# Which alternative was taken at each symbol that has several, in the order of a leftmost derivation.
Derivation = tuple[int, ...]


class Rule(NamedTuple):
    probability: float
    right: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Grammar:
    name: str
    paper: str | None  # whose sampling and metrics it asks for, in a `#: paper NAME` line
    phrases: dict[str, list[Rule]]
    classes: dict[str, dict[str, float]]  # word class -> word -> probability
    words: list[str]  # by id: the start token, the end marks, then in the order of the file
    digest: str
    # Trees share their equal parts, which saves most of the time and memory that they would take.
    _nodes: dict[object, Tree] = field(default_factory=dict, repr=False)

    @cached_property
    def ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    def start(
        self, task: str, *, ambiguous: bool = True, auxiliaries: bool = False, gen: bool = False
    ) -> str:
        """The most specific start symbol that the file defines for this part of a dataset."""
        wanted = {"_auxiliaries": auxiliaries, "_gen": gen, "_unambiguous": not ambiguous, "": True}
        for symbol in [f"ROOT_{task}{suffix}" for suffix, applies in wanted.items() if applies] + ["ROOT"]:
            if symbol in self.phrases:
                return symbol
        raise DataError(f"{self.name} has no start symbol for {task}. Add a rule for ROOT or ROOT_{task}.")

    def tree(self, start: str, derivation: Derivation) -> Tree:
        """The sentence's tree, without its full stop."""
        if tree := self._nodes.get((start, derivation)):
            return tree
        if len(self._nodes) > _MOST_NODES:
            self._nodes.clear()
        tree = self._grow(start, iter(derivation), 0, 0)
        last = tree.leaves[-1]
        if len(tree.leaves) > 1 and self.is_full_stop(last.label):
            tree = tree.without(last)
        if len(tree.leaves) > MAX_SENTENCE_WORDS:
            raise self.too_long()
        self._nodes[start, derivation] = tree
        return tree

    def is_full_stop(self, label: str) -> bool:
        return self.classes[label].keys() == {"."}

    def too_long(self) -> DataError:
        return DataError(
            f"{self.name} makes sentences past the limits of {MAX_SENTENCE_WORDS} words and {MAX_DEPTH} "
            "levels. Shorten its rules, or lower the weights of the recursive ones."
        )

    def _grow(self, symbol: str, choices: Iterator[int], position: int, depth: int) -> Tree:
        if depth > MAX_DEPTH:
            raise self.too_long()
        phrases, nodes = self.phrases, self._nodes
        rules = phrases[symbol]
        children = []
        for part in rules[next(choices) if len(rules) > 1 else 0].right:
            if part in phrases:
                child = self._grow(part, choices, position, depth + 1)
                position += len(child.leaves)
            else:
                key = (part, position)
                child = nodes.get(key) or nodes.setdefault(key, Tree(part, (), position))
                position += 1
            children.append(child)
        phrase = (symbol, tuple(children))
        return nodes.get(phrase) or nodes.setdefault(phrase, Tree(*phrase))


def grammar_path(name: str) -> Path:
    """The file of a bundled grammar, or the path itself."""
    if name in BUNDLED:
        return Path(__file__).parents[1] / f"{name}.gr"
    path = Path(name).expanduser()
    if not path.is_file():
        raise DataError(
            f"grammar: {name!r} is neither a bundled grammar nor a file. {suggest(name, BUNDLED)}"
        )
    return path


def load_grammar(name: str) -> Grammar:
    return _load(name, stamp(grammar_path(name)))


@lru_cache(maxsize=16)
def _load(name: str, _stamp: object) -> Grammar:
    paper = None
    weights: dict[str, list[tuple[float, tuple[str, ...]]]] = {}
    first_use: dict[str, int] = {}
    for number, line in enumerate(read_lines(grammar_path(name), MAX_GRAMMAR_BYTES), 1):
        where, line = f"{name}, line {number}", " ".join(split_fields(line))
        if line.lstrip().startswith("#:"):
            paper = _paper(line, where)
        elif fields := re.split(r"(?:^|\s)#", line)[0].split():
            if not weights and fields[0].lower() in ("weight", "weights"):
                continue
            weight = _weight(fields, where)
            weights.setdefault(fields[1], []).append((weight, tuple(fields[2:])))
            for part in fields[2:]:
                first_use.setdefault(part, number)
    if not weights:
        raise DataError(f"{name} has no rules. Write one per line, as weight<TAB>left<TAB>right.")
    words = {part: number for part, number in first_use.items() if part not in weights}
    _check_words(name, words, list(weights))
    phrases: dict[str, list[Rule]] = {}
    classes: dict[str, dict[str, float]] = {}
    for left, options in weights.items():
        total = math.fsum(weight for weight, _ in options)
        if not 0 < total < math.inf:
            raise DataError(f"{name}: the weights of {left} add up to {total}. Make one of them positive.")
        if all(len(right) == 1 and right[0] in words for _, right in options):
            classes[left] = {}
            for weight, (text,) in options:
                if text in classes[left]:
                    raise DataError(
                        f"{name}: {left} lists {text!r} twice. Keep one line and add the weights."
                    )
                classes[left][text] = weight / total
        else:
            phrases[left] = [
                Rule(weight / total, tuple(literal(part) if part in words else part for part in right))
                for weight, right in options
                if weight
            ]
    classes |= {literal(text): {text: 1.0} for text in words}
    if len(phrases) > MAX_SYMBOLS or len(classes) > MAX_VOCABULARY:
        raise DataError(
            f"{name} is past the limits of {MAX_SYMBOLS:,} phrase symbols and {MAX_VOCABULARY:,} words "
            "and word classes. Use a smaller grammar."
        )
    vocabulary = list(dict.fromkeys([START, *END_MARKS, *words]))
    digest = hashlib.sha256(json.dumps([paper, phrases, classes, vocabulary]).encode()).hexdigest()
    return Grammar(name, paper, phrases, classes, vocabulary, digest)


def _paper(line: str, where: str) -> str:
    fields = line.lstrip()[2:].split()
    if len(fields) != 2 or fields[0] != "paper" or fields[1] not in BUNDLED:
        options = " or ".join(f"'#: paper {paper}'" for paper in BUNDLED)
        raise DataError(f"{where}: {line.strip()!r} is not understood. Write {options}, or remove the colon.")
    return fields[1]


def _weight(fields: list[str], where: str) -> float:
    if len(fields) < 3 or fields[2] in ("->", "-->", "→"):
        raise DataError(f"{where}: {' '.join(fields)!r} is not a rule. Write weight<TAB>left<TAB>right.")
    try:
        weight = float(fields[0])
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise DataError(f"{where}: the weight is {fields[0]!r}. Write a number from 0 up, such as 1 or 0.5.")
    return weight


def _check_words(name: str, words: dict[str, int], symbols: list[str]) -> None:
    """Whatever has no rule is a word, so a misspelt symbol would otherwise end up in the sentences."""
    categories = {symbol.partition("_")[0] for symbol in symbols}
    lowered = {symbol.lower() for symbol in symbols}
    for text, number in words.items():
        if text in (START, "?", *BRACKETS):
            raise DataError(f"{name}, line {number}: {text!r} is reserved. Remove it from the grammar.")
        if tokenize(text) != [text]:
            raise DataError(f"{name}, line {number}: {text!r} holds a mark. Put a space before the mark.")
        category = text.partition("_")[0]
        looks_like_symbol = category[:1].isupper() and (category in categories or category != text)
        if looks_like_symbol or (category != text and text.lower() in lowered):
            raise DataError(
                f"{name}, line {number}: the symbol {text!r} has no rule. Add one. {suggest(text, symbols)}"
            )
