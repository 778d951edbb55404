"""Rough counts of what a run costs, for sizing cohorts. They are rules, not timings, so plans repeat."""

from dataclasses import dataclass

from models.cells import CELLS
from models.config import MAX_OUTPUT, Architecture, Protocol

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
FEWEST_SENTENCES = 8
"""Evaluation takes at least so many of each run's sentences at a time, and more where memory is free."""
USABLE = 0.7
"""The share of a GPU's free memory that is planned for. The rest is for the allocator's gaps, and for the pool in
which CUDA graphs hold a second copy of a step's temporary tensors."""
_MARGIN = 1.1


@dataclass(frozen=True)
class Cost:
    """Of one run."""

    weights: int
    flops: float
    """Per step, forward and backward."""
    memory: int
    """Peak bytes on its device, from the first step to the last scoring."""
    calls: float = _CALLS
    """The fixed cost of a cohort's step in torch, as flops."""
    shared: int = 0
    """Bytes on the device that a cohort needs once, for its data."""
    host: int = 0
    """Bytes of main memory for its order of batches, its best weights and the copies that checkpoints make."""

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
        return max(1, int(min(most, memory / (self.memory + (0 if gpu else self.host)))))

    def peak(self, runs: int) -> int:
        """The most bytes that a cohort's tensors need on its device."""
        return self.shared + runs * self.memory


def _square_maps(architecture: Architecture) -> int:
    """How many H × H matrices the model has."""
    if architecture.decoder == "transformer":
        return architecture.layers * (28 if architecture.objective == "seq2seq" else 12)
    encoder = 12 if architecture.encoder == "tree" else 2 * CELLS[architecture.encoder].gates
    decoder = 6 if architecture.decoder == "tree" else 2 * CELLS[architecture.decoder].gates
    return encoder + decoder + {"none": 0, "location": 2, "content": 5}[architecture.attention]


def _step_floats(architecture: Architecture, width: int, length: int) -> float:
    """What the forward and backward passes hold of one sentence. The factors were counted on the meta device."""
    logits = 3 * architecture.vocabulary
    if architecture.decoder == "transformer":
        layer = (47 if architecture.objective == "seq2seq" else 40) * width + 8 * architecture.heads * length
        return length * (architecture.layers * layer + 20 * width + 2 * logits)
    halves = architecture.encoder, architecture.decoder
    units = sum(11 + 1.05 * length if half == "tree" else 5 + 2.7 * CELLS[half].gates for half in halves)
    units += {"none": 0, "location": 6, "content": length + 2}[architecture.attention]
    return length * (units * width + logits)


def sentence_bytes(architecture: Architecture, width: int, length: int, steps: int) -> int:
    """What one run holds of one sentence of this length, while it decodes or scores so many words."""
    if architecture.decoder == "transformer":
        words = 2 * length + steps
        cached = 2 * architecture.layers * (length + steps) * width
        floats = cached + 12 * words * width + 12 * architecture.heads * length * words
    else:
        gates = 2 if architecture.encoder == "tree" else CELLS[architecture.encoder].gates
        floats = (gates + 3) * length * width
    return 4 * (floats + 3 * length * architecture.vocabulary) + 48 * steps


def cost(
    architecture: Architecture,
    protocol: Protocol,
    hidden_size: int,
    train_size: int = 100_000,
    longest: int | None = None,
) -> Cost:
    """`longest` is the most words in a sentence. Without data at hand, the attention slots stand for it."""
    width, maps = architecture.width(hidden_size), _square_maps(architecture)
    weights = maps * width**2 + 3 * architecture.vocabulary * width
    words = protocol.batch_size * (
        2 if architecture.decoder == "transformer" and architecture.objective != "seq2seq" else 1
    )
    # A product of one or two rows waits on memory, and takes about as long as one of three.
    flops = 6.0 * max(words, 3) * TYPICAL_WORDS * (weights + 40 * maps * width)
    length, adam = longest or architecture.slots, protocol.optimizer != "sgd"
    step = protocol.batch_size * _step_floats(architecture, width, length)
    if adam:  # its gradients take the place of most of the activations
        step = max(step, weights + 0.4 * step)
    evaluation = FEWEST_SENTENCES * sentence_bytes(architecture, width, length, MAX_OUTPUT)
    drawn = 8000 * (protocol.batch_size + 4)  # the rows and rates of a thousand steps
    memory = _MARGIN * (4 * weights * (3 if adam else 1) + max(4 * step, evaluation)) + drawn
    # A source and its target average 1.3 of the longest sentence. A tree adds two numbers to each word.
    trees = (architecture.encoder, architecture.decoder).count("tree")
    shared = 8 * (train_size + 12_000) * 1.3 * length * (1 + trees)
    host = 4 * ((9 if adam else 5) * weights + 4 * train_size) + 2**22
    return Cost(weights, flops, int(memory), shared=int(shared), host=host)
