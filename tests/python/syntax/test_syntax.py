"""Identifiers get the roles and scopes that Python gives them, also where tree-sitter has gaps."""

import ast
import random
import sysconfig
import tokenize
from io import StringIO
from pathlib import Path

import parso
import pytest

from pytorch_semantic_dataset.python.analyzers.jedi.text import text_for_jedi
from pytorch_semantic_dataset.python.analyzers.open_file import keyword_probes
from pytorch_semantic_dataset.python.causal.hideable import hideable_functions
from pytorch_semantic_dataset.python.causal.scanner import read
from pytorch_semantic_dataset.python.context.entities import read_entities
from pytorch_semantic_dataset.python.inference.outline_reader import read_outline
from pytorch_semantic_dataset.python.syntax.definitions import definition_at
from pytorch_semantic_dataset.python.syntax.parsed_file import ParsedFile
from pytorch_semantic_dataset.python.syntax.scopes import Scope

PATTERNS = """\
match shape, other:
    # A comment.
    case Dot(x=0, y=up) | geo.Dot(up) as dot if dot.y: pass
    case [first, *rest, None] | (first, *rest): pass
    case {"k": value, Key.a: (_, -1, 1+2j), **more}: pass
    case"a" "b": pass
    case head, *_,: pass
    case (
        Box(inner=Dot(x=1 as one))
    ): pass
    case _: pass
"""


def roles(code):
    """Return each identifier, with its role unless it is a plain name."""
    parsed = ParsedFile(code)
    assert not parsed.root.has_error
    found = parsed.identifiers()
    assert all(code[each.start : each.end] == each.name for each in found)
    return " ".join(f"{each.name}:{each.role}".removesuffix(":name") for each in found)


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("type(self).made = 0", "type self made:member"),
        ("if a: type (b).c: int = 1; type[d] = 2", "a type b c:member int type d"),
        ("print >> log, text", "print log text"),
        ("def f(): return a, *(b or c), *[d]", "f:binding a b c d"),
        ("type Pair[T: int = str, *U] = T", "Pair:binding T:binding int str U:binding T"),
        ("def f[T = int](a=b): ...", "f:binding T:binding int a:binding b"),
        ("with a as (b, [c, *d], e.f): ...", "a b:binding c:binding d:binding e f:member"),
        ('f"{width:=10} {(n := 1)}"', "width n:binding"),
        ("a: list[int].b", "a:binding list int b:member"),
        ("match = case = 1\nmatch(case)", "match:binding case:binding match case"),
        (
            PATTERNS,
            "shape other Dot x:member y:member up:binding geo Dot:member up:binding dot:binding dot "
            "y:member first:binding rest:binding first:binding rest:binding value:binding Key "
            "a:member more:binding head:binding Box inner:member Dot x:member one:binding",
        ),
    ],
    ids=lambda value: value[:20],
)
def test_roles(code, expected):
    assert roles(code) == expected


@pytest.mark.parametrize(
    "subject",
    [" [v]", "[v, *w]", " (v).a", "(v)[0], w", " [\n')', v\n]", " \\\n[v]", " (v)", " -v"],
)
def test_match_and_case_are_keywords_whatever_follows(subject):
    for pattern in ("[a]", "(a, b)", "-1", "[a] if a", "*a, b"):
        for rest in (
            " pass",
            " x = 1\n    case [b]: x",
            "\n        match [a]:\n          case (b): x",
        ):
            parsed = ParsedFile(f"match{subject}:  # é\n    case {pattern}:{rest}\n")
            assert not parsed.root.has_error
            assert not {"match", "case"} & {each.name for each in parsed.identifiers()}, parsed.text


def test_match_is_a_name_in_an_annotated_assignment():
    assert roles("match [v]: int\ncase [a]: int = 1") == "match v int case a int"


def test_keywords_near_a_syntax_error_are_not_names():
    code = (
        "match value:\n    pass\n    case Dot(:\n        match = 1\n    case _: return\nmatch it\n"
    )
    found = [(each.name, each.line) for each in ParsedFile(code).identifiers()]
    keywords = [each for each in found if each[0] in ("match", "case", "pass", "return")]
    assert keywords == [("match", 4)]


def test_the_scanner_knows_when_case_is_a_keyword():
    code = "case = str\nmatch a:\n    case (1,): case(1,)"
    cursors = [code.index(" (1"), code.index("):"), code.rindex("("), code.rindex(")")]
    keyword, in_pattern, name, in_call = read(code, cursors)
    assert keyword is None and in_pattern is None
    assert name.expression == in_call.callee == "case"


def test_a_dedented_continuation_stays_in_its_statement():
    code = (
        "class Adder:\n    def add(self, left, right):\n        total = (left +  # é\n"
        "# Not this.\n    right)\n        return total\n\n    def later(self): ...\n"
    )
    parsed = ParsedFile(code)
    assert definition_at(parsed, 3, 8).text == "total = (left + right)"
    assert definition_at(parsed, 8, 8).scope == "class"


def with_continuations_dedented(text, generator):
    """Return the code with each line between brackets at a random, small indentation."""
    lines, depth, follows_break = text.split("\n"), 0, False
    for token in tokenize.generate_tokens(StringIO(text).readline):
        if follows_break and depth:
            row = token.start[0] - 1
            lines[row] = " " * generator.randrange(6) + lines[row].lstrip()
        if token.type == tokenize.OP:
            depth += (token.string in "([{") - (token.string in ")]}")
        follows_break = token.type == tokenize.NL
    return "\n".join(lines)


def names_by_ast(node, owner=None):
    """Yield the position, name and class of each variable outside f-strings."""
    if isinstance(node, ast.Name):
        yield (node.lineno, node.col_offset), node.id, owner
    elif not isinstance(node, ast.JoinedStr):
        for child in ast.iter_child_nodes(node):
            is_member = isinstance(node, ast.ClassDef) and child in node.body
            yield from names_by_ast(child, node.name if is_member else owner)


@pytest.mark.parametrize("module", ["dataclasses.py", "traceback.py", "unittest/mock.py"])
def test_names_agree_with_ast_however_continuations_are_indented(module):
    text = Path(sysconfig.get_path("stdlib"), module).read_text(encoding="ascii", errors="ignore")
    text = with_continuations_dedented(text, random.Random(0))
    parsed = ParsedFile(text)
    assert not parsed.root.has_error
    found = {(each.position, each.name, each.owner) for each in parsed.identifiers()}
    assert set(names_by_ast(ast.parse(text))) - found == set()


def test_jedi_can_parse_rewritten_statements_with_each_name_in_its_place():
    code = PATTERNS + "type Pair = tuple[Dot, Dot]\n"
    module = parso.parse(text_for_jedi(code))
    assert [child.type for child in module.children] == ["with_stmt", "simple_stmt", "endmarker"]
    assert "error" not in module.dump().lower()
    for identifier in ParsedFile(code).identifiers():
        assert module.get_name_of_position(identifier.position).value[1:] == identifier.name[1:]


def test_a_parameter_that_is_named_like_a_capture_keeps_its_name_for_jedi():
    rewritten = text_for_jedi("match a:\n    case rest: f = rest, lambda rest: rest\n")
    assert rewritten.count("rest") == 2 and rewritten.endswith("lambda rest: rest\n")


BROKEN_SEED = (
    PATTERNS
    + """\
from . import a as b, c
from .d.e import *
import f.g as h
__all__ = ["b"]
type Pair[T: int = str, *U] = tuple[T, T]
if TYPE_CHECKING:
    Key = é = (Union[int, str] | None)  #: A key.
class Box[T](Base):
    other = h.name
    def f(self, a=lambda b: [c for c in b if (d := c)], *e):
        with a as (b, *c):
            type(self).x = (f"{a:=3}" +
    b)
"""
)


def test_broken_code_is_read_without_an_error():
    generator = random.Random(0)
    for _ in range(400):
        code = BROKEN_SEED
        for _ in range(3):
            start = generator.randrange(len(code))
            inserted = generator.choice(["", "", "", *"([)]\n:=*'#"])
            code = code[:start] + inserted + code[start + generator.randrange(9) :]
        parsed = ParsedFile(code)
        for identifier in parsed.identifiers():
            assert code[identifier.start : identifier.end] == identifier.name
            assert definition_at(parsed, *identifier.position)
        assert parsed.scopes.lookup("absent", (len(parsed.lines), 0)) == []
        assert read_entities(parsed, Scope("module", "broken.py"), {}).bindings()
        assert len(read_outline(parsed).classes) <= 1
        assert len(hideable_functions(parsed)) <= 1
        assert keyword_probes(parsed).text.startswith(code)
        assert list(map(len, text_for_jedi(code).split("\n"))) == list(map(len, parsed.lines))
