"""Writes methods.md: how a report's runs were made, from the runs themselves."""

from collections.abc import Mapping, Sequence
from importlib import metadata
from statistics import median
from typing import Any, NamedTuple

import polars as pl

from hiersweep.orchestrator.analysis.conditions import Conditions
from hiersweep.orchestrator.analysis.results import STATUSES, TRAINING_MEASURES, is_metric
from hiersweep.orchestrator.common.console import count
from hiersweep.orchestrator.config.replicates import OTHER_SEEDS, SEEDS
from hiersweep.orchestrator.config.settings import SETTINGS
from hiersweep.orchestrator.report.exports import markdown
from hiersweep.orchestrator.report.handover import references
from hiersweep.orchestrator.report.handover.wording import Wording, joined, shown, values_in_words

_FORMS = {
    "transformation": "Each example pairs an input sentence with the output that the model must write.",
    "sentences": "A language model is trained on whole sentences, and is scored on minimal pairs by which "
    "of the two sentences it finds likelier.",
    "classification": "Each example pairs a sentence with one label, which the model must choose.",
}
_EVIDENCE = {
    "ambiguous": "With ambiguous evidence, every training example fits both the hierarchical and the linear rule.",
    "hierarchical": "With hierarchical evidence, training includes examples that only the hierarchical rule fits.",
    "linear": "With linear evidence, training includes examples that only the linear rule fits.",
}
_NO_SETTINGS = (
    "_condition", "run_id", "status", "quick", "error", "learned", "skill", "dev_loss", "init_run",
    "interval_width", "max_seeds", "interval_metric", "settled", *SEEDS, *TRAINING_MEASURES,
)  # fmt: skip


class Facts(NamedTuple):
    """What the text needs beside the table of runs."""

    provenance: Sequence[Mapping[str, Any]]
    file_sizes: Sequence[tuple[str, Mapping[str, int]]]
    """The `data_files` of each dataset that was read, with the number of examples in each split."""
    statistics: str
    order: Sequence[str]
    """The sweep files that train the runs again."""
    notes: Sequence[str]
    """What those files lack, or why there are none."""


def _sizes(prefix: str, sizes: Mapping[str, int]) -> str:
    counted = [f"{size:,} {split}" for split, size in sizes.items() if size]
    return f"{shown(prefix)} gave {joined(counted)} examples."


def _overview(conditions: Conditions, runs: Wording) -> list[str]:
    statuses = runs.runs["status"].to_list()
    ended = joined([f"{statuses.count(status):,} {status}" for status in STATUSES if status in statuses])
    sentences = [
        f"The study has {count(len(statuses), 'run')} in {count(len(conditions), 'condition')}: {ended}."
    ]
    if conditions.by:
        sentences.append(f"The conditions differ in {joined([markdown(name) for name in conditions.by])}.")
    if conditions.results.quick:
        sentences.append(
            "These are quick runs, which only show that the sweep works, and support no conclusion."
        )
    return sentences


def _data(conditions: Conditions, runs: Wording, facts: Facts) -> list[str]:
    drawn = runs.where(pl.col("data_files").is_null()) if "data_files" in runs.runs.columns else runs
    sentences = [_FORMS.get(form, "") for form in runs.values("form")]
    sentences.append(runs.say("The task is {}.", "task", unless="none"))
    if drawn.values("grammar"):
        sentences.append(f"The sentences were drawn from the grammar {drawn.with_sources('grammar')}.")
    sentences += [
        drawn.say(
            "The training set has {} examples for each task, the dev set {} for each task, the test set {} and the "
            "generalization set {}.",
            *(f"{split}_size" for split in ("train", "dev", "test", "gen")),
        ),
        runs.say("Examples were read from the files {}.", "data_files"),
        *dict.fromkeys(_sizes(*each) for each in facts.file_sizes),
        runs.say("Words that occur fewer than {} times became one unknown word.", "min_count", unless=1),
        *(_EVIDENCE.get(evidence, "") for evidence in drawn.values("evidence")),
        runs.say("The side tasks, each with its evidence, are {}.", "side_tasks", unless=""),
        runs.say("The number of generalization examples moved into training is {}.", "shots", unless=0),
        runs.say("The share of transformed examples that decide between the rules is {}.", "deciding_share"),
        runs.say("Examples whose source has more than {} tokens were dropped.", "max_source_length"),
    ]
    if conditions.results.gen_sets:
        sentences.append(
            f"The further generalization sets are {values_in_words(conditions.results.gen_sets, 'and')}."
        )
    return sentences


def _models(runs: Wording) -> list[str]:
    models = runs.with_sources("cell", "encoder", "decoder")
    return [
        f"The models are built from {models}." if models else "",
        runs.say("The pretrained model is {}, at the revision {}.", "pretrained", "pretrained_revision"),
        runs.say("The hidden size is {}.", "hidden_size"),
        runs.say("The number of layers is {}.", "layers"),
        runs.say("The number of attention heads is {}.", "heads"),
        runs.say("The recurrent decoder's attention is {}.", "attention"),
        runs.say("The objective is {}.", "objective"),
        runs.say("The dropout rate is {}.", "dropout"),
        runs.say("Runs start from the weights of {}.", "init_from"),
    ]


def _stopping(runs: Wording) -> list[str]:
    sentences = [runs.say("The dev set was evaluated every {} steps.", "eval_every")]
    if runs.values("patience"):
        early = runs.where(pl.col("patience").is_not_null())
        by = early.say(" in {}", "select_by")
        sentences += [
            early.say(
                f"Where training stopped early, it did so after {{}} evaluations without a gain{by}.",
                "patience",
            ),
            early.say("It never did so before step {}.", "min_steps", unless=0),
        ]
    sentences.append(runs.say("Where the steps were limited, the limit was {}.", "max_steps"))
    sentences.append(
        runs.say(
            "A run was abandoned, and has no scores, if by step {} its skill on the dev set had not reached {}.",
            "abandon_step",
            "abandon_below",
        )
    )
    finished = runs.where(pl.col("status") == "finished").runs
    if "steps" in finished.columns and finished["steps"].count():
        steps = finished["steps"].drop_nulls().cast(pl.Int64).to_list()
        if len(set(steps)) > 1:
            took = f"{min(steps):,} to {max(steps):,} steps, with a median of {median(steps):,.0f}"
        else:
            took = f"{steps[0]:,} steps"
        sentences.append(f"Finished runs took {took}.")
    sentences.append(runs.say("Of the evaluations, the {} gave the weights that were scored.", "keep"))
    return sentences


def _training(runs: Wording) -> list[str]:
    optimizers = runs.with_sources("optimizer")
    return [
        f"Training used {optimizers}." if optimizers else "",
        runs.say("The learning rate is {}.", "learning_rate"),
        runs.say("It rises over the first {} steps.", "warmup_steps", unless=0),
        runs.say("Its decay is {}.", "decay", unless="none"),
        runs.say("The batch size is {}.", "batch_size"),
        runs.say("The weight decay is {}.", "weight_decay", unless=0),
        runs.say("Gradients are clipped to a norm of {}.", "clip_norm"),
        runs.say("The chance that a batch is teacher-forced is {}.", "teacher_forcing"),
        *_stopping(runs),
    ]


def _range_of_seeds(runs: Wording) -> str:
    seeds = runs.values("seed")
    if len(seeds) > 2 and set(seeds) == set(range(len(seeds))):
        return f"The seeds run from 0 to {len(seeds) - 1:,}."
    return runs.say("The seed is {}.", "seed")


def _seeds(conditions: Conditions, runs: Wording) -> list[str]:
    sizes = conditions.runs.group_by("_condition").len()["len"].sort().to_list()
    sentences = [
        f"The number of runs in a condition is {values_in_words(sizes)}.",
        _range_of_seeds(runs),
    ]
    for name in OTHER_SEEDS:
        sentences.append(runs.say(f"The {name} is {{}}.", name))
    if any(len(runs.values(name)) > 1 for name in OTHER_SEEDS):
        sentences.append("Runs that differ only in seeds of any kind are replicates of one condition.")
    if not runs.values("interval_width"):
        return sentences
    adaptive = runs.where(pl.col("interval_width").is_not_null())
    total = adaptive.runs["_condition"].n_unique()
    sentences += [
        f"The number of seeds was not fixed in {count(total, 'condition')}.",
        adaptive.say(
            "Each got seeds in their order until the 95% interval of its median {} was at most {} wide, or it had {}.",
            "interval_metric",
            "interval_width",
            "max_seeds",
        ),
        "That interval is a beta-binomial confidence sequence on order statistics, which holds under any stopping "
        f"rule {runs.cite(references.SEQUENCES)}.",
        "Runs that were trained past a condition's stopping point enter no number.",
    ]
    if adaptive.values("settled"):
        settled = adaptive.where(pl.col("settled")).runs["_condition"].n_unique()
        sentences.append(f"The width was reached in {settled:,} of them.")
    return sentences


def _software(provenance: Sequence[Mapping[str, Any]], runs: Wording) -> list[str]:
    def met(key: str) -> list[Any]:
        return sorted({each[key] for each in provenance if each.get(key)})

    versions: dict[str, set[str]] = {}
    for each in provenance:
        for package, version in each.get("versions", {}).items():
            versions.setdefault(package, set()).add(version)
    sentences = []
    if versions:
        packages = [f"{name} {values_in_words(sorted(found))}" for name, found in versions.items()]
        if "torch" in versions:
            packages[list(versions).index("torch")] += f" {runs.cite(references.TORCH)}"
        sentences.append(f"The runs were trained with {joined(packages)}.")
    else:
        sentences.append("The software that trained the runs is not recorded.")
    for key, words in (
        ("commit", "hiersweep's commit"),
        ("device", "The device"),
        ("products", "The back end"),
    ):
        if met(key):
            sentences.append(f"{words} was {values_in_words(met(key))}.")
    if days := [time[:10] for time in met("time")]:
        span = f"on {days[0]}" if days[0] == days[-1] else f"between {days[0]} and {days[-1]}"
        sentences.append(f"They ended {span}.")
    sentences.append(f"This report was written by hiersweep {metadata.version('hiersweep')}.")
    return sentences


def _repeating(order: Sequence[str], notes: Sequence[str]) -> str:
    parts = []
    if order:
        commands = "\n".join(f"hiersweep sweep {name}" for name in order)
        parts.append(f"In this folder, these commands train runs with the same ids:\n\n```\n{commands}\n```")
    return "\n\n".join([*parts, *map(markdown, notes)])


def _settings_table(runs: Wording) -> str:
    """Lists every setting that applies to some run, and for a table every other column that is no score."""
    lines = []
    for name in runs.runs.columns:
        if name in _NO_SETTINGS or (is_metric(name) and name not in SETTINGS) or not runs.values(name):
            continue
        meaning = SETTINGS[name].help.replace("|", "\\|") if name in SETTINGS else ""
        lines.append(f"| {markdown(name)} | {values_in_words(runs.runs[name].to_list())} | {meaning} |")
    if not lines:
        return ""
    legend = "A value of none means that the setting is unset, or does not apply, in some runs."
    return "\n".join([legend, "", "| setting | values | meaning |", "| --- | --- | --- |", *lines])


def _paragraph(sentences: Sequence[str]) -> str:
    return " ".join(filter(None, sentences))


def methods(conditions: Conditions, facts: Facts) -> str:
    runs = Wording(conditions.results.runs.with_columns(conditions.runs["_condition"]))
    sections = {
        "Data": _paragraph(_data(conditions, runs, facts)),
        "Models": _paragraph(_models(runs)),
        "Training": _paragraph(_training(runs)),
        "Seeds": _paragraph(_seeds(conditions, runs)),
        "Statistics": facts.statistics,
        "Software": _paragraph(_software(facts.provenance, runs)),
        "Training it again": _repeating(facts.order, facts.notes),
        "Settings": _settings_table(runs),
    }
    sections["References"] = "\n".join(sorted(f"- {reference.entry}" for reference in runs.cited))
    parts = [f"# Methods: {markdown(conditions.results.name)}", _paragraph(_overview(conditions, runs))]
    parts += [f"## {title}\n\n{text}" for title, text in sections.items() if text]
    return "\n\n".join(parts) + "\n"
