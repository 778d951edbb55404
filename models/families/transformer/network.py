"""The Transformer's stacked network.

Blocks are those of torch's `TransformerEncoderLayer` and `TransformerDecoderLayer` with `norm_first=True`,
GELU and a feed-forward width of 4H, under the same tensor names. Dropout falls on the embeddings and on each
branch before it joins the residual stream.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import count

import torch
from torch import Tensor
from torch.nn import functional

from models.config import MAX_OUTPUT, PAD, START, Architecture
from models.stacking.examples import Batch
from models.stacking.layers import Embedding, Layers
from models.stacking.network import Network, Noise
from models.stacking.parameters import Fixed

Cache = dict["Attention", tuple[Tensor, Tensor]]
"""Each attention's keys and values so far."""
Drop = Callable[[Tensor], Tensor]


class Norm:
    def __init__(self, layers: Layers) -> None:
        self.gain, self.offset = (
            layers.vector("weight", initial="ones"),
            layers.vector("bias", initial="zeros"),
        )

    def __call__(self, x: Tensor) -> Tensor:
        normal = functional.layer_norm(x, x.shape[-1:])
        return normal * self.gain.value().unsqueeze(1) + self.offset.value().unsqueeze(1)


class Attention:
    def __init__(self, layers: Layers, heads: int) -> None:
        self.query, self.key_value = layers.linear("query"), layers.linear(("key", "value"))
        self.out, self.heads = layers.linear("out_proj"), heads

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(2, 3).contiguous()

    def __call__(self, x: Tensor, new: Tensor | None, cache: Cache, penalty: Tensor | None) -> Tensor:
        """Attend from x to the positions in the cache, after adding those of `new` to it."""
        if new is not None:
            keys, values = map(self._split, self.key_value(new).chunk(2, -1))
            if self in cache:
                keys, values = torch.cat([cache[self][0], keys], 3), torch.cat([cache[self][1], values], 3)
            cache[self] = keys, values
        keys, values = cache[self]
        scores = self._split(self.query(x)) @ keys.mT * keys.shape[-1] ** -0.5
        weights = (scores if penalty is None else scores + penalty).softmax(-1)
        return self.out((weights @ values).transpose(2, 3).flatten(3))


class Block:
    def __init__(self, layers: Layers, heads: int, reads_memory: bool) -> None:
        self.norms = [Norm(layers.scope(f"norm{i + 1}")) for i in range(3 if reads_memory else 2)]
        self.own = Attention(layers.scope("self_attn"), heads)
        self.cross = Attention(layers.scope("multihead_attn"), heads) if reads_memory else None
        self.expand, self.contract = layers.linear("linear1", outputs=4), layers.linear("linear2", inputs=4)

    def __call__(
        self, x: Tensor, memory: Tensor | None, cache: Cache, penalty: Tensor | None, drop: Drop
    ) -> Tensor:
        normal = self.norms[0](x)
        x = x + drop(self.own(normal, normal, cache, penalty))
        if self.cross:
            x = x + drop(self.cross(self.norms[1](x), None if self.cross in cache else memory, cache, None))
        return x + drop(self.contract(functional.gelu(self.expand(self.norms[-1](x)))))


def _waves(positions: int, width: int, device: torch.device) -> Tensor:
    unit = torch.arange(width, device=device)
    angles = torch.arange(positions, device=device)[:, None] / 10_000 ** (unit // 2 * 2 / width)
    return torch.where(unit % 2 == 0, angles.sin(), angles.cos())


class Tower:
    """Embeddings, positions, blocks and a last norm."""

    def __init__(
        self, layers: Layers, architecture: Architecture, embedding: Embedding, reads_memory: bool
    ) -> None:
        self.embedding = embedding
        self.blocks = [
            Block(layers.scope(f"layers.{i}"), architecture.own["heads"], reads_memory)
            for i in range(architecture.own["layers"])
        ]
        self.norm = Norm(layers.scope("norm"))
        longest = 1 + architecture.slots + max(MAX_OUTPUT, 2 * architecture.slots)
        self.learned = (
            layers.embedding("positions", longest) if architecture.own["positions"] == "learned" else None
        )
        self.waves = (
            _waves(longest, layers.width, layers.device)
            if architecture.own["positions"] == "sinusoidal"
            else None
        )
        self.longest = longest

    def __call__(
        self, words_RBT: Tensor, first: int, visible: int, memory: Tensor | None, cache: Cache, drop: Drop
    ) -> Tensor:
        """States for words at positions `first` on. Each sees the earlier ones, and the first `visible`."""
        runs, _, length = words_RBT.shape
        x = self.embedding(words_RBT)
        x = x * x.shape[-1] ** 0.5
        seen = torch.arange(first + length, device=x.device)
        if self.learned:
            if len(seen) > self.longest:  # the lookup would land in the next run's table
                raise ValueError(
                    f"{len(seen)} positions are needed but {self.longest} are learned; use sinusoidal positions"
                )
            x = x + self.learned(seen[first:].expand(runs, 1, -1))
        elif self.waves is not None:
            waves = self.waves if len(seen) <= self.longest else _waves(len(seen), x.shape[-1], x.device)
            x = x + waves[first : first + length]
        penalty = None
        if length > 1 and visible < first + length:
            penalty = x.new_zeros(length, first + length)
            penalty.masked_fill_((seen > seen[first:, None]) & (seen >= visible), -torch.inf)
        x = drop(x)
        for block in self.blocks:
            x = block(x, memory, cache, penalty, drop)
        return self.norm(x)


def _dropper(noise: Noise | None) -> Drop:
    sites = count()

    def drop(x: Tensor) -> Tensor:
        mask = noise.mask(next(sites), *x.shape[1:]) if noise else None
        return x if mask is None else x * mask

    return drop


class Transformer(Network):
    def __init__(self, layers: Layers, architecture: Architecture) -> None:
        self.objective, words = architecture.own["objective"], architecture.vocabulary
        decoder = layers.scope("decoder")
        embedding = decoder.embedding("embedding", words, fan_in=1)
        tied = architecture.own["tied_embeddings"]
        self.encoder = None
        if self.objective == "seq2seq":
            encoder = layers.scope("encoder")
            source = embedding if tied else encoder.embedding("embedding", words, fan_in=1)
            self.encoder = Tower(encoder, architecture, source, reads_memory=False)
        self.decoder = Tower(decoder, architecture, embedding, reads_memory=self.encoder is not None)
        self.out = decoder.tied_output(embedding) if tied else decoder.linear("out", outputs=Fixed(words))

    def _prompt(self, source_RBS: Tensor, drop: Drop) -> tuple[Tensor, int, Tensor | None]:
        """What the decoder reads before the output, how much of that is visible to all of it, and the memory."""
        start = torch.full_like(source_RBS[..., :1], START)
        if self.encoder:
            return start, 0, self.encoder(source_RBS, 0, source_RBS.shape[2], None, {}, drop)
        prompt = torch.cat([start, source_RBS], 2)
        return prompt, prompt.shape[2] if self.objective == "prefix_lm" else 0, None

    def logits(self, batch: Batch, noise: Noise | None) -> tuple[Tensor, Tensor]:
        drop = _dropper(noise)
        prompt, visible, memory = self._prompt(batch.source, drop)
        words = torch.cat([prompt, batch.target[..., :-1].clamp(min=START)], 2)
        states = self.decoder(words, 0, visible, memory, {}, drop)
        if noise and self.objective == "language_model":
            source = batch.source.masked_fill(
                batch.target[..., :1] == PAD, PAD
            )  # a filler has no loss at all
            return self.out(states), torch.cat([source, batch.target], 2)
        return self.out(states[:, :, prompt.shape[2] - 1 :]), batch.target

    def decode(self, batch: Batch, steps: int) -> Tensor:
        drop = _dropper(None)
        words, visible, memory = self._prompt(batch.source, drop)
        cache: Cache = {}
        first, output = 0, []
        for _ in range(steps):
            states = self.decoder(words, first, visible, memory, cache, drop)
            first += words.shape[2]
            words = self.out(states[:, :, -1:]).argmax(-1)
            output.append(words)
        return torch.cat(output, 2)
