"""`audit`: list what a data policy asks about in a store or an export."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ..files.location import Url, locate
from ..options.checks import as_strings, path_as_text
from ..options.keywords import StrPath
from ..policy.authorship import authorship_mark
from ..policy.licences import SourceLicences
from ..policy.matches import Match
from ..policy.overlap import Benchmark
from ..policy.scanning import scan
from ..policy.spdx import UNKNOWN_LICENCE
from ..progress import progress_bar
from ..python.project.notebooks import cell_positions, is_notebook
from ..python.syntax.strings_and_comments import line_at
from ..store.card.edits import Card
from ..store.reader import Store
from ..store.source_table import StoredNotices, stored_notices
from .exported import card_of_export, exported_code, exported_notices
from .findings import OVERLAP, Audit, Finding, LicenceOfFile, as_audit
from .quotations import quotations


class _Code(NamedTuple):
    """Where a text comes from. It is a whole file, unless it is from an export of sampled rows."""

    source: str | None
    file_path: str
    licences: SourceLicences
    first_line: int = 1


def audit(
    store: Store | StrPath | Url, *, against: StrPath | Sequence[StrPath] | None = None
) -> Audit:
    """List the secrets, e-mail addresses, licences, and generated or vendored files of some data.

    The result never holds a secret's value, and nothing is sent over the network to check one.

    Args:
        store: A store, its path or URL, or the folder of an export.
        against: A file of benchmark texts to look for, or a list of such files.

    Returns:
        A dict that can be written as JSON. `findings` has the `kind`, `source`, `file_path`, `line`
        and `detail` of each, and `counts` their number by kind. `licences` has each file's SPDX
        expression. `passed` says whether there is no secret and no overlap with the benchmark.

    Raises:
        StoreError: The store or the export is missing or damaged.
        OptionError: The benchmark cannot be read.
        ModelError: The tokenizer of an export cannot be loaded.

    Example:
        >>> result = psd.audit("store")
        >>> result["passed"], result["counts"]["secret"], result["licences"][0]["file_path"]
        (True, 0, 'garage/core.py')
    """
    benchmarks = as_strings("against", path_as_text(against))
    benchmark = Benchmark(benchmarks) if benchmarks else None
    location = store.path if isinstance(store, Store) else locate(store)
    if isinstance(location, Path) and (card := card_of_export(location)):
        findings, licences = _audit_code(_code_of_export(location, card), benchmark, None)
        return as_audit([*findings, *_findings_in_notices(exported_notices(location))], licences)
    store = store if isinstance(store, Store) else Store(location)
    findings, licences = _audit_code(_code_of_store(store), benchmark, store.stats["files"])
    findings += [*_findings_in_quotations(store), *_findings_in_notices(stored_notices(store))]
    return as_audit(findings, licences)


def _code_of_store(store: Store) -> Iterator[tuple[_Code, str]]:
    groups = store.row_groups("files", columns=["source", "file_path", "text"])
    files = (file for group in groups for file in group.to_pylist())
    # Both tables are in the order of the sources.
    notices = stored_notices(store)
    for source, own_files in groupby(files, lambda file: file["source"]):
        own = next(one for one in notices if one.source == source)
        licences = SourceLicences(own.declared, own.notices, own.stated)
        for file in own_files:
            yield _Code(source, file["file_path"], licences), file["text"]


def _code_of_export(folder: Path, card: Card) -> Iterator[tuple[_Code, str]]:
    # Dense rows do not name their source, so the terms around a file are not known.
    licences = SourceLicences(UNKNOWN_LICENCE, {})
    for code in exported_code(folder, card):
        yield _Code(None, code.file_path, licences, code.first_line), code.text


def _audit_code(
    texts: Iterable[tuple[_Code, str]], benchmark: Benchmark | None, total: int | None
) -> tuple[list[Finding], list[LicenceOfFile]]:
    findings: list[Finding] = []
    licences = []
    with progress_bar("Auditing", total, " files") as bar:
        for code, text, matches in scan(texts):
            findings += _findings_in(code, text, matches, benchmark)
            if code.first_line == 1:
                licence, line = code.licences.of_file(code.file_path, text)
                licences.append(
                    LicenceOfFile(
                        source=code.source, file_path=code.file_path, licence=licence, line=line
                    )
                )
            bar.update()
    return findings, licences


def _findings_in(
    code: _Code, text: str, matches: list[Match], benchmark: Benchmark | None
) -> Iterator[Finding]:
    found = [(match.kind, line_at(text, match.start), match.rule) for match in matches]
    if benchmark:
        found += [(OVERLAP, line, label) for line, label in benchmark.overlaps(text)]
    is_whole = code.first_line == 1
    if is_whole and (mark := authorship_mark(code.file_path, text)):
        found.append((mark.kind, mark.line, ""))
    cells = cell_positions(text) if found and is_whole and is_notebook(code.file_path) else {}
    for kind, line, detail in found:
        finding = Finding(
            kind=kind,
            source=code.source,
            file_path=code.file_path,
            line=code.first_line + line - 1,
            detail=detail,
        )
        if line in cells:
            finding["cell"], finding["cell_line"] = cells[line]
        yield finding


def _findings_in_notices(sources: Iterable[StoredNotices]) -> Iterator[Finding]:
    texts = (
        ((source, path), text)
        for source, declared, notices, _ in sources
        for path, text in [("(metadata)", declared or ""), *notices.items()]
    )
    for (source, path), text, matches in scan(texts, is_code=False):
        for match in matches:
            line = line_at(text, match.start)
            yield Finding(
                kind=match.kind, source=source, file_path=path, line=line, detail=match.rule
            )


def _findings_in_quotations(store: Store) -> Iterator[Finding]:
    """Yield what descriptions have brought into a store from files that it does not hold."""
    for quoted, text, matches in scan(quotations(store)):
        for match in matches:
            use = quoted[line_at(text, match.start) - 1]
            detail = ", ".join(filter(None, (match.rule, f"quoted from {use.origin}")))
            yield Finding(
                kind=match.kind,
                source=use.source,
                file_path=use.file_path,
                line=use.line,
                detail=detail,
            )
