"""Carry people's edits of a card over to a newly generated one.

This is a three-way merge of the card as it was generated, as it is now, and as it would be generated
today. Where both sides changed a line, the person's version stays. The one exception is the list of
shards in the YAML, without which `load_dataset` would fail.
"""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from typing import Any

import yaml

from ...errors import StoreError, first_line
from ...files.location import Location
from ...files.outputs.staging import is_shard
from ...progress import logger
from ...python.project.decode import normalise_line_ends
from ..manifest import CARD, Manifest
from .early_formats import early_card
from .markdown import as_list
from .metadata import LICENCE_NAME

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
# A YAML comment. A "#" after a quote may lie inside a string, so it is not taken for one.
_COMMENT = re.compile(r"""^(?:[^'"#\n]*[ \t])?(#.*\n)""", re.MULTILINE)
_FAILED_SOURCES = re.compile(r"^Missing, as they could not be fetched: .*", re.MULTILINE)
# The query of a URL in that line, up to the comma or the full stop that follows it.
_QUERY = re.compile(r"\?\S*(?=,|\.$)")


@dataclass(frozen=True)
class Card:
    """A dataset card. `str` gives its text.

    Attributes:
        front_matter: The YAML at the top, without its fences.
        body: The Markdown below that.
    """

    front_matter: str
    body: str

    @classmethod
    def parse(cls, text: str) -> "Card":
        match = _FRONT_MATTER.match(text)
        return cls(match[1], text[match.end() :]) if match else cls("", text)

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """The parsed YAML, which callers must not change."""
        return dict(yaml.safe_load(self.front_matter) or {})

    @property
    def configs(self) -> dict[str, dict[str, Any]]:
        """The entries of the YAML's `configs`, by name."""
        return {config["config_name"]: config for config in self.metadata.get("configs") or ()}

    def splits(self, config: str) -> dict[str, list[str]]:
        """Return the paths or globs of each split of a config.

        The Hub accepts three forms of `data_files`: a mapping from split to paths, a list of entries
        with a `split` and a `path`, or bare paths, which are the train split.
        """
        data_files = self.configs.get(config, {}).get("data_files") or {}
        if isinstance(data_files, dict):
            by_split = data_files
        elif isinstance(as_list(data_files)[0], dict):
            by_split = {entry["split"]: entry["path"] for entry in data_files}
        else:
            by_split = {"train": data_files}
        return {split: list(map(str, as_list(paths))) for split, paths in by_split.items()}

    def data_files(self) -> list[str]:
        """Return the paths or globs of all configs."""
        found = []
        for config in self.configs:
            for paths in self.splits(config).values():
                found += paths
        return found

    def __str__(self) -> str:
        return f"---\n{self.front_matter}---\n{self.body}"


def read_card(folder: Location) -> Card | None:
    """Return a folder's card, if it has one. Raise a StoreError if it cannot be understood."""
    path = folder / CARD
    return decode_card(path.read_bytes(), str(path)) if path.is_file() else None


def decode_card(content: bytes, name: str) -> Card:
    """Return the card that a file holds. If it cannot be understood, raise a StoreError with this name."""
    try:
        card = Card.parse(normalise_line_ends(content.decode("utf-8-sig")))
        # This walks the YAML, so that one of a wrong shape is refused before the long work.
        card.data_files()
    except UnicodeDecodeError as error:
        raise StoreError(f"{name} is not UTF-8. Save it as UTF-8, or move it away.") from error
    except (yaml.YAMLError, ValueError, TypeError, KeyError) as error:
        raise StoreError(
            f"The YAML at the top of {name} cannot be read ({first_line(error)}). "
            "Mend it, or move the card away."
        ) from error
    return card


def generated_card(manifest: Manifest) -> Card:
    """Return the card that was written with this manifest, before any edit."""
    return Card.parse(manifest.card or early_card(manifest))


def merge_cards(generated: Card, edited: Card, new: Card) -> Card:
    """Return `edited` with the changes that turn `generated` into `new`."""
    body = _merge_lines(
        _lines(generated.body), _lines(without_tokens(edited).body), _lines(new.body)
    )
    merged = Card(edited.front_matter, "".join(body))
    for key, value in new.metadata.items():
        is_untouched = edited.metadata.get(key) == generated.metadata.get(key)
        # These two keys have rules of their own, below.
        if is_untouched and key not in ("configs", "license_name"):
            merged = _with_value(merged, key, value)
    if (
        merged.metadata.get("license_name") == LICENCE_NAME
        and merged.metadata.get("license") != "other"
    ):
        merged = _with_value(merged, "license_name", None)
    if new.configs:
        merged = _with_value(merged, "configs", _merge_configs(generated, edited, new))
    return with_licence_name(merged)


def with_licence_name(card: Card) -> Card:
    """Return the card with the name that the Hub wants beside `license: other`.

    Earlier releases left it out.
    """
    needs_name = card.metadata.get("license") == "other" and "license_name" not in card.metadata
    return _with_value(card, "license_name", LICENCE_NAME) if needs_name else card


def without_tokens(card: Card) -> Card:
    """Return the card without any access token in the names of the sources that failed.

    Earlier releases named such a source by the end of its URL, with the query.
    """
    body = _FAILED_SOURCES.sub(lambda line: _QUERY.sub("", line[0]), card.body)
    return replace(card, body=body)


def _lines(text: str) -> list[str]:
    """Return the lines of a text, each ending with a line feed."""
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []


def _merge_lines(base: list[str], edited: list[str], new: list[str]) -> list[str]:
    """Return `edited` with the changes from `base` to `new`, wherever its lines are still the base's.

    A warning shows the new lines that were left out because the person had changed their part.
    """
    if not base:
        return edited + new
    positions = _match_lines(base, edited)
    # The lines that will stand at each position of `edited`. Position -1 is the start of the text.
    result = {-1: [], **{position: [line] for position, line in enumerate(edited)}}
    left_out = []
    for tag, start, end, new_start, new_end in SequenceMatcher(None, base, new).get_opcodes():
        if tag == "equal":
            continue
        new_lines = new[new_start:new_end]

        # Each changed line of the base gives way to one new line, or to none if they have run out.
        for offset, index in enumerate(range(start, end)):
            replacement = new_lines[offset : offset + 1]
            if index in positions:
                result[positions[index]] = replacement
            else:
                left_out += replacement

        # Further new lines go below those, unless the person has put the same lines there already.
        added = new_lines[end - start :]
        above = positions.get(end - 1)
        if above is None:
            left_out += added
        elif edited[above + 1 : above + 1 + len(added)] != added:
            result[above] += added
    merged = [line for lines in result.values() for line in lines]
    if missing := [line for line in left_out if line not in merged]:
        logger.warning(
            "The card keeps your text in place of these lines, so check that it is still true:\n%s",
            "".join(missing).strip(),
        )
    return merged


def _match_lines(base: list[str], edited: list[str]) -> dict[int, int]:
    """Return the index in `edited` of each line of `base` that is still there, even if it was moved.

    This is Heckel's method: a line that stands once in both is the same line, and so are equal
    neighbours of a matched line. A blank line in someone's prose is thus never taken for ours.
    """
    base = [line.rstrip() for line in base]
    edited = [line.rstrip() for line in edited]
    count_in_base, count_in_edited = Counter(base), Counter(edited)
    # The two ends of the text always match.
    positions = {-1: -1, len(base): len(edited)}
    for index, line in enumerate(base):
        is_blank_or_fence = not line.strip("`")
        if count_in_base[line] == count_in_edited[line] == 1 and not is_blank_or_fence:
            positions[index] = edited.index(line)

    # Extend each match to its neighbours, first downwards and then upwards.
    taken = set(positions.values())
    for step in (1, -1):
        for index in range(len(base))[::step]:
            if index in positions or index - step not in positions:
                continue
            position = positions[index - step] + step
            if position not in taken and edited[position] == base[index]:
                positions[index] = position
                taken.add(position)
    return positions


def _merge_configs(generated: Card, edited: Card, new: Card) -> list[dict[str, Any]]:
    """Return `configs` with the files of our splits renewed. Added configs, splits and settings stay."""
    configs = []
    for name, config in new.configs.items():
        splits = new.splits(name)
        our_splits = generated.splits(name).keys() | splits.keys()
        for split, paths in edited.splits(name).items():
            if split not in our_splits:
                splits[split] = paths
        _warn_of_dropped_paths(edited.splits(name), splits)
        data_files = [{"split": split, "path": paths} for split, paths in splits.items()]
        configs.append(config | edited.configs.get(name, {}) | {"data_files": data_files})
    our_configs = generated.configs.keys() | new.configs.keys()
    return configs + [config for name, config in edited.configs.items() if name not in our_configs]


def _warn_of_dropped_paths(before: dict[str, list[str]], after: dict[str, list[str]]) -> None:
    """Name the paths or globs that a person had put into one of our splits."""
    listed = {path for paths in after.values() for path in paths}
    for paths in before.values():
        if dropped := [path for path in paths if path not in listed and not is_shard(path)]:
            logger.warning("The card lists the shards again, in place of %s.", ", ".join(dropped))


def _with_value(card: Card, key: str, value: Any) -> Card:
    """Return the card with one key of its YAML set, or for None without it.

    Only that key's lines are rewritten, since loading and dumping the whole would lose its layout.
    """
    if card.metadata.get(key) == value:
        return card
    text = card.front_matter
    entry = {} if value is None else {key: value}
    wanted = {name: old for name, old in card.metadata.items() if name != key} | entry
    start, end = _span_of_key(text, key)
    spliced = text[:start] + _dump(entry, replaced=text[start:end]) + text[end:]
    with suppress(yaml.YAMLError):
        if yaml.safe_load(spliced) == wanted:
            return replace(card, front_matter=spliced)
    # The layout is one that a key cannot be cut out of, such as JSON.
    return replace(card, front_matter=_dump(wanted, replaced=text))


def _span_of_key(text: str, key: str) -> tuple[int, int]:
    """Return where a top-level key of the YAML starts, and where the last line of its value ends.

    For a key that is not there, both are the end of the text.
    """
    start = end = len(text)
    root = yaml.compose(text)
    entries = root.value if root else []
    for key_node, value_node in entries:
        if key_node.value == key:
            start = key_node.start_mark.index
            end_of_first_line = text.index("\n", start)
            end_of_last_line = text.rfind("\n", 0, value_node.end_mark.index + 1)
            end = max(end_of_first_line, end_of_last_line) + 1
    return start, end


def _dump(values: dict[str, Any], replaced: str) -> str:
    """Return the values as YAML, followed by the comments of the text that they replace."""
    comments = "".join(_COMMENT.findall(replaced))
    dumped = yaml.safe_dump(values, sort_keys=False, allow_unicode=True) if values else ""
    return dumped + comments
