"""A source's dependencies are fetched for the analyzer, and stay pinned in a store."""

import base64
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import CORE, last_named, write_tree, write_wheel

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.python.packages import wheels
from pytorch_semantic_dataset.sources.libraries import dependencies
from pytorch_semantic_dataset.sources.libraries.dependencies import Libraries
from pytorch_semantic_dataset.sources.libraries.library import open_library
from pytorch_semantic_dataset.sources.tree import open_source

TRIP = "import dealer\nimport garage\n\ndealer.sell().start()\ngarage.core.Engine\n"
DEALER = "from garage.core import Engine\n\ndef sell() -> Engine:\n    return Engine()\n"
TRAP = "open(__file__ + '.ran', 'w')\n"


@pytest.fixture
def trip(wheel_index):
    """A source that reaches `garage` only through an extra of `dealer`, which depends on `trip` in turn."""
    for version in ("1.0", "3.0"):
        write_wheel(
            wheel_index, "garage", version, {"garage/__init__.py": TRAP, "garage/core.py": CORE}
        )
    needs = ["garage<3; extra == 'cars'", "boats; extra == 'boats'", "trip"]
    write_wheel(wheel_index, "dealer", "2.0", {"dealer.py": DEALER}, *requires(needs))
    needs = ["Dealer[cars] (>=1)", "cuda; platform_system == 'Linux'", "own @ file:///own.whl"]
    return write_wheel(wheel_index, "trip", "1.0", {"trip.py": TRIP}, *requires(needs))


def requires(needs):
    return [f"Requires-Dist: {need}" for need in needs]


def test_calls_into_dependencies_resolve(trip, cold_cache):
    for analyzer in ("jedi", "ty"):
        assert last_named(psd.analyze(trip, analyzer=analyzer), "start")["definition"] is None
        records = list(psd.analyze(trip, analyzer=analyzer, dependencies=True))
        assert {record["file_path"] for record in records} == {"trip.py"}
        start = last_named(records, "start")
        assert (start["module"], start["docstring"]) == ("garage.core", "Spin the motor up.")
        assert (start["defined_in"], start["defined_line"]) == (None, None)
        assert last_named(records, "Engine")["definition"] == "class Engine"
    assert not list(cold_cache.rglob("*.ran"))


def test_dependencies_stay_pinned(trip, options, tmp_path, wheel_index, cold_cache, caplog):
    options = options | {"source": trip, "dependencies": True, "embedding_model": None}
    store = psd.build(tmp_path / "store", **options)
    (source,) = store.manifest.sources
    assert [d["name"] for d in source["dependencies"]] == ["pip:dealer==2.0", "pip:garage==1.0"]
    assert source["missing_dependencies"] == ["own"]
    assert "into own stay unresolved" in caplog.text
    card = (store.path / "README.md").read_text()
    assert "`dealer==2.0 garage==1.0`" in card and " --dependencies " in card

    write_wheel(wheel_index, "garage", "2.0", {"garage/core.py": "class Engine: ..."})
    shutil.rmtree(cold_cache)
    psd.verify(store, regenerate=True)
    assert psd.build(store.path, **options).manifest == store.manifest
    assert wheels.pin_requirement("garage<3") == "pip:garage==2.0"

    write_wheel(wheel_index, "dealer", "2.0", {"dealer.py": "changed = True"})
    shutil.rmtree(cold_cache)
    with pytest.raises(
        psd.SemanticDatasetError, match=r"analysed with pip:dealer==2\.0.*other code"
    ):
        psd.build(store.path, **options)


def test_a_wheels_data_folders_are_import_roots(wheel_index, tmp_path):
    write_wheel(wheel_index, "garage", "1.0", {"garage-1.0.data/platlib/garage/core.py": CORE})
    files = {"trip-1.0.data/purelib/dealer.py": DEALER, "trip.py": TRIP}
    write_wheel(wheel_index, "trip", "1.0", files, *requires(["garage; extra == 'cars'"]))
    source = "pip:trip[cars]==1.0"
    for analyzer in ("jedi", "ty"):
        records = list(psd.analyze(source, analyzer=analyzer, dependencies=True, workers=1))
        assert last_named(records, "sell")["module"] == "dealer"
        assert last_named(records, "start")["module"] == "garage.core"

    layout = Libraries().attach(open_source(source), ()).layout
    moved = layout.moved(lambda copy: tmp_path / copy.name)
    trees = layout.base.parent
    assert moved.search_path == tuple(tmp_path / p.relative_to(trees) for p in layout.search_path)


def test_threads_that_want_one_wheel_at_once_open_it_once(wheel_index, monkeypatch):
    write_wheel(wheel_index, "garage", "1.0", {"garage/core.py": CORE})
    tree = open_source(
        write_wheel(wheel_index, "trip", "1.0", {"trip.py": TRIP}, *requires(["garage"]))
    )
    opened, both_are_opening = [], threading.Barrier(2)

    def open_slowly(source, key, read):
        opened.append(source)
        # This gives the other thread the chance to come in too, if nothing holds it back.
        with suppress(threading.BrokenBarrierError):
            both_are_opening.wait(timeout=1)
        return open_library(source, key, read)

    monkeypatch.setattr(dependencies, "open_library", open_slowly)
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(Libraries().attach, [tree, tree], [(), ()])
    assert opened == ["pip:garage==1.0"]
    assert first == second and len(first.dependencies) == 1


def publish(index, releases):
    """Write a wheel for each `NAME VERSION`, which has the given requirements."""
    for release, needs in releases.items():
        name, version = release.split()
        write_wheel(index, name, version, {f"{name}.py": f"# {version}"}, *requires(needs))


def attach(folder, files, pins=()):
    tree = open_source(str(write_tree(folder, {"trip.py": TRIP} | files)))
    return Libraries().attach(tree, pins)


def chosen(tree):
    return [dependency.name.removeprefix("pip:") for dependency in tree.dependencies]


def test_a_missing_wheel_or_a_conflict_costs_only_that_package(wheel_index, tmp_path, caplog):
    releases = {
        # Only an ancient release does without the project that has no wheel.
        "dealer 1": ["fuel<2"],
        "dealer 2": ["garage", "parser", "fuel<2"],
        "dealer 3": ["garage>=2", "parser", "fuel<2"],
        "garage 1": [],
        "garage 2": [],
        "insurer 1": ["garage<2", "own", "fuel>=2"],
        "fuel 1": [],
        "own 1": [],
    }
    publish(wheel_index, releases)
    (wheel_index / "parser-1.tar.gz").touch()
    wheel = wheel_index / "insurer-1-py3-none-any.whl"
    wheel.rename(wheel_index / "insurer-1-cp38-cp38-win_amd64.whl")
    project = '[project]\nname = "own"\ndependencies = ["dealer", "insurer"]'
    tree = attach(tmp_path / "own", {"pyproject.toml": project})
    assert chosen(tree) == ["dealer==2", "fuel==1", "garage==1", "insurer==1"]
    assert tree.missing_dependencies == ("parser",)
    assert "into parser stay unresolved: it has only an sdist" in caplog.text
    assert "with fuel 1, although insurer requires fuel>=2" in caplog.text


def test_locks_and_pins_hold_until_the_source_asks_for_another_version(wheel_index, tmp_path):
    publish(wheel_index, {"garage 1": [], "garage 2": [], "garage 3": [], "unused 1": []})
    lock = (
        '[[package]]\nname = "garage"\nversion = "1"\n[[package]]\nname = "unused"\nversion = "1"'
    )
    project = '[project]\ndependencies = ["garage"]'
    locked = attach(tmp_path / "locked", {"pyproject.toml": project, "uv.lock": lock})
    assert chosen(locked) == ["garage==1"]
    pins = locked.dependencies
    assert chosen(attach(tmp_path / "free", {"pyproject.toml": project}, pins)) == ["garage==1"]
    files = {"pyproject.toml": project, "requirements.txt": "garage==2"}
    assert chosen(attach(tmp_path / "edited", files, pins)) == ["garage==2"]


@pytest.fixture
def private_index(wheel_index):
    """Serves the wheels at `/simple/` to `me:secret`. Yields its host, and the paths asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            folder, name = self.path.strip("/").split("/")[-2:]
            links = [f'<a href="/files/{w.name}">w</a>' for w in wheel_index.glob(f"{name}-*")]
            body = (
                (wheel_index / name).read_bytes() if folder == "files" else "".join(links).encode()
            )
            password = f"Basic {base64.b64encode(b'me:secret').decode()}"
            self.send_response(200 if self.headers["Authorization"] == password else 401)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_only_the_index_in_pips_settings_is_asked(
    private_index, wheel_index, tmp_path, monkeypatch, caplog
):
    host, asked = private_index
    other = f"http://me:secret@{host}/other"
    needs = ["garage<2", f"tool @ {other}/tool-1-py3-none-any.whl"]
    publish(wheel_index, {"garage 1": [], "garage 2": [], "dealer 1": needs})
    index = f"http://me:secret@{host}/simple"
    (tmp_path / "pip.conf").write_text(
        f"[download]\nindex-url = {index}\nextra-index-url = {index}"
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    for name in ("PIP_NO_INDEX", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "no-such-folder"))
    monkeypatch.setenv("UV_INDEX", f"{other}/simple")
    files = {
        "requirements.txt": f"-i {other}/simple\n-f {other}/x\n-r {other}/r.txt\ngarage\ndealer",
        "uv.toml": f'index-url = "{other}/simple"',
        "pyproject.toml": f'[[tool.uv.index]]\nurl = "{other}/simple"',
    }
    monkeypatch.chdir(write_tree(tmp_path / "source", files))
    tree = attach(tmp_path / "source", files)
    assert chosen(tree) == ["dealer==1", "garage==1"]
    assert tree.missing_dependencies == ("tool",)
    assert not [path for path in asked if path.startswith("/other")]
    assert "includes a URL" in caplog.text and "secret" not in caplog.text

    asked.clear()
    assert attach(tmp_path / "source", files) == tree and not asked
