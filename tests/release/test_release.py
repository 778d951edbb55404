"""Sweeps keep the run ids that the releases gave them, so that no user trains a stored run again."""

import json
import tomllib
from hashlib import sha256
from pathlib import Path

import pytest

import hiersweep
from tests.helpers import ROOT, command

RELEASED = json.loads(Path(__file__).with_name("run_ids.json").read_text())
"""For each sweep, a digest of its ids and one of its ids with --quick. An entry is never edited."""


@pytest.mark.parametrize("sweep", RELEASED)
def test_a_released_sweep_keeps_its_ids(sweep, monkeypatch):
    monkeypatch.chdir(ROOT)
    plans = [hiersweep.plan(sweep, quick=quick) for quick in (False, True)]
    found = [sha256(" ".join(run.id for run in plan.runs).encode()).hexdigest()[:16] for plan in plans]
    assert found == RELEASED[sweep]


def test_every_bundled_sweep_has_its_ids_recorded():
    assert {path.stem for path in ROOT.glob("sweeps/*.yaml")} <= RELEASED.keys()


def test_the_changelog_and_the_citation_state_the_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
    assert f"\nversion: {version}\n" in (ROOT / "CITATION.cff").read_text()


def test_the_version_is_the_packages(tmp_path):
    assert command("cli", "--version", cwd=tmp_path).stdout == f"hiersweep {hiersweep.__version__}\n"
