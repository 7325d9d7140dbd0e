"""Score the analyzers against the interpreter.

This imports the installed torch 2.13.0, and asks the running objects where they were defined.
The questions are imported names, and dotted attributes of module-level names, in seeded files.
"""

import argparse
import ast
import builtins
import importlib
import inspect
import random
import sys
import warnings
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from measure import show

from pytorch_semantic_dataset.analysis.pool import WorkerPool
from pytorch_semantic_dataset.options import PYTORCH, Options
from pytorch_semantic_dataset.pipeline.per_file import open_runner
from pytorch_semantic_dataset.python.resolve.annotate import AnnotateTask
from pytorch_semantic_dataset.python.syntax.parsed_file import ParsedFile
from pytorch_semantic_dataset.sources.tree import open_source
from pytorch_semantic_dataset.symbols.symbol import FileAnalysis

# Test helpers and examples do work when they are imported.
UNSAFE_TO_IMPORT = ("/testing/", "example", "__main__", "/benchmark", "/bin/", "/viz/")
MAX_FILE_BYTES = 20_000

# Each class and the code of its body, by the class's id.
class_bodies = {}


class Answer(NamedTuple):
    """The file that really defines a name, and the lines in it that count as right."""

    path: str
    lines: set[int]


def record_classes():
    """From now on, note the code that makes each class, since `__module__` is often overwritten."""
    build_class = builtins.__build_class__

    def recording(body, *arguments, **keywords):
        made = build_class(body, *arguments, **keywords)
        class_bodies[id(made)] = (made, body.__code__)
        return made

    builtins.__build_class__ = recording


def true_home(value, site):
    """Return the path and qualified name of a value's definition, if torch's Python code holds it.

    The name is None for a module.
    """
    if inspect.ismodule(value):
        file, name = vars(value).get("__file__"), None
    else:
        value = getattr(value, "__func__", value) if inspect.ismethod(value) else value
        if id(value) in class_bodies:
            code = class_bodies[id(value)][1]
        elif inspect.isfunction(value) and inspect.isfunction(inspect.unwrap(value)):
            code = inspect.unwrap(value).__code__
        else:
            return None
        # What a factory makes has no one definition.
        if "<locals>" in code.co_qualname:
            return None
        file, name = code.co_filename, code.co_qualname
    if not str(file).endswith(".py") or not Path(file).is_relative_to(site / "torch"):
        return None
    return Path(file).relative_to(site).as_posix(), name


def questions(module, text):
    """Yield the line, column and run-time value of imported names and dotted attributes."""
    tree = ast.parse(text)
    nodes = list(ast.walk(tree))
    rebound = {n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Load)}
    rebound |= {n.arg for n in nodes if isinstance(n, ast.arg)}

    def evaluate(node):
        if isinstance(node, ast.Attribute):
            return getattr(evaluate(node.value), node.attr)
        if node.id in rebound:
            raise LookupError
        return vars(module)[node.id]

    for node in nodes:
        with suppress(Exception):
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Load):
                yield node.end_lineno, node.end_col_offset - len(node.attr), evaluate(node)
            elif isinstance(node, ast.ImportFrom) and node in tree.body:
                for alias in node.names:
                    yield alias.lineno, alias.col_offset, vars(module)[alias.asname or alias.name]


def right_lines(text, qualified_name):
    """Return the lines of the `def` or `class` statements of this name, overloads included."""
    found, pending = set(), [(ast.parse(text), "")]
    while pending:
        node, prefix = pending.pop()
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            if prefix + node.name == qualified_name:
                found.add(node.lineno)
            prefix += f"{node.name}."
        pending += [
            (child, prefix)
            for child in ast.iter_child_nodes(node)
            if not isinstance(child, ast.expr)
        ]
    return found


def answer_key(layout, paths, size):
    """Return at least `size` answers, by the path, line and column of their questions."""
    record_classes()
    site = Path(importlib.import_module("torch").__file__).parents[1]
    key, answers = {}, {}
    for path in paths:
        text = layout.read(path)
        if len(key) >= size:
            break
        is_installed = (site / path).exists() and (site / path).read_text() == text
        # `ast` counts columns in bytes, so they are only right in an ASCII file.
        if not (is_installed and text.isascii()):
            continue
        try:
            module = importlib.import_module(layout.module_name(layout.root / path))
        except Exception:
            # It needs a package or a device that is not here.
            continue
        for line, column, value in questions(module, text):
            home = true_home(value, site)
            if home is None:
                continue
            home_path, name = home
            if (layout.root / home_path).exists():
                if home not in answers:
                    lines = right_lines(layout.read(home_path), name) if name else {1}
                    answers[home] = Answer(home_path, lines)
                key[path, line, column] = answers[home]
    return key


def records_near(tree, key, analyzer):
    """Yield the records of only the lines with questions: whole files would keep Jedi busy for long."""
    tasks = []
    for path in sorted({path for path, _, _ in key}):
        starts = [*ParsedFile(tree.layout.read(path)).line_starts, sys.maxsize]
        lines = sorted({line for own, line, _ in key if own == path})
        tasks.append(AnnotateTask(path, tuple((starts[line - 1], starts[line]) for line in lines)))
    options = Options(analyzer=analyzer)
    with closing(WorkerPool(analyzer, options.worker_count)) as pool:
        results = list(open_runner(tree, options, pool).run(tasks, lookahead=16))
    for task, result in zip(tasks, results, strict=True):
        yield from FileAnalysis.from_bytes(result).records(task.path, ["name"])


def verdict(record, answer):
    """Return "right", or the way in which a record misses the answer."""
    if record["defined_in"] == answer.path and record["defined_line"] in answer.lines:
        return "right"
    if record["defined_in"] is None:
        return "no answer"
    if record["kind"] in ("variable", "attribute"):
        return "stops at an assignment"
    return "a stub" if record["defined_in"].endswith(".pyi") else "another definition"


def importable_paths(tree):
    """Return the small modules of torch that are safe to import."""
    return [
        file.path
        for file in tree.files
        if file.path.startswith("torch/")
        and file.path.endswith(".py")
        and file.size_bytes < MAX_FILE_BYTES
        and not any(word in file.path for word in UNSAFE_TO_IMPORT)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=4000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--analyzers", nargs="+", default=["auto", "ty", "jedi"])
    parser.add_argument("--misses", action="store_true", help="list them on standard error")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    tree = open_source(PYTORCH)
    paths = importable_paths(tree)
    random.Random(arguments.seed).shuffle(paths)
    key = answer_key(tree.layout, paths, arguments.size)

    show("Analyzer", "Questions", "Right", "Misses")
    for analyzer in arguments.analyzers:
        verdicts = Counter()
        for record in records_near(tree, key, analyzer):
            answer = key.get((record["file_path"], record["line"], record["column"]))
            if answer is None:
                continue
            result = verdict(record, answer)
            verdicts[result] += 1
            if arguments.misses and result != "right":
                fields = ("file_path", "line", "name", "defined_in", "definition")
                shown = [record[field] for field in fields]
                print(analyzer, result, *shown, answer, sep="\t", file=sys.stderr)
        right = verdicts.pop("right")
        show(
            f"`{analyzer}`",
            f"{len(key):,}",
            f"{right / len(key):.1%}",
            dict(verdicts.most_common()),
        )


if __name__ == "__main__":
    main()
