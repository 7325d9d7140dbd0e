"""Generate the card of a store or an export: what it holds, how to load it, and what to beware of."""

import json
import re

import yaml

from ...options.provenance import DESCRIPTION
from ...progress import counted
from ...rows.statistics import Statistics
from ..manifest import Manifest, shareable_options
from .commands import reproduction
from .markdown import code_block, code_span, front_matter
from .metadata import card_metadata
from .policy_sections import licence_section, removed_section, sensitive_section
from .tables import DENSE_FIELDS, STORE_FIELDS, sources_table

# The loading snippet finds the data by these lines. `publish` gives them the repo's name.
_IMPORT = "from datasets import load_dataset\n"
_HERE = f"import os\n{_IMPORT}\npath = os.getcwd()  # the folder of this card"
_STORE_HERE = "psd.Store(path)"
_NAMES_IN_TITLE = 3
_SOURCES_LISTED = 20

# The tables that only later stores have.
_LATER_TABLES = {
    "definitions": "Each class and function, with its lines, parameters, bases and whole docstring.",
    "imports": "Each imported name, and where it leads.",
    "skipped": "Each file that gave no rows, and why.",
    "sources": "Each source or repository, with its digest, its licence and the texts of its notices.",
}


def data_card(manifest: Manifest, *, is_export: bool = False) -> str:
    """Return the card of a store, or with `is_export` that of its dense export."""
    title = f"Semantic code dataset of {_subject(manifest)}"
    sections = [
        front_matter(card_metadata(manifest, title)),
        f"# {title}\n\n{DESCRIPTION}",
        f"## Figures\n\n{code_block(Statistics.from_stats(manifest.stats).summary())}",
        _loading_section(manifest, is_export=is_export),
        _fields_section(manifest, is_export=is_export),
        _sample_section(manifest, is_export=is_export),
        _sources_section(manifest, is_export=is_export),
        removed_section(manifest, is_export=is_export),
        sensitive_section(manifest),
        _limits_section(manifest),
        licence_section(manifest, is_export=is_export),
        f"## Provenance\n\n{_versions(manifest)}\n\n{reproduction(manifest, is_export=is_export)}",
    ]
    return "\n\n".join(filter(None, sections)) + "\n"


def loading_from_hub(card_text: str, repo: str) -> str:
    """Return a card whose loading snippet names a repo of the Hub, in place of the card's folder."""
    if _HERE not in card_text:
        return card_text
    text = card_text.replace(_HERE, f"{_IMPORT}\npath = {json.dumps(repo)}")
    return text.replace(_STORE_HERE, 'psd.Store(f"hf://datasets/{path}")')


def _subject(manifest: Manifest) -> str:
    """Return what the code is, in words that are harmless as Markdown."""
    if manifest.has_repositories or len(manifest.sources) > _NAMES_IN_TITLE:
        return counted(manifest.source_count, "Python project")
    names = (source["name"].removeprefix("pip:") for source in manifest.sources)
    return ", ".join(" ".join(re.findall(r"[^\W_](?:[\w.-]*[^\W_])?", name)) for name in names)


def _loading_section(manifest: Manifest, *, is_export: bool) -> str:
    split = "train" if manifest.stats["rows"].get("train") else "test"
    lines = [_HERE, f'rows = load_dataset(path, split="{split}")']
    if is_export:
        lines.append('vectors = rows[0]["semantic_embeddings"]  # one for each token')
    else:
        lines.append('files = load_dataset(path, "files", split="train")  # any other table')
    parts = ["## Loading", code_block("\n".join(lines), "python")]
    if manifest.vectors and not is_export:
        alignment = manifest.options["alignment"]
        with_vectors = (
            "import pytorch_semantic_dataset as psd\n\n"
            f'dense = {_STORE_HERE}.dataset("{split}", alignment="{alignment}")'
        )
        parts += [
            "Each distinct vector is kept once. The package, which the commands under Provenance "
            "install, looks up one for each token:",
            code_block(with_vectors, "python"),
        ]
    return "\n\n".join(parts)


def _fields_section(manifest: Manifest, *, is_export: bool) -> str:
    if is_export:
        return f"## Fields\n\n{DENSE_FIELDS}"
    absent = () if "outlooks" in manifest.tables else "| `outlooks`"
    lines = [line for line in STORE_FIELDS.split("\n") if not line.startswith(absent)]
    later = [
        f"| `{name}` | {text} |" for name, text in _LATER_TABLES.items() if name in manifest.tables
    ]
    return "\n".join(["## Fields", "", *lines, *later])


def _sample_section(manifest: Manifest, *, is_export: bool) -> str | None:
    sample = manifest.sample
    if sample is None:
        return None
    shown: dict[str, object] = dict(sample)
    del shown["text"], shown["description"]
    if is_export:
        del shown["source"], shown["description_ids"]
    row = ",\n ".join(f'"{name}": {json.dumps(value)}' for name, value in shown.items())
    parts = [
        "## A sample row",
        f"This is one row, cut down to the tokens of {code_span(sample['text'])}:",
        code_block(f"{{{row}}}", "json"),
    ]
    # The description is that of the span stream, which a causal export does not have.
    if not is_export or manifest.options["alignment"] == "span":
        parts += [
            "The name's vector is the embedding of this text:",
            code_block(sample["description"]),
        ]
    return "\n\n".join(parts)


def _sources_section(manifest: Manifest, *, is_export: bool) -> str:
    parts = ["## Sources", sources_table(manifest.sources[:_SOURCES_LISTED])]
    is_summed_up = manifest.has_repositories or len(manifest.sources) > _SOURCES_LISTED
    if is_summed_up:
        where = "Its store's" if is_export else "The"
        parts.append(
            f"{where} `sources` table lists all {counted(manifest.source_count, 'project')}."
        )
    return "\n\n".join(parts)


def _limits_section(manifest: Manifest) -> str:
    options, stats = shareable_options(manifest.options), manifest.stats
    untyped = 1 - stats["with_type"] / max(stats["identifiers"], 1)
    limits = [
        f"The descriptions come from static analysis with {code_span(options['analyzer'])}. No code "
        f"was run, so an inferred type can be wrong, and {untyped:.0%} of the identifiers have none.",
        "The `span` stream gives each token of a name a vector of the whole name. In next-token "
        "training it can therefore only be a target. The `causal` stream can also be an input.",
        f"The token ids are those of {code_span(options['tokenizer'])}, and suit no other tokenizer.",
    ]
    if manifest.vectors is None:
        limits.insert(
            0, "There are no vectors yet, only descriptions. `semantic-dataset embed` adds them."
        )
    if not (options["dependencies"] or options["environment"]):
        limits.append("Names from other packages than the standard library were not resolved.")
    if options["split_by"] == "file":
        limits.append("The splits are drawn by file, so one project can have files in both.")
    if not options["decontaminate"]:
        limits.append("The code was not checked for the texts of any benchmark.")
    return "## Limits\n\n" + "\n".join(f"- {limit}" for limit in limits)


def _versions(manifest: Manifest) -> str:
    versions = yaml.safe_dump(manifest.tools)
    versions += f"description_version: {manifest.description_version}\n"
    if manifest.precision:
        versions += f"embedding_precision: {manifest.precision}\n"
    if manifest.origin:
        versions += yaml.safe_dump({"origin": manifest.origin})
    return code_block(versions)
