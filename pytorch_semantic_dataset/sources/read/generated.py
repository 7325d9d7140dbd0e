"""Choose the ignored files that the analyzer still sees, because a build generates them.

What the analyzer sees can end up in a description. So it must not see stale copies of the code, or
the settings and secrets that people keep out of git.
"""

import re
from pathlib import PurePosixPath

from ...python.project.python_files import is_stub

_GENERATED_NAME = re.compile(r".+_pb2(?:_grpc)?\.py|_+version_*\.py")
_PRIVATE_WORD = re.compile(
    r"secret|credential|passw|settings|config"
    r"|(?<![a-z])(?:auth|conf|creds|dev|env|(?:api)?keys?|local|private|prod|production|tokens?)(?![a-z])",
    re.IGNORECASE,
)
_BUILD_FOLDERS = frozenset({"build", "_build", "dist"})


def is_generated(path: PurePosixPath, *, in_package: bool) -> bool:
    """Return whether an ignored Python file is taken for a generated part of the project.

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
