"""The recurrent encoder and decoder."""

from collections.abc import Iterator

import torch
from torch import Tensor

from models.cells import Cell
from models.config import PAD, START, Architecture
from models.families.recurrent.attention import ATTENTION
from models.stacking.examples import Batch
from models.stacking.layers import Layers
from models.stacking.network import Encoded, Noise, after_end
from models.stacking.parameters import Fixed


class SequentialEncoder:
    def __init__(self, layers: Layers, architecture: Architecture, cell: type[Cell]) -> None:
        self.embedding = layers.embedding("embedding", architecture.vocabulary)
        self.cell = cell(layers.scope("rnn"))
        self.attended = architecture.attention != "none"

    def __call__(self, batch: Batch) -> Encoded:
        runs, sentences, words = batch.source.shape
        table_RVH = self.embedding.table.data
        if torch.is_grad_enabled() or sentences * words <= table_RVH.shape[1]:
            inputs = self.cell.project(self.embedding(batch.source)).unbind(2)
        else:  # more tokens than words in the vocabulary: project each word once
            projected = self.cell.project(table_RVH)
            rows = (
                batch.source + torch.arange(runs, device=table_RVH.device).view(-1, 1, 1) * table_RVH.shape[1]
            )
            inputs = (torch.embedding(projected.flatten(0, 1), row) for row in rows.unbind(2))  # type: ignore[assignment]
        state = (table_RVH.new_zeros(runs, sentences, table_RVH.shape[2]),) * self.cell.states
        outputs = []
        for x in inputs:
            state = self.cell.step(x, state)
            outputs.append(state[0])
        return state, torch.stack(outputs, 2) if self.attended else None


class SequentialDecoder:
    def __init__(self, layers: Layers, architecture: Architecture, cell: type[Cell]) -> None:
        self.embedding = layers.embedding("embedding", architecture.vocabulary)
        self.cell = cell(layers.scope("rnn"))
        self.out = layers.linear("out", outputs=Fixed(architecture.vocabulary))
        self.attention = None
        if architecture.attention != "none":
            self.attention = ATTENTION[architecture.attention](layers, architecture.slots)
            self.combine = layers.linear("attn_combine", inputs=2)

    def _first_state(self, encoded: Encoded) -> tuple[Tensor, ...]:
        state = encoded[0][: self.cell.states]
        return (*state, *(torch.zeros_like(state[0]) for _ in range(self.cell.states - len(state))))

    def _unroll(
        self, encoded: Encoded, steps: int, given_RBT: Tensor | None, mask_RBTH: Tensor | None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Each step's h and best word. The next input is the given word, or the best where that is −1."""
        state, outputs = self._first_state(encoded), encoded[1]
        attend = self.attention.over(outputs) if self.attention and outputs is not None else None
        masks = None if mask_RBTH is None else mask_RBTH.unbind(2)
        given = None if given_RBT is None else (given_RBT.unbind(2), (given_RBT != PAD).unbind(2))
        word_RB = torch.full(state[0].shape[:2], START, device=state[0].device)
        for t in range(steps):
            e = self.embedding(word_RB)
            if masks:
                e = e * masks[t]
            x = self.combine(torch.cat([e, attend(e, state[0])], -1)) if attend else e
            state = self.cell.step(self.cell.project(x.relu()), state)
            best_RB = self.out.forward(state[0].detach()).argmax(-1)
            yield state[0], best_RB
            word_RB = torch.where(given[1][t], given[0][t], best_RB) if given else best_RB

    def logits(self, encoded: Encoded, batch: Batch, noise: Noise | None) -> tuple[Tensor, Tensor]:
        _, sentences, steps = batch.target.shape
        given = wanted = batch.target
        mask = None
        if noise:
            free_R11 = ~noise.forced_R.view(-1, 1, 1)
            given = given.masked_fill(free_R11, PAD)
            mask = noise.mask(0, sentences, steps, encoded[0][0].shape[2])
        states, best = zip(*self._unroll(encoded, steps, given, mask), strict=True)
        logits, best_RBT = self.out(torch.stack(states, 2)), torch.stack(best, 2)
        if noise and noise.cut_loss:  # a free-running batch counts only until its first sentence ends
            wanted = wanted.masked_fill(free_R11 & after_end(best_RBT[:, :1]), PAD)
        return logits, wanted

    def decode(self, encoded: Encoded, batch: Batch, steps: int) -> Tensor:
        return torch.stack([best for _, best in self._unroll(encoded, steps, None, None)], 2)
