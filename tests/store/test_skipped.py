"""A store says which files gave no rows, and a rebuild does not lose those that it cannot read."""

from collections import Counter

import pytest
from helpers import CORE, GARAGE, workshop, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import SourceError


def test_each_file_without_rows_is_recorded(options, tmp_path):
    extra = {
        "garage/twin.py": CORE, "garage/core.pyi": "x: int\n", "garage/bad.py": b"caf\xe9 = 1\n",
        "garage/huge.py": "x = 1\n" * 500, "setup.py": "name = 1\n", ".tox/tool.py": "y = 1\n",
    }  # fmt: skip
    source = write_tree(tmp_path / "project", GARAGE | extra)
    changes = {"source": source, "exclude": "setup.py", "min_bytes": 0, "max_bytes": 2000}
    store = psd.build(tmp_path / "store", **options | changes)
    rows = store.table("skipped").to_pylist()
    assert [tuple(filter(None, row.values())) for row in rows] == [
        ("project", ".tox", "hidden folder or virtual environment"),
        ("project", "garage/__init__.py", "empty"),
        ("project", "garage/bad.py", "undecodable"),
        ("project", "garage/core.pyi", "stub"),
        ("project", "garage/huge.py", "too large"),
        ("project", "garage/twin.py", "copy of another file", "project", "garage/core.py"),
        ("project", "setup.py", "not included"),
    ]
    embedded = psd.embed(store.path, options["embedding_model"], description_fields="name")
    assert embedded.table("skipped") == store.table("skipped")


def test_under_a_row_cap_every_file_has_rows_or_a_reason(options, tmp_path):
    store = psd.build(tmp_path, **options | {"max_sequences": 5})
    skipped = store.table("skipped").to_pydict()
    with_rows = set(store.table("data")["file_path"].to_pylist())
    assert sorted([*with_rows, *skipped["file_path"]]) == sorted(GARAGE.keys() - {"LICENSE"})
    assert store.stats["skipped"] == Counter(skipped["reason"])
    assert store.stats["skipped"]["not drawn under max_sequences"] == 9 - len(with_rows) > 0


@pytest.mark.parametrize("unreadable", ["drill", "drill/shop", "drill/shop/job1.py"])
def test_a_rebuild_stops_before_it_loses_what_has_become_unreadable(
    options, tmp_path, ordinary_user, unreadable
):
    sources = [write_tree(tmp_path / name, workshop(name)) for name in ("saw", "drill")]
    options = options | {"source": sources, "embedding_model": None}
    old = psd.build(tmp_path / "store", **options)
    (tmp_path / unreadable).chmod(0)
    with pytest.raises(SourceError, match=r"(?s)would lose.*left as it is") as error:
        psd.build(tmp_path / "store", **options)
    (tmp_path / unreadable).chmod(0o700)
    assert unreadable in str(error.value)
    assert psd.Store(tmp_path / "store").manifest == old.manifest
