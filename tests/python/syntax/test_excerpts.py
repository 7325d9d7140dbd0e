"""Code is cut to a short line, and a signature keeps its result."""

import random

import pytest

from pytorch_semantic_dataset.python.syntax.definitions import definition_at
from pytorch_semantic_dataset.python.syntax.excerpts import CODE_LENGTH, shorten
from pytorch_semantic_dataset.python.syntax.parsed_file import ParsedFile

PARAMETERS = [
    "plain", "size: int = 1 << 20", "table: dict[str, tuple[int, ...]]", "sep=', '",
    'arrow=") -> ("', "key=lambda a, b: a", "hook: (int, str) -> None", "*rest: int",
]  # fmt: skip


@pytest.mark.parametrize("head", ["", "def run", "async def run[T: (int, str)]"])
@pytest.mark.parametrize("tail", ["", " -> tuple[int, str]", " -> (int) -> str"])
def test_a_long_signature_loses_its_last_parameters(head, tail):
    generator = random.Random(0)
    for _ in range(50):
        parameters = generator.choices(PARAMETERS, k=30)
        starts = [f"{head}({', '.join([*parameters[:n], '...'])}){tail}" for n in range(30)]
        longest = [start for start in starts if len(start) <= CODE_LENGTH][-1]
        assert shorten(f"{head}({', '.join(parameters)}){tail}") == longest


def test_a_shortened_signature_can_be_given_a_result():
    signature = f"({', '.join(PARAMETERS * 3)})"
    result = " -> dict[str, list[tuple[int, float]]]"
    assert shorten(shorten(signature) + result) == shorten(signature + result)


def test_long_defaults_go_before_parameters():
    code = f"def f(a: str = {'x' * 200!r}, b=1, *, c={list(range(9))}) -> int"
    assert shorten(code) == "def f(a: str = ..., b=1, *, c=...) -> int"
    assert shorten(f"(a, *, {'b' * 200}) -> int") == "(a, ...) -> int"


def test_a_result_is_cut_only_if_it_is_too_long_by_itself():
    result = f"tuple[{', '.join(['int'] * 30)}]"
    assert shorten(f"def run(a, b) -> {result}") == f"def run(...) -> {result}"
    assert shorten(f"() -> {' | '.join(['Box'] * 99)}") == f"() -> {'Box | ' * 26}..."


def test_other_code_is_cut_after_a_word():
    assert shorten(f"x = f({'word, ' * 99})") == f"x = f({'word, ' * 25}..."
    assert shorten("x" * 999) == "x" * 157 + "..."


def test_a_signature_of_many_pages_keeps_its_result():
    parameters = "".join(f"    option{n}: int = 0,  # A comment.\n" for n in range(500))
    definition = definition_at(ParsedFile(f"def run(\n{parameters}) -> Box: ...\n"), 1, 4)
    assert definition.text.endswith("option6: int = 0, ...) -> Box")
    assert shorten(definition.declared_type).endswith("option7: int = 0, ...) -> Box")
