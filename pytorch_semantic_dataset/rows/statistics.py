"""What a build made, and what it left out or could not resolve."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from ..policy.matches import list_matches
from ..progress import counted
from ..python.syntax.type_names import is_informative
from ..sources.seen import Seen
from ..sources.select import list_counts
from .analysed_file import AnalysedFile
from .streams import SPAN

_UNSEEN_PACKAGES_LISTED = 8
_UNSEEN_PACKAGES_STORED = 100


@dataclass
class Statistics:
    """The counts of one file, or the sum of several files' counts.

    Attributes:
        files: How many files were analysed.
        rows: How many rows they gave, by split.
        tokens: How many tokens those rows hold.
        tokens_with_symbol: How many of these overlap an identifier.
        identifiers: How many identifiers were described.
        with_definition: How many of these were traced to a definition.
        with_type: How many of these have a type that says something.
        analyzer_failures: On how many questions the analyzer raised an error.
        cut_short: The paths of the files that were described from syntax alone.
        skipped: How many files gave no rows, by reason.
        other_languages: How many files of the sources are in each other programming language.
        failed_sources: The names of the sources that could not be fetched.
        unseen_names: How many identifiers come from packages that the analyzer could not see.
        unseen_packages: The same by package. A manifest keeps only those with the most names.
        replaced: How many secrets and e-mail addresses were replaced in the sources, by kind.
        licences: How many of a store's files are under each SPDX expression.
    """

    files: int = 0
    rows: dict[str, int] = field(default_factory=dict)
    tokens: int = 0
    tokens_with_symbol: int = 0
    identifiers: int = 0
    with_definition: int = 0
    with_type: int = 0
    analyzer_failures: int = 0
    cut_short: list[str] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)
    other_languages: dict[str, int] = field(default_factory=dict)
    failed_sources: list[str] = field(default_factory=list)
    unseen_names: int = 0
    unseen_packages: dict[str, int] = field(default_factory=dict)
    replaced: dict[str, int] = field(default_factory=dict)
    licences: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of_file(cls, file: AnalysedFile) -> "Statistics":
        """Count one file."""
        analysis = file.analysis
        indexes = np.array(analysis.info_indexes, dtype=np.int32)
        counts = np.bincount(indexes, minlength=len(analysis.symbol_infos)).tolist()
        uses = list(zip(analysis.symbol_infos, counts, strict=True))
        return cls(
            files=1,
            rows={file.split: len(file.rows)},
            tokens=sum(len(row.tokens) for row in file.rows),
            tokens_with_symbol=sum(int(np.count_nonzero(row)) for row in file.aligned(SPAN.name)),
            identifiers=len(analysis.starts),
            with_definition=sum(count for info, count in uses if info.definition is not None),
            with_type=sum(count for info, count in uses if is_informative(info.type)),
            analyzer_failures=file.failures,
            cut_short=[file.path] if file.cut_short else [],
            unseen_names=sum(file.unseen_packages.values()),
            unseen_packages=dict(file.unseen_packages),
        )

    @classmethod
    def from_stats(cls, stats: Mapping[str, Any]) -> "Statistics":
        """Read a manifest's `stats`, which hold more than these fields."""
        return cls(**{own.name: stats[own.name] for own in fields(cls) if own.name in stats})

    def to_stats(self) -> dict[str, Any]:
        """Return the fields for a manifest, in which the list of unseen packages is cut short."""
        return asdict(self) | {"unseen_packages": self._most_used_unseen(_UNSEEN_PACKAGES_STORED)}

    def add(self, other: "Statistics") -> None:
        """Add another's counts to these, field by field."""
        for name, own in vars(self).items():
            added = getattr(other, name)
            if isinstance(own, dict):
                # In place, because a large corpus has thousands of unseen packages.
                own.update({key: own.get(key, 0) + count for key, count in added.items() if count})
            else:
                setattr(self, name, own + added)

    def summary(self, seen: Seen | None = None) -> str:
        """Return the lines that are printed after a build, and written into a store's card.

        Given what the analyzer saw, it also says that, and how to show it the packages that it missed.
        """
        identifiers = max(self.identifiers, 1)
        lines = [
            f"{counted(self.files, 'file')}, {counted(self.identifiers, 'identifier')}: "
            f"{self.with_definition / identifiers:.1%} with a definition, "
            f"{self.with_type / identifiers:.1%} with a type, "
            f"{self.analyzer_failures:,} on which the analyzer failed."
        ]
        if self.tokens:
            lines.append(
                f"Rows: {list_counts(self.rows)}. {counted(self.tokens, 'token')}, "
                f"{self.tokens_with_symbol / self.tokens:.1%} with a symbol."
            )
        if self.skipped:
            lines.append(f"Skipped: {list_counts(self.skipped)}.")
        if self.other_languages:
            lines.append(
                f"Files in other languages, not read: {list_counts(self.other_languages)}."
            )
        if self.replaced:
            lines.append(f"Replaced: {list_matches(self.replaced)}.")
        if self.failed_sources:
            lines.append(
                f"Missing, as they could not be fetched: {', '.join(self.failed_sources)}."
            )
        if self.cut_short:
            lines.append(f"Analysis cut short: {', '.join(map(repr, self.cut_short))}.")
        if seen:
            lines.append(seen.sentence)
        if self.unseen_names:
            lines.append(self._unseen_line())
            if seen:
                lines.append(seen.remedy)
        return "\n".join(lines)

    def _unseen_line(self) -> str:
        listed = self._most_used_unseen(_UNSEEN_PACKAGES_LISTED)
        packages = ", ".join(f"{name} ({count:,})" for name, count in listed.items())
        if others := self.unseen_names - sum(listed.values()):
            packages += f" and others ({others:,})"
        return (
            f"{self.unseen_names / self.identifiers:.1%} of the identifiers come from packages that "
            f"the analyzer could not see: {packages}."
        )

    def _most_used_unseen(self, limit: int) -> dict[str, int]:
        """Return the unseen packages with the most names. Ties go by name, whatever the files' order."""
        ranked = sorted(self.unseen_packages.items(), key=lambda item: (-item[1], item[0]))
        return dict(ranked[:limit])
