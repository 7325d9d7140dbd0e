"""The dataset card of a store or an export. Its YAML is what plain `load_dataset` reads."""

import re
from typing import Any

import yaml

from ..options import SPLITS
from ..origin import DESCRIPTION
from ..pipeline.statistics import Statistics
from .draft import CARD, Draft

_STORE = """\
`load_dataset(FOLDER)` gives the token rows. `descriptions`, `symbols` and `files` are further \
configs. A token's `description_ids` entry names its description (0 is none), whose vector is in \
`vectors/`; `manifest.json` gives each shard's range of ids. `pytorch_semantic_dataset.Store` \
looks the vectors up for you."""
_EXPORT = "`load_dataset(FOLDER)` gives dense rows: one float32 vector for each token."


def write_card(
    draft: Draft,
    tables: dict[str, list[dict[str, Any]]],
    recipe: dict[str, Any],
    stats: dict[str, Any],
) -> None:
    names = ", ".join(source["name"] for source in recipe["sources"])
    options = recipe["options"] | {"source": names}
    for key in ("tokenizer", "embedding_model"):  # a card gets shared, and a local path is private
        if options[key] and options[key].startswith("/"):
            options[key] = options[key].rpartition("/")[2]
    counts = Statistics(**{name: stats[name] for name in Statistics.__dataclass_fields__})
    licences = [name for name in draft.files if name.startswith("licences/")]
    sections = [
        f"---\n{yaml.safe_dump({'license': 'other', 'configs': _configs(tables)}, sort_keys=False)}---",
        f"# Semantic code dataset\n\n{DESCRIPTION}",
        _STORE if "files" in tables else _EXPORT,
        f"## Figures\n\n{_literal(counts.summary())}",
        f"## How it was made\n\n{_literal(yaml.safe_dump(options | {'tools': recipe['tools']}))}",
        "## Licence\n\nThe code and the text drawn from it keep the licence of their source. "
        + ("Its notices are in `licences/`." if licences else "No notice was found in the source."),
    ]
    draft.add_text(CARD, "\n\n".join(sections) + "\n")


def _configs(tables: dict[str, list[dict[str, Any]]]) -> list[dict[str, Any]]:
    configs = []
    for table, shards in tables.items():
        paths = {
            s: [shard["path"] for shard in shards if shard.get("split", "train") == s]
            for s in SPLITS
        }
        data_files = [{"split": split, "path": paths[split]} for split in SPLITS if paths[split]]
        if data_files:
            configs.append(
                {"config_name": "default" if table == "data" else table, "data_files": data_files}
            )
    return configs


def _literal(text: str) -> str:
    """A code block that nothing in the text can end."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}\n{text.strip()}\n{fence}"
