"""Apply `clean`, `licences` and `decontaminate` to the sources, before any analyzer sees them.

A source that they change gets another copy in the cache. Its secrets and addresses are replaced there,
and a file that may not be published is empty, so that nothing of it can be quoted.
"""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from ..cache import cache_folder, unusable_cache
from ..digests import file_digest, value_digest
from ..options import Options
from ..policy.authorship import authorship_mark
from ..policy.licences import SourceLicences, folder_covered_by
from ..policy.matches import Match
from ..policy.overlap import Benchmark
from ..policy.redaction import distinctive_values, redact, with_repeats
from ..policy.scanning import scan
from ..policy.spdx import UNKNOWN_LICENCE, AllowedLicences
from ..progress import progress_bar
from .copying import as_utf8, file_list_of, rewrite_copy
from .layout import read_copy
from .tree import SourceTree

OTHER_LICENCE, NO_LICENCE = "under another licence", "under no known licence"
CONTAMINATED = "holding a benchmark's text"

# The matches of each file that has any, by its path below the folder of its copy.
_Matches = dict[str, list[Match]]


class Screen:
    """The data policy of a build.

    Attributes:
        replaced: How many secrets and e-mail addresses were replaced in the sources, by kind.
    """

    def __init__(self, options: Options) -> None:
        """Check the licences and read the benchmark, or raise an OptionError."""
        self.replaced: Counter[str] = Counter()
        self._cleans = options.clean
        self._allowed = AllowedLicences(options.licences) if options.licences else None
        self._benchmark = Benchmark(options.decontaminate) if options.decontaminate else None

    def apply(self, trees: Sequence[SourceTree]) -> list[SourceTree]:
        """Return the trees as the analyzers may see them, with their libraries."""
        if not (self._cleans or self._allowed or self._benchmark):
            return list(trees)
        try:
            libraries = sorted({base for tree in trees for base in tree.layout.library_bases})
            matches = self._scan([*(tree.layout.base for tree in trees if tree.files), *libraries])
            clean_libraries = {base: _clean_library(base, matches.get(base)) for base in libraries}
            screened = []
            with progress_bar("Screening", len(trees), " sources") as bar:
                for tree in self._with_clean_notices(trees) if self._cleans else trees:
                    own = matches.get(tree.layout.base, {})
                    screened.append(self._screened(tree, own, clean_libraries))
                    bar.update()
            return screened
        except OSError as error:
            raise unusable_cache(cache_folder("trees"), error) from error

    def _scan(self, bases: list[Path]) -> dict[Path, _Matches]:
        """Return the matches of each copy. All are scanned together, since each scan starts slowly."""
        if not self._cleans:
            return {}
        texts = (
            ((base, path), read_copy(base / path))
            for base in dict.fromkeys(bases)
            for path in _paths_in(base)
        )
        found = {}
        with progress_bar("Scanning", None, " files") as bar:
            for base, results in groupby(scan(texts), lambda result: result[0][0]):
                matches, values = {}, set[str]()
                for (_, path), text, own in results:
                    matches[path] = own
                    values.update(distinctive_values(text, own))
                    bar.update()
                # A rule may know a secret only by the name that one file gives it.
                if values:
                    for path, own in matches.items():
                        matches[path] = with_repeats(read_copy(base / path), own, values)
                found[base] = {path: own for path, own in matches.items() if own}
        return found

    def _with_clean_notices(self, trees: Sequence[SourceTree]) -> Iterator[SourceTree]:
        """Yield the trees with placeholders in their notices, and in the names of their licences."""
        texts = (
            (None, text)
            for tree in trees
            for text in (tree.metadata.licence or "", *tree.licences.values())
        )
        results = scan(texts, is_code=False)

        def next_clean_text() -> str:
            _, text, matches = next(results)
            self.replaced.update(match.kind for match in matches)
            return redact(text, matches)

        for tree in trees:
            metadata = replace(tree.metadata, licence=next_clean_text() or None)
            notices = {path: next_clean_text() for path in tree.licences}
            yield replace(tree, metadata=metadata, licences=notices)

    def _screened(
        self, tree: SourceTree, matches: _Matches, libraries: Mapping[Path, Path]
    ) -> SourceTree:
        licences = tree.source_licences()
        withheld, new_texts, emptied = {}, {}, set()
        for file in tree.files:
            text = tree.layout.read(file.path)
            if reason := self._reason_to_empty(file.path, text, licences):
                withheld[file.path], new_texts[file.path] = reason, ""
                emptied.add(file.path)
                continue
            if self._cleans and (mark := authorship_mark(file.path, text)):
                withheld[file.path] = mark.kind
            if own := matches.get(_below_base(tree, file.path)):
                new_texts[file.path] = redact(text, own)
                self.replaced.update(match.kind for match in own)
        notices = dict(_remaining_notices(tree, emptied))
        return _rewritten(replace(tree, withheld=withheld, licences=notices), new_texts, libraries)

    def _reason_to_empty(self, path: str, text: str, licences: SourceLicences) -> str | None:
        if self._allowed:
            expression = licences.of_file(path, text).expression
            if not self._allowed.allow(expression):
                return NO_LICENCE if expression == UNKNOWN_LICENCE else OTHER_LICENCE
        if self._benchmark and self._benchmark.overlaps(text):
            return CONTAMINATED
        return None


def _remaining_notices(tree: SourceTree, emptied: set[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and text of each notice, unless all the code that it covers is gone."""
    for path, text in tree.licences.items():
        prefix = f"{folder_covered_by(path)}/".removeprefix("/")
        covered = {file.path for file in tree.files if file.path.startswith(prefix)}
        if not (covered and covered <= emptied):
            yield path, text


def _rewritten(
    tree: SourceTree, new_texts: Mapping[str, str], libraries: Mapping[Path, Path]
) -> SourceTree:
    """Return a tree in which some files have new texts, and whose libraries are these other copies."""
    base = new_base = tree.layout.base
    if new_texts:
        digests = {path: _digest_of(text) for path, text in new_texts.items()}
        files = tuple(
            replace(file, text_digest=digests.get(file.path, file.text_digest))
            for file in tree.files
        )
        new_base = rewrite_copy(
            base,
            {_below_base(tree, file.path): file.text_digest for file in files},
            {_below_base(tree, path): text for path, text in new_texts.items()},
        )
        # It does not follow from the old digest, with which a guess at a password could be checked.
        digest = value_digest([(file.path, file.text_digest, file.is_ignored) for file in files])
        tree = replace(tree, files=files, digest=digest)
    layout = tree.layout.moved(lambda folder: new_base if folder == base else libraries[folder])
    return replace(tree, layout=layout)


def _clean_library(base: Path, matches: _Matches | None) -> Path:
    """Return the folder of a library's copy that has placeholders for these matches."""
    if not matches:
        return base
    new_texts = {path: redact(read_copy(base / path), own) for path, own in matches.items()}
    digests = {
        path: _digest_of(new_texts[path]) if path in new_texts else file_digest(base / path)
        for path in _paths_in(base)
    }
    return rewrite_copy(base, digests, new_texts)


def _paths_in(base: Path) -> list[str]:
    return list(json.loads(file_list_of(base).read_bytes()))


def _below_base(tree: SourceTree, path: str) -> str:
    """Return a file's path below the cache's folder, which differs if the source is a package."""
    return path if tree.layout.root == tree.layout.base else f"{tree.layout.root.name}/{path}"


def _digest_of(text: str) -> str:
    return hashlib.sha256(as_utf8(text)).hexdigest()
