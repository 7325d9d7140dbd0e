"""A source's dependencies are fetched for the analyzer, and stay pinned in a store."""

import base64
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from helpers import CORE, last_named, write_tree, write_wheel
from pip._internal.models.index import PyPI

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.sources.libraries import fetched
from pytorch_semantic_dataset.sources.libraries.dependencies import Libraries
from pytorch_semantic_dataset.sources.libraries.library import open_library
from pytorch_semantic_dataset.sources.tree import Dependency, open_source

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
    assert chosen(Libraries().attach(open_source(trip), ())) == ["dealer==2.0", "garage==2.0"]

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

    monkeypatch.setattr(fetched, "open_library", open_slowly)
    with ThreadPoolExecutor(2) as threads:
        first, second = threads.map(Libraries().attach, [tree, tree], [(), ()])
    assert opened == ["pip:garage==1.0"]
    assert first == second and len(first.dependencies) == 1


def publish(index, releases, modules=None):
    """Write a wheel for each `NAME VERSION`, which has the given requirements and one module."""
    for release, needs in releases.items():
        name, version = release.split()
        path = (modules or {}).get(name, f"{name}.py")
        write_wheel(index, name, version, {path: f"# {version}"}, *requires(needs))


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
    files = {"pyproject.toml": project, "cover.py": "import insurer"}
    tree = attach(tmp_path / "own", files)
    assert chosen(tree) == ["dealer==2", "fuel==1", "garage==1", "insurer==1"]
    assert tree.missing_dependencies == ("parser",)
    assert "into parser stay unresolved: it has only an sdist" in caplog.text
    assert "with fuel 1, although insurer requires fuel>=2" in caplog.text

    publish(wheel_index, {"fuel 2": [], "garage 1.5": []})
    assert attach(tmp_path / "own", files, tree.dependencies) == tree


def test_no_ancient_release_is_taken_to_do_without_a_wheel(wheel_index, tmp_path):
    releases = {
        "dealer 1": ["config", "fuel<2"],
        "config 1": [],
        "config 2": ["parser==1", "tyres"],
        "parser 2": [],
        "tyres 1": [],
        "fuel 1": [],
        "fuel 2": ["unheard-of"],
    }
    publish(wheel_index, releases)
    (wheel_index / "parser-1.tar.gz").touch()
    tree = attach(tmp_path / "source", {"requirements.txt": "dealer", "trip.py": "import dealer"})
    assert chosen(tree) == ["config==2", "dealer==1", "fuel==1", "tyres==1"]
    assert tree.missing_dependencies == ("parser==1",)


def test_only_what_is_imported_is_fetched(wheel_index, tmp_path, caplog, capsys):
    modules = {
        "pyyaml": "yaml/__init__.py",
        "types_pyyaml": "yaml-stubs/__init__.pyi",
        "pymupdf": "fitz/__init__.py",
        "protobuf": "google/protobuf/__init__.py",
        "google_auth": "google/auth/__init__.py",
        "types_six": "six-stubs/__init__.pyi",
    }
    declared = [*modules, "yamllint", "ruff", "pandas", "pytest", "httpx", "web"]
    releases = {f"{name} 1": [] for name in [*declared, "numpy", "stranger"]}
    publish(wheel_index, releases | {"pandas 1": ["numpy<2"], "numpy 2": []}, modules)
    write_wheel(wheel_index, "web", "1", {"web.py": "try: import httpx\nexcept ImportError: pass"})
    files = {
        "requirements.txt": "\n".join(declared),
        "trip.py": "import fitz, numpy, stranger, web, yaml\nfrom google.protobuf import message",
        "test_trip.py": "def test_it(tmp_path): ...",
    }
    tree = attach(tmp_path / "source", files)
    used = ["httpx", "numpy", "protobuf", "pymupdf", "pytest", "pyyaml", "types-pyyaml", "web"]
    assert chosen(tree) == [f"{name}==1" for name in used]
    assert not (
        tree.missing_dependencies or caplog.text or "Downloading" in capsys.readouterr().err
    )


def test_unusual_declarations_give_their_package_and_no_other(wheel_index, tmp_path, caplog):
    publish(wheel_index, {"six 1.16.0": [], "s 1": [], "i 1": [], "x 1": []})
    code = "import six, s, i, x\n"
    declarations = {
        "conda": {"environment.yml": "dependencies:\n  - python=3.11\n  - pip:\n      six"},
        "pdm": {"pyproject.toml": '[tool.pdm.dev-dependencies]\ntest = "six"'},
        "script": {"trip.py": f'# /// script\n# dependencies = ["six==1.16.0"]\n# ///\n{code}'},
        "freeze": {"requirements.txt": "six @ file:///build/six_1600000000000/work"},
        "export": {"requirements.txt": "six=1.16.0=pypi_0"},
    }
    libraries = Libraries()
    for name, files in declarations.items():
        tree = open_source(str(write_tree(tmp_path / name, {"trip.py": code} | files)))
        assert chosen(libraries.attach(tree, ())) == ["six==1.16.0"], name
    assert not caplog.text


def test_a_project_for_a_newer_python_gets_its_wheels(wheel_index, tmp_path):
    publish(wheel_index, {"dealer 1": [], "dealer 2": ["garage; python_version >= '3.12'"]})
    publish(wheel_index, {"garage 1": []})
    wheel = wheel_index / "dealer-2-py3-none-any.whl"
    wheel.rename(wheel_index / "dealer-2-cp312-cp312-macosx_11_0_arm64.whl")
    tree = attach(tmp_path / "source", {"requirements.txt": "dealer; python_version >= '3.12'"})
    assert chosen(tree) == ["dealer==2", "garage==1"]


def test_a_wheel_shows_only_its_own_files_and_an_earlier_releases_pin_holds(wheel_index, tmp_path):
    private = write_tree(tmp_path / "private", {"diary.py": ""})
    files = {
        "dealer.py": DEALER,
        "dealer.pth": f"{private}\nimport os; open({str(tmp_path / 'ran')!r}, 'w')\n",
        "dealer-1.data/scripts/sell.py": "#!python\n",
    }
    write_wheel(wheel_index, "dealer", "1", files)
    project = {"requirements.txt": "dealer", "trip.py": "import dealer"}
    tree = attach(tmp_path / "source", project)
    assert [file.name for file in tree.layout.libraries[0].iterdir()] == ["dealer.py"]
    assert not (tmp_path / "ran").exists()

    publish(wheel_index, {"dealer 2": []})
    # This is what release 0.6.0 pinned for that wheel.
    pins = (
        Dependency(
            "pip:dealer==1", "1e41b5f6ec792434948c7181bb1926a8a51ff83efaea9ebeb04e565070257b04"
        ),
    )
    assert attach(tmp_path / "source", project, pins).dependencies == pins
    with pytest.raises(psd.SemanticDatasetError, match=r"analysed with pip:dealer==0\.5"):
        attach(tmp_path / "source", project, [Dependency("pip:dealer==0.5", "")])


def test_locks_and_pins_hold_until_the_source_asks_for_another_version(wheel_index, tmp_path):
    publish(wheel_index, {"garage 1": [], "garage 2": [], "garage 3": [], "unused 1": []})
    # The public index is no other index, though the user has one of their own.
    release = f'version = "1"\nsource.registry = "{PyPI.simple_url}"\n'
    lock = "".join(f'[[package]]\nname = "{name}"\n{release}' for name in ("garage", "unused"))
    project = '[project]\ndependencies = ["garage"]'
    locked = attach(tmp_path / "locked", {"pyproject.toml": project, "uv.lock": lock})
    assert chosen(locked) == ["garage==1"]
    pins = locked.dependencies
    assert chosen(attach(tmp_path / "free", {"pyproject.toml": project}, pins)) == ["garage==1"]
    files = {"pyproject.toml": project, "requirements.txt": "garage==2"}
    assert chosen(attach(tmp_path / "edited", files, pins)) == ["garage==2"]

    # The lock is out of date, so its pin of an indirect dependency gives way too.
    publish(wheel_index, {"garage 4": ["unused>=2"], "unused 2": []})
    files = {"pyproject.toml": project.replace("garage", "garage>3"), "uv.lock": lock}
    upgraded = attach(tmp_path / "upgraded", files, pins)
    assert chosen(upgraded) == ["garage==4", "unused==2"]
    publish(wheel_index, {"unused 3": []})
    assert attach(tmp_path / "upgraded", files, upgraded.dependencies) == upgraded


@pytest.fixture
def private_index(wheel_index, tmp_path, monkeypatch):
    """Is pip's index, for `me:secret`. Yields its host, and the paths asked for."""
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
            status = 200 if self.headers["Authorization"] == password else 401
            status = 400 if name == "broken" else status
            if status == 200 and (
                part := re.match(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "")
            ):
                self.send_response(206)
                self.send_header("Content-Range", f"bytes {part[1]}-{part[2]}/{len(body)}")
                body = body[int(part[1]) : int(part[2]) + 1]
            else:
                self.send_response(status)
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
        index = f"http://me:secret@127.0.0.1:{server.server_port}/simple"
        settings = f"[download]\nindex-url = {index}\nextra-index-url = {index}"
        (tmp_path / "pip.conf").write_text(settings)
        monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
        for name in ("PIP_NO_INDEX", "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "no-such-folder"))
        yield f"127.0.0.1:{server.server_port}", asked
        server.shutdown()


def test_only_the_index_in_pips_settings_is_asked(
    private_index, wheel_index, tmp_path, monkeypatch, caplog
):
    host, asked = private_index
    other = f"http://me:secret@{host}/other"
    needs = ["garage<2", f"tool @ {other}/tool-1-py3-none-any.whl"]
    publish(wheel_index, {"garage 1": [], "garage 2": [], "dealer 1": needs})
    monkeypatch.setenv("UV_INDEX", f"{other}/simple")
    files = {
        "requirements.txt": f"--extra-index-url {other}/simple\n-f {other}/x\ngarage\ndealer",
        "requirements-dev.txt": f"-r {other}/r.txt",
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


def test_a_page_that_the_index_fails_to_give_costs_only_its_package(
    private_index, wheel_index, tmp_path, caplog
):
    publish(wheel_index, {"dealer 1": ["broken", "garage"], "garage 1": []})
    tree = attach(tmp_path / "source", {"requirements.txt": "dealer"})
    assert (chosen(tree), tree.missing_dependencies) == (["dealer==1", "garage==1"], ("broken",))
    assert "into broken stay unresolved: uv failed" in caplog.text and "secret" not in caplog.text


def test_nothing_is_asked_about_tools_or_names_from_elsewhere(
    private_index, wheel_index, tmp_path, cold_cache, caplog
):
    host, asked = private_index
    taken = ["by_path", "by_index", "indirect"]
    releases = {f"{name} 1": [] for name in [*taken, "garage", "pyyaml", "yamllint", "ruff"]}
    publish(wheel_index, releases | {"dealer 1": ["indirect"]}, {"pyyaml": "yaml.py"})
    project = f"""
[project]
dependencies = ["yamllint", "ruff", "dealer", "garage", "pyyaml", "by-path", "by-index"]
[tool.uv]
index = [
  {{name = "theirs", url = "http://{host}/other/simple", explicit = true}},
  {{name = "mine", url = "http://{host}/simple/", explicit = true}},
]
[tool.uv.sources]
by-path = {{path = "../by_path"}}
by-index = {{index = "theirs"}}
garage = {{index = "mine"}}
indirect = {{git = "http://{host}/other/indirect.git"}}
"""
    files = {"pyproject.toml": project, "more.py": "import by_path, by_index, indirect, yaml"}
    tree = attach(tmp_path / "source", files)
    assert chosen(tree) == ["dealer==1", "garage==1", "pyyaml==1"]
    assert tree.missing_dependencies == ("by-index", "by-path", "indirect")
    assert {re.split("[/-]", path)[2] for path in asked} == {"dealer", "garage", "pyyaml"}
    assert "or add its index to pip's settings" in caplog.text
    # The list of its files was read in parts, with the index's password.
    assert not list(cold_cache.glob("wheels/pyyaml-1"))
    assert not [
        file for file in cold_cache.glob("wheels/*.sqlite*") if b"secret" in file.read_bytes()
    ]
