"""Reduce a file that the user has left out to its names and types.

The analyzer is shown only this form. So no value, docstring or comment of the file can reach an
output, by whichever import, alias or inferred type.
"""

import re

from tree_sitter import Node

from ..python.syntax.parser import captures, parse

_VALUES = """
[(comment) (string) (concatenated_string) (integer) (float) (true) (false)] @value
(case_pattern) @pattern
"""
_NAMES_ALONE = re.compile(rb"""(["'])(?:[A-Za-z_]\w*|[ .,|\[\]])++\1""")
# What a quoted name may stand in, on its way up to an annotation or a list of names.
_AROUND_NAMES = (
    "list", "tuple", "binary_operator", "union_type", "type", "type_parameter", "generic_type",
    "subscript",
)  # fmt: skip
_GENERIC_OF_TYPES = re.compile(rb"(?:\w+\.)*(?!Literal|Annotated)\w+")
_ALIAS_OF_TYPES = re.compile(rb"(?:\w+\.)*(?:Union|Optional)")
_TAKES_NAMES = re.compile(
    rb"__all__.*|__slots__|(?:\w+\.)*(?:TypeVar|ParamSpec|NewType|NamedTuple|namedtuple|TypedDict)"
)


def without_values(code: str) -> str:
    """Return code without its comments and docstrings, and with a stand-in for each literal.

    A stand-in has the literal's type, as `"..."` and `int(...)` have, and every line keeps its number.
    Only the strings that are names stay, as in annotations and `__all__`. Nothing is left of code with
    a syntax error, in which a value cannot be told from a name.
    """
    data = f"{code}\n".encode()
    root = parse(data)
    if root.has_error:
        return ""
    found = captures(_VALUES, root)
    in_patterns = {
        one for pattern in found.get("pattern", ()) for one in range(*pattern.byte_range)
    }
    parts, position = [], 0
    for node in sorted(found.get("value", ()), key=lambda node: (node.start_byte, -node.end_byte)):
        text = data[node.start_byte : node.end_byte]
        if node.start_byte >= position and not (_NAMES_ALONE.fullmatch(text) and _is_name(node)):
            stand_in = _stand_in(node, text, node.start_byte in in_patterns)
            parts += [data[position : node.start_byte], stand_in, b" \\\n" * text.count(b"\n")]
            position = node.end_byte
    return b"".join([*parts, data[position:-1]]).decode()


def _stand_in(node: Node, text: bytes, is_in_pattern: bool) -> bytes:
    if node.type == "comment":
        return b""
    if node.type in ("string", "concatenated_string"):
        if node.parent and node.parent.type == "expression_statement":
            return b"..."
        return b'b"..."' if re.match(rb"[rR]?[bB]", text) else b'"..."'
    # A pattern takes no call.
    if is_in_pattern:
        return b"0j" if text.endswith((b"j", b"J")) else b"0"
    if node.type in ("true", "false"):
        return b"bool(...)"
    if text.endswith((b"j", b"J")):
        return b"complex(...)"
    return b"int(...)" if node.type == "integer" else b"float(...)"


def _is_name(string: Node) -> bool:
    """Return whether a string stands where it can only name a type or a member."""
    node = string
    while node.parent and node.parent.type in _AROUND_NAMES:
        node = node.parent
        if node.type in ("generic_type", "subscript"):
            if _is_like(node.children[0], _ALIAS_OF_TYPES):
                return True
            if not _is_like(node.children[0], _GENERIC_OF_TYPES):
                return False
    if node.type == "type":
        return True
    owner = node.parent
    if owner and owner.type == "argument_list":
        owner = owner.parent
    is_taken = owner and owner.type in ("call", "assignment", "augmented_assignment")
    return bool(is_taken and owner and _is_like(owner.children[0], _TAKES_NAMES))


def _is_like(node: Node, pattern: re.Pattern[bytes]) -> bool:
    return bool(pattern.fullmatch(node.text or b""))
