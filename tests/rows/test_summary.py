"""The summary of a build: which types it counts, and which missing packages it names."""

import random

import pytest
from helpers import write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS
from pytorch_semantic_dataset.python.syntax.type_names import is_informative
from pytorch_semantic_dataset.rows.statistics import Statistics
from pytorch_semantic_dataset.sources.seen import Seen

APP = {
    "train.py": """\
        import torch.nn
        import regex as re
        from numpy import zeros
        import os, winreg, urllib2, annotationlib, __main__
        from . import gone
        from .missing import thing
        from shop._version import number
        import far_helper

        layer = torch.nn.Linear(3, 4)
        zeros(3), re.compile, os.path, urllib2.urlopen, gone.a, thing.b, number.c, far_helper.d
        """,
    "shop/__init__.py": "",
    # Neither of these is what `import torch` or `import numpy` means.
    "shop/torch.py": "count = 1\n",
    "examples/numpy/plot.py": "width = 2\n",
    "tools/extra/far_helper.py": "height = 3\n",
    "vague.py": """\
        from typing import Any


        def pick(anything: Any, thing: object, count: int):
            return anything, thing, count
        """,
}
UNSEEN = "could not see: torch (5), regex (4), numpy (3)."


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("app"), APP)


@pytest.mark.parametrize(
    "type_name",
    [
        None, "Unknown", "Any", "object", "Never", "NoReturn", "Callable", "Union",
        "str | Unknown", "Unknown | None", "Any | int", "object | None", "Callable | None",
        "(...) -> Any", "((...) -> Any) | None", "(*args, **kwargs)", "(*a: Any, **k: Any) -> Any",
    ],
)  # fmt: skip
def test_a_type_that_says_nothing(type_name):
    assert not is_informative(type_name)


@pytest.mark.parametrize(
    "type_name",
    [
        "int", "None", "int | None", "list[Any]", "dict[str, Any | None]", "Callable | str", "module",
        "AnyStr", "Type[Engine]", "()", "(x) -> Any | None", "(...) -> int", "(x: Any | None)",
    ],
)  # fmt: skip
def test_a_type_that_says_something(type_name):
    assert is_informative(type_name)


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_analyze_names_the_packages_that_it_cannot_see(app, analyzer, capsys):
    list(psd.analyze(app, analyzer=analyzer, workers=1, include="train.py"))
    summary = capsys.readouterr().err
    assert UNSEEN in summary and "Add --dependencies" in summary and "--environment" in summary


def test_a_store_and_dense_rows_count_alike(app, options, tmp_path, capsys):
    options = options | {"source": app, "workers": 1}
    store = psd.build(tmp_path / "store", **options)
    built = capsys.readouterr().err
    psd.load(**options)
    for summary in (built, capsys.readouterr().err):
        assert UNSEEN in summary and "Add --dependencies" in summary
    assert store.stats["unseen_packages"] == {"torch": 5, "regex": 4, "numpy": 3}
    assert "torch, regex, numpy" in psd.report(store, tmp_path / "report.html").read_text()

    figures = psd.stats(store)
    assert figures["with_type"] == store.stats["with_type"]
    # Of the three parameters, each named twice, only `count` has a type that says something.
    assert figures["by_kind"]["parameter"] == {
        "identifiers": 6,
        "with_definition": 6,
        "with_type": 2,
    }


def test_an_environment_leaves_only_what_it_lacks(app, tmp_path, capsys):
    # The package is there, although the compiled `torch.nn` cannot be read.
    site = write_tree(tmp_path / "site-packages", {"torch/__init__.py": "", "torch/nn.so": ""})
    list(psd.analyze(app, analyzer="ty", workers=1, include="train.py", environment=site))
    summary = capsys.readouterr().err
    assert "could not see: regex (4), numpy (3)." in summary
    assert "The environment lacks these" in summary


def test_the_remedy_depends_on_what_was_given():
    many = Statistics(identifiers=1000, unseen_names=20, unseen_packages={"torch": 20})
    assert "With --dependencies these are still missing" in many.summary(Seen("ty", fetched=True))
    assert "Add --dependencies" in many.summary(Seen("ty", (".venv",), sources_without=1))
    assert "--dependencies" not in Statistics(identifiers=1000).summary(Seen("ty"))


def test_thousands_of_packages_give_a_short_list_in_any_order():
    files = [
        Statistics(identifiers=9, unseen_names=n % 3 + 1, unseen_packages={f"p{n:04}": n % 3 + 1})
        for n in range(3000)
    ]
    lists = []
    for seed in range(2):
        total = Statistics()
        for file in random.Random(seed).sample(files, len(files)):
            total.add(file)
        lists.append(list(total.to_stats()["unseen_packages"]))
        assert Statistics.from_stats(total.to_stats()).summary() == total.summary()
        assert total.summary().endswith("p0023 (3) and others (5,976).")
    assert lists[0] == lists[1] == [f"p{n:04}" for n in range(2, 300, 3)]
