"""Long classes and wide expressions are shown to the analyzer in part, with the same answers."""

import re
from contextlib import closing

import parso
import pytest
from helpers import write_tree

from pytorch_semantic_dataset.analysis.worker import ResolverState
from pytorch_semantic_dataset.options import DESCRIPTION_FIELDS
from pytorch_semantic_dataset.python.analyzers import open_file
from pytorch_semantic_dataset.python.analyzers.jedi.resolver import _name_at
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS
from pytorch_semantic_dataset.python.causal import abridge, probe_text
from pytorch_semantic_dataset.python.causal.scanner import read
from pytorch_semantic_dataset.python.causal.tasks import CausalTask
from pytorch_semantic_dataset.python.resolve.annotate import AnnotateTask
from pytorch_semantic_dataset.sources.tree import open_source
from pytorch_semantic_dataset.symbols.cursor_context import NO_CONTEXT, CursorContexts
from pytorch_semantic_dataset.symbols.symbol import FileAnalysis

LONG = '''\
import xml
count = None
def reset():
    global count
    count = 0
def load():
    import xml.dom
async def ticks():
    yield 1
def label(n: int) -> str:
# a comment
    return """
text"""
class Stall:
    def unused(self): ...
class Shop:
    def __init__(self, size: int):
        self.size, self.tag = size, label(size)
    def __len__(self) -> int: return self.size
    def unused(self):
        self.never_named = 1
    def stock(self):
        self.items = self.listing()
        with open("f") as self.log:
            self.size += 0.5
    def listing(self) -> list[str]: ...
    def derive(self):
        self.first = self.items[0]
    @classmethod
    def make(cls):
        cls.shared = b""
    @property
    def area(self) -> float: ...
    @area.setter
    def area(self, value):
        self.wide = True
    def use(self, other: "Shop | None"):
        print(self.first, self.area, self.log, self.size, self.n, Shop.u, Shop.n, other.un)
        print(count, xml.dom.Node, ticks(), label(1).title, self.__len__().real)
        if not hasattr(self, "unused"):
            print(self.tag, self)
class Lazy(Shop):
    def __getattr__(self, name) -> int: ...
    def peek(self):
        print(self.guessed, lambda: self.guarded)
    def use(self):
        print(self.gu, super().un)
def visit(place: Shop | Stall):
    place.un
Shop(1).never
'''
WIDE = """\
import os
a, b = 1, "é"
def f(*numbers: int, key: str = "", **more) -> bytes: ...
table = {a: b, b: os.sep,  # a comment
         "c": [n for n in b], a: f(a), **{}}; after = table
call = f(a, a, a, a, a, key=b, other=a)
a + a * a + len(\"""
\""") + a \\
    - a + a
pair = a, b, a, (b,
    a), b, a
late = [a, a, a, (a := b), a, a, a]
"""


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    return open_source(str(write_tree(tmp_path_factory.mktemp("long"), {"m.py": ""}))).layout


@pytest.fixture(scope="module")
def ty(layout, tmp_path_factory):
    with closing(ResolverState("ty", layout, tmp_path_factory.mktemp("ty"))) as resolver_state:
        yield resolver_state


def record_texts(resolver_state, monkeypatch):
    """Return a list that collects the texts that the analyzer is shown from now on."""
    texts, real_open = [], resolver_state._resolver.open

    def recording_open(file, text):
        texts.append(text)
        real_open(file, text)

    monkeypatch.setattr(resolver_state._resolver, "open", recording_open)
    return texts


def descriptions(resolver_state, text):
    """Return the causal description after each word and sign, by offset."""
    cursors = tuple(match.end() for match in re.finditer(r"\w+|\S", text))
    found = CursorContexts.from_bytes(resolver_state.run(CausalTask("m.py", cursors, text)))
    return {
        cursor: found.distinct[index].describe(DESCRIPTION_FIELDS)
        for cursor, index in zip(cursors, found.indexes, strict=True)
        if index != NO_CONTEXT
    }


def description_at_end(resolver_state, text):
    result = resolver_state.run(CausalTask("m.py", (len(text),), text))
    (context,) = CursorContexts.from_bytes(result).distinct
    return context.describe(DESCRIPTION_FIELDS)


@pytest.fixture(params=ANALYZERS)
def state(request, layout, tmp_path):
    with closing(ResolverState(request.param, layout, tmp_path)) as resolver_state:
        yield resolver_state


def test_an_abridged_text_gives_the_answers_of_the_whole_one(state, monkeypatch):
    with monkeypatch.context() as unabridged:
        unabridged.setattr(abridge, "hideable_functions", lambda parsed: [])
        expected = descriptions(state, LONG)
    monkeypatch.setattr(probe_text, "_PROBES_PER_LINE", 3)
    texts = record_texts(state, monkeypatch)
    found = descriptions(state, LONG)
    assert found == expected
    assert any("class Lazy" in text and "never_named" not in text for text in texts)
    assert ".never_named" in found[len(LONG) - 1]
    assert ".unused" in found[LONG.index("place.un") + len("place.un")]
    assert "type: str" in found[LONG.index(", self.area")]
    # It is as blind to later text as the whole one.
    for cursor in list(found)[-60::5]:
        assert description_at_end(state, LONG[:cursor]) == found[cursor]


def test_what_ty_reads_of_a_long_class_does_not_grow(ty, monkeypatch):
    method = "    def step{0}(self) -> int:\n        self.value{0} = self.step0()\n"
    text = "class Long:\n" + "".join(map(method.format, range(600))) + "        self.value30"
    texts = record_texts(ty, monkeypatch)
    description = description_at_end(ty, text)
    assert description.startswith("name: value30. kind: attribute. type: int.")
    assert ".value309" in description
    assert len(texts[0].split()) < 50


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_wide_expressions_give_the_same_answers_in_parts(analyzer, layout, tmp_path, monkeypatch):
    with closing(ResolverState(analyzer, layout, tmp_path)) as resolver_state:
        expected = FileAnalysis.from_bytes(resolver_state.run(AnnotateTask("m.py", text=WIDE)))
        monkeypatch.setattr(open_file, "_WIDE_ITEMS", 4)
        monkeypatch.setattr(open_file, "_ITEMS_AT_ONCE", 2)
        texts = record_texts(resolver_state, monkeypatch)
        found = FileAnalysis.from_bytes(resolver_state.run(AnnotateTask("m.py", text=WIDE)))
    assert found == expected
    assert len(set(texts)) > 8


def test_a_line_of_thousands_of_names_is_typed_in_narrow_parts(ty, monkeypatch):
    texts = record_texts(ty, monkeypatch)
    text = f"a = 1\nb = [{', '.join(['a'] * 2500)}]\n"
    analysis = FileAnalysis.from_bytes(ty.run(AnnotateTask("m.py", text=text)))
    types = [(info.name, info.type) for info in analysis.symbol_infos]
    assert types == [("a", "int"), ("b", "list[int]")]
    assert len(analysis.starts) == 2502
    assert max(shown.count("a") for shown in texts[1:]) < 600


def test_the_quick_search_for_a_name_agrees_with_parso():
    text = f"{WIDE}{LONG}if a:\n      b\n  broken(f'{{a!r}}x' $c\nlast"
    module = parso.parse(text)
    for number, line in enumerate(text.split("\n"), 1):
        for column in range(len(line) + 1):
            expected = parso.python.tree.PythonMixin.get_name_of_position(module, (number, column))
            assert _name_at(module, (number, column)) is expected


def test_a_call_with_thousands_of_arguments_is_counted_and_not_copied():
    text = f"print({'1, ' * 5000}end=1,"
    (state,) = read(text, [len(text)])
    assert (state.positionals, state.keywords) == (5000, ("end",))
