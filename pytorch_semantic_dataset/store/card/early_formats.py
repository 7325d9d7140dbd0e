"""The cards of format versions 1 and 2, whose manifests did not keep them.

They must come out byte for byte as they were, because people's edits are found by comparing with them.
"""

import re

import yaml

from ...options.provenance import DESCRIPTION
from ...rows.statistics import Statistics
from ..manifest import LICENCES, Manifest
from .commands import build_commands
from .markdown import code_block, front_matter
from .metadata import configs
from .tables import STORE_FIELDS, sources_table


def early_card(manifest: Manifest) -> str:
    """Return the card that the manifest's release wrote."""
    summary = Statistics.from_stats(manifest.stats).summary()
    # Those releases wrote "1 files".
    summary = re.sub(r"\b1 (file|identifier|token)(?=[,:] \d)", r"\g<0>s", summary)
    if any(name.startswith(LICENCES) for name in manifest.files):
        notices = "Its notices are in `licences/`."
    else:
        notices = "No notice was found in the source."
    parts = [
        front_matter({"license": "other", "configs": configs(manifest)}),
        f"# Semantic code dataset\n\n{DESCRIPTION}",
        "## Fields",
        "`load_dataset` gives the token rows, and the other tables as configs. "
        "`pytorch_semantic_dataset.Store` also looks the vectors up.",
        STORE_FIELDS,
        f"## Figures\n\n{code_block(summary)}",
        _provenance(manifest),
        "To make it again:",
        code_block("\n".join(build_commands(manifest))),
        "## Licence",
        f"The code, and the text drawn from it, keep the licence of their source. {notices}",
    ]
    return "\n\n".join(parts) + "\n"


def _provenance(manifest: Manifest) -> str:
    if manifest.format_version == 2:
        tools = code_block(yaml.safe_dump(manifest.tools))
        return f"## Sources\n\n{sources_table(manifest.sources)}\n\n## Provenance\n\n{tools}"
    sources = [
        {"name": source["name"], "version": source["version"], "digest": source["digest"]}
        for source in manifest.sources
    ]
    provenance = yaml.safe_dump({"sources": sources, "tools": manifest.tools})
    return f"## Provenance\n\n{code_block(provenance)}"
