"""Turn code into short single lines, for use in descriptions."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from .parsed_file import ParsedFile
from .strings_and_comments import STRING

CODE_LENGTH = 160

_STRING_OR_COMMENT = re.compile(rf"({STRING})|#[^\n]*|\\\n", re.DOTALL)
_STRUCTURE = re.compile(rf"{STRING}|\blambda\b|[()\[\]{{}},=:]")
# A line that was cut may end inside a string. That must not pass for an empty string and some code.
_STRING_OR_ITS_START = re.compile(rf"""("{{3}}|'{{3}})(?!.*\1).*|{STRING}|["'].*""", re.DOTALL)
# An f-string may hold strings in its own kind of quotes, so it is taken to reach the end.
_FORMATTED_STRINGS = re.compile(r"""\b(?:r?[ft]|[ft]r)["'][^"']*\{.*""", re.IGNORECASE)
# In any other annotation, a string is the name of a type.
_HOLDS_VALUES = re.compile(r"Literal|Annotated|[({]")
# What stands before the parameters in a definition. In a type, nothing does.
_HEAD = re.compile(r"(?:(?:async def|def|class) \w+ ?(?:\[.*\])?)?")
# In a signature that is too long, a default of more characters than this becomes "...".
_DEFAULT_LENGTH = 16
# No more than this is read of a statement, which can be a megabyte of table.
_READ_AHEAD_BYTES = 4000
# This stands for a string while the code around it is changed. No source holds it.
_HELD = "\0"


class SignatureParts(NamedTuple):
    """The parts of `head(parameters) -> result`. The head and the result may be empty."""

    head: str
    parameters: list[str]
    result: str


def one_line(file: ParsedFile, start_byte: int, end_byte: int) -> str:
    """Return the code between two byte offsets as one short line, without its comments."""
    return shorten(whole_line(file, start_byte, min(end_byte, start_byte + _READ_AHEAD_BYTES)))


def whole_line(file: ParsedFile, start_byte: int, end_byte: int) -> str:
    """Return the code between two byte offsets as one line of any length, without its comments."""
    code = file.between(start_byte, end_byte)
    if "\n" in code or "#" in code:
        # Strings stay, and each comment or line continuation becomes a line break.
        code = _STRING_OR_COMMENT.sub(lambda match: match[1] or "\n", code)
        # A line break just inside a bracket leaves no space, and no trailing comma.
        code = re.sub(r"([(\[{])\s*\n\s*", r"\1", code)
        code = re.sub(r",?\s*\n\s*([)\]}])", r"\1", code)
    return " ".join(code.split())


def exact_line(code: str) -> str:
    """Return an expression without its comments and line breaks. Its strings stay as they are."""
    if "\n" not in code:
        return code
    strings: list[str] = []

    def hold(match: re.Match[str]) -> str:
        if match[1] is None:
            return "\n"
        strings.append(match[1])
        return _HELD

    code = _STRING_OR_COMMENT.sub(hold, code)
    code = re.sub(r"([(\[{])\s*\n\s*", r"\1", code)
    # A last comma stays before a round bracket, where it may make a tuple.
    code = re.sub(r",?\s*\n\s*([\]}])|\s*\n\s*(\))", r"\1\2", code)
    pieces = " ".join(code.split()).split(_HELD)
    return "".join(piece + string for piece, string in zip(pieces, [*strings, ""], strict=True))


def shorten(code: str) -> str:
    """Return one line of code or a type in about CODE_LENGTH characters, with "..." for the rest.

    A signature, which is any text of the form `head(parameters) -> result`, first loses its long
    defaults and then its last parameters. Its head and result stay, even if they then exceed the
    length, unless the result is too long by itself. So a signature that was shortened can be given
    a result, and be shortened again. Other code loses its end.
    """
    return code if len(code) <= CODE_LENGTH else _shortened(code)


def without_string_values(code: str) -> str:
    """Return a short line of code or a type with "..." in each string, but for quoted names of types."""
    if '"' not in code and "'" not in code:
        return code
    signature = split_signature(code)
    if signature is None:
        return _without_strings(code)
    parameters = []
    for parameter in signature.parameters:
        end = start_of_default(parameter)
        parameters.append(
            _annotation_without_values(parameter[:end]) + _without_strings(parameter[end:])
        )
    tail = f" -> {_annotation_without_values(signature.result)}" if signature.result else ""
    return f"{_without_strings(signature.head)}({', '.join(parameters)}){tail}"


def _without_strings(code: str) -> str:
    return _STRING_OR_ITS_START.sub('"..."', _FORMATTED_STRINGS.sub('f"..."', code))


def _annotation_without_values(code: str) -> str:
    return _without_strings(code) if _HOLDS_VALUES.search(code) else code


@lru_cache(maxsize=2**12)
def _shortened(code: str) -> str:
    signature = split_signature(code)
    if signature is None:
        return _cut(code)
    head = _cut(signature.head)
    tail = f" -> {_cut(signature.result)}" if signature.result else ""
    room = CODE_LENGTH - len(f"{head}(){tail}")
    parameters = [_without_long_default(parameter) for parameter in signature.parameters]
    if parameters and len(", ".join(parameters)) > room:
        ends = accumulate(len(f"{parameter}, ") for parameter in parameters)
        fitting = sum(end + len("...") <= room for end in ends)
        parameters = [*parameters[:fitting], "..."]
        # A bare star only announces the parameters after it.
        if parameters[-2:] == ["*", "..."]:
            del parameters[-2]
    return f"{head}({', '.join(parameters)}){tail}"


def _cut(code: str) -> str:
    """Return at most CODE_LENGTH characters of code, which end after a word if they can."""
    if len(code) <= CODE_LENGTH:
        return code
    kept = code[: CODE_LENGTH - len("...")]
    last_space = kept.rfind(" ", CODE_LENGTH // 2)
    return f"{kept[: last_space + 1] or kept}..."


def split_signature(code: str) -> SignatureParts | None:
    """Return the parts of a signature, or None for other code. The result may be missing."""
    opened = None
    for match in _top_level_tokens(code):
        if match[0] == "(":
            opened = match.start()
        elif match[0] == ")" and opened is not None:
            head, rest = code[:opened], code[match.end() :].lstrip()
            if rest.startswith("->") or (not rest and _HEAD.fullmatch(head)):
                parameters = _split_parameters(code[opened + 1 : match.start()])
                return SignatureParts(head, parameters, rest.removeprefix("->").lstrip())
    return None


def _split_parameters(inside: str) -> list[str]:
    commas = [match.start() for match in _top_level_tokens(inside) if match[0] == ","]
    parts = [inside[start + 1 : end].strip() for start, end in pairwise([-1, *commas, len(inside)])]
    return [part for part in parts if part]


def _without_long_default(parameter: str) -> str:
    default = parameter[start_of_default(parameter) :].lstrip()
    if len(default) <= _DEFAULT_LENGTH:
        return parameter
    return f"{parameter.removesuffix(default)}..."


def start_of_default(parameter: str) -> int:
    """Return the offset after a parameter's equals sign, or its length if it has no default."""
    ends = (match.end() for match in _top_level_tokens(parameter) if match[0] == "=")
    return next(ends, len(parameter))


def _top_level_tokens(code: str) -> Iterator[re.Match[str]]:
    """Yield the outermost brackets, and the separators outside all brackets, strings and lambdas."""
    opened: list[str] = []
    for match in _STRUCTURE.finditer(code):
        token = match[0]
        ends_lambda = token == ":" and opened[-1:] == ["lambda"]
        if opened and (token in (")", "]", "}") or ends_lambda):
            opened.pop()
        if not opened:
            yield match
        # The commas between a lambda's own parameters separate nothing.
        if token in ("(", "[", "{", "lambda"):
            opened.append(token)
