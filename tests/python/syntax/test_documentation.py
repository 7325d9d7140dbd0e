"""A definition is described by one whole sentence of its real documentation, without markup."""

import random

import pytest

from pytorch_semantic_dataset.python.syntax.definitions import definition_at
from pytorch_semantic_dataset.python.syntax.parsed_file import ParsedFile
from pytorch_semantic_dataset.python.syntax.summaries import SUMMARY_LENGTH, summarise

SUMMARIES = [
    # Where the sentence ends.
    ("Turn the\n    wheel. Then stop.", "Turn the wheel."),
    ("Turn it, e.g. by 0.5 (not 2. Or 3) vs. spin. Stop.", "Turn it, e.g. by 0.5 (not 2. Or 3) vs. spin."),
    ("the angle to use. defaults to 1", "the angle to use."),
    ("Found by J. R. Smith. Stop.", "Found by J. R. Smith."),
    ("Invert A. The result is new.", "Invert A."),
    ("Turn the wheel\nThis is slow.", "Turn the wheel"),
    ("Turn the wheel\nArgs:\n    angle: How far.", "Turn the wheel"),
    ("Applies the function:\n\n.. math::\n    x", "Applies the function"),
    ("Derive it:\nclass C(Wheel): ...", "Derive it"),
    ("Wheels\n======\n\nProvides\n  1. Round things\n  2. Axles.\n\nMore.", "Provides Round things; Axles"),
    ("Make it from:\n  - wood\n  - steel and\n    rubber", "Make it from: wood; steel and rubber"),
    ("Turn it:\n- fast\n- slowly", "Turn it"),
    # What tells of only one use.
    ("Typical use:\nclass C(Wheel): ...", None),
    ("Without arguments, turn it.\nWith one, stop it.", None),
    ("W.get(k[,d]) -> W[k] if k in W, else d.  d defaults to None.", None),
    # What stands before it.
    ("\nturn(angle, *,\n     fast=(1, 2)) -> Wheel\n\nTurn it.", "Turn it."),
    ("turn(a)\nturn(a, b) \\\n    -> Wheel\nTurn it.", "Turn it."),
    ("turn(*args)\nOverloaded function.\n\n1. turn(a: int) -> None\n\nTurn it.", "Turn it."),
    ("W.turn(a) -- turn the wheel", "turn the wheel"),
    ("W.clear() -> None.  Remove all spokes.", "Remove all spokes."),
    ("wheel() -> new empty wheel\nwheel(a) -> a copy\n    of a", None),
    ("W.pop(k) -> (k, v), remove a spoke\nand return it. Or fail.", "remove a spoke and return it."),
    ("turn(n) -> make a wheel that turns\nfor a while.", "make a wheel that turns for a while."),
    ("turn(a) is the same as spin(a).", "turn(a) is the same as spin(a)."),
    ("=====\nwheel\n=====\n\nRound things.", "Round things."),
    ("Wheels and axles\n~~~~~~~~~~~~~~~~\nMore.", "Wheels and axles"),
    ("# Wheel\n```python\nturn()\n```\nRound things.", "Round things."),
    ("\n.. warning::\n\n    Slow.\n\n>>> turn()\n1\n\nTODO: test\n\nTurn it.", "Turn it."),
    ("Copyright (c) 2020 Someone.\nAll rights reserved.\n\nRound things.", "Round things."),
    ("\nArgs:\n    angle: How far.\n\nTurn it.", "Turn it."),
    ("\nParameters\n----------\nangle : int", None),
    (":param angle: How far.", None),
    ("\nangle (`int`, *optional*):\n    How far.", None),
    ("turn(a) -> Wheel", None),
    ("-----", None),
    # Markup.
    (":class:`~car.parts.Wheel` with :py:attr:`size` and ``*args``.", "Wheel with size and *args."),
    ("See :ref:`the guide <guide>`, `Wheels <https://a.example>`_ [1]_.", "See the guide, Wheels."),
    ("A **big**, *round* [`~car.Wheel`] of [wood](wood.md).", "A big, round Wheel of wood."),
    ("Pass *args, **more to add_, as a * b[i](c).", "Pass *args, **more to add_, as a * b[i](c)."),
    (r":math:`\text{out}_{i} = \alpha \times x` or $\frac{a}{b}$.", "out_i = alpha * x or (a)/(b)."),
    ("Costs $5 or $6, in `C:\\temp`.", "Costs $5 or $6, in C:\\temp."),
    ("A lone \ud800.", "A lone ?."),
]  # fmt: skip


@pytest.mark.parametrize(("docstring", "summary"), SUMMARIES, ids=range(len(SUMMARIES)))
def test_a_docstring_is_summed_up(docstring, summary):
    assert summarise(docstring) == summary


def test_only_a_very_long_sentence_is_cut():
    assert summarise("word " * 47 + "ends. More.") == "word " * 47 + "ends."
    assert summarise("word, " * 99) == "word, " * 38 + "word..."
    assert summarise("x" * 999) == "x" * (SUMMARY_LENGTH - 3) + "..."


def test_any_mixture_of_docstrings_gives_one_short_line():
    generator = random.Random(0)
    text = "\n".join(docstring for docstring, _ in SUMMARIES)
    for _ in range(2000):
        starts = [generator.randrange(len(text)) for _ in range(4)]
        summary = summarise("".join(text[start : start + 30] for start in starts)) or ""
        assert len(summary) <= SUMMARY_LENGTH and not {"\n", "`", "\0"} & set(summary)


def documentation(code):
    parsed = ParsedFile(code)
    (identifier,) = [found for found in parsed.identifiers() if found.name == "it"]
    return definition_at(parsed, *identifier.position).docstring


@pytest.mark.parametrize(
    "code",
    [
        "# The size.\nit = 1",
        "it = 1  # The size.  # noqa: E501",
        "# pyre-fixme[5]\n# The size.\n# TODO: check\nit = 1",
        "#: The\n#: size. More.\nit = 1\nother = 2",
        '# Not this.\nit = 1\n"""The size."""',
        "class A:\n    # The size.\n    it: int\n    # Another.\n    other: int",
        "def f(self):\n    self.it = 1  # The size.",
        "def f(self):\n    #: The size.\n    self.it = 1",
        "def f(\n    it,  # The size.\n): ...",
        "# The size.\n@cache\ndef it(): ...",
    ],
)
def test_comments_that_document(code):
    assert documentation(code) == "The size."


@pytest.mark.parametrize(
    "code",
    [
        "# NB: If you subclass this, update the list.\nclass it: ...",
        "# TODO(someone) remove\ndef it(): ...",
        "# We need this for pickling.\ndef it(): ...",
        "# ---------\n# Helpers\n# ---------\ndef it(): ...",
        "# == Helpers ==\nit = 1",
        "# Copyright 2020 Someone.\n# Anyone may use this.\nit = 1",
        "#!/usr/bin/env python\n# -*- coding: utf-8 -*-\nit = 1",
        "# it = compute(\n#     2)\nit = 1",
        "# print(size)\nit = 1",
        "# for size in sizes(1):\nit = 1",
        "# @cache\ndef it(): ...",
        "it = 1  # type: ignore",
        "it = 1  # THPDevice_type",
        "# Defined in csrc/Wheel.cpp\nclass it: ...",
        "# Settings\nit = 1\nother = 2",
        "def f():\n    # Now add them up.\n    it = 1  # Quickly.",
        "def f(self):\n    # Start again.\n    self.it = 1",
        "# Go through them.\nfor it in them: ...",
        "def f(\n    # Options\n    it,\n): ...",
        "def f(\n    it, other,  # The other.\n): ...",
    ],
)
def test_comments_that_do_not(code):
    assert documentation(code) is None
