"""Predictions made by another program."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from grammar.datasets.dataset import Dataset
from grammar.errors import DataError, suggest
from grammar.formats.files import SOURCE_NAMES
from grammar.formats.textfile import read_lines, split_fields, tokenize
from grammar.language.cfg import BRACKETS
from grammar.metrics.metric import REGISTERED
from grammar.metrics.scoring import Count, Metrics, score

_NAMES = {
    "split": ("split",),
    "source": SOURCE_NAMES,
    "target": ("target", "tgt", "gold", "reference"),
    "prediction": ("prediction", "predictions", "pred", "predicted", "hypothesis", "output"),
}
_COLUMN_OF = {name: column for column, names in _NAMES.items() for name in names}
_WITHOUT_HEADER = {
    1: ["prediction"],
    2: ["source", "prediction"],
    3: ["source", "target", "prediction"],
    4: ["split", "source", "target", "prediction"],
}


class Prediction(NamedTuple):
    line: int
    prediction: str
    split: str | None = None
    source: str | None = None
    target: str | None = None


def read_predictions(path: str | Path) -> list[Prediction]:
    """In a file of one column a blank line is an empty prediction; in the others it is skipped."""
    lines = [(number, split_fields(line)) for number, line in enumerate(read_lines(Path(path)), 1)]
    filled = [(number, fields) for number, fields in lines if any(fields)]
    if not filled:
        raise DataError(f"{path} has no predictions. Write one per line.")
    for sign in ",;":
        if all(len(fields) == 1 and sign in fields[0] for _, fields in filled):
            raise DataError(f"{path} separates its columns with {sign!r}. Save it with tabs between them.")
    first_line, first = filled[0]
    columns = [_COLUMN_OF.get(field.lower(), "") for field in first]
    if has_header := any(columns):
        named = [column for column in columns if column]
        if "prediction" not in named or len(set(named)) < len(named):
            raise DataError(
                f"{path}, line {first_line}: the header is {first!r}. Name one column prediction, and "
                "at most one each split, source and target."
            )
        columns = columns[: max(i for i, field in enumerate(first) if field) + 1]
        lines = lines[first_line:]
    else:
        width = max(i + 1 for _, fields in filled[:100] for i, field in enumerate(fields) if field)
        columns = _WITHOUT_HEADER[min(width, 4)]
    predictions = []
    for number, fields in lines:
        if (len(columns) > 1 and not any(fields)) or (has_header and fields == first):
            continue
        if len(fields) < len(columns) or any(fields[len(columns) :]):
            raise DataError(
                f"{path}, line {number}: {len(fields)} tab-separated fields, not {len(columns)}. "
                f"Write {'<TAB>'.join(column or 'other' for column in columns)}."
            )
        values = {column: field for column, field in zip(columns, fields, strict=False) if column}
        predictions.append(Prediction(number, **values))
    return predictions


def score_predictions(
    dataset: Dataset,
    path: str | Path,
    split: str | None = None,
    skip_unknown: bool = False,
    *,
    metrics: Metrics = REGISTERED,
) -> dict[str, Count]:
    """Scores a file. Lines with a source are matched to examples by it, and the others by their order.

    `split` is the split of lines that name none. `skip_unknown` is for a dataset that was cut short.
    """
    predictions = read_predictions(path)
    if not predictions:
        raise DataError(f"{path} has a header and no predictions. Write one per line.")
    for found in predictions:
        if (name := (found.split or split or "test").lower()) not in dataset.splits:
            raise DataError(f"{path}, line {found.line}: no split {name!r}. {suggest(name, dataset.splits)}")
    if predictions[0].source is None:
        matches = _by_order(dataset, path, predictions, split, skip_unknown)
    else:
        matches = _by_source(dataset, path, predictions, split, skip_unknown)
    if not any(matches.values()):
        raise DataError(f"{path} has no prediction for these examples. Check that it belongs to this data.")
    counts: dict[str, Count] = {}
    for name in filter(matches.get, dataset.splits):
        rows = list(matches[name])
        targets = dataset.word_lists(dataset.splits[name].target[rows], BRACKETS)
        for found, target in zip(matches[name].values(), targets, strict=True):
            if found.target is not None and _words(found.target) != target:
                raise DataError(
                    f"{path}, line {found.line}: the target is {found.target!r}, but the data has "
                    f"{' '.join(target)!r}. Check that the predictions belong to this data."
                )
        counts |= score(
            dataset, name, [found.prediction for found in matches[name].values()], rows, metrics=metrics
        )
    return counts


def _words(text: str) -> list[str]:
    return [word for word in tokenize(text) if word not in BRACKETS]


def _by_source(
    dataset: Dataset, path: str | Path, predictions: list[Prediction], split: str | None, skip_unknown: bool
) -> dict[str, dict[int, Prediction]]:
    places: dict[tuple[str, ...], list[tuple[str, int]]] = defaultdict(list)
    for name in ("test", "gen", "dev", "train"):
        for row, words in enumerate(dataset.word_lists(dataset.splits[name].source, BRACKETS)):
            places[tuple(words)].append((name, row))
    matches: dict[str, dict[int, Prediction]] = defaultdict(dict)
    for found in predictions:
        *words, marker = _words(found.source or "") or [""]
        wanted = (found.split or split or "").lower()
        fitting = [place for place in places[*words, marker.lower()] if wanted in ("", place[0])]
        free = [(name, row) for name, row in fitting if row not in matches[name]]
        if free:
            matches[free[0][0]][free[0][1]] = found
        elif fitting:
            raise DataError(
                f"{path}, line {found.line}: {found.source!r} has a prediction already. Keep one."
            )
        elif not skip_unknown:
            raise DataError(
                f"{path}, line {found.line}: {found.source!r} is not a source of the {wanted or 'given'} "
                "data. Give each source as the data has it, marker included."
            )
    return matches


def _by_order(
    dataset: Dataset, path: str | Path, predictions: list[Prediction], split: str | None, skip_unknown: bool
) -> dict[str, dict[int, Prediction]]:
    sizes = {name: len(examples) for name, examples in dataset.splits.items() if len(examples)}
    if split is None and len(sizes) == 1:
        [split] = sizes
    groups: dict[str, list[Prediction]] = defaultdict(list)
    for found in predictions:
        if not (name := found.split or split):
            raise DataError(
                f"{path} has no sources, so its predictions could be for {' or '.join(sizes)}. "
                "Name the split, or add a split or source column."
            )
        groups[name.lower()].append(found)
    matches = {}
    for name, group in groups.items():
        size = sizes.get(name, 0)
        written = [found for found in group if found.prediction]
        while len(group) > size and not group[-1].prediction:
            group.pop()
        if len(written) == size:
            group = written
        if len(group) < size or (len(group) > size and not skip_unknown):
            raise DataError(
                f"{path} has {len(group):,} predictions for {size:,} {name} examples. Give one for each, in "
                "order, or add a source column."
            )
        matches[name] = dict(enumerate(group[:size]))
    return matches
