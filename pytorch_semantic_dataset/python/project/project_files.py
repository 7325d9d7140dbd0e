"""Recognise the files in which a project declares its packages and its dependencies."""

import re

_PROJECT_FILE = re.compile(
    r"""(?:.+/)?(?:
        pyproject\.toml | setup\.cfg
        | (?:[^/]+[-_.])?requirements[^/]*\.(?:txt|in) | requirements/[^/]+\.(?:txt|in)
        | constraints[^/]*\.txt
        | (?:uv|poetry|pdm)\.lock | Pipfile(?:\.lock)? | pylock[^/]*\.toml
        | environment\.ya?ml
    )""",
    re.VERBOSE,
)


def is_project_file(path: str) -> bool:
    """Return whether a path, at any depth, is that of a project's settings, requirements or lock."""
    return bool(_PROJECT_FILE.fullmatch(path))
