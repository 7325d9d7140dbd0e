"""Analysed files to the four tables of a store."""

from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from typing import Any

import numpy as np
import pyarrow as pa

from ..analysis.causal.outlook import Outlook
from ..analysis.symbols import Meaning
from ..options import SPLITS
from ..pipeline.records import AnalysedFile
from ..pipeline.statistics import Statistics
from ..rows.tokens import Ints
from .draft import Draft
from .numbering import Numbering
from .schemas import ID_COLUMNS, SCHEMAS
from .shards import ShardWriter

# Reading one row decodes its whole group, so the groups of `data` are small.
_GROUP_BYTES = {
    "data": 2**18,
    "descriptions": 2**21,
    "symbols": 2**24,
    "outlooks": 2**24,
    "files": 2**20,
}

Tables = dict[str, list[dict[str, Any]]]


def write_tables(
    draft: Draft, files: Iterable[AnalysedFile], fields: Collection[str], is_causal: bool
) -> tuple[Tables, Statistics]:
    schemas = {name: schema for name, schema in SCHEMAS.items() if is_causal or name != "outlooks"}
    if is_causal:
        schemas["data"] = schemas["data"].append(
            pa.field(ID_COLUMNS["causal"], pa.list_(pa.int32()))
        )

    def writer(table: str, stem: str) -> ShardWriter:
        return ShardWriter(draft, f"{table}/{stem}", schemas[table], _GROUP_BYTES[table])

    data = {split: writer("data", split) for split in SPLITS}
    others = {table: writer(table, "part") for table in schemas if table != "data"}
    statistics = Statistics()
    with closing(Numbering(draft.new_file("ids.sqlite"), others["descriptions"])) as numbering:
        for file in files:
            span = file.stream("span", fields)
            ids = numbering.number(span.descriptions)
            others["symbols"].write(_symbols(file, span.descriptions, ids[1:]))
            columns = _data(file, [ids[numbers] for numbers in span.rows])
            if is_causal:
                causal = file.stream("causal", fields)
                ids = numbering.number(causal.descriptions)
                others["outlooks"].write(_outlooks(file, ids[1:]))
                columns[ID_COLUMNS["causal"]] = list_array(
                    [ids[numbers] for numbers in causal.rows]
                )
            data[file.split].write(pa.table(columns, schema=schemas["data"]))
            others["files"].write(_file(file))
            statistics.add(file.statistics())
    shards = [shard | {"split": split} for split in SPLITS for shard in data[split].finish()]
    return {"data": shards} | {table: others[table].finish() for table in others}, statistics


def _data(file: AnalysedFile, description_ids: list[Ints]) -> dict[str, Any]:
    return _origin(file, len(file.rows)) | {
        "input_ids": list_array([row.tokens.ids for row in file.rows]),
        "token_starts": list_array([row.tokens.starts for row in file.rows]),
        "token_ends": list_array([row.tokens.ends for row in file.rows]),
        "description_ids": list_array(description_ids),
        "row_index": [row.index for row in file.rows],
        "chunk_info": [row.chunk_info for row in file.rows],
        "num_symbols": [np.count_nonzero(row) for row in description_ids],
        "split": pa.repeat(file.split, len(file.rows)),
    }


def _outlooks(file: AnalysedFile, ids: Ints) -> pa.Table:
    assert file.outlooks
    distinct, indexes = file.outlooks.distinct, np.array(file.outlooks.indexes, dtype=np.int32)
    tokens = np.argsort(indexes, kind="stable").astype(np.int32)
    offsets = np.searchsorted(indexes[tokens], np.arange(len(distinct) + 1)).astype(np.int32)
    columns: dict[str, Any] = {
        "description_id": ids,
        "tokens": pa.ListArray.from_arrays(offsets, tokens),
    }
    columns |= {
        name: [outlook[at] for outlook in distinct] for at, name in enumerate(Outlook._fields)
    }
    return pa.table(columns | _origin(file, len(distinct)), schema=SCHEMAS["outlooks"])


def _symbols(file: AnalysedFile, descriptions: list[str], ids: Ints) -> pa.Table:
    analysis, schema = file.analysis, SCHEMAS["symbols"]
    shared: dict[str, Any] = {"description": descriptions, "description_id": ids}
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
        "cut_short": [file.cut_short],
        "analyzer_failures": [file.failures],
    }
    return pa.table(columns | _origin(file, 1), schema=SCHEMAS["files"])


def _origin(file: AnalysedFile, count: int) -> dict[str, Any]:
    return {"source": pa.repeat(file.source, count), "file_path": pa.repeat(file.path, count)}


def list_array(rows: Sequence[Ints]) -> pa.ListArray:
    offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
    return pa.ListArray.from_arrays(offsets, np.concatenate([np.empty(0, np.int32), *rows]))
