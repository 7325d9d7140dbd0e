"""Imports are resolved as Python would resolve them for each file."""

from contextlib import closing
from dataclasses import replace

import pytest
from helpers import last_named, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.analysis.worker import ResolverState
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS
from pytorch_semantic_dataset.python.causal.tasks import CausalTask
from pytorch_semantic_dataset.python.project.layout import Layout
from pytorch_semantic_dataset.python.project.module_finder import ModuleFinder
from pytorch_semantic_dataset.python.resolve.annotate import AnnotateTask
from pytorch_semantic_dataset.python.syntax.import_statements import imports_in
from pytorch_semantic_dataset.sources.tree import open_source
from pytorch_semantic_dataset.symbols.cursor_context import CursorContexts
from pytorch_semantic_dataset.symbols.symbol import FileAnalysis

PROJECT = '[project]\nname = "any"\n'
MAIN = 'if __name__ == "__main__":\n    pass\n'


def gives(kind):
    return f"def load() -> {kind}:\n    raise NotImplementedError\n"


def uses(module):
    return f"from {module} import load\n\ndata = load()\n"


REPOSITORY = {
    # Two services with packages of one name.
    "services/mail/src/app/__init__.py": "",
    "services/mail/src/app/conf.py": gives("int"),
    "services/mail/src/app/main.py": uses("app.conf"),
    "services/web/src/app/__init__.py": "",
    "services/web/src/app/conf.py": gives("str"),
    "services/web/src/app/main.py": uses(".conf"),
    "services/web/tests/test_web.py": uses("app.conf"),
    # Scripts and their neighbours.
    "utils.py": gives("bytes"),
    "examples/digits/utils.py": gives("list[int]"),
    "examples/digits/run.py": uses("utils") + "import models.net\n",
    "examples/digits/models/net.py": uses("utils"),
    "examples/digits/models/utils.py": gives("None"),
    "examples/plain/run.py": uses("utils"),
    "examples/unique/only_here.py": gives("set[int]"),
    "examples/unique/run.py": uses("only_here"),
    "examples/packaged/__init__.py": "",
    "examples/packaged/steps.py": gives("float"),
    "examples/packaged/run.py": uses("steps") + MAIN,
    # Neighbours that are named like standard modules.
    "examples/dice/random.py": gives("bool"),
    "examples/dice/run.py": uses("random"),
    "examples/clock/os.py": gives("bool"),
    "examples/clock/run.py": "from os import getcwd as load\n\ndata = load()\n",
    "space/random.py": gives("bool"),
    "space/draw.py": "from random import Random as load\n\ndata = load()\n",
    "space_user.py": "import space.draw\n" + uses("space.random"),
    # A project in a subfolder.
    "server/pyproject.toml": PROJECT,
    "server/orders/__init__.py": "",
    "server/orders/models.py": "class Order:\n    def total(self) -> int:\n        return 0\n",
    "server/billing/__init__.py": "",
    "server/billing/views.py": (
        "import orders.models\nfrom orders.models import Order\n\n"
        "Order().total()\norders.models.Order\n"
    ),
    # Sibling projects, and a namespace package with a portion in each.
    "packages/shelf/pyproject.toml": PROJECT,
    "packages/shelf/shelf/__init__.py": gives("complex"),
    "packages/shelf/acme/bins.py": gives("int"),
    "packages/shelf/colorsys.py": gives("None"),
    "packages/till/pyproject.toml": PROJECT,
    "packages/till/till/__init__.py": uses("shelf"),
    "packages/till/acme/coins.py": uses("acme.bins"),
    "packages/till/till/hue.py": "from colorsys import ONE_THIRD as load\n\ndata = load\n",
    "lamp/setup.py": "",
    "lamp/lamp/__init__.py": gives("float"),
    "lamp_user.py": uses("lamp"),
    # Declared roots.
    "odd-one/setup.cfg": "[options]\npackage_dir =\n    =code\n",
    "odd-one/pyproject.toml": '[tool.pytest.ini_options]\npythonpath = ["support"]\n',
    "odd-one/code/odd/__init__.py": gives("int"),
    "odd-one/support/fakes.py": gives("str"),
    "odd-one/tests/test_code.py": uses("odd"),
    "odd-one/tests/test_support.py": uses("fakes"),
    # Tests and their helpers.
    "tests/conftest.py": "",
    "tests/utils.py": gives("frozenset[str]"),
    "tests/unit/test_deep.py": uses("utils"),
    "tests/suite/__init__.py": "",
    "tests/suite/test_packaged.py": uses("utils"),
    # A `src/` with an `__init__.py` that is a root, one that is a package, and one with neither.
    "stray/src/__init__.py": "",
    "stray/src/engine/__init__.py": gives("int"),
    "stray/src/wheels/__init__.py": uses("engine"),
    "meant/src/__init__.py": "",
    "meant/src/parts.py": gives("str"),
    "meant/train.py": uses("src.parts"),
    "loose/src/first.py": gives("bytes"),
    "loose/src/second.py": uses(".first"),
}
# Where `load` is defined for each file, its module, and the type of `data`.
EXPECTED = {
    "services/mail/src/app/main.py": ("services/mail/src/app/conf.py", "app.conf", "int"),
    "services/web/src/app/main.py": ("services/web/src/app/conf.py", "app.conf", "str"),
    "services/web/tests/test_web.py": ("services/web/src/app/conf.py", "app.conf", "str"),
    "examples/digits/run.py": ("examples/digits/utils.py", "utils", "list[int]"),
    "examples/digits/models/net.py": ("examples/digits/utils.py", "utils", "list[int]"),
    "examples/plain/run.py": ("utils.py", "utils", "bytes"),
    "examples/unique/run.py": ("examples/unique/only_here.py", "only_here", "set[int]"),
    "examples/packaged/run.py": ("examples/packaged/steps.py", "examples.packaged.steps", "float"),
    "examples/dice/run.py": ("examples/dice/random.py", "random", "bool"),
    "examples/clock/run.py": (None, "os", "str"),
    "space/draw.py": (None, "random", "Random"),
    "space_user.py": ("space/random.py", "space.random", "bool"),
    "packages/till/till/__init__.py": ("packages/shelf/shelf/__init__.py", "shelf", "complex"),
    "packages/till/acme/coins.py": ("packages/shelf/acme/bins.py", "acme.bins", "int"),
    "packages/till/till/hue.py": (None, "colorsys", "float"),
    "lamp_user.py": ("lamp/lamp/__init__.py", "lamp", "float"),
    "odd-one/tests/test_code.py": ("odd-one/code/odd/__init__.py", "odd", "int"),
    "odd-one/tests/test_support.py": ("odd-one/support/fakes.py", "fakes", "str"),
    "tests/unit/test_deep.py": ("tests/utils.py", "utils", "frozenset[str]"),
    "tests/suite/test_packaged.py": ("tests/utils.py", "utils", "frozenset[str]"),
    "stray/src/wheels/__init__.py": ("stray/src/engine/__init__.py", "engine", "int"),
    "meant/train.py": ("meant/src/parts.py", "src.parts", "str"),
    "loose/src/second.py": ("loose/src/first.py", "first", "bytes"),
}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("repository"), REPOSITORY)


@pytest.fixture(scope="module", params=list(ANALYZERS))
def records(request, repository):
    wanted = [f"/{path}" for path in (*EXPECTED, "server/billing/views.py")]
    return list(psd.analyze(repository, analyzer=request.param, include=wanted, workers=1))


def of_file(records, path):
    return [record for record in records if record["file_path"] == path]


def what_loads(records):
    load = last_named(records, "load")
    return load["defined_in"], load["module"], last_named(records, "data")["type"]


@pytest.mark.parametrize("path", EXPECTED)
def test_an_import_leads_where_it_would_in_python(records, path):
    assert what_loads(of_file(records, path)) == EXPECTED[path]


def test_a_nested_project_has_its_own_module_names(records):
    records = of_file(records, "server/billing/views.py")
    found = [last_named(records, name) for name in ("orders", "models", "Order", "total")]
    assert [(record["defined_in"], record["module"]) for record in found] == [
        ("server/orders/__init__.py", "orders"),
        *[("server/orders/models.py", "orders.models")] * 3,
    ]


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_the_causal_stream_follows_each_files_search_path(repository, tmp_path, analyzer):
    text = "from app.conf import load\nload()."
    with closing(ResolverState(analyzer, open_source(str(repository)).layout, tmp_path)) as state:
        for service, type_name in [("web", "str"), ("mail", "int")]:
            task = CausalTask(f"services/{service}/src/app/main.py", (len(text),), text)
            assert CursorContexts.from_bytes(state.run(task)).distinct[0].type == type_name


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_relative_imports_work_in_a_root_without_init(tmp_path, analyzer):
    files = {
        "main.py": uses(".parts"),
        "parts.py": "from .src.inner import load\n",
        "src/inner.py": "from .deepest import load\n",
        "src/deepest.py": "from plain import load\n",
        "plain.py": gives("int"),
    }
    records = psd.analyze(write_tree(tmp_path, files), analyzer=analyzer, include="main.py")
    assert what_loads(list(records)) == ("plain.py", "plain", "int")


def test_a_folder_gets_a_search_path_only_if_that_makes_a_difference(tmp_path):
    files = {"kit/__init__.py": "", "train.py": "import kit\n", "config.py": ""}
    for number in range(30):
        files[f"examples/e{number}/utils.py"] = "import kit, os\n"
        files[f"examples/e{number}/train.py"] = "import utils\n" + MAIN
    files |= {"examples/e7/config.py": "", "examples/e7/utils.py": "import config\n"}
    files |= {"examples/e8/wandb.py": "", "examples/e8/utils.py": "import wandb\n"}
    tree = open_source(str(write_tree(tmp_path / "source", files)))

    def with_own_path(layout):
        paths = [file.path for file in tree.files]
        own = [path for path in paths if layout.for_file(path).search_path != layout.search_path]
        return {path.rpartition("/")[0] for path in own}

    assert with_own_path(tree.layout) == {"examples/e7"}
    library = write_tree(tmp_path / "library", {"wandb/__init__.py": ""})
    with_library = replace(tree.layout, libraries=(library,))
    assert with_own_path(with_library) == {"examples/e7", "examples/e8"}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("pyproject.toml", '[tool.setuptools]\npackage-dir = {"" = "code"}'),
        ("pyproject.toml", '[tool.setuptools.package-dir]\nkit = "code/kit/"'),
        ("pyproject.toml", '\ufeff[tool.setuptools.packages.find]\r\nwhere = ["./code"]\r\n'),
        ("pyproject.toml", '[tool.poetry]\npackages = [{include = "kit", from = "code"}, 3]'),
        ("pyproject.toml", '[tool.hatch.build.targets.wheel]\npackages = ["code/kit"]'),
        ("pyproject.toml", '[tool.pytest.ini_options]\npythonpath = "code .. /etc missing"'),
        ("setup.cfg", '[tool:pytest]\npythonpath = "code"  # Don\'t move it.\n'),
        ("setup.cfg", "[options.packages.find]\nwhere = code\n"),
        ("setup.cfg", "[tool:pytest]\npythonpath = code\n".encode("utf-16")),
    ],
)
def test_declared_roots_are_read(tmp_path, name, text):
    layout = open_source(str(write_tree(tmp_path, {name: text, "code/kit/a.py": ""}))).layout
    assert layout.import_roots == (layout.root / "code", layout.root)


def test_settings_that_cannot_be_parsed_are_named(tmp_path, caplog):
    files = {"a/b/setup.cfg": "no section", "a/b/kit/__init__.py": ""}
    layout = open_source(str(write_tree(tmp_path, files))).layout
    assert layout.module_name(layout.root / "a/b/kit/__init__.py") == "kit"
    assert "a/b/setup.cfg cannot be read for its import roots" in caplog.text


VENDORED = {"vendor/libs/kit.py": gives("int"), "app/main.py": uses("kit")}


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_further_import_roots_are_searched(tmp_path, analyzer):
    source = write_tree(tmp_path, VENDORED)
    records = psd.analyze(source, analyzer=analyzer, import_roots="./vendor/libs/", include="app")
    assert what_loads(list(records)) == ("vendor/libs/kit.py", "kit", "int")


def test_a_store_records_import_roots_without_local_paths(tmp_path, options):
    source = write_tree(tmp_path / "source", VENDORED)
    changes = {"source": source, "import_roots": source / "vendor/libs", "embedding_model": None}
    store = psd.build(tmp_path / "store", **options | changes)
    assert list(store.manifest.options["import_roots"]) == ["vendor/libs"]
    card = (tmp_path / "store/README.md").read_text()
    assert "vendor/libs" in card and str(tmp_path) not in card


@pytest.mark.parametrize(
    ("root", "cause"),
    [("vendor/none", "is not a folder"), ("app/main.py", "is not a folder"), ("..", "outside")],
)
def test_an_unusable_import_root_is_refused(tmp_path, root, cause):
    with pytest.raises(psd.OptionError, match=cause):
        psd.analyze(write_tree(tmp_path, VENDORED), import_roots=root)


def test_the_file_of_a_module_is_the_one_that_python_would_load(tmp_path):
    paths = """outside.py own/app.py own/app/__init__.py own/app/main.py own/app/conf.py
        own/app/conf.pyi own/app/fast.pyi own/space/part.py own/tools/run.py own/tools/helper.py
        library/app/extra.py library/json.py library/space/other.py"""
    write_tree(tmp_path, dict.fromkeys(paths.split(), ""))
    own = tmp_path / "own"
    finder = ModuleFinder(Layout(own, own, import_roots=(own,), libraries=(tmp_path / "library",)))
    expected = {
        "app": "own/app/__init__.py", ".": "own/app/__init__.py", ".conf": "own/app/conf.py",
        "app.fast": "own/app/fast.pyi", "..space.part": "own/space/part.py",
        "space.other": "library/space/other.py",
        "space": None, "app.extra": None, "json": None, "helper": None, "...outside": None,
    }  # fmt: skip
    for name, path in expected.items():
        assert finder.find(name, own / "app/main.py") == (path and tmp_path / path), name
    assert finder.find("helper", own / "tools/run.py") == own / "tools/helper.py"
    assert finder.find(".", own / "tools/run.py") is None
    assert finder.find_submodule(own / "app/__init__.py", "conf") == own / "app/conf.py"
    assert finder.find_submodule(own / "app/main.py", "conf") is None


def test_import_statements_are_found_in_any_form():
    text = (
        "import a.b as c, d  # import no\n"
        "if x: from . import (e,  # a comment (with brackets)\n    f as g)\n"
        "y = 1; from..h import*\n"
        "from i \\\n  .j import \\\n k\n"
        "# a comment \\\nimport größe\n"
        "reimport = important  # from no import no\n"
        "from m import"
    )
    assert {(found.level, ".".join(found.parts), found.bound) for found in imports_in(text)} == {
        (0, "a.b", "c"), (0, "d", "d"), (1, "e", "e"), (1, "f", "g"), (2, "h.*", "*"),
        (0, "i.j.k", "k"), (0, "größe", "größe"), (0, "m", ""),
    }  # fmt: skip


def test_each_of_many_imports_on_one_line_is_found():
    text = "; ".join(f"from shop.part{number} import a as b" for number in range(20_000))
    assert len(imports_in(text)) == 20_000


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_a_package_without_an_init_file_is_a_module(analyzer, tmp_path):
    code = "import shop.parts\nfrom .. import parts\n\nsize = shop.parts.gone\n"
    layout = open_source(str(write_tree(tmp_path / "project", {"shop/parts/use.py": code}))).layout
    (tmp_path / "scratch").mkdir()
    with closing(ResolverState(analyzer, layout, tmp_path / "scratch")) as state:
        analysis = FileAnalysis.from_bytes(state.run(AnnotateTask("shop/parts/use.py")))
    kinds = {info.kind for info in analysis.symbol_infos if info.name in ("shop", "parts")}
    assert "module" in kinds and not analysis.failures


SHADOWED = """\
import os
import random
from typing import Optional
from typing import Test
import collections
from random import load

word = "a b".split()[0]
for count in {"a": 1}.values():
    pass
line = open(os.getcwd()).readline()
maybe: Optional[bytes] = eval(line)
speed = Test().speed()
stamps = collections.load()
drawn = load()
"""


@pytest.mark.parametrize("analyzer", ["ty", "auto"])
def test_a_source_cannot_hide_the_modules_that_an_analyzer_needs(tmp_path, analyzer):
    needed = [
        "_collections_abc",
        "_io",
        "_typeshed",
        "abc",
        "builtins",
        "io",
        "os",
        "typing_extensions",
    ]
    files = {f"{name}.py": "own = 1\n" for name in needed} | {
        "typing.py": "class Test:\n    def speed(self) -> float: ...\n",
        "collections/__init__.py": gives("complex"),
        "random.py": gives("bool"),
        "app.py": SHADOWED,
    }
    records = list(psd.analyze(write_tree(tmp_path, files), analyzer=analyzer, workers=1))
    records = [record for record in records if record["file_path"] == "app.py"]
    types = {
        "word": "str", "count": "int", "line": "str", "stamps": "complex", "drawn": "bool",
    }  # fmt: skip
    assert {name: last_named(records, name)["type"] for name in types} == types
    homes = {
        "speed": "typing.py", "Test": "typing.py", "collections": "collections/__init__.py",
        "load": "random.py", "Optional": None, "getcwd": None,
    }  # fmt: skip
    assert {name: last_named(records, name)["defined_in"] for name in homes} == homes
    assert last_named(records, "getcwd")["module"] == "os"
