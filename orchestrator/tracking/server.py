"""The MLflow UI, on loopback."""

import os
import socket
import subprocess
import sys
import tempfile
import webbrowser
from contextlib import suppress

import psutil

from orchestrator.console import say
from orchestrator.errors import InputError
from orchestrator.execution.signals import INTERRUPTED, Interrupts
from orchestrator.store.store import Store
from orchestrator.tracking.connection import ENVIRONMENT, connect, own_server, tracking_uri

_MODE = "?workflowType=machine_learning"  # or the UI opens in its GenAI mode, which shows no runs


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def check_port(port: int) -> None:
    if _listening(port):
        raise InputError(f"--port {port}: something already listens there. Choose another port.")


def _pages(store: Store, address: str) -> str:
    """A line with the table of runs of each sweep, the latest first. Only such a direct link keeps the mode."""
    try:
        experiments = connect(store).search_experiments(order_by=["last_update_time DESC"])
    except Exception as error:  # MLflow has a kind of error for each kind of backend
        raise InputError(f"MLflow cannot be read ({str(error)[:200]}). Check MLFLOW_TRACKING_URI.") from None
    sweeps = store.sweeps()
    pages = {
        e.name: f"{address}/#/experiments/{e.experiment_id}/runs{_MODE}"
        for e in experiments
        if e.name in sweeps
    }
    pages = pages or {"MLflow": f"{address}/#/experiments{_MODE}"}
    return "".join(f"{title}: {page}\n" for title, page in pages.items())


def announce(pages: str, browser: bool) -> None:
    """Print the lines of `_pages`, and open the first."""
    print(pages, end="", flush=True)
    if browser and (
        sys.platform == "darwin" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    ):
        webbrowser.open(pages.splitlines()[0].rpartition(" ")[2])


def serve(store: Store, port: int, browser: bool) -> int:
    """Returns the command's exit status."""
    uri = tracking_uri(store)
    if uri.startswith(("http://", "https://")):
        announce(_pages(store, uri.rstrip("/")), browser)
        return 0
    if not own_server() and not (store.require().mirrors / "mlflow.db").exists():
        raise InputError(
            f"{store.mirrors} has no MLflow database. "
            "`hiersweep report SWEEP` or `sweep SWEEP` builds it from the store."
        )
    check_port(port)
    pages = _pages(store, f"http://127.0.0.1:{port}")
    # One worker and no job runner: a fifth of the default's start-up time and memory.
    off = dict.fromkeys(("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "MLFLOW_ENABLE_AI_GATEWAY"), "false")
    environment = ENVIRONMENT | off | dict(os.environ)
    command = [sys.executable, "-m", "mlflow", "server", "--backend-store-uri", uri, "--no-serve-artifacts"]
    command += ["--default-artifact-root", (store.mirrors / "mlflow-artifacts").as_uri()]
    command += ["--host", "127.0.0.1", "--port", str(port), "--workers", "1"]
    interrupts, announced = Interrupts(), False
    interrupts.catch()
    say("Starting MLflow. Ctrl-C ends it.")
    with tempfile.TemporaryFile("w+") as log:
        server = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        while server.poll() is None and not interrupts.stop.wait(0.2):
            if not announced and (announced := _listening(port)):
                announce(pages, browser)
        if not interrupts.stop.is_set():
            log.seek(0)
            say(f"Error: MLflow ended by itself:\n{log.read()[-2000:]}")
            return 1
    with suppress(psutil.NoSuchProcess):
        family = [*psutil.Process(server.pid).children(recursive=True), psutil.Process(server.pid)]
        for end in (psutil.Process.terminate, psutil.Process.kill):
            for process in family:
                with suppress(psutil.NoSuchProcess):
                    end(process)
            family = psutil.wait_procs(family, timeout=5)[1]
    return INTERRUPTED
