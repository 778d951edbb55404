"""The `hiersweep` command."""

from importlib import import_module, metadata
from typing import Annotated

import typer

from orchestrator.command import new_app, run_app

COMMANDS = ("sweep", "status", "report", "search", "data", "evaluate", "predict", "ui", "check")


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"hiersweep {metadata.version('hiersweep')}")
        raise typer.Exit


def _hiersweep(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Thousands of seeded runs, to learn whether a network picks a hierarchical or a linear rule."""


def make_app() -> typer.Typer:
    app = new_app()
    app.callback(no_args_is_help=True)(_hiersweep)
    for name in COMMANDS:
        app.command(name)(getattr(import_module(f"orchestrator.{name}"), name))
    app.add_typer(import_module("orchestrator.store.__main__").app, name="store")
    return app


def main() -> None:
    run_app(make_app())


if __name__ == "__main__":
    main()
