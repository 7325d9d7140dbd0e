"""What is said of a callee and of its keywords is true of the call at hand."""

import pytest
from helpers import write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.analysis.worker import ResolverState
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS
from pytorch_semantic_dataset.python.causal.tasks import CausalTask
from pytorch_semantic_dataset.python.syntax.definitions import definition_at
from pytorch_semantic_dataset.python.syntax.parsed_file import ParsedFile
from pytorch_semantic_dataset.sources.tree import open_source
from pytorch_semantic_dataset.symbols.cursor_context import CursorContexts

GRID = """\
from typing import Literal, overload

class Kind: ...
class Place: ...

class Grid:
    @overload
    def __init__(self, *, fill: None = None) -> None: ...
    @overload
    def __init__(self, size: int, *, fill: float) -> None: ...
    @overload
    def size(self, axis: None = None) -> list[int]: ...
    @overload
    def size(self, axis: int) -> int: ...
    @overload
    def view(self, kind: Kind) -> Grid: ...
    @overload
    def view(self, *sizes: int) -> Grid: ...
    @overload
    def to(self, kind: Kind) -> Grid: ...
    @overload
    def to(self, place: Place) -> Grid: ...
    @overload
    @staticmethod
    def load(raw: Literal[True]) -> bytes: ...
    @overload
    @staticmethod
    def load(raw: Literal[False]) -> str: ...
"""
NETWORK = """\
def connect(host, retries=3, **options):
    return options

class Field:
    "A field of a form."
    def __init__(self, **flags: bool): ...

class Title(Field): ...
"""
CODE = """\
import os
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, TypedDict, overload
from typing_extensions import Doc
from grid import Grid, Place
from network import Title, connect

grid = Grid(3, fill=1.5)
grid.size()
grid.size(0)
Grid.size(grid, 1)
grid.view(-1)
grid.view(2, 3)
grid.load(False)
grid.to(Place())
measure = grid.size
os.environ.get("HOME", "/")
open("notes.txt", "rb")
sorted(["b", "aa"], key=len)
os.path.join("data", "input.txt")

def unknown(where, rest):
    grid.to(where)
    grid.size(*rest)

def inferred(batch, place, lost):
    batch.size(2)
    batch.to(place)
    batch.to(lost)

inferred(grid, Place(), eval("1"))

@overload
def twice(value: int) -> int: ...
@overload
def twice(value: str, gap: str = "") -> str: ...
def twice(value, gap=None):
    "Double a value."
    return value * 2

twice("a", gap=" ")

dict(width=3)
Title(required=True)

def send(body: Annotated[Any, Doc("What to send. It may be long.")] = None) -> None: ...
send(body=b"")
connect(host="db", retries=5, timeout=2.5, grid=grid, proxy=None)

@dataclass
class Point:
    x: int
class Pair(NamedTuple):
    left: str
class Row(TypedDict):
    weight: float

Point(x=1), Pair(left=""), Row(weight=1.0)

class Layer:
    def __call__(self, value: int) -> int: ...

class Dense(Layer): ...

class Net:
    def __init__(self, inner):
        self.inner = inner

    def run(self):
        return self.inner(1)

def generate(model, steps: int):
    state = None
    for _ in range(steps):
        _, later = model(state=state)
        if steps:
            state = later
    maker = Dense if steps else Layer
    return maker()

def build(kind):
    return kind()

build(Dense), build(Title)

class Switch:
    @overload
    def __call__(self, value: int) -> int: ...
    @overload
    def __call__(self, value: str) -> str: ...

def apply(net, step):
    return step(net.inner(2)), step(3)

apply(Net(Dense()), Switch() if grid else Dense())
"""


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    files = {"grid.pyi": GRID, "network.py": NETWORK, "use.py": CODE}
    return write_tree(tmp_path_factory.mktemp("calls"), files)


@pytest.fixture(scope="module")
def records(source):
    return {
        analyzer: list(psd.analyze(source, analyzer=analyzer, include="use.py", workers=1))
        for analyzer in ANALYZERS
    }


def at(records, code, name):
    """Return the last record of a name, in the only line that holds some code."""
    (line,) = [number for number, text in enumerate(CODE.split("\n"), 1) if code in text]
    return [one for one in records if (one["line"], one["name"]) == (line, name)][-1]


@pytest.mark.parametrize("analyzer", ANALYZERS)
@pytest.mark.parametrize(
    ("code", "name", "expected"),
    [
        ("grid.size()", "size", "(self, axis: None = None) -> list[int]"),
        ("grid.size(0)", "size", "(self, axis: int) -> int"),
        ("Grid.size(grid, 1)", "size", "(self, axis: int) -> int"),
        ("view(-1)", "view", "(self, *sizes: int) -> Grid"),
        ("view(2, 3)", "view", "(self, *sizes: int) -> Grid"),
        ("load(False)", "load", "(raw: Literal[False]) -> str"),
        ('twice("a"', "twice", '(value: str, gap: str = "") -> str'),
        ('twice("a"', "gap", "str"),
        ("fill=1.5", "fill", "float"),
        # Here the overload cannot be known.
        ("grid.to(where)", "to", "(self, ...) -> Grid"),
        ("*rest", "size", "(self, axis: int | None = ...) -> list[int] | int"),
        ("measure =", "size", "(self, axis: int | None = ...) -> list[int] | int"),
        ("def twice(value,", "twice", "(value, gap=None)"),
    ],
)
def test_a_call_shows_the_overload_that_it_takes(records, analyzer, code, name, expected):
    assert at(records[analyzer], code, name)["type"] == expected


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_so_do_calls_of_the_standard_library(records, analyzer):
    found = records[analyzer]
    assert "default: AnyStr" in at(found, "HOME", "get")["type"]
    assert at(found, '"rb"', "open")["type"].endswith("-> BufferedReader")
    assert "SupportsRichComparison" in at(found, "key=len", "key")["type"]
    assert at(found, "input.txt", "join")["type"].startswith("(a: StrPath")


def test_an_overloaded_function_keeps_one_place_and_its_docstring(records):
    called = at(records["auto"], 'twice("a"', "twice")
    assert called["defined_line"] == at(records["auto"], "def twice(value,", "twice")["line"]
    assert called["docstring"] == "Double a value."


@pytest.mark.parametrize("analyzer", ["ty", "auto"])
def test_a_checker_chooses_by_the_types_of_the_arguments(records, analyzer):
    found = records[analyzer]
    assert at(found, "to(Place())", "to")["type"] == "(self, place: Place) -> Grid"
    assert at(found, "measure =", "measure")["type"] == "(...) -> int | list[int]"


def test_inferred_types_choose_too_but_unknown_ones_do_not(records):
    found = records["auto"]
    assert at(found, "batch.size(2)", "size")["type"] == "(self, axis: int) -> int"
    assert at(found, "batch.to(place)", "to")["type"] == "(self, place: Place) -> Grid"
    assert at(found, "batch.to(lost)", "to")["type"] == "(self, ...) -> Grid"


@pytest.mark.parametrize("analyzer", ANALYZERS)
@pytest.mark.parametrize(
    ("name", "definition", "type_name"),
    [
        ("width", "**kwargs: _VT", "int"),
        ("required", "**flags: bool", "bool"),
        ("timeout", "**options", "float"),
        ("proxy", "**options", None),
        ("host", "host", "str"),
        ("retries", "retries=3", "int"),
    ],
)
def test_a_keyword_is_described_by_its_parameter(records, analyzer, name, definition, type_name):
    record = at(records[analyzer], f"{name}=", name)
    assert (record["kind"], record["docstring"]) == ("parameter", None)
    assert (record["definition"], record["type"]) == (definition, type_name)


@pytest.mark.parametrize("analyzer", ["ty", "auto"])
def test_a_keyword_has_the_type_of_its_field(records, analyzer):
    found = [at(records[analyzer], "Point(x=1)", name) for name in ("x", "left", "weight")]
    assert [record["type"] for record in found] == ["int", "str", "float"]


def test_documentation_in_an_annotation_is_the_keywords_docstring(records):
    function, keyword = (at(records["ty"], "send(body=", name) for name in ("send", "body"))
    assert function["type"] == "(body: Any = None) -> None"
    assert (keyword["definition"], keyword["docstring"]) == ("body: Any = None", "What to send.")
    assert keyword["type"] == "bytes"


def test_a_keyword_has_the_type_that_is_inferred_in_another_file(tmp_path):
    files = {"a.py": "def f(size, **more): ...\nf(1)\n", "b.py": "import a\na.f(size='', g=[a])\n"}
    records = psd.analyze(write_tree(tmp_path, files), analyzer="auto", include="b.py", workers=1)
    types = {record["name"]: record["type"] for record in records}
    assert (types["size"], types["g"]) == ("int | str", "list[module]")


def test_a_called_instance_keeps_its_own_class(records):
    assert at(records["auto"], "self.inner(1)", "inner")["type"] == "Dense"
    assert at(records["auto"], "step(3)", "step")["type"] == "Dense | Switch"
    inner = at(records["auto"], "net.inner(2)", "inner")
    assert (inner["type"], inner["definition"]) == ("Dense", "self.inner = inner")


def test_a_value_is_not_taken_for_one_of_those_that_it_may_be(records):
    assert at(records["auto"], "model(state=state)", "state")["type"] == "Unknown | None"
    assert at(records["auto"], "return maker()", "maker")["type"] == "Type[Dense] | Type[Layer]"
    assert at(records["auto"], "return kind()", "kind")["type"] == "Type[Dense | Title]"


def test_the_arguments_after_a_cursor_choose_no_overload(source, tmp_path):
    state = ResolverState("ty", open_source(str(source)).layout, tmp_path)
    cursor = CODE.index("grid.size(0)") + len("grid.size")
    in_call = CODE.index("grid.view(-1)") + len("grid.view(")
    found = CursorContexts.from_bytes(state.run(CausalTask("use.py", (cursor, in_call))))
    state.close()
    assert found.distinct[0].type == "(self, axis: int | None = ...) -> list[int] | int"
    assert found.distinct[1].parameters == "kind, *sizes"


def test_a_string_defines_the_attribute_that_its_call_makes():
    call = 'parser.add_argument("-r", "--step-size", help="How far. " "Or near.")'
    file = ParsedFile(f'made = {call}\nself.register_buffer("mask", ones)\n')
    step, mask = definition_at(file, 1, 33), definition_at(file, 2, 21)
    assert (step.name, step.kind, step.text) == ("step_size", "attribute", call)
    assert step.docstring == "How far."
    assert (mask.text, mask.docstring) == ('self.register_buffer("mask", ones)', None)


def test_so_does_a_key_or_a_keyword():
    file = ParsedFile('parts = Parts({"head": Head()}, tail=Tail(2))\n')
    found = [definition_at(file, 1, column) for column in (15, 32)]
    assert [(one.name, one.kind, one.text) for one in found] == [
        ("head", "attribute", '"head": Head()'),
        ("tail", "attribute", "tail=Tail(2)"),
    ]
