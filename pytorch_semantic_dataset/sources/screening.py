"""Apply the data policy to the sources, before any analyzer sees them.

A source that it changes gets another copy in the cache. There, secrets are replaced, an excluded file
has no values, and a file that may not be published is empty. So nothing of them can be quoted.
"""

import hashlib
import posixpath
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ..cache.folder import unusable_cache
from ..cache.tables import Table
from ..digests import file_digest, value_digest
from ..options import Options
from ..policy.authorship import authorship_mark
from ..policy.left_out import without_values
from ..policy.licences import SourceLicences, folder_covered_by
from ..policy.matches import EMAIL, SECRET, Match
from ..policy.overlap import Benchmark
from ..policy.redaction import redact
from ..policy.scanning import SCANS, scan
from ..policy.spdx import UNKNOWN_LICENCE, AllowedLicences
from ..progress import progress_bar
from ..python.project.layout import read_copy
from ..python.project.project import SourceFile
from .copies.copying import TREES, as_utf8, paths_in, rewrite_copy
from .copies.scanned import Matches, scan_copies
from .select import path_matcher
from .tree import SourceTree

OTHER_LICENCE, NO_LICENCE = "under another licence", "under no known licence"
CONTAMINATED = "holding a benchmark's text"
_REASONS_TO_EMPTY = (OTHER_LICENCE, NO_LICENCE, CONTAMINATED)

_WITHOUT_VALUES = Table(
    SCANS,
    "excluded",
    str,
    code=[without_values.__module__, read_copy.__module__],
    libraries=("tree-sitter", "tree-sitter-python"),
)


class Screen:
    """The data policy of a build.

    Attributes:
        benchmark: The texts that `decontaminate` names.
    """

    def __init__(self, options: Options, benchmark: Benchmark | None = None) -> None:
        """Check the licences and read the benchmark, or raise an OptionError.

        A `benchmark` that another machine has read stands in for the option.
        """
        self._cleans = options.clean
        self._replaces = {SECRET: not options.keep_secrets, EMAIL: options.clean}
        self._replaces_any = any(self._replaces.values())
        self._is_excluded = path_matcher("exclude", options.exclude)
        self._allowed = AllowedLicences(options.licences) if options.licences else None
        self.benchmark = Benchmark(options.decontaminate) if options.decontaminate else benchmark
        # The clean copy of each library so far, by the folder of its first copy.
        self._clean_libraries: dict[Path, Path] = {}

    def apply(self, trees: Sequence[SourceTree]) -> list[SourceTree]:
        """Return the trees as the analyzers may see them, with their libraries."""
        try:
            used = {base for tree in trees for base in tree.layout.library_bases}
            libraries = sorted(used - self._clean_libraries.keys())
            matches = self._scan([*(tree.layout.base for tree in trees if tree.files), *libraries])
            for base in libraries:
                self._clean_libraries[base] = _clean_library(base, matches.get(base))
            screened = []
            with progress_bar("Screening", len(trees), " sources") as bar:
                for tree in trees:
                    screened.append(self._screened(tree, matches.get(tree.layout.base, {})))
                    bar.update()
        except OSError as error:
            raise unusable_cache(TREES.path, error) from error
        return list(self._with_clean_notices(screened)) if self._replaces_any else screened

    def _wanted(self, matches: Iterable[Match]) -> list[Match]:
        return [match for match in matches if self._replaces[match.kind]]

    def _scan(self, bases: list[Path]) -> dict[Path, Matches]:
        """Return what is to be replaced in each copy."""
        return {
            base: {path: own for path, found in matches.items() if (own := self._wanted(found))}
            for base, matches in (scan_copies(bases) if self._replaces_any else {}).items()
        }

    def _with_clean_notices(self, trees: Sequence[SourceTree]) -> Iterator[SourceTree]:
        """Yield the trees with placeholders in their notices, and in the names of their licences."""
        texts = (
            (None, text)
            for tree in trees
            for text in (tree.metadata.licence or "", *tree.licences.values())
        )
        results = scan(texts, is_code=False)

        def next_clean_text(replaced: Counter[str]) -> str:
            _, text, found = next(results)
            matches = self._wanted(found)
            replaced.update(match.kind for match in matches)
            return redact(text, matches)

        for tree in trees:
            replaced = Counter(tree.replaced)
            metadata = replace(tree.metadata, licence=next_clean_text(replaced) or None)
            notices = {path: next_clean_text(replaced) for path in tree.licences}
            yield replace(tree, metadata=metadata, licences=notices, replaced=dict(replaced))

    def _screened(self, tree: SourceTree, matches: Matches) -> SourceTree:
        withheld = dict(self._reasons_to_withhold(tree))
        emptied = {path for path, reason in withheld.items() if reason in _REASONS_TO_EMPTY}
        kept = [file for file in tree.files if file.path not in emptied]
        new_texts = dict.fromkeys(emptied, "")
        new_texts |= _without_values(
            tree, [one for one in kept if one.is_named_by(self._is_excluded)]
        )
        shown = [file.path for file in kept if file.path not in new_texts]
        replaced: Counter[str] = Counter()
        for path in shown:
            if own := matches.get(_below_base(tree, path)):
                new_texts[path] = redact(tree.layout.read(path), own)
                replaced.update(match.kind for match in own)
        notices = dict(_remaining_notices(tree, shown, self._is_excluded))
        tree = replace(tree, withheld=withheld, licences=notices, replaced=dict(replaced))
        return _rewritten(tree, new_texts, self._clean_libraries)

    def _reasons_to_withhold(self, tree: SourceTree) -> Iterator[tuple[str, str]]:
        """Yield the path of each file that must give no rows, with the reason."""
        if not (self._cleans or self._allowed or self.benchmark):
            return
        licences = tree.source_licences()
        for file in tree.files:
            text = tree.layout.read(file.path)
            if reason := self._reason_to_empty(file.path, text, licences):
                yield file.path, reason
            elif self._cleans and (mark := authorship_mark(file.path, text)):
                yield file.path, mark.kind

    def _reason_to_empty(self, path: str, text: str, licences: SourceLicences) -> str | None:
        if self._allowed:
            expression = licences.of_file(path, text).expression
            if not self._allowed.allow(expression):
                return NO_LICENCE if expression == UNKNOWN_LICENCE else OTHER_LICENCE
        if self.benchmark and self.benchmark.overlaps(text):
            return CONTAMINATED
        return None


def _without_values(tree: SourceTree, files: Sequence[SourceFile]) -> dict[str, str]:
    """Return what the analyzer may see of each of some files, by its path."""
    if not files:
        return {}
    texts = _WITHOUT_VALUES.open().cached_many(
        {file.text_digest: file.path for file in files},
        lambda paths: map(without_values, map(tree.layout.read, paths)),
    )
    return {file.path: texts[file.text_digest] for file in files}


def _remaining_notices(
    tree: SourceTree, shown: Sequence[str], is_excluded: Callable[[str], bool]
) -> Iterator[tuple[str, str]]:
    """Yield the path and text of each notice. One goes with the last of the code that it covers."""
    with_code = {posixpath.dirname(file.path) + "/" for file in tree.files}
    with_shown_code = {posixpath.dirname(file) + "/" for file in shown}
    for path, text in tree.licences.items():
        prefix = f"{folder_covered_by(path)}/".removeprefix("/")
        covers_code = any(folder.startswith(prefix) for folder in with_code)
        is_needed = any(folder.startswith(prefix) for folder in with_shown_code)
        if is_needed or not (covers_code or is_excluded(path)):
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


def _clean_library(base: Path, matches: Matches | None) -> Path:
    """Return the folder of a library's copy that has placeholders for these matches."""
    if not matches:
        return base
    new_texts = {path: redact(read_copy(base / path), own) for path, own in matches.items()}
    digests = {
        path: _digest_of(new_texts[path]) if path in new_texts else file_digest(base / path)
        for path in paths_in(base)
    }
    return rewrite_copy(base, digests, new_texts)


def _below_base(tree: SourceTree, path: str) -> str:
    """Return a file's path below the cache's folder, which differs if the source is a package."""
    return path if tree.layout.root == tree.layout.base else f"{tree.layout.root.name}/{path}"


def _digest_of(text: str) -> str:
    return hashlib.sha256(as_utf8(text)).hexdigest()
