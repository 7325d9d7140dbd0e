"""The tables of a store. They carry no `datasets` metadata, which older releases cannot read."""

import pyarrow as pa

_INTS = pa.list_(pa.int32())

ID_COLUMNS = {"span": "description_ids", "causal": "causal_description_ids"}

SCHEMAS = {
    "data": pa.schema({
        "input_ids": _INTS, "token_starts": _INTS, "token_ends": _INTS, "description_ids": _INTS,
        "source": pa.string(), "file_path": pa.string(), "row_index": pa.int32(),
        "chunk_info": pa.string(), "num_symbols": pa.int32(), "split": pa.string(),
    }),
    "descriptions": pa.schema({"id": pa.int32(), "description": pa.string()}),
    "symbols": pa.schema({
        "source": pa.string(), "file_path": pa.string(),
        "line": pa.int32(), "column": pa.int32(), "start": pa.int32(),
        "name": pa.string(), "kind": pa.string(), "type": pa.string(),
        "definition": pa.string(), "docstring": pa.string(), "module": pa.string(),
        "defined_in": pa.string(), "defined_line": pa.int32(), "scope": pa.string(),
        "description": pa.string(), "description_id": pa.int32(),
    }),
    "outlooks": pa.schema({
        "source": pa.string(), "file_path": pa.string(),
        "name": pa.string(), "kind": pa.string(), "type": pa.string(),
        "members": pa.string(), "completions": pa.string(), "parameters": pa.string(),
        "description_id": pa.int32(), "tokens": _INTS,
    }),
    "files": pa.schema({
        "source": pa.string(), "file_path": pa.string(), "text": pa.string(), "split": pa.string(),
        "cut_short": pa.bool_(), "analyzer_failures": pa.int32(),
    }),
    "skipped": pa.schema({"source": pa.string(), "file_path": pa.string(), "reason": pa.string()}),
}  # fmt: skip
