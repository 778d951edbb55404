import numpy as np
import pytest
import torch

from models import kernels


@pytest.mark.parametrize(
    ("vectors", "compiled", "blas", "expected"),
    [
        ("AVX512", True, "scipy-openblas", "compiled"),
        ("AVX512", False, "scipy-openblas", "small"),
        ("AVX512", False, "mkl", "torch"),
        ("AVX2", True, "mkl", "compiled"),
        ("AVX2", False, "scipy-openblas", "rows"),
        ("AVX2", False, "mkl", "torch"),
        ("DEFAULT", True, "scipy-openblas", "torch"),
    ],
)
def test_the_fastest_route_that_the_machine_can_run_is_taken(vectors, compiled, blas, expected, monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: vectors)
    monkeypatch.setattr(kernels, "COMPILED", compiled)
    monkeypatch.setattr(np, "show_config", lambda _: {"Build Dependencies": {"blas": {"name": blas}}})
    assert kernels.route.__wrapped__() == expected
