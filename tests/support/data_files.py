"""Write records in each format and compression that the record reader takes."""

import bz2
import gzip
import io
import json
import lzma

import pyarrow as pa
import pyarrow.parquet as pq

COMPRESSIONS = {
    "": bytes,
    ".gz": gzip.compress,
    ".bz2": bz2.compress,
    ".xz": lzma.compress,
    ".zst": lambda content: pa.compress(content, "zstd", asbytes=True),
}


def json_lines(records):
    return "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records)


def parquet(records):
    pq.write_table(pa.Table.from_pylist(records), buffer := io.BytesIO())
    return buffer.getvalue()


def arrow(records, new_writer=pa.ipc.new_stream, schema=None):
    table = pa.Table.from_pylist(records, schema)
    with new_writer(buffer := io.BytesIO(), table.schema) as writer:
        writer.write_table(table, max_chunksize=2)
    return buffer.getvalue()


def feather(records):
    return arrow(records, pa.ipc.new_file)
