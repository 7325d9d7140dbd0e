"""Carry people's edits of a card over to a newly generated one.

This is a three-way merge of the card as it was generated, as it is now, and as it would be generated
today. Where both sides changed a line, the person's version stays. The one exception is the list of
shards in the YAML, without which `load_dataset` would fail.
"""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from typing import Any, NamedTuple

import yaml

from ..errors import StoreError, first_line
from ..progress import logger
from .card import LICENCE_NAME, data_card
from .manifest import CARD, Manifest
from .place import Place

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.DOTALL | re.MULTILINE)
_FAILED_SOURCES = re.compile(r"^Missing, as they could not be fetched: .*", re.MULTILINE)


class Card(NamedTuple):
    front_matter: str  # the YAML, without its fences
    body: str

    @classmethod
    def parse(cls, text: str) -> "Card":
        match = _FRONT_MATTER.match(text)
        return cls(match[1], text[match.end() :]) if match else cls("", text)

    @property
    def metadata(self) -> dict[str, Any]:
        return dict(yaml.safe_load(self.front_matter) or {})

    @property
    def configs(self) -> dict[str, dict[str, Any]]:
        return {config["config_name"]: config for config in self.metadata.get("configs") or ()}

    def __str__(self) -> str:
        return f"---\n{self.front_matter}---\n{self.body}"


def read_card(folder: Place) -> Card | None:
    """Return a folder's card, if it has one. Raise a StoreError if it cannot be understood."""
    path = folder / CARD
    if not path.is_file():
        return None
    try:
        card = Card.parse(path.read_bytes().decode("utf-8-sig").replace("\r\n", "\n"))
        list(card.configs)
    except UnicodeDecodeError as error:
        raise StoreError(f"{path} is not UTF-8. Save it as UTF-8, or move it away.") from error
    except (yaml.YAMLError, ValueError, TypeError, KeyError) as error:
        raise StoreError(
            f"The YAML at the top of {path} cannot be read ({first_line(error)}). "
            "Mend it, or move the card away."
        ) from error
    return card


def generated_card(manifest: Manifest) -> Card:
    """Return the card that was written with this manifest, before any edit."""
    return Card.parse(manifest.card or data_card(manifest))


def merge_cards(generated: Card, edited: Card, new: Card) -> Card:
    """Return `new` with the changes that turned `generated` into `edited`."""
    body = _merge_lines(*(_lines(card.body) for card in (generated, without_tokens(edited), new)))
    merged = Card(edited.front_matter, "".join(body))
    for key, value in new.metadata.items():
        if key not in ("configs", *LICENCE_NAME) and merged.metadata.get(
            key
        ) == generated.metadata.get(key):
            merged = _with_value(merged, key, value)
    own = [edited.configs.get(name, {}) | config for name, config in new.configs.items()]
    ours = generated.configs.keys() | new.configs.keys()
    added = [config for name, config in edited.configs.items() if name not in ours]
    return with_licence_name(_with_value(merged, "configs", own + added))


def with_licence_name(card: Card) -> Card:
    """Earlier releases left out the name that the Hub wants."""
    ((key, name),) = LICENCE_NAME.items()
    needs_name = card.metadata.get("license") == "other" and key not in card.metadata
    return _with_value(card, key, name) if needs_name else card


def without_tokens(card: Card) -> Card:
    """Earlier releases named a source that failed by the end of its URL, with any token in it."""
    body = _FAILED_SOURCES.sub(lambda line: re.sub(r"\?\S*(?=,|\.$)", "", line[0]), card.body)
    return card._replace(body=body)


def _lines(text: str) -> list[str]:
    return [f"{line}\n" for line in text.removesuffix("\n").split("\n")] if text else []


class _Changes(NamedTuple):
    """A text's differences from its base, by the index of a line of the base."""

    inserted: dict[int, list[str]]  # before that line
    replaced: dict[int, list[str]]


def _changes(base: list[str], lines: list[str]) -> _Changes:
    changes = _Changes({}, {})
    for tag, start, end, new_start, new_end in SequenceMatcher(None, base, lines).get_opcodes():
        if tag == "equal":
            continue
        new = lines[new_start:new_end]
        for offset in range(end - start):
            changes.replaced[start + offset] = new[offset : offset + 1]
        if rest := new[end - start :]:
            changes.inserted[end] = rest
    return changes


def _merge_lines(base: list[str], edited: list[str], new: list[str]) -> Iterable[str]:
    theirs, ours = _changes(base, edited), _changes(base, new)
    for index in range(len(base) + 1):
        their_lines, our_lines = theirs.inserted.get(index, []), ours.inserted.get(index, [])
        # Our new lines continue the line above, so they are left out where that was deleted.
        if our_lines != their_lines and theirs.replaced.get(index - 1) != []:
            # On a card that we have not written to before, their text comes first.
            yield from our_lines + their_lines if base else their_lines + our_lines
        else:
            yield from their_lines
        their_line, our_line = theirs.replaced.get(index), ours.replaced.get(index)
        if their_line and our_line and their_line != our_line:
            logger.warning(
                "The card keeps your line %r, which would now read %r.",
                their_line[0].strip(),
                our_line[0].strip(),
            )
        yield from theirs.replaced.get(index, ours.replaced.get(index, base[index : index + 1]))


def _with_value(card: Card, key: str, value: Any) -> Card:
    """Set one key of the YAML. The rest keeps its text, which loading and dumping would not do."""
    if card.metadata.get(key) == value:
        return card
    text, entry = (
        card.front_matter,
        yaml.safe_dump({key: value}, sort_keys=False, allow_unicode=True),
    )
    root = yaml.compose(text)
    if isinstance(root, yaml.MappingNode) and root.flow_style:
        return card._replace(front_matter=yaml.safe_dump(card.metadata | {key: value}))
    for name, node in root.value if root else ():
        if name.value == key:
            # A value ends where the next key begins, so comments are picked out of it.
            start, end = name.start_mark.index, text.rfind("\n", 0, node.end_mark.index + 1) + 1
            end = max(end, text.index("\n", start) + 1)
            comments = re.findall(r"(?:^|(?<=\s))#.*\n", text[start:end])
            return card._replace(front_matter=text[:start] + entry + "".join(comments) + text[end:])
    return card._replace(front_matter=text + entry)
