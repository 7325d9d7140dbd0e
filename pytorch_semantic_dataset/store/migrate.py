"""Open the stores of earlier releases. No other module knows an earlier format version.

To begin a new version, add a function to `_UPGRADES` that gives a manifest of the one before what it
lacks. A new column needs nothing more, and a new table only its name in `LATER_TABLES`. `embed` and
`publish` write today's version without adding a table, so ask `manifest.tables` and never the version.
"""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from ..options import SPLITS
from ..options.checks import as_strings
from ..options.provenance import DESCRIPTION, FIRST_DESCRIPTION_VERSION, shareable_options
from ..rows.statistics import Statistics
from ..sources.corpus import folder_name
from ..sources.source_records import SourceRecord
from .schemas import CODE_TABLES, LICENCES, SCHEMAS

Content = dict[str, Any]


def _to_version_2(content: Content) -> None:
    content["options"].update(dependencies=False, split_by="file", max_similarity=1.0)
    content["stats"].update(failed_sources=[])
    for source in content["sources"]:
        source.update(licence=None, dependencies=[], missing_dependencies=[])


def _to_version_3(content: Content) -> None:
    # A source that failed was named by the end of its URL, with any token in the query.
    stats = content["stats"]
    stats["failed_sources"] = [name.partition("?")[0] for name in stats["failed_sources"]]
    content["card"] = _first_card(content)


def _to_version_4(content: Content) -> None:
    content["options"].update(environment=None, import_roots=[], gitignore=False)
    content["stats"].update(unseen_names=0, unseen_packages={})
    content.update(description_version=FIRST_DESCRIPTION_VERSION, imposed_options=["gitignore"])


def _to_version_5(content: Content) -> None:
    """This version only added tables."""


def _to_version_6(content: Content) -> None:
    content["options"].update(columns=None, clean=False, licences=[], decontaminate=[])
    content["stats"].update(replaced={}, licences={})


def _to_version_7(content: Content) -> None:
    options = content["options"]
    benchmarks = as_strings("decontaminate", options["decontaminate"])
    options.update(keep_secrets=not options["clean"], decontaminate=list(benchmarks))
    content.setdefault("imposed_options", []).append("keep_secrets")
    content["stats"].update(other_languages={})


_UPGRADES = [
    _to_version_2,
    _to_version_3,
    _to_version_4,
    _to_version_5,
    _to_version_6,
    _to_version_7,
]
FORMAT_VERSION = len(_UPGRADES) + 1
# Only a rebuild can give a store these tables.
LATER_TABLES = (*CODE_TABLES, "sources")


def upgrade_manifest(content: Content) -> None:
    """Give the JSON of a manifest today's keys. Its `format_version` stays."""
    for upgrade in _UPGRADES[content["format_version"] - 1 :]:
        upgrade(content)


def release_name(version: str, format_version: int) -> str:
    """Return a release's version, with its commit if it is one of the three that were called 0.1.0."""
    commit = {1: "bedff72", 2: "1bc5970", 3: "e8ddfb4"}.get(format_version)
    return f"{version} (commit {commit})" if commit else version


def upgraded_schema(table: str, stored: pa.Schema) -> pa.Schema:
    """Return a shard's schema with the columns that its table has gained since. They read as null.

    A new column goes at the end of its schema, so that old and new tables have the same order.
    """
    return pa.schema([*stored, *(one for one in SCHEMAS[table] if one.name not in stored.names)])


def upgraded_row_groups(
    table: str, file: pq.ParquetFile, columns: list[str] | None
) -> Iterator[pa.Table]:
    """Yield the row groups of a shard in its `upgraded_schema`, or some columns of them."""
    gained = list(upgraded_schema(table, file.schema_arrow))[len(file.schema_arrow) :]
    for group in range(file.num_row_groups):
        rows = file.read_row_group(group, columns)
        for field in gained:
            rows = rows.append_column(field, pa.nulls(len(rows), field.type))
        yield rows if columns is None else rows.select(columns)


def sources_from_files(sources: Sequence[SourceRecord], texts: Mapping[str, str]) -> pa.Table:
    """Return what `sources` would say of licences, from the notices of a store without that table."""
    rows = []
    for source in sources:
        folder = LICENCES + (f"{folder_name(source['name'])}/" if len(sources) > 1 else "")
        own = {name.removeprefix(folder): texts[name] for name in texts if name.startswith(folder)}
        # For a source that declares no licence, a manifest has a notice's path and first line.
        is_heading = (source["licence"] or "").partition(": ")[0] in own
        licence = None if is_heading else source["licence"]
        notices = [{"path": path, "text": text} for path, text in own.items()]
        rows.append({"source": source["name"], "licence": licence, "notices": notices})
    return pa.Table.from_pylist(rows, SCHEMAS["sources"])


_FAILED_SOURCES = re.compile(r"^Missing, as they could not be fetched: .*", re.MULTILINE)
# The query of a URL in that line, up to the comma or the full stop that follows it.
_QUERY = re.compile(r"\?\S*(?=,|\.$)")


def upgrade_card(text: str) -> str:
    """Return a card without the access tokens that version 2 left in the names of failed sources."""
    return _FAILED_SOURCES.sub(lambda line: _QUERY.sub("", line[0]), text)


# Versions 1 and 2 did not keep the card as it was generated, so the rest writes it again, with the
# words and the defaults of those releases. A line that comes out otherwise counts as an edit, and stays.
_FIRST_CARD = """\
---
{header}---

# Semantic code dataset

{description}

## Fields

`load_dataset` gives the token rows, and the other tables as configs. \
`pytorch_semantic_dataset.Store` also looks the vectors up.

| Table | Fields |
|---|---|
| `default` | For each token: `input_ids`, `token_starts`, `token_ends`, `description_ids` and perhaps \
`causal_description_ids` (0 is none). For each row: `source`, `file_path`, `row_index`, `chunk_info`, \
`num_symbols`, `split`. |
| `descriptions` | `id`, `description`. The vectors are in `vectors/`, in the ranges of ids that \
`manifest.json` names. |
| `symbols` | Each identifier's place, name, kind, type, definition, docstring, module and scope. |
| `outlooks` | With a causal stream: what was known after each token. |
| `files` | Each file's path, text and split. |

## Figures

```
{figures}
```

{provenance}```

To make it again:

```
{commands}
```

## Licence

The code, and the text drawn from it, keep the licence of their source. {notices}
"""
_FIRST_DEFAULTS = {
    "dependencies": False, "include": [], "exclude": [], "min_bytes": 1, "max_bytes": 5 * 2**20,
    "analyzer": "jedi", "tokenizer": "Qwen/Qwen3-0.6B", "tokenizer_revision": None,
    "embedding_model": "Qwen/Qwen3-Embedding-0.6B", "embedding_revision": None, "embedding_dim": None,
    "embedding_precision": "auto", "vector_dtype": "float16", "alignment": "span",
    "description_fields": ["name", "kind", "type", "definition", "docstring", "module", "scope"],
    "max_length": 256, "max_sequences": None, "test_size": 0.2, "seed": 42, "split_by": "file",
}  # fmt: skip


def _first_card(content: Content) -> str:
    configs = []
    for table, shards in content["tables"].items():
        data_files = [
            {"split": split, "path": paths}
            for split in SPLITS
            if (paths := [one["path"] for one in shards if one.get("split", "train") == split])
        ]
        if data_files:
            name = "default" if table == "data" else table
            configs.append({"config_name": name, "data_files": data_files})
    figures = Statistics.from_stats(content["stats"]).summary()
    notices = "No notice was found in the source."
    if any(name.startswith(LICENCES) for name in content["files"]):
        notices = "Its notices are in `licences/`."
    return _FIRST_CARD.format(
        header=yaml.safe_dump({"license": "other", "configs": configs}, sort_keys=False),
        description=DESCRIPTION,
        # Those releases wrote "1 files".
        figures=re.sub(r"\b1 (file|identifier|token)(?=[,:] \d)", r"\g<0>s", figures),
        provenance=_first_provenance(content),
        commands=_first_commands(shareable_options(content["options"])),
        notices=notices,
    )


def _first_provenance(content: Content) -> str:
    sources, tools = content["sources"], content["tools"]
    if content["format_version"] == 1:
        listed = [{key: one[key] for key in ("name", "version", "digest")} for one in sources]
        return f"## Provenance\n\n```\n{yaml.safe_dump({'sources': listed, 'tools': tools})}"
    table = "| Source | Version | Licence | Digest | Analysed with |\n|---|---|---|---|---|\n"
    for one in sources:
        packages = " ".join(package["name"].removeprefix("pip:") for package in one["dependencies"])
        cells = one["name"], one["version"], one["licence"] or "not stated", one["digest"], packages
        spans = (f"`{' '.join(cell.split())}`" if cell else "" for cell in cells)
        table += f"| {' | '.join(spans)} |\n"
    return f"## Sources\n\n{table}\n## Provenance\n\n```\n{yaml.safe_dump(tools)}"


def _first_commands(options: Content) -> str:
    source = options["source"]
    if isinstance(source, str):
        listing, flags, similarity = "", [f"--source={source}"], 1.0
    else:
        listing = f"printf '%s\\n' {shlex.join(source)} > sources.txt\n"
        flags, similarity = ["--sources=sources.txt"], 0.8
    for name, default in (_FIRST_DEFAULTS | {"max_similarity": similarity}).items():
        flag, value = f"--{name.replace('_', '-')}", options[name]
        if value is True:
            flags.append(flag)
        elif value != default:
            values = value if isinstance(value, list) else [value]
            flags += [f"{flag}={'none' if one is None else one}" for one in values]
    return f"{listing}semantic-dataset build STORE {shlex.join(flags)}"
