"""A card as a file: YAML above Markdown, in which text from users' files must stay text."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, pairwise
from pathlib import Path
from typing import Any

import yaml

from ...errors import StoreError, first_line
from ...files.location import Location
from ...files.outputs.ownership import is_inside
from ...progress import escape_controls
from ...python.project.decode import normalise_line_ends
from ..manifest import CARD
from ..migrate import upgrade_card

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
LICENCE_NAME = "source-licences"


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
    def of(cls, metadata: dict[str, Any], sections: Iterable[str | None]) -> "Card":
        """Return a new card, without the sections that are None."""
        body = "\n\n".join(filter(None, sections))
        return cls(yaml.safe_dump(metadata, sort_keys=False), f"\n{body}\n")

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
        return [path for name in self.configs for path in chain(*self.splits(name).values())]

    def listed_files(self, folder: Path) -> list[str]:
        """Return the names in a folder that `load_dataset` would read. What matches nothing stays in."""
        names = []
        for pattern in filter(is_inside, self.data_files() or ["data/*.parquet"]):
            matches = sorted(folder.glob(pattern))
            names += [path.relative_to(folder).as_posix() for path in matches if path.is_file()]
            if not matches:
                names.append(pattern)
        return list(dict.fromkeys(names))

    def with_value(self, key: str, value: Any) -> "Card":
        """Return the card with one key of its YAML set, or for None without it.

        Only that key's lines are rewritten, since loading and dumping the whole would lose its layout.
        """
        if self.metadata.get(key) == value:
            return self
        text = self.front_matter
        entry = {} if value is None else {key: value}
        wanted = {name: old for name, old in self.metadata.items() if name != key} | entry
        start, end = _span_of_key(text, key)
        lines = _dump(entry) + _comments_in(text, start, end)
        spliced = replace(self, front_matter=text[:start] + lines + text[end:])
        with suppress(yaml.YAMLError, ValueError, TypeError):
            if spliced.metadata == wanted:
                return spliced
        # The layout is one that a key cannot be cut out of, such as JSON.
        return replace(self, front_matter=_dump(wanted) + _comments_in(text, 0, len(text)))

    def with_licence_name(self) -> "Card":
        """Return the card with the name that the Hub wants beside `license: other`, and only there."""
        if self.metadata.get("license_name", LICENCE_NAME) != LICENCE_NAME:
            return self
        is_other = self.metadata.get("license") == "other"
        return self.with_value("license_name", LICENCE_NAME if is_other else None)

    def __str__(self) -> str:
        return f"---\n{self.front_matter}---\n{self.body}"


def read_card(folder: Location) -> Card | None:
    """Return a folder's card, if it has one. Raise a StoreError if it cannot be understood."""
    path = folder / CARD
    return decode_card(path.read_bytes(), str(path)) if path.is_file() else None


def decode_card(content: bytes, name: str) -> Card:
    """Return the card that a file holds. If it cannot be understood, raise a StoreError with this name."""
    try:
        card = Card.parse(upgrade_card(normalise_line_ends(content.decode("utf-8-sig"))))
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


def code_block(text: str, language: str = "") -> str:
    """Return the text as a Markdown code block, with a fence that nothing in the text can end."""
    longest_backticks = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_backticks + 1)
    return f"{fence}{language}\n{escape_controls(text.strip())}\n{fence}"


def as_list(value: Any) -> list[Any]:
    """Return the values of an option or a YAML key, which may be given as one value or as several."""
    return list(value) if isinstance(value, list | tuple) else [value]


def code_span(text: str | None) -> str:
    """Return the text as a one-line code span, without the characters that could end it or its cell."""
    plain = " ".join(escape_controls(text or "").split()).replace("`", "'").replace("|", "/")
    return f"`{plain}`" if plain else ""


def table(headings: list[str], rows: Iterable[Iterable[str]]) -> str:
    """Return a table whose cells are Markdown already."""
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])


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


def _comments_in(text: str, start: int, end: int) -> str:
    """Return the comments in a span of some YAML, each on a line. They lie between its tokens."""
    comments = []
    for before, after in pairwise(yaml.scan(text)):
        gap = text[max(start, before.end_mark.index) : min(end, after.start_mark.index)]
        comments += re.findall("#.*", gap)
    return "".join(f"{comment}\n" for comment in comments)


def _dump(values: dict[str, Any]) -> str:
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True) if values else ""
