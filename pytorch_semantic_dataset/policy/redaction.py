"""Replace secrets and e-mail addresses, so that the code stays valid and every line keeps its number."""

from collections.abc import Collection, Iterable, Iterator

from ..literals import Literals
from .matches import EMAIL, EMAIL_PLACEHOLDER, SECRET, SECRET_PLACEHOLDER, Match
from .scanning import without_overlaps
from .secrets import looks_random, replaceable_parts

# A shorter secret, or one like a word, may also be an ordinary part of the code elsewhere.
_LEAST_DISTINCTIVE_LENGTH = 10
_LENGTH_OF_NO_WORD = 20


def distinctive_values(text: str, matches: Iterable[Match]) -> Iterator[str]:
    """Yield the values of a text's secrets that can be nothing else, wherever they stand."""
    for match in matches:
        if match.kind == SECRET:
            value = text[match.start : match.end]
            for start, end in replaceable_parts(value):
                part = value[start:end]
                is_random = len(part) >= _LEAST_DISTINCTIVE_LENGTH and looks_random(part)
                if is_random or len(part) >= _LENGTH_OF_NO_WORD:
                    yield part


def with_repeats(text: str, matches: Iterable[Match], values: Collection[str]) -> list[Match]:
    """Return a text's matches, and one for each other place where it holds a known secret."""
    repeats = []
    for value in values:
        start = text.find(value)
        while start >= 0:
            repeats.append(Match(start, start + len(value), SECRET, "repeated-secret"))
            start = text.find(value, start + len(value))
    if repeats:
        # Outside strings and comments it is a name, unless it is a number.
        literals = Literals(text)
        repeats = [
            repeat
            for repeat in repeats
            if literals.start_of(repeat.start) is not None or _is_hexadecimal(text, repeat.start)
        ]
    return without_overlaps([*matches, *repeats])


def redact(text: str, matches: Iterable[Match]) -> str:
    """Return the text with a placeholder for each match. They must be in order, and not overlap."""
    pieces, position = [], 0
    for match in matches:
        placeholder = EMAIL_PLACEHOLDER if match.kind == EMAIL else SECRET_PLACEHOLDER
        for start, end in replaceable_parts(text[match.start : match.end]):
            before = text[position : match.start + start]
            is_number = _is_hexadecimal(text, match.start + start)
            pieces += [before[: -len("0x")] if is_number else before, placeholder]
            position = match.start + end
    return "".join([*pieces, text[position:]])


def _is_hexadecimal(text: str, start: int) -> bool:
    return text.endswith(("0x", "0X"), 0, start)
