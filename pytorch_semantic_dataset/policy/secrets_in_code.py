"""Find the literals that code gives to a name which promises a secret, in its syntax tree.

The search goes from each such name up to the construct that gives it a value, and then down through
whatever wraps that value. A wrapper that may take other strings too, as `getpass("Name:")` does,
weakens the promise.
"""

import re
from collections.abc import Iterator, Sequence

from tree_sitter import Node

from ..python.syntax.parser import parse
from .matches import NAMED_SECRET, Match, secret_in_pieces
from .promises import Promise, is_secret, promise_of

# A node, and the promise under which its literals stand.
_Value = tuple[Node, Promise]

# Of each construct that names a value, the field with the name and the field with the value.
_NAME_AND_VALUE = {
    "assignment": ("left", "right"),
    "augmented_assignment": ("left", "right"),
    "for_statement": ("left", "right"),
    "named_expression": ("name", "value"),
    "default_parameter": ("name", "value"),
    "typed_default_parameter": ("name", "value"),
    "keyword_argument": ("name", "value"),
    "pair": ("key", "value"),
}
_SEQUENCES = ("list", "tuple", "set", "expression_list")
_PATTERNS = ("pattern_list", "tuple_pattern", "list_pattern")
_TRANSPARENT = (*_SEQUENCES, "parenthesized_expression", "boolean_operator", "await", "list_splat")
# These take a setting's name and then its value.
_SETTER = re.compile(
    r"get(?:env|attr)?|(?:set|put)\w*|add_header|env|config|pop|str|option|DEFINE_\w+", re.I
)
# The first argument of these is the value itself.
_CONVERTER = re.compile(
    r"Secret\w*|Field|Option|str|bytes|bytearray|\w*(?:de|en)code|fromhex|quote\w*"
)
_DEFAULTS = ("default", "default_value", "fallback", "value")
# These take a user's name and then the password.
_LOGIN = re.compile(r"auth$|login$|authenticate$|credentials$", re.IGNORECASE)
_NAME_IN_STRING = re.compile(r"[\w.:-]+")
_QUOTED_WORD = re.compile(r"""["']\s*+([^\s"']{8,}+)\s*+(?=["'])""")
# How many characters from its name the first of its values may be.
_BEFORE_NAME, _AFTER_NAME = 300, 1000
_LONG_NUMBER = re.compile(r"0[xX]\w{16}")
# A shorter number is more often the code of an option or an error.
_FEWEST_DIGITS = 6


def secrets_in_code(text: str, names: Sequence[tuple[int, int, Promise]]) -> Iterator[Match]:
    """Yield the secrets that are given to some names, which `promising_names` found in the code."""
    if not any(_may_have_a_secret(text, *name) for name in names):
        return
    # With a byte for each character, the tree's offsets are those of the text.
    root = parse(re.sub(r"[^\x00-\x7f]", "x", text).encode())
    for start, end, promise in names:
        node = root.named_descendant_for_byte_range(start, end)
        if node and node.type == "string_content" and _NAME_IN_STRING.fullmatch(_text(node)):
            node = node.parent
        if node and node.type in ("identifier", "string"):
            for pieces, level in _literals_in(list(_values_of(node, promise))):
                ranges = [piece.byte_range for piece in pieces]
                if is_secret("".join(text[first:last] for first, last in ranges), level):
                    yield secret_in_pieces(ranges, NAMED_SECRET)


def _may_have_a_secret(text: str, start: int, end: int, promise: Promise) -> bool:
    """Return whether a name makes its code worth parsing. Most code has a `key`, but no value for one."""
    if promise == Promise.ANY or _LOGIN.search(text, start, end):
        return True
    near = text[max(0, start - _BEFORE_NAME) : end + _AFTER_NAME]
    words = _QUOTED_WORD.findall(near)
    return bool(_LONG_NUMBER.search(near)) or any(is_secret(word, promise) for word in words)


def _values_of(name: Node, promise: Promise) -> Iterator[_Value]:
    """Yield the expressions that a name is given or compared with."""
    node = name
    while parent := node.parent:
        if parent.type in _NAME_AND_VALUE:
            name_field, value_field = _NAME_AND_VALUE[parent.type]
            if node == parent.child_by_field_name(name_field):
                yield from _given(parent, parent.child_by_field_name(value_field), name, promise)
                return
        if parent.type == "function_definition":
            yield from ((value, promise) for value in _returned(parent))
        elif parent.type == "match_statement":
            cases = parent.named_children[-1].named_children
            yield from ((case.named_children[0], promise) for case in cases if case.child_count)
        elif parent.type in _PATTERNS:
            yield from _unpacked(parent, node, promise)
        elif parent.type == "comparison_operator":
            yield from _compared(parent, node, promise)
        elif parent.type == "boolean_operator" and node == parent.child_by_field_name("left"):
            if _text(parent.child_by_field_name("operator")) == "or":
                yield parent.named_children[-1], promise
        elif parent.type == "call":
            arguments = parent.named_children[-1]
            yield from _given(parent, arguments, name, min(promise, Promise.MIXED))
        elif node.type == "string" and parent.type in ("argument_list", *_SEQUENCES):
            yield from _beside(parent, node, promise)
        elif node.type == "keyword_argument" and parent.parent:
            # As in `Field("...", alias="token")`.
            yield from ((value, promise) for value in _passed_on(parent.parent))
        # `self.token`, `config["token"]` and `getenv("TOKEN")` stand for the name too.
        if parent.type == "argument_list" and node.type == "string" and parent.parent:
            node = parent.parent
        elif _stands_for(parent, node):
            node = parent
        else:
            return


def _stands_for(parent: Node, node: Node) -> bool:
    if parent.type in ("attribute", "subscript"):
        return node == parent.named_children[-1]
    if parent.type == "keyword_argument":
        return node.type == "string"
    return parent.type in ("parenthesized_expression", "call")


def _given(giver: Node, value: Node | None, name: Node, promise: Promise) -> Iterator[_Value]:
    if value:
        yield value, promise
        parts = _positional(value) if value.type in ("tuple", "argument_list") else []
        if len(parts) == 2 and _LOGIN.search(_text(name).strip("\"'")):
            yield parts[1], Promise.ANY
    # As in `token: Annotated[str, Field(default="...")]`.
    if annotation := giver.child_by_field_name("type"):
        yield annotation, Promise.GENERATED


def _returned(function: Node) -> Iterator[Node]:
    for statement in function.named_children[-1].named_children:
        if statement.type == "return_statement":
            yield from statement.named_children


def _unpacked(pattern: Node, target: Node, promise: Promise) -> Iterator[_Value]:
    value = pattern.parent and pattern.parent.child_by_field_name("right")
    if value and value.type in _SEQUENCES:
        pairs = zip(_positional(pattern), _positional(value), strict=False)
        yield from ((item, promise) for own, item in pairs if own == target)


def _compared(comparison: Node, operand: Node, promise: Promise) -> Iterator[_Value]:
    operators = {_text(one) for one in comparison.children_by_field_name("operators")}
    for other in comparison.named_children:
        # In `"@" in password` or `"password" in ("user", "host")`, no value is compared.
        is_listed = other.type in _SEQUENCES and operand.type != "string"
        if other != operand and (operators <= {"==", "!="} or is_listed):
            yield other, promise if operand.type != "string" else min(promise, Promise.MIXED)


def _beside(sequence: Node, name: Node, promise: Promise) -> Iterator[_Value]:
    """Yield what goes with a name that is an argument or an item, as in `getenv("TOKEN", "...")`."""
    is_call = sequence.type == "argument_list"
    is_setting = is_call and sequence.parent and _SETTER.fullmatch(_callee(sequence.parent))
    is_option = not is_call and _text(name)[1:].startswith("--")
    following = name.next_named_sibling
    is_its_value = is_call or is_option or sequence.named_child_count == 2
    if following and following.type != "keyword_argument" and is_its_value:
        # It may still be another name, as in `["password", "email"]`.
        yield following, promise if is_setting or is_option else min(promise, Promise.MIXED)
    if is_call:
        yield from ((value, promise) for value in _defaults(sequence))


def _literals_in(values: list[_Value]) -> Iterator[tuple[list[Node], Promise]]:
    """Yield the pieces of each literal within some expressions, with the promise that it is under."""
    while values:
        node, promise = values.pop()
        if node.type == "integer":
            # Under a weaker promise, a decimal number is more likely a seed or a hash.
            is_long = promise == Promise.ANY and len(_text(node)) >= _FEWEST_DIGITS
            if is_long or _LONG_NUMBER.match(_text(node)):
                yield [node], promise
        elif pieces := _pieces_of_constant(node):
            yield pieces, promise
        elif node.type == "string_content":
            yield [node], promise
        else:
            values += _wrapped_in(node, promise)


def _pieces_of_constant(node: Node) -> list[Node]:
    """Return the contents of a string or of a sum of strings, or none if it has any other part."""
    pieces, pending = [], [node]
    while pending:
        node = pending.pop()
        is_sum = _text(node.child_by_field_name("operator")) == "+"
        if node.type == "string_content":
            pieces.append(node)
        elif is_sum or node.type in ("string", "concatenated_string"):
            pending += node.named_children
        elif node.type not in ("string_start", "string_end", "comment"):
            return []
    return pieces[::-1]


def _wrapped_in(node: Node, promise: Promise) -> Iterator[_Value]:
    """Yield the parts of an expression, each with what is left of the expression's promise."""
    children, weakened = node.named_children, min(promise, Promise.MIXED)
    if node.type in _TRANSPARENT:
        yield from ((child, promise) for child in children)
    elif node.type == "conditional_expression":
        yield from ((children[0], promise), (children[-1], promise))
    elif node.type in ("assignment", "lambda", "named_expression"):
        yield children[-1], promise
    elif node.type == "attribute":
        yield children[0], promise
    elif node.type == "subscript":
        # The index of `os.environ["NAME"]` is a name.
        yield children[0], weakened
    elif node.type == "call":
        function, arguments = children[0], children[-1]
        yield function, promise
        yield arguments, weakened
        yield from ((value, promise) for value in _passed_on(node))
    elif node.type in ("keyword_argument", "pair"):
        # Its own name says more than the outer one, unless it promises nothing.
        if not promise_of(_text(children[0])[:100]):
            yield from ((children[0], Promise.GENERATED), (children[-1], weakened))
    else:
        yield from ((child, weakened) for child in children)


def _passed_on(call: Node) -> Iterator[Node]:
    """Yield the arguments that a call is known to give as its result: its value, or its default."""
    callee, arguments = _callee(call), call.named_children[-1]
    yield from _defaults(arguments)
    if _SETTER.fullmatch(callee) or callee == "cast":
        yield from _positional(arguments)[1:2]
    # The argument of `text.encode("utf-8")` is no value.
    if _CONVERTER.fullmatch(callee) and callee not in ("encode", "decode"):
        yield from _positional(arguments)[:1]


def _positional(sequence: Node) -> list[Node]:
    return [
        one for one in sequence.named_children if one.type not in ("comment", "keyword_argument")
    ]


def _defaults(arguments: Node) -> Iterator[Node]:
    for argument in arguments.named_children:
        if argument.type == "keyword_argument" and _text(argument.children[0]) in _DEFAULTS:
            yield argument.named_children[-1]


def _callee(call: Node) -> str:
    """Return the last name of what is called."""
    function = call.children[0]
    return _text(function.named_children[-1] if function.type == "attribute" else function)


def _text(node: Node | None) -> str:
    return (node.text or b"").decode() if node else ""
