"""The shell commands with which a card's reader makes the same data again."""

import re
import shlex
from dataclasses import asdict
from typing import Any

from ...options import DATASET, DECLARATIONS, Options
from ...progress import escape_controls
from ...symbols.symbol import DESCRIPTION_VERSION
from ...version import __version__
from ..manifest import Manifest, shareable_options
from ..package_commit import DISTRIBUTION, Origin, package_origin
from .markdown import as_list, code_block
from .pins import install_command, install_notes

_DEPENDENCIES_NOTE = (
    "A build into a new folder chooses the versions of the source's dependencies anew. To keep those "
    "under Sources, build into a copy of the store."
)
_DATASET_NOTE = (
    f"A source that begins with `{DATASET}` was a `datasets` object. Save its rows as Parquet, and "
    "give `rows:PATH` in its place."
)
_BUILD_LINE = re.compile(r"^semantic-dataset build STORE (.*)", re.MULTILINE)


def reproduction(manifest: Manifest, *, is_export: bool) -> str:
    """Return the commands that install the same tools and build, with what their reader must know."""
    lead = "To make it again:"
    if manifest.description_version != DESCRIPTION_VERSION:
        lead = f"To make it again, but with the descriptions of version {DESCRIPTION_VERSION}:"
    tools, origin = _what_to_install(manifest)
    commands = [install_command(tools, origin), *build_commands(manifest)]
    if is_export:
        alignment = manifest.options["alignment"]
        commands.append(f"semantic-dataset export STORE OUT --alignment {alignment}")
    notes = install_notes(tools, origin)
    if manifest.options["dependencies"]:
        notes.append(_DEPENDENCIES_NOTE)
    if any(spec.startswith(DATASET) for spec in manifest.specs):
        notes.append(_DATASET_NOTE)
    return "\n\n".join([lead, code_block("\n".join(commands)), *map(escape_controls, notes)])


def build_commands(manifest: Manifest) -> list[str]:
    """Return the `build` command, after one that lists the sources if there are several."""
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
    return commands


def tokenizer_in(card_text: str) -> tuple[str, str | None] | None:
    """Return the tokenizer and the revision that a card's `build` command names, if it has that."""
    command = _BUILD_LINE.search(card_text)
    try:
        words = shlex.split(command[1]) if command else []
    except ValueError:
        return None
    flags = {flag: value for flag, _, value in (word.partition("=") for word in words)}
    name = flags.get("--tokenizer", Options.tokenizer)
    return (name, flags.get("--tokenizer-revision")) if flags else None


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
    defaults = asdict(Options())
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
