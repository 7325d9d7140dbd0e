"""Commits from git repositories, kept in the cache."""

import os
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

from ..cache import cache_folder
from ..errors import SourceError
from .programs import run_program, without_secrets

# Inside a git hook these would point every command below at the user's own repository.
_BORROWED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")


def url_and_ref(source: str) -> tuple[str, str]:
    # An "@" before the repository's path belongs to a user name.
    match = re.fullmatch(r"git\+((?:\w+://[^/]*|[^/:]+:)?[^@]+)(?:@([^-].*))?", source)
    if not match:
        raise SourceError(f"Cannot read {without_secrets(source)!r}. Write git+URL@REF.")
    url = Path(os.path.realpath(match[1])).as_uri() if is_folder(match[1]) else match[1]
    return url, match[2] or "HEAD"


def is_folder(url: str) -> bool:
    """By git's own rule, a colon before the first slash marks a host or a scheme."""
    return ":" not in url.partition("/")[0]


def check_out(url: str, ref: str, folder: Path) -> str:
    """Fill an empty folder, and return the commit. One that is named in full is fetched only once."""
    environment = {key: value for key, value in os.environ.items() if key not in _BORROWED}
    environment |= {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1"}

    def git(*arguments: str) -> str:
        command = ["git", "-c", f"core.hooksPath={os.devnull}", *arguments]
        result = run_program(command, folder, environment)
        if result.returncode:
            cause = " ".join(result.stderr.strip().splitlines()[:1])
            message = f"git cannot fetch {ref} from {url} ({cause}). Check the URL and the ref."
            raise SourceError(without_secrets(message))
        return result.stdout.strip()

    def fetch_from(repository: str) -> None:
        git("fetch", "--quiet", "--depth=1", "--", repository, ref)
        git("checkout", "--quiet", "FETCH_HEAD")

    git("init", "--quiet")
    kept = cache_folder("commits")
    if re.fullmatch("[0-9a-f]{40}", ref) and (kept / ref).exists():
        with suppress(SourceError):
            fetch_from((kept / ref).as_uri())
            return ref
        shutil.rmtree(kept / ref, ignore_errors=True)  # it is damaged
    try:
        fetch_from(url)
    except SourceError:  # an abbreviated commit can only be found in the whole history
        git("fetch", "--quiet", "--tags", "--", url, "+refs/heads/*:refs/remotes/origin/*")
        git("checkout", "--quiet", ref, "--")
    commit = git("rev-parse", "HEAD")
    if commit == ref:
        _keep(folder / ".git", kept / commit)
    return commit


def _keep(repository: Path, target: Path) -> None:
    # If another build is first, its copy will do.
    with suppress(OSError), tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        Path(shutil.copytree(repository, Path(scratch, "copy"))).rename(target)
