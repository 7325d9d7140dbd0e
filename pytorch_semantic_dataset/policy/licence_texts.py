"""Find the whole texts of licences, and their standard headers, with SPDX's templates.

licenseclassifier does the matching, word by word. Its engine is used directly, because its public
function adds to a match up to fifty words that stand before it, and a restriction may be among them.
"""

import gzip
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from licenseclassifier._engine.scan import builtin_scanner

_WORD = re.compile(r"[a-z]+")
# The templates let these words go, although a licence without them grants less.
_ESSENTIAL_WORDS = {"MIT": {"sell"}, "MIT-0": {"sell"}}
# What follows the terms of the GNU's and Creative Commons' licences. Its wording has changed over
# time, and people fill it in, so a template often stops before it.
_AFTERWORD = re.compile(
    r"""\W*(?:Appendix\W+)?How\ to\ Apply\ These\ Terms\ to\ Your\ New.{1000,3200}
        (?:why-not-lgpl\.html|instead\s+of\s+this\s+License|all\s+there\s+is\s+to\s+it)
    | \W*Creative\ Commons\ is\ not\ a\ party.{500,1200}contacted\ at\W+creativecommons\.org""",
    re.DOTALL | re.VERBOSE,
)


class LicenceText(NamedTuple):
    """A licence's text within a longer one.

    Attributes:
        id: The id of its template, which is nearly always SPDX's.
        start: The offset of its first word.
        end: The offset after its last word.
        own_words: Its words, in lower case, that the template lacks. They fill its gaps for names.
        is_cut: Whether it lacks a word that matters.
    """

    id: str
    start: int
    end: int
    own_words: set[str]
    is_cut: bool


def licence_texts_in(text: str) -> Iterator[LicenceText]:
    """Yield the licences whose text or standard header a text holds, in its order."""
    scanner = builtin_scanner()
    words, matches = scanner.re.match(text)
    end = 0
    for template, first, after in matches:
        if words[first][1] < end:
            continue
        id_, start, end = scanner.ids[template], words[first][1], words[after - 1][2]
        used = words_of(text[start:end])
        is_cut = not used.issuperset(_ESSENTIAL_WORDS.get(id_, ()))
        if id_.startswith(("GPL", "LGPL", "CC-")) and (afterword := _AFTERWORD.match(text, end)):
            end = afterword.end()
        yield LicenceText(id_, start, end, used - _template_words(id_), is_cut)


def words_of(text: str) -> set[str]:
    """Return the distinct words of a text, in lower case."""
    return set(_WORD.findall(text.lower()))


@cache
def _template_words(id_: str) -> set[str]:
    return words_of(_templates()[id_])


@cache
def _templates() -> dict[str, str]:
    data = files("licenseclassifier").joinpath("_engine/licenses.json.gz").read_bytes()
    templates: dict[str, str] = defaultdict(str)
    for entry in json.loads(gzip.decompress(data)):
        templates[entry["id"]] += f" {entry['lre']}"
    return templates
