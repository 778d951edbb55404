"""The `search` command."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from hiersweep.orchestrator.cli import flags
from hiersweep.orchestrator.cli.on_cluster import stop_on_cluster
from hiersweep.orchestrator.common.console import count, duration, result, say, size, table_text, tell
from hiersweep.orchestrator.common.errors import FAILED, INTERRUPTED, InputError
from hiersweep.orchestrator.execution.options import Options

if TYPE_CHECKING:
    from hiersweep.orchestrator.searching.points import Planner
    from hiersweep.orchestrator.store.store import Store


@flags.with_training_flags
def search(
    name: Annotated[
        str | None, typer.Argument(metavar="SEARCH", help="A bundled search's name, or a search file.")
    ] = None,
    overrides: flags.Set = None,
    budget: Annotated[
        int | None, typer.Option("--budget", help="So many candidates in all. A larger one extends a search.")
    ] = None,
    quick: flags.Quick = False,
    out: Annotated[
        Path | None, typer.Option("--out", help="The report's folder. [default: reports/search-NAME]")
    ] = None,
    no_figures: Annotated[bool, typer.Option("--no-figures", help="Write no image files.")] = False,
    show_list: Annotated[bool, typer.Option("--list", help="Show the bundled searches.")] = False,
    store: flags.StoreFlag = flags.DEFAULT_STORE,
    options: Options = flags.NO_OPTIONS,
    as_json: flags.Json = False,
    cluster: flags.Cluster = None,
    stop: flags.Stop = False,
    context: typer.Context = flags.NO_CONTEXT,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the runs, and estimate time and disk space.")
    ] = False,
) -> None:
    """Search for settings that generalize hierarchically, and confirm the best on fresh seeds."""
    if show_list:
        return _list(as_json)
    if stop:
        stop_on_cluster(cluster, "search", context, dry_run, as_json)
    if not name:
        raise InputError("Name a search, or a search file. `hiersweep search --list` shows the bundled ones.")
    from hiersweep.orchestrator.config.paths import recording
    from hiersweep.orchestrator.config.selection import parse_flags
    from hiersweep.orchestrator.searching.points import Planner
    from hiersweep.orchestrator.searching.reading import adjust, read_search

    with recording() as located:
        planner = Planner(adjust(read_search(name), parse_flags(overrides or [], "--set"), budget, quick))
    tell(planner.check())
    if dry_run:
        if cluster:
            tell(["--dry-run estimates a search for this machine, and not for --cluster."])
        return _dry_run(planner, store, options, as_json)
    from hiersweep.orchestrator.config.documents import find
    from hiersweep.orchestrator.searching.definition import FOLDER
    from hiersweep.orchestrator.searching.report import search_output

    suffix = "-quick" if quick else ""
    out = out or Path("reports") / f"search-{planner.search.name}{suffix}"
    definition = find(name, "search", FOLDER)
    output = search_output(out, not no_figures, (definition,))
    output.check()  # now, and not after days of training
    if cluster:
        from hiersweep.orchestrator.remote.client import Remote
        from hiersweep.orchestrator.remote.parcel import Parcel

        parcel = Parcel.collect(definition, located, planner.data_files())
        Remote(cluster, "search", context).run(parcel, job=True, out=output)
    from hiersweep.orchestrator.store.store import Store

    _run(planner, Store(store), options, out, not no_figures, as_json)


def _list(as_json: bool) -> None:
    from hiersweep.orchestrator.config.documents import bundled
    from hiersweep.orchestrator.searching.definition import FOLDER
    from hiersweep.orchestrator.searching.reading import read_search

    rows = [
        {
            "name": each.name,
            "budget": each.budget,
            "most_runs": each.most_runs,
            "description": each.description,
        }
        for each in map(read_search, bundled(FOLDER))
    ]
    cells = [(row["name"], f"{row['budget']:,}", f"{row['most_runs']:,}", row["description"]) for row in rows]
    text = table_text(cells, ("search", "candidates", "most runs", "description"), "lrr")
    result(text, {"searches": rows}, as_json)


def _dry_run(planner: "Planner", store: str, options: Options, as_json: bool) -> None:
    """Estimates the search's cost. The sampler's choices depend on results, so random points stand for them."""
    from hiersweep.orchestrator.execution.scheduling.estimates import estimate
    from hiersweep.orchestrator.store.store import Store

    search = planner.search
    opened = Store(store)
    most = search.most_runs
    sample = planner.sample()
    earlier = [sweep for sweep in opened.sweeps.all() if sweep.search == search.key]
    stored = len(opened.results.complete(run for sweep in earlier for run in sweep.runs))
    figures = estimate(sample, options, {})[1]
    figures |= {
        name: round(figures[name] * max(most - stored, 0) / len(sample)) for name in ("seconds", "disk_bytes")
    }
    text = (
        f"{search.title}: {count(search.budget, 'candidate')} and at most {count(most, 'run')}, {stored:,} in the "
        f"store.\nAt most about {duration(figures['seconds'])} on {count(figures['cores'], 'core')}, and "
        f"{size(figures['disk_bytes'])} of disk, to judge by random points of the space. Pruning makes it less."
    )
    data = {
        "budget": search.budget,
        "most_runs": most,
        "planned": most,
        "reused": stored,
        "estimate": figures,
    }
    result(f"{text}\n{figures['method']}", data, as_json)


def _run(
    planner: "Planner", store: "Store", options: Options, out: Path, figures: bool, as_json: bool
) -> None:
    from hiersweep.orchestrator.execution.driver import Driver
    from hiersweep.orchestrator.searching.loop import run_search
    from hiersweep.orchestrator.searching.report import WINNER, write_search_report
    from hiersweep.orchestrator.searching.summary import summarize_search, tally
    from hiersweep.orchestrator.searching.wording import console_text

    with Driver(store, options) as driver:
        found = run_search(planner, driver)
        if found.interrupted:
            say("Stopped. The same command continues the search.")
            if as_json:
                result("", tally(found) | {"confirmed": None}, as_json)
            raise typer.Exit(INTERRUPTED)
        summary = summarize_search(found)
        text = console_text(summary)
        page = write_search_report(found, summary, out, figures).resolve()
        winner = str(page.with_name(WINNER)) if found.confirmations else None
        study = {"storage": found.study.url, "name": found.study.name}
        say(f"Trained {found.trained:,}, reused {found.reused:,}, failed {found.failed:,}.")
        places = [f"Report: {page}", f"Study: optuna-dashboard {shlex.quote(found.study.url)}"]
        if winner:
            places.append(f"Winner: {winner}")
        data = tally(found) | summary | {"report": str(page), "winner": winner, "study": study}
        result("\n".join([text, "", *places]), data, as_json)
        if driver.mirror:
            driver.mirror.attach(planner.plan([]), text, out)
    if found.failed:
        say("Some runs failed. `hiersweep status` shows each cause; the same command tries them again.")
        raise typer.Exit(FAILED)
