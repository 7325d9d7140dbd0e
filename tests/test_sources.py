import io
import os
import shutil
import tarfile

import pytest
from helpers import CORE, GARAGE, git, last_named, write_tree, write_wheel

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import OptionError, SourceError
from pytorch_semantic_dataset.options import resolve_options
from pytorch_semantic_dataset.sources import entries, wheels
from pytorch_semantic_dataset.sources.corpus import open_corpus
from pytorch_semantic_dataset.sources.fetch import name_of
from pytorch_semantic_dataset.sources.select import split_of
from pytorch_semantic_dataset.sources.tree import open_source


def paths(tree):
    return [file.path for file in tree.files]


def select(source, **options):
    return open_corpus(resolve_options("default", {"source": source, **options}))


@pytest.fixture
def garage_wheel(wheel_index):
    write_wheel(wheel_index, "garage", "1.0", {"garage/core.py": CORE})


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
@pytest.mark.parametrize("wrapper", ["", "garage-1.0/"])
def test_an_archive_equals_its_folder(tmp_path, garage, kind, wrapper):
    write_tree(tmp_path / "in", {wrapper + name: text for name, text in GARAGE.items()})
    tree = open_source(shutil.make_archive(tmp_path / "code", kind, tmp_path / "in"))
    assert tree.digest == open_source(str(garage)).digest
    assert tree.licences == {"LICENSE": "Anyone may use this.\n"}


def test_a_wheel_comes_through_pip_and_a_damaged_copy_is_fetched_again(garage_wheel, cold_cache):
    tree = open_source("pip:garage==1.0")
    assert (paths(tree), tree.version, len(tree.licences)) == (["garage/core.py"], "1.0", 1)
    next(cold_cache.rglob("*.whl")).write_bytes(b"torn")
    assert open_source("pip:garage==1.0").digest == tree.digest


def test_a_wheel_with_another_digest_is_refused(garage_wheel, monkeypatch):
    monkeypatch.setitem(wheels.PINNED_DIGESTS, "pip:garage==1.0", "0" * 64)
    with pytest.raises(SourceError, match="SHA-256"):
        open_source("pip:garage==1.0")


def test_a_failed_download_is_explained(garage_wheel):
    with pytest.raises(SourceError, match=r"cannot download a wheel for pip:garage==2\.0"):
        open_source("pip:garage==2.0")


def test_git_refs_are_pinned_to_their_commit(tmp_path):
    write_tree(tmp_path, {"a.py": "a = 1\n"})
    git(tmp_path, "init", "-q")
    git(tmp_path, "add", ".")
    git(tmp_path, "commit", "-qm", "One")
    git(tmp_path, "tag", "release/1")
    first = git(tmp_path, "rev-parse", "HEAD")
    git(tmp_path, "mv", "a.py", "b.py")
    git(tmp_path, "commit", "-qm", "Two")
    url = f"git+{tmp_path.as_uri()}"
    for ref in ("release/1", first, first[:8]):
        tree = open_source(f"{url}@{ref}")
        assert (paths(tree), tree.spec) == (["a.py"], f"{url}@{first}")
    assert paths(open_source(url)) == ["b.py"]
    with pytest.raises(SourceError, match="cannot fetch nowhere"):
        open_source(f"{url}@nowhere")
    shutil.rmtree(tmp_path / ".git")
    assert paths(open_source(f"{url}@{first}")) == ["a.py"]  # from the cache


@pytest.mark.parametrize(
    ("source", "message"),
    [("no/such/folder", "does not exist"), ("pip:torch", "Pin one version"), ("pip:-e==1", "Pin")],
)
def test_a_wrong_source_is_explained(source, message):
    with pytest.raises(SourceError, match=message):
        open_source(source)


def test_a_cut_archive_is_explained(tmp_path, garage):
    archive = tmp_path / shutil.make_archive(tmp_path / "code", "gztar", garage)
    archive.write_bytes(archive.read_bytes()[:-200])
    with pytest.raises(SourceError, match=r"code\.tar\.gz"):
        open_source(str(archive))


def test_links_out_of_a_folder_are_not_followed(tmp_path):
    outside = write_tree(tmp_path / "outside", {"secret.py": "secret = 1\n"})
    source = write_tree(tmp_path / "source", {"a.py": "a = 1\n", ".venv/lib.py": "b = 1\n"})
    (source / "file.py").symlink_to(outside / "secret.py")
    (source / "folder").symlink_to(outside)
    (source / "loop.py").symlink_to(source / "loop.py")
    (source / "inside.py").symlink_to(source / "a.py")
    os.mkfifo(source / "pipe.py")
    tree = open_source(str(source))
    assert paths(tree) == ["a.py", "inside.py"]
    assert {skip.path for skip in tree.skipped} == {
        ".venv",
        "file.py",
        "folder",
        "loop.py",
        "pipe.py",
    }


def test_members_that_lead_out_of_an_archive_are_skipped(tmp_path):
    with tarfile.open(tmp_path / "code.tar", "w") as tar:
        for name in ("a.py", "../up.py", str(tmp_path / "absolute.py")):
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
        link = tarfile.TarInfo("link.py")
        link.type, link.linkname = tarfile.SYMTYPE, "../a.py"
        tar.addfile(link)
    tree = open_source(str(tmp_path / "code.tar"))
    assert paths(tree) == ["a.py"]
    assert [skip.reason for skip in tree.skipped] == ["unsafe path", "unsafe path", "link"]


def test_only_notices_count_as_licences(tmp_path):
    notices = [
        "COPYING.LESSER",
        "LICENSE-APACHE-2.0.txt",
        "LICENSE-MIT",
        "LICENSE-numpy.txt",
        "LICENSES/MIT.txt",
        "docs/license.rst",
    ]
    secrets = ["config/license.key", "license_key.json", "license-key", "license-key.txt"]
    write_tree(tmp_path, dict.fromkeys([*notices, *secrets], "x"))
    assert list(open_source(str(tmp_path)).licences) == notices


def test_caches_and_environments_are_not_source(tmp_path, cold_cache):
    write_tree(tmp_path, {"p/a.py": "", "p/venv/lib.py": "", "p/venv/pyvenv.cfg": ""})
    assert paths(open_source(shutil.make_archive(tmp_path / "p", "tar", tmp_path / "p"))) == [
        "a.py"
    ]
    assert paths(open_source(str(tmp_path))) == ["p/a.py"]


def test_an_oversized_archive_is_refused(tmp_path, garage, monkeypatch):
    monkeypatch.setattr(entries, "MAX_ARCHIVE_BYTES", 500)
    with pytest.raises(SourceError, match="holds more than"):
        open_source(shutil.make_archive(tmp_path / "code", "zip", garage))


def test_a_damaged_copy_in_the_cache_is_repaired(garage, cold_cache):
    (open_source(str(garage)).layout.root / "garage/core.py").write_text("torn")
    assert open_source(str(garage)).layout.read("garage/core.py") == CORE


@pytest.mark.parametrize("analyzer", ["jedi", "ty"])
@pytest.mark.parametrize(
    ("prefix", "source", "defined_in"),
    [("src/", "", "src/garage/core.py"), ("", "garage", "core.py")],
    ids=["src layout", "the package itself"],
)
def test_imports_resolve_in_common_layouts(tmp_path, analyzer, prefix, source, defined_in):
    write_tree(tmp_path, {prefix + name: text for name, text in GARAGE.items()})
    start = last_named(
        psd.analyze(tmp_path / source, analyzer=analyzer, include="trip0.py"), "start"
    )
    assert (start["module"], start["defined_in"]) == ("garage.core", defined_in)


def test_files_left_out_are_counted_by_reason(tmp_path):
    files = {
        "a.py": "a = 1",
        "b.py": "a = 1",
        "big.py": "b = 1" * 9,
        "c.pyi": "c: int",
        "empty.py": "",
    }
    write_tree(tmp_path, files | {"tests/deep/t.py": "t = 1", "crlf.py": b"z\r\n", "lf.py": b"z\n"})
    selection = select(tmp_path, exclude="tests", max_bytes=20)
    assert [file.path for file in selection.files[tmp_path.name]] == ["a.py", "crlf.py"]
    assert selection.skipped == {
        "copy of another file": 2, "not included": 1, "stub": 1, "too large": 1, "too small": 1,
    }  # fmt: skip


def test_an_empty_selection_says_why(garage):
    with pytest.raises(SourceError, match="10 not included"):
        select(garage, include="nothing/**")


def test_splits_follow_the_share_and_the_seed():
    names = [f"file{n}.py" for n in range(4000)]
    held_out = [{n for n in names if split_of(n, seed, 0.2) == "test"} for seed in (1, 2)]
    assert all(720 < len(names) < 880 for names in held_out)
    assert len(held_out[0] & held_out[1]) < 220


@pytest.mark.parametrize(
    ("files", "version", "licence"),
    [
        ({"pyproject.toml": '[project]\nversion = "2.1"\nlicense = "MIT"'}, "2.1", "MIT"),
        ({"pyproject.toml": '[project]\nlicense = {text = "ISC"}'}, None, "ISC"),
        ({"pyproject.toml": "[project"}, None, None),
        ({"pyproject.toml": "[project]\nlicense = 3"}, None, None),
        ({"PKG-INFO": "Version: 3\nLicense: Old\nLicense-Expression: 0BSD\n"}, "3", "0BSD"),
        ({"PKG-INFO": "License: Whole\n text\nClassifier: License :: OSI :: MIT\n"}, None, "MIT"),
        ({"vendored/PKG-INFO": "Version: 3\nLicense: MIT\n"}, None, None),
    ],
)
def test_version_and_licence_are_read_from_metadata(tmp_path, files, version, licence):
    tree = open_source(str(write_tree(tmp_path, files | {"a.py": "a = 1"})))
    assert (tree.version, tree.metadata.licence, tree.licences) == (version, licence, {})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_list_file_adds_to_the_sources(tmp_path, encoding, line_end):
    lines = ["# Ours", "pip:a==1  # pinned", "", "  my códe/c#  ", "git+ssh://git@host/r@v1", "/b"]
    lines += ["git+git@host:r@v1", "git+../r@v1"]
    (tmp_path / "list").write_bytes(line_end.join(lines).encode(encoding))
    options = resolve_options("small", {"source": "first", "sources": tmp_path / "list"})
    assert options.source[5:] == (lines[6], f"git+{tmp_path}/../r@v1")
    assert options.source[:5] == ("first", "pip:a==1", f"{tmp_path}/my códe/c#", lines[4], "/b")
    assert options.max_sequences is None


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "Cannot read"), (b"# none\n", "lists no source"), (b"\xe9", "UTF-8"), (b"a\0", "null")],
)
def test_a_wrong_list_file_is_explained(tmp_path, content, message):
    if content:
        (tmp_path / "list").write_bytes(content)
    with pytest.raises(OptionError, match=message):
        resolve_options("default", {"sources": tmp_path / "list"})


@pytest.mark.parametrize(
    "source",
    [
        "pip:a==1 -i https://me:secret@host",
        "pip:a @ https://me:secret@host",
        "https://me:secret@host",
    ],
)
def test_a_password_in_a_wrong_source_is_not_repeated(source):
    with pytest.raises(SourceError) as error:
        open_source(source)
    assert "secret" not in f"{error.value} {name_of(source)}"
