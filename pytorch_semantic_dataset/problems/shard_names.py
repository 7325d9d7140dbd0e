"""What a file's name says about the problems in it."""

import re
from collections.abc import Iterable
from pathlib import Path

_FORMATS = "parquet|arrow|arrows|feather|ipc|json|jsonl|ndjson"
_COMPRESSIONS = "gz|gzip|bz2|xz|zst|zstd"
_DATA = re.compile(rf"(?P<plain>[^.].*\.(?:{_FORMATS}))(?:\.(?:{_COMPRESSIONS}))?", re.IGNORECASE)
# What `datasets` keeps beside its shards. A cache file holds the same problems again.
_BOOKKEEPING = re.compile(r"dataset_(?:info|infos|dict)\.json|cache-[0-9a-f]{16}.*\.arrow")
_HELD_OUT = re.compile(r"(?P<prefix>(?:.*?[-_.])??)(?:test|val|valid|validation)[-_.]")
_NUMBERED = re.compile(r"(?P<prefix>.*-)(?P<number>\d{5})-of-(?P<count>\d{5})(?P<suffix>\..*)")


def is_data(name: str) -> bool:
    return bool(_DATA.fullmatch(name)) and not _BOOKKEEPING.fullmatch(name)


def held_out_names(names: list[str]) -> list[str]:
    """Return those like `test.jsonl`, and those like `taco-test.arrow` beside a file for training."""
    held_out = []
    for name in names:
        if match := _HELD_OUT.match(name):
            starts = (f"{match['prefix']}train", "train")
            has_training_file = any(other.startswith(starts) for other in names)
            if not match["prefix"] or (has_training_file and not name.startswith("train")):
                held_out.append(name)
    return held_out


def uncompressed_name(name: str) -> str:
    match = _DATA.fullmatch(name)
    return match["plain"] if match else name


def missing_shards(paths: Iterable[Path]) -> list[str]:
    """Return the names that are absent from a series such as `data-00000-of-00009.arrow`."""
    series: dict[tuple[str, str, str], set[int]] = {}
    for path in paths:
        if match := _NUMBERED.fullmatch(path.name):
            key = match["prefix"], match["count"], match["suffix"]
            series.setdefault(key, set()).add(int(match["number"]))
    return [
        f"{prefix}{number:05}-of-{count}{suffix}"
        for (prefix, count, suffix), numbers in series.items()
        if len(numbers) < int(count)  # a whole series may count from 1
        for number in range(int(count))
        if number not in numbers
    ]
