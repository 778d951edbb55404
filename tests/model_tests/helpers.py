"""Small random data and short cuts for the model tests."""

import numpy as np
import torch

from models.cells import CELLS
from models.config import OBJECTIVES, PAD, Architecture, Protocol, RunConfig
from models.examples import Examples
from models.trainer import Cohort

CPU = torch.device("cpu")
WORDS = 12

ARCHITECTURES = {
    **{cell: Architecture(WORDS, cell, cell) for cell in CELLS},
    **{
        f"{cell}-{attention}": Architecture(WORDS, cell, cell, attention, slots=9)
        for cell, attention in [
            ("gru", "location"),
            ("lstm", "content"),
            ("srn", "content"),
            ("on_lstm", "location"),
        ]
    },
    "tree": Architecture(WORDS, "tree", "tree"),
    "tree-right": Architecture(WORDS, "tree", "tree", parses="right_branching"),
    "tree-gru": Architecture(WORDS, "tree", "gru"),
    "gru-tree": Architecture(WORDS, "gru", "tree"),
    **{
        f"transformer-{objective}": Architecture(
            WORDS,
            "transformer",
            "transformer",
            heads=2,
            objective=objective,
            positions=positions,
            tied_embeddings=tied,
        )
        for objective, positions, tied in zip(
            OBJECTIVES,
            ["sinusoidal", "learned", "none", "sinusoidal"],
            [False, True, False, False],
            strict=True,
        )
    },
    "transformer-tied": Architecture(WORDS, "transformer", "transformer", layers=1, tied_embeddings=True),
}


def random_depths(rng, words, depth=0):
    if words == 1:
        return []
    left = int(rng.integers(1, words))
    return [*random_depths(rng, left, depth + 1), depth, *random_depths(rng, words - left, depth + 1)]


def padded(rows):
    array = np.full((len(rows), max(map(len, rows))), PAD, dtype=np.int16)
    for i, row in enumerate(rows):
        array[i, : len(row)] = row
    return array


def examples(count, seed=0, lengths=(4, 5, 6)):
    """The target is the source's start, shorter by a number that its first word decides."""
    rng = np.random.default_rng(seed)
    sources = [[*rng.integers(3, WORDS, rng.choice(lengths) - 1), 1] for _ in range(count)]
    targets = [[*source[: len(source) - 1 - source[0] % 3], 1 + source[0] % 2] for source in sources]
    trees = [[random_depths(rng, len(row)) for row in rows] for rows in (sources, targets)]
    return Examples(*map(padded, (sources, targets, *trees)))


def fixed_length(steps, **settings):
    return RunConfig(
        **{"hidden_size": 8, "learning_rate": 0.01, "max_steps": steps, "patience": None, **settings}
    )


def cohort(architecture, runs, train=None, device="cpu", states=None, graphs=True, **protocol):
    train = examples(60) if train is None else train
    protocol = Protocol(**{"eval_every": 50, **protocol})
    return Cohort(architecture, protocol, runs, train, examples(20, seed=1), device, states, graphs=graphs)


def assert_close(ours, theirs, tolerance):
    assert ours
    for name, array in ours.items():
        np.testing.assert_allclose(array, theirs[name], atol=tolerance, rtol=0, err_msg=name)
