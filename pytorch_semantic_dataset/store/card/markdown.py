"""Put text that comes from users' files into a card, where it must stay text."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

from ...progress import escape_controls


def front_matter(metadata: dict[str, Any]) -> str:
    """Return the YAML that opens a card, with its fences."""
    return f"---\n{yaml.safe_dump(metadata, sort_keys=False)}---"


def code_block(text: str, language: str = "") -> str:
    """Return the text as a Markdown code block, with a fence that nothing in the text can end."""
    longest_backticks = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_backticks + 1)
    return f"{fence}{language}\n{escape_controls(text.strip())}\n{fence}"


def as_list(value: Any) -> list[Any]:
    """Return the values of an option or a YAML key, which may be given as one value or as several."""
    return list(value) if isinstance(value, list | tuple) else [value]


def code_span(text: str | None) -> str:
    """Return the text as a one-line code span, without the characters that could end it or its cell."""
    plain = " ".join(escape_controls(text or "").split()).replace("`", "'").replace("|", "/")
    return f"`{plain}`" if plain else ""


def table(headings: list[str], rows: Iterable[Iterable[str]]) -> str:
    """Return a table whose cells are Markdown already."""
    lines = [f"| {' | '.join(cells)} |" for cells in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:]])
