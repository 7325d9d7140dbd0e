"""What the span stream says of each identifier, with every analyzer."""

import shutil

import pytest
from helpers import CORE, DATA, analyse_snippet, last_named, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS
from pytorch_semantic_dataset.python.syntax.type_names import normalise_type

SNIPPET = '''\
import math
import numpy as np
from typing import Optional
from missing import thing

LIMIT = 3  # The most that fits.
# How names are kept.
names: dict[str, int] = {}  # type: ignore


class Box:
    """Holds    things.

    And more."""

    depth: int = 2
    """How deep it is."""

    def __init__(self, items: list[int], label: Optional[str] = None):
        self.items = items

    @property
    def size(self) -> int:
        return len(self.items)

    @size.setter
    def size(self, value): ...


def pack(
    box: Box,  # Where it goes.
    *rest: int,
) -> Box:
    global LIMIT
    LIMIT = 4
    pair = (1, "a")
    table = {"a": 1.5}
    found = [1]
    found = box.size
    print(found, box.items, box.depth, math.sqrt(2), np.zeros, thing, pair, table)
    return pack(box=box)
'''


@pytest.fixture(scope="module", params=list(ANALYZERS))
def analyzer(request):
    return request.param


@pytest.fixture(scope="module")
def records(analyzer, tmp_path_factory):
    return analyse_snippet(tmp_path_factory.mktemp("snippet"), SNIPPET, analyzer)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "Box",
            {"kind": "class", "type": "Type[Box]", "definition": "class Box", "scope": "module"},
        ),
        ("Box", {"docstring": "Holds things."}),
        ("pack", {"kind": "function", "type": "(box: Box, *rest: int) -> Box", "defined_line": 30}),
        (
            "box",
            {
                "kind": "parameter",
                "type": "Box",
                "docstring": "Where it goes.",
                "scope": "function",
            },
        ),
        ("items", {"kind": "attribute", "type": "list[int]", "definition": "self.items = items"}),
        ("label", {"type": "str | None", "definition": "label: Optional[str] = None"}),
        ("size", {"kind": "property", "type": "int", "defined_line": 23}),
        ("depth", {"kind": "attribute", "docstring": "How deep it is.", "scope": "class"}),
        ("names", {"type": "dict[str, int]", "docstring": "How names are kept."}),
        ("LIMIT", {"kind": "variable", "type": "int", "scope": "module"}),
        ("found", {"type": "int", "definition": "found = box.size"}),
        ("pair", {"type": "tuple[int, str]"}),
        ("table", {"type": "dict[str, float]"}),
        ("len", {"kind": "function", "module": "builtins", "scope": "builtin", "defined_in": None}),
        ("math", {"kind": "module", "type": "module", "module": "math", "defined_line": None}),
        ("sqrt", {"kind": "function", "module": "math"}),
        ("np", {"kind": "module", "definition": "import numpy as np", "defined_in": None}),
        ("thing", {"kind": "unknown", "type": None, "module": "missing"}),
        # NumPy is installed here, and must stay out of sight.
        ("zeros", {"description": "name: zeros. kind: attribute. type: unknown."}),
    ],
)
def test_all_analyzers_give_the_same_record(records, name, expected):
    record = last_named(records, name)
    assert {key: record[key] for key in expected} == expected


def test_definitions_have_kinds_of_their_own(records):
    kinds = {record["name"]: record["kind"] for record in reversed(records)}
    assert kinds["Box"] == "class_def"
    assert kinds["pack"] == kinds["size"] == "function_def"


def test_the_awkward_tree(analyzer, tmp_path, monkeypatch, caplog):
    source = shutil.copytree(DATA / "awkward-tree", tmp_path / "tree")
    monkeypatch.chdir(tmp_path)
    records = list(psd.analyze(source, analyzer=analyzer))

    starts = [record for record in records if record["name"] == "start"]
    skipped = {"__init__.py", "bad_utf8.py", "not_text.py"}
    expected = {
        f"garage/{path.name}" for path in source.glob("garage/*") if path.name not in skipped
    }
    assert {record["file_path"] for record in starts} == expected
    assert {(r["defined_in"], r["defined_line"]) for r in starts} == {("garage/core.py", 7)}
    assert {r["description"] for r in starts if r["file_path"] != "garage/core.py"} == {
        "name: start. kind: method. type: (self, speed: int = 1) -> bool. "
        "definition: def start(self, speed: int = 1) -> bool. description: Spin the motor up. "
        "module: garage.core. scope: class."
    }
    wide = last_named([r for r in starts if "wide" in r["file_path"]], "start")
    assert (wide["line"], wide["column"]) == (4, 23)
    assert "'garage/bad_utf8.py': line 4 is not valid utf-8" in caplog.text
    assert "'garage/not_text.py': it holds null bytes" in caplog.text
    assert not list(tmp_path.rglob("THIS_FILE_WAS_EXECUTED"))


def test_nothing_in_the_source_is_run_or_obeyed(analyzer, tmp_path, monkeypatch):
    trap = f"open({str(tmp_path / 'ran')!r}, 'w')\n"
    elsewhere = write_tree(tmp_path / "elsewhere", {"extra.py": "value = 1\n"})
    files = dict.fromkeys(
        ["gi.py", "jedi.py", "orjson.py", "sitecustomize.py", "conftest.py"], trap
    )
    files["ty.toml"] = f"[environment]\nextra-paths = [{str(elsewhere)!r}]\n"
    files["use.py"] = "import gi, extra\ngi.x\nextra.value\n"
    source = write_tree(tmp_path / "source", files)
    monkeypatch.chdir(source)
    monkeypatch.syspath_prepend("")
    monkeypatch.setenv("TY_CONFIG_FILE", str(source / "ty.toml"))
    monkeypatch.setenv("PYTHONPATH", str(elsewhere))
    assert last_named(psd.analyze(".", analyzer=analyzer), "value")["definition"] is None
    assert not (tmp_path / "ran").exists()


def test_an_imported_file_keeps_its_encoding(analyzer, tmp_path):
    files = {"old.py": "# coding: latin-1\né = 'é'; café = 1\n".encode("latin-1")}
    write_tree(tmp_path, files | {"use.py": "import old\nold.café\n"})
    record = last_named(psd.analyze(tmp_path, analyzer=analyzer), "café")
    assert (record["file_path"], record["definition"]) == ("use.py", "café = 1")


def test_an_edit_reaches_the_files_that_import_it(analyzer, tmp_path):
    write_tree(
        tmp_path, {"core.py": CORE, "use.py": "from core import Engine\nok = Engine().start()\n"}
    )
    assert last_named(psd.analyze(tmp_path, analyzer=analyzer), "ok")["type"] == "bool"
    write_tree(
        tmp_path, {"core.py": CORE.replace("-> bool", "-> list").replace("speed > 0", "list(self)")}
    )
    assert last_named(psd.analyze(tmp_path, analyzer=analyzer), "ok")["type"] == "list"


def test_submodules_resolve_whoever_imported_them(analyzer, tmp_path):
    files = {
        "top/__init__.py": "",
        "top/a.py": "",
        "top/b/__init__.py": "",
        "top/b/c.py": "def f(): ...",
    }
    write_tree(tmp_path, files | {"use.py": "import top.a\ntop.b.c.f()\n"})
    records = psd.analyze(tmp_path, analyzer=analyzer, include="use.py")
    assert [record["defined_in"] for record in records][2:] == [
        "top/__init__.py", "top/b/__init__.py", "top/b/c.py", "top/b/c.py",
    ]  # fmt: skip


def test_a_name_refers_to_its_latest_binding(tmp_path):
    code = "f = None\ndef f(): ...\nf = wrap(\n    f)\nf\n"
    lines = [r["defined_line"] for r in analyse_snippet(tmp_path, code, "ty") if r["name"] == "f"]
    assert lines == [1, 2, 3, 2, 3]


def test_bindings_that_cannot_be_meant_are_passed_over(analyzer, tmp_path):
    code = """\
        try:
            from math import sqrt
        except ImportError:
            sqrt = None
        sqrt(1)
        input = input()
        "a", {[]: 1}
        def f(t):
            if t:
                t = "a"
            else:
                print(t)
        """
    records = analyse_snippet(tmp_path, code, analyzer)
    assert last_named(records, "sqrt")["module"] == "math"
    assert last_named(records, "input")["defined_line"] is None
    assert last_named(records, "t")["kind"] == "parameter"


def test_a_global_statement_defines_nothing(analyzer, tmp_path):
    code = "count = 0\ndef f():\n    global count\n    print(count)\n"
    records = analyse_snippet(tmp_path, code, analyzer)
    assert last_named(records, "count")["definition"] == "count = 0"


def test_description_fields_leave_parts_out(garage):
    records = psd.analyze(garage, analyzer="ty", description_fields=["name", "module"])
    assert last_named(records, "start")["description"] == "name: start. module: garage.core."


def test_long_code_is_cut(tmp_path):
    (record,) = analyse_snippet(tmp_path, f"table = {list(range(500))}\n", "ty")
    assert len(record["definition"]) <= 160 and record["definition"].endswith("...")


@pytest.mark.parametrize(
    ("raw", "normal"),
    [
        ("Unknown", None),
        ("Unknown & ~None", None),
        ("None | str | Literal[1, 2]", "int | str | None"),
        ('Optional[List["a.Box"]]', "list[Box] | None"),
        ("Union[str, Dict[str, Union[str, int]]]", "dict[str, int | str] | str"),
        ('Literal["a|b]", "c", ... omitted 5 literals]', "str | Unknown"),
        ("Literal[Colour.RED] (Final)", "Colour"),
        ("int | str | ... omitted 3 union elements", "Union"),
        ("(Box & ~AlwaysFalsy) | float*", "Box | float"),
        ("T@first (invariant)", "T"),
        ("<class 'list[int]'>", "Type[list[int]]"),
        ("<module 'os'>", "module"),
        ("a.Box @ /home/me/a.py:3:7", "Box"),
        ("Callable[[int], str]", "(int) -> str"),
        ("((int, /) -> str) | None", "((int) -> str) | None"),
        ("(...) -> Unknown", "Callable"),
        ('Unknown | Literal["x"] | None', "str | Unknown | None"),
        (
            "builtins.tuple[a.Box, *builtins.tuple[builtins.int, ...]]",
            "tuple[Box, *tuple[int, ...]]",
        ),
        ("[T: (builtins.str, builtins.bytes)](a: T, b: Unknown) -> T", "(a: T, b) -> T"),
        (
            "bound method Box.put(\n    a: int = 1,\n    b=2\n) -> None | int",
            "(a: int = 1, b=2) -> int | None",
        ),
        ("list[" * 500 + "]" * 500, "list[" * 12 + "list" + "]" * 12),
    ],
    ids=lambda value: str(value)[:30],
)
def test_types_are_normalised(raw, normal):
    assert normalise_type(raw) == normal


def test_an_inference_that_runs_in_a_circle_does_not_depend_on_the_files_before(tmp_path):
    user = "from pipe import Pipe\n\ndef use(pipe: Pipe):\n    return pipe.feed\n"
    pipe = """
        import typing

        class Feed:
            def __iter__(self) -> typing.Iterator[bytes]: ...

        class Replay(Feed):
            def __init__(self, data: bytes) -> None: ...

        class Pipe:
            def __init__(self, feed: Feed) -> None:
                self.feed = feed

            def drain(self) -> None:
                if not hasattr(self, "data"):
                    self.data = b"".join(self.feed)
                    self.feed = Replay(self.data)

            def drain_slowly(self) -> None:
                if not hasattr(self, "data"):
                    self.data = b"".join([part for part in self.feed])
                    self.feed = Replay(self.data)
    """
    answers = []
    # The first is analysed before pipe.py, and the second after it.
    for name in ("a_user.py", "z_user.py"):
        source = write_tree(tmp_path / name[0], {name: user, "pipe.py": pipe})
        records = psd.analyze(source, analyzer="ty", workers=1)
        answers.append([record for record in records if record["file_path"] == "pipe.py"])
    assert answers[0] == answers[1]
