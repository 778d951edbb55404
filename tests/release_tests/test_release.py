"""Programs that were written against a release keep working. Snapshots and their examples are never edited."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import hiersweep
from tests.orchestrator_tests.helpers import PLAIN, ROOT, command, json_command

from . import surface

RELEASED = json.loads(Path(__file__).with_name("a43783a.json").read_text())


def test_python_names_keep_their_parameters_and_gain_only_optional_ones():
    now = surface.python()
    for name, released in RELEASED["python"].items():
        placed, placed_now = ([p for p in each if "POSITIONAL" in p[1]] for each in (released, now[name]))
        assert [p[:2] for p in placed_now[: len(placed)]] == [p[:2] for p in placed], name
        defaults = {p[0]: p[2] for p in now[name]}
        assert all(defaults[p[0]] == p[2] for p in released if p[2]), name
        assert {p[0] for p in now[name] if not p[2]} <= {p[0] for p in released if not p[2]}, name


@pytest.mark.parametrize("part", ["flags", "settings", "columns", "run_ids"])
def test_what_was_released_is_unchanged(part):
    now = getattr(surface, part)()
    assert {name: now.get(name) for name in RELEASED[part]} == RELEASED[part]
    if part == "columns":
        assert [name for name in now if name in RELEASED[part]] == list(RELEASED[part])


def test_the_released_examples_run_unchanged(tmp_path):
    shutil.copytree(surface.EXAMPLES, tmp_path, dirs_exist_ok=True)
    for name in ("minimal_gru.yaml", "german.yaml", "transformer.yaml"):
        found = json_command("sweep", name, "--quick", "--seeds", 1, *PLAIN, cwd=tmp_path)
        assert found["trained"] == found["planned"] and found["notes"] == []
    german = "--extension", "german.py", "--set", "grammar=german.gr", "--set", "task=verb_first"
    checked = command("data", *german, "--set", "train_size=500", cwd=tmp_path)
    assert "The training set is ambiguous: yes" in checked.stdout


def test_the_version_is_the_packages():
    done = subprocess.run(
        [sys.executable, "-m", "orchestrator.cli", "--version"], cwd=ROOT, capture_output=True, text=True
    )
    assert done.stdout == f"hiersweep {hiersweep.__version__}\n"
