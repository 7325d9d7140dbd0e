"""Give a type to an operation that a checker gives up on, like `"%s" % name` with an unknown name."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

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
# With these, comparing a column with a string gives a column, and so does adding it to one.
_COLUMN_LIBRARIES = {
    "dask", "numpy", "pandas", "peewee", "polars", "pyspark", "sqlalchemy", "sqlmodel", "xarray",
}  # fmt: skip


def cast_operations(
    program: Program, absorbing: Collection[str], earlier: Mapping[Any, Types]
) -> Iterator[Cast]:
    """Yield a cast for each operation whose type follows from one operand, and tell the program.

    Args:
        program: The program.
        absorbing: The classes for which that holds with any operator.
        earlier: The types that the last round inferred. A variable's key is its file and position.
    """

    def types_of(path: str, operand: Expression) -> Types:
        types = program.types_of(path, operand)
        # At its binding, a variable does not have its hint yet.
        if operand.variable and operand.variable == operand.position:
            types = earlier.get((path, operand.variable), types)
        return types - {NONE}

    has_columns = any(one.packages & _COLUMN_LIBRARIES for one in program.outlines.values())
    for path, outline in program.outlines.items():
        for left, operator, right, result, _ in outline.operations:
            if result is None or result.span is None:
                continue
            observed = program.types_of(path, result)
            if operator == "=":
                item = program.types_of(path, left)
                # A None holds the place of what other code will put there.
                if not item & {UNKNOWN, NONE} and len(observed) > len(item):
                    program.cast(path, result.span, item, is_call=False)
                    yield Cast(path, result.span, item)
                continue
            if UNKNOWN not in observed:
                continue
            operands = types_of(path, left), types_of(path, right)
            is_unknown = any(UNKNOWN in one for one in operands)
            found = _absorbed(operands, operator, absorbing)
            if not (found or (has_columns and is_unknown and operator in ("+", *COMPARISONS))):
                found = _plain_result(operands, operator, right)
            if found:
                program.cast(path, result.span, found, is_call=False)
                # Without a position, it may only seem to be unknown.
                if result.position or operator == "**" or is_unknown:
                    yield Cast(path, result.span, found)


def _absorbed(operands: tuple[Types, Types], operator: str, absorbing: Collection[str]) -> Types:
    names = [name for name in _only_classes(operands) if name in absorbing]
    # The product of two of NumPy's vectors is a number.
    is_product = operator == "@" and any(name.startswith("numpy.") for name in names)
    return union(Type(names[0])) if names and not is_product else union()


def _plain_result(operands: tuple[Types, Types], operator: str, right: Expression) -> Types:
    classes, both = _only_classes(operands), operands[0] | operands[1]
    if operator in COMPARISONS:
        return union(BOOL) if STR.name in classes or both <= NUMBERS else union()
    if all(operands) and both <= NUMBERS and operator in ARITHMETIC:
        if FLOAT in both or operator == "/":
            return union(FLOAT)
        # An exponent that is computed may be negative.
        is_computed = operator == "**" and not (right.name or right.known_type)
        return union(INT, FLOAT) if is_computed else union(INT)
    keeping = [name for name in classes if operator in _KEEPS_ITS_CLASS.get(name, ())]
    return union(*map(Type, keeping[:1]))


def _only_classes(operands: tuple[Types, Types]) -> list[str]:
    """Return the class of each operand that has just one."""
    names = ({one.name for one in types} for types in operands)
    return [min(own) for own in names if len(own) == 1]
