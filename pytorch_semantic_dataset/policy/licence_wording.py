"""Tell which licences a licence file, a remark or a field of metadata states.

A licence's whole text counts, and so does its name. The words around them are read sentence by
sentence, and any that may set terms of their own add `UNKNOWN_LICENCE`. So a mention of MIT can add to
what a text states, but can never stand in for it.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from . import licence_phrases as phrases
from .licence_names import Names, mentions_in, name_of_id, without_choices_made
from .licence_texts import LicenceText, licence_texts_in, words_of
from .spdx import UNKNOWN_LICENCE, is_permissive

# Between the names in one field.
SEPARATOR = "; "
_FIELD = re.compile(r"\W*licen[sc]e\W*?[:=]\s*(.+)", re.IGNORECASE)
# What a field may say beside its names.
_WORDS_OF_A_FIELD = words_of(
    """the a an license licence licenses licensed software version v under terms of and or either dual
    at osi dfsg approved see file files in for more details information text txt md rst copying
    above below unknown open source universal dedication clause released distributed is this project code"""
)

_COPYRIGHT = r"(?i:copyright\b(?! +(?:notice|holder|owner|and|law))|\(c\)|©)"
_START_OF_LINE = re.compile(r"^[ \t#*/>|;]*", re.MULTILINE)
_END_OF_SENTENCE = re.compile(
    rf"\n\W*\n|(?<=[.!?])\s+(?![a-z(])|\n(?={_COPYRIGHT}|[-+] |:?\w[\w -]{{0,24}}: )"
)
_COPYRIGHT_LINE = re.compile(rf"^[^\w\n]*{_COPYRIGHT}.*\n(?=[A-Z])", re.MULTILINE)
_ADDRESS = re.compile(r"(?:https?://|\bwww\.)[^\s>)\]]+|(?<![\w.+-])[\w.+-]+@[\w.-]+")
# The sites whose addresses name a licence, with the word that their paths leave out.
_LICENCE_SITES = {
    "opensource.org/": "", "spdx.org/": "", "choosealicense.com/": "", "gnu.org/licenses/": "",
    "apache.org/licenses/": "Apache", "creativecommons.org/": "CC", "mit-license.org": "MIT",
}  # fmt: skip
_SMALL_WORD = re.compile(
    r"(?<![\w./-])(?!(?:and|the|of|for|de[rnl]?|v[ao]n|et|al)\b)[a-z]{2,}(?![\w/-]|\.\w)"
)
_SHOUTED_WORD = re.compile(r"\b[A-Z]{2,}\b")
_OTHER_SCRIPT = re.compile(r"[^\W\d_a-zA-Z\u00c0-\u024f]")
# A project's title, like `kit -- tools for the garage`.
_TITLE = re.compile(r"\S+ (?:--?|—) ")
_LONGEST_SENTENCE = 2000
_LONGEST_FIELD = 600
_SHORTEST_TEXT = 100
_LONGEST_TEXT = 2**20


class Statement(NamedTuple):
    """What a text states.

    Attributes:
        names: The licences that count for the code.
        grants: Whether it gives the code a licence, and does not just speak of one.
    """

    names: Names = frozenset()
    grants: bool = False


@lru_cache(maxsize=2**12)
def read_field(field: str) -> Names:
    """Return what a value such as `Apache 2.0` or `MIT OR ISC` states. `See LICENSE` states nothing."""
    if len(field) < _LONGEST_SENTENCE and (name := name_of_id(field.strip())):
        return frozenset([name])
    if "\n" in field.strip() or len(field) > _LONGEST_FIELD:
        return read_licence_file(field)
    if SEPARATOR in field:
        return frozenset().union(*map(read_field, field.split(SEPARATOR)))
    names, rest = _names_and_rest(_plain(field), is_about_licences=True)
    rest = re.sub(rf"{_COPYRIGHT}[^,;]*", "", rest) if not _sets_terms(rest) else rest
    # An address alone may lead to any terms, and reserved rights are terms.
    hides_terms = not names and (_ADDRESS.search(field) or "reserved" in field.lower())
    if hides_terms or words_of(rest) - _WORDS_OF_A_FIELD or _OTHER_SCRIPT.search(rest):
        names.add(UNKNOWN_LICENCE)
    return frozenset(names)


# Many repositories have the very same notice.
@lru_cache(maxsize=2**8)
def read_licence_file(text: str) -> Names:
    """Return the licences of a text that is there to state terms, so that all of it must be known."""
    of_texts, rest = _texts_and_rest(text)
    names, grants = set(of_texts), bool(of_texts)
    for sentence in _sentences(rest):
        statement, other_words = _read_sentence(sentence, is_on_terms=True)
        title, beside_title = _names_and_rest(sentence, is_about_licences=True)
        if title and not words_of(beside_title):
            statement, other_words = Statement(frozenset(title), grants=True), ""
        names |= statement.names
        grants |= statement.grants
        # Above a known text, `Acme License` is only its title.
        is_other_title = not of_texts and phrases.OTHER_LICENCE.search(other_words)
        if is_other_title or _sets_terms(other_words) or _is_unknown_prose(sentence, other_words):
            names.add(UNKNOWN_LICENCE)
    return without_choices_made(names if grants else {*names, UNKNOWN_LICENCE})


@lru_cache(maxsize=2**10)
def read_remark(text: str, *, is_on_terms: bool) -> Statement:
    """Return what a comment, a docstring or a NOTICE states, though most of it may be on other things.

    `is_on_terms` says that it stands where licences are stated, as at the top level of a file.
    """
    of_texts, rest = _texts_and_rest(text)
    lead = _END_OF_SENTENCE.split(rest.partition("\0")[0].rstrip())[-1]
    names, grants = set(of_texts), bool(of_texts) and not phrases.ON_A_PART.search(lead)
    has_copyright = re.search(_COPYRIGHT, text)
    for paragraph in re.split(r"\n\s*\n", rest):
        sentences = [_read_sentence(one, is_on_terms) for one in _sentences(paragraph)]
        named = {name for statement, _ in sentences for name in statement.names}
        names |= named
        grants |= any(statement.grants for statement, _ in sentences)
        # The nearer words stand to a licence, the fewer of them it takes to set terms.
        patterns = [phrases.RESTRICTS]
        if is_on_terms and (names or has_copyright):
            patterns.append(phrases.RESTRICTS_THERE)
        if "\0" in paragraph or (is_on_terms and named):
            patterns.append(phrases.LIMITS)
        for _, words in sentences:
            restricts = any(pattern.search(words) for pattern in patterns)
            if restricts or (is_on_terms and _is_legal(words)):
                names.add(UNKNOWN_LICENCE)
    return Statement(frozenset(names), grants and is_on_terms)


def _texts_and_rest(text: str) -> tuple[set[str], str]:
    """Return the licences whose whole texts a text holds, and that text with a null for each."""
    if len(text) > _LONGEST_TEXT:
        return {UNKNOWN_LICENCE}, ""
    # A separate accent would split a holder's name into small words.
    text = unicodedata.normalize("NFC", text)
    names, pieces, position = set(), [], 0
    for found in licence_texts_in(text):
        # A header's first words alone are just a mention, which its sentence may qualify.
        if found.end - found.start < _SHORTEST_TEXT:
            continue
        name, before = name_of_id(found.id) or UNKNOWN_LICENCE, text[position : found.start]
        is_denied = phrases.DENIES.search(re.split(r"[.!\n]", before.rstrip(" #"))[-1])
        is_changed = is_permissive(name) and _is_changed(found, text)
        names.add(UNKNOWN_LICENCE if is_denied or is_changed else name)
        pieces.append(before)
        position = found.end
    rest = "\0".join(piece.replace("\0", " ") for piece in [*pieces, text[position:]])
    return names, phrases.APACHE_APPENDIX.sub("\n\n", _START_OF_LINE.sub("", rest))


def _is_changed(found: LicenceText, text: str) -> bool:
    """Return whether a licence's text lacks a right, or has a restriction in a gap for a name."""
    limits = phrases.LIMITS.finditer(text, found.start, found.end) if found.own_words else ()
    return found.is_cut or any(words_of(limit[0]) & found.own_words for limit in limits)


def _sentences(text: str) -> Iterator[str]:
    for piece in _COPYRIGHT_LINE.sub(r"\g<0>\n", text).split("\0"):
        for sentence in _END_OF_SENTENCE.split(piece):
            for start in range(0, len(sentence), _LONGEST_SENTENCE):
                yield " ".join(sentence[start : start + _LONGEST_SENTENCE].split())


def _read_sentence(sentence: str, is_on_terms: bool) -> tuple[Statement, str]:
    """Return what a sentence states, and its words other than names and harmless phrases."""
    field = _FIELD.fullmatch(sentence.rpartition("SPDX-")[2].replace("-Identifier", ""))
    if field and is_on_terms and (stated := read_field(field[1].rstrip(" .\"'"))):
        return Statement(stated, grants=True), ""
    sentence = _plain(sentence)
    names, rest = _names_and_rest(sentence)
    states = phrases.STATES_A_LICENCE.search(sentence)
    if names and phrases.DENIES.search(rest.partition("\0")[0]):
        return Statement(frozenset([UNKNOWN_LICENCE])), rest
    is_denied = (names or states) and phrases.DENIES.search(rest)
    is_found = names or (phrases.POINTS_TO_A_TEXT.search(sentence) and not sentence.isupper())
    states_another = states and (not is_found or phrases.OTHER_LICENCE.search(rest))
    if is_denied or states_another or (names and phrases.LIMITS.search(rest)):
        return Statement(frozenset([*names, UNKNOWN_LICENCE])), rest
    return Statement(frozenset(names), bool(names) and not phrases.ON_A_PART.search(rest)), rest


def _names_and_rest(sentence: str, *, is_about_licences: bool = False) -> tuple[set[str], str]:
    """Return the licences that a sentence names, and that sentence with a null for each."""
    mentions = list(mentions_in(sentence, is_about_licences=is_about_licences))
    for mention in reversed(mentions):
        sentence = f"{sentence[: mention.start]}\0{sentence[mention.end :]}"
    return {mention.name for mention in mentions}, sentence


def _plain(sentence: str) -> str:
    """Return a sentence without its harmless phrases, and with an address only for a licence's name."""

    def words_of_address(address: re.Match[str]) -> str:
        for site, word in _LICENCE_SITES.items():
            if site in address[0]:
                path = re.sub(
                    r"\.(?:php|html|txt)\b|legalcode|[/_]", " ", address[0].partition(site)[2]
                )
                return f" license {word} {path} "
        return " "

    return phrases.HARMLESS.sub(" ", _ADDRESS.sub(words_of_address, sentence))


def _sets_terms(words: str) -> bool:
    return bool(
        phrases.LIMITS.search(words)
        or phrases.OBLIGES.search(words)
        or phrases.RESTRICTS_THERE.search(words)
    )


def _is_legal(words: str) -> bool:
    """Return whether a sentence of a remark sets terms of its own, or names an unknown licence."""
    return bool(
        (phrases.ON_RIGHTS.search(words) and _sets_terms(words))
        or phrases.TITLE_OF_LICENCE.search(words)
    )


def _is_unknown_prose(sentence: str, other_words: str) -> bool:
    """Return whether a sentence is more than a title or a name, and is not about the code's origin."""
    if re.search(_COPYRIGHT, sentence):
        return False
    if len(_OTHER_SCRIPT.findall(other_words)) > 3:
        return True
    if "\0" in other_words or phrases.ON_ORIGIN.search(sentence) or _TITLE.match(sentence):
        return False
    is_shouted = other_words.isupper() and len(_SHOUTED_WORD.findall(other_words)) > 3
    words_of_a_title = 0 if sentence.endswith((".", "!")) else 2
    return is_shouted or len(_SMALL_WORD.findall(other_words)) > words_of_a_title
