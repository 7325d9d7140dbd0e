"""Tell which licence a notice, a file's header or a free-form name speaks of, by its wording."""

import re

_NOT_WORDS = re.compile(r"[^a-z0-9.+]+")
_GNU = (
    r"gnu (?P<kind>affero |lesser |library )?general public licen[sc]e"
    r"|\b(?P<short>[al]?)gpl(?=v?\d|\b)"
)
_GNU_VERSION = re.compile(r"(?:version |v\.? ?|^ ?)(2\.1|[123])(?:\.0)?(?![\d])(\+?)")
_BSD = "redistribution and use in source and binary forms"
# How far after its first words a licence states its version or its clauses.
_GNU_TERMS_LENGTH = 250
_BSD_TERMS_LENGTH = 1500

# What is written in lower case, with one space for all punctuation but full stops and plus signs.
_WORDINGS = {
    "GNU": _GNU,
    "BSD": _BSD,
    "MIT": r"free of charge to any person obtaining a copy|\bmit licen[sc]e|licen[sc]e mit\b",
    "Apache-2.0": r"\bapache (?:software )?(?:licen[sc]e )?(?:version |v\.? ?)?2\b",
    "BSD-3-Clause": r"bsd 3\b|\b(?:3|three) clause bsd|\b(?:new|modified|revised) bsd",
    "BSD-2-Clause": r"bsd 2\b|\b(?:2|two) clause bsd|\bsimplified bsd",
    "ISC": r"\bisc licen[sc]e|with or without fee is hereby granted provided",
    "0BSD": r"with or without fee is hereby granted\.",
    "MIT-CMU": r"\bmit cmu licen[sc]e",
    "MPL-2.0": r"mozilla public licen[sc]e (?:version |v\.? ?)?2\.0|\bmpl 2\.0",
    "MPL-1.1": r"mozilla public licen[sc]e (?:version |v\.? ?)?1\.1",
    "EPL-2.0": r"eclipse public licen[sc]e (?:version |v\.? ?)?2\.0",
    "EPL-1.0": r"eclipse public licen[sc]e (?:version |v\.? ?)?1\.0",
    "EUPL-1.2": r"european union public licen[sc]e (?:version |v\.? ?)?1\.2",
    "PSF-2.0": r"python software foundation licen[sc]e|\bpsf licen[sc]e",
    "BSL-1.0": r"boost software licen[sc]e",
    "Zlib": r"\bzlib licen[sc]e|altered source versions must be plainly marked",
    "Unlicense": r"free and unencumbered software released into the public domain|the unlicense",
    "CC0-1.0": r"\bcc0 1\.0",
    "CC-BY-4.0": r"attribution 4\.0 international|\bcc by 4\.0",
    "CC-BY-SA-4.0": r"attribution sharealike 4\.0|\bcc by sa 4\.0",
    "CC-BY-NC-4.0": r"attribution noncommercial 4\.0|\bcc by nc 4\.0",
    "CC-BY-NC-SA-4.0": r"attribution noncommercial sharealike 4\.0|\bcc by nc sa 4\.0",
    "WTFPL": r"do what the \w+ you want to public licen[sc]e",
    "BUSL-1.1": r"business source licen[sc]e 1\.1",
    "SSPL-1.0": r"server side public licen[sc]e",
    "Elastic-2.0": r"elastic licen[sc]e 2\.0",
    "LicenseRef-proprietary": r"proprietary and confidential|confidential and proprietary",
}
_PATTERNS = {name: re.compile(wording) for name, wording in _WORDINGS.items()}
# This rider forbids selling, whatever licence it is put on.
_RIDER = "commons clause"


def licences_in(text: str) -> list[str]:
    """Return the SPDX id of each known licence that a text states, in the text's order."""
    words = _NOT_WORDS.sub(" ", text.lower())
    found = {name: match for name, pattern in _PATTERNS.items() if (match := pattern.search(words))}
    in_order = sorted(found, key=lambda name: found[name].start())
    ids = [_id_of(name, found[name], words) for name in in_order]
    return ["LicenseRef-commons-clause", *ids] if _RIDER in words else ids


def licence_in(text: str) -> str | None:
    """Return the first licence that a notice states, or None if it has no known one.

    The first counts, because a licence's text may name others, and a notice may end with those of
    bundled code.
    """
    return next(iter(licences_in(text)), None)


def _id_of(name: str, match: re.Match[str], words: str) -> str:
    if name == "GNU":
        return _gnu_licence(match, words)
    if name == "BSD":
        return _bsd_licence(words[match.end() : match.end() + _BSD_TERMS_LENGTH])
    return name


def _gnu_licence(name: re.Match[str], words: str) -> str:
    family = f"{(name['kind'] or name['short'] or '')[:1].upper()}GPL"
    terms = words[name.end() : name.end() + _GNU_TERMS_LENGTH]
    version = _GNU_VERSION.search(terms)
    if version is None:
        # By their own terms, any version may then be chosen.
        return {"GPL": "GPL-1.0", "LGPL": "LGPL-2.0", "AGPL": "AGPL-3.0"}[family] + "-or-later"
    number = version[1] if "." in version[1] else f"{version[1]}.0"
    allows_later = version[2] or re.search("any later version|or later", terms)
    return f"{family}-{number}-{'or-later' if allows_later else 'only'}"


def _bsd_licence(terms: str) -> str:
    clauses = terms.partition("this software is provided")[0]
    if "advertising materials" in clauses:
        return "BSD-4-Clause"
    return "BSD-3-Clause" if "endorse or promote" in clauses else "BSD-2-Clause"
