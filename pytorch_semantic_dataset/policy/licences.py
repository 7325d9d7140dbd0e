"""Work out each file's licence, from its header, the notices above it and its project's metadata."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from ..literals import Literals, header_of, line_at
from .authorship import vendor_folder
from .licence_texts import licence_in, licences_in
from .spdx import UNKNOWN_LICENCE, all_of, ids_in, spdx_expression

_SPDX_TAG = re.compile(r"SPDX-License-Identifier:[ \t]*([\w.+:() -]*[\w+)])")
# The folders in which a wheel, REUSE and a source's repository keep the notices of the whole project.
_PROJECT_FOLDER = re.compile(
    r"^(?:(?:.+/)?[^/]+\.dist-info(?:/licenses|/license_files)?|repository)(?:/|$)|(?:^|/)LICENSES$"
)
# Other notices, such as NOTICE and COPYRIGHT, often state no terms.
_STATES_TERMS = re.compile(r"licen|copying", re.IGNORECASE)
_GNU_SUFFIX = re.compile(r"-(?:only|or-later)$")

# Many repositories have the very same notice.
_licence_in_notice = lru_cache(maxsize=64)(licence_in)


class FileLicence(NamedTuple):
    """A file's licence.

    Attributes:
        expression: An SPDX expression, or `UNKNOWN_LICENCE`.
        line: The line of the file's own header that has a say in it, if there is one.
    """

    expression: str
    line: int | None = None


class SourceLicences:
    """The licences of one source.

    Attributes:
        project: The expression that covers the files for which nothing nearer is stated.
    """

    def __init__(self, declared: str | None, notices: Mapping[str, str]) -> None:
        """Take the licence that the source's metadata names, and its notices' texts by path."""
        by_folder: dict[str, dict[str, str]] = defaultdict(dict)
        for path, text in notices.items():
            by_folder[folder_covered_by(path)][path] = text
        self._by_folder = {
            folder: licence for folder, own in by_folder.items() if (licence := _stated_in(own))
        }
        at_top = self._by_folder.pop("", UNKNOWN_LICENCE)
        self.project = _project_licence(declared or "", at_top)

    def of_file(self, path: str, text: str) -> FileLicence:
        """Return the licence of a file of the source.

        An SPDX tag outranks all else. A licence that the header states in words may be that of a
        borrowed part, so it counts beside the folder's.
        """
        header, tags = header_of(text), list(_SPDX_TAG.finditer(text))
        # Below the header, a tag counts only as a comment of its own, and not inside a template.
        literals = Literals(text) if tags and tags[-1].start() >= len(header) else None
        tags = [tag for tag in tags if tag.start() < len(header) or _is_comment(tag, literals)]
        if tags:
            expressions = [spdx_expression(tag[1]) or UNKNOWN_LICENCE for tag in tags]
            return FileLicence(all_of(expressions), line_at(text, tags[0].start()))
        licence, stated = self._around(path), licences_in(header)
        for one in stated:
            licence = together(one, licence)
        return FileLicence(licence, 1 if stated else None)

    def _around(self, path: str) -> str:
        """Return the licence of the nearest folder above a file. The project's says nothing of vendors."""
        folder, vendor = posixpath.dirname(path), vendor_folder(path)
        while folder and folder not in self._by_folder:
            if folder == vendor:
                return UNKNOWN_LICENCE
            folder = posixpath.dirname(folder)
        return self._by_folder.get(folder, self.project)


def named_licence(name: str) -> str:
    """Return the expression that a free-form name stands for, or `UNKNOWN_LICENCE`."""
    return spdx_expression(name) or licence_in(name) or UNKNOWN_LICENCE


def together(first: str, second: str) -> str:
    """Return the licence of code about which two things are stated. If they disagree, both count."""
    if UNKNOWN_LICENCE in (first, second):
        return second if first == UNKNOWN_LICENCE else first
    # A GNU licence's own text never says whether later versions may be chosen.
    own, other = ({_GNU_SUFFIX.sub("", id_) for id_ in ids_in(one)} for one in (first, second))
    if other <= own:
        return first
    return second if own <= other else all_of([first, second])


def folder_covered_by(notice_path: str) -> str:
    """Return the folder of the source that a notice applies to. The top is ""."""
    return _PROJECT_FOLDER.sub("", posixpath.dirname(notice_path))


def _stated_in(notices: Mapping[str, str]) -> str | None:
    """Return what the notices of one folder state together, or None if none states any terms."""
    found = {licence for text in notices.values() if (licence := _licence_in_notice(text))}
    # The LGPL is a set of additions to the GPL, whose text comes with it.
    if any(licence.startswith("LGPL") for licence in found):
        found = {licence for licence in found if not licence.startswith("GPL")}
    if found:
        return all_of(found)
    names = map(posixpath.basename, notices)
    return UNKNOWN_LICENCE if any(map(_STATES_TERMS.search, names)) else None


def _is_comment(tag: re.Match[str], literals: Literals | None) -> bool:
    start = literals.start_of(tag.start()) if literals else None
    return start is not None and tag.string[start : tag.start()].strip() == "#"


def _project_licence(declared: str, at_top: str) -> str:
    if expression := spdx_expression(declared):
        return together(expression, at_top)
    return at_top if at_top != UNKNOWN_LICENCE else named_licence(declared)
