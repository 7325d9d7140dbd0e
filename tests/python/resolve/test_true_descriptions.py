"""Names that are easily mistaken for something else are described as what they are."""

import pytest
from helpers import last_named, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS

LIBRARY = {
    "arrays/__init__.py": '''\
        class Array:
            """A block of numbers."""

        def count(array):
            """Return how many numbers there are."""
        ''',
    "arrays/__init__.pyi": '''\
        # keep in sync with masked.steps
        def steps(stop: int) -> Array: ...
        def count(array: Array) -> int: ...

        class Array:
            def total(self) -> int:
                """See :func:`arrays.count`"""
            def mean(self) -> float:
                """See :func:`elsewhere.mean`"""
        ''',
    "arrays-1.0.dist-info/METADATA": "Metadata-Version: 2.1\nName: arrays\nVersion: 1.0\n",
    "arrays-1.0.dist-info/RECORD": "arrays/__init__.py,,\narrays/__init__.pyi,,\n",
}
CODE = '''\
import os
import typing
from collections.abc import Callable
from typing import Dict, Literal, TypeVar

import arrays
from argparse import Namespace
from string import Template

class Template(Template):
    # These are filled in later.
    def fill_in(self):
        self.options: Namespace | None = None  # set by the caller

class List:
    """A form field that holds several values."""

class Set: ...

Mode = Literal["read", "write"]
Item = TypeVar("Item")
tags = List()

def fill(games: Set, table: Dict, rows: typing.List[List], hook: Callable, item: Item): ...

fill(games=Set(), table=dict(), rows=[])
os.makedirs(os.path.dirname("data/input.txt"))
os.environ.get("HOME")
exec("pass")
arrays.steps(4).total(), arrays.Array().mean()
'''


@pytest.fixture(scope="module", params=list(ANALYZERS))
def records(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("true")
    site = write_tree(folder / "site-packages", LIBRARY)
    source = write_tree(folder / "source", {"use.py": CODE})
    return list(psd.analyze(source, analyzer=request.param, environment=site, workers=1))


@pytest.mark.parametrize(
    ("name", "type_name"),
    [
        ("tags", "List"),
        ("games", "Set"),
        ("table", "dict"),
        ("rows", "list[List]"),
        ("Mode", 'Type[Literal["read", "write"]]'),
        ("Item", "TypeVar"),
    ],
)
def test_a_name_is_not_taken_for_one_of_typings(records, name, type_name):
    assert last_named(records, name)["type"] == type_name


def test_a_class_is_not_its_own_base(records):
    assert last_named(records, "Template")["module"] == "string"


def test_a_declared_attribute_is_more_than_its_first_value(records):
    assert last_named(records, "options")["type"] == "Namespace | None"


def test_os_path_is_a_module(records):
    path = last_named(records, "path")
    assert (path["kind"], path["type"], path["module"]) == ("module", "module", "posixpath")
    assert path["docstring"] == "Common operations on Posix pathnames."


def test_signatures_are_those_of_the_target_python(records):
    assert last_named(records, "makedirs")["type"].endswith("exist_ok: bool = False) -> None")
    assert "frozendict" not in last_named(records, "exec")["type"]


@pytest.mark.parametrize(
    ("name", "docstring"),
    [
        ("Array", "A block of numbers."),
        ("total", "Return how many numbers there are."),
        *(
            (name, None)
            for name in ("steps", "mean", "fill_in", "options", "dict", "get", "Callable")
        ),
    ],
)
def test_a_docstring_says_what_the_name_is_or_is_absent(records, name, docstring):
    assert last_named(records, name)["docstring"] == docstring
