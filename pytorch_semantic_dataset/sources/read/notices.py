"""Tell licence notices from other files.

Notices are published with the data, and a licence key must never be. So names are matched against
the known forms of a notice, and not by the word "licence" alone.
"""

import re
from pathlib import PurePosixPath

# A file or folder with such a name is never a notice, whatever else its name says.
_SECRET = re.compile(
    r"key|secret|token(?!iz)|serial(?!iz)|passw|credential|activation|\.lic$", re.IGNORECASE
)
_SECRET_FOLDER = re.compile(r"(?:^|/)(?:secrets?|credentials|keys)/", re.IGNORECASE)

# The parts of a notice's name: its main word, a known licence, a version and a suffix.
_WORD = r"(?:(?:UN)?LICEN[CS]ES?|COPYING|COPYRIGHTS?|NOTICES?|EULA)"
_START_OF_WORD = re.compile("licen|copy|notice|eula")
_KNOWN = (
    r"(?:MIT|BSD|APACHE|[AL]?GPL|MPL|PSF|ISC|CC0|BOOST|ZLIB|LESSER|LIB|THIRD[-_]?PARTY"
    r"|COMMERCIAL|ENTERPRISE|PROPRIETARY)"
)
_VERSION = r"(?:-?v?\d(?:\.\d)?)?"
_TEXT = r"(?i:\.(?:txt|md|markdown|rst|adoc|html))?"

# In capitals the word may have any other beside it: NUMPY_LICENSE, LICENSE_APACHE, LICENSE.MIT.
_IN_CAPITALS = re.compile(
    rf"(?:[\w-]+[-_](?!NOTICE))?{_WORD}(?:[-_][\w-]+(?:\.\d)?|\.(?i:{_KNOWN}){_VERSION})?{_TEXT}"
)
# Otherwise fewer forms count, since `acme_license.txt` is as likely to be a key.
_IN_ANY_CASE = re.compile(
    rf"(?:{_KNOWN}[-_]?)?{_WORD}(?:-[\w-]+(?:\.\d)?|[._]{_KNOWN}{_VERSION})?{_TEXT}", re.IGNORECASE
)
# The folders that standards set aside for notices: PEP 639's, its earlier one, and that of REUSE.
_IN_NOTICE_FOLDER = re.compile(
    r"(?:.+/)?[^/]+\.dist-info/(?:licenses|license_files)/.+"
    r"|(?:[^/]+/){0,2}LICENSES/(?:[\w.+-]+\.(?:txt|md|rst)|[\w+-]+(?:\.\d)?)"
)
# Words that the text of nearly every licence has, and a key has not.
_LICENCE_TERMS = re.compile(
    r"permission is (?:hereby )?granted|redistribut|licensed under|warrant(?:y|ies)|public domain",
    re.IGNORECASE,
)
# At the top of the source, one folder down, or in that folder's `licenses/`.
_NEAR_TOP = re.compile(r"(?:[^/]+/(?:licenses/)?)?[^/]+", re.IGNORECASE)


def may_be_notice(path: str) -> bool:
    """Return whether a file is worth reading. `is_notice` decides, once the whole source is known."""
    # This rules out nearly every file, and far more quickly than the patterns below.
    if not _START_OF_WORD.search(path.casefold()):
        return False
    name = path.rpartition("/")[2]
    if _SECRET.search(name) or _SECRET_FOLDER.search(path):
        return False
    return bool(
        _IN_NOTICE_FOLDER.fullmatch(path)
        or _IN_CAPITALS.fullmatch(name)
        or _IN_ANY_CASE.fullmatch(name)
    )


def is_notice(path: str, text: str, folders_with_code: set[PurePosixPath]) -> bool:
    """Return whether a file is a licence notice, and so may be published with the data."""
    if not may_be_notice(path):
        return False
    if _IN_NOTICE_FOLDER.fullmatch(path):
        return True
    file = PurePosixPath(path)
    # GUROBI_LICENSE may be a key, so a free name needs a licence's own words in the file.
    if not (_IN_ANY_CASE.fullmatch(file.name) or _LICENCE_TERMS.search(text)):
        return False
    if _NEAR_TOP.fullmatch(path):
        return True
    # Deep in a source, only a plain notice beside Python code counts, as vendored code has it.
    is_plain = _IN_CAPITALS.fullmatch(file.name) or _LICENCE_TERMS.search(text)
    return bool(is_plain) and file.parent in folders_with_code
