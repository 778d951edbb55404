"""Replays a training step as a CUDA graph, one graph per sentence length."""

import warnings
from collections.abc import Callable

import torch
from torch import Tensor

Step = Callable[[int, Tensor, Tensor], None]


def has_graphs(device: torch.device) -> bool:
    return device.type == "cuda"


class GraphedStep:
    """A length's first step runs eagerly, as the warm-up that capture needs. Its second is captured."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()  # graphs share memory: none outlives its own replay
        self._inputs: tuple[Tensor, Tensor] | None = None
        self._warm: set[int] = set()
        self.graphs: dict[int, torch.cuda.CUDAGraph] = {}
        self.failure: str | None = None

    def __call__(self, step: Step, length: int, choices: Tensor, schedule: Tensor) -> None:
        """Always give the same `step`. Keeping it would make a cycle that holds a dropped stack's memory."""
        if self._inputs is None:
            self._inputs = torch.empty_like(choices), torch.empty_like(schedule)
        self._inputs[0].copy_(choices)
        self._inputs[1].copy_(schedule)
        if length in self._warm and length not in self.graphs and not self.failure:
            self._capture(step, length, *self._inputs)
        if length in self.graphs:
            self.graphs[length].replay()
            return
        current = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(current)
        with torch.cuda.stream(self._stream):
            step(length, *self._inputs)
        current.wait_stream(self._stream)
        self._warm.add(length)

    def _capture(self, step: Step, length: int, choices: Tensor, schedule: Tensor) -> None:
        graph = torch.cuda.CUDAGraph()
        try:
            # The outer context restores the current stream, which a failed capture does not.
            with (
                torch.cuda.stream(self._stream),
                torch.cuda.graph(graph, pool=self._pool, stream=self._stream),
            ):
                step(length, choices, schedule)  # recorded, not run
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:
            self.graphs.clear()  # the earlier ones may have lost their cuBLAS workspace
            self.failure = (str(error) or type(error).__name__).splitlines()[0]
            warnings.warn(
                f"CUDA graph capture failed, so training runs eagerly: {self.failure}", stacklevel=2
            )
        else:
            self.graphs[length] = graph
