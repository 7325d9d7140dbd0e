"""Run git on a folder, which may come from anybody: none of its hooks or programs is started."""

import os
import subprocess
from pathlib import Path

_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=",
    # The reflog would record a URL with its password.
    "core.logAllRefUpdates=false",
)
# Inside a hook, these would point git at the user's own repository.
_OF_A_REPOSITORY = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
_ALWAYS = {"GIT_TERMINAL_PROMPT": "0", "GIT_LFS_SKIP_SMUDGE": "1", "GIT_OPTIONAL_LOCKS": "0"}
# A partial clone would fetch the objects that it lacks.
_ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_ALLOW_PROTOCOL": ""}


class GitError(Exception):
    """git is missing, or has failed. The message is git's own, and may show credentials."""


def git(folder: Path, *arguments: str, isolated: bool = False) -> str:
    """Return the output of a command, without its last line break.

    Args:
        folder: Where to run it.
        *arguments: What follows `git`.
        isolated: Whether to keep it from the user's and the system's settings, and from the network.

    Raises:
        GitError: git is missing, or has failed.
    """
    dropped = "GIT_" if isolated else _OF_A_REPOSITORY
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(dropped)
    }
    try:
        result = subprocess.run(
            ["git", *(part for setting in _SETTINGS for part in ("-c", setting)), *arguments],
            cwd=folder,
            env={**environment, **_ALWAYS, **(_ISOLATED if isolated else {})},
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except FileNotFoundError as error:
        raise GitError("git is not installed") from error
    # A command such as `check-ignore` says no with a status of 1 and no message.
    if result.returncode and (result.stderr or result.returncode != 1):
        raise GitError(result.stderr.decode(errors="replace").strip() or "git was stopped")
    return os.fsdecode(result.stdout).removesuffix("\n")
