"""Declarations that are yet to move to the modules that they name, in place of `local_cache`."""

from .folder import Form, Kind, files_like

# sources/git.py
_GIT_FILES = (
    "[A-Z_]*HEAD|config|description|index|packed-refs|shallow"
    "|(?:hooks|info|logs|objects|refs|reftable)/.+"
)
_COMMITS = Kind(
    "commits",
    "downloaded git commits",
    Form("[0-9a-f]{40}", files_like(_GIT_FILES)),
    is_download=True,
)
