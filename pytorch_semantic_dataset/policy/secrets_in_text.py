"""Find the secrets inside strings, comments and notices: in URLs, and after names that promise one."""

import re
from collections.abc import Iterator, Sequence

from .matches import NAMED_SECRET, SECRET, Match
from .promises import Promise, is_secret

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
_CURL_USER = re.compile(r""" (?:-u|--user) ["']?[^\s:"']{1,100}:([^\s"'\\]{1,200})""")


def secrets_in_text(text: str, names: Sequence[tuple[int, int, Promise]]) -> Iterator[Match]:
    """Yield what looks like a secret anywhere in a text, which `promising_names` found the names in."""
    for url in _URL_USER.finditer(text):
        for part, promise in _PROMISE_IN_URL.items():
            if url[part] and is_secret(url[part], promise):
                yield Match(*url.span(part), SECRET, "password-in-url")
    for option in _CURL_USER.finditer(text):
        if is_secret(option[1], Promise.MIXED):
            yield Match(*option.span(1), SECRET, NAMED_SECRET)
    for start, end, promise in names:
        if found := _AFTER_NAME.match(text, end):
            is_option = text.startswith("--", start)
            value = found["quoted"] or re.sub(r"(?<!\.)[)\]>]*\.?$", "", found["bare"])
            first = found.start("quoted" if found["quoted"] else "bare")
            if is_secret(value, min(promise, _most_promised_by(found, is_option=is_option))):
                yield Match(first, first + len(value), SECRET, NAMED_SECRET)


def _most_promised_by(found: re.Match[str], *, is_option: bool) -> Promise:
    """Return how sure it is that what follows a name is its value, and neither prose nor code."""
    if not (found["equals"] or found["sign"] or is_option):
        return Promise.GENERATED
    if found["quoted"]:
        return Promise.ANY
    is_like_code = re.search(r"[()\[\]]", found["bare"]) or found.string.startswith(
        ",", found.end()
    )
    return Promise.ANY if found["equals"] and not is_like_code else Promise.MIXED
