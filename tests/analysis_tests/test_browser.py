"""The page in headless Chromium, with no network."""

import pytest

from orchestrator.analysis.report import write_report
from orchestrator.analysis.summary import summarize
from orchestrator.analysis.table import read_table
from tests.analysis_tests.authors import BY
from tests.analysis_tests.made_up import HOSTILE, KINDS, grid, sweep, with_status


@pytest.fixture
def visit(browser):
    """Opens a report. Any console message or request beyond the file fails the test."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    problems = []

    def only_files(route):
        if route.request.url.startswith("file:"):
            route.continue_()
        else:
            problems.append(route.request.url)
            route.abort()

    page.route("**/*", only_files)
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))

    def visit(path):
        page.goto(path.as_uri())
        return settled(page)

    yield visit
    page.close()
    assert problems == []


def settled(page):
    page.wait_for_selector("body[data-ready=true]", timeout=120_000)
    return page


def picture(page, figure):
    return settled(page).locator(f"[data-figure={figure}] canvas").evaluate("canvas => canvas.toDataURL()")


def column(page, table, position):
    return settled(page).locator(f"[data-table={table}] tbody td:nth-child({position})").all_inner_texts()


def test_the_pickers_change_the_plot_and_the_tables(visit, tmp_path):
    results = sweep("pickers", grid(cell=["gru", "lstm"], attention=["none", "location"]), 7)
    summary = summarize(results)
    page = visit(write_report(results, tmp_path, figures=False))

    def medians():
        return [float(text.strip("*").replace("−", "-")) for text in column(page, "conditions", 4)]

    pictures = [picture(page, "by_condition")]
    assert medians() == pytest.approx(summary["gen_hierarchical_median"].to_list(), abs=5.1e-4)
    page.select_option("#metric", "gen_log_odds")
    pictures.append(picture(page, "by_condition"))
    assert medians() == pytest.approx(summary["gen_log_odds_median"].to_list(), abs=5.1e-4)
    page.locator("fieldset[name=cell]").get_by_text("lstm").click()
    pictures.append(picture(page, "by_condition"))
    assert column(page, "pairs", 1) == ["lstm · no attention"]
    page.get_by_text("Pick one by one").click()
    page.locator("#condition-list").get_by_text("lstm · no attention").click()
    pictures.append(picture(page, "by_condition"))
    assert column(page, "conditions", 1) == ["lstm · location attention"]
    assert len(set(pictures)) == 4

    with page.expect_download() as download:
        page.locator("[data-figure=by_condition]").get_by_text("SVG").click()
    assert "lstm · location attention" in download.value.path().read_text()
    page.locator("details").get_by_text("none", exact=True).click()
    assert "Nothing to draw" in settled(page).locator("[data-figure=by_condition]").inner_text()


def test_runs_sort_and_show_their_outputs(visit, tmp_path):
    results = with_status(sweep("runs", [{}], 60), ["missing"])
    page = visit(write_report(results, tmp_path, figures=False))
    table = page.locator("[data-table=runs]")
    for _ in range(2):
        table.get_by_role("button", name="test_exact").click()
    best = results.runs[1:]["test_exact"].sort(descending=True)
    assert [float(text) for text in column(page, "runs", 5)] == pytest.approx(best[:25].to_list(), abs=5.1e-4)
    table.get_by_role("button", name="next").click()
    assert float(column(page, "runs", 5)[0]) == pytest.approx(best[25], abs=5.1e-4)
    table.get_by_role("button", name="show").first.click()
    assert table.locator(".output mark").all_inner_texts() == ["doesn't", "does"]


@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        (
            "architectures",
            {"by_condition", "errors_main_verb", "relative_clauses", "curves_gen_hierarchical"},
        ),
        ("hidden_size", {"trend_hidden_size", "errors_auxiliaries", "relative_clauses", "curves_train_loss"}),
        ("grid", {"heat_hidden_size", "by_condition", "errors_first_word"}),
        ("few_shot", {"few_shot", "by_condition", "curves_dev_exact"}),
    ],
)
def test_every_figure_of_a_running_sweep_draws(visit, tmp_path, kind, expected):
    results = with_status(KINDS[kind](2), ["missing", "missing", "diverged"])
    page = visit(write_report(results, tmp_path, figures=False))
    drawn = set()
    for tab in page.locator(".tab").all():
        tab.click()
        figures = settled(page).locator("[data-figure]:has(canvas)")
        drawn |= set(figures.evaluate_all("nodes => nodes.map(node => node.dataset.figure)"))
    assert drawn >= expected


def test_the_authors_4200_runs(visit, tmp_path, conformance):
    results = read_table(conformance / "published" / "mccoy2020_runs.csv", BY)
    page = visit(write_report(results, tmp_path, figures=False))
    medians = dict(zip(column(page, "conditions", 1), column(page, "conditions", 4), strict=True))
    assert len(medians) == 42
    assert medians["question · GRU · location attention · final"] == "0.785"
    assert medians["question · SRN · no attention · final"] == "0.490*"


def test_hostile_text_stays_text(visit, hostile_report):
    page = visit(hostile_report / "index.html")
    page.get_by_role("button", name="show").first.click()
    assert page.locator(".description").inner_text() == " ".join(HOSTILE)
    assert column(page, "conditions", 1) == HOSTILE
    assert HOSTILE[0] in page.locator(".example").inner_text()
    assert page.evaluate("[window.hacked, document.images.length, document.scripts.length]") == [None, 0, 3]
