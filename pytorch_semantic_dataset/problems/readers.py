"""Find the training problems in a file or folder, in any of the layouts that people keep them in."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from ..digests import value_digest
from ..errors import DataError, SourceError, first_line
from ..files.location import is_url
from ..files.records import read_records
from ..files.records.files import Suffix, is_bookkeeping, name_left_out, suffix_in_folder, suffix_of
from ..progress import logger
from .download import missing_shards, taco_shards
from .prompts import COLUMNS, Problem, to_problem

_ACCEPTED_INPUTS = (
    "a save_to_disk folder, a folder of APPS problems, or files that end in .parquet, .arrow, .json "
    "or .jsonl"
)
# Where a folder without files of its own keeps them: as a partition, in TACO's repo, on the Hub.
_INNER_FOLDERS = ("split=train", "ALL", "data")
# A name in which one word is that of a held-out split. The prefix is what comes before that word.
_HELD_OUT = re.compile(r"(?P<prefix>(?:.*?[-_.])??)(?:test|val|valid|validation)[-_.]")
# The file that holds each column, in the folder of an APPS problem.
_APPS_FILES = {
    "question": "question.txt",
    "solutions": "solutions.json",
    "starter_code": "starter_code.py",
    "input_output": "input_output.json",
}


def read_problems(data_path: str | None, notes: Counter[str]) -> Iterator[Problem]:
    """Yield the training problems of a file, folder, glob or URL, or else TACO's.

    What is left out is counted in `notes`, by reason.

    Raises:
        DataError: They cannot be found or read, or a record lacks a column.
    """
    try:
        if data_path is None:
            yield from _problems_once(taco_shards(), notes)
        elif not is_url(data_path) and (folder := Path(data_path).expanduser()).is_dir():
            yield from _problems_once(_training_paths(folder), notes)
        else:
            yield from _table_problems(data_path, notes)
    except SourceError as error:
        raise DataError(str(error)) from error
    except OSError as error:
        raise DataError(f"Cannot read {data_path}: {first_line(error)}.") from error


def _problems_once(paths: list[Path], notes: Counter[str]) -> Iterator[Problem]:
    """Yield the problems of files and APPS folders, but for those that another format has given.

    People keep a converted or compressed copy beside their data, and names cannot tell it from more data.
    """
    has_several_formats = len({suffix_of(path.name) for path in paths}) > 1
    first_format: dict[str, Suffix | None] = {}
    for path in paths:
        suffix, own_notes = suffix_of(path.name), Counter[str]()
        read = _apps_problems if path.is_dir() else _table_problems
        for problem in read(str(path), own_notes):
            if has_several_formats and (
                first_format.setdefault(value_digest(problem), suffix) != suffix
            ):
                notes["copies of problems in another format"] += 1
            else:
                notes.update(own_notes)
                yield problem
            own_notes.clear()


def _table_problems(path: str, notes: Counter[str]) -> Iterator[Problem]:
    for where, fields in read_records(path, _require_columns, strict=True):
        assert fields is not None
        _require_columns(where, fields)
        yield to_problem(where, fields, notes)


def _require_columns(where: str, columns: Collection[str]) -> Collection[str]:
    if missing := [column for column in COLUMNS if column not in columns]:
        raise DataError(
            f"{where} has no column {', '.join(missing)}. Each record needs {', '.join(COLUMNS)}."
        )
    return COLUMNS


def _training_paths(folder: Path) -> list[Path]:
    """Return the data files or the APPS problems in and below a folder, and name what is left out."""
    names = sorted(path.name for path in folder.iterdir())
    chosen = _chosen_entries(folder, names)
    others = sorted(set(names) - {path.name for path in chosen})
    name_left_out(str(folder), others, "they are not its training problems")
    paths = []
    for path in chosen:
        is_problem = (path / _APPS_FILES["question"]).exists()
        paths += _training_paths(path) if path.is_dir() and not is_problem else [path]
    return paths


def _chosen_entries(folder: Path, names: list[str]) -> list[Path]:
    """Return those files and folders in a folder that hold its problems, by the first layout that fits."""
    if (folder / "state.json").exists():
        return _saved_files(folder)
    if (folder / "train").is_dir():
        return [folder / "train"]
    if any(folder.glob("*/question.txt")):
        problems = [folder / name for name in names if not is_bookkeeping(name)]
        return _apps_folders(filter(Path.is_dir, problems))
    # Each may be a folder too, because Spark names a folder of shards like a file.
    data_names = [name for name in names if suffix_in_folder(name)]
    files = [folder / name for name in data_names if not _is_held_out(name, data_names)]
    inner = [folder / name for name in _INNER_FOLDERS if (folder / name).is_dir()]
    if inner and not files:
        return inner[:1]
    if not files:
        raise DataError(f"{folder} holds no training problems. Give {_ACCEPTED_INPUTS}.")
    if missing := missing_shards(files):
        # People often fetch only a few shards, to try things out.
        logger.warning("%s lacks %d of its shards, such as %s.", folder, len(missing), missing[0])
    return files


def _saved_files(folder: Path) -> list[Path]:
    """Return the shards of a `save_to_disk` folder, in the order of its rows."""
    state = folder / "state.json"
    try:
        shards = json.loads(state.read_bytes())["_data_files"]
        return [folder / shard["filename"] for shard in shards]
    except (ValueError, KeyError, TypeError) as error:
        raise DataError(
            f"{state} is not what save_to_disk writes. Save the dataset again, or move that file away."
        ) from error


def _is_held_out(name: str, neighbours: list[str]) -> bool:
    """Return whether a file is named like `test.jsonl`, or like `taco-test.arrow` beside one for training."""
    match = _HELD_OUT.match(name)
    if not match:
        return False
    if not match["prefix"]:
        return True
    training_starts = (f"{match['prefix']}train", "train")
    has_training_file = any(other.startswith(training_starts) for other in neighbours)
    return has_training_file and not name.startswith("train")


def _apps_folders(folders: Iterable[Path]) -> list[Path]:
    problems = list(folders)
    for folder in problems:
        if not (folder / _APPS_FILES["question"]).exists():
            raise DataError(f"{folder} has no question.txt. Add it, or move the folder away.")
    return problems


def _apps_problems(folder: str, notes: Counter[str]) -> Iterator[Problem]:
    """Yield the one problem of a folder in APPS's own layout, where each column is a file."""
    fields: dict[str, Any] = {
        key: _read_text(Path(folder, name)) for key, name in _APPS_FILES.items()
    }
    yield to_problem(folder, fields, notes)


def _read_text(path: Path) -> str | None:
    """Return a file's text, or None if it does not exist."""
    if not path.exists():
        return None
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeError as error:
        raise DataError(f"{path} is not UTF-8. Save the file as UTF-8.") from error
