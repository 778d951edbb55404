import pytest
import torch

from models import kernels


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(params=["small", "rows", "torch"])
def route(request, monkeypatch):
    """Every route of a CPU, whichever this processor would take."""
    monkeypatch.setattr(kernels, "route", lambda: request.param)


@pytest.fixture(params=["small", "rows"])
def numpy_route(request, monkeypatch):
    monkeypatch.setattr(kernels, "route", lambda: request.param)
