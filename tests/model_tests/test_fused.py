"""The hand-written numpy loops and products against the torch code that defines the models."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from models import kernels
from models.cells import CELLS
from models.config import Architecture
from models.costs import FUSED as PLANNED_AS_FUSED
from models.fused import taped
from models.fused.gates import GATES

from .helpers import WORDS, assert_close, cohort, examples, fixed_length

pytestmark = pytest.mark.usefixtures("numpy_route")

BUILT_IN = ("srn", "gru", "lstm", "squashed_lstm", "on_lstm")
FUSED = [
    *(
        Architecture(WORDS, cell, cell, how, slots=9)
        for cell in BUILT_IN
        for how in ("none", "location", "content")
    ),
    *(Architecture(WORDS, *halves) for halves in [("tree", "tree"), ("tree", "lstm"), ("lstm", "tree")]),
    Architecture(WORDS, "tree", "tree", parses="right_branching"),
    Architecture(WORDS, "lstm", "gru", "location"),
    Architecture(WORDS, "unsquashed_gru", "on_lstm", "content"),
]


def trained(monkeypatch, architecture, fused, sizes=(5, 16, 20), steps=8):
    """Runs of mixed sizes with dropout, and how many fused loops ran."""
    loops, run = [], taped.run
    with monkeypatch.context() as patch:
        if not fused:
            patch.setattr(kernels, "route", lambda: "torch")
        patch.setattr(taped, "run", lambda *arguments: loops.append(1) or run(*arguments))
        runs = [fixed_length(steps, seed=size, hidden_size=size, dropout=0.2) for size in sizes]
        train = examples(22, lengths=(2, 4, 7))
        return cohort(architecture, runs, train, batch_size=3).train(), len(loops)


@pytest.mark.parametrize(
    "architecture", FUSED, ids=lambda a: f"{a.encoder}-{a.decoder}-{a.attention}-{a.parses}"
)
def test_fused_training_equals_the_definition(monkeypatch, architecture):
    (fused, loops), (defined, none) = (trained(monkeypatch, architecture, fused) for fused in (True, False))
    assert loops >= 8 and none == 0
    for ours, theirs in zip(fused, defined, strict=True):
        assert_close(ours.weights, theirs.weights, 2e-6)
        assert ours.curve[0]["train_loss"] == pytest.approx(theirs.curve[0]["train_loss"], abs=1e-5)


def test_the_planner_knows_which_models_are_fused():
    assert (
        {name for name, cell in CELLS.items() if cell in GATES}
        == set(BUILT_IN)
        == set(PLANNED_AS_FUSED) - {"tree"}
    )


@pytest.mark.parametrize(
    "halves", [("gru", "gru", "location"), ("on_lstm", "lstm", "content"), ("tree", "tree")]
)
def test_sizes_that_need_strips_and_panels_train_alike(monkeypatch, halves):
    architecture = Architecture(WORDS, *halves)
    fused, defined = (
        trained(monkeypatch, architecture, fused, (250, 256), steps=3)[0] for fused in (True, False)
    )
    for ours, theirs in zip(fused, defined, strict=True):
        assert_close(ours.weights, theirs.weights, 2e-6)


def test_a_subclass_of_a_built_in_cell_trains_by_its_own_step(monkeypatch):
    class Halved(CELLS["gru"]):
        def step(self, x, state):
            return (super().step(x, state)[0] / 2,)

    monkeypatch.setitem(CELLS, "halved", Halved)
    assert trained(monkeypatch, replace(FUSED[0], encoder="halved", decoder="halved"), fused=True)[1] == 0


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("rows", [1, 5, 16, 17])
@pytest.mark.parametrize(("inputs", "outputs"), [(7, 3), (20, 512), (256, 1536), (768, 256), (1024, 401)])
def test_numpy_products_equal_torch_and_follow_updates(inputs, outputs, rows, transposed):
    torch.manual_seed(0)
    weight = torch.randn(2, outputs, inputs).mT if transposed else torch.randn(2, inputs, outputs)
    bias, x = torch.randn(2, 1, outputs), torch.randn(2, rows, 2 * inputs)[..., :inputs]
    matrix = kernels.Matrix(weight, bias)
    for _ in range(2):
        np.testing.assert_allclose(matrix(x), x.double() @ weight.double() + bias, atol=3e-4, rtol=0)
        looped = matrix.for_loop(rows)(x.numpy())
        np.testing.assert_allclose(looped, x.double() @ weight.double() + bias, atol=3e-4, rtol=0)
        weight.neg_()
        bias.add_(1)
