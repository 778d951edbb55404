"""The loops of the recurrent encoder and decoder. Lists and buffers are indexed by time step."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from models import kernels
from models.attention import ContentAttention, LocationAttention
from models.config import PAD, START
from models.fused import compiled
from models.fused.gates import GATES, ONE, Backward, State, gru, softmax
from models.fused.taped import Array, Taped, buffer


class _Recurrence:
    """A cell's steps. `gx` collects the gradients of its projected inputs."""

    def __init__(self, cell: Any, steps: int, sentences: int) -> None:
        self.cell, self.gates, self.from_h = cell, GATES[type(cell)], Taped(cell.from_h, steps, sentences)
        self.gx_RTBN = buffer(*self.from_h.g_RTBN.shape) if self.gates is gru else self.from_h.g_RTBN
        self.gx = self.gx_RTBN.swapaxes(0, 1)
        self.outputs_RTBH = buffer(*self.from_h.x_RTBK.shape)
        self._backwards: list[Backward] = []
        if self.gates is gru and compiled.applies(self.outputs_RTBH.shape[3]):
            self.gates = compiled.gru

    def forward(self, t: int, x: Array, state: State) -> State:
        self.from_h.x[t] = state[0]
        state, backward = self.gates(x, self.from_h.forward(state[0]), state, self.cell)
        self.outputs_RTBH[:, t] = state[0]
        self._backwards.append(backward)
        return state

    def backward(self, t: int, g_output: Array, g: State) -> State:
        ga = self.from_h.g[t]
        direct, *others = self._backwards.pop()((g[0] + g_output, *g[1:]), self.gx[t], ga)
        gh = self.from_h.backward(ga)
        if direct is not None:
            gh += direct
        return gh, *others


class EncoderLoop:
    """From projected inputs (R × S × B × N) to the outputs (R × S × B × H) and the last state."""

    def __init__(self, cell: Any, words: int, sentences: int) -> None:
        self.recurrence, self.words = _Recurrence(cell, words, sentences), words

    def forward(self, *inputs: Array) -> tuple[Array, ...]:
        recurrence = self.recurrence
        state = (np.zeros_like(recurrence.from_h.x[0]),) * recurrence.cell.states
        for t in range(self.words):
            state = recurrence.forward(t, inputs[0][:, t], state)
        return recurrence.outputs_RTBH, *state

    def backward(self, *gradients: Array) -> tuple[Array, ...]:
        g_outputs, g = gradients[0], gradients[1:]
        for t in reversed(range(self.words)):
            g = self.recurrence.backward(t, g_outputs[:, t], g)
        self.recurrence.from_h.record()
        return (self.recurrence.gx_RTBN,)


class _Location:
    """Scores from [e; h]."""

    e, h = 0, 1

    def __init__(self, attention: LocationAttention, steps: int, sentences: int) -> None:
        self.query = Taped(attention.attn, steps, sentences)

    def scores(self, query: Array) -> Array:
        return query

    def backward(self, g_scores: Array, g_query: Array) -> None:
        g_query[...] = g_scores

    def gradients(self) -> tuple[Array, ...]:
        return ()


class _Content:
    """Scores from [h; e], the keys and v."""

    h, e = 0, 1

    def __init__(
        self, attention: ContentAttention, steps: int, sentences: int, keys_RBSH: Array, v_R1H: Array
    ) -> None:
        self.query, self.slots = Taped(attention.from_state, steps, sentences), attention.slots
        self.keys, self.v = keys_RBSH, v_R1H
        self.g_keys, self.g_v = np.zeros(keys_RBSH.shape, np.float32), np.zeros_like(v_R1H)
        self.hidden: list[Array] = []

    def scores(self, query: Array) -> Array:
        runs, sentences, words, size = self.keys.shape
        hidden = self.keys + query[:, :, None]
        self.hidden.append(np.tanh(hidden, out=hidden))
        scores = np.zeros((runs, sentences, self.slots), dtype=np.float32)
        scores[..., :words] = (hidden.reshape(runs, -1, size) @ self.v.mT).reshape(runs, sentences, words)
        return scores

    def backward(self, g_scores: Array, g_query: Array) -> None:
        hidden = self.hidden.pop()
        runs, _, words, size = hidden.shape
        g_RBS = g_scores[..., :words]
        self.g_v += g_RBS.reshape(runs, 1, -1) @ hidden.reshape(runs, -1, size)
        slope = np.subtract(ONE, np.square(hidden, out=hidden), out=hidden)
        np.multiply((g_RBS[:, :, None] @ slope)[:, :, 0], self.v, out=g_query)
        slope *= g_RBS[..., None]
        self.g_keys += slope

    def gradients(self) -> tuple[Array, ...]:
        return self.g_keys * self.v[:, None], self.g_v


class _CompiledContent(_Content):
    def scores(self, query: Array) -> Array:
        runs, sentences, words, size = self.keys.shape
        keys = self.keys.reshape(runs, -1, size)
        self.hidden.append(hidden := np.empty(keys.shape, np.float32))
        scores = np.zeros((runs, sentences, self.slots), dtype=np.float32)
        kernels.native.content(query, self.v, keys, hidden, scores[..., :words])
        return scores

    def backward(self, g_scores: Array, g_query: Array) -> None:
        hidden, words = self.hidden.pop(), self.keys.shape[2]
        g_query[...] = 0
        g_keys = self.g_keys.reshape(hidden.shape)
        kernels.native.content_backward(hidden, g_scores[..., :words], g_query, self.g_v, g_keys)
        g_query *= self.v


class _Attending:
    """From e and h to the cell's input before its ReLU."""

    def __init__(self, decoder: Any, steps: int, sentences: int, memory_RBSH: Array, *others: Array) -> None:
        runs, _, self.words, size = memory_RBSH.shape
        content = _CompiledContent if compiled.applies(size) else _Content
        kind: Any = _Location if isinstance(decoder.attention, LocationAttention) else content
        self.scorer = kind(decoder.attention, steps, sentences, *others)
        self.combine, self.memory = Taped(decoder.combine, steps, sentences), memory_RBSH
        self.halves = np.s_[..., :size], np.s_[..., size:]
        self.read_RBTS, self.g_read_RBTH = (buffer(runs, sentences, steps, n) for n in (self.words, size))
        self.weights: list[Array] = []

    def forward(self, t: int, e: Array, h: Array) -> Array:
        scorer, halves = self.scorer, self.halves
        both, joined = scorer.query.x[t], self.combine.x[t]
        both[halves[scorer.h]] = h
        both[halves[scorer.e]] = joined[halves[0]] = e
        self.weights.append(weights := softmax(scorer.scores(scorer.query.forward(both))))
        self.read_RBTS[:, :, t] = weights[..., : self.words]
        np.matmul(weights[:, :, None, : self.words], self.memory, out=joined[halves[1]][:, :, None])
        return self.combine.forward(joined)

    def backward(self, t: int, ge: Array) -> Array:
        """From `combine.g[t]`, writes e's gradient and returns h's."""
        scorer, halves, weights = self.scorer, self.halves, self.weights.pop()
        g_joined = self.combine.backward(self.combine.g[t])
        self.g_read_RBTH[:, :, t] = g_context = g_joined[halves[1]]
        weighted = (self.memory @ g_context[..., None])[..., 0] * weights[..., : self.words]
        g_scores = weights * -weighted.sum(-1, keepdims=True)
        g_scores[..., : self.words] += weighted
        scorer.backward(g_scores, scorer.query.g[t])
        g_both = scorer.query.backward(scorer.query.g[t])
        np.add(g_joined[halves[0]], g_both[halves[scorer.e]], out=ge)
        return g_both[halves[scorer.h]]

    def gradients(self) -> tuple[Array, ...]:
        self.combine.record()
        self.scorer.query.record()
        return self.read_RBTS.mT @ self.g_read_RBTH, *self.scorer.gradients()


class DecoderLoop:
    """From the first state and the attention's inputs to every step's h (R × T × B × H). Fills `best_RBT`."""

    def __init__(self, decoder: Any, given_RBT: Tensor, mask_RBTH: Tensor | None) -> None:
        self.decoder, self.given = decoder, given_RBT.numpy()
        self.mask = None if mask_RBTH is None else mask_RBTH.numpy()
        runs, self.sentences, self.steps = given_RBT.shape
        self.recurrence = _Recurrence(decoder.cell, self.steps, self.sentences)
        self.x_RTBH = buffer(*self.recurrence.outputs_RTBH.shape)
        self.words_RTB = np.full((runs, self.steps + 1, self.sentences), START)
        self.best_RBT = np.empty_like(self.given)
        self.attending: _Attending | None = None

    def forward(self, *inputs: Array) -> tuple[Array, ...]:
        decoder, sentences, states = self.decoder, self.sentences, self.decoder.cell.states
        state = inputs[:states]
        if decoder.attention:
            self.attending = _Attending(decoder, self.steps, sentences, *inputs[states:])
        project, out = (layer.matrix.for_loop(sentences) for layer in (decoder.cell.from_x, decoder.out))
        table_RVH, free = decoder.embedding.table.data.numpy(), self.given == PAD
        rows, first_R1 = (
            table_RVH.reshape(-1, table_RVH.shape[2]),
            np.arange(len(free))[:, None] * table_RVH.shape[1],
        )
        for t in range(self.steps):
            e = rows.take(self.words_RTB[:, t] + first_R1, 0)
            if self.mask is not None:
                e *= self.mask[:, :, t]
            x = self.attending.forward(t, e, state[0]) if self.attending else e
            state = self.recurrence.forward(t, project(np.maximum(x, 0, out=self.x_RTBH[:, t])), state)
            self.best_RBT[:, :, t] = best = out(state[0]).argmax(-1)
            self.words_RTB[:, t + 1] = np.where(free[:, :, t], best, self.given[:, :, t])
        return (self.recurrence.outputs_RTBH,)

    def backward(self, *gradients: Array) -> tuple[Array, ...]:
        recurrence, attending, from_x = self.recurrence, self.attending, self.decoder.cell.from_x
        g = (np.zeros_like(self.x_RTBH[:, 0]),) * recurrence.cell.states
        active, ge_RTBH = (self.x_RTBH > 0).astype(np.float32), buffer(*self.x_RTBH.shape)
        unproject = from_x.transpose.on_arrays(self.sentences)
        for t in reversed(range(self.steps)):
            g = recurrence.backward(t, gradients[0][:, t], g)
            if attending:
                np.multiply(unproject(recurrence.gx[t]), active[:, t], out=attending.combine.g[t])
                np.add(g[0], attending.backward(t, ge_RTBH[:, t]), out=g[0])
        gx = torch.from_numpy(recurrence.gx_RTBN)
        if not attending:  # nothing recurs through the input, so one product serves all steps
            np.multiply(from_x.transpose(gx).numpy(), active, out=ge_RTBH)
        if self.mask is not None:
            ge_RTBH *= self.mask.swapaxes(1, 2)
        recurrence.from_h.record()
        from_x.record(torch.from_numpy(self.x_RTBH), gx)
        self.decoder.embedding.record(torch.from_numpy(self.words_RTB[:, :-1]), torch.from_numpy(ge_RTBH))
        return *g, *(attending.gradients() if attending else ())
