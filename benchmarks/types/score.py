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

from answer_key import TEST_FOLDERS, environment_of, facts_of, scored_paths, unpacked
from packages import PACKAGES

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.python.syntax.type_names import split_top_level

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


def verdict(fact, answer, classes):
    """`classes` are the names of real classes, some of which look like type variables, as `ViT` does."""
    names = {name for text in answer for name in outermost_names(text)}
    if not names or any(map(SAYS_NOTHING.fullmatch, names - classes)):
        return "no answer"
    return "right" if all(names & value for value in fact.values) else "contradicted"


def types_of(package, analyzer, with_tests, workers):
    """Return the type of each identifier in the package's code, by path, line and column."""
    source = unpacked(package)
    is_library = package.tests and not package.is_application
    environment = "none" if is_library else environment_of(package)
    with tempfile.TemporaryDirectory() as scratch:
        if not with_tests and not package.is_application:
            tests = shutil.ignore_patterns(*TEST_FOLDERS)
            shutil.copytree(source / package.code, Path(scratch, package.code), ignore=tests)
            source = scratch
        records = psd.analyze(
            source,
            analyzer=analyzer,
            environment=environment,
            include=[f"/{path}/" for path in scored_paths(package)],
            workers=workers,
        )
        return {(row["file_path"], row["line"], row["column"]): row["type"] for row in records}


def score(package, analyzer, arguments):
    """Return the number of facts with each verdict."""
    facts = facts_of(package)
    classes = {name for fact in facts for name in fact.classes} - {"object"}
    types = types_of(package, analyzer, arguments.with_tests, arguments.workers)
    verdicts = Counter()
    for fact in facts:
        answer = answer_to(fact, types)
        result = verdict(fact, answer, classes)
        verdicts[result] += 1
        if arguments.list:
            place, seen = f"{fact.path}:{fact.positions[0][0]}", " | ".join(fact.classes)
            print(result, place, fact.kind, fact.name, answer, seen, sep="\t", file=arguments.list)
    return verdicts


def show(label, analyzer, verdicts):
    right, wrong, total = verdicts["right"], verdicts["contradicted"], verdicts.total()
    shares = f"{right / total:.1%} | {wrong / max(right + wrong, 1):.1%}"
    print(f"| {label} | `{analyzer}` | {total:,} | {shares} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kind", choices=PACKAGES, default="libraries")
    parser.add_argument("--packages", choices=["development", "test"], default="development")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="these development packages")
    parser.add_argument("--analyzers", nargs="+", default=["auto"])
    parser.add_argument("--with-tests", action="store_true", help="show a library's tests too")
    parser.add_argument("--workers", type=int)
    parser.add_argument("--list", type=argparse.FileType("w"), help="write each verdict here")
    arguments = parser.parse_args()
    if arguments.packages == "test" and (arguments.only or arguments.list):
        parser.error("A test set is only scored as a whole. Leave out --only and --list.")
    packages = PACKAGES[arguments.kind][arguments.packages]
    if arguments.only:
        by_name = {package.name: package for package in packages}
        if not by_name.keys() >= set(arguments.only):
            parser.error(f"With --kind {arguments.kind}, --only takes {', '.join(by_name)}.")
        packages = [by_name[name] for name in arguments.only]
    print("| Package | Analyzer | Names | Right | Answers contradicted |")
    for analyzer in arguments.analyzers:
        unannotated = Counter()
        for package in packages:
            verdicts = score(package, analyzer, arguments)
            show(package.requirement, analyzer, verdicts)
            if not package.is_annotated:
                unannotated += verdicts
        show("All unannotated", analyzer, unannotated)


if __name__ == "__main__":
    main()
