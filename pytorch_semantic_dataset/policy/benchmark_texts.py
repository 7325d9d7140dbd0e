"""Choose the texts of a benchmark that would show a copy, and leave out what honest code has too."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ..files.records import read_records
from ..files.records.json_records import parse_json

# A shorter text, such as `return x + y`, is in much code that never saw the benchmark.
LEAST_TOKENS = 12
# What so many problems share is boilerplate, if it is shorter than this or most problems have it.
# A longer text that only some share is a question, in a table with a row for each solution.
_SHARED_TOKENS, _SHARED_PROBLEMS = 64, 3
# Without a call or an assignment, a text that has fewer different words is data and not prose.
_LEAST_WORDS_OF_PROSE = 6

_ID_COLUMNS = ("task_id", "id", "problem_id", "question_id", "name")
# These three are searched for in a string's keys, which are joined like `input_output/inputs`.
_TEST_DATA = re.compile(r"(?:input_output|test|sample|example).*/(?:std)?(?:in|out)(?:puts?)?$")
_STARTER_CODE = re.compile(r"starter|boilerplate|preamble|setup")
_ANSWER = re.compile(r"solution|answer|response|completion|(?:^|/)(?:code|content|output)$")
_PROGRAM = re.compile(r"\b(?:def \w+|print)\(")

# Chinese and Japanese have no spaces, so each of their characters is a token.
WORD_OR_NUMBER = r"\d++\.\d++|[^\W\u3040-\u9fff]++"
_TOKEN = re.compile(
    rf"{WORD_OR_NUMBER}|->|(?:\*\*|//|<<|>>)=?|[-+*/%&|^<>=!:]=|\"{{3}}|'{{3}}|[^\s#]"
)
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d]\w+")
_CONSTANTS = frozenset(["true", "false", "none", "null", "yes", "no", "inf", "nan"])
_RUN_OF_NUMBERS = re.compile(r"\b\d[\d.]*+(?:[)\]]*+[\s,]++[\s(\[]*+-?\d[\d.]*+)++")

_TRIPLE_QUOTED = r'""".*?"""' + r"|'''.*?'''"
_DOCSTRING = re.compile(_TRIPLE_QUOTED, re.DOTALL)
_FENCED = re.compile(r"^```[^\n`]*\n(.*?)^```", re.DOTALL | re.MULTILINE)
_IMPORT = r"^[ \t]*+(?:from[ \t]++[\w.]++[ \t]++)?import[ \t]++(?:\([^()]*+\)|[^\n;#]*+)"
_IMPORTS = re.compile(_IMPORT, re.MULTILINE)
# Other strings are matched only so that a `#` in them starts no comment.
_ASIDE_OR_STRING = re.compile(
    rf"""(?P<aside> \#[^\n]*+ | ^[ \t]*+[rRuU]?(?:{_TRIPLE_QUOTED}) | {_IMPORT} )
    | {_TRIPLE_QUOTED} | "(?:[^"\\\n]++|\\.)*+"? | '(?:[^'\\\n]++|\\.)*+'?""",
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)
# What starter code is made of.
_SKELETON = re.compile(
    r"""\b(?:async\ )?def\ \w++\s*+\( [\s\S]{0,1000}? \)\s*+(?:->[^:\n]*+)?:
    | \bclass\ \w++(?:\([^()\n]*+\))?: | ^[ \t]*+@.*
    | \bself\.\w++\ ?=\ ?\w++[ \t\r]*+$ | \breturn(?:\ (?:None|False|True|0|-1))?[ \t\r]*+$
    | \bpass\b | \braise\ NotImplementedError.* | \bif\ __name__\ ?==.{0,12}: | \bmain\(\)
    | :r?type\b.*""",
    re.VERBOSE | re.MULTILINE,
)


def benchmark_texts(path: str) -> tuple[dict[str, str], int]:
    """Read a benchmark, and return its texts that are neither short, nor data, nor boilerplate.

    Returns:
        Each text, with the name and the column of the first record that has it; and how many records
        have nothing to look for.

    Raises:
        SourceError: It cannot be read whole.
    """
    labels: dict[str, str] = {}
    problems_with: dict[str, set[object]] = defaultdict(set)
    problems, answers, without_text = set(), set(), 0
    for where, fields in read_records(path, strict=True):
        assert fields is not None
        name = next((fields[key] for key in _ID_COLUMNS if fields.get(key) is not None), None)
        texts = list(_texts_of(fields))
        without_text += not texts
        # Several records may be one problem: with one name, or as copies of each other.
        problem = hash(tuple(texts)) if name is None else str(name)
        problems.add(problem)
        for column, text, is_answer in texts:
            labels.setdefault(text, f"{where if name is None else name}, {column}")
            if is_answer:
                answers.add(text)
            problems_with[text].add(problem)
    for text, sharers in problems_with.items():
        if len(sharers) < _SHARED_PROBLEMS or text in answers:
            continue
        if (
            2 * len(sharers) > len(problems)
            or _token_count(_IMPORTS.sub("", text)) < _SHARED_TOKENS
        ):
            del labels[text]
    return labels, without_text


def bare_code(text: str) -> str:
    """Return code without its comments, docstrings and imports. All else stays on its line."""
    return _ASIDE_OR_STRING.sub(
        lambda match: "\n" * match[0].count("\n") if match["aside"] else match[0], text
    )


def _texts_of(fields: dict[str, Any]) -> Iterator[tuple[str, str, bool]]:
    """Yield a record's distinctive texts, each after its column and before whether it is an answer."""
    for column, value in fields.items():
        for keys, string in _strings_in(value, column.lower()):
            if _TEST_DATA.search(keys) and not _PROGRAM.search(string):
                continue
            is_answer = bool(_ANSWER.search(keys))
            wholes = [] if _STARTER_CODE.search(keys) else [string]
            wholes += _FENCED.findall(string) if is_answer else []
            parts = {form: is_answer for whole in wholes for form in (whole, bare_code(whole))}
            parts |= {quoted[3:-3]: False for quoted in _DOCSTRING.findall(string)}
            yield from ((column, part, parts[part]) for part in parts if _is_distinctive(part))


def _strings_in(value: object, column: str) -> Iterator[tuple[str, str]]:
    """Yield the keys and the text of each string in a value, also where that is written as JSON."""
    waiting = [(column, value)]
    while waiting:
        keys, value = waiting.pop()
        if isinstance(value, dict):
            waiting += [(f"{keys}/{key}".lower(), item) for key, item in reversed(value.items())]
        elif isinstance(value, list):
            waiting += [(keys, item) for item in reversed(value)]
        elif isinstance(value, bytes):
            waiting.append((keys, value.decode(errors="replace")))
        elif isinstance(value, str) and len(value) >= LEAST_TOKENS:
            try:
                waiting.append((keys, parse_json(value)))
            except (ValueError, RecursionError):
                yield keys, value


def _is_distinctive(text: str) -> bool:
    """Return whether a text has enough of its own that code which holds it has probably copied it."""
    own = _IMPORTS.sub("", text)
    if not re.search(r"\w", _SKELETON.sub("", bare_code(text))):
        # Of signatures without bodies, only what their comments and docstrings say counts.
        own = _SKELETON.sub("", own)
    words = set(_WORD.findall(own.lower())) - _CONSTANTS
    least_words = 2 if re.search(r"[(\[=]", own) else _LEAST_WORDS_OF_PROSE
    return len(words) >= least_words and _token_count(own) >= LEAST_TOKENS


def _token_count(text: str) -> int:
    """Count names, numbers, operators and the words of strings. A run of numbers counts once."""
    return len(_TOKEN.findall(_RUN_OF_NUMBERS.sub("0", text)))
