import pytest
import torch

from models import kernels


@pytest.fixture(autouse=True)
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(params=["numpy", "torch"])
def route(request, monkeypatch):
    """Both routes of a CPU, whichever this processor would take."""
    monkeypatch.setattr(kernels, "has_small_kernels", lambda: request.param == "numpy")
