"""Finds the parts of a user's task that would have no effect on a dataset or its scores."""

from collections.abc import Iterator
from dataclasses import fields, replace

from grammar.config import DataConfig
from grammar.datasets.build import build_dataset, dataset_from_files
from grammar.datasets.settings import task_list
from grammar.errors import DataError
from grammar.language.cfg import load_grammar
from grammar.metrics.scoring import Metrics, score
from grammar.tasks import BUILT_IN

_SAMPLE = 60


def task_notes(config: DataConfig, metrics: Metrics) -> Iterator[str]:
    paper = load_grammar(config.grammar).paper or ""
    for name, _ in task_list(config):
        task = config.tasks[name]
        for origin in BUILT_IN.values():
            if paper in task.by_paper and task.by_paper[paper] is origin.by_paper.get(paper):
                changed = [f.name for f in fields(task) if getattr(task, f.name) != getattr(origin, f.name)]
                if ignored := [field for field in changed if field not in ("version", "by_paper")]:
                    yield (
                        f"The task {name} changes {', '.join(ignored)} to no effect, since with the grammar "
                        f"{config.grammar} its by_paper[{paper!r}] takes its place. Start from that one, as in "
                        f"replace(task.by_paper[{paper!r}], ...), or give by_paper={{}}."
                    )
    task = config.task_named(config.task)
    if not any(task is each for own in BUILT_IN.values() for each in (own, *own.by_paper.values())):
        names = _gen_metrics(config, metrics)
        if names and task.headline not in names:
            yield (
                f"The headline of the task {config.task} is {task.headline!r}, which its metrics never return, so "
                f"gen_hierarchical stays empty. Set headline to one of: {', '.join(names)}."
            )


def _gen_metrics(config: DataConfig, metrics: Metrics) -> list[str]:
    """What some gen examples get when their outputs are right."""
    try:
        if config.data_files:
            dataset = dataset_from_files(config, _SAMPLE, ("gen",), infer=False)
        else:
            sizes = {
                "train_size": 1,
                "dev_size": 1,
                "test_size": 0,
                "gen_size": min(config.gen_size, _SAMPLE),
            }
            dataset = build_dataset(replace(config, side_tasks=(), shots=0, **sizes))  # type: ignore[arg-type]
        counts = score(dataset, "gen", dataset.splits["gen"].target, metrics=metrics)
    except DataError:  # building or scoring the whole dataset reports it
        return []
    return [name.removeprefix("gen_") for name in counts]
