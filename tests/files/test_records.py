"""The record reader: formats, compressions, folders, URLs, limits and errors."""

import gzip
import json
import random
import shutil
import threading
import tracemalloc
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import fsspec
import pytest
from data_files import COMPRESSIONS, arrow, feather, json_lines, parquet
from helpers import write_tree

from pytorch_semantic_dataset.errors import SourceError
from pytorch_semantic_dataset.files.records import json_records, read_records

ROWS = [{"name": f"café {n}", "text": 'print("[{,\\")\n' * n, "size": n} for n in range(5)]
LINES = json_lines(ROWS).encode()
FORMATS = {
    "lines.jsonl": LINES,
    "lines.json": LINES,
    "array.json": json.dumps(ROWS, indent=1).encode(),
    "a.parquet": parquet(ROWS),
    "stream.arrow": arrow(ROWS),
    "file.arrow": feather(ROWS),
}


def fields_in(path, **options):
    return [record.fields for record in read_records(str(path), **options)]


def saved(folder, name, content):
    return write_tree(folder, {name: content}) / name


@pytest.mark.parametrize("compression", COMPRESSIONS)
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_is_read_and_is_refused_when_torn(tmp_path, name, compression):
    name, content = name + compression, COMPRESSIONS[compression](FORMATS[name])
    expected = [(f"{name}:{number}", row) for number, row in enumerate(ROWS, 1)]
    for path in (saved(tmp_path, name, content), tmp_path, tmp_path / "*"):
        assert list(read_records(str(path))) == expected
    with pytest.raises(SourceError, match=name):
        fields_in(saved(tmp_path, name, content[:-20]), strict=True)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.NDJSON.GZIP", gzip.compress(LINES[:50]) + gzip.compress(LINES[50:])),
        ("a.jsonl.zstd", COMPRESSIONS[".zst"](LINES[:50]) + COMPRESSIONS[".zst"](LINES[50:])),
        ("joined.jsonl", b"".join(json_lines([row]).encode("utf-8-sig") for row in ROWS)),
        ("windows.jsonl", LINES.decode().replace("\n", "\r\n \r\n").encode("utf-16")),
        ("mac.jsonl", LINES.replace(b"\n", b"\r").strip()),
        ("one line.json", json.dumps(ROWS).encode("utf-8-sig")),
        ("wide.json", ("\r\n" + json.dumps(ROWS)).encode("utf-32")),
        ("jq.json", "\n".join(json.dumps(row, indent=2) for row in ROWS).encode()),
        ("pandas.parquet.gzip", parquet(ROWS)),
        ("why? [1].pq", parquet(ROWS)),
        ("a.feather", feather(ROWS)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_as_people_save_it_gives_the_same_records(tmp_path, name, content):
    assert fields_in(saved(tmp_path, name, content)) == ROWS


@pytest.mark.parametrize("form", ["%s", "[%s]"])
def test_all_that_python_writes_is_read(tmp_path, form):
    text = '{"id": 7, "big": %s, "x": Infinity, "half": "\\ud83d", "raw": "a\tb"}' % ("9" * 5000)
    assert fields_in(saved(tmp_path, "a.json", form % text)) == [
        {"id": 7, "big": float("inf"), "x": float("inf"), "half": "\ud83d", "raw": "a\tb"}
    ]


def test_an_array_gives_what_json_gives_wherever_its_chunks_end(tmp_path, monkeypatch):
    draw = random.Random(0)

    def value(depth):
        text = "".join(draw.choices('\\\\"[]{},é😀 \n', k=draw.randrange(6)))
        if not depth or draw.random() < 0.3:
            return draw.choice([text, text, 1.5, None])
        items = [value(depth - 1) for _ in range(draw.randrange(3))]
        return draw.choice([items, {f"{text}{n}": item for n, item in enumerate(items)}])

    for size in range(1, 100):
        monkeypatch.setattr(json_records, "_CHUNK_CHARACTERS", size)
        items = [{"first": value(3)}, *(value(3) for _ in range(6))]
        text = json.dumps(items, ensure_ascii=False, indent=draw.choice([None, 1]))
        assert fields_in(saved(tmp_path, "a.json", text.encode())) == [
            item if isinstance(item, dict) else None for item in items
        ]


def test_columns_are_chosen_of_tables_while_json_keeps_all_its_keys(tmp_path):
    shown = {}

    def choose(name, columns):
        shown[name] = list(columns)
        return ["size"]

    late = [*ROWS * 4, {"licence": "MIT"}]
    files = {"a.arrow": arrow(ROWS), "b.parquet": parquet(ROWS), "c.jsonl": json_lines(late)}
    sizes = [{"size": n} for n in range(5)]
    assert fields_in(write_tree(tmp_path, files), choose_columns=choose) == [*sizes * 2, *late]
    assert shown == {name: list(ROWS[0]) for name in files}


@pytest.mark.parametrize(
    ("line", "fault"),
    [(b"{oops", "not JSON"), (b"[1]", "not a JSON object"), (b'{"a": "\xe9"}', "not UTF-8"),
     (b'{"a":' * 10**5, "nested too deeply")],
    ids=lambda value: value if isinstance(value, str) else "",
)  # fmt: skip
def test_a_broken_line_is_numbered_and_costs_no_other(tmp_path, line, fault):
    path = saved(tmp_path, "a.jsonl", b"\n" + line + b"\n{}")
    assert list(read_records(str(path))) == [("a.jsonl:2", None), ("a.jsonl:3", {})]
    with pytest.raises(SourceError, match=f"a.jsonl, line 2 is {fault}"):
        fields_in(path, strict=True)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("blob", LINES, r"format of .*blob is not known.*\.jsonl.*Rename"),
        ("a.csv", b"a,b\n", "is not known.*convert"),
        ("a.jsonl", parquet(ROWS), "line 1 is not.*rename it"),
        ("a.jsonl", gzip.compress(LINES), "line 1 is not.*rename it"),
        ("a.jsonl", FORMATS["array.json"], r"holds a JSON document.*Rename it to \.json"),
        ("a.jsonl", json.dumps(ROWS), "holds a JSON document"),
        ("a.json", b"a,b\n1,2\n", "line 1 is not JSON.*rename it"),
        ("a.json", FORMATS["array.json"][:-1], "ends before its brackets are closed"),
        ("a.jsonl.gz", LINES, "Cannot read .*gz as JSON Lines.*gzip.*rename it"),
        ("a.jsonl.zst", gzip.compress(LINES), "Cannot read .*rename it"),
        ("a.parquet", LINES, "Cannot read .* as Parquet.*rename it"),
        ("a.parquet", b"", "0 bytes.*download it again"),
        ("a.arrow", parquet(ROWS), "Cannot read .* as Arrow.*rename it"),
        ("a.arrow", b"", "length 0.*download it again"),
        ("a.arrow", arrow(ROWS).replace("é".encode(), b"\xff\xff"), "Cannot read .*UTF8"),
        ("a.jsonl.gz", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(tmp_path, name, content, message):
    with pytest.raises(SourceError, match=message) as error:
        fields_in(saved(tmp_path, name, content))
    assert name in str(error.value)


@pytest.mark.parametrize(
    ("name", "start", "filling", "place"),
    [
        ("a.jsonl", b'{}\n\n{"a": "', b"x", "line 3"),
        ("a.jsonl.zst", b'{}\n\n{"a": "', b"x", "line 3"),
        ("a.json.gz", b'[{}, {"a": "', b"x", "record 2"),
        ("a.json", b'[{}, {"a": [', b"1,", "record 2"),
    ],
)
def test_a_record_past_the_limit_is_never_held(tmp_path, monkeypatch, name, start, filling, place):
    monkeypatch.setattr(json_records, "MAX_RECORD_BYTES", 2**20)
    monkeypatch.setattr(json_records, "_CHUNK_CHARACTERS", 2**16)
    compress = COMPRESSIONS.get(name[name.rindex(".") :], bytes)
    path = saved(tmp_path, name, compress(start + filling * 2**24))
    fields_in(saved(tmp_path, "imports.json.gz", gzip.compress(LINES)))
    tracemalloc.start()
    try:
        with pytest.raises(SourceError, match=f"{name}, {place} is larger than the limit of 1 MiB"):
            fields_in(path)
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


def test_the_limit_is_for_each_item_and_not_for_the_array(tmp_path, monkeypatch):
    monkeypatch.setattr(json_records, "MAX_RECORD_BYTES", 200)
    assert fields_in(saved(tmp_path, "a.json", json.dumps(ROWS * 20))) == ROWS * 20


def test_a_folder_is_read_whole_and_what_is_left_out_is_named(tmp_path, caplog):
    quiet = ["README.md", "_SUCCESS", "state.json", "._a.jsonl", ".git/x.json", ".gitattributes"]
    named = [".old.jsonl", "_temporary/0.jsonl", "b/notes.csv", "c.jsonl.part"]
    files = dict.fromkeys([*quiet, *named, "_a.jsonl", "b/a.jsonl"], "{}")
    folder = write_tree(tmp_path / "data", files)
    (folder / "linked").symlink_to(write_tree(tmp_path / "other", {"a.arrow": arrow(ROWS[:1])}))
    (folder / "loop").symlink_to(folder)
    places = [record.where for record in read_records(str(folder))]
    assert places == ["_a.jsonl:1", "b/a.jsonl:1", "linked/a.arrow:1"]
    assert caplog.messages == [
        f"Left out of {folder}, as their names are not those of data files: .old.jsonl, "
        "_temporary, b/notes.csv, c.jsonl.part."
    ]


def test_an_empty_file_is_named(tmp_path, caplog):
    assert fields_in(write_tree(tmp_path, {"a.jsonl": LINES, "b.jsonl": ""})) == ROWS
    assert caplog.messages == [f"b.jsonl of {tmp_path} holds no records."]


def test_a_glob_takes_the_folders_that_it_matches(tmp_path):
    write_tree(tmp_path, {"a.parquet/part-0.parquet": parquet(ROWS)})
    assert fields_in(tmp_path / "*.parquet") == fields_in(tmp_path / "**") == ROWS


def test_a_path_without_data_is_refused(tmp_path):
    with pytest.raises(SourceError, match=r"There is no file at .*nowhere"):
        fields_in(tmp_path / "nowhere")
    with pytest.raises(SourceError, match=r"There is no data file in .*, only a\.txt"):
        fields_in(write_tree(tmp_path, {"a.txt": ""}))
    (tmp_path / "gone.jsonl").symlink_to("nowhere")
    with pytest.raises(SourceError, match=r"Cannot read .*gone\.jsonl.*No such file"):
        fields_in(tmp_path)


def test_other_file_systems_give_every_format(tmp_path):
    fsspec.filesystem("memory").pipe({f"{tmp_path}/{name}": FORMATS[name] for name in FORMATS})
    assert fields_in(f"memory://{tmp_path}") == ROWS * len(FORMATS)
    archive = shutil.make_archive(tmp_path / "all", "zip", write_tree(tmp_path / "in", FORMATS))
    assert fields_in(f"zip://*::{archive}") == ROWS * len(FORMATS)


class WithoutRanges(SimpleHTTPRequestHandler):
    """Python's own file server, which answers a request for a range with the whole file."""

    def log_message(self, *_):
        pass


@pytest.fixture
def address(tmp_path):
    handler = partial(WithoutRanges, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_http_needs_no_ranges(tmp_path, address):
    # More than the one block that fsspec gets from such a server.
    large = [{"text": random.Random(n).randbytes(2**20).hex()} for n in range(3)]
    files = {"a.jsonl": json_lines(large), "a.parquet": parquet(large), "a.arrow": feather(large)}
    write_tree(tmp_path, files | {"small.json.zst": COMPRESSIONS[".zst"](FORMATS["array.json"])})
    for name in files:
        assert fields_in(f"{address}/{name}") == large
    assert fields_in(f"{address}/small.json.zst?signature=a/b") == ROWS
    assert fields_in(f"{address}/*.zst") == ROWS
    with pytest.raises(SourceError, match=r"no file at .*b\.jsonl \(404") as error:
        fields_in(f"{address}/b.jsonl?signature=hush")
    assert "hush" not in str(error.value)
