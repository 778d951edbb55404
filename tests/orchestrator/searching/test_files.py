"""Search files, good and bad."""

import pytest

from hiersweep.orchestrator.common.errors import InputError
from hiersweep.orchestrator.config.documents import bundled
from hiersweep.orchestrator.searching.definition import FOLDER
from tests.orchestrator.searching.helpers import planner_of

START = "tasks: [question]\nbudget: 4\n"
CELLS = "space: {cell: [gru, lstm]}\n"


def read(folder, text, **flags):
    (folder / "mine.yaml").write_text(text)
    return planner_of(folder / "mine.yaml", **flags)


@pytest.mark.parametrize("name", bundled(FOLDER))
@pytest.mark.parametrize("quick", [False, True])
def test_the_bundled_searches_have_no_trees_and_no_deciding_examples(name, quick):
    planner = planner_of(name, quick=quick)
    assert planner.notes == [] and planner.search.min_test_exact == (0 if quick else 0.9)
    for run in planner.sample():
        assert "tree" not in (run.settings.get("encoder"), run.settings.get("decoder"))
        assert (run.data.evidence, run.data.withhold) == ("ambiguous", "strict")
        assert not run.data.shots and not run.data.deciding_share


def test_a_search_of_the_last_release_keeps_its_key_and_so_its_stored_points():
    assert planner_of("hierarchical_small").search.key == "2d84cd3117b22e84"


def test_each_space_of_a_list_has_its_own_settings_and_ranges(tmp_path):
    spaces = (
        "space:\n- {cell: gru, hidden_size: [8, 16]}\n- {cell: transformer, hidden_size: 32, heads: [1, 2]}\n"
    )
    runs = read(tmp_path, START + spaces).sample()
    found = {tuple(run.settings.get(name) for name in ("cell", "hidden_size", "heads")) for run in runs}
    assert found == {("gru", 8, None), ("gru", 16, None), ("transformer", 32, 1), ("transformer", 32, 2)}


@pytest.mark.parametrize("text", ["tasks: tense", "tasks: [Tense]", "base: {task: tense}"])
def test_one_task_may_be_written_in_any_of_these_ways(tmp_path, text):
    assert read(tmp_path, f"budget: 4\n{CELLS}{text}\n").search.tasks == ("tense",)


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("space: {hiden_size: [8]}", 3, "Did you mean 'hidden_size'?"),
        ("space: {cell: gru}", 3, "found 'gru'. Write a list of choices"),
        ("space: {}", 3, "the space is empty"),
        ("space: {cell: {from: a, to: b}}", 3, "cell is not a number"),
        ("space: {hidden_size: {from: 9, to: 3}}", 3, "`from` below `to`"),
        ("space: {hidden_size: {from: 3, to: 9, step: 1.5}}", 3, "found 1.5. Give a whole number"),
        ("space: {hidden_size: {from: 3, to: 9, step: 2, log: true}}", 3, "either `step: 16` or `log: true`"),
        ("space: {dropout: {from: 0, to: 0.5, log: true}}", 3, "Start this range above 0"),
        ("space: {dropout: {from: 0, to: 1.5}}", 3, "dropout cannot be 1.5"),
        ("space: {seed: [1, 2]}", 3, "Give `seeds`, a count"),
        ("space: {evidence: [ambiguous, hierarchicl]}", 3, "Did you mean 'hierarchical'?"),
        (
            "base: {attention: location}\nspace: {cell: [gru, tree]}",
            4,
            "no point of the space can have cell: tree",
        ),
        (CELLS + "base: {evidence: linear}", 4, "has no gen_hierarchical"),
        (CELLS + "base: {gen_size: 0}", 4, "nothing to score"),
        (CELLS + "base: {task: tense}", 4, "List the tasks under `tasks`"),
        (CELLS + "objective: paretto", 4, "Did you mean 'pareto'?"),
        (CELLS + "min_test_exact: 90", 4, "found 90. `min_test_exact` is a share"),
        (CELLS + "seeds: [0, 1]", 4, "`seeds` is a whole number"),
        (CELLS + "prune: {after: 9}", 4, "has only 5 seeds"),
        (CELLS + "confirm: {seed: 9}", 4, "Did you mean 'seeds'?"),
        (CELLS + "metric: test_exact", 4, "one column that scores gen examples"),
        ("space: {abandon_step: [5, 9]}", 3, "Put it in `base`"),
        ("space:\n- {cell: gru}\n- {cell: lstm, hiden_size: 8}", 5, "Did you mean 'hidden_size'?"),
        (CELLS + "grid: {}", 4, "'grid' is not known here"),
    ],
)
def test_a_fault_is_named_with_its_line_and_remedy(tmp_path, text, line, words):
    with pytest.raises(InputError) as error:
        read(tmp_path, START + text + "\n")
    assert f"mine.yaml, line {line}: " in str(error.value) and words in str(error.value)


@pytest.mark.parametrize(
    ("text", "flags", "words"),
    [
        ("", {}, "there is no `space`"),
        (CELLS, {"budget": 0}, "--budget 0"),
        (CELLS, {"overrides": {"seed": 1}}, "sets `seed` itself"),
        (CELLS, {"overrides": {"cell": "srn"}}, "fixes every setting"),
        (CELLS + "seeds: 1000001\n", {"budget": 1}, "the limit is 1,000,000"),
    ],
)
def test_a_search_that_cannot_run_is_refused(tmp_path, text, flags, words):
    with pytest.raises(InputError, match=words):
        read(tmp_path, START + text, **flags)


def test_set_takes_a_setting_out_of_the_space_and_starts_another_study():
    whole, fixed = (
        planner_of("hierarchical"),
        planner_of("hierarchical", overrides={"cell": "lstm", "task": "tense"}),
    )
    assert whole.search.varied.keys() - fixed.search.varied.keys() == {"cell"}
    [run] = fixed.runs({"hidden_size": 40}, [0])
    assert [run.settings[name] for name in ("cell", "task", "hidden_size")] == ["lstm", "tense", 40]
    assert fixed.search.key != whole.search.key == planner_of("hierarchical", budget=999).search.key
