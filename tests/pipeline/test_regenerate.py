"""`verify --regenerate` trusts no cached result, and says where a store first differs."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import msgspec
import numpy as np
import pyarrow as pa
import pytest
from helpers import CORE, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.cache.disk_cache import DiskCache
from pytorch_semantic_dataset.cache.folder import cache_threads, private_cache
from pytorch_semantic_dataset.embedding.encoder import VECTORS
from pytorch_semantic_dataset.errors import SemanticDatasetError, StoreError
from pytorch_semantic_dataset.pipeline.compare import differences
from pytorch_semantic_dataset.python.packages.index import WHEELS
from pytorch_semantic_dataset.sources.copies.copying import TREES
from pytorch_semantic_dataset.symbols.symbol import FileAnalysis


@pytest.fixture
def small(options, tmp_path):
    source = write_tree(tmp_path / "source", {"core.py": CORE})
    return options | {"source": source, "test_size": 0, "workers": 1}


def poison(file, change):
    """Replace each value of a table of the cache, with a checksum that fits."""
    with closing(sqlite3.connect(file)) as database:
        keys = [key for (key,) in database.execute("SELECT key FROM entries")]
    table = DiskCache(file)
    table.put({key: change(value) for key, value in table.get(keys).items()})


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_a_poisoned_analysis_is_caught(small, tmp_path, cold_cache, cli):
    def with_wrong_type(value):
        result, cited = msgspec.msgpack.decode(value)
        analysis = FileAnalysis.from_bytes(result)
        infos = [
            info._replace(type="\x1b[2Jstr") if info.name == "speed" else info
            for info in analysis.symbol_infos
        ]
        return msgspec.msgpack.encode([replace(analysis, symbol_infos=infos).to_bytes(), cited])

    small |= {"embedding_model": None}
    psd.build(tmp_path / "store", **small)
    (file,) = cold_cache.glob("analysis/ty-*.sqlite")
    poison(file, with_wrong_type)
    store = psd.build(tmp_path / "store", **small)
    row = store.table("symbols")["name"].to_pylist().index("speed")

    quick = cli("verify", store.path, "--regenerate", "--use-cache").out
    assert quick.endswith("is whole, and equal to a build from the cache.\n")
    before = contents(cold_cache)
    with pytest.raises(StoreError) as error:
        psd.verify(store, regenerate=True)
    assert contents(cold_cache) == before
    assert (
        f"- the table symbols differs from a fresh build's, first in row {row} "
        "('core.py', line 10, column 20), in the column type:\n"
        "    stored: '\\x1b[2Jstr'\n"
        "    fresh:  'int'"
    ) in str(error.value)
    assert "\x1b" not in str(error.value)


def test_a_poisoned_vector_is_caught(small, tmp_path, cold_cache):
    psd.build(tmp_path / "store", **small)
    (file,) = cold_cache.glob(f"vectors/{'[0-9a-f]' * 32}.sqlite")
    poison(file, lambda value: (-np.frombuffer(value, np.float32)).tobytes())
    store = psd.build(tmp_path / "store", **small)
    with pytest.raises(StoreError, match=r"first at id 1, whose cosine is -(0\.99|1\.00)") as error:
        psd.verify(store, regenerate=True)
    assert repr(store.table("descriptions")["description"][0].as_py()) in str(error.value)
    assert "the table" not in str(error.value)


def test_no_stage_opens_the_users_cache(small, tmp_path, cold_cache):
    """Hints, signatures and copies of sources are results too. To open a table is to make its file."""
    files = {f"m{n}.py": f"def f{n}(x): return x\n\nf{n}({n})\n" for n in range(6)}
    other = write_tree(tmp_path / "other", files)
    changes = {"analyzer": "auto", "alignment": "causal", "test_size": 0.5, "max_similarity": 0.8}
    store = psd.build(tmp_path / "store", **small | changes | {"source": other})
    assert {"analysis", "signatures", "trees", "vectors"} <= {p.name for p in cold_cache.iterdir()}
    shutil.rmtree(cold_cache)
    psd.verify(store, regenerate=True)
    assert not cold_cache.exists()


def test_a_private_cache_shares_downloads_and_leaves_other_threads_alone(tmp_path, cold_cache):
    private = tmp_path / "private"
    with private_cache(private), cache_threads(1) as ours, ThreadPoolExecutor(1) as theirs:
        assert ours.submit(TREES.folder).result() == private / "trees"
        assert theirs.submit(TREES.folder).result() == cold_cache / "trees"
        assert WHEELS.folder("six-1.0") == cold_cache / "wheels/six-1.0"
        (private / "vectors").touch()
        with pytest.raises(SemanticDatasetError, match="name another folder in TMPDIR"):
            VECTORS.folder()
    assert TREES.folder() == cold_cache / "trees"


def test_the_cache_flag_needs_regenerate(store, cli):
    assert "Add --regenerate" in cli("verify", store.path, "--use-cache", code=2).err


def changed(store, table, change):
    """Return the store as it would read with other rows in one table, in row groups of three."""
    original = store.table(table)
    rows = original.to_pylist()
    change(rows)
    groups = [
        pa.Table.from_pylist(rows[n : n + 3], original.schema) for n in range(0, len(rows), 3)
    ]
    other = psd.Store(store.path)
    other.row_groups = lambda name: iter(groups) if name == table else store.row_groups(name)
    return other


def test_the_first_difference_is_placed_in_any_kind_of_value(causal_store):
    store = causal_store
    assert differences(store, changed(store, "symbols", lambda rows: None)) == []

    def other_ids(rows):
        rows[4]["input_ids"][2] = rows[5]["input_ids"][0] = -1

    row = store.table("data").to_pylist()[4]
    (found,) = differences(store, changed(store, "data", other_ids))
    assert f"row 4 ({row['file_path']!r}, {row['chunk_info']}), in the column input_ids" in found
    assert f"from item 2 (character {row['token_starts'][2]} of the file)" in found
    assert f"stored: ...[{row['input_ids'][2]}, " in found and "fresh:  ...[-1, " in found

    def other_text(rows):
        rows[0]["text"] = rows[0]["text"].replace("speed > 0", "speed < 0")

    (found,) = differences(store, changed(store, "files", other_text))
    assert "row 0 ('garage/core.py'), in the column text, on line 12" in found
    assert "speed > 0" in found and "speed < 0" in found and "parts of a car" not in found

    (found,) = differences(
        store, changed(store, "outlooks", lambda rows: rows[7].update(name=None))
    )
    assert "after token " in found and found.endswith("fresh:  None")

    shorter, count = changed(store, "descriptions", list.pop), store.stats["descriptions"]
    end = f"first in row {count - 1} (id {count}), which only"
    assert differences(store, shorter)[0].endswith(f"{end} the store has")
    assert differences(shorter, store)[0].endswith(f"{end} the fresh build has")


def test_a_vector_that_is_no_number_differs(store):
    other = psd.Store(store.path)
    other.vectors.lookup = lambda ids: np.where(
        ids[:, None] == 5, np.nan, store.vectors.lookup(ids)
    )
    assert "first at id 5, whose cosine is nan" in differences(other, store)[0]


def test_the_likely_causes_follow_a_difference(store):
    other = psd.Store(store.path)
    other.manifest = replace(
        store.manifest,
        tools=store.manifest.tools | {"ty": "0.1"},
        origin={"commit": "abc", "repository": None, "modified": True},
        vectors=store.manifest.vectors | {"precision": "float8"},
        stats=store.stats | {"cut_short": ["slow.py"]},
    )
    assert differences(other, store) == []
    other.row_groups = changed(store, "files", list.pop).row_groups
    _, tool, precision, commit, cut_short = differences(other, store)
    assert tool.startswith("ty was 0.1 and is now ") and "computed in float8 and" in precision
    assert "was at commit abc with changes and" in commit and "'slow.py' was cut" in cut_short
