"""Turn Poetry's ranges of versions, and ranges of Pythons, into the standard forms."""

import re

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from .declarations import any_of

_POETRY_CLAUSE = re.compile(r"([<>=!~^]*)\s*([^\s,<>=~^]+)")


def poetry_versions(text: str) -> str:
    """Return a version constraint of Poetry in the standard form. Of alternatives, the last is kept.

    >>> poetry_versions("^0.2.3"), poetry_versions("~1.2"), poetry_versions("1.4")
    ('>=0.2.3,<0.3', '>=1.2,<1.3', '==1.4')
    """
    clauses = []
    for operator, version in _POETRY_CLAUSE.findall(text.rpartition("|")[2]):
        if operator in ("^", "~"):
            clauses += [f">={version}", f"<{_upper_bound(operator, Version(version).release)}"]
        elif version != "*":
            clauses.append(f"=={version}" if operator in ("", "=") else operator + version)
    return ",".join(clauses)


def python_marker(text: str) -> str:
    """Return the marker for a range of Pythons in either form, or "" if any will do.

    >>> python_marker("3.9 || >=3.11.4")
    "(python_version == '3.9') or (python_full_version >= '3.11.4')"

    Raises:
        ValueError: The range is malformed.
    """
    alternatives = []
    for part in re.split(r"\|+", text):
        clauses = []
        # Old projects write `>=3.6.*`, which is no longer allowed.
        versions = re.sub(r"([<>]=?[\d.]+)\.\*", r"\1", poetry_versions(part))
        for one in sorted(SpecifierSet(versions), key=str):
            variable = "python_full_version" if one.version.count(".") > 1 else "python_version"
            clauses.append(f"{variable} {one.operator} '{one.version}'")
        alternatives.append(" and ".join(clauses))
    return any_of(alternatives) if all(alternatives) else ""


def _upper_bound(operator: str, release: tuple[int, ...]) -> str:
    """Return the next version: `^` keeps the first part that is not zero, and `~` the first two."""
    if operator == "^":
        last_kept = next((index for index, part in enumerate(release) if part), len(release) - 1)
    else:
        last_kept = min(1, len(release) - 1)
    return ".".join(map(str, [*release[:last_kept], release[last_kept] + 1]))
