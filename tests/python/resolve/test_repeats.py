"""An identifier that repeats another is not asked about, and still gets what asking would give."""

import pytest

from pytorch_semantic_dataset.analysis.worker import ResolverState
from pytorch_semantic_dataset.python.resolve import answers
from pytorch_semantic_dataset.python.resolve.annotate import AnnotateTask
from pytorch_semantic_dataset.python.resolve.repeats import find_repeats
from pytorch_semantic_dataset.python.syntax.parsed_file import ParsedFile
from pytorch_semantic_dataset.sources.tree import open_source
from pytorch_semantic_dataset.symbols.symbol import FileAnalysis

CODE = """\
import os
import sys
from typing import Literal, Self, overload
from typing_extensions import TypeIs

class Dot:
    kind: Literal["dot"] = "dot"
    size: int | None = None

    def __new__(self):
        return self, self.kind

    def copy(self) -> Self:
        return self

    def grow(self, by: int):
        print(self.size, by, by)
        if self.size is not None:
            print(self.size)
        self.size = 1
        return self.size

    def show(self, by: int):
        return self.size, self.size, by

    @overload
    def get(self, key: int) -> int: ...
    @overload
    def get(self, key: str) -> str: ...
    def get(self, key): return key

class Line:
    kind: Literal["line"] = "line"
    size: str = ""

    def copy(self) -> Self:
        return self.size

def unreached():
    return
    os.getcwd()

def elsewhere():
    if sys.platform == "win32":
        return os.sep.upper()
    return os.sep.upper(), os.getcwd(), os.getcwd()

def narrow(shape: Dot | Line, name: str | None, other: str | None, dot: Dot):
    print(shape.size, name, other)
    if shape.kind == "dot":
        print(shape.size)
    print(name and name.upper(), [other for _ in "ab" if other])
    print(dot.get(None), dot.get(1), dot.get("a"))
    count = 1
    print(count)
    count /= 2
    limit: int | None = 3
    return count, limit

def shadow(os: str):
    return os.upper(), os.upper(), lambda os: os

def is_text(value: object) -> TypeIs[str]: ...

def less_plainly(a: str | None, b: str | None, c: str | None, d: str | None, e: str | None):
    by_call = is_text(a)
    in_brackets = (b is not None)
    if by_call and in_brackets and is_text(value=c):
        print(a, b, c)
    print(d if  # A comment is a node too.
        d else None)
    match [e]:
        case [str()]:
            print(e)
        case _:
            pass
    print(late); late = 1; print(late)

def unpack(first: Dot, second: Dot, third: Dot):
    print(first.size, second.size, third.size)
    for first.size, _ in [(1, 2)]:
        print(first.size)
    _, *second.size = 1, 2
    print(second.size, [third.size for third.size in [1]])
"""


def described(state, spans=None):
    analysis = FileAnalysis.from_bytes(state.run(AnnotateTask("shapes.py", spans)))
    infos = [analysis.symbol_infos[index] for index in analysis.info_indexes]
    return dict(zip(zip(analysis.lines, analysis.columns, strict=True), infos, strict=True))


@pytest.fixture(scope="module", params=["ty", "auto", "jedi"])
def state(request, tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    (source / "shapes.py").write_text(CODE)
    scratch = tmp_path_factory.mktemp("scratch")
    state = ResolverState(request.param, open_source(str(source)).layout, scratch)
    yield state
    state.close()


def test_sharing_answers_changes_none(state, monkeypatch):
    shared = described(state)

    def no_repeats(parsed, identifiers):
        return find_repeats(parsed, identifiers)._replace(firsts={}, same_type={})

    monkeypatch.setattr(answers, "find_repeats", no_repeats)
    assert shared == described(state)


def test_a_part_of_a_file_gets_the_answers_of_the_whole(state):
    start = CODE.index("    return os.sep.upper(), ")
    part = described(state, [(start, len(CODE))])
    assert part and part.items() <= described(state).items()


def test_steady_names_and_members_are_repeats():
    parsed = ParsedFile(CODE)
    repeats = find_repeats(parsed, parsed.identifiers())
    found = {(one.name, parsed.lines[one.line - 1].strip()) for one in repeats.firsts}
    assert found >= {
        ("getcwd", "return os.sep.upper(), os.getcwd(), os.getcwd()"),
        ("size", "return self.size, self.size, by"),
        ("by", "print(self.size, by, by)"),
    }
    assert not {name for name, _ in found} & {"count", "shape", "name", "other"}
