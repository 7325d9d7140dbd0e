"""The `pip install` command that gives the package and the tools that made some data.

This package is not on PyPI, where anybody could take its name. So the command always gives a URL for
it, or stops in the shell if it has none.
"""

import shlex
from collections.abc import Mapping
from urllib.parse import quote

from packaging.version import Version

from ..package_commit import DISTRIBUTION, Origin


def install_command(tools: Mapping[str, str], origin: Origin | None) -> str:
    """Return the command for a POSIX shell. `install_notes` says what its reader needs to know."""
    if origin is None:
        package = f'"{DISTRIBUTION} @ ${{PACKAGE_URL:?}}"'
    elif origin["repository"] is None:
        # Older releases of pip refuse `NAME @ git+file:///...`, but all take this form.
        package = f'"git+${{REPOSITORY_URL:?}}@{quote(origin["commit"])}#egg={DISTRIBUTION}"'
    else:
        package = shlex.quote(f"{DISTRIBUTION} @ git+{origin['repository']}@{origin['commit']}")
    return f"pip install {package} {shlex.join(pinned_requirements(tools))}"


def pinned_requirements(tools: Mapping[str, str]) -> list[str]:
    """Return `NAME==VERSION` for each tool that pip can install, with a version that an index has."""
    return [f"{name}=={_released(version)}" for name, version in tools.items() if name != "python"]


def install_notes(tools: Mapping[str, str], origin: Origin | None) -> list[str]:
    """Return a sentence or two, in Markdown, on each thing that the command cannot pin by itself."""
    notes = []
    if origin is None:
        notes.append(
            f"This package is not on PyPI. Set `PACKAGE_URL` to a copy of release {tools[DISTRIBUTION]}, "
            "such as `file:///path/to/clone`. Its commit was not recorded."
        )
    elif origin["repository"] is None:
        notes.append(
            "This package is not on PyPI. Set `REPOSITORY_URL` to a repository of it that has this "
            "commit, such as `file:///path/to/clone`."
        )
    if origin and origin["modified"]:
        notes.append("The package had changes that are not in this commit, so the data may differ.")
    for name, version in tools.items():
        if name == "python":
            notes.append(f"Use Python {version}, whose standard library was analysed.")
        elif _released(version) != version:
            notes.append(
                f"The data was made with {name} {version}, a build that PyPI does not have. The "
                f"command takes any build of {_released(version)}."
            )
    return notes


def _released(version: str) -> str:
    """Return the release behind a local build such as `2.6.0+cpu`, or a vendor's `2.6.0a0+ecf3bae`."""
    return Version(version).base_version if "+" in version else version
