"""Write a store as dense Parquet with the seven fields."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ..dense import rows_per_batch
from ..errors import StoreError
from ..progress import progress_bar
from .card import write_card
from .draft import Draft
from .reader import Store, as_store
from .shards import ShardWriter
from .tables import list_array

# Plain Arrow types, so that every release of `datasets`, and any other reader, understands them.
_SCHEMA = pa.schema({
    "input_ids": pa.list_(pa.int32()),
    "semantic_embeddings": pa.list_(pa.list_(pa.float32())),
    "semantic_positions": pa.list_(pa.int8()),
    "attention_mask": pa.list_(pa.int8()),
    "file_path": pa.string(),
    "chunk_info": pa.string(),
    "num_symbols": pa.int32(),
})  # fmt: skip


def export(
    store: Store | str | os.PathLike[str], output: str | os.PathLike[str], alignment: str = "span"
) -> Path:
    """Make the folder `output`, which plain `load_dataset` reads. It appears only when it is whole."""
    store, output = as_store(store), Path(output).expanduser().absolute()
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise StoreError(
            f"{output} exists already, so it is left alone. Name a new or empty folder."
        )
    splits = {split: store.dataset(split, alignment) for split in store.splits}
    batch = rows_per_batch(store.manifest.options["max_length"], store.vectors.width)
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        with (
            tempfile.TemporaryDirectory(dir=output.parent, prefix=f".{output.name}-") as scratch,
            progress_bar("Exporting", sum(map(len, splits.values())), " rows") as bar,
        ):
            draft = Draft(Path(scratch, "export"))
            shards = []
            for split, rows in splits.items():
                writer = ShardWriter(draft, f"data/{split}", _SCHEMA, group_bytes=1)
                for start in range(0, len(rows), batch):
                    examples = [
                        rows[index] for index in range(start, min(start + batch, len(rows)))
                    ]
                    writer.write(_dense_table(examples))
                    bar.update(len(examples))
                shards += [shard | {"split": split} for shard in writer.finish()]
            for name, text in store.licences().items():
                draft.add_text(name, text)
            recipe = asdict(store.manifest)
            recipe["options"]["alignment"] = alignment
            write_card(draft, {"data": shards}, recipe, store.stats)
            draft.folder.replace(output)
    except OSError as error:
        raise StoreError(f"Cannot write {output}: {error}.") from error
    return output


def _dense_table(rows: Sequence[dict[str, Any]]) -> pa.Table:
    columns: dict[str, Any] = {name: [row[name] for row in rows] for name in _SCHEMA.names}
    offsets = list_array(columns["input_ids"]).offsets
    vectors = np.concatenate(columns["semantic_embeddings"])
    steps = np.arange(0, vectors.size + 1, vectors.shape[1], dtype=np.int32)
    per_token = pa.ListArray.from_arrays(steps, vectors.reshape(-1))
    columns["semantic_embeddings"] = pa.ListArray.from_arrays(offsets, per_token)
    for name in ("input_ids", "semantic_positions", "attention_mask"):
        columns[name] = list_array(columns[name]).cast(_SCHEMA.field(name).type)
    return pa.table(columns, schema=_SCHEMA)
