"""Carry people's edits of a card over to a newly generated one.

This is a three-way merge of the card as it was generated, as it is now, and as it would be generated
today. Where both sides changed a line, the person's version stays. The one exception is the list of
shards in the YAML, without which `load_dataset` would fail.

Markers around the generated text would need no merge, but people may change any line, and the YAML
that holds both their keys and ours cannot be divided in that way.
"""

from collections import Counter
from difflib import SequenceMatcher
from itertools import chain
from typing import Any

from ...files.outputs.staging import is_shard
from ...progress import logger
from .document import Card


def merge_cards(generated: Card, edited: Card, new: Card) -> Card:
    """Return `edited` with the changes that turn `generated` into `new`."""
    body = _merge_lines(_lines(generated.body), _lines(edited.body), _lines(new.body))
    merged = Card(edited.front_matter, "".join(body))
    for key in new.metadata | generated.metadata:
        if key == "configs":
            merged = merged.with_value(key, _merge_configs(generated, edited, new) or None)
        elif edited.metadata.get(key) == generated.metadata.get(key):
            merged = merged.with_value(key, new.metadata.get(key))
    return merged.with_licence_name()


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
    for name in new.configs | edited.configs:
        if name not in new.configs and name not in generated.configs:
            configs.append(edited.configs[name])
            continue
        ours, present = new.splits(name), edited.splits(name)
        added = present.keys() - ours.keys() - generated.splits(name).keys()
        splits = ours | {split: paths for split, paths in present.items() if split in added}
        listed = set(chain(*splits.values()))
        unlisted = (path for path in chain(*present.values()) if path not in listed)
        if dropped := [path for path in unlisted if not is_shard(path)]:
            logger.warning("The card lists the shards again, in place of %s.", ", ".join(dropped))
        config = new.configs.get(name, {}) | edited.configs.get(name, {})
        if splits:
            data_files = [{"split": split, "path": paths} for split, paths in splits.items()]
            configs.append(config | {"data_files": data_files})
        elif config != generated.configs.get(name):
            logger.warning("The card no longer has this config, whose table has gone: %s", config)
    return configs
