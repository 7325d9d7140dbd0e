"""Find the secrets inside strings, comments and notices: in URLs, and after names that promise one."""

import re
from collections.abc import Iterator, Sequence

from .matches import NAMED_SECRET, SECRET, Match, secret_in_pieces
from .promises import Promise, is_secret, promising_names

_URL_USER = re.compile(
    r"""://(?P<user>[^\s/:"'\\]{0,200})
    (?: : (?P<password>[^\s/"',\[\]]{1,500}) @
        # People do not escape their passwords. But this may also be a port and a path with an "@".
      | : (?P<unescaped>[^\s"'@]{1,200}) @
      | @ )""",
    re.VERBOSE,
)
_PROMISE_IN_URL = {"password": Promise.ANY, "unescaped": Promise.MIXED, "user": Promise.GENERATED}
_AFTER_NAME = re.compile(
    r"""(?: \\?["']\]? )?
    (?: (?P<equals>=(?![=\s])) | (?P<sign>[ \t]*(?:[=:]=?|=?>)[ \t]*) | [ \t]+(?:is[ \t]+)? )
    (?P<scheme> \\?["']? (?:bearer|basic|token|bot)[ ] )?
    (?: [bfru]{0,2} (?P<quote>"{3}|'{3}|\\?["']) (?![\s+,)])
        (?P<quoted>(?:(?!(?P=quote))[^\n]){1,500}?) (?<![\s\\]) (?P=quote)
        # A separator belongs to the value unless another setting follows it.
      | (?P<bare>(?: (?!</)[^\s"'`&;,\\] | [&;,](?![\w .-]{0,40}=|[\s"'`]|$) ){1,2000}) )""",
    re.VERBOSE | re.IGNORECASE,
)
# In these commands of curl, mysql, sshpass and SQL, no name says that a password follows. Each has a
# pattern of its own, since one that begins with a fixed word is found much faster.
_COMMANDS = [
    re.compile(rf"""{lead}\\?["']?([^\s"'\\]{{1,200}})""")
    for lead in (
        r"""-(?<= -)(?:u|-user) ["']?[^\s:"']{1,100}:""",
        r"mysql\w* [^\n]{0,100}?(?<= )-p",
        "sshpass -p ?",
        "IDENTIFIED BY ",
        "identified by ",
    )
]
# What stands between the texts of two strings that are joined.
_SEAM = re.compile(r"""["'](?:[\s\\]*+\+[\s\\]*+|[\s\\]++)[bfru]{0,2}["']""")
_BEFORE_A_VALUE = (":", "=", "Bearer ", "Token ", "Basic ")
_AROUND_SEAM = 300


def secrets_in_text(text: str, names: Sequence[tuple[int, int, Promise]]) -> Iterator[Match]:
    """Yield what looks like a secret anywhere in a text, which `promising_names` found the names in."""
    for url in _URL_USER.finditer(text):
        for part, promise in _PROMISE_IN_URL.items():
            if url[part] and is_secret(url[part], promise):
                yield Match(*url.span(part), SECRET, "password-in-url")
    for option in (found for command in _COMMANDS for found in command.finditer(text)):
        if is_secret(option[1], Promise.MIXED):
            yield Match(*option.span(1), SECRET, NAMED_SECRET)
    for start, end, promise in names:
        if found := _AFTER_NAME.match(text, end):
            is_option = text.startswith("--", start)
            value = found["quoted"] or re.sub(r"(?<!\.)[)\]>]*\.?$", "", found["bare"])
            first = found.start("quoted" if found["quoted"] else "bare")
            if is_secret(value, min(promise, _most_promised_by(found, is_option=is_option))):
                yield Match(first, first + len(value), SECRET, NAMED_SECRET)


def secrets_in_joined_strings(code: str) -> Iterator[Match]:
    """Yield the secrets that show only when strings are joined, as in `"Bearer " + "..."`."""
    for seam in _SEAM.finditer(code):
        follows_a_name = code.endswith(_BEFORE_A_VALUE, 0, seam.start())
        if not (follows_a_name or code.startswith("@", seam.end())):
            continue
        start, end = max(seam.start() - _AROUND_SEAM, 0), seam.end() + _AROUND_SEAM
        seams = _SEAM.finditer(code, start, end)
        dropped = {offset for one in seams for offset in range(*one.span())}
        offsets = [offset for offset in range(start, min(end, len(code))) if offset not in dropped]
        joined = "".join(code[offset] for offset in offsets)
        for match in secrets_in_text(joined, list(promising_names(joined))):
            own = offsets[match.start : match.end]
            firsts = [one for one in own if one == own[0] or one - 1 in dropped]
            lasts = [one + 1 for one in own if one == own[-1] or one + 1 in dropped]
            yield secret_in_pieces(list(zip(firsts, lasts, strict=True)), match.rule)


def _most_promised_by(found: re.Match[str], *, is_option: bool) -> Promise:
    """Return how sure it is that what follows a name is its value, and neither prose nor code."""
    if not (found["equals"] or found["sign"] or is_option):
        return Promise.MIXED if found["quoted"] else Promise.GENERATED
    if found["quoted"]:
        return Promise.ANY
    is_like_code = re.search(r"[()\[\]]", found["bare"]) or found.string.startswith(
        ",", found.end()
    )
    return Promise.ANY if found["equals"] and not is_like_code else Promise.MIXED
