"""Read what a source and its subprojects say about themselves, in their metadata and settings."""

import configparser
import posixpath
import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from email.parser import HeaderParser

from ...errors import first_line
from ...policy.licence_wording import SEPARATOR, read_field
from ...policy.licences import as_field
from ...policy.spdx import UNKNOWN_LICENCE
from ...progress import logger
from ...python.syntax.strings_and_comments import STRING, STRING_OR_COMMENT
from .notices import may_be_notice

METADATA_FILE = re.compile(r"[^/]+\.dist-info/METADATA|(?:.+/)?(?:PKG-INFO|pyproject\.toml)")
SETUP_SCRIPT = "setup.py"
# Some projects put a licence's whole text where its name belongs.
_LONGEST_LICENCE_NAME = 80

# These also read the many scripts that are in Python 2.
_SETUP_LICENCE = re.compile(rf"""\blicen[sc]e["']?\s*[=:]\s*[ru]?({STRING})""", re.DOTALL | re.I)
_SETUP_CLASSIFIER = re.compile(r"""License :: [^"'\n]+""")


@dataclass(frozen=True)
class Metadata:
    """What a project declares.

    Attributes:
        licence: All the licences that it names, with semicolons between them.
        requirements: Its `Requires-Dist` lines.
    """

    name: str | None = None
    version: str | None = None
    licence: str | None = None
    requirements: tuple[str, ...] = ()


def read_metadata(source: str, files: Mapping[str, str]) -> Metadata:
    """Return a source's metadata, from the texts of its files by path.

    The name and the version are those of a wheel's METADATA, if there is just one, or else of PKG-INFO
    or pyproject.toml. The licences of all the metadata and settings at the top count.
    """
    at_top = {path: text for path, text in files.items() if not _project_folder(path)}
    of_wheels = [path for path in at_top if path.endswith("/METADATA")]
    candidates = [*(of_wheels if len(of_wheels) == 1 else ()), "PKG-INFO", "pyproject.toml"]
    read = {path: _read(source, path, text) for path, text in at_top.items()}
    main = next((read[path] for path in candidates if path in read), Metadata())
    return replace(main, licence=_joined(one.licence for one in read.values()))


def subproject_licences(source: str, files: Mapping[str, str]) -> dict[str, set[str]]:
    """Return the names of the licences that the metadata and settings below the top give, by folder."""
    licences: dict[str, set[str]] = defaultdict(set)
    for path, text in files.items():
        if (folder := _project_folder(path)) and (licence := _read(source, path, text).licence):
            licences[folder] |= read_field(licence)
    return licences


def _project_folder(path: str) -> str:
    folder = posixpath.dirname(path)
    return "" if path.endswith("/METADATA") and METADATA_FILE.fullmatch(path) else folder


def _read(source: str, path: str, text: str) -> Metadata:
    """Return what one file declares. If it is malformed and speaks of a licence, that is not known."""
    try:
        match posixpath.basename(path):
            case "METADATA" | "PKG-INFO":
                return _from_headers(text)
            case "pyproject.toml":
                return _from_pyproject(text)
            case "setup.cfg":
                return _from_setup_cfg(text)
            case "setup.py":
                return _from_setup_script(text)
    except (tomllib.TOMLDecodeError, configparser.Error, AttributeError, TypeError) as error:
        if "licen" in text.lower():
            logger.warning(
                "The %s of %s cannot be read (%s), so its licence counts as not known.",
                path, source, first_line(error),
            )  # fmt: skip
            return Metadata(licence=UNKNOWN_LICENCE)
    return Metadata()


def _from_headers(text: str) -> Metadata:
    headers = HeaderParser().parsestr(text)
    # The standard says that the expression takes the place of the older field.
    name = headers["License-Expression"] or headers["License"]
    return Metadata(
        name=headers["Name"],
        version=headers["Version"],
        licence=_licence([name], headers.get_all("Classifier", [])),
        requirements=tuple(headers.get_all("Requires-Dist", [])),
    )


def _from_pyproject(text: str) -> Metadata:
    settings = tomllib.loads(text)
    project = settings.get("project", {})
    tools = settings.get("tool", {})
    tables = (project, tools.get("poetry", {}), tools.get("flit", {}).get("metadata", {}))
    return Metadata(
        name=str(project["name"]) if "name" in project else None,
        version=str(project["version"]) if "version" in project else None,
        licence=_licence(
            [name for table in tables for name in _licence_names(table.get("license"))],
            [classifier for table in tables for classifier in table.get("classifiers", [])],
        ),
    )


def _licence_names(value: object) -> Iterator[str | None]:
    if not isinstance(value, dict):
        yield value if isinstance(value, str) else None
    elif "file" not in value:
        yield value.get("text")
    # Its terms are in a file that is never read.
    elif not may_be_notice(value["file"]):
        yield UNKNOWN_LICENCE


def _from_setup_cfg(text: str) -> Metadata:
    settings = configparser.ConfigParser(interpolation=None, strict=False)
    settings.read_string(text)
    name, *lists = (
        settings.get("metadata", key, fallback="")
        for key in ("license", "classifiers", "classifier")
    )
    return Metadata(licence=_licence([name], "\n".join(lists).splitlines()))


def _from_setup_script(text: str) -> Metadata:
    if not re.search(r"\b(?:setuptools|distutils)\b", text):
        return Metadata()
    code = STRING_OR_COMMENT.sub(lambda literal: "" if literal[0][0] == "#" else literal[0], text)
    names = [name.strip("\"'") for name in _SETUP_LICENCE.findall(code)]
    return Metadata(licence=_licence(names, _SETUP_CLASSIFIER.findall(code)))


def _licence(names: Iterable[str | None], classifiers: Iterable[str]) -> str | None:
    """Return the names and all that the classifiers say. For a whole text, give the names in it."""
    given = (name.strip() for name in names if name and name.strip() != "UNKNOWN")
    classified = (
        classifier.rpartition("::")[2].strip()
        for classifier in classifiers
        if classifier.strip().startswith("License ::")
    )
    short = (
        name
        if len(name) <= _LONGEST_LICENCE_NAME and "\n" not in name
        else as_field(read_field(name))
        for name in given
    )
    return _joined([*short, *classified])


def _joined(licences: Iterable[str | None]) -> str | None:
    names = (name for licence in licences if licence for name in licence.split(SEPARATOR))
    return SEPARATOR.join(dict.fromkeys(names)) or None
