"""Generate the dataset card (README.md) of a store or an export.

The YAML at its top lists the shards, and is what plain `load_dataset` reads.

Stores of format versions 1 and 2 did not keep their generated card in the manifest. This module must
reproduce those cards byte for byte, because people's edits are found by comparing with them. So any
new wording has to depend on the format version.
"""

import re
import shlex
from dataclasses import asdict
from typing import Any

import yaml

from ..analysis.symbols import DESCRIPTION_VERSION
from ..options import DECLARATIONS, SPLITS, Options
from ..origin import DISTRIBUTION, Origin, package_origin
from ..progress import escape_controls
from ..provenance import DESCRIPTION
from ..rows.statistics import Statistics
from ..version import __version__
from .manifest import LICENCES, Manifest, shareable_options
from .pins import install_command, install_notes

# The Hub wants a name beside `license: other`.
LICENCE_NAME = "source-licences"

_EXPORT_NOTE = "`load_dataset` gives dense rows: one float32 vector for each token."
_DEPENDENCIES_NOTE = (
    "A build into a new folder chooses the versions of the source's dependencies anew. To keep those "
    "under Sources, build into a copy of the store."
)

DENSE_FIELDS = """\
| Field | Value |
|---|---|
| `input_ids`, `attention_mask` | Token ids, without padding or special tokens; ones. |
| `semantic_embeddings` | A unit vector where the token carries a symbol, else zeros. |
| `semantic_positions`, `num_symbols` | 1 where it carries one; their sum. |
| `file_path`, `chunk_info` | The file, and the row's first and last line. |"""

_STORE_FIELDS = """\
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
| `files` | Each file's path, text and split. |"""
# The tables that only later stores have.
_LATER_TABLES = {
    "definitions": "Each class and function, with its lines, parameters, bases and whole docstring.",
    "imports": "Each imported name, and where it leads.",
    "skipped": "Each file that gave no rows, and why.",
}


def data_card(manifest: Manifest, *, is_export: bool = False) -> str:
    """Return the card of a store, or with `is_export` that of its dense export.

    For a manifest of an earlier format, this is the card that its release wrote.
    """
    sections = [
        front_matter(_metadata(manifest)),
        f"# Semantic code dataset\n\n{DESCRIPTION}",
        _fields_section(manifest, is_export=is_export),
        _figures_section(manifest),
        _provenance_sections(manifest),
        _commands_section(manifest, is_export=is_export),
        _licence_section(manifest),
    ]
    return "\n\n".join(sections) + "\n"


def front_matter(metadata: dict[str, Any]) -> str:
    """Return the YAML that opens a card, with its fences."""
    return f"---\n{yaml.safe_dump(metadata, sort_keys=False)}---"


def code_block(text: str) -> str:
    """Return the text as a Markdown code block, with a fence that nothing in the text can end."""
    longest_backticks = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_backticks + 1)
    return f"{fence}\n{escape_controls(text.strip())}\n{fence}"


def as_list(value: Any) -> list[Any]:
    """Return the values of an option or a YAML key, which may be given as one value or as several."""
    return list(value) if isinstance(value, list | tuple) else [value]


def _metadata(manifest: Manifest) -> dict[str, Any]:
    metadata: dict[str, Any] = {"license": "other"}
    if manifest.format_version >= 3:
        metadata["license_name"] = LICENCE_NAME
    metadata["configs"] = _configs(manifest)
    return metadata


def _configs(manifest: Manifest) -> list[dict[str, Any]]:
    """Return the card's `configs`, which tell `load_dataset` the shards of each table."""
    configs = []
    for table, shards in manifest.tables.items():
        data_files = []
        for split in SPLITS:
            # Only `data` is divided by split. `load_dataset` gives the other tables as `train`.
            paths = [shard["path"] for shard in shards if shard.get("split", "train") == split]
            if paths:
                data_files.append({"split": split, "path": paths})
        if data_files:
            name = "default" if table == "data" else table
            configs.append({"config_name": name, "data_files": data_files})
    return configs


def _fields_section(manifest: Manifest, *, is_export: bool) -> str:
    if is_export:
        return f"## Fields\n\n{_EXPORT_NOTE}\n\n{DENSE_FIELDS}"
    later = [
        f"| `{name}` | {text} |" for name, text in _LATER_TABLES.items() if name in manifest.tables
    ]
    return "\n".join([f"## Fields\n\n{_STORE_FIELDS}", *later])


def _figures_section(manifest: Manifest) -> str:
    summary = Statistics.from_stats(manifest.stats).summary()
    if manifest.format_version < 4:
        # Those releases wrote "1 files".
        summary = re.sub(r"\b1 (file|identifier|token)(?=[,:] \d)", r"\g<0>s", summary)
    return f"## Figures\n\n{code_block(summary)}"


def _provenance_sections(manifest: Manifest) -> str:
    """Return the sections that name the sources and the versions of the tools."""
    if manifest.format_version == 1:
        sources = [
            {"name": source["name"], "version": source["version"], "digest": source["digest"]}
            for source in manifest.sources
        ]
        provenance = yaml.safe_dump({"sources": sources, "tools": manifest.tools})
        return f"## Provenance\n\n{code_block(provenance)}"
    versions = yaml.safe_dump(manifest.tools)
    if manifest.format_version >= 4:
        versions += f"description_version: {manifest.description_version}\n"
    if manifest.precision:
        versions += f"embedding_precision: {manifest.precision}\n"
    if manifest.origin:
        versions += yaml.safe_dump({"origin": manifest.origin})
    return f"## Sources\n\n{_sources_table(manifest)}\n\n## Provenance\n\n{code_block(versions)}"


def _sources_table(manifest: Manifest) -> str:
    lines = ["| Source | Version | Licence | Digest | Analysed with |", "|---|---|---|---|---|"]
    for source in manifest.sources:
        dependencies = " ".join(
            dependency["name"].removeprefix("pip:") for dependency in source["dependencies"]
        )
        licence = source["licence"] or "not stated"
        cells = (source["name"], source["version"], licence, source["digest"], dependencies)
        lines.append(f"| {' | '.join(map(_table_cell, cells))} |")
    return "\n".join(lines)


def _table_cell(text: str | None) -> str:
    """Return the text as a one-line code span, without the characters that could end it or its cell."""
    plain = " ".join(escape_controls(text or "").split()).replace("`", "'").replace("|", "/")
    return f"`{plain}`" if plain else ""


def _commands_section(manifest: Manifest, *, is_export: bool) -> str:
    """Return the shell commands that make the same data again."""
    options = shareable_options(manifest.recorded_options)
    if manifest.precision:
        # `auto` would depend on the reader's hardware.
        options["embedding_precision"] = manifest.precision
    commands = []
    if isinstance(options["source"], str):
        source_flag = f"--source={options['source']}"
    else:
        commands.append(f"printf '%s\\n' {shlex.join(options['source'])} > sources.txt")
        source_flag = "--sources=sources.txt"
    flags = [source_flag, *_flags_for_changed_options(options)]
    commands.append(f"semantic-dataset build STORE {shlex.join(flags)}")
    if is_export:
        commands.append(f"semantic-dataset export STORE OUT --alignment {options['alignment']}")
    lead, notes = "To make it again:", []
    if manifest.format_version >= 4:
        if manifest.description_version != DESCRIPTION_VERSION:
            lead = f"To make it again, but with the descriptions of version {DESCRIPTION_VERSION}:"
        tools, origin = _what_to_install(manifest)
        commands.insert(0, install_command(tools, origin))
        notes = install_notes(tools, origin)
        if options["dependencies"]:
            notes.append(_DEPENDENCIES_NOTE)
    return "\n\n".join([lead, code_block("\n".join(commands)), *map(escape_controls, notes)])


def _what_to_install(manifest: Manifest) -> tuple[dict[str, str], Origin | None]:
    """Return the tools, and the origin of this package, that the card's commands are for."""
    if manifest.description_version == DESCRIPTION_VERSION:
        return manifest.tools, manifest.origin
    # An export or a new `embed` of an earlier release's store keeps that release's descriptions.
    # But its commands have this release's flags, which that one would refuse.
    packages = {name: version for name, version in manifest.tools.items() if name != "python"}
    return packages | {DISTRIBUTION: __version__}, package_origin()


def _flags_for_changed_options(options: dict[str, Any]) -> list[str]:
    """Return a flag for each option, other than the source, that is not at its default.

    No preset needs naming: once a source is given, a preset adds nothing but these same defaults.
    """
    # The default of `max_similarity` depends on the number of sources.
    default_similarity = Options().changed({"source": options["source"]}).similarity_limit
    defaults = asdict(Options(max_similarity=default_similarity))
    flags = []
    for name, value in options.items():
        if name == "source" or as_list(value) == as_list(defaults[name]):
            continue
        flag = DECLARATIONS[name].flag or f"--{name.replace('_', '-')}"
        if isinstance(value, bool):
            flags.append(flag if value else f"--no-{flag.removeprefix('--')}")
        else:
            flags += [f"{flag}={'none' if item is None else item}" for item in as_list(value)]
    return flags


def _licence_section(manifest: Manifest) -> str:
    if any(name.startswith(LICENCES) for name in manifest.files):
        notices = "Its notices are in `licences/`."
    else:
        notices = "No notice was found in the source."
    return (
        "## Licence\n\n"
        f"The code, and the text drawn from it, keep the licence of their source. {notices}"
    )
