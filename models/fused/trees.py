"""The loops of the tree encoder and decoder, with all the nodes of a level in one product.

A run's nodes are the rows of one array: a spare row, the given nodes, then each level's results. Where a run has
fewer nodes in a level than another, it fills up with joins that read the spare row and whose results nothing uses.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from models.fused.gates import ONE, Backward, by_gate, gru, sigmoid
from models.fused.taped import Array, buffer
from models.layers import Linear

Node = tuple[int, int]
"""A level, and a place in it. Level 0 holds the spare row and the given nodes."""
SPARE = (0, 0)


class _Levels:
    """Collects the nodes that each run's joins read, level by level, and numbers them as rows."""

    def __init__(self, runs: int, given: int, reads: int, writes: int) -> None:
        self._runs, self._reads, self._writes = runs, reads, writes
        self._levels: list[list[list[Node]]] = []
        self._starts = [0, 1 + given]

    def join(self, run: int, *inputs: Node) -> Node:
        """The first of the nodes that it makes."""
        level = max(inputs)[0]
        if level == len(self._levels):
            self._levels.append([[] for _ in range(self._runs)])
        read = self._levels[level][run]
        read += inputs
        return level + 1, (len(read) // self._reads - 1) * self._writes

    def close(self) -> None:
        self.steps: list[tuple[Array, slice, slice]] = []
        """For each level: the rows it reads, the rows it writes, and its joins' part of a tape."""
        self.joins = 0
        for level in self._levels:
            count = max(map(len, level)) // self._reads
            self._starts.append(self._starts[-1] + count * self._writes)
            self.steps.append(
                (self.rows(level), slice(*self._starts[-2:]), slice(self.joins, self.joins + count))
            )
            self.joins += count
        self.count = self._starts[-1]

    def rows(self, nodes: list[list[Node]]) -> Array:
        longest = max(map(len, nodes))
        return np.array(
            [[self._starts[level] + i for level, i in run] + [0] * (longest - len(run)) for run in nodes]
        )


class _LevelMap:
    """A linear map whose tape has a row for each join."""

    def __init__(self, layer: Linear, joins: int) -> None:
        runs, inputs, outputs = layer.matrix.weight.shape
        self.layer, self.x, self.g = layer, buffer(runs, joins, inputs), buffer(runs, joins, outputs)

    def forward(self, part: slice, x: Array) -> Array:
        self.x[:, part] = x
        return self.layer.matrix.on_arrays(x.shape[1])(x)

    def backward(self, part: slice, g: Array) -> Array:
        self.g[:, part] = g
        return self.layer.transpose.on_arrays(g.shape[1])(g)

    def record(self) -> None:
        if self.x.size:
            self.layer.record(torch.from_numpy(self.x), torch.from_numpy(self.g))


def _nodes(levels: _Levels, given_RMH: Array) -> Array:
    runs, given, size = given_RMH.shape
    nodes = np.zeros((runs, levels.count, size), dtype=np.float32)
    nodes[:, 1 : 1 + given] = given_RMH
    return nodes


class MergeLoop:
    """From the leaves (R × B × S × H) to the roots (R × B × H)."""

    def __init__(self, encoder: Any, joins: Tensor) -> None:
        runs, sentences, words = len(joins), joins.shape[1], joins.shape[2] + 1
        self.levels, roots = _Levels(runs, sentences * words, reads=2, writes=1), []
        for run, trees in enumerate(joins.tolist()):
            tops = []
            for sentence, tree in enumerate(trees):
                slots = [(0, 1 + sentence * words + word) for word in range(words)]
                for left, right in reversed(tree):
                    slots[left] = self.levels.join(run, slots[left], slots[right])
                tops.append(slots[0])
            roots.append(tops)
        self.levels.close()
        self.run_R1, self.roots, self.words = np.arange(runs)[:, None], self.levels.rows(roots), words
        layers = encoder.gates_a, encoder.gates_b, encoder.new_a, encoder.new_b
        self.maps = [_LevelMap(layer, self.levels.joins) for layer in layers]
        self.saved: list[tuple[Array, ...]] = []

    def forward(self, *inputs: Array) -> tuple[Array, ...]:
        gates_a, gates_b, new_a, new_b = self.maps
        runs, _, _, size = inputs[0].shape
        nodes = _nodes(self.levels, inputs[0].reshape(runs, -1, size))
        for read, written, part in self.levels.steps:
            a, b = nodes[self.run_R1, read[:, 0::2]], nodes[self.run_R1, read[:, 1::2]]
            rl, rr, zl, zr, z = gates = by_gate(
                sigmoid(gates_a.forward(part, a) + gates_b.forward(part, b)), size
            )
            new = np.tanh(new_a.forward(part, rl * a) + new_b.forward(part, rr * b))
            nodes[:, written] = zl * a + zr * b + z * new
            self.saved.append((a, b, gates, new))
        return (nodes[self.run_R1, self.roots],)

    def backward(self, *gradients: Array) -> tuple[Array, ...]:
        gates_a, gates_b, new_a, new_b = self.maps
        runs, sentences, size = gradients[0].shape
        g_nodes = np.zeros((runs, self.levels.count, size), dtype=np.float32)
        g_nodes[self.run_R1, self.roots] = gradients[0]
        for read, written, part in reversed(self.levels.steps):
            (a, b, gates, new), g = self.saved.pop(), g_nodes[:, written]
            rl, rr, zl, zr, z = gates
            g_new = g * z * (ONE - new * new)
            g_reset_a, g_reset_b = new_a.backward(part, g_new), new_b.backward(part, g_new)
            g_gates = np.concatenate([g_reset_a * a, g_reset_b * b, g * a, g * b, g * new], -1)
            by_gate(g_gates, size)[...] *= gates * (ONE - gates)
            g_nodes[self.run_R1, read[:, 0::2]] = g * zl + g_reset_a * rl + gates_a.backward(part, g_gates)
            g_nodes[self.run_R1, read[:, 1::2]] = g * zr + g_reset_b * rr + gates_b.backward(part, g_gates)
        for level_map in self.maps:
            level_map.record()
        return (g_nodes[:, 1 : 1 + sentences * self.words].reshape(runs, sentences, self.words, size),)


class SplitLoop:
    """From the roots (R × B × H) and the input maps' biases to the leaves (R × B × T × H), zero past a sentence."""

    def __init__(self, decoder: Any, joins: Tensor) -> None:
        runs, sentences, words = len(joins), joins.shape[1], joins.shape[2] + 1
        self.levels, leaves = _Levels(runs, sentences, reads=1, writes=2), []
        for run, trees in enumerate(joins.tolist()):
            bottoms = []
            for sentence, tree in enumerate(trees):
                slots = [(0, 1 + sentence)] + [SPARE] * (words - 1)
                for left, right in tree:
                    if left < words:
                        level, place = slots[left] = self.levels.join(run, slots[left])
                        slots[right] = level, place + 1
                bottoms += slots
            leaves.append(bottoms)
        self.levels.close()
        self.run_R1, self.leaves = np.arange(runs)[:, None], self.levels.rows(leaves)
        self.from_h = _LevelMap(decoder.from_h, self.levels.joins)
        self.backwards: list[Backward] = []

    def forward(self, *inputs: Array) -> tuple[Array, ...]:
        roots, from_x = inputs
        runs, sentences, size = roots.shape
        nodes = _nodes(self.levels, roots)
        for read, written, part in self.levels.steps:
            h = nodes[self.run_R1, read]
            x, a = (
                both.reshape(runs, -1, 3 * size)
                for both in (from_x.repeat(h.shape[1], 1), self.from_h.forward(part, h))
            )
            (nodes[:, written],), backward = gru(x, a, (h.repeat(2, 1),), None)
            self.backwards.append(backward)
        return (nodes[self.run_R1, self.leaves].reshape(runs, sentences, -1, size),)

    def backward(self, *gradients: Array) -> tuple[Array, ...]:
        runs, sentences, _, size = gradients[0].shape
        g_nodes = np.zeros((runs, self.levels.count, size), dtype=np.float32)
        g_nodes[self.run_R1, self.leaves] = gradients[0].reshape(runs, -1, size)
        g_from_x = np.zeros((runs, 1, 6 * size), dtype=np.float32)
        for read, written, part in reversed(self.levels.steps):
            gx, ga = np.empty((2, runs, 2 * read.shape[1], 3 * size), dtype=np.float32)
            (direct,) = self.backwards.pop()((g_nodes[:, written],), gx, ga)
            g_from_x += gx.reshape(runs, -1, 6 * size).sum(1, keepdims=True)
            through_map = self.from_h.backward(part, ga.reshape(runs, -1, 6 * size))
            g_nodes[self.run_R1, read] = through_map + direct[:, 0::2] + direct[:, 1::2]
        self.from_h.record()
        return g_nodes[:, 1 : 1 + sentences], g_from_x
