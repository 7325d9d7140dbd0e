"""Find the secrets and e-mail addresses in whole copies of sources and libraries."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path

import msgspec

from ...cache.tables import local_cache
from ...policy.matches import Match
from ...policy.redaction import KnownSecrets, distinctive_values
from ...policy.scanning import scan, scans_table_name
from ...progress import progress_bar
from ...python.project.layout import read_copy
from ...version import code_digest
from .copying import file_list_of

# The matches of each file that has any, by its path below the folder of its copy.
Matches = dict[str, list[Match]]


def scan_copies(bases: Iterable[Path]) -> dict[Path, Matches]:
    """Return the matches of each copy. One that has been scanned before is not read again."""
    cache = local_cache("scans", scans_table_name())
    # A copy's folder is named after its content.
    keys = {base: f"{base.name} {code_digest('sources')}".encode() for base in bases}
    known = cache.get(keys.values())
    if new := [base for base, key in keys.items() if key not in known]:
        found = {keys[base]: msgspec.msgpack.encode(matches) for base, matches in _scanned(new)}
        cache.put(found)
        known |= found
    return {base: msgspec.msgpack.decode(known[key], type=Matches) for base, key in keys.items()}


def paths_in(base: Path) -> list[str]:
    """Return the paths of a copy's files."""
    return msgspec.json.decode(file_list_of(base).read_bytes(), type=list[str])


def _scanned(bases: list[Path]) -> Iterator[tuple[Path, Matches]]:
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
            yield base, {path: own for path, own in matches.items() if own}
