"""Raw problem records, one at a time, from wherever people keep them."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from ..errors import DataError, first_line
from ..progress import logger

HUB_DATASET = "BAAI/TACO"
COLUMNS = ("question", "solutions", "starter_code", "input_output")

_ROWS_AT_ONCE = 32  # one problem's tests can be megabytes
_SUFFIXES = (".parquet", ".jsonl", ".json")
_HELD_OUT = re.compile(r"(?:test|val|valid|validation)[-_.]")
_FORMS = "a save_to_disk folder, Parquet, JSON, JSON Lines, or a folder of APPS problems"


class Record(NamedTuple):
    where: str  # the file and line, for messages
    fields: dict[str, Any]


def parse_json(text: str) -> Any:
    # Tests hold integers longer than Python will convert, and their values are never needed.
    return json.loads(text, parse_int=len, strict=False)


def read_records(data_path: Path | None) -> Iterator[Record]:
    for where, fields in _hub_records() if data_path is None else _local_records(data_path):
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
            yield from _file_records(path)
        elif not path.is_dir():
            raise DataError(f"{path} does not exist. Give {_FORMS}.")
        elif (path / "state.json").exists():
            for entry in json.loads((path / "state.json").read_bytes())["_data_files"]:
                yield from _arrow_records(path / entry["filename"])
        elif (path / "train").is_dir():
            yield from _local_records(path / "train")
        elif any(path.glob("*/question.txt")):
            yield from map(_apps_record, sorted(p for p in path.glob("[!.]*") if p.is_dir()))
        elif files := _training_files(
            [str(p) for p in sorted(path.iterdir()) if p.suffix in _SUFFIXES]
        ):
            for file in files:
                yield from _file_records(Path(file))
        else:
            raise DataError(f"{path} holds no training problems. Give {_FORMS}.")
    except (OSError, pa.ArrowException) as error:
        raise DataError(f"Cannot read {path}: {first_line(error)}.") from error


def _hub_records() -> Iterator[Record]:
    from huggingface_hub import HfApi

    hub = HfApi()
    try:
        repo = hub.dataset_info(HUB_DATASET)
        names = sorted(file.rfilename for file in repo.siblings or ())
        shards = _training_files([name for name in names if name.endswith(".parquet")])
        # Other folders hold subsets of the same problems.
        shards = [name for name in shards if name.startswith("ALL/")] or shards
        paths = [
            hub.hf_hub_download(HUB_DATASET, n, repo_type="dataset", revision=repo.sha)
            for n in shards
        ]
    except Exception as error:  # the client raises many unrelated kinds
        raise DataError(
            f"Cannot download {HUB_DATASET} ({first_line(error)}). Give a local data_path."
        ) from error
    if not paths:
        raise DataError(f"{HUB_DATASET} has no Parquet files to train on. Give a local data_path.")
    for path in paths:
        yield from _local_records(Path(str(path)))


def _training_files(names: list[str]) -> list[str]:
    held_out = [name for name in names if _HELD_OUT.match(Path(name).name)]
    if held_out:
        logger.warning("Left out, as they are not for training: %s.", ", ".join(held_out))
    return [name for name in names if name not in held_out]


def _file_records(path: Path) -> Iterator[Record]:
    with path.open("rb") as file:
        head = file.read(4)
    if head == b"PAR1" or path.suffix == ".parquet":
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as shard:
            columns = [column for column in COLUMNS if column in shard.schema_arrow.names]
            yield from _numbered(path, shard.iter_batches(_ROWS_AT_ONCE, columns=columns or None))
    else:
        yield from _json_records(path, json.detect_encoding(head))


def _arrow_records(path: Path) -> Iterator[Record]:
    with pa.memory_map(str(path)) as file:
        batches = pa.ipc.open_stream(file)
        yield from _numbered(
            path,
            (b[at : at + _ROWS_AT_ONCE] for b in batches for at in range(0, len(b), _ROWS_AT_ONCE)),
        )


def _numbered(path: Path, batches: Iterator[pa.RecordBatch]) -> Iterator[Record]:
    rows = (row for batch in batches for row in batch.to_pylist())
    return (Record(f"{path}, row {number}", row) for number, row in enumerate(rows, start=1))


def _json_records(path: Path, encoding: str) -> Iterator[Record]:
    # Bad bytes become surrogates, so that the line that holds them can be named.
    with path.open(encoding=encoding, errors="surrogateescape") as file:
        lines = ((number, line) for number, line in enumerate(file, start=1) if line.strip())
        for index, (number, line) in enumerate(lines):
            if index == 0 and (line.lstrip().startswith("[") or line.strip() == "{"):
                document = _parse(
                    line + file.read(), path, number
                )  # one JSON value, not JSON Lines
                items = document if isinstance(document, list) else [document]
                yield from (
                    Record(f"{path}, record {n}", item) for n, item in enumerate(items, start=1)
                )
            else:
                yield Record(
                    f"{path}, line {number}", _parse(line.strip().lstrip("\ufeff"), path, number)
                )


def _parse(text: str, path: Path, first_line_number: int) -> Any:
    try:
        text.encode()
        return parse_json(text)
    except UnicodeError as error:
        number = first_line_number + text.count("\n", 0, getattr(error, "start", 0))
        raise DataError(f"{path}, line {number} is not UTF-8. Save the file as UTF-8.") from error
    except json.JSONDecodeError as error:
        number = first_line_number + error.lineno - 1
        raise DataError(
            f"{path}, line {number} is not JSON ({error.msg}). Mend or remove it."
        ) from error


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
