"""Ask uv for versions that suit all requirements at once, from the index that pip is set to use.

uv reads only the files that are written here. It builds nothing, and fetches no Python.
"""

import ast
import os
import subprocess
import sys
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from uv import find_uv_bin

from ...cache.scratch import scratch_folder
from ...cache.tables import Table
from ...digests import value_digest
from ...errors import SourceError
from .requirements import WHEEL_PYTHON
from .wheels import UV_FOLDER, WHEELS

# Each project's version, or None if no versions fit.
_Resolution = dict[str, str] | None

_RESOLUTIONS: Table[_Resolution] = Table(WHEELS, "resolutions", _Resolution, code=())
_NO_SOLUTION = 1
_FLAGS = (
    "--no-config", "--no-sources", "--no-build", "--no-python-downloads",
    f"--python-version={WHEEL_PYTHON}", "--python-platform=aarch64-apple-darwin",
    # As pip does, take the best version from any of the indexes.
    "--index-strategy=unsafe-best-match",
    "--no-header", "--no-annotate", "--quiet", "--color=never",
)  # fmt: skip
# The variable that gives uv each of pip's settings. A flag would show passwords to other users.
_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}


class Uv:
    """Runs uv with pip's settings, which are read when they are first needed."""

    def resolve(
        self,
        requirements: Iterable[str],
        *,
        constraints: Iterable[str] = (),
        excluded: Iterable[str] = (),
        preferred: Iterable[str] = (),
        follow: bool = True,
    ) -> _Resolution:
        """Return each project's version, or None if no versions fit. The cache keeps the answer.

        Args:
            requirements: What is needed, without URLs.
            constraints: The versions that are allowed, if a project is needed.
            excluded: The projects to leave out, whatever requires them.
            preferred: Lines like `NAME==VERSION`, which are kept where they fit.
            follow: Whether the requirements of the requirements count.

        Raises:
            SourceError: uv cannot tell, for instance because the index cannot be reached.
        """
        files = {
            "requirements.in": list(requirements),
            "constraints.txt": sorted(constraints),
            "excluded.txt": sorted(excluded),
            # uv prefers the versions that its output file holds already.
            "versions.txt": sorted(preferred),
        }
        # An index that refuses a password gives no versions, and that answer must not outlive it.
        key = value_digest(files, follow, self._settings)
        return _RESOLUTIONS.open().cached(key, lambda: self._compile(files, follow))

    def _compile(self, files: Mapping[str, list[str]], follow: bool) -> _Resolution:
        command = [find_uv_bin(), "pip", "compile", "requirements.in", *_FLAGS]
        command += ["--constraints=constraints.txt", "--excludes=excluded.txt"]
        command += ["--output-file=versions.txt", f"--python={sys.executable}"]
        command += [f"--cache-dir={WHEELS.folder(UV_FOLDER)}"]
        if not follow:
            command.append("--no-deps")
        if self._settings.get("no-index", "").lower() in ("1", "true", "yes", "on", "y", "t"):
            command.append("--no-index")
        if self._settings.get("keyring-provider") in ("import", "subprocess"):
            command.append("--keyring-provider=subprocess")

        with scratch_folder() as folder:
            for name, lines in files.items():
                (folder / name).write_text("\n".join(lines), encoding="utf-8")
            result = _run(command, folder, _uv_environment(self._settings))
            if result.returncode == 0:
                pins = (folder / "versions.txt").read_text(encoding="utf-8").split()
                return dict(pin.split("==", 1) for pin in pins)
        if result.returncode == _NO_SOLUTION:
            return None
        cause = result.stderr.strip().partition("\n")[0].removeprefix("error: ")
        raise SourceError(f"uv failed ({cause}).")

    @cached_property
    def _settings(self) -> dict[str, str]:
        """The settings that `pip download` takes from pip's files and variables."""
        with scratch_folder() as folder:
            command = [sys.executable, "-m", "pip", "config", "list"]
            listing = _run(command, folder, os.environ | {"PIP_QUIET": "0", "PIP_VERBOSE": "0"})
        settings = {}
        for section in ("global.", "download.", ":env:."):
            for line in listing.stdout.splitlines():
                if line.startswith(section):
                    name, _, quoted = line.removeprefix(section).partition("=")
                    if value := ast.literal_eval(quoted):
                        settings[name] = value
        return settings


def _uv_environment(settings: Mapping[str, str]) -> dict[str, str]:
    """Return the variables for uv. Its own are dropped, since it is pip that fetches the wheels."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    environment["MACOSX_DEPLOYMENT_TARGET"] = "14.0"
    for setting, variable in _VARIABLES.items():
        if setting in settings:
            is_list = setting in ("extra-index-url", "trusted-host")
            value = settings[setting]
            environment[variable] = " ".join(value.split()) if is_list else value
    # pip passes over a folder that does not exist, and uv would fail.
    links = map(os.path.expanduser, settings.get("find-links", "").split())
    if usable := [link for link in links if "://" in link or os.path.exists(link)]:
        environment["UV_FIND_LINKS"] = ",".join(usable)
    return environment


def _run(
    command: list[str], folder: Path, environment: Mapping[str, str]
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
    )
