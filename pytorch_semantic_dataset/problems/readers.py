"""Raw problem records, one at a time, from wherever people keep them."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ..errors import DataError, first_line
from ..progress import logger
from .download import taco_shards
from .records import COLUMNS, FORMS, Record, file_records
from .shard_names import held_out_names, is_data, missing_shards, uncompressed_name

# Where a folder without files of its own keeps them: as a partition, in TACO's repo, on the Hub.
_INNER_FOLDERS = ("split=train", "ALL", "data")
_PLAIN_SUFFIXES = (".json", ".jsonl", ".parquet")


def read_records(data_path: Path | None) -> Iterator[Record]:
    """Yield the training records of a file or folder, or else TACO's. Each has all of `COLUMNS`."""
    paths = taco_shards() if data_path is None else [data_path]
    for where, fields in chain.from_iterable(map(_local_records, paths)):
        if not isinstance(fields, dict):
            raise DataError(
                f"{where} is not a JSON object. Each record needs {', '.join(COLUMNS)}."
            )
        if missing := [column for column in COLUMNS if column not in fields]:
            raise DataError(
                f"{where} has no column {', '.join(missing)}. Each record needs {', '.join(COLUMNS)}."
            )
        yield Record(where, fields)


def _local_records(path: Path) -> Iterator[Record]:
    try:
        if path.is_file():
            yield from file_records(path)
        elif path.is_dir():
            yield from _folder_records(path)
        else:
            raise DataError(f"{path} does not exist. Give {FORMS}.")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {first_line(error)}.") from error


def _folder_records(folder: Path) -> Iterator[Record]:
    if (folder / "state.json").exists():
        return chain.from_iterable(map(file_records, _saved_files(folder)))
    if (folder / "train").is_dir():
        return _folder_records(folder / "train")
    if any(folder.glob("*/question.txt")):
        return map(_apps_record, sorted(path for path in folder.glob("[!.]*") if path.is_dir()))
    if files := _training_files(folder):
        # Spark names a folder of shards like a file.
        return chain.from_iterable(map(_local_records, files))
    for name in _INNER_FOLDERS:
        if (folder / name).is_dir():
            return _folder_records(folder / name)
    raise DataError(f"{folder} holds no training problems. Give {FORMS}.")


def _saved_files(folder: Path) -> list[Path]:
    """Return the shards of a `save_to_disk` folder, in the order of its rows."""
    state = folder / "state.json"
    try:
        return [folder / file["filename"] for file in json.loads(state.read_bytes())["_data_files"]]
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(
            f"{state} is not what save_to_disk writes. Save the dataset again, or move that file away."
        ) from error


def _training_files(folder: Path) -> list[Path]:
    """Return a folder's data files by name, and warn of those that are left out or missing."""
    names = sorted(path.name for path in folder.iterdir() if is_data(path.name))
    if held_out := held_out_names(names):
        logger.warning(
            "Left out of %s, as they are not for training: %s.", folder, ", ".join(held_out)
        )
    names = [name for name in names if name not in held_out]
    # Beside plain JSON or Parquet, a file in another format is most often a copy or a backup.
    plain = [name for name in names if name.lower().endswith(_PLAIN_SUFFIXES)]
    files: dict[str, Path] = {}
    for name in plain or names:
        files.setdefault(uncompressed_name(name), folder / name)
    if others := [name for name in names if folder / name not in files.values()]:
        logger.warning(
            "Left out of %s, as they may be copies: %s. To use them, give all files one format.",
            folder,
            ", ".join(others),
        )
    if missing := missing_shards(files.values()):
        logger.warning("%s lacks %d of its shards, such as %s.", folder, len(missing), missing[0])
    return list(files.values())


def _apps_record(folder: Path) -> Record:
    def read(name: str) -> str | None:
        try:
            return (
                (folder / name).read_text(encoding="utf-8-sig")
                if (folder / name).exists()
                else None
            )
        except UnicodeError as error:
            raise DataError(f"{folder / name} is not UTF-8. Save the file as UTF-8.") from error

    texts = list(
        map(read, ("question.txt", "solutions.json", "starter_code.py", "input_output.json"))
    )
    if texts[0] is None:
        raise DataError(f"{folder} has no question.txt. Add it, or move the folder away.")
    return Record(str(folder), dict(zip(COLUMNS, texts, strict=True)))
