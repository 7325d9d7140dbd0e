"""Tell Python files from others, by their name or their first line."""

import os
import re

# A longer shebang line is cut here, as Linux cuts it.
SHEBANG_BYTES = 256

MODULE_SUFFIXES = (".py", ".pyi")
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


def lookalike_kind(path: str) -> str | None:
    """Return what a file is, such as "Cython", if it looks like Python but is not read."""
    name = path.rpartition("/")[2].lower()
    for kind, names in _LOOKALIKES.items():
        if names.fullmatch(name):
            return kind
    return None
