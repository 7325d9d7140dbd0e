"""`baseline`: a simple rule for each task, to set a model's score beside."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

import bm25s
import numpy as np
from numpy.typing import NDArray

from ..python.syntax.parsed_file import ParsedFile
from ..python.target import BUILTINS
from .columns import Rows, column, optional_column, task_of
from .places import FILL
from .scoring import Prediction

_RESULTS_OF_A_SEARCH = 100
_RECEIVER = re.compile(r"\w*\.\Z")
_LONGEST_RECEIVER = 80
_TYPES_OF_VALUES = {
    r"(?:True|False)\b": "bool", r"-?\d+[.e]": "float", r"-?\d": "int", r"f?['\"]": "str",
    r"\[": "list", r"\{": "dict", r"\(": "tuple",
}  # fmt: skip
# An acronym, a capitalised or lower-case word, a number, or a run of the letters of another script.
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[0-9]+|[^\W\x00-\x7f]+")
_STOP_WORDS = frozenset(bm25s.stopwords.STOPWORDS_EN)


def baseline(rows: Rows) -> list[Prediction]:
    """Predict each row of a task by a simple rule, without a model. docs/tasks.md gives the rules.

    Args:
        rows: Rows of one task, as `task` gives them or as a list of dicts.

    Returns:
        A prediction for each row, as `score` takes them.

    Raises:
        DataError: The rows are none or of several tasks, or lack a column.

    Example:
        >>> rows = psd.task("store", "types").select([1, 2])
        >>> psd.baseline(rows)
        ['float', 'str']
    """
    name = task_of(rows)
    if name == "search":
        return _by_keywords(rows)
    rule, names = _RULES[name]
    return [rule(*values) for values in zip(*(column(rows, one) for one in names), strict=True)]


def _repeat_line(prompt: str, candidates: list[str]) -> str:
    """Copy what last followed the same receiver, or else take the first public candidate."""
    receiver = _RECEIVER.findall(prompt[-_LONGEST_RECEIVER:])[0]
    earlier = re.findall(rf"{re.escape(receiver)}(?<!\w{re.escape(receiver)})(?=(\w.*))", prompt)
    if earlier:
        return str(earlier[-1])
    return next((name for name in candidates if not name.startswith("_")), "")


def _type_of_value(prompt: str) -> str:
    """Take the type of the default, or of the first literal that is returned. Failing that, `str`."""
    before, _, after = prompt.partition(FILL)
    if before.endswith("-> "):
        returned = re.search(r"\breturn (.*)", after)
        if returned is None:
            return "None"
        value = returned[1]
    else:
        value = after.removeprefix(" = ") if after.startswith(" = ") else ""
    return next((name for start, name in _TYPES_OF_VALUES.items() if re.match(start, value)), "str")


def _unbound_names(prompt: str) -> str:
    """Take the lower-case names that the body reads, but neither binds nor calls, for its parameters."""
    head, _, body = prompt.partition(FILL)
    code = f"{head}(){body}"
    identifiers = [one for one in ParsedFile(code).identifiers() if one.start > len(head)]
    others = BUILTINS | {
        one.name for one in identifiers if one.role == "binding" or code.startswith("(", one.end)
    }
    names = dict.fromkeys(
        one.name
        for one in identifiers
        if one.role == "name" and one.name.islower() and one.name not in others
    )
    return f"({', '.join(sorted(names, key=lambda name: name not in ('self', 'cls')))})"


def _nearest_first(file_path: str, candidates: list[str]) -> list[str]:
    """Order the candidates by how much of their path they share with the row's file."""
    own = f"{file_path}:"
    return sorted(candidates, key=lambda place: -len(posixpath.commonprefix([own, place])))


def _name_in_words(name: str) -> str:
    return f"{' '.join(_split_words(name)).capitalize()}."


def _by_keywords(rows: Rows) -> list[Prediction]:
    """Rank the code that the rows of its own source hold for each row's prompt, with BM25."""
    sources, paths, lines, prompts, codes = (
        column(rows, name) for name in ("source", "file_path", "line", "prompt", "code")
    )
    pools: dict[str, dict[str, str]] = defaultdict(dict)
    distractors = optional_column(rows, "distractors", [])
    for source, path, line, code, others in zip(
        sources, paths, lines, codes, distractors, strict=True
    ):
        pools[source] |= {other["target"]: other["code"] for other in others}
        pools[source][f"{path}:{line}"] = code
    # In the order of their places, so that a tie does not favour a row's own code.
    places = {source: sorted(pool) for source, pool in pools.items()}
    indexes = {
        source: KeywordIndex(map(pools[source].__getitem__, places[source])) for source in pools
    }
    rankings: list[Prediction] = []
    for source, prompt in zip(sources, prompts, strict=True):
        best_first = np.argsort(-indexes[source].scores(prompt), kind="stable")
        rankings.append([places[source][found] for found in best_first[:_RESULTS_OF_A_SEARCH]])
    return rankings


class KeywordIndex:
    """Scores one or more texts for a query with BM25, over the words that their names are made of."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._bm25 = bm25s.BM25()
        # The library divides by the mean length, so no text may be without a term.
        self._bm25.index([_terms(text) or ["-"] for text in texts], show_progress=False)

    def scores(self, query: str) -> NDArray[np.float32]:
        """Return each text's score, which is 0 if it has none of the query's words."""
        ids = self._bm25.get_tokens_ids(_terms(query))
        scores: NDArray[np.float32] = self._bm25.get_scores_from_ids(ids)
        return scores


def _terms(text: str) -> list[str]:
    return [word for word in _split_words(text) if word not in _STOP_WORDS]


def _split_words(text: str) -> list[str]:
    """Return the words of code or prose in lower case. `parseHTTP_header` has three."""
    return [word.lower() for word in _WORD.findall(text)]


# Each rule, with the columns that it is given.
_RULES: dict[str, tuple[Callable[..., Prediction], tuple[str, ...]]] = {
    "completion": (_repeat_line, ("prompt", "candidates")),
    "types": (_type_of_value, ("prompt",)),
    "signatures": (_unbound_names, ("prompt",)),
    "definitions": (_nearest_first, ("file_path", "candidates")),
    "summaries": (_name_in_words, ("name",)),
}
