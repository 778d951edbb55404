"""Runs the `hiersweep` command in this process, which spares each call its imports."""

import json
import sys
from types import SimpleNamespace

import pytest

from orchestrator import cli, console


@pytest.fixture
def hs(tmp_path, monkeypatch, capsys):
    """Gives the JSON, with the messages under `stderr`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(console, "_told", None)
    for name in ("MLFLOW_TRACKING_URI", "HIERSWEEP_STORE"):
        monkeypatch.delenv(name, raising=False)

    def call(*arguments, status=0):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["hiersweep", *map(str, arguments), "--json"])
        with pytest.raises(SystemExit) as ended:
            cli.main()
        console._told, (out, err) = None, capsys.readouterr()
        assert ended.value.code == status, err
        return SimpleNamespace(**json.loads(out or "{}"), stderr=err)

    return call
