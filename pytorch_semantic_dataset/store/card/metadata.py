"""The YAML at the top of a card. The Hub shows it, and plain `load_dataset` finds the shards by it."""

import re
from typing import Any

from ...options import SPLITS
from ...policy.spdx import ids_in
from ..manifest import Manifest

# The Hub wants a name beside `license: other`.
LICENCE_NAME = "source-licences"

# The SPDX ids that the Hub's `license` takes, in its spelling.
_HUB_LICENCES = (
    "afl-3.0", "agpl-3.0", "apache-2.0", "artistic-2.0", "bsd-2-clause", "bsd-3-clause",
    "bsd-3-clause-clear", "bsl-1.0", "cc-by-4.0", "cc-by-nc-4.0", "cc-by-nc-sa-4.0", "cc-by-sa-4.0",
    "cc0-1.0", "ecl-2.0", "epl-1.0", "epl-2.0", "eupl-1.1", "eupl-1.2", "gpl-2.0", "gpl-3.0", "isc",
    "lgpl-2.1", "lgpl-3.0", "mit", "mpl-2.0", "ms-pl", "ncsa", "osl-3.0", "postgresql", "unlicense",
    "wtfpl", "zlib",
)  # fmt: skip
# The Hub's `size_categories`, each with the number of rows that it stays below.
_SIZES = {
    "n<1K": 10**3, "1K<n<10K": 10**4, "10K<n<100K": 10**5, "100K<n<1M": 10**6, "1M<n<10M": 10**7,
    "10M<n<100M": 10**8, "100M<n<1B": 10**9,
}  # fmt: skip


def card_metadata(manifest: Manifest, title: str) -> dict[str, Any]:
    """Return the keys of the YAML."""
    rows = sum(manifest.stats["rows"].values())
    return {
        "pretty_name": title,
        **_licence_keys(manifest),
        "language": ["code"],
        "tags": ["code", "python", "static-analysis", "semantic-embeddings"],
        "task_categories": ["text-generation", "feature-extraction"],
        "size_categories": [next((name for name in _SIZES if rows < _SIZES[name]), "1B<n<10B")],
        "configs": configs(manifest),
    }


def configs(manifest: Manifest) -> list[dict[str, Any]]:
    """Return the card's `configs`, which tell `load_dataset` the shards of each table."""
    entries = []
    for table, shards in manifest.tables.items():
        data_files = []
        for split in SPLITS:
            # Only `data` is divided by split. `load_dataset` gives the other tables as `train`.
            paths = [shard["path"] for shard in shards if shard.get("split", "train") == split]
            if paths:
                data_files.append({"split": split, "path": paths})
        if data_files:
            name = "default" if table == "data" else table
            entries.append({"config_name": name, "data_files": data_files})
    return entries


def _licence_keys(manifest: Manifest) -> dict[str, Any]:
    """Return the licences of the files that give rows. "other" stands for any that the Hub lacks."""
    ids = (one.lower() for expression in manifest.stats["licences"] for one in ids_in(expression))
    names = (re.sub("-only$|-or-later$", "", one) for one in ids)
    licences = list(dict.fromkeys(name if name in _HUB_LICENCES else "other" for name in names))
    if licences in ([], ["other"]):
        return {"license": "other", "license_name": LICENCE_NAME}
    return {"license": licences if len(licences) > 1 else licences[0]}
