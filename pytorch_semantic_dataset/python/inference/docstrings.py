"""Read the types that a docstring gives its function's parameters."""

import re
from collections.abc import Callable

import docstring_parser
from tree_sitter import Node

from ..syntax.parsed_file import ParsedFile
from ..syntax.portable import clean_docstring
from ..syntax.type_names import split_top_level
from .types import CALLABLE, NONE, UNKNOWN, Type, Types

# Parsing is slow, so it is only tried where one of the four usual styles names parameters.
_HAS_PARAMETERS = re.compile(r"[:@]type |:param \S+ \w|Args:|Arguments:|Parameters:?\n")
_MARKUP = re.compile(r":[\w:]+:(?=`)|[`~!]|\b[LC](?=\{)|^\s*an? ")
_OPTIONAL = re.compile(r",?\s*\(?\boptional\b(?!\[)\)?|,\s*(?:required|default)\b.*", re.IGNORECASE)
_BUILTINS = ("bool", "bytes", "bytearray", "complex", "dict", "float", "frozenset", "int", "list")
_MORE_BUILTINS = ("range", "set", "slice", "str", "tuple")
_ABSTRACT = ("Iterable", "Iterator", "Mapping", "Sequence")
# What people call a type, in lower case, and its qualified name.
_NAMES = {
    **{name: f"builtins.{name}" for name in _BUILTINS + _MORE_BUILTINS},
    **{name.lower(): f"typing.{name}" for name in _ABSTRACT},
    "boolean": "builtins.bool", "dictionary": "builtins.dict", "integer": "builtins.int",
    "string": "builtins.str", "unicode": "builtins.str",
    "callable": CALLABLE, "function": CALLABLE, "none": NONE.name,
}  # fmt: skip
_ONE_ARGUMENT = {"builtins.list", "builtins.set", "typing.Iterable", "typing.Sequence"}


def documented_types(parsed: ParsedFile, first_statement: Node) -> dict[str, str]:
    """Return the type of each parameter that has one in a Google, NumPy, Sphinx or Epydoc docstring."""
    string = first_statement.children[0] if first_statement.children else None
    if string is None or string.type != "string":
        return {}
    text = parsed.between(string.children[0].end_byte, string.children[-1].start_byte)
    if not _HAS_PARAMETERS.search(text):
        return {}
    try:
        parameters = docstring_parser.parse(clean_docstring(text)).params
    # The parser fails in several ways on text that only looks like one of its styles.
    except (docstring_parser.ParseError, IndexError, ValueError):
        return {}
    return {
        name.strip(): parameter.type_name
        for parameter in parameters
        for name in parameter.arg_name.split(",")
        if parameter.type_name and parameter.args[0] != "attribute"
    }


def parse_documented(text: str, find_class: Callable[[str], str | None]) -> Types:
    """Return the types that prose like "list of Box, optional" names. What is not clear is unknown.

    `find_class` returns the qualified name of the class that a name means, if there is one.
    """
    text = _OPTIONAL.sub("", _MARKUP.sub("", text)).strip(" .")
    parts = split_top_level(re.sub(r",? or |/", "|", text), "|")
    if len(parts) > 1 or len(parts := split_top_level(text, ",")) > 1:
        return frozenset().union(*(parse_documented(part, find_class) for part in parts))
    match = re.fullmatch(r"([\w.]+)(?: of (.*)|[\[(](.*)[\])])?", text)
    if match is None:
        return frozenset({UNKNOWN})
    name, inside = match[1], match[2] or match[3]
    if name in ("Optional", "Union") and inside:
        return parse_documented(inside, find_class) | ({NONE} if name == "Optional" else set())
    qualified = find_class(name) or _NAMES.get(name.removeprefix("typing.").lower())
    if qualified in _ONE_ARGUMENT and inside:
        return frozenset({Type(qualified, (parse_documented(inside, find_class),))})
    return frozenset({Type(qualified) if qualified else UNKNOWN})
