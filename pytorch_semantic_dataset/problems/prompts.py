"""Turn a raw record into a prompt and its solutions."""

import re
from collections import Counter
from typing import Any, NamedTuple

from ..errors import DataError
from ..files.records.json_records import parse_json
from ..progress import logger

COLUMNS = ("question", "solutions", "starter_code", "input_output")
PROMPT_END = "\nANSWER:\n"
_FUNCTION_NAME = re.compile(r"""[{,]\s*(["'])fn_name\1\s*:\s*\[?\s*\1(?!\1)""")


class Problem(NamedTuple):
    """A prompt, which ends with `PROMPT_END`, and the solutions that can be trained on."""

    prompt: str
    solutions: list[str]


def to_problem(where: str, fields: dict[str, Any], notes: Counter[str]) -> Problem:
    """Return a record's prompt and its usable solutions. Count what is left out in `notes`, by reason."""
    question = _text_field(where, fields, "question")
    starter_code = _text_field(where, fields, "starter_code")
    if starter_code or _tests_name_a_function(fields["input_output"]):
        format_line = "\nUse Call-Based format"
    else:
        format_line = "\nUse Standard Input format"
    prompt = f"\nQUESTION:\n{question}{starter_code}{format_line}{PROMPT_END}"

    solutions = []
    for solution in _listed_solutions(where, fields["solutions"], notes):
        if not question:
            notes["dropped: no question"] += 1
        elif not isinstance(solution, str) or not solution:
            notes["dropped: empty solution"] += 1
        elif not (_is_valid_unicode(prompt) and _is_valid_unicode(solution)):
            notes["dropped: not valid Unicode"] += 1
        else:
            solutions.append(solution)
    return Problem(prompt, solutions)


def _text_field(where: str, fields: dict[str, Any], name: str) -> str:
    """Return a field that must be text, with "" for a null."""
    value = fields[name]
    if not isinstance(value, str | None):
        raise DataError(f"{where}: {name} must be text.")
    return value or ""


def _listed_solutions(where: str, solutions: object, notes: Counter[str]) -> list[Any]:
    """Return the solutions of a field that holds a list, or that list's JSON text."""
    if isinstance(solutions, str):
        try:
            solutions = parse_json(solutions) if solutions.strip() else None
        except (ValueError, RecursionError):
            logger.warning("%s: solutions is not JSON, so the problem gives no row.", where)
            notes["problems whose solutions is not JSON"] += 1
            solutions = None
    if not solutions:
        notes["problems without solutions"] += 1
        return []
    if not isinstance(solutions, list):
        raise DataError(f"{where}: solutions must be a list, or a JSON list as text.")
    return solutions


def _tests_name_a_function(tests: object) -> bool:
    """Return whether a problem's tests call a function, as opposed to feeding standard input."""
    if isinstance(tests, str):
        # Only this key is needed, so megabytes of tests are not parsed, and need not be valid JSON.
        return "fn_name" in tests and bool(_FUNCTION_NAME.search(tests))
    return isinstance(tests, dict) and bool(tests.get("fn_name"))


def _is_valid_unicode(text: str) -> bool:
    """Return whether the text is free of lone surrogates, which JSON allows and tokenizers refuse."""
    return text.isascii() or text.encode(errors="ignore").decode() == text
