"""Work out each file's licence, from its own words, its row, and the notices and metadata above it.

All that is stated counts. What is not recognised counts as `UNKNOWN_LICENCE`, and so does silence.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .authorship import vendor_folder
from .licence_names import Names, exact, expression_of, without_choices_made
from .licence_wording import SEPARATOR, Statement, read_field, read_licence_file, read_remark
from .own_licence import own_licence
from .spdx import UNKNOWN_LICENCE, is_permissive

# SPDX's word for a file that was found to have no licence. Only a row says that.
UNLICENSED = "NONE"

# The folders in which a wheel, REUSE and a source's repository keep the notices of the whole project.
_PROJECT_FOLDER = re.compile(
    r"^(?:(?:.+/)?[^/]+\.dist-info(?:/licenses|/license_files)?|repository)(?:/|$)|(?:^|/)LICENSES$"
)
# Such notices often state no terms.
_REMARKS = re.compile(
    r"(?!.*licen).*(?:notice|copyright|author|contribut|credit|thank|readme|change|conduct)",
    re.IGNORECASE,
)
# Such notices give the terms of what a project uses, and not its own.
_ON_OTHERS = re.compile(r"notice|(?:third|3rd).?party|bundled|vendor|dependenc", re.IGNORECASE)


class FileLicence(NamedTuple):
    """A file's licence.

    Attributes:
        expression: An SPDX expression. `UNKNOWN_LICENCE` stands in it for terms that are not known.
        line: The line of the file's own first statement, if it has one.
    """

    expression: str
    line: int | None = None


class SourceLicences:
    """The licences of one source."""

    def __init__(
        self,
        declared: str | None,
        notices: Mapping[str, str],
        stated: Mapping[str, str] | None = None,
    ) -> None:
        """Take all that a source says outside its code.

        Args:
            declared: The licences that its metadata names.
            notices: The texts of its notices, by path.
            stated: The licences that are named for single folders and files, by path.
        """
        self._stated = dict(stated or {})
        self._declared = read_field(declared or "")
        self._notices: dict[str, dict[str, str]] = defaultdict(dict)
        for path, text in notices.items():
            self._notices[folder_covered_by(path)][path] = text
        self._by_folder: dict[str, Statement] = {}

    def of_file(self, path: str, text: str) -> FileLicence:
        """Return the licence of a file of the source.

        An SPDX tag takes the place of the folder's licence. Anything else that the file states may
        be about a borrowed part, so it counts beside the folder's.
        """
        own = own_licence(text)
        around = Statement() if own.is_tagged else self._of_folder(posixpath.dirname(path))
        row = self._stated.get(path, "").split(SEPARATOR)
        of_row = read_field(SEPARATOR.join(name for name in row if name != UNLICENSED))
        names = own.names | around.names | of_row
        # A table gives a vendored file the licence of the project that copied it.
        row_grants = of_row and not vendor_folder(path)
        if not (own.grants or ((around.grants or row_grants) and UNLICENSED not in row)):
            limiting = (name for name in exact(names) if not is_permissive(name))
            names = frozenset([UNKNOWN_LICENCE, *limiting])
        return FileLicence(expression_of(names), own.line)

    def _of_folder(self, folder: str) -> Statement:
        """Return what holds in a folder. A licence file there takes the place of all that is above."""
        statement = self._by_folder.get(folder)
        if statement is None:
            noticed = _stated_in(self._notices.get(folder, {}))
            named = read_field(self._stated.get(folder, ""))
            named |= frozenset() if folder else self._declared
            # The project's licence says nothing of vendors.
            is_top = not folder or noticed.grants or folder == vendor_folder(f"{folder}/")
            above = Statement() if is_top else self._of_folder(posixpath.dirname(folder))
            statement = self._by_folder[folder] = Statement(
                without_choices_made(noticed.names | named) | above.names,
                noticed.grants or bool(named) or above.grants,
            )
        return statement


def as_field(names: Iterable[str]) -> str:
    """Return names as one text, in the form that `SourceLicences` takes."""
    return SEPARATOR.join(sorted(set(names)))


def licence_of_row(values: Iterable[object], licence_type: object) -> str:
    """Return what a table's row says of its file, from its licence columns and The Stack's verdict."""
    names: set[str] = set()
    for value in values:
        for one in value if isinstance(value, list) else [value]:
            if isinstance(one, str):
                names |= {UNLICENSED} if one == UNLICENSED else read_field(one)
            # A float is the NaN with which pandas writes a missing value.
            elif one and not isinstance(one, float):
                names.add(UNKNOWN_LICENCE)
    if licence_type == "no_license":
        names.add(UNLICENSED)
    elif licence_type == "non_permissive" and all(map(is_permissive, exact(frozenset(names)))):
        names.add(UNKNOWN_LICENCE)
    return as_field(names)


def folder_covered_by(notice_path: str) -> str:
    """Return the folder of the source that a notice applies to. The top is ""."""
    return _PROJECT_FOLDER.sub("", posixpath.dirname(notice_path))


def read_notice(path: str, text: str) -> Statement:
    """Return what a notice states."""
    name = posixpath.basename(path)
    if _REMARKS.match(name):
        names, grants = read_remark(text, is_on_terms=True)
    else:
        names, grants = read_licence_file(text), True
    return Statement(names, grants and not _ON_OTHERS.search(name))


def _stated_in(notices: Mapping[str, str]) -> Statement:
    """Return what the notices of one folder state together."""
    statements = [read_notice(path, text) for path, text in notices.items()]
    names: Names = frozenset().union(*(statement.names for statement in statements))
    # This LGPL is a set of additions to the GPL, whose text comes with it.
    if "LGPL-3.0" in names:
        names -= {"GPL-3.0"}
    return Statement(names, any(statement.grants for statement in statements))
