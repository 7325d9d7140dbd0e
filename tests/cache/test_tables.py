"""A table gives back what it was given, and survives damage and other writers."""

import errno
import fcntl
import sqlite3
import threading
from contextlib import closing
from typing import NamedTuple

import pytest

from pytorch_semantic_dataset.cache import disk_cache, tables
from pytorch_semantic_dataset.cache.disk_cache import DiskCache
from pytorch_semantic_dataset.cache.scratch import SCRATCH
from pytorch_semantic_dataset.cache.tables import Table, kept_elsewhere
from pytorch_semantic_dataset.errors import SemanticDatasetError


class Word(NamedTuple):
    text: str
    places: frozenset[tuple[int, int]] = frozenset()


@pytest.fixture
def declare(cold_cache, monkeypatch):
    monkeypatch.setattr(tables, "TABLES", [])
    return lambda value_type, **key: Table(SCRATCH, "words", value_type, **{"code": ()} | key)


@pytest.mark.parametrize(
    ("value_type", "value"),
    [
        (bytes, b"\xff"),
        (str, ""),
        (int | None, None),
        (list[Word], [Word("é", frozenset([(1, 2)]))]),
    ],
)
def test_a_value_comes_back_with_its_types(declare, value_type, value):
    table = declare(value_type)
    assert table.open().cached("key", lambda: value) is value
    assert repr(table.open().cached("key", pytest.fail)) == repr(value)


def test_only_what_is_missing_is_computed(declare):
    table = declare(int).open()
    table.put({"b": 0})
    lengths = table.cached_many({"a": "one", "b": "two", "c": "three"}, lambda all_: map(len, all_))
    assert lengths == table.get_many("abcd") == {"a": 3, "b": 0, "c": 5}


def test_a_name_that_is_not_utf_8_is_given_but_not_kept(declare):
    table = declare(Word).open()
    assert table.cached("key", lambda: Word("\udcff")) == Word("\udcff")
    assert table.get("key") is None


def test_other_code_or_another_library_starts_an_empty_table(declare, monkeypatch):
    key = {"code": ["digests"], "libraries": ["msgspec"]}
    declare(int, **key).open().put({"key": 1})
    assert declare(int, **key).open().get("key") == 1
    assert declare(int, **key | {"code": ["errors"]}).open().get("key") is None
    monkeypatch.setattr(tables, "installed_version", lambda name: "99")
    assert declare(int, **key).open().get("key") is None


def test_a_fault_is_raised_unless_the_table_only_saves_time(declare, cold_cache):
    cold_cache.touch()
    table, faults = declare(int), []
    with pytest.raises(SemanticDatasetError, match="Cannot use the cache"):
        table.open().get("key")
    assert table.open(on_fault=faults.append).cached("key", lambda: 1) == 1
    assert "Cannot use the cache" in str(faults[0])


def test_a_kind_can_be_kept_elsewhere(declare, tmp_path, cold_cache):
    table = declare(int)
    with kept_elsewhere(SCRATCH, lambda path: DiskCache(tmp_path / "other" / path)):
        opened = table.open()
    opened.put({"key": 1})
    assert DiskCache(tmp_path / "other/scratch/words.sqlite").get([b"key"]) == {b"key": b"1"}
    assert table.open().get("key") is None


def test_a_cache_folder_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(SemanticDatasetError, match=r"Cannot use the cache at .*taken"):
        DiskCache(tmp_path / "taken/cache.sqlite").get([b"key"])


def test_a_cache_without_locks_is_refused_at_once(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "lockf", refuse)
    with pytest.raises(SemanticDatasetError, match=r"No locks.*local disk in SEMANTIC_DATASET"):
        DiskCache(tmp_path / "cache.sqlite").get([b"key"])


def test_a_cache_that_stays_locked_is_named_and_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(disk_cache, "_WAIT_FOR_LOCK_SECONDS", 0)
    table = DiskCache(tmp_path / "cache.sqlite")
    table.put({b"key": b"value"})
    with closing(sqlite3.connect(tmp_path / "cache.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        with pytest.raises(SemanticDatasetError, match=r"Cannot lock.*local disk"):
            table.get([b"key"])
    assert table.get([b"key"]) == {b"key": b"value"}


def test_damaged_cache_entries_and_files_read_as_missing(tmp_path):
    path = tmp_path / "cache.sqlite"
    table = DiskCache(path)
    table.put({b"one": b"first value", b"two": b"second value"})
    path.write_bytes(path.read_bytes().replace(b"first", b"worst"))
    assert table.get([b"one", b"two"]) == {b"two": b"second value"}
    path.write_bytes(b"not a database" * 99)
    assert table.get([b"two"]) == {}
    table.put({b"two": b"again"})
    assert table.get([b"two"]) == {b"two": b"again"}


def test_writers_share_a_cache(tmp_path):
    keys = [b"%d" % n for n in range(200)]

    def write(own):
        for key in own:
            DiskCache(tmp_path / "cache.sqlite").put({key: key})

    threads = [threading.Thread(target=write, args=[keys[n::4]]) for n in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert DiskCache(tmp_path / "cache.sqlite").get(keys) == {key: key for key in keys}
