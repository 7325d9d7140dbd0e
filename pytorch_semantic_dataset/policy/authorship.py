"""Recognise code that a project's own people did not write: generated, vendored or minified."""

import re
from typing import NamedTuple

from ..python.syntax.strings_and_comments import header_of, line_at

GENERATED, VENDORED, MINIFIED = "generated", "vendored", "minified"

_VENDOR_FOLDER = re.compile(
    r"(?:^|/)_*(?:vendor(?:ed|s)?|(?:third|3rd)[-_]?party|extern|externals)(?=/)", re.IGNORECASE
)
_GENERATED_NAME = re.compile(r"_pb2(?:_grpc)?\.pyi?$")
# A docstring may well speak of things that are generated, so these are all about the file itself.
_GENERATED_NOTE = re.compile(
    r"""(?<![\w`'"])@generated\b
    | (?:^[\ \t]*\#|["']{3}\s?) [^\w\n]{0,80}
      (?: (?:this\ |the\ )? (?:(?:file|module|code|source|stub)\ )? (?:is\ |was\ |has\ been\ )?
          (?:auto(?:matically)?|machine)[-\ ]?generated
          (?:[.!:,]|\ *$|\ (?:by|from|with|using|file|code|-))
        # A line that merely goes on from the one above begins with a small letter.
        | (?:(?:file|module|code)\ g|(?-i:G))enerated\ (?:automatically|by\ |file|code) )
    | \bthis\ (?:\w+\ )?(?:file|module|code)\ (?:is|was|has\ been)\ (?:auto(?:matically)?[-\ ]?)?generated
    | \bgenerated\b .* \bdo\ not\ (?:edit|modify)\b
    | \bdo\ not\ (?:edit|modify)\b .* generated\b
    | \bform\ implementation\ generated\ from""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)
_LINES_OF_NOTE = 30
_LONG_LINE = 500


class Mark(NamedTuple):
    """Why a file is not taken for the project's own writing, and the line that shows it."""

    kind: str
    line: int


def vendor_folder(path: str) -> str | None:
    """Return the innermost folder above a file that is meant for other projects' code, if any."""
    ends = [match.end() for match in _VENDOR_FOLDER.finditer(path)]
    return path[: ends[-1]] if ends else None


def authorship_mark(path: str, text: str) -> Mark | None:
    """Return the mark of a vendored, generated or minified file, and None for any other."""
    if vendor_folder(path):
        return Mark(VENDORED, 1)
    note = _GENERATED_NOTE.search(header_of(text))
    if note and (line := line_at(text, note.end())) <= _LINES_OF_NOTE:
        return Mark(GENERATED, line)
    if _GENERATED_NAME.search(path):
        return Mark(GENERATED, 1)
    lengths = list(map(len, text.split("\n")))
    if 2 * sum(length for length in lengths if length > _LONG_LINE) > len(text):
        return Mark(MINIFIED, lengths.index(max(lengths)) + 1)
    return None
