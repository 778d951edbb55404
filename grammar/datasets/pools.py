"""Draws one task's examples: which sentences go to which split, and which are withheld."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

import numpy as np

from grammar.errors import DataError
from grammar.language.arrays import Array, Sentences, concatenate, row_keys, same_rows
from grammar.language.cfg import Grammar
from grammar.language.sampler import Stream, batches
from grammar.language.templates import Batch, Templates, templates_for
from grammar.tasks.task import Task

# Drawing gives up when this many sentences in a row yield fewer than this many new examples.
_WINDOW, _FEWEST = 200_000, 50


@dataclass(frozen=True)
class Recipe:
    """Everything that one task's examples follow from."""

    grammar: Grammar
    name: str
    task: Task
    evidence: str
    auxiliaries: bool
    withhold: str
    seed: int
    sizes: tuple[tuple[str, int], ...]

    @property
    def templates(self) -> Templates:
        return templates_for(self.grammar, self.name, self.task)

    @property
    def ambiguous(self) -> bool:
        return self.evidence == "ambiguous"

    def start(self, split: str) -> str:
        return self.grammar.start(
            self.name, ambiguous=self.ambiguous, auxiliaries=self.auxiliaries, gen=split == "gen"
        )


class Examples(NamedTuple):
    """Sentences have no end marks or markers yet. `rival` is the other rule's output, or the copy."""

    source: Sentences
    target: Sentences
    rival: Sentences
    transformed: Array
    facts: dict[str, Array]

    def take(self, rows: Array) -> "Examples":
        facts = {name: values[rows] for name, values in self.facts.items()}
        source, target, rival = (part.take(rows) for part in (self.source, self.target, self.rival))
        return Examples(source, target, rival, self.transformed[rows], facts)


@dataclass
class _Drawing:
    recipe: Recipe
    split: str
    seen: set[bytes]
    parts: list[Examples] = field(default_factory=list)

    def stream(self, purpose: str) -> Stream:
        # The evidence is left out, so that hierarchical and linear twins hold the same sentences.
        return Stream(f"{self.recipe.seed}/{self.recipe.name}/{self.split}/{purpose}")

    def draw(self, size: int) -> Examples:
        recipe = self.recipe
        if self.split == "gen":
            balance = recipe.task.balance if recipe.ambiguous else None
            kinds = gen_kinds(recipe, balance) if balance else [0]
            self.fill("gen", {kind: len(range(i, size, len(kinds))) for i, kind in enumerate(kinds)}, balance)
        elif recipe.grammar.paper == "mulligan2021":
            self.fill("transformed", {0: size - size // 2})
            self.fill("copied", {0: size // 2})
        else:
            self.fill("coin", {0: size})
        # Shuffled, so that the head of a split is a fair sample of it.
        return _join(self.parts).take(self.stream("order").permutation(size))

    def fill(self, mode: str, room: dict[int, int], balance: str | None = None) -> None:
        recipe, stream = self.recipe, self.stream(mode)
        source = batches(recipe.templates, recipe.start(self.split), stream)
        drawn = found = 0
        while any(room.values()):
            batch = next(source)
            size = len(batch.shapes)
            transformed = stream.uniform(size) < 0.5 if mode == "coin" else np.full(size, mode != "copied")
            examples = candidates(recipe, batch, transformed, gen=mode == "gen")
            keys = row_keys(examples.source.tokens)
            kinds = examples.facts[balance].tolist() if balance and keys else [0] * len(keys)
            kept = []
            for row, (key, kind) in enumerate(zip(keys, kinds, strict=True)):
                if room.get(kind) and key not in self.seen:
                    self.seen.add(key)
                    room[kind] -= 1
                    kept.append(row)
            if kept:
                self.parts.append(examples.take(np.array(kept)))
            drawn, found = drawn + size, found + len(kept)
            if drawn >= _WINDOW:
                if found < _FEWEST and any(room.values()):
                    raise DataError(
                        f"{recipe.grammar.name} ran out of new sentences for the {self.split} set of "
                        f"{recipe.name}, {sum(room.values()):,} short. Lower the sizes, or add words."
                    )
                drawn = found = 0


def candidates(recipe: Recipe, batch: Batch, transformed: Array, gen: bool) -> Examples:
    """The examples of a batch that may enter the gen set, or the other splits."""
    templates, task = recipe.templates, recipe.task
    source = templates.source(batch)
    withholding = recipe.ambiguous and not gen
    lenient = task.withhold.get(recipe.withhold)
    # Conditions are cheaper than rules, so they go first.
    allowed = np.full(len(transformed), True)
    if gen and task.gen:
        allowed = templates.holds(task.gen, batch, source)
    elif withholding and (condition := lenient or task.withheld):
        rows = np.flatnonzero(transformed)
        allowed[rows] = ~templates.holds(condition, batch.take(rows), source.take(rows))
    rows = np.flatnonzero(allowed)
    batch, source, transformed = batch.take(rows), source.take(rows), transformed[rows]
    changed = batch.take(np.flatnonzero(transformed))
    hierarchical = source.where(transformed, templates.apply(task.hierarchical, changed))
    linear = source.where(transformed, templates.apply(task.linear, changed))
    target, rival = (linear, hierarchical) if recipe.evidence == "linear" else (hierarchical, linear)
    examples = Examples(source, target, rival, transformed, {})
    agree = same_rows(hierarchical.tokens, linear.tokens)
    if gen:
        rows = np.flatnonzero(~agree)
        return examples.take(rows)._replace(facts=templates.facts(batch.take(rows).shapes))
    return examples.take(np.flatnonzero(agree)) if withholding and not lenient else examples


def gen_kinds(recipe: Recipe, fact: str) -> list[int]:
    """The values that a fact takes among gen examples, in a fixed sample of about 4,000 sentences."""
    kinds: set[int] = set()
    for batch in islice(batches(recipe.templates, recipe.start("gen"), Stream("kinds")), 6):
        examples = candidates(recipe, batch, np.full(len(batch.shapes), True), gen=True)
        kinds.update(examples.facts[fact].tolist() if examples.facts else [])
    return sorted(kinds) or [0]


def _join(parts: Sequence[Examples]) -> Examples:
    names = parts[0].facts if parts else {}
    return Examples(
        concatenate([part.source for part in parts]),
        concatenate([part.target for part in parts]),
        concatenate([part.rival for part in parts]),
        np.concatenate([np.empty(0, dtype=bool), *(part.transformed for part in parts)]),
        {name: np.concatenate([part.facts[name] for part in parts]) for name in names},
    )


@lru_cache(maxsize=4)
def draw_pool(recipe: Recipe, earlier: tuple[Recipe, ...]) -> dict[str, Examples]:
    """One task's splits. They share no sentence with each other or with the pools of the earlier recipes."""
    seen: set[bytes] = set()
    for index, other in enumerate(earlier):
        for examples in draw_pool(other, earlier[:index]).values():
            seen.update(row_keys(examples.source.tokens))
    # Dropping repeats uses up the short sentences, so the order changes what each split looks like.
    train_first = recipe.task.train_first and recipe.ambiguous
    order = ("gen", "train", "dev", "test") if train_first else ("gen", "test", "dev", "train")
    sizes = dict(recipe.sizes)
    return {split: _Drawing(recipe, split, seen).draw(sizes[split]) for split in order if split in sizes}
