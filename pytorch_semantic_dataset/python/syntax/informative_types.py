"""Tell a type that says something about a value from one that only stands in for a type."""

import re
from functools import lru_cache

from .type_names import split_top_level

# A value of such a type may be anything, and so may one of any union that holds it.
_ANYTHING = ("Unknown", "Any", "object", "...")
# These say nothing themselves, but leave the other members of a union their meaning.
_EMPTY = re.compile(
    r"Never|NoReturn|Union|Optional|Callable"
    # A signature that takes anything and gives anything is a bare `Callable`. In a union it has brackets.
    r"|\(?\((\.\.\.|\*\w+(: Any)?, \*\*\w+(: Any)?)\)( -> (Any|Unknown))?\)?"
)


@lru_cache(maxsize=2**16)
def is_informative(type_name: str | None) -> bool:
    """Return whether a symbol with this normalised type counts as one "with a type".

    Only the top level is judged, so `list[Any]` counts, and `str | Any` does not.
    """
    if not type_name:
        return False
    members = split_top_level(type_name, "|")
    if any(member in _ANYTHING for member in members):
        return False
    return type_name == "None" or any(
        member != "None" and not _EMPTY.fullmatch(member) for member in members
    )
