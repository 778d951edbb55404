"""All that a worker needs to train one cohort, as plain data."""

import json
from dataclasses import asdict, dataclass

from orchestrator.execution.options import Options
from orchestrator.spec.extensions import Extension
from orchestrator.spec.runs import Run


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

    def encode(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def decode(cls, text: str) -> "Job":
        values = json.loads(text)
        values["runs"] = [Run(**run) for run in values["runs"]]
        values["options"] = Options(**values["options"])
        values["extensions"] = tuple(Extension(**extension) for extension in values["extensions"])
        return cls(**values)
