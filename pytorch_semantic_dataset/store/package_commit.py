"""Where this copy of the package came from: the commit, and the repository that has it."""

import json
import re
from functools import cache
from importlib.metadata import distributions
from pathlib import Path
from typing import TypedDict
from urllib.parse import unquote, urlsplit

from ..credentials import without_credentials
from ..processes.git import GitError, git
from ..version import PACKAGE_FOLDER

DISTRIBUTION = "pytorch-semantic-dataset"

# git's short form of an ssh URL, `ACCOUNT@HOST:PATH`.
_SHORT_SSH = re.compile(r"([^/:@]+@[^/:]+):/?(?!/)(.+)")
_REMOTE_SCHEMES = ("https://", "http://", "ssh://", "git://")


class Origin(TypedDict):
    """The code that made some data, more exactly than its version says.

    Attributes:
        commit: The commit, in full.
        repository: The URL of a repository that has the commit, without credentials. None if it is
            only known to be on the machine that made the data.
        modified: Whether the package's code had changes that were not committed.
    """

    commit: str
    repository: str | None
    modified: bool


@cache
def package_origin() -> Origin | None:
    """Return the origin of the running package, or None if its install does not show one."""
    return origin_of(PACKAGE_FOLDER)


def origin_of(package: Path) -> Origin | None:
    """Return the origin of a copy of the package: from the clone around it, or its installer's record."""
    if origin := _origin_in_clone(package):
        return origin
    for distribution in distributions(name=DISTRIBUTION, path=[str(package.parent)]):
        record = json.loads(distribution.read_text("direct_url.json") or "{}")
        if record.get("vcs_info", {}).get("vcs") == "git":
            commit, repository = record["vcs_info"]["commit_id"], _shareable_url(record["url"])
            return Origin(commit=commit, repository=repository, modified=False)
        if "dir_info" in record:
            # After `pip install .`, the clone can only speak for the copy while its code is the same.
            original = Path(unquote(urlsplit(record["url"]).path), package.name)
            if _code_in(original) == _code_in(package):
                return _origin_in_clone(original)
    return None


def _origin_in_clone(package: Path) -> Origin | None:
    """Return the origin of a package at the top of a clone of this project, and of no other."""
    clone = package.parent
    try:
        is_ours = f"name = {DISTRIBUTION}".encode() in (clone / "setup.cfg").read_bytes()
        if not (is_ours and (clone / ".git").exists()):
            return None
        return Origin(
            commit=git(clone, "rev-parse", "HEAD"),
            repository=_repository_with_head(clone),
            modified=bool(git(clone, "status", "--porcelain", "-uall", f"{package.name}/*.py")),
        )
    except (OSError, GitError):
        # There is no such file, git is not installed, or it refuses a clone of another user.
        return None


def _repository_with_head(clone: Path) -> str | None:
    """Return the URL of a remote that had the present commit when it was last fetched or pushed to."""
    remotes = sorted(git(clone, "remote").split(), key=lambda name: name != "origin")
    for remote in remotes:
        url = _shareable_url(git(clone, "remote", "get-url", "--", remote))
        if url and git(clone, "for-each-ref", "--contains=HEAD", f"refs/remotes/{remote}/"):
            return url
    return None


def _shareable_url(address: str) -> str | None:
    """Return a repository's address in a form that pip takes, or None if it is somebody's own."""
    if short := _SHORT_SSH.fullmatch(address):
        address = f"ssh://{short[1]}/{short[2]}"
    # A forge gives everybody the account `git`. Any other is a person's, on some machine.
    if address.startswith("ssh://") and not address.startswith("ssh://git@"):
        return None
    return without_credentials(address) if address.startswith(_REMOTE_SCHEMES) else None


def _code_in(package: Path) -> dict[Path, bytes]:
    return {path.relative_to(package): path.read_bytes() for path in package.rglob("*.py")}
