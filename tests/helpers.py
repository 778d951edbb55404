"""Tiny real sweeps, and ways to run the commands."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import psutil

import hiersweep

ROOT = Path(__file__).resolve().parents[1]
TINY = {
    "hidden_size": 8,
    "optimizer": "adam",
    "learning_rate": 0.01,
    "max_steps": 20,
    "eval_every": 10,
    "patience": None,
    "train_size": 200,
    "dev_size": 10,
    "test_size": 20,
    "gen_size": 20,
}
CLASSIFIER = {
    "form": "classification",
    "hidden_size": 32,
    "batch_size": 32,
    "max_steps": 100,
    "train_size": 2000,
    "bidirectional": True,
    "max_source_length": 12,
}
"""With `TINY`, these settings learn the task in about a second."""
IN_PROCESS = hiersweep.Options(ray=False, mlflow=False)
WITHOUT_SUMMARIES = "tags.`hiersweep.run_id` LIKE '%'"
PLAIN = ("--no-ray", "--no-mlflow")


def tiny(name="tiny", base=None, **sections):
    return hiersweep.define(name, base=TINY | (base or {}), **sections)


def sweep_file(folder, name="tiny", base=None, **sections):
    """JSON is YAML."""
    path = Path(folder) / f"{name}.yaml"
    path.write_text(json.dumps({"base": TINY | (base or {}), **sections}, indent=1))
    return path


def start(name, *arguments, cwd, env=None, **options):
    """A command in a process group of its own, as from a terminal."""
    clean = {
        key: value
        for key, value in os.environ.items()
        if key not in ("MLFLOW_TRACKING_URI", "HIERSWEEP_STORE", "RAY_ADDRESS")
    }
    return subprocess.Popen(
        [sys.executable, "-m", f"orchestrator.{name}", *map(str, arguments)],
        cwd=cwd,
        env=clean | {"RAY_worker_niceness": "0"} | (env or {}),
        text=True,
        start_new_session=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    )


def finish(process, status=0, timeout=400):
    try:
        out, err = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        process.kill()
        raise
    assert process.returncode == status, f"{out}\n{err}"
    assert "Traceback" not in err
    return subprocess.CompletedProcess(process.args, status, out, err)


def command(name, *arguments, cwd, status=0, env=None):
    return finish(start(name, *arguments, cwd=cwd, env=env), status)


def json_command(name, *arguments, cwd, status=0, env=None):
    return json.loads(command(name, *arguments, "--json", cwd=cwd, status=status, env=env).stdout)


def wait_for(condition, seconds=180):
    """The limit only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.1)
    return found


def running(processes):
    """Those of these psutil processes that have not ended."""

    def alive(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return [process for process in processes if alive(process)]
