"""A notebook gives one module, whose positions lead back to its cells."""

import ast
import io
import itertools
import json
import random
import shutil
import tracemalloc

import pytest
from helpers import CORE, TOKENIZER, last_named, write_tree
from IPython.core.inputtransformer2 import TransformerManager
from made_up import notebook

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.files import json_parts
from pytorch_semantic_dataset.files.json_parts import PartsTooLargeError
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS
from pytorch_semantic_dataset.python.project.notebooks import (
    BROKEN,
    FOREIGN_CELL,
    INVALID_CELL,
    NOT_PYTHON,
    UnusableNotebookError,
    cell_positions,
    notebook_module,
    without_outputs,
)
from pytorch_semantic_dataset.sources.read import entries
from pytorch_semantic_dataset.sources.tree import open_source

DATABRICKS = "application/vnd.databricks.v1+notebook"
TRIP = notebook(
    "md:# A trip",
    "%matplotlib inline\n!pip install garage\nfrom core import Engine",
    "%%bash\nrm -rf never_run",
    "%%time\nmotor = Engine()\nmotor.start(2)",
)


def module_of(text):
    return notebook_module(without_outputs(io.BytesIO(text.encode()), 2**20))


def reason_to_refuse(text):
    with pytest.raises(UnusableNotebookError) as refusal:
        module_of(text)
    return refusal.value.reason


def with_metadata(text, metadata=None, cell=None):
    """Return a notebook with other metadata, or with this metadata on its first cell."""
    parsed = json.loads(text)
    parsed["metadata"] = parsed["metadata"] if metadata is None else metadata
    parsed["cells"][0]["metadata"] = cell or {}
    return json.dumps(parsed)


@pytest.mark.parametrize(
    ("cell", "code"),
    [
        ("%load_ext autoreload\nx = 1", "\nx = 1"),
        ("for n in ns:\n    !echo it's $n\ny = 2", "for n in ns:\n    pass\ny = 2"),
        ("names = !ls (\nlen(names)", "names = ...\nlen(names)"),
        ("(a, b), c[f(k=1)] = %sx ls", "(a, b), c[f(k=1)] = ..."),
        ("%time total = sum(xs)", "total = sum(xs)"),
        ("warm = %time pot.boil()", "warm = pot.boil()"),
        ("%timeit -n 3 -qr1 f(-n)\nt = %timeit -o g()", "f(-n)\nt = ...; g()"),
        ("%time !make\n%time rows = %sql SELECT 1", "\nrows = ..."),
        ("%%timeit -n1 -r1 fresh = Pot()\nfresh.boil()", "fresh = Pot()\nfresh.boil()"),
        ("!wget \\\n  some/file\nx = 1", "\n\nx = 1"),
        ("np.load?\n??np.save\n%%time?\npip install numpy\nx = 1", "\n\n\n\nx = 1"),
        ("\n%%capture --no-stderr out\nx = 1", "\nout = ...\nx = 1"),
        ("# Quietly.\n%%capture\n%%time\n  x = 1", "# Quietly.\n\n\nx = 1"),
        ("x = 1\n%%bash\necho $x", "x = 1"),
        ("%sql SELECT 1\nx = 1", "\nx = 1"),
        ("cd ..\nls -la\nnp.sum?  # help\n%time (a, b) = f()", "\n\n\n(a, b) = f()"),
        ("load_ext autoreload", ""),
        ("pwd", ""),
        ('  !pip install x\n  d["a"] = !ls', '\nd["a"] = ...'),
        (" x = 1\ny = 2", "x = 1\ny = 2"),
        (">>> if x:\n...     y = 1\n>>> !ls", "if x:\n    y = 1"),
        ("In [3]: if x:\n   ...:     y = 1", "if x:\n    y = 1"),
        ('def f():\n    """\n    >>> f()\n    """\n    ...', None),
        ("x = (7\n  % 2\n  != 0)", None),
        ("text = '''\n!not a command\n%s?\n'''", None),
        ("x = 7 \\\n  % 2\ncat = ls = 1\ncat in pets  # really?", None),
        ("x = 1\nhistory", None),
        ("x = 'a\fb\u2028c'\nawait f()\nfrom __future__ import annotations", None),
        ('type P[T = int] = T\ndef f[T](x): return f"{x["a"]}"\nclass C[*T, U = int]: pass', None),
        ("try: print 'a', 10L <> 0777\nexcept E, e: raise E, 'b'", None),
    ],
)
def test_magics_go_and_every_other_line_keeps_its_place(cell, code):
    module = module_of(notebook(cell))
    assert module == (f"# %% cell 1\n{cell if code is None else code}\n", {})


def test_a_name_of_an_earlier_cell_hides_a_magic():
    assert module_of(notebook("history = 1", "history")).text.endswith("cell 2\nhistory\n")


@pytest.mark.parametrize(
    "cell",
    [
        "pot = (5,", "pot = '''5", "pot = 5 +", "pot = 5\n  heat = 1", "if pot:", "pot = 5 \\",
        "pot = 5\nreturn", 'pot = f"{5"', 'type P = int\nif f"{a}":\npot = 5', "Boil the pot.",
    ],
)  # fmt: skip
def test_a_cell_with_a_syntax_error_is_empty(cell):
    assert module_of(notebook(cell)) == ("# %% cell 1\n\n", {1: INVALID_CELL})


@pytest.mark.parametrize(
    "text",
    [
        notebook("%%writefile a.py\nx = 1"),
        notebook("# set up\n%%bash\ngit config user.email eve@corp.io"),
        notebook("%%time\n%%bash\nls"),
        notebook("%sql\nSELECT name FROM pots"),
        notebook("%sql SELECT name\nFROM pots"),
        notebook("%md # Title\nHello"),
        *(notebook(f"%{name}\nx = 1") for name in ("scala", "sh", "r", "md-sandbox")),
        with_metadata(notebook("%sql SELECT\nname"), {DATABRICKS: {"language": "python"}}),
        with_metadata(notebook("pot = 5"), cell={"vscode": {"languageId": "javascript"}}),
        with_metadata(notebook("pot = 5"), cell={"microsoft": {"language": "sparkr"}}),
    ],
    ids=itertools.count(),
)
def test_a_cell_in_another_language_is_empty(text):
    assert module_of(text) == ("# %% cell 1\n\n", {1: FOREIGN_CELL})


SPARK_INFO = {"name": "pyspark", "mimetype": "text/x-python"}


@pytest.mark.parametrize(
    ("metadata", "is_python"),
    [
        ({}, True),
        ({"kernelspec": None, "language_info": "?"}, True),
        ({"kernelspec": {"name": "pysparkkernel", "language": ""}, "language_info": SPARK_INFO}, True),
        ({"kernelspec": {"name": "glue", "language": "python"}, "language_info": SPARK_INFO}, True),
        ({"kernelspec": {"name": "r-env", "language": "Python"}}, True),
        ({"kernelspec": {"name": "rapids"}}, True),
        ({"kernelspec": {"language": "julia"}, "language_info": {"name": "python"}}, False),
        ({"kernelspec": {"name": "ir"}, "language_info": {"name": "python"}}, False),
        ({"language_info": {"name": "R"}}, False),
        ({DATABRICKS: {"language": "scala"}}, False),
    ],
)  # fmt: skip
def test_the_language_of_a_notebook(metadata, is_python):
    text = with_metadata(notebook("x = 1"), metadata)
    if is_python:
        assert module_of(text).text == "# %% cell 1\nx = 1\n"
    else:
        assert reason_to_refuse(text) == NOT_PYTHON


LINES = [
    "a = b", "if c:", "    d = e(1,", "    2)", "    !echo it's (", "    %cd x", "f = !ls \\\n  g",
    "h = %env A", "i.j?", "k = '''", "'''", "!l", "% m", "# n?", "", "o = p % q", "r != s",
    "t[u == 1] = !v", "else:", "w: x = %pwd", "?y", "z = '!'  # '''",
]  # fmt: skip


def names_in(code):
    names = [node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)]
    return sorted(name.id for name in names if name.id != "get_ipython")


def test_a_cell_has_the_names_that_ipython_would_run():
    draw, ipython, valid = random.Random(0), TransformerManager(), 0
    for _ in range(1500):
        cell = "\n".join(["first", *draw.choices(LINES, k=draw.randint(1, 5)), "last"])
        module = module_of(notebook(cell))
        try:
            expected = names_in(ipython.transform_cell(cell))
        except SyntaxError:
            continue
        valid += 1
        assert names_in(module.text) == expected, cell
        assert module.text.split("\n")[cell.count("\n") + 1] == "last", cell
    assert valid > 300


def test_a_marker_within_a_cell_starts_no_cell():
    assert cell_positions(module_of(notebook("# %% cell 7\nx = 1")).text)[3] == (1, 2)


def test_the_modules_of_older_stores_keep_their_positions():
    positions = cell_positions("# %% cell 2\n\nx = (\n\n# %% cell 5\nfiles = ...\n")
    assert (positions[3], positions[6]) == ((2, 2), (5, 1))


SOUP = notebook(
    "import sys\nfiles = 3",
    "class Pot:\n    def boil(self) -> int:\n        return 100",
    "# How long to wait.\nminutes = 3",
    "pot = Pot()",
    "pot = [5,",
    "raise SystemExit",
    "sys.exit(1)  # Stop here.",
    "assert False",
    "while True:\n    pass",
    "warm = %time pot.boil()\nfiles = !echo a",
    "%%timeit -n1 fresh = Pot()\nfresh, files, warm, minutes",
)


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_each_cell_is_described_as_it_runs(tmp_path, analyzer, caplog):
    write_tree(tmp_path, {"soup.ipynb": SOUP})
    records = list(psd.analyze(tmp_path, analyzer=analyzer, workers=1))
    types = {"pot": "Pot", "warm": "int", "fresh": "Pot", "files": None, "minutes": "int"}
    assert {name: last_named(records, name)["type"] for name in types} == types
    own = [record for record in records if record["defined_in"] and record["docstring"]]
    assert {(one["name"], one["docstring"]) for one in own} == {("minutes", "How long to wait.")}
    assert "skipped 'soup.ipynb, cell 5': it has a syntax error" in caplog.text


def with_outputs(code, output):
    parsed = json.loads(notebook(code, f"md:{output}"))
    parsed["cells"][0]["outputs"] = [{"text": [output], "data": [[float("nan")], '"]}\\']}]
    parsed["cells"][0]["metadata"] = {"colab": {"resources": output}}
    parsed["metadata"]["widgets"] = {"state": output}
    return json.dumps(parsed)


@pytest.mark.parametrize("kind", ["folder", "zip", "gztar"])
def test_outputs_do_not_count_toward_the_limit_and_are_not_kept(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(entries, "MAX_FILE_BYTES", 1000)
    monkeypatch.setenv("SEMANTIC_DATASET_CACHE", str(tmp_path / "cache"))
    files = {
        "plot.ipynb": with_outputs("x=1", "printed " * 1000),
        "long.ipynb": with_outputs("x=1\n" * 1000, ""),
    }
    source = write_tree(tmp_path / "source", files)
    if kind != "folder":
        source = shutil.make_archive(tmp_path / "packed", kind, source)
    tree = open_source(str(source))
    assert tree.layout.read("plot.ipynb") == "# %% cell 1\nx=1\n"
    assert [(skip.path, skip.reason) for skip in tree.skipped] == [("long.ipynb", "too large")]
    kept = [file.read_bytes() for file in (tmp_path / "cache").rglob("*") if file.is_file()]
    assert kept and b"printed" not in b"".join(kept)


def test_code_past_the_limit_is_not_read_to_its_end():
    file = io.BytesIO(notebook("x" * 2**23).encode())
    with pytest.raises(PartsTooLargeError):
        without_outputs(file, 2**20)
    assert file.tell() <= 2**21


def test_a_long_output_is_not_held():
    file = io.BytesIO(with_outputs("x = 1", "x" * 2**23).encode())
    tracemalloc.start()
    try:
        without_outputs(file, 1000)
        assert tracemalloc.get_traced_memory()[1] < 2**23
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("size", range(4, 12))
def test_chunks_may_end_anywhere(monkeypatch, size):
    monkeypatch.setattr(json_parts, "_CHUNK_BYTES", size)
    code = 'x = "é\\\\" + "😀\\"]"'
    text = json.dumps(json.loads(with_outputs(code, '\\"é}\\')), ensure_ascii=False, indent=1)
    assert module_of(text).text == f"# %% cell 1\n{code}\n"
    for end in range(0, len(text), 5):
        assert reason_to_refuse(text[:end]) == BROKEN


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
    assert store.stats["skipped"]["cell in another language"] == 1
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
        "utf_16": json.dumps(parsed, ensure_ascii=False).encode("utf-16"),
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
