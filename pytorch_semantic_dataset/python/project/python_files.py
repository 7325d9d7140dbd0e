"""Tell the kinds of a source's files apart, and say which files a module may be in."""

import os
import re
from pathlib import Path

# A longer shebang line is cut here, as Linux cuts it.
SHEBANG_BYTES = 256

MODULE_SUFFIXES = (".py", ".pyi")
INIT_FILES = ("__init__.py", "__init__.pyi")
# Python prefers a package to a file of its name. Stubs come last, since they hold no code.
_ENDINGS = ("/__init__.py", ".py", "/__init__.pyi", ".pyi")
_PARTIAL_MARKER = re.compile(r"[^/]+-stubs/(?:.+/)?py\.typed")
_SUFFIXES = (".py", ".pyi", ".pyw", ".ipynb")
_SCRIPT_SUFFIXES = ("", ".cgi", ".fcgi")
_PYTHON_SHEBANG = re.compile(
    rb"""(?:\xef\xbb\xbf)? \#! (?:[^\r\n]*[/\\\ \t-])?
    (?: (?:python|pypy) [\d.]* [dmtw]? (?:\.exe)? | uv\ run\ [^\r\n]*--script ) (?:\s|$)""",
    re.VERBOSE,
)
# What looks like Python but is not read, by the reason that it is counted under.
_LOOKALIKES = {
    "Cython": re.compile(r".+\.(?:pyx|pxd|pxi)(?:\.in|\.tp)?"),
    "template of Python": re.compile(r".+\.pyi?[._-](?:in|j2|jinja2?|mako|template|tmpl|tpl)"),
    "other kind of Python file": re.compile(
        r".+\.(?:ipy|py2|py3|pyde|pyt|pyz|pyzw|rpy|sage|tac|wsgi|xsh)|sconstruct|sconscript|snakefile"
    ),
}

_PROJECT_FILE = re.compile(
    r"""(?:.+/)?(?:
        pyproject\.toml | setup\.cfg
        | (?:[^/]+[-_.])?requirements[^/]*\.(?:txt|in) | requirements/[^/]+\.(?:txt|in)
        | constraints[^/]*\.txt
        | (?:uv|poetry|pdm)\.lock | Pipfile(?:\.lock)? | pylock[^/]*\.toml
        | environment\.ya?ml
    )""",
    re.VERBOSE,
)


def is_library_file(path: str) -> bool:
    """Return whether analyzers read a file: a module, or the marker that says if stubs are partial."""
    return path.endswith(MODULE_SUFFIXES) or bool(_PARTIAL_MARKER.fullmatch(path))


def has_python_suffix(path: str) -> bool:
    """Return whether a path ends in `.py`, `.pyi`, `.pyw` or `.ipynb`, in any case."""
    return path.lower().endswith(_SUFFIXES)


def is_stub(path: str) -> bool:
    """Return whether a path ends in `.pyi`, in any case."""
    return path.lower().endswith(".pyi")


def may_be_script(path: str) -> bool:
    """Return whether a file's name leaves it to its first line to say if it is Python."""
    return os.path.splitext(path)[1] in _SCRIPT_SUFFIXES


def has_python_shebang(data: bytes) -> bool:
    """Return whether a file that starts with these bytes asks to be run by Python."""
    return bool(_PYTHON_SHEBANG.match(data[:SHEBANG_BYTES]))


def is_project_file(path: str) -> bool:
    """Return whether a path, at any depth, is that of a project's settings, requirements or lock."""
    return bool(_PROJECT_FILE.fullmatch(path))


def lookalike_kind(path: str) -> str | None:
    """Return what a file is, such as "Cython", if it looks like Python but is not read."""
    name = path.rpartition("/")[2].lower()
    for kind, names in _LOOKALIKES.items():
        if names.fullmatch(name):
            return kind
    return None


# Modules. A *stem* is the path that a module's file, stub and folder share: `a/b` for `a.b`.


def possible_files(stem: Path | str) -> list[str]:
    """Return the paths that a module's file may have, the one that counts first."""
    return [f"{stem}{ending}" for ending in _ENDINGS]


def module_files(stem: Path) -> list[Path]:
    """Return those of a module's `possible_files` that exist."""
    return [Path(file) for file in possible_files(stem) if os.path.isfile(file)]


def module_stem(path: str) -> str:
    """Return the stem of a module's file: `a/b` for `a/b.py`, `a/b.pyi` and `a/b/__init__.py`."""
    stem = re.sub(r"\.py[iw]?\Z", "", path)
    folder, _, name = stem.rpartition("/")
    return folder if name == "__init__" and stem != path else stem


def dotted_name(path: Path) -> str:
    """Return the module name of a path below an import root: `a/b/__init__.py` gives `a.b`."""
    parts = path.with_suffix("").parts
    return ".".join(parts[:-1] if parts[-1:] == ("__init__",) else parts)


def importable_names(folder: Path) -> set[str]:
    """Return the names that an import may find in a folder. Any subfolder may be a namespace."""
    entries = os.listdir(folder) if folder.is_dir() else []
    return {name.rpartition(".")[0] if name.endswith(MODULE_SUFFIXES) else name for name in entries}


def is_regular_package(folder: Path) -> bool:
    return any(os.path.isfile(f"{folder}/{name}") for name in INIT_FILES)
