"""One sweep through the embedded Ray and MLflow: interrupted, continued and repeated."""

import ipaddress
import json
import os
import re
import signal
import socket
from contextlib import suppress
from types import SimpleNamespace

import psutil
import pytest
from polars.testing import assert_frame_equal

import hiersweep
from hiersweep.orchestrator.config.settings import cell_value
from hiersweep.orchestrator.store.store import Store
from hiersweep.orchestrator.tracking.connection import connect
from tests.helpers import WITHOUT_SUMMARIES, command, finish, running, start, sweep_file, wait_for

ARGUMENTS = ("tiny.yaml", "--cohort", 2, "--checkpoint-seconds", 0.5, "--json")


def mlflow_runs(store):
    if not (store.mirrors / "mlflow.db").exists():
        return []
    client = connect(store)
    experiment = client.get_experiment_by_name("tiny")
    return client.search_runs([experiment.experiment_id], WITHOUT_SUMMARIES) if experiment else []


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    """A cell that dawdles while a file exists keeps the sweep running until the test interrupts it."""
    folder = tmp_path_factory.mktemp("ray")
    (folder / "home").mkdir()
    (folder / "gate.py").write_text(
        "import os, time\n"
        "from hiersweep.models.cells import CELLS, GRU\n"
        "class Gated(GRU):\n"
        "    def project(self, x):\n"
        f"        if os.path.exists({str(folder / 'slow')!r}):\n"
        "            time.sleep(0.05)\n"
        "        return super().project(x)\n"
        "CELLS['gated'] = Gated\n"
    )
    base = {"cell": "gated", "max_steps": 200, "eval_every": 10}
    sweep = sweep_file(folder, base=base, grid={"hidden_size": [6, 9]}, seeds=2, extensions=["gate.py"])
    store, home = Store(folder / "runs"), {"HOME": str(folder / "home")}

    (folder / "slow").touch()
    process = start("sweep", *ARGUMENTS, cwd=folder, env=home)
    try:
        live = wait_for(
            lambda: process.poll() is not None or [r for r in mlflow_runs(store) if r.data.metrics]
        )
        family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        sockets, commands = [], []
        for member in family:
            with suppress(psutil.Error):
                sockets += member.net_connections("inet")
                commands.append(" ".join(member.cmdline()))
    finally:
        os.killpg(process.pid, signal.SIGINT)
    interrupted = finish(process, 130)
    wait_for(lambda: not running(family), 60)
    checkpoints = store.checkpoints.latest()
    (folder / "slow").unlink()
    proxy = socket.create_server(("127.0.0.1", 0))
    proxy.setblocking(False)
    proxies = dict.fromkeys(("http_proxy", "https_proxy"), f"http://127.0.0.1:{proxy.getsockname()[1]}")
    continued = command("sweep", *ARGUMENTS, cwd=folder, env=home | proxies | {"no_proxy": "example.org"})
    return SimpleNamespace(**locals())


def test_the_embedded_ray_keeps_to_loopback_and_starts_no_api_server(story):
    assert any("raylet" in line for line in story.commands)
    assert not any(
        "dashboard/dashboard.py" in line for line in story.commands
    )  # it is what asks for cloud metadata
    assert any(connection.status == psutil.CONN_LISTEN for connection in story.sockets)
    for connection in story.sockets:
        for end in filter(None, (connection.laddr, connection.raddr)):
            assert ipaddress.ip_address(end.ip.removeprefix("::ffff:")).is_loopback, connection
    assert not (story.folder / "home" / ".ray").exists()


def test_ctrl_c_stops_and_the_next_start_continues_to_the_same_numbers(story, tmp_path):
    assert json.loads(story.interrupted.stdout)["trained"] == 0
    assert story.checkpoints and "Continuing" in story.continued.stderr
    assert json.loads(story.continued.stdout)["trained"] == 4
    records = story.store.results.records()
    for run_id, checkpoint in story.checkpoints.items():
        assert 0 < checkpoint.step == records[run_id].provenance["packing"]["started_at_steps"][0]
    hiersweep.run(story.sweep, tmp_path, hiersweep.Options(ray=False, mlflow=False, cohort=2))
    for loader in (hiersweep.load_runs, hiersweep.load_curves):
        assert_frame_equal(
            loader(story.sweep, story.folder / "runs"), loader(story.sweep, tmp_path), check_exact=True
        )


def test_none_of_rays_noise_is_shown(story):
    ours = "tiny: ", "Training on ", "Ray is still starting", "Stopped.", "Continuing ", "Trained "
    for line in (story.interrupted.stderr + story.continued.stderr).splitlines():
        assert line.startswith((*ours, "Updating MLflow")), line


def test_the_first_lines_say_where_it_trains(story):
    assert re.fullmatch(
        rf"Training on this machine \({re.escape(socket.gethostname())}\), with \d+ (core|GPU)s?, by the torch back "
        rf"end\. The store is {re.escape(str(story.folder))}/runs\.",
        story.interrupted.stderr.splitlines()[1],
    )


def test_the_embedded_ray_sends_nothing_to_a_proxy(story):
    with story.proxy, pytest.raises(BlockingIOError):
        story.proxy.accept()


def test_the_same_command_again_trains_nothing_and_does_not_load_ray(story):
    again = command("sweep", *ARGUMENTS, cwd=story.folder, env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert [json.loads(again.stdout)[key] for key in ("planned", "trained", "reused", "failed")] == [
        4,
        0,
        4,
        0,
    ]
    imported = {line.split("|")[-1].strip() for line in again.stderr.splitlines()}
    assert "polars" in imported and not {"ray", "torch"} & imported


def test_mlflow_shows_curves_while_runs_train(story):
    assert all(run.info.status == "RUNNING" and "train_loss" in run.data.metrics for run in story.live)


def test_mlflow_holds_the_stores_settings_curve_and_metrics_once(story):
    records, client = story.store.results.records(), connect(story.store)
    curves = hiersweep.load_curves(story.sweep, story.folder / "runs")
    runs = [run for run in mlflow_runs(story.store) if run.info.run_name != "report"]
    assert sorted(run.data.tags["hiersweep.run_id"] for run in runs) == sorted(records)
    for run in runs:
        record = records[run.data.tags["hiersweep.run_id"]]
        settings = {name: cell_value(record.settings, name) for name in record.settings}
        assert run.data.params == {
            name: "null" if value is None else str(value) for name, value in settings.items()
        }
        assert {name: run.data.metrics[name] for name in record.metrics} == record.metrics
        assert (run.info.status, run.data.metrics["dev_exact"]) == ("FINISHED", record.dev_exact)
        assert run.data.tags["condition"] == f"hidden_size={settings['hidden_size']}"
        for key, column in (("train_loss", "train_loss"), ("curve_dev_exact", "dev_exact")):
            history = sorted(
                (point.step, point.value) for point in client.get_metric_history(run.info.run_id, key)
            )
            assert history == curves.filter(run_id=record.run_id)["step", column].rows()


def test_the_summary_and_the_report_are_attached_to_the_sweep(story):
    command("report", "tiny.yaml", "--no-figures", cwd=story.folder)
    client = connect(story.store)
    assert "medians over finished runs" in client.get_experiment_by_name("tiny").tags["mlflow.note.content"]
    (report,) = [run for run in mlflow_runs(story.store) if run.info.run_name == "report"]
    assert {"index.html", "summary.csv"} <= {file.path for file in client.list_artifacts(report.info.run_id)}
