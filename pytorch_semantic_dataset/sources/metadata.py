"""What a source says about itself, in a wheel's METADATA, a PKG-INFO or a pyproject.toml."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from email.parser import HeaderParser

from ..progress import logger

METADATA_FILE = re.compile(r"[^/]+\.dist-info/METADATA|(?:[^/]+/)?(?:PKG-INFO|pyproject\.toml)")
_LONGEST_NAME = 80  # some projects put a licence's whole text where its name belongs


@dataclass(frozen=True)
class Metadata:
    name: str | None = None
    version: str | None = None
    licence: str | None = None
    requirements: tuple[str, ...] = ()


def read_metadata(source: str, files: Mapping[str, str]) -> Metadata:
    """`files` are the texts of the paths that match METADATA_FILE."""
    wheels = [text for path, text in files.items() if path.endswith("/METADATA")]
    if headers := (wheels[0] if len(wheels) == 1 else files.get("PKG-INFO")):
        return _from_headers(headers)
    try:
        project = tomllib.loads(files.get("pyproject.toml", "")).get("project", {})
        licence = project.get("license")
        name, version = (
            str(project[key]) if key in project else None for key in ("name", "version")
        )
        names = [licence.get("text") if isinstance(licence, dict) else licence]
        return Metadata(name, version, _licence(names, project.get("classifiers", [])))
    except (tomllib.TOMLDecodeError, AttributeError, TypeError) as error:
        logger.warning(
            "The pyproject.toml of %s cannot be read for its licence: %s.", source, error
        )
        return Metadata()


def _from_headers(text: str) -> Metadata:
    headers = HeaderParser().parsestr(text)
    names = [headers["License-Expression"], headers["License"]]
    return Metadata(
        headers["Name"],
        headers["Version"],
        _licence(names, headers.get_all("Classifier", [])),
        tuple(headers.get_all("Requires-Dist", [])),
    )


def _licence(names: list[str | None], classifiers: list[str]) -> str | None:
    classified = [c.rpartition(" :: ")[2] for c in classifiers if c.startswith("License ::")]
    usable = [name.strip() for name in names if name and name.strip() not in ("", "UNKNOWN")]
    short = [name for name in usable if len(name) <= _LONGEST_NAME and "\n" not in name]
    return short[0] if short else ", ".join(classified) or None
