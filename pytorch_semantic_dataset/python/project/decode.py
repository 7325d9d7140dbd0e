"""Turn the bytes of a file into text: a Python file by Python's own rules."""

import io
import json
import tokenize


class UndecodableError(ValueError):
    """The bytes are not Python source text."""


def decode_source(data: bytes, encoding: str | None = None) -> str:
    """Return a file's text, honouring a BOM or coding line, with a line feed for every line end.

    An `encoding` that is given outranks the file's own.

    Raises:
        UndecodableError: The bytes are not text in their encoding. The message says why.
    """
    if b"\0" in data:
        raise UndecodableError("it holds null bytes, so it is not text")
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        text = data.decode(encoding or tokenize.detect_encoding(io.BytesIO(data).readline)[0])
        # This fails on lone surrogates, which escape codecs can yield and no tokenizer takes.
        text.encode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UndecodableError(f"line {line} is not valid {error.encoding}") from error
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise UndecodableError(f"its encoding cannot be used ({error})") from error
    return normalise_line_ends(text)


def decode_project_file(data: bytes) -> str:
    """Return the text of a file in UTF-8, 16 or 32, without its BOM and with line feeds.

    A byte that does not fit becomes U+FFFD, which is harmless in a comment and an error elsewhere.
    """
    return normalise_line_ends(data.decode(json.detect_encoding(data), errors="replace"))


def normalise_line_ends(text: str) -> str:
    """Return the text with a line feed for every line end."""
    return text.replace("\r\n", "\n").replace("\r", "\n")
