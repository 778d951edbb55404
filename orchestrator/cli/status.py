"""The `status` command."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Annotated, Any

import typer

from hiersweep.orchestrator.cli import flags
from hiersweep.orchestrator.cli.on_cluster import parcel_from_flags
from hiersweep.orchestrator.cli.planning import plan_from_flags
from hiersweep.orchestrator.common.console import count, result, table_text, tell

if TYPE_CHECKING:
    from hiersweep.orchestrator.config.plans import Plan
    from hiersweep.orchestrator.store.results import Entry
    from hiersweep.orchestrator.store.store import Store
    from hiersweep.orchestrator.store.sweeps import StoredSweep

STATES = ("finished", "diverged", "abandoned", "running", "failed", "missing")
_MOST_RUNNING_SHOWN = 20


def status(
    name: flags.SweepName = None,
    overrides: flags.Set = None,
    where: flags.Where = None,
    seeds: flags.Seeds = None,
    quick: flags.Quick = False,
    tracebacks: Annotated[bool, typer.Option("--tracebacks", help="Show each failure in full.")] = False,
    store: flags.StoreFlag = flags.DEFAULT_STORE,
    as_json: flags.Json = False,
    cluster: flags.Cluster = None,
    interval_width: flags.IntervalWidth = None,
    context: typer.Context = flags.NO_CONTEXT,
) -> None:
    """Count the finished, running, failed and missing runs of a sweep, or of the whole store."""
    from hiersweep.orchestrator.store.store import Store

    if cluster:
        from hiersweep.orchestrator.remote.client import Remote

        remote = Remote(cluster, "status", context)
        if name:
            remote.run_stored(name)
        remote.run(
            parcel_from_flags(name, overrides, where, seeds, quick, interval_width)[1] if name else None
        )
    if not name and (overrides or where or seeds or interval_width or quick):
        tell(["Flags such as --set, --where and --seeds select from a sweep, and none is named. Name one."])
    plan = (
        plan_from_flags(name, overrides, where, seeds, quick, store, interval_width=interval_width)
        if name
        else None
    )
    opened = Store(store) if plan else Store(store).require()
    found = _survey(opened, plan)
    result(_text(found, tracebacks), found, as_json)


def _text(found: dict[str, Any], tracebacks: bool) -> str:
    rows = [
        [title, *(f"{number:,}" for number in tally.values())] for title, tally in found["sweeps"].items()
    ]
    lines = [table_text(rows, header=["sweep", "planned", *STATES], align="lrrrrrrr")]
    for title, conditions in found["adaptive"].items():
        lines += ["", *_adaptive_lines(title, conditions)]
    for run in found["running_runs"][:_MOST_RUNNING_SHOWN]:
        lines.append(f"Running: {run['run_id']} at step {run['step']:,} on {run['host']}")
    if found["checkpointed"]:
        lines.append(f"{count(found['checkpointed'], 'missing run')} will continue from a checkpoint.")
    for run in found["failures"]:
        lines.append(f"Failed: {run['run_id']}: {run['traceback' if tracebacks else 'error']}")
    for path in found["cut_off"]:
        lines.append(f"Cut off, and so counted as missing: {path}")
    return "\n".join(lines)


def _adaptive_lines(title: str, conditions: list[dict[str, Any]]) -> list[str]:
    rows = [
        [
            each["condition"],
            f"{each['seeds']} of {each['max_seeds']}",
            each["interval_metric"] or "",
            "{:.3f} to {:.3f}".format(*each["interval"]) if each["interval"] else "",
            each["interval_width"],
            each["state"],
        ]
        for each in conditions
    ]
    settled = [each for each in conditions if each["settled"]]
    lines = [
        f"{title}: {len(settled):,} of {count(len(conditions), 'condition')} settled",
        table_text(
            rows, header=["condition", "seeds", "metric", "interval", "wanted width", "state"], align="lr"
        ),
    ]
    if ahead := sum(each["trained_ahead"] for each in conditions):
        lines.append(f"Trained ahead, and in no number: {count(ahead, 'run')}.")
    return lines


def _adaptive_plans(store: "Store", sweeps: Sequence["StoredSweep"]) -> dict[str, "Plan"]:
    from hiersweep.orchestrator.store.stored_plans import stored_plan

    return {sweep.name: stored_plan(store, sweep) for sweep in sweeps if sweep.adaptive}


def _standings(
    store: "Store", plan: "Plan", index: Mapping[str, "Entry"]
) -> tuple[set[str], list[dict[str, Any]]]:
    """Gives the ids of the plan's runs that count, and a description of each of its adaptive conditions."""
    from hiersweep.orchestrator.config.condition_names import condition_names
    from hiersweep.orchestrator.results.settling import Settler, counted_plan
    from hiersweep.orchestrator.store.results import COMPLETE

    standings = Settler(store, plan).standings(index)
    names = condition_names(plan)
    complete = {run_id for run_id, entry in index.items() if entry.status in COMPLETE}
    conditions = [
        {
            "condition": names[condition],
            "state": standing.state,
            "seeds": standing.used,
            "interval": standing.interval,
            "trained_ahead": len([run for run in standing.runs[standing.used :] if run.id in complete]),
            **standing.columns,
        }
        for condition, standing in standings.items()
    ]
    return {run.id for run in counted_plan(plan, standings).runs}, conditions


def _state(stored: str | None, is_running: bool) -> str:
    """Gives a run's state, from the status of its record if it has one."""
    from hiersweep.orchestrator.store.results import COMPLETE

    if stored in COMPLETE:
        return stored
    if is_running:
        return "running"
    return "failed" if stored == "failed" else "missing"


def _tally(run_ids: Collection[str], states: Mapping[str, str]) -> dict[str, int]:
    counts = Counter(states[run_id] for run_id in run_ids)
    return {"planned": len(run_ids)} | {state: counts[state] for state in STATES}


def _survey(store: "Store", plan: "Plan | None") -> dict[str, Any]:
    """Describes this plan's runs, or those of every sweep in the store."""
    from hiersweep.orchestrator.store.superseded import superseded_notes

    with ThreadPoolExecutor() as pool:  # Each read of a distant store is several round trips.
        leases = pool.submit(store.leases.live)
        checkpoints = pool.submit(store.checkpoints.latest)
        if plan:
            sweeps = {plan.title: {run.id for run in plan.runs}}
            adaptive_plans = {plan.title: plan} if plan.interval_widths else {}
        else:
            stored = store.sweeps.all()
            sweeps = {sweep.name: set(sweep.runs) for sweep in stored}
            adaptive_plans = _adaptive_plans(store, stored)
        run_ids = sorted(set().union(*sweeps.values()))
        running = {
            run_id: {"run_id": run_id, "step": step, "host": lease.host}
            for lease in leases.result()
            for run_id, step in lease.steps.items()
        }
        # This comes after the leases, or a run that ends now would be in neither.
        index = store.results.index(run_ids)
    adaptive = {}
    for title, each in adaptive_plans.items():
        counted, conditions = _standings(store, each, index)
        # A run that is being trained ahead is shown too.
        sweeps[title] = counted | (sweeps[title] & running.keys())
        if conditions:
            adaptive[title] = conditions
    run_ids = sorted(set().union(*sweeps.values()))
    statuses = {run_id: entry.status for run_id, entry in index.items()}
    states = {run_id: _state(statuses.get(run_id), run_id in running) for run_id in run_ids}
    if plan:
        tell(superseded_notes(store, plan, [run for run in plan.runs if states.get(run.id) == "missing"]))
    failures = store.results.records(run_id for run_id in run_ids if states[run_id] == "failed").values()
    return _tally(run_ids, states) | {
        "sweeps": {title: _tally(own, states) for title, own in sweeps.items()},
        "adaptive": adaptive,
        "running_runs": [running[run_id] for run_id in run_ids if states[run_id] == "running"],
        "checkpointed": len([run_id for run_id in checkpoints.result() if states.get(run_id) == "missing"]),
        "failures": [
            {"run_id": record.run_id, "error": record.error, "traceback": record.traceback}
            for record in failures
        ],
        "cut_off": [store.files.show(entry.path) for entry in index.values() if entry.status == "cut off"],
    }
