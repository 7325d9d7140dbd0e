"""Relate the dotted names that code imports to the projects that may provide them."""

import re
from collections.abc import Container, Iterable

from packaging.utils import canonicalize_name

# A module's path in a wheel, whether it is Python, a stub or compiled.
_MODULE_FILE = re.compile(
    r"(?:[^/]+\.data/\w+lib/)?([\w/]+?)(?:/__init__)?\.(?:pyi?|.*\bso|.*\bpyd)"
)


def module_names(paths: Iterable[str]) -> set[str]:
    """Return the modules at some paths, for `provides`. The name of a folder ends in a dot."""
    names = set()
    for module in filter(None, map(_MODULE_FILE.fullmatch, paths)):
        *folders, name = _prefixes(module[1].replace("/", "."))
        names |= {name, *(f"{folder}." for folder in folders)}
    return names


def provides(modules: Container[str], name: str) -> bool:
    """Return whether an imported name lies in some `module_names`. A namespace may be shared.

    >>> protobuf = module_names(["google/protobuf/__init__.py"])
    >>> provides(protobuf, "google.protobuf.message"), provides(protobuf, "google.auth")
    (True, False)
    """
    return f"{name}." in modules or any(prefix in modules for prefix in _prefixes(name))


def namesakes(imports: Iterable[str]) -> set[str]:
    """Return the names of the projects that would be called exactly like some imports.

    >>> sorted(namesakes(["google.cloud.storage"]))
    ['google', 'google-cloud', 'google-cloud-storage']
    """
    return {canonicalize_name(prefix) for name in imports for prefix in _prefixes(name)}


def resembles(project: str, name: str) -> bool:
    """Return whether a project's name holds the letters of an import's first or second part, in order.

    >>> resembles("scikit-learn", "sklearn.svm"), resembles("opencv-python", "cv2")
    (True, True)
    """
    words = (re.sub("[^a-z]", "", part) for part in name.lower().split(".")[:2])
    patterns = ("".join(f"[^{letter}]*{letter}" for letter in word) for word in words if word)
    return any(re.match(pattern, project) for pattern in patterns)


def is_stubs_of(project: str, names: Container[str]) -> bool:
    """Return whether a project is named like the stubs of one of some projects."""
    subject = re.sub(r"^types-|-stubs$|-types$", "", project)
    return subject != project and subject in names


def _prefixes(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[:length]) for length in range(1, len(parts) + 1)]
