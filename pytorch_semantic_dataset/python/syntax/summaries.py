"""Sum up a docstring in its first sentence, whatever its style and whatever stands before that."""

import re
from collections.abc import Callable, Iterator
from itertools import dropwhile, pairwise

from .markup import plain_text
from .portable import clean_docstring

SUMMARY_LENGTH = 240

# No more than this is read of a docstring, which can be a megabyte of table.
_READ_AHEAD = 4000
_SECTION_NAMES = (
    r"(?:(?:keyword |other )?(?:args?|arguments|param(?:eter)?s)|attributes|examples?(?: usage)?"
    r"|inputs?|methods|notes?|outputs?|raises|references|returns?|see also|shape|usage|warnings?|yields?)"
)
# The start of the details, in the style of Google, Sphinx, epydoc or Hugging Face.
_SECTION = re.compile(
    rf"{_SECTION_NAMES} ?::?$|(?:args|arguments|parameters):|:[a-z]+(?: [^:`]+)?:(?!`|\w+:`)"
    r"|@(?:param|return|type|rtype|raise)|\w+ \((?:`.*|\w+, \*optional.*)\):$",
    re.IGNORECASE,
)
_SECTION_TITLE = re.compile(rf"{_SECTION_NAMES}:?", re.IGNORECASE)
_RULE = re.compile(r"([-=~^*#+_\"'`.])\1+(?: +\1+)*")
_MARKDOWN_TITLE = re.compile(r"#+ ")
_LIST_ITEM = re.compile(r"(?:[-*+]|\d+[.)]) ")
# The start of a paragraph that describes nothing: a directive, an example, a reminder or a notice.
_ASIDE = re.compile(
    r"\.\. |>>>|\$\$|<Tip|!!! |Overloaded function\.|(?:TODO|FIXME|XXX)\b|@generated"
    r"|(?i:copyright\b ?[:(©\d]|\(c\) |licensed under|(?:authors?|licen[cs]e) ?:|SPDX-)"
)
_CALL = re.compile(r"(?:\d+\. )?(?:async |def |class )*(?:\w+(?:, \w+)* = )?[\w.]+\(")
_DEFINITION = re.compile(r"(?:class|def) \w+[(:]")
_AFTER_SIGNATURE = re.compile(
    r"(?:[\s\\]*(?:-+>|<==>|=>)(?P<result>.*?)(?:(?:\.  | -- )(?P<remark>.*))?| --? (?P<prose>.*)|:? *)$",
    re.MULTILINE,
)
# A line that begins like this begins a sentence, even if the one before it lacks a full stop.
_NEW_SENTENCE = re.compile(
    r"(?:The|This|These|That|It|If|When|For|We|You|They|There|Note|NOTE|NB|See|Use[ds]?|Returns?)\b[ :,]"
)
_UNFINISHED = re.compile(
    r"(?:^\w+|\b(?:are|as|by|following|for|from|includes?|is|of|provides|to|with)):?$"
)
# These tell of one way to use a name, or of `typing`'s history. What follows them is a detail.
_SAYS_NOTHING = re.compile(
    r"Typical us(?:e|age)\b|(?:With a single \w+|Without|If called without an) arguments?,"
    r"|Deprecated alias to collections\.abc"
)
_SENTENCE_END = re.compile(r"[()\[\]]|(?<!\.\.)[.!?][\"']?(?= )")
_ABBREVIATION = re.compile(
    r"(?:\b(?:[a-z]\.)+[a-z]|\b(?:al|approx|cf|eg|eq|fig|ie|incl|resp|sec|viz|vs|wrt))\.$",
    re.IGNORECASE,
)


def summarise(docstring: str) -> str | None:
    """Return the first sentence of a docstring as plain text, or None if it has no prose.

    Signatures, directives, examples and notices before it are passed over. A sentence of more than
    SUMMARY_LENGTH characters is cut after a word, and ends in "...".
    """
    for paragraph in _paragraphs(_lines(docstring[:_READ_AHEAD]), _leading_sentences):
        sentence = _first_sentence(plain_text(paragraph)).rstrip(":,; ")
        if _SAYS_NOTHING.match(sentence):
            return None
        if any(map(str.isalnum, sentence)):
            return _cut(sentence)
    return None


def first_paragraph(docstring: str) -> str | None:
    """Return the first paragraph of prose on one line, with its markup, or None if there is none.

    What `summarise` passes over is passed over here too.
    """
    for paragraph in _paragraphs(_lines(docstring), _paragraph_lines):
        if any(map(str.isalnum, paragraph)):
            return " ".join(paragraph.split())
    return None


def _lines(docstring: str) -> list[str]:
    # Escapes in a docstring can spell lone surrogates, which cannot be stored.
    text = docstring.encode(errors="replace").decode()
    # Click marks a paragraph that is not to be wrapped with a backspace.
    return clean_docstring(text.replace("\b", "")).split("\n")


def _paragraphs(lines: list[str], take: Callable[[list[str]], list[str]]) -> Iterator[str]:
    """Yield the paragraphs that could sum up a docstring, the best first.

    `take` is given the lines from a paragraph's start on, and returns those to keep.
    """
    index = 0
    while index < len(lines):
        line = lines[index].strip()
        is_underlined = index + 1 < len(lines) and _RULE.fullmatch(lines[index + 1].strip())
        if line.startswith("```"):
            index = _after_fence(lines, index)
        elif not line or _RULE.fullmatch(line):
            index += 1
        elif is_underlined and _SECTION_TITLE.fullmatch(line):
            break
        elif _SECTION.match(line):
            # Where the details are not indented, nothing shows where they end.
            if index + 1 == len(lines) or _indent(lines[index + 1]) <= _indent(lines[index]):
                break
            index = _after_aside(lines, index)
        elif _ASIDE.match(line):
            index = _after_aside(lines, index)
        elif signature := _signature(lines, index):
            index, rest = signature
            if prose := _prose_after_signature(rest, "".join(lines[index : index + 1])):
                yield " ".join(take([prose, *lines[index:]]))
        elif is_underlined or _MARKDOWN_TITLE.match(line):
            title = line.lstrip("# ")
            # A title of one word is only a name.
            if " " in title:
                yield title
            index += 1
        else:
            yield " ".join(take(lines[index:]))
            index += 1


def _leading_sentences(lines: list[str]) -> list[str]:
    """Return a paragraph's lines up to one that plainly begins a new sentence."""
    kept = _paragraph_lines(lines)
    for index, (earlier, line) in enumerate(pairwise(kept), 1):
        if _NEW_SENTENCE.match(line) and not earlier.endswith((",", ":")):
            return kept[:index]
    return kept + _listed_after(kept, lines[len(kept) :])


def _listed_after(lead: list[str], lines: list[str]) -> list[str]:
    """Return the items of a list that completes a sentence like "Provides" or "Made from:"."""
    if not _UNFINISHED.search(" ".join(lead)):
        return []
    items: list[str] = []
    for line in dropwhile(lambda line: not line, map(str.strip, lines)):
        if item := _LIST_ITEM.match(line):
            items.append(line[item.end() :])
        elif line and items:
            items[-1] += f" {line}"
        else:
            break
    return ["; ".join(item.rstrip(".,;") for item in items)] if items else []


def _paragraph_lines(lines: list[str]) -> list[str]:
    """Return the first line, with the lines after it that belong to its paragraph."""
    first = lines[0].strip()
    kept = [first[item.end() :] if (item := _LIST_ITEM.match(first)) else first]
    for line in map(str.strip, lines[1:]):
        starts_a_block = any(start.match(line) for start in (_SECTION, _ASIDE, _LIST_ITEM))
        is_title = _SECTION_TITLE.fullmatch(line) and line[0].isupper()
        is_rule_or_fence = _RULE.fullmatch(line) or line.startswith("```")
        if not line or starts_a_block or is_title or is_rule_or_fence:
            break
        if kept[-1].endswith(":") and _DEFINITION.match(line):
            break
        kept.append(line)
    return kept


def _signature(lines: list[str], index: int) -> tuple[int, re.Match[str]] | None:
    """If a signature begins on a line, return the line after it and what follows its brackets."""
    if not _CALL.match(lines[index].lstrip()):
        return None
    text = "\n".join(lines[index:])
    depth = 0
    for bracket in re.finditer(r"[()]", text):
        depth += 1 if bracket[0] == "(" else -1
        if depth == 0:
            break
    rest = _AFTER_SIGNATURE.match(text, bracket.end()) if depth == 0 else None
    if rest is None:
        return None
    end = index + text.count("\n", 0, rest.end()) + 1
    # The result may go on in indented lines.
    while rest["result"] and end < len(lines) and _indent(lines[end]) > _indent(lines[index]):
        end += 1
    return end, rest


def _prose_after_signature(rest: re.Match[str], next_line: str) -> str | None:
    """Return the start of a description on the last line of a signature, if it has one."""
    result = rest["result"] or ""
    if not re.search(r"[a-z]{2} [a-z]+ \w| if ", result):
        return rest["prose"] or rest["remark"]
    # As in `pop(k) -> v, remove the key`.
    if remark := re.fullmatch(r" *(?:\w+|\([\w, ]+\)), ([a-z]+ .*)", result):
        return remark[1]
    # A result like that of `dict() -> new empty dictionary` tells of only one way to call it.
    goes_on = next_line[:1].islower() and not _CALL.match(next_line)
    return result.strip() if goes_on else None


def _after_aside(lines: list[str], index: int) -> int:
    """Return the line after a paragraph, and after the indented block that belongs to it."""
    end = index + 1
    is_directive = lines[index].lstrip().startswith(".. ")
    while not is_directive and end < len(lines) and lines[end].strip():
        end += 1
    indent = _indent(lines[index])
    while end < len(lines) and (not lines[end].strip() or _indent(lines[end]) > indent):
        end += 1
    return end


def _after_fence(lines: list[str], index: int) -> int:
    """Return the line after a Markdown block of code."""
    closing = (end for end in range(index + 1, len(lines)) if "```" in lines[end])
    return next(closing, len(lines)) + 1


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip()) if line.strip() else 0


def _first_sentence(text: str) -> str:
    depth = 0
    for match in _SENTENCE_END.finditer(text):
        if match[0] in "([":
            depth += 1
        elif match[0] in ")]":
            depth = max(depth - 1, 0)
        elif depth == 0 and _ends_sentence(text[: match.end()], text[match.end() + 1 :]):
            return text[: match.end()]
    return text


def _ends_sentence(before: str, after: str) -> bool:
    """Return whether the stop that ends `before` is a sentence's, and not an abbreviation's."""
    last_word = before.rpartition(" ")[2]
    if _ABBREVIATION.search(last_word):
        return False
    # A capital letter is somebody's initial, or a variable at the end of the sentence.
    if re.fullmatch(r"[A-Z]\.", last_word):
        return not re.match(r"[A-Z]\. ", after) and not re.search(r"\b(?:by|[A-Z]\.) \w\.$", before)
    is_doubtful = last_word == "etc." or not last_word.endswith(".") or len(last_word) == 1
    return after[:1].isupper() or not is_doubtful


def _cut(sentence: str) -> str:
    if len(sentence) <= SUMMARY_LENGTH:
        return sentence
    kept = sentence[: SUMMARY_LENGTH - len("...") + 1]
    return (kept.rpartition(" ")[0].rstrip(".,;:") or kept[:-1]) + "..."
