"""Find the training problems in a file or folder, in any of the layouts that people keep them in."""

import json
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import huggingface_hub
from huggingface_hub.constants import HF_HUB_CACHE

from ..digests import value_digest
from ..errors import DataError, SourceError, first_line
from ..files.location import is_url
from ..files.records import read_records
from ..files.records.files import Suffix, is_bookkeeping, name_left_out, suffix_in_folder, suffix_of
from ..progress import loading_stage, logger
from .prompts import COLUMNS, Problem, to_problem

_TACO = "BAAI/TACO"
# Its repo holds the same problems as Arrow too, which is the larger download.
_TACO_SHARDS = "ALL/train*.parquet"
_NUMBERED = re.compile(r"(?P<prefix>.*-)(?P<number>\d{5})-of-(?P<count>\d{5})(?P<suffix>\..*)")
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
            yield from _problems_once(_taco_shards(), notes)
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


def _taco_shards() -> list[Path]:
    """Return the local paths of TACO's training shards, all of one revision."""
    try:
        with loading_stage("problems", _TACO, "dataset"):
            # Left to find the commit itself, `snapshot_download` would wait for ever for a silent Hub.
            commit = huggingface_hub.dataset_info(_TACO, timeout=30).sha
            folder = huggingface_hub.snapshot_download(
                _TACO, repo_type="dataset", revision=commit, allow_patterns=_TACO_SHARDS
            )
    except Exception as error:  # the client raises many unrelated kinds
        # The client knows only the last copy that it began, and none that was fetched by its commit.
        copies = Path(HF_HUB_CACHE).glob(f"datasets--{_TACO.replace('/', '--')}/snapshots/*")
        for copy in sorted(copies, key=lambda copy: copy.stat().st_mtime, reverse=True):
            if shards := _whole_series(copy):
                logger.warning(
                    "Cannot download %s (%s), so the copy in %s is used.",
                    _TACO, first_line(error), copy,
                )  # fmt: skip
                return shards
        raise DataError(
            f"Cannot download {_TACO} ({first_line(error)}), and the cache holds no whole copy. "
            "Check the network, or give a local data_path."
        ) from error
    if not (shards := _whole_series(Path(folder))):
        raise DataError(f"{_TACO} has no whole series {_TACO_SHARDS}. Give a local data_path.")
    return shards


def _whole_series(copy: Path) -> list[Path]:
    """Return the training shards in a copy of TACO's repo, or none if any is missing."""
    shards = sorted(filter(Path.exists, copy.glob(_TACO_SHARDS)))
    return [] if _missing_shards(shards) else shards


def _missing_shards(paths: Iterable[Path]) -> list[str]:
    """Return the names that are absent from a series of files such as `data-00000-of-00009.arrow`."""
    series: dict[tuple[str, str, str], set[int]] = {}
    for path in paths:
        if match := _NUMBERED.fullmatch(path.name):
            key = match["prefix"], match["count"], match["suffix"]
            series.setdefault(key, set()).add(int(match["number"]))
    missing = []
    for (prefix, count, suffix), numbers in series.items():
        # A complete series may count from 1, so only one that is too short has gaps.
        if len(numbers) < int(count):
            absent = sorted(set(range(int(count))) - numbers)
            missing += [f"{prefix}{number:05}-of-{count}{suffix}" for number in absent]
    return missing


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
    if missing := _missing_shards(files):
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
