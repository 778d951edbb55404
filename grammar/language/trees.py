"""The trees that rules work on.

A leaf names a word class and a place in the source sentence, not a word. A rule therefore runs once per
sentence shape, and its result is filled with the words of every sentence of that shape.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache

INFLECTIONS = ("sg", "pl", "past", "part")


@cache
def features(label: str) -> tuple[str, ...]:
    """`V_trans_past` has the category V and the features trans and past."""
    return tuple(label.split("_")[1:])


@cache
def paradigm(label: str) -> str:
    """The label without its inflection: `V_trans` for `V_trans_past`."""
    return "_".join(part for part in label.split("_") if part not in INFLECTIONS)


def literal(word: str) -> str:
    """The label of the class that holds this word alone."""
    return f"'{word}'"


class Tree:
    """A phrase, or a leaf if it has no children. Trees are never changed in place."""

    __slots__ = ("category", "children", "label", "leaves", "position")

    def __init__(self, label: str, children: tuple[Tree, ...] = (), position: int = -1) -> None:
        self.label = label
        self.category = label.partition("_")[0]
        self.children = children
        self.position = position  # of a leaf in the source; -1 for a phrase or an inserted word
        leaves: tuple[Tree, ...] = () if children else (self,)
        for child in children:
            leaves += child.leaves
        self.leaves: tuple[Tree, ...] = leaves

    def __repr__(self) -> str:
        return f"({self.label} {' '.join(map(repr, self.children))})" if self.children else self.label

    @property
    def features(self) -> tuple[str, ...]:
        return features(self.label)

    def find(self, category: str, outside: str | None = None) -> list[Tree]:
        """The largest nodes of a category, from left to right, skipping phrases of category `outside`."""
        found = []
        for child in self.children:
            if child.category == category:
                found.append(child)
            elif child.children and child.category != outside:
                found += child.find(category, outside)
        return found

    def without(self, leaf: Tree) -> Tree:
        """This tree with a leaf removed."""
        kept = (child for child in self.children if child.leaves != (leaf,))
        return Tree(self.label, tuple([c.without(leaf) if leaf in c.leaves else c for c in kept]))

    def replace(self, changes: Mapping[Tree, Tree]) -> Tree:
        """This tree with some leaves exchanged for other trees."""
        if changes.keys().isdisjoint(self.leaves):
            return self
        if not self.children:
            return changes[self]
        return Tree(self.label, tuple([child.replace(changes) for child in self.children]))

    def becomes(self, label: str) -> Tree:
        """The word of class `label` that has the place which this leaf's word has in its own class."""
        return Tree(label, position=self.position)

    def inflect(self, inflection: str) -> Tree:
        """Another form of this leaf's word: `V_trans_past` inflected as sg is of class `V_trans_sg`."""
        return self.becomes(f"{paradigm(self.label)}_{inflection}")


def join(*parts: Tree) -> Tree:
    """A new phrase. More than two parts nest to the right."""
    return Tree("X", parts)


def word(text: str) -> Tree:
    """A fixed word for a rule to insert. It must appear somewhere in the grammar file."""
    return Tree(literal(text))


def split_depths(tree: Tree) -> list[int]:
    """For each pair of neighbouring leaves, the depth of the node between them, after binarizing."""
    depths: list[int] = []
    _add_depths(tree, 0, depths)
    return depths


def _add_depths(tree: Tree, depth: int, depths: list[int]) -> None:
    while children := tree.children:
        for child in children[:-1]:
            if child.children:
                _add_depths(child, depth + 1, depths)
            depths.append(depth)
            depth += 1
        tree = children[-1]
