"""What the driver asks of a place to train, and the simplest such place: this process."""

import socket
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from orchestrator.console import count
from orchestrator.errors import InputError
from orchestrator.execution.capacity import Capacity, cpu_capacity, local_memory
from orchestrator.execution.jobs import Job
from orchestrator.execution.options import Options
from orchestrator.spec.runs import Run
from orchestrator.store.checkpoints import Checkpoint

NO_GPU = "--device cuda: there is no GPU that torch can use {}. Use --device cpu, or install a CUDA build of torch."


@dataclass(frozen=True)
class Round:
    """How a batch of jobs ended."""

    outgrown: bool = False
    """They were checkpointed and stopped, to be packed again for a cluster that has changed."""
    deaths: str = ""
    """What is known of why a worker died."""


@dataclass(frozen=True)
class Place:
    """Where a backend trains."""

    text: str
    gpu: bool


class Backend(Protocol):
    def locate(self) -> Place:
        """Called first. It leaves the slow part of starting to `start`."""

    def start(self) -> None: ...

    def capacity(self) -> Capacity:
        """What there is now."""

    def provide(self, runs: Sequence[Run], checkpoints: Mapping[str, Checkpoint]) -> Capacity:
        """What to pack these runs for. A cluster asks for nodes, and waits for the first unless it is stopped."""

    def run(self, jobs: Sequence[Job], stop: threading.Event) -> Round:
        """Return when the jobs have ended, or soon after `stop` is set. The store says what became of them."""

    def close(self) -> None: ...


def local_gpus(options: Options) -> int:
    if options.device == "cpu":
        return 0
    import torch

    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if options.device == "cuda" and not gpus:
        raise InputError(NO_GPU.format("here"))
    return gpus


def this_machine(slots: int, gpus: int) -> Place:
    return Place(
        f"this machine ({socket.gethostname()}), with {count(gpus, 'GPU') if gpus else count(slots, 'core')}",
        gpus > 0,
    )


class InProcess:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._gpu = False

    def locate(self) -> Place:
        return this_machine(1, min(1, local_gpus(self._options)))

    def start(self) -> None:
        self._gpu = local_gpus(self._options) > 0

    def capacity(self) -> Capacity:
        return Capacity(1, gpu=True) if self._gpu else cpu_capacity(1, local_memory())

    def provide(self, runs: Sequence[Run], checkpoints: Mapping[str, Checkpoint]) -> Capacity:
        return self.capacity()

    def run(self, jobs: Sequence[Job], stop: threading.Event) -> Round:
        from orchestrator.execution.worker import Worker

        for job in jobs:
            if not stop.is_set():
                Worker(job, stop.is_set).work()
        return Round()

    def close(self) -> None:
        pass
