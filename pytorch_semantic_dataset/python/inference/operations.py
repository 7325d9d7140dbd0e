"""Give a type to an operation that a checker gives up on, like `"%s" % name` with an unknown name."""

from collections.abc import Collection, Iterator, Mapping

from ..syntax.tree import Position
from .findings import Cast
from .outline import Expression
from .program import Program
from .types import BOOL, FLOAT, INT, NONE, STR, UNKNOWN, Type, Types, union

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
ARITHMETIC = ("+", "-", "*", "/", "//", "%", "**")
NUMBERS = union(BOOL, INT, FLOAT)
# The operators that give a value of these classes again, whatever the other operand is.
_KEEPS_ITS_CLASS = {
    "builtins.str": ("+", "*", "%"),
    "builtins.bytes": ("+", "*", "%"),
    "builtins.list": ("+",),
    "builtins.tuple": ("+",),
}


def cast_operations(
    program: Program, absorbing: Collection[str], earlier: Mapping[tuple[str, Position], Types]
) -> Iterator[Cast]:
    """Yield a cast for each operation whose type follows from one operand, and tell the program.

    Args:
        program: The program.
        absorbing: The classes for which that holds with any operator.
        earlier: The types that the last round inferred for variables, by their files and positions.
    """

    def types_of(path: str, operand: Expression) -> Types:
        types = program.types_of(path, operand)
        # At its binding, a variable does not have its hint yet.
        if operand.variable and operand.variable == operand.position:
            types = earlier.get((path, operand.variable), types)
        return types - {NONE}

    for path, outline in program.outlines.items():
        for left, operator, right, result, _ in outline.operations:
            if result is None or result.span is None:
                continue
            observed = program.types_of(path, result)
            if operator == "=":
                item = program.types_of(path, left)
                if UNKNOWN not in item and len(observed) > len(item):
                    program.cast(path, result.span, item, is_call=False)
                    yield Cast(path, result.span, item)
                continue
            if UNKNOWN not in observed:
                continue
            operands = types_of(path, left), types_of(path, right)
            if found := _result(*operands, operator, absorbing):
                program.cast(path, result.span, union(found), is_call=False)
                # Without a position, it may only seem to be unknown.
                if result.position or operator == "**" or any(UNKNOWN in one for one in operands):
                    yield Cast(path, result.span, union(found))


def _result(left: Types, right: Types, operator: str, absorbing: Collection[str]) -> Type | None:
    sure = [next(iter(side)).name for side in (left, right) if len({one.name for one in side}) == 1]
    if name := next((name for name in sure if name in absorbing), None):
        return Type(name)
    if operator in COMPARISONS:
        return BOOL if STR.name in sure or left | right <= NUMBERS else None
    if left and right and left | right <= NUMBERS and operator in ARITHMETIC:
        return FLOAT if FLOAT in left | right or operator == "/" else INT
    name = next((name for name in sure if operator in _KEEPS_ITS_CLASS.get(name, ())), None)
    return Type(name) if name else None
