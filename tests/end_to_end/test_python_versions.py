"""Ids and descriptions do not depend on the Python that makes them."""

import builtins
import keyword
import pkgutil
import platform
import sys

import pytest
from helpers import analyse_snippet, last_named
from store_digests import SAMPLE_BUILDS, assert_as_recorded

from pytorch_semantic_dataset.python import target as target_python
from pytorch_semantic_dataset.python.analyzers.typeshed import DocumentedStubs
from pytorch_semantic_dataset.python.syntax.annotations import replace_in_signature
from pytorch_semantic_dataset.python.syntax.portable import clean_docstring, parse_statements

LIBRARY_USE = """\
import os, sys
from itertools import batched

if sys.version_info >= (3, 13):
    branch = "new"
else:
    branch = 0
flag = True

def first[T](items: list[T], size: int):
    return size

len(branch), os.path.join("a", "b"), flag.is_integer(), (1 + 2).bit_length()
loud, frame = branch.upper(), sys._getframe()
"""


@pytest.mark.parametrize("name", SAMPLE_BUILDS)
def test_the_sample_has_its_recorded_digests(name, tmp_path):
    assert_as_recorded(name, tmp_path)


def test_jedi_describes_the_target_python_with_its_docstrings(tmp_path):
    records = analyse_snippet(tmp_path, LIBRARY_USE, "jedi")

    def found(name, *fields):
        return tuple(last_named(records, name)[field] for field in fields)

    assert found("len", "docstring") == ("Return the number of items in a container.",)
    assert found("path", "kind", "module") == ("module", "posixpath")
    assert found("join", "module", "definition", "docstring") == (
        "posixpath",
        "def join(a: StrPath, /, *paths: StrPath) -> str",
        "Join two or more pathname components, inserting '/' as needed.",
    )
    # Python 3.11 has neither these nor the syntax of `first`.
    assert found("batched", "kind", "module") == ("class", "itertools")
    assert found("is_integer", "kind", "module") == ("method", "builtins")
    assert found("size", "type") == ("int",)
    assert found("branch", "type") == ("str",)
    # These need private names of the stubs.
    assert found("loud", "type") == ("str",)
    assert found("frame", "type") == ("FrameType",)
    assert found("bit_length", "type") == ("(self) -> int",)


@pytest.mark.parametrize(
    ("module", "name", "expected"),
    [
        ("pathlib", "Path.mkdir", "exist_ok: bool = False) -> None"),
        ("pathlib", "Path.read_text", "newline: str | None = None) -> str"),
        ("shutil", "which", "-> str | None"),
        ("builtins", "str.upper", "(self) -> str"),
    ],
)
def test_of_a_stubs_variants_the_usual_one_of_the_target_is_found(module, name, expected, tmp_path):
    location = DocumentedStubs(tmp_path).find(module, name)
    assert expected in location.file.read_text(encoding="utf-8").split("\n")[location.line - 1]


def test_what_the_stubs_lack_is_not_found(tmp_path):
    stubs = DocumentedStubs(tmp_path)
    assert stubs.find("absent", "") is None
    assert stubs.find("os", "absent") is None


@pytest.mark.parametrize("code", ["type Count = int", "def f[T](): ...", 'f"{a["b"]}"'])
def test_newer_syntax_is_refused_by_every_python(code):
    assert parse_statements(code) == []


def test_an_f_string_moves_no_annotation():
    signature = """(a: _T = Rf"{é!r}", b: _T = "f", c: _T = f'f"') -> _T"""
    assert replace_in_signature(signature, lambda *_: "T") == signature.replace("_T", "T")


def test_any_white_space_is_a_docstrings_margin():
    assert clean_docstring("One.\n\f\xa0Two.\n   Three.") == "One.\nTwo.\n Three."


def test_the_listed_names_agree_with_this_python():
    assert set(keyword.kwlist) == target_python.KEYWORDS
    protocols = {"__contains__", "__getitem__", "__iter__", "__len__"}
    for name, listed in target_python.BUILTIN_MEMBERS.items():
        members = dir(pkgutil.resolve_name(name))
        assert listed == {one for one in members if one in protocols or not one.startswith("_")}
    # Other packages add built-ins of their own.
    assert target_python.BUILTINS - set(dir(builtins)) <= {
        "PythonFinalizationError", "_IncompleteInputError",
    }  # fmt: skip
    if platform.python_version().startswith(f"{target_python.TARGET_PYTHON}."):
        assert sys.stdlib_module_names == target_python.STANDARD_MODULES
