"""Rough counts of what a run costs, for sizing cohorts. They are rules, not timings, so plans repeat."""

from dataclasses import dataclass

from models.cells import CELLS
from models.config import Architecture, Protocol

TYPICAL_WORDS = 13

# A CPU cohort grows until its step's arithmetic dwarfs the fixed cost of calling the step's operators, or until
# its weights would fall out of a core's share of the last-level cache.
_ENOUGH_CALLS = 16
_CACHE_BYTES = 20 * 2**20
_MOST_CPU_RUNS, _MOST_GPU_RUNS = 32, 256
_CALLS = 3e8
"""The arithmetic that takes as long as the operator calls of one step in torch."""
NATIVE_SPEED = 2.0
"""About how much faster than torch the native engine does the arithmetic itself."""


@dataclass(frozen=True)
class Cost:
    """Of one run."""

    weights: int
    flops: float
    """Per step, forward and backward."""
    memory: int
    """Peak bytes, with the copies that checkpoints make."""
    calls: float = _CALLS
    """The fixed cost of a cohort's step in torch, as flops."""

    def step(self, runs: int) -> float:
        """The time of a cohort's step in torch on a CPU, in arbitrary units."""
        return self.calls + runs * self.flops

    def cohort_size(self, memory: int, gpu: bool) -> int:
        """How many such runs to stack in a worker that has so many bytes."""
        most = (
            _MOST_GPU_RUNS
            if gpu
            else min(
                _MOST_CPU_RUNS, _ENOUGH_CALLS * self.calls / self.flops, _CACHE_BYTES / (4 * self.weights)
            )
        )
        return max(1, int(min(most, memory / self.memory)))


def _square_maps(architecture: Architecture) -> int:
    """How many H × H matrices the model has."""
    if architecture.decoder == "transformer":
        return architecture.layers * (28 if architecture.objective == "seq2seq" else 12)
    encoder = 12 if architecture.encoder == "tree" else 2 * CELLS[architecture.encoder].gates
    decoder = 6 if architecture.decoder == "tree" else 2 * CELLS[architecture.decoder].gates
    return encoder + decoder + {"none": 0, "location": 2, "content": 5}[architecture.attention]


def cost(architecture: Architecture, protocol: Protocol, hidden_size: int, train_size: int = 100_000) -> Cost:
    width, maps = architecture.width(hidden_size), _square_maps(architecture)
    weights = maps * width**2 + 3 * architecture.vocabulary * width
    words = protocol.batch_size * (
        2 if architecture.decoder == "transformer" and architecture.objective != "seq2seq" else 1
    )
    # A product of one or two rows waits on memory, and takes about as long as one of three.
    flops = 6.0 * max(words, 3) * TYPICAL_WORDS * (weights + 40 * maps * width)
    copies = 7 if protocol.optimizer == "sgd" else 15
    activations = (
        6
        * words
        * architecture.slots
        * width
        * (maps + architecture.slots * (architecture.attention == "content"))
    )
    return Cost(weights, flops, 4 * (copies * weights + activations + 4 * train_size) + 2**22)
