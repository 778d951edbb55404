"""What the commands share: their common flags, and the turning of errors into messages and exit statuses."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from orchestrator.console import say
from orchestrator.errors import ClusterError, InputError, StoreError

if TYPE_CHECKING:
    from grammar import DataConfig
    from orchestrator.remote.parcel import Parcel
    from orchestrator.spec.plans import Plan

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130

SweepName = Annotated[
    str | None, typer.Argument(metavar="SWEEP", help="A bundled sweep's name, or a sweep file.")
]
StoreFlag = Annotated[
    str, typer.Option("--store", envvar="HIERSWEEP_STORE", help="A folder, or an s3:// or gs:// URI.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on stdout.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting. Repeatable.")
]
Where = Annotated[
    list[str] | None, typer.Option("--where", metavar="KEY=V1,V2", help="Select runs. Repeatable.")
]
Seeds = Annotated[int | None, typer.Option("--seeds", help="So many seeds for each condition.")]
Quick = Annotated[bool, typer.Option("--quick", help="A tiny form that only shows that it runs.")]
Extensions = Annotated[
    list[Path] | None, typer.Option("--extension", help="A Python file with your own task or cell.")
]

NoRay = Annotated[bool, typer.Option("--no-ray", help="Train in this process, on one core or GPU.")]
Address = Annotated[
    str | None,
    typer.Option(
        "--address", help="A running Ray cluster: auto, or HOST:PORT. `local` forces the embedded Ray."
    ),
]
Cohort = Annotated[int | None, typer.Option("--cohort", help="Pin the packing to so many runs per cohort.")]
Workers = Annotated[int | None, typer.Option("--workers", help="At most so many cohorts at a time.")]
Device = Annotated[str, typer.Option("--device", help="auto, cpu or cuda.")]
GpuFraction = Annotated[float, typer.Option("--gpu-fraction", help="The share of a GPU that a cohort gets.")]
NoWeights = Annotated[
    bool, typer.Option("--no-weights", help="Store no weights, only curves and predictions.")
]
NoMlflow = Annotated[
    bool, typer.Option("--no-mlflow", help="Leave MLflow for a later command to bring up to date.")
]
CheckpointSeconds = Annotated[
    float, typer.Option("--checkpoint-seconds", help="The longest time between checkpoints.")
]
Cluster = Annotated[
    Path | None,
    typer.Option("--cluster", metavar="FILE", help="Do this on the cluster that `ray up FILE` started."),
]
Stop = Annotated[bool, typer.Option("--stop", help="With --cluster: stop its job there, with a checkpoint.")]

DEFAULT_STORE = "runs"
NO_CONTEXT: Any = None
"""The default of a command's `context`, which typer fills in."""


def plan_from_flags(
    sweep: str, overrides: list[str] | None, where: list[str] | None, seeds: int | None, quick: bool
) -> "Plan":
    from orchestrator.spec.plans import make_plan, parse_flags, select
    from orchestrator.spec.sweeps import load_sweep

    loaded = load_sweep(sweep)  # first, since its extensions add to the values that flags may have
    return make_plan(
        loaded,
        select(parse_flags(overrides or [], "--set"), parse_flags(where or [], "--where"), seeds, quick),
    )


def parcel_from_flags(
    sweep: str, overrides: list[str] | None, where: list[str] | None, seeds: int | None, quick: bool
) -> tuple["Plan", "Parcel"]:
    """The plan, and the files that a cluster needs to make the same one."""
    from grammar import named_files
    from orchestrator.remote.parcel import Parcel
    from orchestrator.spec.documents import find
    from orchestrator.spec.paths import recording

    with recording() as located:
        plan = plan_from_flags(sweep, overrides, where, seeds, quick)
    own = {run.data for run in plan.runs if run.settings.get("data_files")}
    return plan, Parcel.collect(
        find(sweep, "sweep"), located, [path for data in own for path in named_files(data)]
    )


def stop_on_cluster(cluster: Path | None, command: str, context: typer.Context, as_json: bool) -> NoReturn:
    from orchestrator.remote.client import Remote

    if not cluster:
        raise InputError(f"--stop goes with --cluster FILE. A {command} on this machine stops with Ctrl-C.")
    Remote(cluster, command, context).stop(as_json)


def data_config(overrides: list[str] | None, extensions: list[Path] | None, **defaults: Any) -> "DataConfig":
    """The data settings of `--set`, with the user's extensions in force."""
    from grammar import DataConfig
    from orchestrator.spec.extensions import Extension, activate
    from orchestrator.spec.plans import parse_flags, select
    from orchestrator.spec.settings import DATA

    activate(tuple(Extension.read(path.resolve()) for path in extensions or ()))
    values = select(parse_flags(overrides or [], "--set")).overrides.values
    for name in values.keys() - DATA.keys():
        raise InputError(f"--set: {name} has no effect on data. Choose from: {', '.join(DATA)}.")
    return DataConfig(**defaults | values)


@contextmanager
def writing(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"--out {out}: cannot be written ({error.strerror or error}). Choose another place."
        ) from None


def _check_shadowing() -> None:
    home = Path(__file__).resolve().parents[1]
    for name in ("grammar", "models", "sweeps"):
        spec = find_spec(name)
        if spec and spec.origin and Path(spec.origin).resolve() != home / name / "__init__.py":
            raise InputError(
                f"{spec.origin} hides hiersweep's own package `{name}`. Under `python -m` the current folder comes "
                "first: use the `hiersweep` command instead, or rename it."
            )


def new_app() -> typer.Typer:
    names = {"help_option_names": ["-h", "--help"]}
    return typer.Typer(
        add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None, context_settings=names
    )


def run_app(app: typer.Typer) -> NoReturn:
    try:
        _check_shadowing()
        app()
    except (ClusterError, InputError, StoreError) as error:
        say(f"Error: {error}")
        sys.exit(BAD_INPUT if isinstance(error, InputError) else FAILED)
    except ValueError as error:
        from grammar import DataError

        if not isinstance(error, DataError):
            raise
        say(f"Error: {error}")
        sys.exit(BAD_INPUT)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    sys.exit(0)


def run(command: Callable[..., None]) -> NoReturn:
    app = new_app()
    app.command()(command)
    run_app(app)
