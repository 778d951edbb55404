"""MLflow's own pages, in a browser."""

import re
import signal
import socket

import polars as pl
import psutil
import pytest

import hiersweep
from tests.helpers import CLASSIFIER, finish, running, start, sweep_file


@pytest.mark.slow
def test_the_ui_ranks_the_conditions_by_their_median_and_opens_a_seeds_curve(hs, tmp_path, browser):
    sweep = sweep_file(tmp_path, base=CLASSIFIER, grid={"deciding_share": [0, 0.5]}, seeds=2)
    hs("sweep", sweep, "--no-ray")
    runs = hiersweep.load_runs(sweep)
    medians = runs.group_by("deciding_share").agg(pl.median("gen_hierarchical"))
    median_of = {f"deciding_share={share}": median for share, median in medians.rows()}
    assert runs["skill"].min() >= 0.5 and len(set(median_of.values())) == 2, "the conditions would be tied"
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    server = start("ui", "--port", port, "--no-browser", cwd=tmp_path)
    try:
        address = server.stdout.readline().removeprefix("tiny: ").strip()
        origin = f"http://127.0.0.1:{port}/"
        assert address.startswith(origin)
        page.set_default_timeout(120_000)
        page.route(lambda url: not url.startswith((origin, "blob:", "data:")), lambda route: route.abort())
        page.goto(address)
        conditions = page.get_by_role("link", name=re.compile(r"^deciding_share=[\d.]+$"))
        conditions.nth(1).wait_for()
        shown = sorted(conditions.all(), key=lambda link: link.bounding_box()["y"])
        assert [median_of[link.inner_text()] for link in shown] == sorted(median_of.values(), reverse=True)
        page.get_by_test_id("sort-header-median_gen_hierarchical").wait_for()
        page.get_by_role("link", name="deciding_share=0.5, seed=1").click()
        page.get_by_role("tab", name="Model metrics").click()
        page.get_by_role("searchbox").or_(page.get_by_placeholder("Search metric charts")).first.fill(
            "train_loss"
        )
        page.locator(".scatterlayer path.js-line").first.wait_for(state="attached")
        family = psutil.Process(server.pid).children(recursive=True)
    finally:
        server.send_signal(signal.SIGINT)
        finish(server, 130)
    assert not running(family)
