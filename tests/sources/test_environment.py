"""The analyzer reads copies of the packages that a source uses from the user's own environment."""

import json
import os

import pytest
from helpers import CORE, last_named, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import OptionError
from pytorch_semantic_dataset.options import Options
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS
from pytorch_semantic_dataset.sources.libraries import environment as environment_module
from pytorch_semantic_dataset.sources.libraries.environment import Environment
from pytorch_semantic_dataset.sources.libraries.library import open_library
from pytorch_semantic_dataset.sources.read.entries import Entry
from pytorch_semantic_dataset.sources.tree import open_source

SITE = "lib/python3.12/site-packages"
TRAP = "import os; open(os.environ['TRAP'], 'w')\n"
DEALER = "from garage.core import Engine\n\ndef sell() -> Engine:\n    return Engine()\n"
TRIP = """\
import os, dealer as shop
from fuel import pump
from fuel.price import cost
from trip.plan import route

shop.sell().start()
litres = pump()
cost(route())
"""


def install(site, name, files, *needs):
    about = f"{name}-1.0.dist-info"
    headers = [f"Name: {name}", "Version: 1.0", *(f"Requires-Dist: {need}" for need in needs)]
    record = "".join(f"{path},,\r\n" for path in [*files, "../../../bin/tool.py"])
    write_tree(site, files | {f"{about}/METADATA": "\n".join(headers), f"{about}/RECORD": record})


@pytest.fixture
def venv(tmp_path, monkeypatch, cold_cache):
    monkeypatch.setenv("TRAP", str(tmp_path / "ran"))
    site = tmp_path / "venv" / SITE
    install(site, "dealer", {"dealer.py": DEALER}, "Tyres>1", "unused; extra == 'x'", "absent")
    install(site, "garage", {"garage/__init__.py": TRAP, "garage/core.py": CORE})
    install(site, "tyres", {"tyres.py": ""}, "nvidia-cublas-cu12")
    install(site, "nvidia_cublas_cu12", {"nvidia/__init__.py": ""})
    install(site, "unused", {"unused.py": "", "unused.pth": TRAP})
    install(
        site, "fuel", {"fuel/__init__.py": "def pump(): ...", "fuel/price.py": "def cost(a): ..."}
    )
    stubs = {
        "fuel-stubs/__init__.pyi": "def pump() -> float: ...",
        "fuel-stubs/py.typed": "partial\n",
    }
    install(site, "types_fuel", stubs)
    # An older copy of the source. Being a regular package, it would hide the source's namespace.
    install(site, "old_name", {"trip/__init__.py": "", "trip/plan.py": "", "trip/drive.py": ""})
    write_tree(site, {"sitecustomize.py": TRAP})
    yield tmp_path / "venv"
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def trip(tmp_path):
    return write_tree(tmp_path / "app", {"trip/drive.py": TRIP, "trip/plan.py": "def route(): ..."})


def attached(environment, source):
    options = Options(source=str(source), environment=str(environment))
    return Environment(options).attach(open_source(str(source)))


def used(environment, source):
    tree = attached(environment, source)
    return [dependency.name for dependency in tree.dependencies]


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_calls_into_the_environment_resolve(venv, trip, analyzer):
    records = list(psd.analyze(trip, analyzer=analyzer, environment=venv, workers=1))
    start = last_named(records, "start")
    assert (start["module"], start["docstring"]) == ("garage.core", "Spin the motor up.")
    assert last_named(records, "litres")["type"] == "float"
    assert last_named(records, "pump")["module"] == "fuel"
    assert last_named(records, "cost")["module"] == "fuel.price"
    assert last_named(records, "route")["defined_in"] == "trip/plan.py"


def test_stubs_that_stop_being_partial_are_analysed_again(venv, trip):
    def type_of_total():
        records = psd.analyze(trip, analyzer="ty", environment=venv, workers=1)
        return last_named(list(records), "total")["type"]

    (venv / SITE / "fuel/price.py").write_text("def cost(a) -> int: ...")
    (trip / "trip/drive.py").write_text("from fuel.price import cost\ntotal = cost(1)\n")
    assert type_of_total() == "int"
    (venv / SITE / "fuel-stubs/py.typed").write_text("")
    assert type_of_total() is None


def test_a_copy_has_only_the_markers_that_are_installed(venv, trip):
    def markers():
        tree = attached(venv, trip)
        return [path for root in tree.layout.libraries for path in root.rglob("py.typed")]

    assert len(markers()) == 1
    (venv / SITE / "fuel-stubs/py.typed").unlink()
    assert markers() == []


def test_an_earlier_releases_pin_of_stubs_holds(cold_cache):
    stub, marker = Entry("a-stubs/a.pyi", b"a: int\n"), Entry("a-stubs/py.typed", b"partial\n")
    pin = open_library("pip:a==1", "without a marker", lambda: [stub]).dependency
    library = open_library("pip:a==1", "with a marker", lambda: [stub, marker])
    assert library.dependency != pin and library.meets(pin)
    assert not open_library("pip:a==1", "other code", lambda: [marker]).meets(pin)


def test_only_what_is_used_is_copied_and_only_once(venv, trip, cold_cache, monkeypatch):
    first = attached(venv, trip)
    names = [dependency.name.removesuffix("==1.0") for dependency in first.dependencies]
    assert names == ["dealer", "fuel", "garage", "types-fuel", "tyres"]
    assert all(root.is_relative_to(cold_cache) for root in first.layout.search_path)
    assert not list(cold_cache.rglob("unused.*"))

    copy = next(cold_cache.rglob("core.py"))
    copy.write_text("torn")
    assert attached(venv / SITE, trip) == first
    assert copy.read_text() == CORE
    monkeypatch.setattr(environment_module, "installed_entries", None)
    assert attached(venv, trip) == first


def test_a_store_pins_the_packages_and_notices_a_change(venv, trip, options, monkeypatch, caplog):
    monkeypatch.chdir(venv.parent)
    changes = {"source": trip, "environment": "venv", "dependencies": True, "embedding_model": None}
    store = psd.build("store", **options | changes)
    assert store.manifest.options["environment"] == str(venv)
    assert store.manifest.sources[0]["dependencies"][0]["name"] == "dealer==1.0"
    assert "the environment is read instead" in caplog.text

    module = venv / SITE / "dealer.py"
    before = module.stat()
    module.write_text(DEALER.replace("sell", "sold"))
    os.utime(module, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(psd.SemanticDatasetError, match="has changed since"):
        psd.verify(store, regenerate=True)
    assert "with dealer==1.0, which changed" in caplog.text


def test_editable_and_unrecorded_packages_are_found(venv, tmp_path, caplog):
    site = venv / SITE
    work = write_tree(tmp_path / "work", {"src/a/__init__.py": "", "b.py": "", "own/stale.py": ""})
    install(site, "by_path", {"a.pth": f"# comment\n{TRAP}{work / 'src'}\n"})
    finder = f"{TRAP}MAPPING: dict[str, str] = {{'b': {str(work / 'b')!r}}}\n"
    install(site, "by_finder", {"__editable___b_finder.py": finder})
    install(site, "own", {"own.pth": str(work / "own")})
    install(site, "space_one", {"space/one.py": ""})
    files = {"c/__init__.py": "", "c-2.egg-info/PKG-INFO": "Name: c\nVersion: 2", "loose.py": ""}
    write_tree(site, files | {"broken-1.dist-info/RECORD": ""})
    code = "try: import a, b, c.x\nexcept ImportError: import loose, stale, space.one"
    app = write_tree(tmp_path / "app", {"m.py": code, "pyproject.toml": '[project]\nname = "own"'})
    assert used(venv, app) == ["by-finder==1.0", "by-path==1.0", "c==2", "loose", "space-one==1.0"]
    assert "broken-1.dist-info cannot be read" in caplog.text
    tree = attached(venv, app)
    copied = {file.name for root in tree.layout.libraries for file in root.iterdir()}
    assert copied == {"a", "b.py", "c", "loose.py", "space"}


def test_every_kind_of_editable_hook_is_read_and_not_run(venv, tmp_path):
    site = venv / SITE
    names = ["by_hatch", "by_old_hatch", "by_cmake", "by_meson"]
    files = {f"src/{name}/__init__.py": "def brew() -> int: ..." for name in names}
    work = write_tree(tmp_path / "my work", files)
    hatch, old_hatch, cmake, _ = (str(work / path) for path in files)
    hooks = {
        "by_hatch": ("_editable_impl_by_hatch", f"F.map_module('by_hatch', {hatch!r})"),
        "by_old_hatch": ("_by_old_hatch", f"F.map_module('by_old_hatch', {old_hatch!r})"),
        "by_cmake": ("_by_cmake_editable", f"install({{'by_cmake': {cmake!r}}}, {{}}, None)"),
        "by_meson": ("_by_meson_editable_loader", "install('by-meson', {'by_meson'}, '/build')"),
    }
    origin = json.dumps({"url": work.as_uri(), "dir_info": {"editable": True}})
    for name, (hook, code) in hooks.items():
        install(site, name, {f"{hook}.py": TRAP + code, f"{name}.pth": f"import {hook}"})
        write_tree(site, {f"{name}-1.0.dist-info/direct_url.json": origin})
    code = "".join(f"import {name}\ncups_{name} = {name}.brew()\n" for name in names)
    app = write_tree(tmp_path / "app", {"main.py": code})
    records = list(psd.analyze(app, analyzer="ty", environment=venv, workers=1))
    assert [last_named(records, f"cups_{name}")["type"] for name in names] == ["int"] * 4


def test_what_a_package_imports_under_a_condition_is_copied(venv, tmp_path):
    site = venv / SITE
    client = """\
from . import compat
try:
    import garage.core
except ImportError:
    raise RuntimeError("Install garage.")

class Client(garage.core.Engine):
    def debug(self):
        import unused

if __name__ == "__main__":
    import unused
"""
    files = {"base/client.py": client, "base/compat.py": "if NEW: import fuel"}
    install(site, "base", files | {"base/__init__.py": "", "base/other.py": "import unused"})
    files = {"web/__init__.py": "", "web/testing.py": "from base.client import *"}
    install(site, "web", files, "base")
    install(site, "pytest", {"pytest.py": ""})
    code = "from web.testing import Client\n\ndef test_it(tmp_path):\n    Client().start()\n"
    app = write_tree(tmp_path / "app", {"test_app.py": code})
    names = [name.removesuffix("==1.0") for name in used(venv, app)]
    assert names == ["base", "fuel", "garage", "pytest", "types-fuel", "web"]
    records = list(psd.analyze(app, analyzer="ty", environment=venv, workers=1))
    assert last_named(records, "start")["docstring"] == "Spin the motor up."


def test_an_environment_from_another_machine_is_read(venv, trip, caplog):
    expected, site = used(venv, trip), venv / SITE
    settings = "home = /gone/bin\ninclude-system-site-packages = true\nversion_info = 3.12.4\n"
    write_tree(venv, {"pyvenv.cfg": settings, "lib/python3.9/site-packages/dealer.py": ""})
    install(site, "moved", {"__editable___m_finder.py": "MAPPING = {'fuel': '/gone/fuel'}"})
    write_tree(site, {"moved.pth": "/gone/src\n", "._moved.pth": "\0\5\26\7"})
    (venv / "bin").mkdir()
    for link in (venv / "bin/python3", venv / "lib64", site / "os.py", site / "trip.py"):
        link.symlink_to("/gone/python3.12")
    (site / "loop.pth").symlink_to("loop.pth")
    os.mkfifo(site / "pipe.pth")
    assert used(venv, trip) == expected
    # conda has no settings, but its interpreter is named for its version.
    (venv / "pyvenv.cfg").unlink()
    assert used(venv, trip) == expected
    assert not caplog.text


def test_debians_local_packages_come_before_its_own(tmp_path):
    install(tmp_path / "usr/local/lib/python3.11/dist-packages", "a", {"a.py": ""})
    files = {"a-0.5.egg-info": "Name: a\nVersion: 0.5", "b-2.egg-info": "Name: B\nVersion: 2"}
    write_tree(tmp_path / "usr/lib/python3/dist-packages", files | {"a.py": "", "B.py": ""})
    app = write_tree(tmp_path / "app", {"m.py": "import a, B"})
    assert used(tmp_path / "usr", app) == ["a==1.0", "b==2"]


def test_other_layouts_of_environments(venv, trip, tmp_path):
    expected = used(venv, trip)
    # conda has such a link.
    (venv / "lib/python3.1").symlink_to("python3.12")
    assert used(venv, trip) == expected
    settings = f"home = {venv}/bin\ninclude-system-site-packages = true\n"
    child = write_tree(tmp_path / "child", {"pyvenv.cfg": settings, f"{SITE}/x.py": ""})
    assert used(child, trip) == expected
    (tmp_path / "windows/Lib").mkdir(parents=True)
    (venv / SITE).rename(tmp_path / "windows/Lib/site-packages")
    assert used(tmp_path / "windows", trip) == expected


def test_a_folder_that_is_no_environment_is_named_before_any_source_is_fetched(venv, tmp_path):
    write_tree(venv, {"pyvenv.cfg": "", "lib/python3.9/site-packages/old.py": ""})
    refusals = {
        tmp_path / "absent": "absent is not a folder. Give the folder of a virtual",
        venv / "lib": "lib is no environment.*Give the folder of a virtual",
        tmp_path: "Did you mean .*venv",
        venv: "python3.12 and python3.9. Give one of its site-packages",
    }
    for folder, message in refusals.items():
        with pytest.raises(OptionError, match=message):
            psd.analyze(tmp_path / "no-such-source", environment=folder)
