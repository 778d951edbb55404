"""Many runs of one architecture as a single model."""

from collections.abc import Sequence

import torch
from torch import Tensor

from models import backends
from models.config import Architecture
from models.engine import Engine
from models.examples import Batch
from models.layers import Layers
from models.network import Network, Noise
from models.parameters import Parameters
from models.sequential import SequentialDecoder, SequentialEncoder
from models.transformer import Transformer
from models.trees import TreeDecoder, TreeEncoder


class EncoderDecoder(Network):
    def __init__(self, layers: Layers, architecture: Architecture) -> None:
        encoder = TreeEncoder if architecture.encoder == "tree" else SequentialEncoder
        decoder = TreeDecoder if architecture.decoder == "tree" else SequentialDecoder
        self.encoder = encoder(layers.scope("encoder"), architecture)
        self.decoder = decoder(layers.scope("decoder"), architecture)

    def logits(self, batch: Batch, noise: Noise | None) -> tuple[Tensor, Tensor]:
        return self.decoder.logits(self.encoder(batch), batch, noise)

    def decode(self, batch: Batch, steps: int) -> Tensor:
        return self.decoder.decode(self.encoder(batch), batch, steps)


class Stack:
    """Its weights are zero until `parameters.load` fills them.

    `network` defines the model. Where there is an `engine`, it trains and evaluates the same weights faster.
    With `native=False` there is none.
    """

    def __init__(
        self,
        architecture: Architecture,
        hidden_sizes: Sequence[int],
        device: torch.device,
        native: bool = True,
    ) -> None:
        if not architecture.pads and len(set(hidden_sizes)) > 1:
            raise ValueError(
                f"{architecture.encoder}/{architecture.decoder} cannot mix hidden sizes in one stack"
            )
        self.architecture, self.runs, self.device = architecture, len(hidden_sizes), device
        self.parameters = Parameters(hidden_sizes, architecture.width(max(hidden_sizes)), device)
        self.layers = Layers(self.parameters)
        kind = Transformer if architecture.decoder == "transformer" else EncoderDecoder
        self.network: Network = kind(self.layers, architecture)
        self.backend = backends.backend(architecture, device.type) if native else "torch"
        self.engine = Engine(architecture, self.parameters) if self.backend == "native" else None
