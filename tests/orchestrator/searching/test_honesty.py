"""What may, and what may not, reach the sampler, the pruner and the choice of finalists."""

import shutil
from statistics import median

import pytest

from hiersweep import grammar
from hiersweep.orchestrator.searching.definition import FIRST_FRESH_SEED
from hiersweep.orchestrator.searching.halves import Half, half_of
from hiersweep.orchestrator.searching.summary import summarize_search
from hiersweep.orchestrator.searching.wording import console_text
from hiersweep.orchestrator.store import tables
from hiersweep.orchestrator.store.store import Store
from tests.orchestrator.searching.helpers import search


def forged(undisturbed, folder, perfect):
    """The search again, from a copy of its runs in which the gen outputs that `perfect` picks are right.

    The noted points are not copied, so that the sampler has to propose each again.
    """
    shutil.copytree(undisturbed.store, folder, ignore=shutil.ignore_patterns("searches", "optuna.db"))
    store = Store(folder)
    for record in store.results.records().values():
        columns = tables.decode(tables.PREDICTIONS, store.results.content(record, tables.PREDICTIONS))
        rows = columns.to_pylist()
        gen = [row for row in rows if row["split"] == "gen"]
        for row in gen:
            if perfect(record, half_of(row["source"].split())):
                row["prediction"] = row["target"]
        share = sum(row["prediction"].split()[:1] == row["target"].split()[:1] for row in gen) / len(gen)
        record.metrics.update(gen_hierarchical=share, gen_first_word=share)
        contents = {name: store.results.content(record, name) for name in record.files}
        contents[tables.PREDICTIONS] = tables.encode(
            tables.PREDICTIONS, {name: [row[name] for row in rows] for name in columns.column_names}
        )
        store.files.delete(record.path)
        store.results.commit(record, contents)
    return search(undisturbed.path, folder, undisturbed.options)


def weakest_rate(undisturbed):
    weakest = min(undisturbed.found.candidates[:6], key=lambda candidate: candidate.standing.worst)
    return weakest.point["learning_rate"]


def test_the_held_out_half_and_the_fresh_seeds_cannot_reach_the_sampler(undisturbed, tmp_path):
    rate = weakest_rate(undisturbed)

    def secret(record, half):
        settings = record.settings
        return settings["seed"] >= FIRST_FRESH_SEED or (
            half is Half.HELD_OUT and settings["learning_rate"] == rate
        )

    before, after = undisturbed.found, forged(undisturbed, tmp_path / "store", secret)
    assert after.trained == 0
    assert after.candidates == before.candidates
    assert [c.candidate for c in after.confirmations] == [c.candidate for c in before.confirmations]
    assert after.confirmations[0].standing.worst == 1 > before.confirmations[0].standing.worst


def test_the_same_forgery_in_the_search_half_does_reach_it(undisturbed, tmp_path):
    rate = weakest_rate(undisturbed)
    after = forged(
        undisturbed,
        tmp_path / "store",
        lambda record, half: half is Half.SEARCH and record.settings["learning_rate"] == rate,
    )
    points = [[candidate.point for candidate in found.candidates] for found in (undisturbed.found, after)]
    assert points[0][:6] == points[1][:6] and points[0][6:] != points[1][6:]
    assert max(candidate.standings[0].worst for candidate in after.candidates) == 1
    assert after.confirmations[0].standing.worst < 1


def test_a_runner_up_that_confirms_higher_is_named_but_is_not_the_headline(undisturbed, tmp_path):
    first, second = (confirmation.candidate for confirmation in undisturbed.found.confirmations)
    found = forged(
        undisturbed,
        tmp_path / "store",
        lambda record, half: (
            half is Half.HELD_OUT and record.settings["learning_rate"] == second.point["learning_rate"]
        ),
    )
    summary = summarize_search(found)
    assert summary["confirmed"]["candidate"] == first.number
    assert f"Candidate {second.number} scored higher in the confirmation: 1.000" in console_text(summary)


def test_each_figure_is_a_median_over_its_own_seeds_and_half(undisturbed):
    store, best = Store(undisturbed.store), undisturbed.found.confirmations[0]

    def by_hand(score, half):
        record = store.results.records([score.run_id])[score.run_id]
        rows = tables.decode(
            tables.PREDICTIONS, store.results.content(record, tables.PREDICTIONS)
        ).to_pylist()
        own = [row for row in rows if row["split"] == "gen" and half_of(row["source"].split()) is half]
        return sum(row["prediction"].split()[:1] == row["target"].split()[:1] for row in own) / len(own)

    assert [score.seed for score in best.candidate.scores] == [0, 1]
    assert [score.seed for score in best.scores] == [1_000_000, 1_000_001]
    assert best.candidate.standing.worst == median(by_hand(s, Half.SEARCH) for s in best.candidate.scores)
    assert best.standing.worst == median(by_hand(s, Half.HELD_OUT) for s in best.scores)
    assert best.scores[0].gen_examples + best.candidate.scores[0].gen_examples == 60


@pytest.mark.parametrize("change", [{"shots": 7}, {"brackets": True}])
def test_a_sentence_stays_in_its_half_whatever_the_data_settings(change):
    def held_out(**settings):
        config = grammar.DataConfig(train_size=50, dev_size=5, test_size=5, gen_size=400, **settings)
        dataset = grammar.build_dataset(config)
        sources = dataset.word_lists(dataset.splits["gen"].source)
        return {
            tuple(w for w in words if w not in "[]"): half_of(words) is Half.HELD_OUT for words in sources
        }

    plain, changed = held_out(), held_out(**change)
    assert 160 < sum(plain.values()) < 240
    assert len(changed) > 390 and changed.items() <= plain.items()
