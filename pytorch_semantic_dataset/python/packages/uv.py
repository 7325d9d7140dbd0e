"""Have uv choose versions and unpack wheels, from the index that pip is set to use.

uv reads only the files that are written here. It builds nothing, runs nothing of a package, and
fetches no Python.
"""

import os
import posixpath
import sys
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.version import Version
from uv import find_uv_bin

from ...cache.scratch import scratch_folder
from ...cache.tables import Table
from ...credentials import without_credentials
from ...digests import value_digest
from ...errors import SourceError
from .index import UV_FOLDER, WHEELS, Index, run
from .requirements import WHEEL_PYTHONS, last_release


class Release(NamedTuple):
    """A version of a project, and the URLs of its wheels."""

    project: str
    version: str
    urls: list[str]

    @property
    def file_names(self) -> list[str]:
        return [unquote(posixpath.basename(urlsplit(url).path)) for url in self.urls]


class NoWheelError(SourceError):
    """No wheel can be had. `reason` is the cause alone, since a dependency has another remedy."""

    def __init__(self, message: str, reason: str = "") -> None:
        super().__init__(message)
        self.reason = without_credentials(reason or message)


class _RefusedError(Exception):
    """uv has asked the index, and cannot do what it was told. The message is its own."""


# Each project's version, or None if no versions fit.
_Resolution = dict[str, str] | None

_RESOLUTIONS: Table[_Resolution] = Table(WHEELS, "resolutions", _Resolution, code=())
# The newest release, or why there is none.
_RELEASES: Table[Release | str] = Table(WHEELS, "releases", Release | str, code=())

ONLY_AN_SDIST = "it has only an sdist, whose build code would have to be run"
_NO_WHEEL = "your index has no wheel of it"
_REFUSED = 1
_PLATFORM = "--python-platform=aarch64-apple-darwin"
_FLAGS = (
    "--no-config", "--no-sources", "--no-build", "--no-python-downloads",
    # As pip does, take the best version from any of the indexes.
    "--index-strategy=unsafe-best-match",
    "--quiet", "--color=never",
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
    """Runs uv with pip's settings. The cache keeps its answers.

    Every method raises a SourceError if uv cannot tell, as when the index cannot be reached.
    """

    def __init__(self) -> None:
        self.index = Index()
        self._has_failed = False
        self._newest: dict[tuple[str, str | None], Release | str] = {}

    def resolve(
        self,
        requirements: Iterable[str],
        python: str,
        *,
        constraints: Iterable[str] = (),
        excluded: Iterable[str] = (),
        preferred: Iterable[str] = (),
        follow: bool = True,
    ) -> _Resolution:
        """Return each project's version, or None if no versions with wheels for the platform fit.

        Args:
            requirements: What is needed, without URLs.
            python: The version of Python.
            constraints: The versions that are allowed, if a project is needed.
            excluded: The projects to leave out, whatever requires them.
            preferred: Lines like `NAME==VERSION`, which are kept where they fit.
            follow: Whether the requirements of the requirements count.
        """
        files = {
            "requirements.in": list(requirements),
            "constraints.txt": sorted(constraints),
            "excluded.txt": sorted(excluded),
            # uv prefers the versions that its output file holds already.
            "versions.txt": sorted(preferred),
        }
        arguments = ["compile", "requirements.in", _PLATFORM, f"--python-version={python}"]
        arguments += ["--constraints=constraints.txt", "--excludes=excluded.txt"]
        arguments += ["--output-file=versions.txt", "--no-header", "--no-annotate"]
        arguments += [] if follow else ["--no-deps"]

        def ask() -> _Resolution:
            try:
                pins = self._pip(arguments, files, output="versions.txt").split()
            except _RefusedError as error:
                if "Failed to download" in str(error):
                    raise
                return None
            return dict(pin.split("==", 1) for pin in pins)

        # An index that refuses a password gives no versions, and that answer must not outlive it.
        key = value_digest(arguments, files, self.index.settings)
        try:
            return _RESOLUTIONS.open().cached(key, ask)
        except _RefusedError:
            # A wheel is damaged, or its download broke off, which may pass.
            return None

    def newest(self, requirement: str, python: str | None = None) -> Release:
        """Return the newest release that fits and has a wheel, whatever that requires.

        With a `python`, one that has a wheel for it on the fixed platform comes first. Otherwise the
        release has its wheels for all platforms and Pythons.

        Raises:
            NoWheelError: There is none.
        """
        if (requirement, python) not in self._newest:
            table = _RELEASES.open()
            key = value_digest(requirement, python, self.index.settings)
            answer = table.get(key)
            # A wheel may have been published since there was none.
            if not isinstance(answer, Release):
                try:
                    answer = self._find_newest(requirement, python)
                except SourceError:
                    if answer is None:
                        raise
                table.put({key: answer})
            self._newest[requirement, python] = answer
        answer = self._newest[requirement, python]
        if isinstance(answer, str):
            raise NoWheelError(answer)
        return answer

    def _find_newest(self, requirement: str, python: str | None) -> Release | str:
        # uv lists the wheels from one Python upwards, if the release supports that one.
        oldest_first = map(last_release, sorted(WHEEL_PYTHONS, key=Version))
        targets = [[_PLATFORM, f"--python-version={python}"]] if python else []
        targets += [["--universal", f"--python-version={one}"] for one in oldest_first]
        arguments = ["compile", "requirements.in", "--no-deps", "--output-file=pylock.toml"]
        files = {"requirements.in": [requirement]}
        for target in targets:
            try:
                lock = self._pip(arguments + target, files, output="pylock.toml")
            except _RefusedError as error:
                # A newer Python helps only if the refusal speaks of one.
                is_last = target == targets[-1]
                if is_last or ("--universal" in target and "Python" not in str(error)):
                    return ONLY_AN_SDIST if "--no-build" in str(error) else _NO_WHEEL
            else:
                if release := _newest_in(lock):
                    return release
        return _NO_WHEEL

    @contextmanager
    def installed(self, project: str, version: str) -> Iterator[Path]:
        """Yield a temporary environment that holds one release, without what that requires.

        The wheel depends only on the release, so that its pin holds if a source changes its Python.

        Raises:
            NoWheelError: It has no wheel for the fixed platform that uv takes.
        """
        newer = [one for one in WHEEL_PYTHONS if Version(one) >= Version(WHEEL_PYTHONS[0])]
        # On the disk of uv's cache, from which the files are linked.
        with scratch_folder(WHEELS.folder()) as prefix:
            for python in map(last_release, newer):
                arguments = ["install", f"{project}=={version}", "--no-deps", f"--prefix={prefix}"]
                try:
                    self._pip([*arguments, _PLATFORM, f"--python-version={python}"], {})
                except _RefusedError:
                    continue
                yield prefix
                return
        raise NoWheelError(f"uv cannot install {project} {version}")

    def _pip(self, arguments: list[str], files: Mapping[str, list[str]], output: str = "") -> str:
        """Run `uv pip` beside some files, and return the text of its `output` file, if it has one."""
        settings = self.index.settings
        command = [find_uv_bin(), "pip", *arguments, *_FLAGS, f"--python={sys.executable}"]
        command.append(f"--cache-dir={WHEELS.folder(UV_FOLDER)}")
        if settings.get("no-index", "").lower() in ("1", "true", "yes", "on", "y", "t"):
            command.append("--no-index")
        if settings.get("keyring-provider") in ("import", "subprocess"):
            command.append("--keyring-provider=subprocess")

        with scratch_folder() as folder:
            for name, lines in files.items():
                (folder / name).write_text("\n".join(lines), encoding="utf-8")
            environment = _uv_environment(settings)
            # What uv has cached serves where the index cannot be reached, which is slow to find out.
            result = run([*command, "--offline"], folder, environment) if self._has_failed else None
            if not result or result.returncode:
                result = run(command, folder, environment)
            if result.returncode == _REFUSED:
                raise _RefusedError(result.stderr)
            if result.returncode:
                self._has_failed = True
                if run([*command, "--offline"], folder, environment).returncode:
                    cause = result.stderr.strip().partition("\n")[0].removeprefix("error: ")
                    raise SourceError(f"uv failed ({cause}).")
            return (folder / output).read_text(encoding="utf-8") if output else ""


def _newest_in(lock: str) -> Release | None:
    """Return the newest release that has wheels in a pylock.toml of one project."""
    packages = [one for one in tomllib.loads(lock).get("packages", []) if one.get("wheels")]
    if not packages:
        return None
    package = max(packages, key=lambda one: Version(one["version"]))
    urls = [wheel.get("url") or Path(wheel["path"]).as_uri() for wheel in package["wheels"]]
    return Release(package["name"], package["version"], urls)


def _uv_environment(settings: Mapping[str, str]) -> dict[str, str]:
    """Return the variables for uv. Its own are dropped, so that it asks the index that pip would."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    environment["MACOSX_DEPLOYMENT_TARGET"] = "14.0"
    for setting, variable in _VARIABLES.items():
        if setting in settings:
            is_list = setting in ("extra-index-url", "trusted-host")
            value = settings[setting]
            environment[variable] = " ".join(value.split()) if is_list else value
    # pip passes over a folder that does not exist, and uv would fail.
    links = map(os.path.expanduser, settings.get("find-links", "").split())
    usable = [link for link in links if "://" in link or os.path.exists(link)]
    if usable:
        places = (link if "://" in link else os.path.abspath(link) for link in usable)
        environment["UV_FIND_LINKS"] = ",".join(places)
    return environment
