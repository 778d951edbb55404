"""The `hiersweep` command."""

from importlib import import_module

from orchestrator.command import new_app, run_app

COMMANDS = ("sweep", "status", "report", "search", "data", "evaluate", "ui", "check")


def main() -> None:
    app = new_app()
    app.info.help = (
        "Thousands of seeded runs, to learn whether a network picks a hierarchical or a linear rule."
    )
    app.info.no_args_is_help = True
    for name in COMMANDS:
        app.command(name)(getattr(import_module(f"orchestrator.{name}"), name))
    run_app(app)


if __name__ == "__main__":
    main()
