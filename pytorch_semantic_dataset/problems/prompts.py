"""A raw record as a prompt and its solutions."""

from collections import Counter
from typing import Any, NamedTuple

from ..errors import DataError
from ..progress import logger
from .records import Record, parse_json

PROMPT_END = "\nANSWER:\n"


class Problem(NamedTuple):
    prompt: str
    solutions: list[str]


def to_problem(record: Record, notes: Counter[str]) -> Problem:
    """Whatever is left out is counted in `notes`, by reason."""
    fields = record.fields
    for name in ("question", "starter_code"):
        if not isinstance(fields[name], str | None):
            raise DataError(f"{record.where}: {name} must be text.")
    question, starter_code = fields["question"] or "", fields["starter_code"] or ""
    is_call_based = starter_code or _names_a_function(record, notes)
    format_line = "\nUse Call-Based format" if is_call_based else "\nUse Standard Input format"
    prompt = f"\nQUESTION:\n{question}{starter_code}{format_line}{PROMPT_END}"

    solutions = []
    for solution in _solutions(record, notes):
        if not question:
            notes["dropped: no question"] += 1
        elif not isinstance(solution, str) or not solution:
            notes["dropped: empty solution"] += 1
        elif not (_is_unicode(prompt) and _is_unicode(solution)):
            notes["dropped: not valid Unicode"] += 1
        else:
            solutions.append(solution)
    return Problem(prompt, solutions)


def _solutions(record: Record, notes: Counter[str]) -> list[Any]:
    solutions = _unpack(record, "solutions", notes)
    if solutions and not isinstance(solutions, list):
        raise DataError(f"{record.where}: solutions must be a list, or a JSON list as text.")
    if not solutions:
        notes["problems without solutions"] += 1
    return solutions or []


def _names_a_function(record: Record, notes: Counter[str]) -> bool:
    tests = record.fields["input_output"]
    if isinstance(tests, str) and "fn_name" not in tests:  # spares parsing megabytes of tests
        return False
    tests = _unpack(record, "input_output", notes)
    return isinstance(tests, dict) and bool(tests.get("fn_name"))


def _unpack(record: Record, name: str, notes: Counter[str]) -> Any:
    value = record.fields[name]
    if not isinstance(value, str):
        return value
    try:
        return parse_json(value) if value.strip() else None
    except (ValueError, RecursionError):
        logger.warning("%s: %s is not JSON, so it counts as empty.", record.where, name)
        notes[f"problems whose {name} is not JSON"] += 1
        return None


def _is_unicode(text: str) -> bool:
    return text.isascii() or text.encode(errors="ignore").decode() == text
