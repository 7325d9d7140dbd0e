"""Tell from the lexemes of a logical line what it assigns to."""

import re
from collections.abc import Iterator

OPENERS = ("(", "[", "{")
CLOSERS = (")", "]", "}")
# The lexemes with which a statement binds a name.
_BINDER = re.compile(r"[-+*/%&|^@]?=|as|for|import")
# After `name.attribute`, these show that the attribute is only read.
_GOES_ON = (".", "[", "(")


def binds_a_name(lexemes: list[str]) -> bool:
    outside = (lexemes[index] for index in _outside_brackets(lexemes))
    return ":=" in lexemes or any(map(_BINDER.fullmatch, outside))


def plain_targets(lexemes: list[str]) -> list[str]:
    """Return the names that a line like `a, b = value` or `for a, b in values:` binds.

    Return none if it may bind anything else, or if it also reads one of them.
    """
    if ":=" in lexemes or ";" in lexemes:
        return []
    if lexemes[0] == "for" and lexemes[-1] == ":" and "in" in lexemes:
        start, end = 1, lexemes.index("in")
    elif len(signs := _equals_signs(lexemes)) == 1:
        start, end = 0, signs[0]
    else:
        return []
    names = lexemes[start:end:2]
    is_plain = all(map(str.isidentifier, names)) and set(lexemes[start + 1 : end : 2]) <= {","}
    return names if is_plain and set(names).isdisjoint(lexemes[end:]) else []


def receivers_of_targets(lexemes: list[str]) -> Iterator[str]:
    """Yield what stands before the dot of each attribute that a line may assign or declare."""
    if "." not in lexemes:
        return
    if lexemes[1:2] == ["."] and lexemes[3:4] == [":"]:
        yield lexemes[0]
    # The targets stand to the left of the last `=`, or anywhere in a `for` or `with` statement.
    end = max(_equals_signs(lexemes), default=0)
    start = 1
    if "as" in lexemes:
        start, end = (1 if end else lexemes.index("as")), len(lexemes)
    elif "for" in lexemes[:2] and "in" in lexemes:
        end = max(end, lexemes.index("in"))
    for index in range(start, min(end, len(lexemes) - 2)):
        if lexemes[index] == "." and lexemes[index + 2] not in _GOES_ON:
            yield lexemes[index - 1]


def _equals_signs(lexemes: list[str]) -> list[int]:
    """Return the index of each `=` outside brackets."""
    if "=" not in lexemes:
        return []
    return [index for index in _outside_brackets(lexemes) if lexemes[index] == "="]


def _outside_brackets(lexemes: list[str]) -> Iterator[int]:
    depth = 0
    for index, lexeme in enumerate(lexemes):
        if lexeme in OPENERS:
            depth += 1
        elif lexeme in CLOSERS:
            depth -= 1
        if depth == 0:
            yield index
