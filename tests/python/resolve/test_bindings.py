"""Every analyzer gives a name the binding that Python would, and shows no guess as certain."""

from contextlib import closing

import pytest
from helpers import write_tree

from pytorch_semantic_dataset.analysis.worker import ResolverState
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS
from pytorch_semantic_dataset.python.resolve.annotate import AnnotateTask
from pytorch_semantic_dataset.python.syntax.parsed_file import ParsedFile
from pytorch_semantic_dataset.sources.tree import open_source
from pytorch_semantic_dataset.symbols.symbol import FileAnalysis

FILES = {
    "shapes.py": 'class Shape:\n    """A flat thing."""\n',
    "draw.py": """\
        from typing import TYPE_CHECKING
        if TYPE_CHECKING:
            from shapes import Shape
            Size = int
        else:
            Shape = object
            Size = 0
            print(Size)
        def draw(item: Shape): ...
        print(Size)
        """,
    "route.py": """\
        class Base:
            def __init__(self) -> None:
                self.label = "a"
        class Dot(Base):
            x: int = 0
        def route(value: Dot | list[int]):
            x = "label"
            rest = "nothing"
            match value:
                case Dot(x=0, label="b"):
                    return x
                case [first, *rest] if first:
                    copy = rest
                    return lambda: first, rest
                case {"k": item, **more} as whole: return item, more, whole
                case _:
                    size = 1.5
                    return rest, size
        """,
    "meter.py": "class Meter:\n    made = 0\n    def reset(self):\n        type(self).made = 0\n",
    "loops.py": """\
        x = b"a"
        def f(n: list[int]):
            last = ""
            return [last
                for n in n
                if n
                if (last := n)]
        class Table:
            x = [1.5]
            rows = [x
                for _ in x
                if x]
        flat = [row
            for row in [[1]]
            for row in row]
        """,
    "aliases.py": """\
        from typing import Optional, TypeAlias, Union
        Key = Union[str, int]
        Maybe: TypeAlias = "Optional[list[int]]"
        type Pair = dict[str, int]
        Number = float | int
        def use(key: Key, maybe: Maybe, pair: Pair, number: Number): ...
        """,
    "kit/__init__.py": "from .errors import Broken\nfrom .parts import *\nfrom kit.ops import pad\n",
    "kit/errors.py": "class Broken: ...\n",
    "kit/parts.py": """\
        from . import errors
        class _Wheel:
            def turn(self): ...
            spin = turn
            failure = errors.Broken
        Wheel = _Wheel
        Failure = errors.Broken
        SIZE = 1
        DEFAULT = SIZE
        loop = loop
        """,
    "kit/far/__init__.py": "from .deep import *\n",
    "kit/far/deep.py": "class Deep:\n    def dig(self): ...\n",
    "kit/ops.py": "def pad(): ...\n",
    "kit/ops.pyi": "from kit._compiled import pad as pad\n",
    "kit/_compiled.pyi": "def pad(): ...\n",
    "use.py": """\
        import kit
        from kit import errors, ops
        kit.Wheel().spin, kit.Failure, kit.DEFAULT, kit.loop, kit.Wheel.failure
        kit.far.Deep.dig, ops.pad
        """,
    "guesses.py": """\
        from typing import Any, Optional
        def pad(other, fill="x", empty=None, anything: Optional[Any] = None):
            copy = fill
            either = 1 if other else other.size
            doubled = other * 2
            found = None
            if other:
                found = other.find()
            return found
        def pick(other):
            if other:
                return other.size
            return 1
        class Holder:
            def __init__(self):
                self.held = None
            def hold(self, other):
                self.held = other
        picked, held = pick(unseen), Holder().held
        whole, fraction, nothing = sum([1, 2]), sum([1.5]), None
        """,
    "long_sum.py": f"y = 1\nx = {' + '.join(['y'] * 300)}\nz = y\n",
}


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    return open_source(str(write_tree(tmp_path_factory.mktemp("bindings"), FILES))).layout


@pytest.fixture(scope="module", params=list(ANALYZERS))
def analyse(request, layout, tmp_path_factory):
    """A function that returns a file's analysis."""
    with closing(ResolverState(request.param, layout, tmp_path_factory.mktemp("home"))) as state:
        yield lambda path: FileAnalysis.from_bytes(state.run(AnnotateTask(path)))


def by_line(analysis, *fields):
    """Return some fields of the last use of each name on each line."""
    return {
        (record["name"], record["line"]): tuple(record[field] for field in fields)
        for record in analysis.records("", ["name"])
    }


def assert_holds(found, expected):
    assert {key: found.get(key) for key in expected} == expected


def test_a_stand_in_for_run_time_loses_to_the_checked_binding(analyse):
    found = by_line(analyse("draw.py"), "defined_in", "defined_line", "docstring")
    assert found["Shape", 9] == ("shapes.py", 1, "A flat thing.")
    assert (found["Size", 8][1], found["Size", 10][1]) == (7, 4)


def test_patterns_bind_names_and_name_attributes(analyse):
    analysis = analyse("route.py")
    expected = {
        ("x", 10): ("attribute", 5, "int"),
        ("label", 10): ("attribute", 3, "str"),
        ("x", 11): ("variable", 7, "str"),
        ("size", 18): ("variable", 17, "float"),
    }
    assert_holds(by_line(analysis, "kind", "defined_line", "type"), expected)
    lines = {
        ("first", 12): 12, ("rest", 12): 12, ("first", 14): 12, ("rest", 14): 12,
        ("item", 15): 15, ("more", 15): 15, ("whole", 15): 15, ("rest", 18): 8,
    }  # fmt: skip
    expected = {key: ("variable", line) for key, line in lines.items()}
    assert_holds(by_line(analysis, "kind", "defined_line"), expected)
    types = by_line(analysis, "type")
    assert ("str",) not in (types["rest", 13], types["copy", 13], types["rest", 14])


def test_a_call_of_type_can_begin_a_target(analyse):
    found = by_line(analyse("meter.py"), "kind")
    assert [name for name, line in found if line == 4] == ["type", "self", "made"]


def test_the_scopes_of_comprehensions(analyse):
    expected = {
        ("last", 4): (7,), ("n", 5): (2,), ("n", 6): (5,), ("x", 10): (1,), ("x", 11): (9,),
        ("x", 12): (1,), ("row", 13): (15,), ("row", 15): (14,),
    }  # fmt: skip
    analysis = analyse("loops.py")
    assert_holds(by_line(analysis, "defined_line"), expected)
    expected = {
        ("n", 5): ("list[int]",), ("n", 6): ("int",), ("x", 10): ("bytes",),
        ("x", 11): ("list[float]",), ("x", 12): ("bytes",), ("row", 13): ("int",),
    }  # fmt: skip
    assert_holds(by_line(analysis, "type"), expected)


def test_a_type_alias_says_what_it_stands_for(analyse):
    found = by_line(analyse("aliases.py"), "type")
    aliases = {
        "Key": "int | str", "Maybe": "list[int] | None", "Pair": "dict[str, int]",
        "Number": "float | int",
    }  # fmt: skip
    for line, (name, meaning) in enumerate(aliases.items(), 2):
        assert found[name, line] == found[name, 6] == (f"Type[{meaning}]",)
    assert found["pair", 6] == ("dict[str, int]",)
    assert found["Union", 2] == ("Type[Union]",)


def test_imports_and_aliases_are_followed_to_a_definition(analyse):
    expected = {
        ("errors", 2): ("kit/errors.py", "import kit.errors"),
        ("ops", 2): ("kit/ops.py", "import kit.ops"),
        ("Wheel", 3): ("kit/parts.py", "class _Wheel"),
        ("spin", 3): ("kit/parts.py", "def turn(self)"),
        ("Failure", 3): ("kit/errors.py", "class Broken"),
        ("dig", 4): ("kit/far/deep.py", "def dig(self)"),
        ("pad", 4): ("kit/ops.py", "def pad()"),
        # These are variables in their own right.
        ("DEFAULT", 3): ("kit/parts.py", "DEFAULT = SIZE"),
        ("loop", 3): ("kit/parts.py", "loop = loop"),
        ("failure", 3): ("kit/parts.py", "failure = errors.Broken"),
    }
    assert_holds(by_line(analyse("use.py"), "defined_in", "definition"), expected)


def test_a_long_sum_loses_no_type_uncounted(analyse):
    analysis = analyse("long_sum.py")
    types = [record["type"] for record in analysis.records("", ["name"])]
    assert len(types) == 304
    assert types.count("int") == 304 - analysis.failures >= 303


def test_jedi_marks_what_it_knows_only_in_part(layout, tmp_path):
    text = layout.read("guesses.py")
    last_uses = {found.name: found for found in ParsedFile(text).identifiers()}
    expected = {
        "fill": "Unknown | str", "copy": "Unknown | str", "either": "Unknown | int",
        "doubled": "Unknown | int", "picked": "Unknown | int", "empty": "None | Unknown",
        "anything": "None | Unknown", "found": "None | Unknown", "held": "None | Unknown",
        # These are certain.
        "whole": "int", "fraction": "float", "nothing": "None",
    }  # fmt: skip
    with closing(ANALYZERS["jedi"].start(layout, tmp_path)) as jedi:
        jedi.open(layout.root / "guesses.py", text)
        types = jedi.infer([last_uses[name] for name in expected])
    assert dict(zip(expected, types, strict=True)) == expected
