"""Puts back what training changes in its process, which may be the user's own program."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_LOGGERS = ("ray", "ray.tune", "ray.train", "mlflow", "alembic", "urllib3")


def running_ray() -> str | None:
    """The address of the Ray that this process is connected to."""
    ray = sys.modules.get("ray")
    return ray.get_runtime_context().gcs_address if ray and ray.is_initialized() else None


@contextmanager
def environment_kept() -> Iterator[None]:
    """Keeps the environment variables, the warning filters and the libraries' logging."""
    variables = dict(os.environ)
    loggers = [
        (each, each.handlers[:], each.propagate, each.level) for each in map(logging.getLogger, _LOGGERS)
    ]
    worker_logs = getattr(sys.modules.get("ray._private.worker"), "_worker_logs_enabled", True)
    try:
        with warnings.catch_warnings():
            yield
    finally:
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)
        if ray := sys.modules.get("ray"):
            ray._private.worker._worker_logs_enabled = worker_logs
            ray._raylet.AuthenticationTokenLoader.instance().reset_cache()
        for logger, handlers, propagate, level in loggers:
            logger.handlers, logger.propagate = handlers, propagate
            logger.setLevel(level)


@contextmanager
def repeatable_arithmetic(tf32: bool, gpu: bool) -> Iterator[None]:
    """One thread, in numpy's BLAS too, since more would round differently; and TF32 only where it is asked for."""
    import torch
    from threadpoolctl import threadpool_limits

    with ExitStack() as undo:
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.enter_context(threadpool_limits(1))
        torch.set_num_threads(1)
        for products in (torch.backends.cuda.matmul, torch.backends.mkldnn.matmul):  # type: ignore[attr-defined]
            undo.callback(setattr, products, "fp32_precision", products.fp32_precision)
        with suppress(RuntimeError):  # torch does not answer once the setting above has been used
            undo.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        torch.set_float32_matmul_precision("high" if tf32 and gpu else "highest")
        if gpu:
            undo.enter_context(torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=tf32))
        yield
