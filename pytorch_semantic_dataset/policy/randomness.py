"""Tell a generated key from words, names and patterns."""

import re
from functools import lru_cache
from itertools import pairwise

# The letters that commonly follow each letter. These 290 pairs make up 97% of those in the words of
# Python's standard library, and 43% of those in random text.
_USUAL_AFTER = {
    "a": "bcdfgiklmnprstuvwxy", "b": "aceijlorsuy", "c": "acehiklorstuy", "d": "adeilorstuy",
    "e": "abcdefgilmnopqrstvwxy", "f": "aefilorstuy", "g": "aeghilnorsu", "h": "aeiortu",
    "i": "abcdefglmnoprstvxz", "j": "e", "k": "eils", "l": "adefilopstuy", "m": "abeimopsu",
    "n": "acdefgiklnopstuvy", "o": "abcdfgiklmnoprstuvw", "p": "aehiloprstuy", "q": "u",
    "r": "acdefgiklmnoprstuvwy", "s": "acefhiklmnopstuwy", "t": "acdefhilmoprstuwy",
    "u": "abcdefgilmnprst", "v": "aeio", "w": "aehinors", "x": "ceipt", "y": "einpst", "z": "e",
}  # fmt: skip
_ODD_PAIR = re.compile("|".join(f"{one}(?=[^{usual}])" for one, usual in _USUAL_AFTER.items()))
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
# Names and paths are joined with other characters than these.
_PART = re.compile(r"[^-_./:=,\s]+")
_SYMBOL = re.compile(r"[!#$%&*+?@^~]")
_HEXADECIMAL = re.compile(r"(?:0x)?(?:[0-9a-f]-?){16,}", re.IGNORECASE)
_BYTES = re.compile(r"(?:.{0,6}?\\x[0-9a-f]{2}){6}", re.IGNORECASE)
# What patterns, templates and alphabets have, and keys have not.
_NOT_IN_A_KEY = re.compile(r"""[^!-~] | [][(){}<>|\\"'`] | abcdef | ABCDEF | 012345""", re.VERBOSE)

# The logarithms of how much likelier an odd pair is in a key than in a name, and a usual pair.
_ODD, _USUAL = 2.0, -0.9
_ENOUGH = 6
_SHORTEST = 10
# A long text is judged by its start.
_LONGEST = 200


def words_in(text: str) -> list[str]:
    """Return the words and numbers of a name in any style, or of a text, as they are written."""
    return _WORD.findall(text)


def looks_generated(value: str) -> bool:
    """Return whether a value is more like a run of random characters than like words."""
    value = value[:_LONGEST]
    if _BYTES.match(value):
        return "-\\x" not in value
    if len(value) < _SHORTEST or _NOT_IN_A_KEY.search(value):
        return False
    if _HEXADECIMAL.fullmatch(value):
        return len(set(value)) > 4
    # A key may follow a long prefix of words, so parts that are words count little against it.
    return sum(max(_evidence(part), 2 * _USUAL) for part in _PART.findall(value)) >= _ENOUGH


@lru_cache(maxsize=2**16)
def _evidence(part: str) -> float:
    """Return how strongly the neighbouring characters of some text speak for a key."""
    words = words_in(part)
    letters = [word.lower() for word in words if not word.isdigit()]
    odd = sum(len(_ODD_PAIR.findall(word)) for word in letters)
    usual = sum(len(word) - 1 for word in letters) - odd
    # Random text changes between capitals, small letters and digits far more often than names do.
    odd += sum(min(len(one), len(other)) <= 2 or one.isdigit() for one, other in pairwise(words))
    odd += min(len(_SYMBOL.findall(part)), len(words))
    # A short part, as in `bf16` or `t5`, is often an abbreviation.
    return (odd * _ODD + usual * _USUAL) * min(1, len(part) / _SHORTEST) ** 2
