"""Let an analyzer see the code that is meant for another platform or version of Python.

A checker decides a test like `sys.platform == "win32"` for one platform, and gives no types in the
branch that it rules out. It cannot decide the test if the name in it is replaced by an unknown one.
"""

from collections.abc import Mapping, Sequence

from ..syntax.parsed_file import Identifier

_FACTS_OF_THE_HOST = ("platform", "version_info")
# The types of a flag like `WINDOWS = sys.platform == "win32"`, once its test has been decided.
_DECIDED = ("Literal[True]", "Literal[False]")


def with_tests_undecided(
    text: str, identifiers: Sequence[Identifier], raw_types: Mapping[Identifier, object]
) -> str:
    """Return the text with each name that decides a test replaced by an unknown one of its length."""
    pieces, end = [], 0
    for identifier in identifiers:
        is_os_name = text.endswith("os.name", 0, identifier.end)
        is_flag = str(raw_types.get(identifier)).startswith(_DECIDED)
        decides = identifier.name in _FACTS_OF_THE_HOST or is_os_name or is_flag
        if decides and identifier.role in ("name", "member"):
            pieces += [text[end : identifier.start], "Z" * len(identifier.name)]
            end = identifier.end
    return "".join([*pieces, text[end:]])
