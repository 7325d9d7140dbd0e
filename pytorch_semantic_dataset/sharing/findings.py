"""The result of an audit, and its form as text. Neither holds the value of a secret or an address."""

from collections import Counter
from collections.abc import Iterator
from typing import NotRequired, TypedDict

from ..policy.authorship import GENERATED, MINIFIED, VENDORED
from ..policy.matches import EMAIL, SECRET, list_matches
from ..policy.spdx import UNKNOWN_LICENCE
from ..progress import counted

OVERLAP = "benchmark overlap"
KINDS = (SECRET, EMAIL, OVERLAP, GENERATED, VENDORED, MINIFIED)


class Finding(TypedDict):
    """One thing that an audit found.

    Attributes:
        kind: One of `KINDS`.
        source: The name of the source. An export does not record it.
        file_path: The file.
        line: The line in that file, from 1.
        detail: The rule that found a secret, or the benchmark's record and column. For a value that a
            description quotes, it also says where that is defined.
        cell: In a notebook, the number of the cell.
        cell_line: The line in that cell.
    """

    kind: str
    source: str | None
    file_path: str
    line: int
    detail: str
    cell: NotRequired[int]
    cell_line: NotRequired[int]


class LicenceOfFile(TypedDict):
    """A file's SPDX expression, with the line of its own first statement if it has one."""

    source: str | None
    file_path: str
    licence: str
    line: int | None


class Audit(TypedDict):
    """What `audit` returns.

    Attributes:
        passed: Whether there is no secret and no overlap.
        counts: The number of findings of each kind.
        findings: All of them, by kind and then in the order of the files.
        licences: The licence of each file.
    """

    passed: bool
    counts: dict[str, int]
    findings: list[Finding]
    licences: list[LicenceOfFile]


def as_audit(findings: list[Finding], licences: list[LicenceOfFile]) -> Audit:
    counts = Counter(finding["kind"] for finding in findings)
    return Audit(
        passed=not (counts[SECRET] or counts[OVERLAP]),
        counts={kind: counts[kind] for kind in KINDS},
        findings=sorted(findings, key=lambda finding: KINDS.index(finding["kind"])),
        licences=licences,
    )


def summary(audit: Audit) -> str:
    """Return an audit's counts, in two lines."""
    counts = audit["counts"]
    by_licence = Counter(file["licence"] for file in audit["licences"]).most_common()
    licences = ", ".join(f"{_shown(licence)} ({count:,})" for licence, count in by_licence)
    overlaps = f", {counted(counts[OVERLAP], OVERLAP)}" if counts[OVERLAP] else ""
    return (
        f"The audit found {list_matches(counts)}{overlaps}, and {counts[GENERATED]:,} generated, "
        f"{counts[VENDORED]:,} vendored and {counts[MINIFIED]:,} minified files.\n"
        f"Files by licence: {licences}."
    )


def listing(audit: Audit) -> Iterator[str]:
    """Yield a line for each finding, and for each file under another licence than its source's usual."""
    yield from map(finding_line, audit["findings"])
    usual: dict[str | None, str] = {}
    pairs = Counter((file["source"], file["licence"]) for file in audit["licences"])
    for (source, licence), _ in pairs.most_common():
        usual.setdefault(source, licence)
    for file in audit["licences"]:
        if file["line"] or file["licence"] != usual[file["source"]]:
            yield f"{_path(file)}:{file['line'] or 1}: licence: {_shown(file['licence'])}"
    for source, licence in usual.items():
        yield f"{source or '.'}: licence of the other files: {_shown(licence)}"


def finding_line(finding: Finding) -> str:
    """Return a finding like `shop/keys.py:3: secret: github-pat`."""
    cell = f" (cell {finding['cell']}, line {finding['cell_line']})" if "cell" in finding else ""
    detail = f": {finding['detail']}" if finding["detail"] else ""
    return f"{_path(finding)}:{finding['line']}{cell}: {finding['kind']}{detail}"


def _path(file: Finding | LicenceOfFile) -> str:
    return "/".join(filter(None, (file["source"], file["file_path"])))


def _shown(licence: str) -> str:
    return "not known" if licence == UNKNOWN_LICENCE else licence
