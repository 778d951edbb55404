"""The GPU path: as far as it goes without a GPU, and against the CPU where there is one."""

import contextlib
import gc
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from models.config import Protocol
from models.decoding import log_probabilities, predict
from models.examples import Buckets
from models.graphs import GraphedStep
from models.stack import Stack
from models.stepper import Stepper

from .helpers import (
    ARCHITECTURES,
    CPU,
    assert_close,
    assert_close_after_adam,
    assert_identical,
    cohort,
    drawn,
    every,
    examples,
    fixed_length,
    sizes_for,
)

GRU = ARCHITECTURES["gru-location"]


class OnDevice(TorchDispatchMode):
    """Lists operators, and fails on a CPU tensor or an operator that waits for values. `meta` has none to give."""

    def __init__(self):
        super().__init__()
        self.operators = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        assert operator is not torch.ops.aten._local_scalar_dense.default, "waits for the device"
        assert operator.overloadpacket.__name__ not in ("nonzero", "masked_select"), "waits for the device"
        result = operator(*args, **(kwargs or {}))
        tensors = [leaf for leaf in tree_leaves((args, kwargs, result)) if isinstance(leaf, torch.Tensor)]
        assert all(tensor.is_meta for tensor in tensors), f"{operator} has a CPU tensor"
        if operator.overloadpacket.__name__.startswith("index"):
            assert all(tensor.dtype != torch.bool for tensor in tensors), "waits for the device"
        self.operators.append(operator)
        return result


def operators(architecture, count, optimizer):
    meta = torch.device("meta")
    runs = [fixed_length(9, seed=i, clip_norm=None if optimizer == "sgd" else 1) for i in range(count)]
    train = Buckets(examples(9, lengths=[3]), architecture, meta)
    stepper = Stepper(Stack(architecture, [8] * count, meta), Protocol(optimizer), runs, train)
    (arguments,) = zip(*stepper.draw(0, 1), strict=True)
    with OnDevice() as mode:
        stepper.step(*arguments)
    return mode.operators


@every(ARCHITECTURES)
def test_a_step_stays_on_the_device_and_does_not_grow_with_the_cohort(architecture):
    assert operators(architecture, 2, "sgd") == operators(architecture, 50, "sgd") != []


def test_nor_do_adamw_and_clipping():
    assert operators(GRU, 2, "adamw") == operators(GRU, 50, "adamw") != []


@pytest.mark.parametrize(
    "fault", [lambda x: x.sum().item(), lambda x: x[x > 0], lambda x: x * torch.ones(())]
)
def test_the_check_catches_faults(fault):
    x = torch.ones(3, device="meta")
    with pytest.raises((AssertionError, NotImplementedError, RuntimeError)), OnDevice():
        fault(x)


@pytest.fixture
def cuda(monkeypatch):
    """Stands in for CUDA's streams and graphs. `error`, if set, is raised inside a capture."""
    fake = SimpleNamespace(capturing=None, error=None, replays=0)

    class Graph:
        def replay(self):
            fake.replays += 1
            self.recorded()

    @contextlib.contextmanager
    def capture(graph, **_):
        fake.capturing = graph
        try:
            yield
        finally:
            fake.capturing = None

    def step(stepper, *arguments, real=Stepper.step):
        if not fake.capturing:
            return real(stepper, *arguments)
        if fake.error:  # part way through the backward pass
            stepper.stack.network.decoder.out.record(torch.ones(1, 1, 16), torch.ones(1, 1, 12))
            raise fake.error
        fake.capturing.recorded = lambda: real(stepper, *arguments)  # the very tensors, as a graph has it

    def stream(_):
        return SimpleNamespace(wait_stream=lambda _: None)

    parts = {"Stream": stream, "current_stream": stream, "stream": contextlib.nullcontext}
    for name, part in {**parts, "CUDAGraph": Graph, "graph": capture, "graph_pool_handle": tuple}.items():
        monkeypatch.setattr(torch.cuda, name, part)
    monkeypatch.setattr(Stepper, "step", step)
    return fake


def stepped(graphs):
    stepper = Stepper(drawn(GRU, [8]), Protocol(), [fixed_length(20)], Buckets(examples(60), GRU, CPU))
    stepper.graphed = GraphedStep(CPU) if graphs else None
    stepper.run(0, 20)
    return stepper


def assert_as_eager(stepper):
    eager = stepped(graphs=False)
    assert torch.equal(stepper.totals_2R, eager.totals_2R)
    assert_close(stepper.stack.parameters.export(0), eager.stack.parameters.export(0), 0)


@pytest.mark.usefixtures("without_engine")
def test_each_length_is_warmed_up_captured_and_replayed_on_new_inputs(cuda):
    stepper = stepped(graphs=True)
    assert sorted(stepper.graphed.graphs) == [4, 5, 6] and cuda.replays == 17
    assert_as_eager(stepper)


@pytest.mark.usefixtures("without_engine")
def test_a_failed_capture_says_so_once_and_training_goes_on_eagerly(cuda):
    cuda.error = RuntimeError("not permitted when capturing\nmore")
    with pytest.warns(UserWarning, match="runs eagerly: not permitted") as warned:
        stepper = stepped(graphs=True)
    assert len(warned) == 1 and stepper.graphed.failure == "not permitted when capturing"
    assert_as_eager(stepper)


@pytest.mark.usefixtures("without_engine")
def test_running_out_of_memory_in_a_capture_reaches_the_caller(cuda):
    cuda.error = torch.OutOfMemoryError()
    with pytest.raises(torch.OutOfMemoryError):
        stepped(graphs=True)


def test_a_dropped_stepper_frees_its_weights_at_once(cuda):
    gc.disable()
    try:
        stepper = stepped(graphs=True)
        stepper.graphed.graphs.clear()  # unlike real graphs, the stand-ins refer to it
        weights = weakref.ref(stepper.stack.parameters.all[1].data)
        del stepper
        assert weights() is None
    finally:
        gc.enable()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")
@every(ARCHITECTURES)
class TestOnCuda:
    @pytest.mark.parametrize("graphs", [False, True], ids=["eager", "graphed"])
    @pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
    def test_training_agrees_with_the_cpu_and_repeats(self, architecture, optimizer, graphs):
        sizes = enumerate(sizes_for(architecture))
        runs = [fixed_length(20, seed=i, hidden_size=size, learning_rate=0.003) for i, size in sizes]
        first, second, cpu = (
            cohort(architecture, runs, device=device, graphs=graphs, optimizer=optimizer)
            for device in ("cuda", "cuda", "cpu")
        )
        assert_identical(first.train(), second.train())
        if graphs:
            assert first.stepper.graphed.failure is None and len(first.stepper.graphed.graphs) == 3
        for ours, theirs in zip(first.states, cpu.train(), strict=True):
            if optimizer == "sgd":
                assert_close(ours.weights, theirs.weights, 1e-4)
            else:
                assert_close_after_adam(ours, theirs.weights, theirs.square, 5e-4)

    def test_decoding_agrees_with_the_cpu(self, architecture):
        gpu, cpu = (
            (
                drawn(architecture, sizes_for(architecture), 2, device),
                Buckets(examples(30), architecture, device),
            )
            for device in (torch.device("cuda"), CPU)
        )
        np.testing.assert_allclose(log_probabilities(*gpu), log_probabilities(*cpu), atol=1e-3)
        assert (predict(*gpu)[..., :8] == predict(*cpu)[..., :8]).all(2).mean() > 0.95  # near-ties may flip
