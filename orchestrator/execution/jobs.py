"""All that a worker needs to train one cohort, as plain data."""

import json
from dataclasses import asdict, dataclass

from orchestrator.execution.options import Options
from orchestrator.spec.extensions import Extension
from orchestrator.spec.runs import Run

GPU_LOST = 75
"""The exit status of a worker's process that ends itself after `GpuLost`."""


class GpuLost(Exception):
    """This process cannot use its GPU again. Its cohort needs another process, and the store says why."""


class GpuRetired(Exception):
    """This process was given a GPU that gets no more work, and has trained nothing."""


@dataclass(frozen=True)
class Job:
    store: str
    session: str
    runs: list[Run]
    options: Options
    gpu: bool = False
    extensions: tuple[Extension, ...] = ()
    code: str = ""
    """On a cluster, the driver's `code_digest`."""
    last_resort: bool = False
    """Every GPU is retired, so a worker that is given one trains on the cores that go with it."""

    def encode(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, text: str) -> "Job":
        values = json.loads(text)
        values["runs"] = [Run(**run) for run in values["runs"]]
        values["options"] = Options(**values["options"])
        values["extensions"] = tuple(Extension(**extension) for extension in values["extensions"])
        return cls(**values)
