"""A symbol's type uses public names, while its definition stays as it is written."""

from contextlib import closing

import pytest
from helpers import write_tree

from pytorch_semantic_dataset.analysis.worker import ResolverState
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS
from pytorch_semantic_dataset.python.analyzers.resolver import DefinitionLocation
from pytorch_semantic_dataset.python.resolve.annotate import AnnotateTask
from pytorch_semantic_dataset.python.resolve.definition_index import DefinitionIndex
from pytorch_semantic_dataset.python.syntax.parsed_file import ParsedFile
from pytorch_semantic_dataset.sources.tree import open_source
from pytorch_semantic_dataset.symbols.symbol import FileAnalysis

FILES = {
    "kit/__init__.py": "",
    "kit/types.py": """\
        from builtins import int as _int
        from typing import Literal, Optional, ParamSpec, TypeAlias as _TypeAlias, TypeVar
        class Size: ...
        class _Hidden: ...
        T = TypeVar("T")
        _T = TypeVar("_T")
        _P = ParamSpec("_P")
        _size: _TypeAlias = Size | list[_int]
        _maybe = _int | None
        _pair = T | tuple[T, T]
        _pair_of_ints = _pair[int]
        _List = list
        _Secret = _Hidden
        _Tree = list["_Tree"]
        _Long = Literal["the first choice", "the second choice", "the third choice"]
        _made = make()
        _ping = _pong
        _pong = _ping
        """,
    "kit/shapes.py": """\
        from .types import _int, _size
        def resize(size: _size, dim: _int = 0) -> _int: ...
        """,
    "use.py": """\
        from kit.shapes import resize
        resize(size=[1])
        """,
    "circle.py": """\
        from back import fetch
        fetch
        _Key = str
        """,
    "back.py": """\
        from circle import _Key
        def fetch(key: _Key): ...
        """,
}
IMPORTS = """\
import builtins, kit.types
import typing as _typing
from kit.types import T, _T, _P, _int, _size, _maybe, _pair, _pair_of_ints, _List, _Secret, _Tree
from kit.types import _Hidden, _Long, _made, _ping
"""


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    return open_source(str(write_tree(tmp_path_factory.mktemp("spellings"), FILES))).layout


def type_of_f(layout, code):
    """Return the declared type of the name `f` in some code."""
    file, parsed = layout.root / "use.py", ParsedFile(IMPORTS + code)
    index = DefinitionIndex(layout)
    index.open(file, parsed)
    name = next(found for found in parsed.identifiers() if found.name == "f")
    location = DefinitionLocation(file, *name.position, "use")
    return index.choose(name, [location]).definition.declared_type


@pytest.mark.parametrize(
    ("written", "public"),
    [
        ("(a: _int, *, b: builtins.str) -> _size", "(a: int, *, b: str) -> Size | list[int]"),
        ("(_int: _int = _int, é='_int', b: _int=1)", "(_int: int = _int, é='_int', b: int=1)"),
        ("(a: kit.types._int, b: _typing.Any)", "(a: int, b: typing.Any)"),
        ("(a: 'list[_int]', b: None | _maybe)", "(a: list[int], b: None | int)"),
        ("(*a: _P.args, **b: _P.kwargs) -> _T", "(*a: P.args, **b: P.kwargs) -> T"),
        ("(a: _pair_of_ints, b: _List[_int])", "(a: int | tuple[int, int], b: list[int])"),
        ("(a: _pair, b: _Tree)", "(a: Any | tuple[Any, Any], b: list[Tree])"),
        ("(a: Annotated[_int, _int])", "(a: Annotated[int, _int])"),
    ],
)
def test_a_private_name_gives_way_to_what_it_stands_for(layout, written, public):
    assert type_of_f(layout, f"def f{written}: ...") == public


@pytest.mark.parametrize(
    "written",
    [
        "(a: _Hidden, b: _Secret, c: _Long, d: _made, e: _absent)",
        '(a: Literal["_int"], b: "_Hidden", pattern="\\d")',
        "(a: T, b: _T)",
        "(a: _int, b: $)",
        pytest.param(f"(a: {' | '.join(['_int'] * 2000)})", id="a huge union"),
    ],
)
def test_other_names_stay(layout, written):
    assert type_of_f(layout, f"def f{written}: ...") == written


def test_a_circle_of_aliases_ends(layout):
    assert type_of_f(layout, "f: _ping") == "ping"


def test_a_class_may_have_aliases_of_its_own(layout):
    code = "class Box:\n    _int = float\n    def f(self, a: _int, b: _maybe): ..."
    assert type_of_f(layout, code) == "(self, a: float, b: int | None)"


def test_nothing_below_a_definition_in_the_open_file_is_used(layout):
    assert type_of_f(layout, "def f(a: '_Later'): ...\n_Later = int") == "(a: '_Later')"


@pytest.mark.parametrize("analyzer", list(ANALYZERS))
def test_every_analyzer_gives_public_types_in_any_order(layout, tmp_path, analyzer):
    with closing(ResolverState(analyzer, layout, tmp_path)) as state:

        def infos(path):
            analysis = FileAnalysis.from_bytes(state.run(AnnotateTask(path)))
            return {info.name: info for info in analysis.symbol_infos}

        found = infos("use.py")
        assert found["resize"].type == "(size: Size | list[int], dim: int = 0) -> int"
        assert found["resize"].definition == "def resize(size: _size, dim: _int = 0) -> _int"
        assert found["size"].type == "Size | list[int]"
        # In circle.py the alias lies below the use, where the causal stream must not look.
        for path, start in [("back.py", "(key: str)"), ("circle.py", "(key: _Key)")] * 2:
            assert infos(path)["fetch"].type.startswith(start)
