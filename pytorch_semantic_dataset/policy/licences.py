"""Work out each file's licence, from its header, the notices above it and its project's metadata."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from ..literals import header_of, line_at
from .authorship import vendor_folder
from .licence_texts import licence_in
from .spdx import UNKNOWN_LICENCE, all_of, spdx_expression

_SPDX_TAG = re.compile(r"SPDX-License-Identifier:[ \t]*([\w.+:() -]*[\w+)])", re.IGNORECASE)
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
        header = header_of(text)
        if tags := list(_SPDX_TAG.finditer(header)):
            expressions = [spdx_expression(tag[1]) or UNKNOWN_LICENCE for tag in tags]
            return FileLicence(all_of(expressions), line_at(header, tags[0].start()))
        around, stated = self._around(path), licence_in(header)
        if stated is None:
            return FileLicence(around)
        # A GNU licence's own text never says whether later versions may be chosen.
        is_same = _GNU_SUFFIX.sub("", around) == _GNU_SUFFIX.sub("", stated)
        if is_same or around == UNKNOWN_LICENCE:
            return FileLicence(stated, 1)
        # As with "under the MIT or the Apache licence", the header may name one of a choice.
        is_a_choice = stated in around.split(" OR ")
        return FileLicence(around if is_a_choice else all_of([around, stated]), 1)

    def _around(self, path: str) -> str:
        """Return the licence of the nearest folder above a file. The project's says nothing of vendors."""
        folder, vendor = posixpath.dirname(path), vendor_folder(path)
        while folder and folder not in self._by_folder:
            if folder == vendor:
                return UNKNOWN_LICENCE
            folder = posixpath.dirname(folder)
        return self._by_folder.get(folder, self.project)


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


def _project_licence(declared: str, at_top: str) -> str:
    if expression := spdx_expression(declared):
        return expression
    if at_top != UNKNOWN_LICENCE:
        return at_top
    return licence_in(declared) or UNKNOWN_LICENCE
