"""Failed runs. They keep their traceback, and the next command tries them again."""

from orchestrator.execution.provenance import provenance
from orchestrator.spec.runs import Run
from orchestrator.store.store import Store


def record_failure(store: Store, run: Run, trace: str, error: str | None = None) -> None:
    lines = trace.strip().splitlines()
    # The cause is the first line after the last frame, whose own lines are indented.
    cause = lines[
        min(
            max((i + 1 for i, line in enumerate(lines) if line.startswith("  File ")), default=0),
            len(lines) - 1,
        ) :
    ]
    error = error or next((line for line in cause if not line.startswith(" ")), lines[-1])
    known = {"run_id": run.id, "status": "failed", "settings": run.settings, "data_key": run.data_key}
    store.results.commit(known | {"error": error, "traceback": trace, "provenance": provenance()}, {})
