"""The recurrent and tree models in plain PyTorch, one at a time: the benchmark's baseline and the tests' oracle.

It shares no code with `models`, only tensor names.
"""

from typing import Any

import torch
from torch import Tensor, nn

State = tuple[Tensor, ...]
TORCH_CELLS: dict[str, Any] = {
    "srn": (nn.RNN, nn.RNNCell),
    "gru": (nn.GRU, nn.GRUCell),
    "lstm": (nn.LSTM, nn.LSTMCell),
}
GATES = {
    "unsquashed_gru": "wr wz wv",
    "squashed_lstm": "wi wf wo wg",
    "on_lstm": "wi wf wo wg wftilde witilde",
}


class WrittenCell(nn.ModuleDict):
    """The cells that torch lacks."""

    def __init__(self, kind: str, size: int) -> None:
        super().__init__({gate: nn.Linear(2 * size, size) for gate in GATES[kind].split()})
        self.kind = kind
        if kind == "unsquashed_gru":
            self.update({"wx": nn.Linear(size, size), "urh": nn.Linear(size, size)})

    def forward(self, x: Tensor, state: State) -> State:
        h, both = state[0], torch.cat([x, state[0]], 1)
        if self.kind == "unsquashed_gru":
            r, z, v = (self[gate](both).sigmoid() for gate in ("wr", "wz", "wv"))
            return (z * h + v * torch.tanh(self["wx"](x) + self["urh"](r * h)),)
        i, f, o = (self[gate](both).sigmoid() for gate in ("wi", "wf", "wo"))
        g = self["wg"](both).tanh()
        if self.kind == "squashed_lstm":
            c = (f * state[1] + i * g) / (f + i)
        else:
            forget = self["wftilde"](both).softmax(1).cumsum(1)
            write = 1 - self["witilde"](both).softmax(1).cumsum(1)
            w = forget * write
            c = (f * w + forget - w) * state[1] + (i * w + write - w) * g
        return o * c.tanh(), c


class Encoder(nn.Module):
    def __init__(self, kind: str, words: int, size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(words, size)
        self.rnn = (
            TORCH_CELLS[kind][0](size, size, batch_first=True)
            if kind in TORCH_CELLS
            else WrittenCell(kind, size)
        )

    def forward(self, source: Tensor, trees: Any) -> tuple[State, Tensor]:
        x = self.embedding(source)
        if not isinstance(self.rnn, WrittenCell):
            outputs, last = self.rnn(x)
            return tuple(part[0] for part in (last if isinstance(last, tuple) else (last,))), outputs
        state, states = (torch.zeros_like(x[:, 0]),) * 2, []
        for word in x.unbind(1):
            state = self.rnn(word, state)
            states.append(state[0])
        return state, torch.stack(states, 1)


class Decoder(nn.Module):
    def __init__(self, kind: str, words: int, size: int, attention: str, slots: int, dropout: float) -> None:
        super().__init__()
        self.embedding, self.dropout, self.out = (
            nn.Embedding(words, size),
            nn.Dropout(dropout),
            nn.Linear(size, words),
        )
        self.rnn = TORCH_CELLS[kind][1](size, size) if kind in TORCH_CELLS else WrittenCell(kind, size)
        self.kind, self.attention, self.slots = kind, attention, slots
        if attention != "none":
            self.attn_combine = nn.Linear(2 * size, size)
        if attention == "location":
            self.attn = nn.Linear(2 * size, slots)
        if attention == "content":
            self.attn_layer, self.v = nn.Linear(3 * size, size), nn.Parameter(torch.rand(size) * 2 - 1)

    def attend(self, e: Tensor, h: Tensor, memory: Tensor) -> Tensor:
        words = memory.shape[1]
        if self.attention == "location":
            scores = self.attn(torch.cat([e, h], 1))
        else:
            query = torch.cat([h, e], 1)[:, None].expand(-1, words, -1)
            scores = self.attn_layer(torch.cat([memory, query], 2)).tanh() @ self.v
            scores = nn.functional.pad(scores, (0, self.slots - words))
        context = torch.bmm(scores.softmax(1)[:, None, :words], memory)[:, 0]
        return self.attn_combine(torch.cat([e, context], 1))

    def forward(
        self, state: State, memory: Tensor, target: Tensor, trees: Any, forced: bool, cut: bool
    ) -> Tensor:
        word, logits = torch.zeros_like(target[:, 0]), []
        for t in range(target.shape[1]):
            e = self.dropout(self.embedding(word))
            x = (e if self.attention == "none" else self.attend(e, state[0], memory)).relu()
            state = (self.rnn(x, state[0]),) if self.kind in ("srn", "gru") else self.rnn(x, state)
            logits.append(self.out(state[0]))
            word = target[:, t].clamp(min=0) if forced else logits[-1].argmax(1)
            if cut and not forced and int(word[0]) in (1, 2):
                break
        return torch.stack(logits, 1)


class TreeEncoder(nn.ModuleDict):
    def __init__(self, words: int, size: int) -> None:
        names = [side + gate for side in "lr" for gate in ("_rl", "_rr", "_zl", "_zr", "_z", "")]
        super().__init__(
            {"embedding": nn.Embedding(words, size), **{name: nn.Linear(size, size) for name in names}}
        )

    def node(self, leaves: tuple[Tensor, ...], depths: list[int]) -> Tensor:
        if len(leaves) == 1:
            return leaves[0]
        gap = depths.index(min(depths))
        a, b = self.node(leaves[: gap + 1], depths[:gap]), self.node(leaves[gap + 1 :], depths[gap + 1 :])
        rl, rr, zl, zr, z = (
            (self[f"l_{g}"](a) + self[f"r_{g}"](b)).sigmoid() for g in ("rl", "rr", "zl", "zr", "z")
        )
        return zl * a + zr * b + z * torch.tanh(self["l"](rl * a) + self["r"](rr * b))

    def forward(self, source: Tensor, trees: list[list[int]]) -> tuple[State, None]:
        sentences = zip(self["embedding"](source), trees, strict=True)
        return (torch.cat([self.node(leaves.split(1), depths) for leaves, depths in sentences]),), None


class TreeDecoder(nn.Module):
    def __init__(self, words: int, size: int) -> None:
        super().__init__()
        self.rnn_l, self.rnn_r, self.word_out = (
            nn.GRUCell(size, size),
            nn.GRUCell(size, size),
            nn.Linear(size, words),
        )

    def leaves(self, node: Tensor, depths: list[int]) -> list[Tensor]:
        if not depths:
            return [node]
        gap, zero = depths.index(min(depths)), torch.zeros_like(node)
        return self.leaves(self.rnn_l(zero, node), depths[:gap]) + self.leaves(
            self.rnn_r(zero, node), depths[gap + 1 :]
        )

    def forward(
        self, state: State, memory: Any, target: Tensor, trees: Any, forced: bool, cut: bool
    ) -> Tensor:
        rows = [
            torch.cat(self.leaves(root, depths))
            for root, depths in zip(state[0].split(1), trees, strict=True)
        ]
        return self.word_out(nn.utils.rnn.pad_sequence(rows, batch_first=True))
