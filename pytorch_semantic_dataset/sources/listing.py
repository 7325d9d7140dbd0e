"""A file that lists sources, one a line."""

import codecs
import os
import re
from pathlib import Path

from ..errors import OptionError
from .decode import normalise_line_ends

# As in a requirements file, a "#" inside a word is part of it.
_COMMENT = re.compile(r"(?:^|\s)#.*")


def read_source_list(file: object) -> list[str]:
    """Relative paths start from the file's own folder, so a list can move with its code."""
    if not isinstance(file, str | os.PathLike):
        raise OptionError(f"sources must name a file, not {file!r}. Give a list as `source`.")
    path = Path(file).expanduser().absolute()
    lines = (_COMMENT.sub("", line).strip() for line in _read_text(path).split("\n"))
    sources = [
        line if line.startswith(("pip:", "git+")) else str(path.parent / os.path.expanduser(line))
        for line in lines
        if line
    ]
    if not sources:
        raise OptionError(f"{path} lists no source. Write one on each line.")
    return sources


def _read_text(path: Path) -> str:
    try:
        data = path.read_bytes()
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if is_wide else "utf-8-sig")
        if "\0" in text:
            raise ValueError("it holds null bytes")
    except OSError as error:
        raise OptionError(f"Cannot read the list of sources {path}: {error.strerror}.") from error
    except ValueError as error:
        raise OptionError(
            f"{path} is not a list of sources ({error}). Save it as UTF-8."
        ) from error
    return normalise_line_ends(text)
