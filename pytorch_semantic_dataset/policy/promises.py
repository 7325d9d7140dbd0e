"""Judge how firmly a name promises a secret, and whether a value that it is given is one."""

import re
import string
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache

from .randomness import looks_generated, words_in


class Promise(IntEnum):
    """Which of a name's values are secrets. Each level includes those below it.

    Attributes:
        NONE: No value.
        GENERATED: One that looks generated. That suits `key` and `token`, which have other meanings.
        MIXED: One word that mixes letters and digits, as a chosen password does.
        ANY: Whatever is not plainly a placeholder or a description.
    """

    NONE = 0
    GENERATED = 1
    MIXED = 2
    ANY = 3


# Every name that promises anything holds one of these.
_STEM = re.compile(r"key|token|pass|secret|pw|auth|cred|login|salt|sig|cookie|jwt|bearer")
_IN_NAMES = string.ascii_letters + string.digits + "_-"
_LONGEST_NAME = 80

# The patterns below read a name as its words in lower case, joined by "_".
_QUALIFIERS = re.compile(
    r"(?:_(?:prod|production|dev|development|staging|test|live|local|default|old|new|backup|value"
    r"|str|string|plain|bytes|raw|hex|base|[bv]))+$"
)
_ANY = re.compile(
    r"""(?: pass_?(?:w(?:or)?d|phrase|code) | secret | (?:^|_|db)pwd?
      | (?:^|db|user|admin|root|mail|smtp|ftp|ssh|redis|sql|pg|mongo|proxy|auth|login) _?pass
      | (?:api|access|account|auth|consumer|encryption|master|private|secret|signing|subscription) _?key
      | (?:api|access|auth|bearer|bot|private|refresh|secret|security) _?token
    ) s?$""",
    re.VERBOSE,
)
_MIXED = re.compile(r"(?:^|_)(?:pass|o?auth|authorization|authenticate|credentials?|creds|login)$")
_GENERATED = re.compile(
    r"(?:key|token|secret|passw(?:or)?d)s?(?:_|$)"
    r"|(?:^|_)(?:pass|pwd|o?auth|credentials?|salt|sig|signature|cookies?|jwt|bearer)(?:_|$)"
)
_NOT_SECRET = re.compile(r"(?:^|_)(?:public|pub|cache)_?key|_(?:sha|digest|re|regex|client_id)$")

_SHORTEST = 3
_SHORTEST_MIXED = 8
_LETTERS_AND_DIGITS = re.compile(rf"(?=.*[a-z])(?=.*\d)[a-z\d]{{{_SHORTEST_MIXED},}}")
_STANDS_FOR_A_VALUE = re.compile(
    r"""<[^<>]*> | \[[^][]*\] | [$:@]\w+ | --?[a-z][a-z-]* | .*(?:\.\.\.|…|\*\*\*) | X-[A-Za-z-]+
      | .* (?: \{[\w.:!()\[\] ]*\} | %(?:\(\w+\))?[sr](?!\w) ) .*
      | [.~]{0,2}/[\w./~-]* | [\w./-]+ \.(?:pem|key|crt|json|txt|env|ya?ml)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\[nrt]|%[0-9A-Fa-f]{2}")
_SECRET_WORDS = {
    "key", "keys", "token", "tokens", "secret", "secrets", "pass", "passwd", "password", "passwords",
    "passphrase", "pwd", "apikey", "credentials",
}  # fmt: skip
# A value of these words alone says what belongs there.
_PLAIN_WORDS = _SECRET_WORDS | {
    "a", "access", "api", "ascii", "auth", "bar", "basic", "bearer", "client", "false", "foo", "my",
    "mypassword", "name", "new", "no", "none", "null", "old", "optional", "private", "some", "str",
    "string", "test", "the", "true", "user", "username", "value", "x", "yes",
}  # fmt: skip
_PLACEHOLDER_WORD = re.compile(r"(?:your|example|dummy|fake|placeholder).*|here|todo|x{3,}")


def promising_names(text: str) -> Iterator[tuple[int, int, Promise]]:
    """Yield the start, the end and the promise of each name in a text that promises anything."""
    end = 0
    # This lowers only ASCII letters, so that offsets stay. It is much quicker than ignoring case.
    for stem in _STEM.finditer(text.encode().lower().decode()):
        if stem.start() >= end:
            before = text[max(0, stem.start() - _LONGEST_NAME) : stem.start()]
            after = text[stem.end() : stem.end() + _LONGEST_NAME]
            start = stem.start() - len(before) + len(before.rstrip(_IN_NAMES))
            end = stem.end() + len(after) - len(after.lstrip(_IN_NAMES))
            if promise := promise_of(text[start:end]):
                yield start, end, promise


@lru_cache(maxsize=2**14)
def promise_of(name: str) -> Promise:
    """Return the promise of a variable's, a key's, an option's or a header's name."""
    words = "_".join(word for word in words_in(name) if not word.isdigit()).lower()
    head = _QUALIFIERS.sub("", words)
    if _NOT_SECRET.search(words):
        return Promise.NONE
    # In a constant or an environment variable, `pass` is seldom a compiler's, or `token` a parser's.
    if _ANY.search(head) or (name.isupper() and head.endswith("_pass")):
        return Promise.ANY
    if _MIXED.search(head) or (name.isupper() and head.endswith("token")):
        return Promise.MIXED
    return Promise.GENERATED if _GENERATED.search(words) else Promise.NONE


def is_secret(value: str, promise: Promise) -> bool:
    """Return whether a value, as it is written between its quotes, is a secret under a promise."""
    # What is secret in a URL is found there.
    if not promise or "://" in value or "EXAMPLE" in value or "REDACTED" in value:
        return False
    value = value.strip()
    if looks_generated(value):
        return True
    is_like_a_password = is_mixed(value) or bool(_LETTERS_AND_DIGITS.fullmatch(value))
    fits = promise == Promise.ANY or (promise == Promise.MIXED and is_like_a_password)
    return fits and not _is_harmless(value)


def is_mixed(value: str) -> bool:
    """Return whether a value is one word of letters and digits, with a capital or a sign among them."""
    if len(value) < _SHORTEST_MIXED or re.search(r"[\s()\[\]\\/]", value):
        return False
    return all(re.search(kind, value) for kind in ("[a-z]", "[0-9]", r"[A-Z!#$%&*+?@^~]"))


def _is_harmless(value: str) -> bool:
    """Return whether a value is a placeholder, a path, the name of a setting or a message."""
    # A random password may have the signs of a template by chance.
    if looks_generated(re.sub(r"[^\w ./:-]", "", value)):
        return False
    if len(value) < _SHORTEST or _STANDS_FOR_A_VALUE.fullmatch(value):
        return True
    words = [word.lower() for word in words_in(_ESCAPE.sub(" ", value))]
    if any(map(_PLACEHOLDER_WORD.fullmatch, words)):
        return True
    if value.isascii() and _PLAIN_WORDS.issuperset(words):
        return True
    speaks_of_a_secret = not _SECRET_WORDS.isdisjoint(words)
    is_name = re.fullmatch(r"[A-Z]+(?:_[A-Z0-9]+)+|[a-z_]+(?:[_.][a-z_]+)+", value)
    is_sentence = " " in value and value[0].isupper() and value.endswith((".", ":", "?"))
    return is_sentence or (speaks_of_a_secret and bool(is_name or " " in value))
