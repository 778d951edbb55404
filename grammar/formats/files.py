"""The field's files: which file is which split, lines of examples, the authors' vocabulary, and writing."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from grammar.config import DataConfig
from grammar.datasets.dataset import SPLITS, Dataset
from grammar.errors import MAX_VOCABULARY, DataError, suggest
from grammar.formats.textfile import read_lines, split_fields

EXTENSIONS = ("", ".json", ".jsonl", ".tsv", ".txt")
SOURCE_NAMES = ("source", "src", "input")
TARGET_NAMES = ("target", "tgt", "output")


def split_names(config: DataConfig) -> dict[str, str]:
    """`data_splits` as split -> the suffix of its file."""
    names: dict[str, str] = {}
    for item in config.data_splits.split(",") if config.data_splits else ():
        split, _, suffix = (part.strip() for part in item.partition("="))
        suffix = suffix.lstrip(".")
        if split not in SPLITS or not suffix:
            hint = "" if split in SPLITS else suggest(split, SPLITS)
            raise DataError(
                f"data_splits: {item!r} is not SPLIT=SUFFIX, as in dev=val,gen=test. {hint}".strip()
            )
        if split in names or suffix in names.values():
            raise DataError(f"data_splits: {item!r} repeats a split or a file. Name each once.")
        names[split] = suffix
    return {split: names[split] for split in SPLITS if split in names}


def find_files(config: DataConfig, splits: Sequence[str] = SPLITS) -> dict[str, Path]:
    """The file of each of these splits that has one."""
    prefix, names = config.data_files, split_names(config)
    if prefix is None:
        raise DataError("data_files is not set. Give the PREFIX of PREFIX.test and PREFIX.gen.")

    def find(suffix: str) -> Path | None:
        paths = (Path(f"{prefix}.{suffix}{extension}").expanduser() for extension in EXTENSIONS)
        return next((path for path in paths if path.is_file()), None)

    files = {}
    for split in SPLITS:
        if split in names or split not in names.values():
            if path := find(names.get(split, split)):
                files[split] = path
            elif split in names and split in splits:
                raise DataError(f"data_splits: there is no {prefix}.{names[split]}. Check the name.")
    val = next((suffix for suffix in ("val", "valid") if find(suffix)), None)
    if val and "test" in files and "gen" not in files and "test" not in names:
        raise DataError(
            f"Beside {prefix}.{val}, {files['test']} may be a gen set, as it is in several published "
            f"repositories. Say which it is: set data_splits to dev={val},gen=test or to dev={val},test=test."
        )
    files = {split: path for split, path in files.items() if split in splits}
    if not files:
        wanted = ", ".join(f"{prefix}.{split}" for split in splits)
        raise DataError(f"data_files: none of {wanted} exists. Give the path without the last suffix.")
    return files


def read_examples(path: Path) -> Iterator[tuple[int, str, str]]:
    """The line number, source and target of each example, from tab-separated text or JSON Lines."""
    is_json: bool | None = None
    columns, width = (0, 1), 2
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        if is_json is None:
            is_json = line.lstrip().startswith("{")
        if is_json:
            yield number, *_json_example(line, f"{path}, line {number}")
            continue
        fields = split_fields(line)
        if header := _header(fields):
            columns, width = header, len(fields)
        elif any(fields):
            if len(fields) <= max(columns) or any(fields[width:]) or not all(fields[i] for i in columns):
                raise DataError(
                    f"{path}, line {number}: {line[:200]!r} has {sum(map(bool, fields))} tab-separated "
                    f"fields, not {width}. Write source<TAB>target."
                )
            yield number, fields[columns[0]], fields[columns[1]]


def _header(fields: list[str]) -> tuple[int, int] | None:
    """The columns of source and target, if this row names them."""
    sources = [column for column, field in enumerate(fields) if field.lower() in SOURCE_NAMES]
    targets = [column for column, field in enumerate(fields) if sources and field.lower() in TARGET_NAMES]
    return (sources[0], targets[0]) if targets else None


def _json_example(line: str, where: str) -> tuple[str, str]:
    try:
        record = json.loads(line)
        record = record.get("translation", record)
        marker = (record.get("prefix") or "").strip().removesuffix(":")
        return record["src"] + " " + marker, record["tgt"].strip()
    except (ValueError, KeyError, AttributeError, TypeError, RecursionError):
        raise DataError(
            f"{where}: {line[:200]!r} is not an example. Write one per line, as "
            '{"translation": {"src": ..., "prefix": "quest: ", "tgt": ...}}.'
        ) from None


def read_vocabulary(path: str | Path, size: int = 0) -> tuple[dict[str, int], list[str]]:
    """The authors' index.txt, as word -> input id and id -> printed word. In both, the later line holds.

    The list has at least `size` entries. An id without a word prints as `<unused:ID>`, which matches nothing.
    """
    ids: dict[str, int] = {}
    words: dict[int, str] = {}
    for number, line in enumerate(read_lines(Path(path)), 1):
        fields = " ".join(split_fields(line)).split()
        if not fields or (not ids and fields[-1].lower() in ("id", "index")):
            continue
        if len(fields) != 2 or not (fields[1].isdecimal() and len(fields[1]) < 9):
            raise DataError(f"{path}, line {number}: {line[:200]!r} is not an entry. Write word<TAB>id.")
        if (index := int(fields[1])) >= MAX_VOCABULARY:
            raise DataError(f"{path}, line {number}: the id {index} is past the limit of {MAX_VOCABULARY:,}.")
        ids[fields[0]], words[index] = index, fields[0]
    if not ids:
        raise DataError(f"{path} is empty. Write one word<TAB>id per line.")
    return ids, [words.get(index, f"<unused:{index}>") for index in range(max(size, max(words) + 1))]


def write_dataset(dataset: Dataset, prefix: str | Path) -> list[Path]:
    """Writes PREFIX.train, .dev, .test and .gen as source<TAB>target, and returns their paths."""
    paths = []
    for name, split in dataset.splits.items():
        path = Path(f"{prefix}.{name}").expanduser()
        pairs = zip(dataset.texts(split.source), dataset.texts(split.target), strict=True)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes("".join(f"{source}\t{target}\n" for source, target in pairs).encode())
        except OSError as error:
            raise DataError(f"{path} cannot be written: {error.strerror}. Choose another place.") from None
        paths.append(path)
    return paths
