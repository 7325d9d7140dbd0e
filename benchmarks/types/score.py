"""Score each analyzer's types against those that are seen while packages run their own tests.

A name has an *answer* if each of its bindings has a type with no `Unknown`, `Any` or `object` among
its alternatives. The answer is *right* if every value that was seen fits it, and else *contradicted*.
Only the outermost type is compared, so `list[int]` is right for any list.
"""

import argparse
import re
import shutil
import tempfile
from collections import Counter
from pathlib import Path

from answer_key import Package, facts_of, unpacked

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.python.syntax.type_names import split_top_level

PACKAGES = {
    # The inference was developed on these.
    "development": [
        Package("sqlparse==0.4.4", "sqlparse", "tests"),
        Package("toolz==0.12.1", "toolz", "toolz"),
        Package("Markdown==3.3.7", "markdown", "tests"),
        Package("pyflakes==3.2.0", "pyflakes", "pyflakes/test"),
        Package("semantic_version==2.10.0", "semantic_version", "tests"),
        Package("voluptuous==0.13.1", "voluptuous", "voluptuous/tests/tests.py"),
        Package("pyasn1==0.5.1", "pyasn1", "tests/type"),
    ],
    # These were chosen at the same time, and only ever scored as a whole.
    "test": [
        Package("Mako==1.2.4", "mako", "test"),
        Package("cachetools==5.3.3", "src/cachetools", "tests"),
        Package("isodate==0.6.1", "src/isodate", "src/isodate/tests"),
        Package("pycparser==2.22", "pycparser", "tests"),
        Package("jmespath==1.0.1", "jmespath", "tests"),
        Package("mistune==2.0.5", "mistune", "tests"),
        Package("tomlkit==0.13.2", "tomlkit", "tests", is_annotated=True),
    ],
}
# A type variable admits anything too.
SAYS_NOTHING = re.compile(
    r"Unknown|Any|object|Union|\.\.\.|_?[A-Z]{1,2}\d?(_co|_contra)?|\w+[a-z]T"
)


def outermost_names(type_text):
    """Return the name of each alternative of a type, without its arguments."""
    return {
        "Callable" if part.startswith("(") else re.split(r"[\[ ]", part)[0]
        for part in split_top_level(type_text, "|")
    }


def answer_to(fact, types):
    """Return the analyzer's type at each of a fact's positions, or nothing if one is missing."""
    found = [types.get((fact.path, *position)) for position in fact.positions]
    # A property has the type of its result, and any other function a signature.
    if fact.kind == "return" and found[0] and found[0].startswith("("):
        found = [" -> ".join(split_top_level(found[0], "->")[1:])]
    return found if all(found) else []


def verdict(fact, answer):
    names = {name for text in answer for name in outermost_names(text)}
    if not names or any(map(SAYS_NOTHING.fullmatch, names)):
        return "no answer"
    return "right" if all(names & value for value in fact.values) else "contradicted"


def types_of(package, analyzer, with_tests, workers):
    """Return the type of each identifier in the package's code, by path, line and column."""
    folder = unpacked(package)
    with tempfile.TemporaryDirectory() as scratch:
        source, prefix = folder, f"{package.code}/"
        if not with_tests:
            source, prefix = scratch, f"{Path(package.code).name}/"
            tests = shutil.ignore_patterns("test", "tests", "testing")
            shutil.copytree(folder / package.code, Path(scratch, prefix), ignore=tests)
        types = {}
        for record in psd.analyze(source, analyzer=analyzer, include=f"/{prefix}", workers=workers):
            path = record["file_path"].removeprefix(prefix)
            types[path, record["line"], record["column"]] = record["type"]
    return types


def score(package, analyzer, arguments):
    """Return the number of facts with each verdict."""
    types = types_of(package, analyzer, arguments.with_tests, arguments.workers)
    verdicts = Counter()
    for fact in facts_of(package):
        if "test/" in fact.path or "testing/" in fact.path:
            continue
        answer = answer_to(fact, types)
        result = verdict(fact, answer)
        verdicts[result] += 1
        if arguments.list:
            place = f"{package.code}/{fact.path}:{fact.positions[0][0]}"
            print(result, place, fact.kind, fact.name, answer, sep="\t", file=arguments.list)
    return verdicts


def show(label, analyzer, verdicts):
    right, wrong, total = verdicts["right"], verdicts["contradicted"], verdicts.total()
    shares = f"{right / total:.1%} | {wrong / max(right + wrong, 1):.1%}"
    print(f"| {label} | `{analyzer}` | {total:,} | {shares} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--packages", choices=PACKAGES, default="development")
    parser.add_argument("--analyzers", nargs="+", default=["auto", "ty", "jedi"])
    parser.add_argument("--with-tests", action="store_true", help="let the analyzer see the tests")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--list", type=argparse.FileType("w"), help="write each verdict here")
    arguments = parser.parse_args()
    print("| Package | Analyzer | Names | Right | Answers contradicted |")
    for analyzer in arguments.analyzers:
        unannotated = Counter()
        for package in PACKAGES[arguments.packages]:
            verdicts = score(package, analyzer, arguments)
            show(package.requirement, analyzer, verdicts)
            if not package.is_annotated:
                unannotated += verdicts
        show("All unannotated", analyzer, unannotated)


if __name__ == "__main__":
    main()
