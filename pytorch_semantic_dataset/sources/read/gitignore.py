"""Ask git which files of a folder it ignores, and choose those that the analyzer still sees.

Only the folder and its repository decide. The user's and the system's settings are not read, and
the repository's settings can neither start a program nor reach the network.
"""

import os
import re
from pathlib import Path, PurePosixPath

from ...cache.scratch import scratch_folder
from ...errors import SourceError
from ...processes.git import GitError, git
from ...python.project.python_files import is_stub

# The ignored files, and the folders that hold nothing else. None where no ignore file applies.
IgnoredPaths = frozenset[str] | None

_SETTINGS = (
    "-c", f"core.excludesFile={os.devnull}",
    # git sets these two by the file system that it finds itself on.
    "-c", "core.ignoreCase=false",
    "-c", "core.precomposeUnicode=false",
)  # fmt: skip
_LIST_IGNORED = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
_GENERATED_NAME = re.compile(r".+_pb2(?:_grpc)?\.py|_+version_*\.py")
_PRIVATE_WORD = re.compile(
    r"secret|credential|passw|settings|config"
    r"|(?<![a-z])(?:auth|conf|creds|dev|env|(?:api)?keys?|local|private|prod|production|tokens?)(?![a-z])",
    re.IGNORECASE,
)
_BUILD_FOLDERS = frozenset({"build", "_build", "dist"})


def repository_above(folder: Path) -> Path | None:
    """Return the top of the nearest repository that holds a folder, which may be the folder itself."""
    return next(filter(_is_repository, (folder, *folder.parents)), None)


def ignored_below(folder: Path, inherited: IgnoredPaths, *, is_source: bool) -> IgnoredPaths:
    """Return the ignored paths below a folder.

    Args:
        folder: A folder of a source, which is not ignored itself.
        inherited: The result for its parent. It stands unless the folder is a repository.
        is_source: Whether the folder is the whole source. A repository above it then counts too,
            unless that ignores all of it.

    Raises:
        SourceError: git is missing, or cannot read the repository.
    """
    try:
        if _is_repository(folder):
            return _list_ignored(folder, folder, folder / ".git")
        if is_source and (top := repository_above(folder)) and not _is_ignored(folder, top):
            ignored = _list_ignored(folder, top, top / ".git")
            if str(folder) not in ignored:
                return ignored
        if inherited is None and os.path.isfile(folder / ".gitignore"):
            with scratch_folder() as git_dir:
                git(git_dir, "init", "--quiet", "--bare", "--template=", isolated=True)
                return _list_ignored(folder, folder, git_dir)
    except GitError as error:
        cause = str(error).rpartition("\n")[2]
        raise SourceError(
            f"git cannot say which files of {folder} it ignores ({cause}), and those may be private. "
            "Install git or mend the repository. To read every file, add --no-gitignore."
        ) from error
    return inherited


class IgnoredFiles:
    """Tells whether git ignores a file, wherever it lies. Each repository is asked once."""

    def __init__(self) -> None:
        self._below: dict[Path, IgnoredPaths] = {}

    def __contains__(self, file: Path) -> bool:
        """Take a real path. It may raise a SourceError, as `ignored_below` does."""
        ignored: IgnoredPaths = None
        for folder in reversed(file.parents):
            if folder not in self._below:
                self._below[folder] = ignored_below(folder, ignored, is_source=False)
            ignored = self._below[folder]
        return any(str(path) in (ignored or ()) for path in (file, *file.parents))


def _is_repository(folder: Path) -> bool:
    # In a submodule or a linked worktree, `.git` is a file that names the real folder.
    return os.path.isfile(folder / ".git/HEAD") or os.path.isfile(folder / ".git")


def _is_ignored(folder: Path, top: Path) -> bool:
    path = f"./{folder.relative_to(top)}"
    return bool(ask_git(top, top, top / ".git", "check-ignore", "--no-index", path))


def _list_ignored(folder: Path, top: Path, git_dir: Path) -> frozenset[str]:
    listing = ask_git(folder, top, git_dir, *_LIST_IGNORED)
    return frozenset(str(folder / path) for path in listing.split("\0") if path)


def ask_git(folder: Path, top: Path, git_dir: Path, *command: str) -> str:
    """Run a command in a folder of the work tree `top`. It may raise a GitError."""
    where = f"--git-dir={git_dir}", f"--work-tree={top}"
    return git(folder, *_SETTINGS, *where, *command, isolated=True)


def is_generated(path: PurePosixPath, *, in_package: bool) -> bool:
    """Return whether an ignored Python file is taken for a generated part of the project.

    The analyzer sees the names in those, but no stale copy of the code, and no private settings.

    Args:
        path: The file's path from the last folder above it that is not ignored.
        in_package: Whether that folder lies in a package whose `__init__.py` is not ignored.
    """
    folders = path.parts[:-1]
    if not _BUILD_FOLDERS.isdisjoint(folders):
        return False
    if is_stub(path.name) or _GENERATED_NAME.fullmatch(path.name):
        return True
    is_importable = path.suffix == ".py" and all(map(str.isidentifier, (*folders, path.stem)))
    return in_package and is_importable and not _PRIVATE_WORD.search(str(path))
