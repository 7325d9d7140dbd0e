"""Find what a Python file says about its own licence, wherever in the file that stands."""

import re
from bisect import bisect
from collections.abc import Iterator
from typing import NamedTuple

from ..python.syntax.strings_and_comments import STRING, STRING_OR_COMMENT, header_of, line_at
from .licence_names import Names, without_choices_made
from .licence_wording import Statement, read_field, read_remark

# Below the header, a remark without any of these is not read, which spares nearly all of them.
_CUES = (
    "licen", "copyright", "gpl", "cc by", "cc-by", "commons", "permission is", "redistribution and",
    "proprietary", "confidential", "commercial", "research", "academic", "purposes only", "use only",
)  # fmt: skip
_TAG = re.compile(r"SPDX-License-Identifier:(.*)", re.IGNORECASE)
_ASSIGNED = re.compile(r"\s*__(?P<name>licen[sc]e|copyright)__\s*(?::[^=]*)?=[\s(\\]*[rRuU]?")
_STRINGS = re.compile(rf"(?:\s*[rRuU]?(?:{STRING}))+", re.DOTALL)
_QUOTES = "\"'"
_LONGEST_LEAD = 80


class OwnLicence(NamedTuple):
    """What a file states.

    Attributes:
        names: The licences that count for it.
        grants: Whether it gives itself a licence, and does not just speak of one.
        is_tagged: Whether an SPDX tag does that.
        line: The line of its first statement, if it has one.
    """

    names: Names = frozenset()
    grants: bool = False
    is_tagged: bool = False
    line: int | None = None


def own_licence(code: str) -> OwnLicence:
    """Return what a file's tags, comments, docstrings and `__license__` state together."""
    found = [one for one in _statements(code) if one[1].names]
    if not found:
        return OwnLicence()
    return OwnLicence(
        names=without_choices_made(name for _, statement, _ in found for name in statement.names),
        grants=any(statement.grants for _, statement, _ in found),
        # The tag of a snippet says nothing of the file around it.
        is_tagged=any(is_tag for _, _, is_tag in found) and "SPDX-SnippetBegin" not in code,
        line=line_at(code, min(offset for offset, _, _ in found)),
    )


def _statements(code: str) -> Iterator[tuple[int, Statement, bool]]:
    """Yield each statement's offset, the statement, and whether it is an SPDX tag."""
    header_end = len(header_of(code))
    cues = _cues_in(code)
    for start, end in _literals(code, max([header_end - 1, *cues])):
        # The cue of an assignment stands before its string.
        if start >= header_end and bisect(cues, start - _LONGEST_LEAD) == bisect(cues, end):
            continue
        text = code[start:end]
        lead = _lead(code, start)
        if text[0] != "#" and (assigned := _ASSIGNED.fullmatch(_statement_before(code, start))):
            yield start, _assigned(assigned["name"], code, start), False
        elif text[0] == "#" or _is_docstring(code, start, lead):
            is_top_level = not lead.strip("rRuU")
            if is_top_level or text[0] == "#":
                for tag in _TAG.finditer(text):
                    names = read_field(tag[1].strip(" \t\"'*/>#.-"))
                    yield start + tag.start(), Statement(names, grants=True), True
                text = _TAG.sub("", text)
            yield start, read_remark(text.strip(_QUOTES), is_on_terms=is_top_level), False


def _literals(code: str, last: int) -> Iterator[tuple[int, int]]:
    """Yield the span of each string and of each run of comments, up to the first after an offset."""
    start = end = 0
    for literal in STRING_OR_COMMENT.finditer(code):
        are_comments = end and literal[0][0] == code[start] == "#"
        gap = code[end : literal.start()]
        if are_comments and gap.isspace() and gap.rpartition("\n")[2] == _lead(code, start):
            end = literal.end()
            continue
        if end:
            yield start, end
        if start > last:
            return
        start, end = literal.span()
    if end:
        yield start, end


def _cues_in(code: str) -> list[int]:
    # `lower` keeps every offset, but for this letter.
    lowered = code.replace("İ", "I").lower()
    present = [cue for cue in _CUES if cue in lowered]
    return sorted(found.start() for cue in present for found in re.finditer(cue, lowered))


def _lead(code: str, start: int) -> str:
    """Return what stands before a literal on its line."""
    return code[max(start - _LONGEST_LEAD, 0) : start].rpartition("\n")[2]


def _statement_before(code: str, start: int) -> str:
    """Return what leads up to a string on its line, or on the line above if it begins its own."""
    lines = code[max(start - _LONGEST_LEAD, 0) : start].split("\n")
    return lines[-1] if lines[-1].strip(" \trRuU") else "\n".join(lines[-2:])


def _is_docstring(code: str, start: int, lead: str) -> bool:
    is_argument = _statement_before(code, start).rstrip(" \t\nrRuU").endswith(tuple("([{,=+\\"))
    is_after_comment = _statement_before(code, start).lstrip().startswith("#")
    return not lead.strip(" \trRuU") and (is_after_comment or not is_argument)


def _assigned(name: str, code: str, start: int) -> Statement:
    strings = _STRINGS.match(code, start)
    parts = re.findall(STRING, strings[0] if strings else "", re.DOTALL)
    value = "".join(part.strip(_QUOTES) for part in parts).replace("\\n", "\n")
    if name == "copyright":
        return read_remark(value, is_on_terms=True)
    return Statement(read_field(value), grants=True)
