"""Analysed files to the four tables of a store."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from ..analysis.symbols import Meaning
from ..options import SPLITS
from ..pipeline.records import AnalysedFile
from ..pipeline.statistics import Statistics
from ..rows.tokens import Ints
from .draft import Draft
from .numbering import Numbering
from .schemas import SCHEMAS
from .shards import ShardWriter

# Reading one row decodes its whole group, so the groups of `data` are small.
_GROUP_BYTES = {"data": 2**18, "descriptions": 2**21, "symbols": 2**24, "files": 2**20}

Tables = dict[str, list[dict[str, Any]]]


def write_tables(
    draft: Draft, files: Iterable[AnalysedFile], fields: Collection[str]
) -> tuple[Tables, Statistics]:
    def writer(table: str, stem: str) -> ShardWriter:
        return ShardWriter(draft, f"{table}/{stem}", SCHEMAS[table], _GROUP_BYTES[table])

    data = {split: writer("data", split) for split in SPLITS}
    others = {table: writer(table, "part") for table in ("descriptions", "symbols", "files")}
    statistics = Statistics()
    with closing(Numbering(draft.new_file("ids.sqlite"))) as numbering:
        for file in files:
            descriptions = file.descriptions(fields)
            ids, new = numbering.number(descriptions)
            new_ids = range(numbering.count - len(new) + 1, numbering.count + 1)
            others["descriptions"].write(pa.table([new_ids, new], schema=SCHEMAS["descriptions"]))
            others["symbols"].write(_symbols(file, descriptions, ids))
            others["files"].write(_file(file))
            data[file.split].write(_data(file, ids))
            statistics.add(file.statistics())
    shards = [shard | {"split": split} for split in SPLITS for shard in data[split].finish()]
    return {"data": shards} | {table: others[table].finish() for table in others}, statistics


def _data(file: AnalysedFile, ids: list[int]) -> pa.Table:
    # NO_MEANING is -1, which picks the 0 appended here.
    id_of_meaning = np.array([*ids, 0], dtype=np.int32)
    description_ids = [id_of_meaning[meanings] for meanings in file.row_meanings]
    columns = {
        "input_ids": list_array([row.tokens.ids for row in file.rows]),
        "token_starts": list_array([row.tokens.starts for row in file.rows]),
        "token_ends": list_array([row.tokens.ends for row in file.rows]),
        "description_ids": list_array(description_ids),
        "row_index": [row.index for row in file.rows],
        "chunk_info": [row.chunk_info for row in file.rows],
        "num_symbols": [np.count_nonzero(row) for row in description_ids],
        "split": pa.repeat(file.split, len(file.rows)),
    }
    return pa.table(columns | _origin(file, len(file.rows)), schema=SCHEMAS["data"])


def _symbols(file: AnalysedFile, descriptions: list[str], ids: list[int]) -> pa.Table:
    analysis, schema = file.analysis, SCHEMAS["symbols"]
    shared: dict[str, list[Any]] = {"description": descriptions, "description_id": ids}
    shared |= {name: [m[at] for m in analysis.meanings] for at, name in enumerate(Meaning._fields)}
    indexes = pa.array(analysis.meaning_indexes, pa.int32())
    columns = {
        name: pa.array(shared[name], schema.field(name).type).take(indexes) for name in shared
    }
    columns |= {"line": analysis.lines, "column": analysis.columns, "start": analysis.starts}
    return pa.table(columns | _origin(file, len(indexes)), schema=schema)


def _file(file: AnalysedFile) -> pa.Table:
    columns = {
        "text": [file.text],
        "split": [file.split],
        "cut_short": [file.analysis.cut_short],
        "analyzer_failures": [file.analysis.failures],
    }
    return pa.table(columns | _origin(file, 1), schema=SCHEMAS["files"])


def _origin(file: AnalysedFile, count: int) -> dict[str, Any]:
    return {"source": pa.repeat(file.source, count), "file_path": pa.repeat(file.path, count)}


def list_array(rows: Sequence[Ints]) -> pa.ListArray:
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, np.concatenate([np.empty(0, np.int32), *rows]))
