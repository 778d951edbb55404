"""The `evaluate` command."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from orchestrator import command as flags
from orchestrator.console import result, say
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

    path = Path(model)
    config = flags.data_config(overrides, extensions, data_files=data)
    if path.is_file():
        if out:
            raise InputError(f"--out {out}: {path} holds predictions already. Drop --out.")
        dataset = grammar.dataset_from_files(config, limit)
        counts = grammar.score_predictions(dataset, path, split, skip_unknown=limit is not None)
    else:
        from orchestrator import trained

        loaded = (
            trained.from_folder(path, vocabulary, parses, slots)
            if path.is_dir()
            else trained.from_store(model, store)
        )
        if loaded.language and not any(flag.startswith("grammar=") for flag in overrides or ()):
            config = replace(config, grammar=loaded.language)
        dataset = grammar.dataset_from_files(config, limit)
        outputs = loaded.predict(dataset, data)
        counts = {
            key: count
            for name, texts in outputs.items()
            for key, count in grammar.score(dataset, name, texts).items()
        }
        if out:
            lines = ["split\tsource\ttarget\tprediction"]
            for name, texts in outputs.items():
                sides = (
                    dataset.texts(side) for side in (dataset.splits[name].source, dataset.splits[name].target)
                )
                lines += ["\t".join([name, *fields]) for fields in zip(*sides, texts, strict=True)]
            with flags.writing(out):
                out.parent.mkdir(parents=True, exist_ok=True)
                out.write_text("\n".join(lines) + "\n", encoding="utf-8")
    for note in dataset.notes:
        say(note)
    for name, dropped in dataset.dropped.items():
        if dropped:
            say(f"max_source_length dropped {dropped:,} {name} examples.")
    table = "\n".join(
        f"{name:<32}{hits / total:.6f}  {hits:,} of {total:,}" for name, (hits, total) in counts.items()
    )
    result(table, {name: hits / total for name, (hits, total) in counts.items()}, as_json)


if __name__ == "__main__":
    flags.run(evaluate)
