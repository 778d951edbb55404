"""What a cohort shares (`Architecture`, `Protocol`) and what each of its runs has for itself (`RunConfig`)."""

from dataclasses import dataclass

from models.cells import CELLS

# These three enter run ids. Raise one when a change alters the results of what it names.
TRAINER_VERSION = 1
TREE_VERSION = 1
TRANSFORMER_VERSION = 1

START, PERIOD, QUESTION_MARK, PAD = 0, 1, 2, -1
MAX_OUTPUT = 100

ATTENTIONS = ("none", "location", "content")
PARSES = ("correct", "right_branching")
OBJECTIVES = ("seq2seq", "language_model", "prefix_lm", "causal_seq2seq")
POSITIONS = ("sinusoidal", "learned", "none")
OPTIMIZERS = ("sgd", "adam", "adamw")
DECAYS = ("none", "linear", "cosine")


def halves() -> dict[str, int]:
    """Everything that can be an encoder or a decoder, with its version."""
    cells = {name: cell.version for name, cell in CELLS.items()}
    return {**cells, "tree": TREE_VERSION, "transformer": TRANSFORMER_VERSION}


@dataclass(frozen=True)
class Architecture:
    vocabulary: int
    encoder: str = "gru"
    decoder: str = "gru"
    attention: str = "none"
    slots: int = 20
    parses: str = "correct"
    layers: int = 2
    heads: int = 4
    objective: str = "seq2seq"
    positions: str = "sinusoidal"
    tied_embeddings: bool = False

    @property
    def pads(self) -> bool:
        """Whether runs of different hidden sizes can share a stack."""
        return all(
            half == "tree" or (half in CELLS and CELLS[half].pads) for half in (self.encoder, self.decoder)
        )

    def width(self, hidden_size: int) -> int:
        """The stack's hidden size when its largest run has this one: whole vector registers where possible."""
        return -(-hidden_size // 16) * 16 if self.pads else hidden_size


@dataclass(frozen=True)
class Protocol:
    optimizer: str = "sgd"
    batch_size: int = 5
    cut_loss: bool = True
    loss: str = "sum"
    eval_every: int = 1000
    order_seed: int = 0
    keep: str = "best"


@dataclass(frozen=True)
class RunConfig:
    seed: int = 0
    hidden_size: int = 256
    learning_rate: float = 0.001
    dropout: float = 0.1
    teacher_forcing: float = 0.5
    min_steps: int = 30_000
    max_steps: int | None = None
    patience: int | None = 3
    weight_decay: float = 0.0
    warmup_steps: int = 0
    decay: str = "none"
    clip_norm: float | None = None
