"""Replace secrets and e-mail addresses, so that the code stays valid and every line keeps its number."""

import re
from collections.abc import Collection, Iterable, Iterator

import ahocorasick

from ..python.syntax.strings_and_comments import Literals
from .matches import EMAIL, EMAIL_PLACEHOLDER, SECRET, SECRET_PLACEHOLDER, Match, without_overlaps
from .promises import is_mixed
from .randomness import looks_generated

_LINE_BREAK = re.compile(r"\\?\n")
_HEX_PREFIXES = ("0x", "0X")


def distinctive_values(text: str, matches: Iterable[Match]) -> Iterator[str]:
    """Yield the values of a text's secrets that can be nothing else, wherever they stand."""
    for match in matches:
        for start, end in match.pieces if match.kind == SECRET else ():
            value = text[start:end].strip()
            # A secret that is like a word may also be an ordinary part of the code elsewhere.
            if looks_generated(value) or is_mixed(value):
                yield value.removeprefix("0x")


class KnownSecrets:
    """Some secrets, to be looked for where nothing else gives them away."""

    def __init__(self, values: Collection[str]) -> None:
        """Take at least one value."""
        self._lengths = ahocorasick.Automaton()
        for value in values:
            self._lengths.add_word(value, len(value))
        self._lengths.make_automaton()

    def with_repeats(self, text: str, matches: Iterable[Match]) -> list[Match]:
        """Return a text's matches, and one for each other place where it holds a known secret."""
        places = [(last + 1 - length, last + 1) for last, length in self._lengths.iter(text)]
        literals = Literals(text if places else "")
        repeats = []
        for start, end in places:
            # Outside strings and comments it is a name, unless it is a number.
            if literals.is_text(start, end):
                repeats.append(Match(start, end, SECRET, "repeated-secret"))
            elif text.endswith(_HEX_PREFIXES, 0, start):
                repeats.append(Match(start - len("0x"), end, SECRET, "repeated-secret"))
        return without_overlaps([*matches, *repeats])


def redact(text: str, matches: Iterable[Match]) -> str:
    """Return the text with a placeholder for each match. They must be in order, and not overlap."""
    parts, position = [], 0
    for match in matches:
        placeholder = EMAIL_PLACEHOLDER if match.kind == EMAIL else SECRET_PLACEHOLDER
        for start, end in match.pieces:
            before = text[position:start]
            # A number becomes a name.
            before = before[: -len("0x")] if before.endswith(_HEX_PREFIXES) else before
            parts += [before, placeholder, *_LINE_BREAK.findall(text, start, end)]
            position = end
    return "".join([*parts, text[position:]])
