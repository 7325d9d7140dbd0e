"""A notebook gives one module, whose positions lead back to its cells."""

import ast
import json

import pytest
from helpers import CORE, TOKENIZER, last_named, write_tree
from made_up import notebook

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.analysis.analyzers.registry import ANALYZERS
from pytorch_semantic_dataset.sources.notebooks import cell_positions, notebook_module
from pytorch_semantic_dataset.sources.tree import open_source

TRIP = notebook(
    "md:# A trip",
    "%matplotlib inline\n!pip install garage\nfrom core import Engine",
    "%%bash\nrm -rf never_run",
    "%%time\nmotor = Engine()\nmotor.start(2)",
)


@pytest.mark.parametrize(
    ("cell", "code"),
    [
        ("%load_ext autoreload\nx = 1", "\nx = 1"),
        ("for n in ns:\n    !echo it's $n\ny = 2", "for n in ns:\n    pass\ny = 2"),
        ("names = !ls (\nlen(names)", "names = ...\nlen(names)"),
        ("%time total = sum(xs)", "total = sum(xs)"),
        ("!wget \\\n  some/file\nx = 1", "\n\nx = 1"),
        ("np.load?\n??np.save\npip install numpy\nx = 1", "\n\n\nx = 1"),
        ("\n%%capture out\nx = 1", "\n\nx = 1"),
        ("%%writefile a.py\nx = 1", ""),
        ("cd ..\nls -la\nnp.sum?  # help\n%time (a, b) = f()", "\n\n\n(a, b) = f()"),
        ('  !pip install x\n  d["a"] = !ls', '\nd["a"] = ...'),
        ("x = (7\n  % 2\n  != 0)", None),
        ("text = '''\n!not a command\n%s?\n'''", None),
        ("x = 7 \\\n  % 2\ncat = ls = 1\ncat in pets  # really?", None),
    ],
)
def test_magics_go_and_every_other_line_keeps_its_place(cell, code):
    module = notebook_module(notebook(cell).encode())
    assert module == f"# %% cell 1\n{cell if code is None else code}\n"
    ast.parse(module)


def test_a_marker_within_a_cell_starts_no_cell():
    module = notebook_module(notebook("# %% cell 7\nx = 1").encode())
    assert cell_positions(module)[3] == (1, 2)


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_names_resolve_across_cells_and_into_the_folder(tmp_path, analyzer):
    write_tree(tmp_path, {"lessons/trip.ipynb": TRIP, "lessons/core.py": CORE})
    records = list(psd.analyze(tmp_path, analyzer=analyzer, workers=1))
    start = last_named(records, "start")
    assert (start["file_path"], start["cell"], start["cell_line"]) == ("lessons/trip.ipynb", 4, 3)
    assert (start["kind"], start["defined_in"]) == ("method", "lessons/core.py")
    assert last_named(records, "motor")["type"] == "Engine"
    assert "cell" not in records[0]


def test_a_store_holds_the_code_and_counts_what_is_no_python_notebook(tmp_path, caplog):
    files = {
        "trip.ipynb": TRIP,
        "core.py": CORE,
        "cut.ipynb": TRIP[:50],
        "list.ipynb": "[]",
        "odd.ipynb": '{"nbformat": 4, "cells": [{"cell_type": "code"}]}',
        "stats.ipynb": notebook("x <- 1", language="R"),
        ".ipynb_checkpoints/trip-checkpoint.ipynb": TRIP,
    }
    store = psd.build(
        tmp_path / "store", source=write_tree(tmp_path / "source", files), analyzer="auto",
        alignment="causal", tokenizer=TOKENIZER, embedding_model=None,
    )  # fmt: skip
    (text,) = store.table("files", file_path="trip.ipynb")["text"].to_pylist()
    assert text == (
        "# %% cell 2\n\n\nfrom core import Engine\n\n# %% cell 3\n\n\n"
        "# %% cell 4\n\nmotor = Engine()\nmotor.start(2)\n"
    )
    after_dot = store.table("outlooks", file_path="trip.ipynb", name="motor", type="Engine")
    assert any(".start" in members for members in after_dot["members"].to_pylist())
    assert store.stats["skipped"]["broken notebook"] == 3
    assert store.stats["skipped"]["notebook in another language"] == 1
    assert "'cut.ipynb': it cannot be read as a notebook" in caplog.text


def test_a_notebook_gives_the_same_however_it_is_saved(tmp_path):
    parsed = json.loads(notebook("café = 1\nx = 2"))
    old_cell = {
        "cell_type": "code",
        "language": "python",
        "input": "café = 1\nx = 2",
        "outputs": [],
    }
    forms = {
        "plain": json.dumps(parsed, ensure_ascii=False).encode(),
        "windows": json.dumps(parsed, indent=1).replace("\n", "\r\n").encode("utf-8-sig"),
        "line_ends": notebook("café = 1\r\nx = 2").encode(),
        "format_3": json.dumps(
            {
                "nbformat": 3,
                "nbformat_minor": 0,
                "metadata": {},
                "worksheets": [{"cells": [old_cell]}],
            }
        ).encode(),
    }
    for name, data in forms.items():
        tree = open_source(str(write_tree(tmp_path, {f"{name}.ipynb": data}) / f"{name}.ipynb"))
        assert tree.layout.read(f"{name}.ipynb") == "# %% cell 1\ncafé = 1\nx = 2\n", name
