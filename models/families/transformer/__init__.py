"""A pre-norm Transformer, as an encoder-decoder or as a decoder alone."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from models.family import FAMILIES, Family, Needs, Setting, Settings, choice, whole

if TYPE_CHECKING:
    from models.config import Architecture
    from models.stacking.layers import Layers
    from models.stacking.network import Network

OBJECTIVES = ("seq2seq", "language_model", "prefix_lm", "causal_seq2seq")


class Transformer(Family):
    settings: Mapping[str, Setting] = {
        "layers": whole(2, "Transformer blocks, in each of encoder and decoder.", most=128),
        "heads": whole(4, "Transformer attention heads. They must divide `hidden_size`.", most=8192),
        "objective": choice(OBJECTIVES, "The Transformer's form and loss."),
        "positions": choice(("sinusoidal", "learned", "none"), "The Transformer's position embeddings."),
        "tied_embeddings": Setting(bool, False, "One table for a Transformer's inputs and output layer."),
    }

    def problems(self, settings: Settings) -> Iterator[str]:
        attention, heads, size = settings["attention"], settings["heads"], settings["hidden_size"]
        if attention != "none":
            yield f"attention: {attention} is for recurrent decoders; a Transformer has its own. Set it to none."
        if size % heads:
            yield f"heads: {heads} does not divide hidden_size: {size}. Change one of them."

    def longest_source(self, architecture: Architecture) -> int | None:
        return architecture.slots if architecture.own["positions"] == "learned" else None

    def needs(self, architecture: Architecture, side: str, width: int, length: int, steps: int) -> Needs:
        """The factors were counted on the meta device."""
        layers, heads = architecture.own["layers"], architecture.own["heads"]
        maps, units, passes = (28, 47, 1) if architecture.own["objective"] == "seq2seq" else (12, 40, 2)
        training = layers * (units * width + 8 * heads * length) + 20 * width + 3 * architecture.vocabulary
        cached, words = 2 * layers * (length + steps) * width, 2 * length + steps
        return Needs(layers * maps, length * training, cached + 12 * words * (width + heads * length), passes)

    def network(self, layers: Layers, architecture: Architecture) -> Network:
        from models.families.transformer import network

        return network.Transformer(layers, architecture)


FAMILIES["transformer"] = Transformer()
