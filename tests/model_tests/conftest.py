import pytest
import torch

from models import kernels

needs_compiled = pytest.mark.skipif(
    not kernels.COMPILED or torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"),
    reason="needs AVX2 and an installation with a C compiler",
)
COMPILED = pytest.param("compiled", marks=needs_compiled)


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(params=["small", COMPILED, "rows", "torch"])
def route(request, monkeypatch):
    """Every route of a CPU, whichever this processor would take."""
    monkeypatch.setattr(kernels, "route", lambda: request.param)


@pytest.fixture(params=["small", COMPILED, "rows"])
def numpy_route(request, monkeypatch):
    monkeypatch.setattr(kernels, "route", lambda: request.param)
