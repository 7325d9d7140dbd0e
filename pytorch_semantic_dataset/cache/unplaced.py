"""Declarations that are yet to move to the modules that they name, in place of `local_cache`."""

from .folder import Form, Kind, files_like
from .tables import Table

# python/reach/saved_mentions.py: Table(IMPORTS, "mentions", Mentions, code=[__name__])
IMPORTS = Kind("imports", "what each file imports")
_MENTIONS = Table(IMPORTS, None, bytes, code=())

# python/packages/wheels.py, and the resolutions in uv.py
_UV_FILES = r"CACHEDIR\.TAG|\.gitignore|\.lock|(?:[a-z-]+-v\d+|\.tmp\w+)/.+"
WHEELS = Kind(
    "wheels",
    "downloaded wheels and versions",
    Form(r"[\w.-]+-v?\d[\w.!+-]*", files_like(r"[0-9a-f]{64}\.whl|download\.lock")),
    Form("uv-metadata", files_like(_UV_FILES), has_links=True),
    is_download=True,
)
_PINS = Table(WHEELS, "pins", str, code=())
_RESOLUTIONS: Table[dict[str, str] | None] = Table(
    WHEELS, "resolutions", dict[str, str] | None, code=()
)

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
