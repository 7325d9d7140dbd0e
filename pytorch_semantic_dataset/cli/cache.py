"""The command `cache`, which shows the cache, and its subcommands `prune`, `clean` and `dir`."""

import json
import math
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

import typer
from rich.filesize import decimal

from ..cache.folder import cache_root
from ..cache.prune import Removal, remove_entries, time_before
from ..cache.survey import Entry, Survey, dense_rows, survey_cache
from ..errors import OptionError, SemanticDatasetError
from ..options import check_choice
from ..progress import escape_controls
from .flags import AsJson, StrictCommand

_FOREIGN_SHOWN = 5

Kinds = Annotated[
    list[str] | None,
    typer.Argument(help="Only these kinds, as `cache` lists them. By default, all."),
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="List what would go, and remove nothing.")]

cache = typer.Typer(rich_markup_mode=None, subcommand_metavar="[COMMAND]")


@cache.callback(invoke_without_command=True)
def show(context: typer.Context, as_json: AsJson = False) -> None:
    """Show the cache's size by kind, or remove some of it."""
    if command := context.invoked_subcommand:
        if as_json:
            raise OptionError(f"Put --json after {command}.")
        return
    survey = survey_cache(cache_root())
    usage = _usage(survey)
    print(json.dumps(usage) if as_json else escape_controls(_usage_text(usage, survey)))


@cache.command(cls=StrictCommand)
def prune(
    kinds: Kinds = None,
    older_than: Annotated[
        str | None,
        typer.Option(
            help="Also remove what has not been used for this long, such as 12h, 30d or 8w.",
            metavar="AGE",
        ),
    ] = None,
    dry_run: DryRun = False,
    as_json: AsJson = False,
) -> None:
    """Remove what this installation can no longer use."""
    used_before = -math.inf if older_than is None else time_before(older_than)
    _remove(kinds or [], used_before, dry_run, as_json)


@cache.command(cls=StrictCommand)
def clean(kinds: Kinds = None, dry_run: DryRun = False, as_json: AsJson = False) -> None:
    """Remove everything, or all of some kinds."""
    _remove(kinds or [], math.inf, dry_run, as_json)


@cache.command("dir")
def folder() -> None:
    """Print the path of the cache's folder."""
    print(cache_root())


def _usage(survey: Survey) -> dict[str, Any]:
    """Return what `cache --json` prints."""
    kinds = {
        name: [entry for entry in survey.entries if entry.kind == name] for name in survey.kinds
    }
    return {
        "path": str(survey.root),
        **_figures(survey.entries),
        "kinds": {name: _figures(entries) for name, entries in kinds.items()},
        "left_alone": [str(path.relative_to(survey.root)) for path in survey.foreign],
        "dense_rows": [{"path": str(path), "bytes": size} for path, size in dense_rows().items()],
    }


def _figures(entries: Sequence[Entry]) -> dict[str, Any]:
    last_used = None
    if entries:
        moment = datetime.fromtimestamp(max(entry.last_used for entry in entries))
        last_used = moment.astimezone().isoformat(timespec="seconds")
    return {
        "entries": len(entries),
        "bytes": _size(entries),
        "outdated_bytes": _size([entry for entry in entries if entry.is_outdated]),
        "last_used": last_used,
    }


def _usage_text(usage: dict[str, Any], survey: Survey) -> str:
    def line(name: str, figures: dict[str, Any], holds: str = "") -> str:
        outdated = decimal(figures["outdated_bytes"]) if figures["outdated_bytes"] else ""
        day = figures["last_used"].partition("T")[0]
        return layout.format(
            name, figures["entries"], decimal(figures["bytes"]), outdated, day, holds
        )

    layout = "{:<10} {:>7} {:>9} {:>9}  {:<10}  {}"
    lines = [f"The cache is {usage['path']}." + ("" if usage["entries"] else " It has no entries.")]
    if usage["entries"]:
        lines += ["", layout.format("Kind", "Entries", "Size", "Outdated", "Last used", "Holds")]
        for name, figures in usage["kinds"].items():
            if figures["entries"]:
                lines.append(line(name, figures, survey.kinds[name].holds))
        lines += [line("total", usage).rstrip(), ""]
    if usage["outdated_bytes"]:
        lines.append("`semantic-dataset cache prune` removes what is outdated.")
    if usage["left_alone"]:
        lines.append(_left_alone_text(usage["left_alone"]))
    for rows in usage["dense_rows"]:
        lines.append(f"`datasets` keeps {decimal(rows['bytes'])} of dense rows in {rows['path']}.")
    return "\n".join(lines).rstrip()


def _remove(names: list[str], used_before: float, dry_run: bool, as_json: bool) -> None:
    """Remove the entries of these kinds that are outdated or were last used before a time, and say so."""
    survey = survey_cache(cache_root())
    for name in names:
        check_choice("kind", name, survey.kinds)
    kinds = names or survey.kinds
    chosen = [
        entry
        for entry in survey.entries
        if entry.kind in kinds and (entry.is_outdated or entry.last_used < used_before)
    ]
    removal = remove_entries(survey.root, chosen, dry_run=dry_run)
    foreign = [path.relative_to(survey.root) for path in survey.foreign]
    left_alone = [str(path) for path in foreign if not names or path.parts[0] in kinds]
    if as_json:
        result = {
            "path": str(survey.root),
            "dry_run": dry_run,
            "freed_bytes": _size(removal.removed),
            "removed": _listed(removal.removed),
            "in_use": _listed(removal.in_use),
            "failed": _listed(list(removal.failed)),
            "left_alone": left_alone,
        }
        print(json.dumps(result))
    else:
        print(escape_controls(_removal_text(removal, left_alone, dry_run)))
    if not dry_run:
        _require_all_removed(removal)


def _removal_text(removal: Removal, left_alone: list[str], dry_run: bool) -> str:
    lines = []
    if dry_run:
        lines += [
            f"{decimal(item['bytes']):>9}  {item['path']}" for item in _listed(removal.removed)
        ]
    if removal.removed:
        lines.append(f"{'Would free' if dry_run else 'Freed'} {_by_kind(removal.removed)}.")
    elif not (removal.in_use or removal.failed):
        lines.append("There is nothing to remove.")
    if dry_run and removal.in_use:
        lines.append(f"Would keep {_by_kind(removal.in_use)}, which a running process uses.")
    if dry_run and removal.failed:
        lines.append(_failure_text(removal))
    if left_alone:
        lines.append(_left_alone_text(left_alone))
    return "\n".join(lines) or "Nothing was removed."


def _require_all_removed(removal: Removal) -> None:
    problems = [_failure_text(removal)] if removal.failed else []
    if removal.in_use:
        problems.append(
            f"Kept {_by_kind(removal.in_use)}, which a running process uses. Run this again when "
            "every build, training run and Python session that has used the cache has ended."
        )
    if problems:
        raise SemanticDatasetError(" ".join(problems))


def _failure_text(removal: Removal) -> str:
    entry, reason = next(iter(removal.failed.items()))
    return (
        f"Cannot remove {_by_kind(list(removal.failed))}, starting with {entry.path}: {reason}. "
        "Run this as the cache's owner, on a disk that can be written to and has file locks."
    )


def _left_alone_text(paths: list[str]) -> str:
    shown = ", ".join(paths[:_FOREIGN_SHOWN])
    more = f" and {len(paths) - _FOREIGN_SHOWN} more" if len(paths) > _FOREIGN_SHOWN else ""
    return f"Left alone, as this package did not write them, or not all of them: {shown}{more}."


def _by_kind(entries: Sequence[Entry]) -> str:
    """Return a size with its parts, like "3.1 MB (analysis 3.0 MB, imports 98.3 kB)"."""
    sizes = dict.fromkeys((entry.kind for entry in entries), 0)
    for entry in entries:
        sizes[entry.kind] += entry.size
    parts = ", ".join(f"{kind} {decimal(size)}" for kind, size in sizes.items())
    return f"{decimal(_size(entries))} ({parts})"


def _listed(entries: Sequence[Entry]) -> list[dict[str, Any]]:
    return [{"path": f"{entry.kind}/{entry.path.name}", "bytes": entry.size} for entry in entries]


def _size(entries: Sequence[Entry]) -> int:
    return sum(entry.size for entry in entries)
