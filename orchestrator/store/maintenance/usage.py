"""What a store holds, and how much space each sweep takes."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any

from hiersweep.orchestrator.store.files import made
from hiersweep.orchestrator.store.results import COMPLETE
from hiersweep.orchestrator.store.store import Store

_BY_RUN = ("records", "runs", "scores", "snapshots")
_ID_LENGTH = 16
_OTHERS = ("definitions", "sweeps", "searches", "checkpoints", "lineages", "bundles")


def bytes_by_owner(store: Store) -> Counter[str]:
    """Adds up the bytes by run id or dataset key. What belongs to neither is under the name of its folder."""
    files = store.files

    def of_shard(folder: str) -> Counter[str]:
        found = Counter[str]()
        start = len(folder) + 1
        for path, size in files.sizes(folder).items():
            found[path[start : start + _ID_LENGTH]] += size
        return found

    shards = [f"{kind}/{name}" for kind in _BY_RUN for name in files.names(kind)]
    total = Counter[str]()
    with ThreadPoolExecutor(4 if files.folder else 64) as pool:
        for found in pool.map(of_shard, [*shards, "datasets"]):
            total.update(found)
    for folder in _OTHERS:
        for path, size in files.sizes(folder).items():
            of_run = folder == "lineages" and "/states/" in path
            total[path.rpartition("/")[2][:_ID_LENGTH] if of_run else folder] += size
    return total


def _date(stamp: str) -> str:
    return datetime.fromtimestamp(made(stamp)).astimezone().isoformat(timespec="seconds")


def listing(store: Store) -> dict[str, Any]:
    """Describes each sweep and the whole store, as `store list --json` shows them."""
    with ThreadPoolExecutor(1) as pool:
        counting = pool.submit(bytes_by_owner, store)
        index = store.results.index()
        sweeps = store.sweeps.all()
    sizes = counting.result()
    rows = []
    for sweep in sweeps:
        entries = [index[run] for run in sweep.runs if run in index]
        statuses = Counter(entry.status for entry in entries)
        rows.append(
            {
                "name": sweep.name,
                "title": sweep.title,
                "version": sweep.version,
                "kind": "search" if sweep.search else "sweep",
                "authors": list(sweep.authors),
                "created": _date(sweep.stamps[0]),
                "updated": _date(max([*sweep.stamps, *(entry.stamp for entry in entries)])),
                "planned": len(sweep.runs),
                **{status: statuses[status] for status in (*COMPLETE, "failed")},
                "bytes": sum(sizes[owner] for owner in (*sweep.runs, *sweep.datasets)),
            }
        )
    return {"sweeps": rows, "runs": len(index), "bytes": sizes.total()}
