"""Find the secrets and e-mail addresses in whole copies of sources and libraries."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

from ...cache.tables import Table
from ...policy.matches import Match
from ...policy.redaction import KnownSecrets, distinctive_values
from ...policy.scanning import SCANNERS, SCANS, scan
from ...progress import progress_bar
from ...python.project.layout import read_copy
from .copying import paths_in

# The matches of each file that has any, by its path below the folder of its copy.
Matches = dict[str, list[Match]]

_SCANNED = Table(SCANS, "copies", Matches, code=[__name__], libraries=SCANNERS)


def scan_copies(bases: Iterable[Path]) -> dict[Path, Matches]:
    """Return the matches of each copy. One that has been scanned before is not read again."""
    # A copy's folder is named after its content.
    by_name = {base.name: base for base in bases}
    matches = _SCANNED.open().cached_many(by_name, _scanned)
    return {base: matches[name] for name, base in by_name.items()}


def _scanned(bases: list[Path]) -> Iterator[Matches]:
    """Scan all the copies together, since each scan may start slowly."""
    texts = (((base, path), read_copy(base / path)) for base in bases for path in paths_in(base))
    with progress_bar("Scanning", None, " files") as bar:
        for base, results in groupby(scan(texts), lambda result: result[0][0]):
            matches, values = {}, set[str]()
            for (_, path), text, own in results:
                matches[path] = own
                values.update(distinctive_values(text, own))
                bar.update()
            # A secret may be known only by the name that one file gives it.
            if values:
                secrets = KnownSecrets(values)
                for path, own in matches.items():
                    matches[path] = secrets.with_repeats(read_copy(base / path), own)
            yield {path: own for path, own in matches.items() if own}
