"""Bytes to text by Python's own rules."""

import io
import tokenize


class UndecodableError(ValueError):
    """The bytes are not Python source text."""


def decode_source(data: bytes) -> str:
    """Honour a BOM or coding line, and make every line end a line feed."""
    if b"\0" in data:
        raise UndecodableError("it holds null bytes, so it is not text")
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        text = data.decode(encoding)
        text.encode()  # escape codecs can yield lone surrogates, which no tokenizer takes
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UndecodableError(f"line {line} is not valid {error.encoding}") from error
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise UndecodableError(f"its encoding cannot be used ({error})") from error
    return normalise_line_ends(text)


def normalise_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
