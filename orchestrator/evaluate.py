"""The `evaluate` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

from orchestrator import command as flags
from orchestrator.console import result, say, tell
from orchestrator.errors import InputError


def evaluate(
    model: Annotated[
        str, typer.Argument(help="A run id, a folder in the authors' format, or a file of predictions.")
    ],
    data: Annotated[
        str, typer.Option("--data", metavar="PREFIX", help="Score on PREFIX.test and PREFIX.gen.")
    ],
    vocabulary: Annotated[
        Path | None, typer.Option("--vocabulary", help="The authors' index.txt, for a folder.")
    ] = None,
    limit: Annotated[int | None, typer.Option("--limit", help="Take each file's first lines.")] = None,
    out: Annotated[Path | None, typer.Option("--out", help="Write the predictions to this TSV file.")] = None,
    split: Annotated[
        str | None, typer.Option("--split", help="test or gen, for predictions that do not say.")
    ] = None,
    parses: Annotated[
        str | None, typer.Option("--parses", help="correct or right_branching, for a folder.")
    ] = None,
    slots: Annotated[int, typer.Option("--slots", min=1, help="Of content attention, for a folder.")] = 20,
    overrides: flags.Set = None,
    extensions: flags.Extensions = None,
    store: flags.StoreFlag = flags.DEFAULT_STORE,
    as_json: flags.Json = False,
) -> None:
    """Score a stored run, one of the authors' checkpoints, or another program's predictions."""
    import grammar
    from grammar.datasets.notes import deciding_notes
    from grammar.formats.locating import file_notes
    from grammar.language.cfg import load_grammar
    from grammar.tasks.task import NO_TASK
    from orchestrator.spec import ignored

    path, parts, loaded = Path(model), flags.parts_from_flags(extensions), None
    for_folders = {"--vocabulary": vocabulary, "--parses": parses, "--slots": slots != 20}
    if not path.is_dir():
        tell(
            f"{flag} applies only to a folder of the authors. Remove it."
            for flag, v in for_folders.items()
            if v
        )
    if not path.is_file():
        from orchestrator import trained

        tell(["--split applies only to a file of predictions. Remove it."] * bool(split))
        if path.is_dir():
            loaded = trained.from_folder(path, vocabulary, parses, slots)
        else:
            loaded, parts = trained.from_store(model, store, parts)
    elif out:
        raise InputError(f"--out {out}: {path} holds predictions already. Drop --out.")
    given = flags.data_settings(overrides, parts)
    read = (
        "grammar",
        "task",
        "evidence",
        "brackets",
        "max_source_length",
        "data_files",
        "data_splits",
        "markers",
    )
    tell(ignored.idle_flags(given, read, parts))
    settings: dict[str, Any] = {"data_files": data} | (loaded.trained_on if loaded else {}) | given
    if settings.get("task") not in (*parts.tasks, NO_TASK):  # the files' markers then decide
        settings["task"] = given.get("task", grammar.DataConfig.task)
    config = grammar.DataConfig(**settings, registry=parts.tasks)
    dataset = grammar.dataset_from_files(config, limit)
    splits = {name: each for name, each in dataset.named_splits().items() if len(each[1])}
    if not loaded:
        counts = grammar.score_predictions(dataset, path, split, limit is not None, metrics=parts.metrics)
    else:
        outputs = {}
        for name, (owner, _) in splits.items():
            try:
                outputs[name] = loaded.predict(owner, name if owner is dataset else "gen")
            except trained.Unreadable as error:
                if owner is dataset:
                    raise InputError(f"{data}: the {name} set {error}") from None
                tell([f"{data}: the {name} set has no scores. It {error}"])
        counts = {
            key: count
            for name, texts in outputs.items()
            for key, count in grammar.score(dataset, name, texts, metrics=parts.metrics).items()
        }
        if out:
            lines = ["split\tsource\ttarget\tprediction"]
            for name, texts in outputs.items():
                owner, examples = splits[name]
                sides = owner.texts(examples.source), owner.texts(examples.target)
                lines += ["\t".join([name, *fields]) for fields in zip(*sides, texts, strict=True)]
            with flags.writing(out):
                out.parent.mkdir(parents=True, exist_ok=True)
                out.write_text("\n".join(lines) + "\n", encoding="utf-8")
    tell([*load_grammar(config.grammar).notes, *file_notes(config)])
    for name, each in {"gen": dataset, **{f"gen_{n}": each for n, each in dataset.gen_sets.items()}}.items():
        tell([*each.notes, *deciding_notes(each, name, parts.metrics)])
    for name, dropped in dataset.dropped.items():
        if dropped:
            say(f"max_source_length dropped {dropped:,} {name} examples.")
    table = "\n".join(
        f"{name:<31} {hits / total:.6f}  {round(hits, 3):,} of {total:,}"
        for name, (hits, total) in counts.items()
    )
    result(table, {name: hits / total for name, (hits, total) in counts.items()}, as_json, always_notes=False)


if __name__ == "__main__":
    flags.run(evaluate)
