"""Describes what a release offers. Run in a checkout of a release, it prints that release's snapshot."""

import inspect
import json
import tempfile
from hashlib import sha256
from importlib import import_module
from pathlib import Path

import typer

import grammar
import hiersweep
from orchestrator.cli import COMMANDS
from orchestrator.spec.documents import bundled
from orchestrator.spec.settings import SETTINGS
from orchestrator.store.store import Store

EXAMPLES = Path(__file__).with_name("examples")
DOCUMENTED = {"models.cells": ["CELLS", "Cell"], "models.kernels": ["route"]}


def parameters(function):
    """Each one's name, kind and default. Only a plain default is compared."""
    plain = int | float | str | tuple | None
    return [
        [p.name, p.kind.name, repr(p.default) if isinstance(p.default, plain) else p.default is not p.empty]
        for p in inspect.signature(function).parameters.values()
    ]


def python():
    found = {}
    for module, names in (DOCUMENTED | {"hiersweep": hiersweep.__all__, "grammar": grammar.__all__}).items():
        for name in names:
            value = getattr(import_module(module), name)
            error = inspect.isclass(value) and issubclass(value, Exception)
            found[f"{module}.{name}"] = parameters(value) if callable(value) and not error else []
            for member, part in vars(value).items() if inspect.isclass(value) else ():
                if not member.startswith("_"):
                    found[f"{module}.{name}.{member}"] = parameters(part) if inspect.isfunction(part) else []
    return found


def flags():
    found = {}
    for name in COMMANDS:
        (app := typer.Typer(add_completion=False)).command()(
            getattr(import_module(f"orchestrator.{name}"), name)
        )
        for parameter in typer.main.get_command(app).params:
            found[f"{name} {parameter.opts[0]}"] = repr(parameter.default)
    return found


def columns():
    with tempfile.TemporaryDirectory() as folder:
        Store(folder).create()
        loaders = hiersweep.load_runs, hiersweep.load_curves, hiersweep.load_predictions
        schemas = {loader.__name__: loader("demo", folder).schema for loader in loaders}
    return {
        f"{table} {name}": str(kind) for table, schema in schemas.items() for name, kind in schema.items()
    }


def run_ids():
    """A digest of each sweep's ids, in their order."""
    sweeps = bundled() | {"demo": Path(__file__).with_name("demo.yaml")}  # the release's own
    sweeps |= {f"examples/{path.name}": path for path in sorted(EXAMPLES.glob("*.yaml"))}
    return {
        name + " --quick" * quick: sha256(
            " ".join(run.id for run in hiersweep.plan(path, quick=quick).runs).encode()
        ).hexdigest()[:16]
        for name, path in sweeps.items()
        for quick in (False, True)
    }


def settings():
    return {name: f"{setting.kind.__name__} = {setting.default!r}" for name, setting in SETTINGS.items()}


if __name__ == "__main__":
    parts = {part.__name__: part() for part in (python, flags, settings, columns, run_ids)}
    lines = {
        name: ",\n".join(f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in part.items())
        for name, part in parts.items()
    }
    print("{" + ",\n".join(f'"{name}": {{\n{text}\n}}' for name, text in lines.items()) + "}")
