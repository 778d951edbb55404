"""The manual agrees with the code, and its tutorial and its guide to an existing project run."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest
import typer

import hiersweep
from hiersweep import grammar
from hiersweep.orchestrator.cli.app import make_app
from hiersweep.orchestrator.config.documents import parse
from hiersweep.orchestrator.config.parts import BUILT_IN
from tests.helpers import PLAIN, command

ROOT = Path(__file__).parents[1]
PAGES = {
    path: path.read_text()
    for path in (ROOT / "README.md", ROOT / "results/README.md", *ROOT.glob("docs/*.md"))
}
MANUAL = "\n".join(PAGES.values())


def page(name):
    return PAGES[ROOT / "docs" / f"{name}.md"]


def flags_of(group):
    for each in group.commands.values():
        yield from flags_of(each) if hasattr(each, "commands") else ()
        yield from (p.opts[0] for p in each.params if p.param_type_name == "option" and not p.hidden)


def test_every_link_leads_to_a_file_and_a_heading():
    for path, text in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            linked = (path.parent / target).resolve() if target else path
            assert linked.exists(), (path.name, target)
            headings = re.findall(r"^#+ (.*)", PAGES.get(linked, ""), re.MULTILINE)
            names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
            assert not anchor or anchor in names, (path.name, target, anchor)


def test_every_setting_stands_with_its_default():
    written = dict(re.findall(r"^\| `(\w+)` \| `(.*?)` \|", page("settings"), re.MULTILINE))
    defaults = {name: [*s.default] if s.kind is list else s.default for name, s in BUILT_IN.settings.items()}
    assert {name: parse(text, name, []) for name, text in written.items()} == defaults


def test_every_flag_and_python_name_is_in_the_manual():
    flags = set(flags_of(typer.main.get_command(make_app())))
    assert len(flags) > 30 and [flag for flag in flags if not re.search(rf"{flag}(?![\w-])", MANUAL)] == []
    assert [name for name in hiersweep.__all__ if name not in page("python")] == []
    assert [
        name for name in grammar.METRICS if name.startswith("test_") and name not in page("metrics")
    ] == []


def follow(text, folder):
    """Saves the files that a guide says to save, and gives the arguments of its commands."""
    for name, content in re.findall(r"as `(\w+\.(?:yaml|py))`.*?```\w+\n(.*?)```", text, re.DOTALL):
        (folder / name).write_text(content)
    shell = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).replace("\\\n", "")
    return [shlex.split(line) for line in re.findall(r"^hiersweep (.*)", shell, re.MULTILINE)]


def test_the_readme_lists_every_page():
    table = PAGES[ROOT / "README.md"].partition("## Manual")[2]
    unlisted = {path.name for path in ROOT.glob("docs/*.md") if f"(docs/{path.name})" not in table}
    assert unlisted <= {"replication-tables.md"}  # The replication page leads to it.


def test_the_guide_takes_an_existing_project_to_a_report(hs, tmp_path):
    """It leaves out Ray and MLflow to be quick. tests/test_installation.py trains such a project through Ray."""
    shortcuts = {"sweep": PLAIN, "report": ("--no-mlflow",)}
    for name, *arguments in follow(page("own-project"), tmp_path):
        hs(name, *arguments, *shortcuts.get(name, ()))

    report = tmp_path / "reports/study"
    runs = pl.read_parquet(report / "runs.parquet")
    assert runs["label"].to_list() == ["My GRU"] * 6 + ["LSTM"] * 6
    assert runs["learned"].all()
    assert pl.read_csv(tmp_path / "scores.csv")["gen_pairs"].to_list() == runs["gen_pairs"].to_list()
    for name in ("index.html", "table.tex", "figures/by_condition.pdf", "sweep-files/models.py"):
        assert (report / name).exists()

    models = tmp_path / "models.py"
    original = models.read_text()
    models.write_text(original.replace("nn.GRU", "nn.RNN"))
    assert hs("status", "study.yaml").finished == 0
    models.write_text(original)
    assert hs("status", "study.yaml").finished == 12


@pytest.mark.slow
def test_the_tutorial_runs_as_typed(tmp_path):
    """`make test-cluster` runs the commands of its last step."""
    for arguments in follow(page("tutorial").partition("## 7.")[0], tmp_path):
        print(command(*arguments, cwd=tmp_path).stdout)
    assert all(
        (tmp_path / "reports" / name).exists()
        for name in ("cells/figures/by_condition.pdf", "both/table.tex")
    )
    assert hiersweep.load_runs("cells", tmp_path / "runs")["test_exact"].median() > 0.5
