"""Find the credentials of a URL, in its user part or its query, and keep them from being shown.

`urllib.parse` will not do: it finds no URL inside a message, and ends a password at its first "/".
"""

import re

# The start of a URL. A well-known scheme may have one slash, which is what `pathlib` leaves of two.
_SCHEME = r"(?P<scheme>(?<![\w+])[\w+]+://|\b(?:git\+)?(?:https?|s?ftp|s3|gc?s):/)"
# The end of a URL in a message, with any punctuation after it.
_END_OF_WORD = r"""[.,:;'"`)>]*(?:\s|$)"""
# A host, its port if it has one, and whatever ends them.
_HOST = rf"""
    (?: \[[^\]\s]*\] | [^\s/?#@:]* )
    (?: :\d{{1,5}} )?
    (?: [/?#] | :: | {_END_OF_WORD} )
"""
# A scheme and the `user:password@` after it, which may be empty. The first case that fits is taken.
_USER_PART = re.compile(
    rf"""
    {_SCHEME}
    (?P<user>
        # A bucket has no port, so a secret follows the colon even if it begins with digits.
        (?: (?<=s3://) | (?<=gs://) ) \w+:\d+/ \S*? @ (?={_HOST})
        # No one writes a fragment straight after a port, so this is a password with "#".
      | [^\s/?#:]* : [^\s/?#]* \# [^\s/]* @ (?={_HOST})
        # A password may begin like a port and a path, as in `me:42/rest@host`. It is taken for one
        # if the name before it is unlike a host's, or the name after it is like one.
      | (?<!ssh://) (?!localhost:|[\d.]+:)
        (?: (?<!git\+http://) (?<!git\+https://) [\w-]+ :\d+ [/?] [^\s@]* @ (?={_HOST})
          | [\w-]+ :\d+ [/?] [^\s@]* (?<!\.git) @ (?= [^\s/@]+ / \S* \.git\b )
          | [\w.-]+ :\d+ [/?] [^\s@]* (?<!\.git) @ (?= [\w.-]+ \.[a-z]{{2,}} (?::\d+)? / ) )
        # git allows an empty port before the path.
      | (?<=git\+ssh://) (?: [^\s/?#]* @ )? (?= [^\s/@:]+ :/ )
        # A valid URL is read as every client reads it.
      | (?: [^\s/?#]* @ )? (?={_HOST})
        # What follows the colon is no port, so it is a password with "/", "?", "#" or a space.
      | (?!git@) [^\s/?#:]* : (?: (?!://) . )*? @ (?={_HOST})
        # No valid host follows, so all up to the last "@" before the path is hidden.
      | [^\s/?#]* @
    )
    """,
    re.VERBOSE | re.IGNORECASE,
)
# A URL whose user part is gone, up to the end of its query.
_QUERY = re.compile(
    rf"""
    (?P<address> {_SCHEME} [^\s?#]* )
    \? (?P<query> \S*? )
    (?= \# | ::\w+:// | {_END_OF_WORD} )
    """,
    re.VERBOSE | re.IGNORECASE,
)
# What precedes the "@" in these is an ssh account, an Azure container, a Hub repo or a file's name.
_PUBLIC_NAME = re.compile(r"(?:git\+)?(?:ssh|abfss?|wasbs?|az|hf|zip|tar)://(?!hf_)", re.IGNORECASE)


def without_credentials(text: str) -> str:
    """Return a URL, or a message that holds URLs, without their user parts and queries.

    What says where the data lies is kept: an "@" in a path, a git ref, a Hub revision, a fragment,
    and the account of an ssh URL. A password may hold "/" or "@" without escapes. Only if it makes
    another valid URL, as in `https://me:a@b/c@host`, is its end taken for the host and the path.

    >>> without_credentials("git+https://me:secret@host/repo.git?token=secret@main")
    'git+https://host/repo.git@main'
    """
    return _QUERY.sub(_without_query, _USER_PART.sub(_without_user, text))


def cause_to_show(error: Exception, subject: str) -> Exception | None:
    """Return what to raise an error `from`, when a library has failed on a name or a URL.

    A traceback shows the cause, and libraries repeat what they were given, with any credentials.
    """
    return error if without_credentials(subject) == subject else None


def has_unescaped_password(url: str) -> bool:
    """Return whether a client would end the user part early, and take the user's name for the host."""
    return any(set(found["user"]) & set("/?#") for found in _USER_PART.finditer(url))


def split_query(url: str) -> tuple[str, str]:
    """Return a URL without its query, and the query with its "?". Any password must be escaped.

    Outside HTTP, a "?" that no parameter follows is part of a name or a glob.
    """
    address, mark, query = url.partition("?")
    is_query = "=" in query.partition("/")[0] or address.startswith(("http://", "https://"))
    return (address, mark + query) if is_query else (url, "")


def _without_user(url: re.Match[str]) -> str:
    """Return the start of a URL without its user part, or with only the name if that is public."""
    if url["user"] and _PUBLIC_NAME.match(url[0]):
        name = url["user"].removesuffix("@").partition(":")[0]
        return f"{url['scheme']}{name}@"
    return url["scheme"]


def _without_query(url: re.Match[str]) -> str:
    """Return a URL without its query, but with the git ref that may follow the query."""
    ref = url["query"].rpartition("@")[2]
    ends_with_ref = url["scheme"].startswith("git+") and "@" in url["query"] and "&" not in ref
    return f"{url['address']}@{ref}" if ends_with_ref else url["address"]
