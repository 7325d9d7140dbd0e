"""Ask an analyzer about the keywords of class patterns, such as the `x` in `case Dot(x=0)`.

Analyzers take such a keyword for a variable, or for a parameter. It is an attribute of an instance,
so it is asked about as `Dot().x`, on a line that is added to the end of the text.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from ..syntax.parsed_file import Identifier, ParsedFile
from ..syntax.tree import Position, pattern_parts

_MAY_HAVE_PATTERNS = re.compile(r"\n[ \t]+case\b")


class KeywordProbes(NamedTuple):
    """A text with the added lines, and the identifier there for each keyword's position."""

    text: str
    stand_ins: dict[Position, Identifier]


def keyword_probes(parsed: ParsedFile) -> KeywordProbes:
    """Return the probes for all keywords of a file's class patterns."""
    text, line = parsed.text, len(parsed.lines)
    probes: dict[tuple[str, str], Identifier] = {}
    stand_ins = {}
    for position, class_name, name in sorted(_keywords(parsed)):
        if (class_name, name) not in probes:
            receiver = f"{class_name}()."
            text += f"\n{receiver}{name}"
            line += 1
            start = len(text) - len(name)
            probes[class_name, name] = Identifier(
                name, start, line, len(receiver), role="member", scope=line, owner=None
            )
        stand_ins[position] = probes[class_name, name]
    return KeywordProbes(f"{text}\n", stand_ins)


def _keywords(parsed: ParsedFile) -> Iterator[tuple[Position, str, str]]:
    """Yield the position, the dotted name of the class and the name of each keyword."""
    if not _MAY_HAVE_PATTERNS.search(parsed.text):
        return
    cases = [statement for statement in parsed.statements() if statement.type == "case_clause"]
    patterns = [part for case in cases for part in pattern_parts(case)]
    for pattern in (part for part in patterns if part.type == "class_pattern"):
        class_name, *arguments = pattern.named_children
        for argument in arguments:
            # In `x=0 as y`, the keyword lies further in.
            while argument.type in ("case_pattern", "as_pattern", "union_pattern"):
                argument = argument.children[0]
            if argument.type == "keyword_pattern":
                name = argument.children[0]
                dotted_name = "".join(map(parsed.source, class_name.children))
                yield parsed.position(name), dotted_name, parsed.source(name)
