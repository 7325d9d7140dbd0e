"""Show an analyzer a notebook's module as its cells are run, with every name in its place."""

import re
from pathlib import Path

from ..project.cells import UNKNOWN_VALUE
from ..project.notebooks import is_notebook

# A letter that no real name has, so that no analyzer knows the value of a name made of it.
UNBOUND = "ǂ"

_UNKNOWN = re.compile(
    # What a magic gives.
    rf"(=[ \t]*)({re.escape(UNKNOWN_VALUE)})(?=;|$)"
    # A cell that fails or is interrupted does not keep the next one from running.
    r"|^(assert[ (]+)(False|0)\b"
    r"|^(while[ (]+)(True|1)\b(?!(?:.|\n(?![^\s#]))*?\bbreak\b)",
    re.MULTILINE,
)
_RAISE = re.compile(r"^raise\b", re.MULTILINE)
_EXIT = re.compile(r"^(?:sys\.exit|exit|quit)\([^#\n]*\)(?=[ \t]*(?:#|$))", re.MULTILINE)


def as_run(file: Path, text: str) -> str:
    """Return the text in which a magic's value is unknown, and no cell ends the module.

    The text of any other file than a notebook is returned as it is.
    """
    if not is_notebook(file.name):
        return text
    text = _UNKNOWN.sub(_unbound, text)
    # Each becomes a tuple, after which a type checker goes on.
    return _EXIT.sub(r"\g<0>,", _RAISE.sub(f"{UNBOUND * 4},", text))


def _unbound(found: re.Match[str]) -> str:
    before, value = filter(None, found.groups())
    return before + UNBOUND * len(value)
