"""Fetching and reading sources of every kind, and choosing their files."""

import io
import os
import random
import shutil
import tarfile
import zipfile

import pytest
from helpers import CORE, GARAGE, git, last_named, write_tree, write_wheel

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import OptionError, SourceError
from pytorch_semantic_dataset.options import resolve_options
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS
from pytorch_semantic_dataset.python.packages import wheels
from pytorch_semantic_dataset.sources.corpus import open_corpus
from pytorch_semantic_dataset.sources.fetch import address_of
from pytorch_semantic_dataset.sources.read import archive as archives
from pytorch_semantic_dataset.sources.read.reading import read_entries
from pytorch_semantic_dataset.sources.select import split_of
from pytorch_semantic_dataset.sources.tree import open_source

# The fixture `wheel_index` keeps only the first of these.
WHEEL_TARGETS = wheels._WHEEL_TARGETS


def paths(tree):
    return [file.path for file in tree.files]


def skips(tree):
    return {skip.path: skip.reason for skip in tree.skipped}


def select(source, **options):
    return open_corpus(resolve_options("default", {"source": source, **options}))


@pytest.fixture
def garage_wheel(wheel_index):
    write_wheel(wheel_index, "garage", "1.0", {"garage/core.py": CORE})


def write_tagged_wheel(index, tag, *headers):
    """Write a wheel of `garage` 1.0 whose one module holds its tag."""
    write_wheel(index.parent, "garage", "1.0", {"tag.py": f"# {tag}"}, *headers)
    (index.parent / "garage-1.0-py3-none-any.whl").rename(index / f"garage-1.0-{tag}.whl")


def write_archive(path, members):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w") as archive:
            for name, text in members:
                info = zipfile.ZipInfo()
                info.filename = name  # the constructor would cut it at a null byte
                archive.writestr(info, text)
    else:
        with tarfile.open(path, "w") as archive:
            for name, text in members:
                info = tarfile.TarInfo()
                info.pax_headers, info.size = {"path": name}, len(text)
                archive.addfile(info, io.BytesIO(text.encode()))
    return str(path)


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


def test_every_form_of_a_pip_pin_gives_one_source(garage_wheel, monkeypatch):
    monkeypatch.setenv("PIP_REQUIRE_HASHES", "1")
    forms = ["garage == 1.0", " garage (==1.0) ", "garage[b, a]==1.0", "garage==1.0"]
    trees = [open_source(f"pip:{form}") for form in forms]
    assert {(tree.name, tree.version, *paths(tree)) for tree in trees} == {
        ("pip:garage==1.0", "1.0", "garage/core.py")
    }
    assert {tree.spec for tree in trees} == {"pip:garage==1.0", "pip:garage[a,b]==1.0"}
    assert {address_of(f"pip:{form}") for form in forms} == {"pip:garage==1.0"}


def test_a_project_with_only_an_sdist_is_explained(garage_wheel, wheel_index):
    (wheel_index / "garage-2.0.tar.gz").touch()
    with pytest.raises(SourceError, match=r"only an sdist.*Download that yourself"):
        open_source("pip:garage==2.0")


@pytest.mark.parametrize(
    ("best", "others", "python"),
    [
        ("cp311-cp311-manylinux_2_17_x86_64", ["cp311-cp311-manylinux_2_17_aarch64"], ">=3"),
        ("cp312-cp312-manylinux_2_27_x86_64", ["cp313-cp313-macosx_11_0_arm64"], ">=3.12"),
        ("cp39-cp39-manylinux_2_35_x86_64", ["pp311-pypy311_pp73-linux_x86_64"], "<3.10"),
        ("cp311-cp311-macosx_10_9_x86_64", ["cp311-cp311-win_amd64"], ">=3"),
        ("py3-none-any", [], ">=3.11.4,<3.13"),
        ("py2-none-any", [], "<3"),
    ],
)
def test_a_wheel_for_any_platform_or_python_will_do(wheel_index, best, others, python):
    for tag in (best, *others):
        write_tagged_wheel(wheel_index, tag, f"Requires-Python: {python}")
    assert open_source("pip:garage==1.0").layout.read("tag.py") == f"# {best}"


def test_the_fixed_targets_come_before_any_other_wheel(wheel_index, monkeypatch):
    monkeypatch.setattr(wheels, "_WHEEL_TARGETS", WHEEL_TARGETS)
    for tag in ("cp311-cp311-macosx_15_0_arm64", "cp311-cp311-manylinux_2_28_x86_64"):
        write_tagged_wheel(wheel_index, tag)
    assert "manylinux" in open_source("pip:garage==1.0").layout.read("tag.py")


@pytest.fixture
def monorepo(tmp_path):
    files = {
        "LICENSE": "Ours",
        "top.py": "",
        "libs/part/__init__.py": "",
        "libs/part/NOTICE": "Its",
    }
    repository = write_tree(tmp_path / "c#", files)
    (repository / "out").symlink_to(tmp_path)
    git(repository, "init", "-qb", "fix#1")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "One")
    return f"git+{repository}@fix#1"


def test_a_git_fragment_is_read_as_pip_reads_it(monorepo):
    assert open_source(f"{monorepo}#egg=part") == open_source(monorepo)
    part = open_source(f"{monorepo}#egg=part&subdirectory=./libs/part/")
    assert (part.name, paths(part)) == ("part", ["__init__.py"])
    assert part.layout.module_name(part.layout.root / "__init__.py") == "part"
    assert part.licences == {"NOTICE": "Its", "repository/LICENSE": "Ours"}
    assert part.spec.endswith(f"@{part.version}#subdirectory=libs/part")
    assert open_source(part.spec) == part
    assert address_of(part.spec) == address_of(f"{monorepo}#subdirectory=libs/part")
    assert address_of(part.spec) != address_of(monorepo)


@pytest.mark.parametrize("folder", ["nowhere", "top.py", "..", "out"])
def test_a_subdirectory_must_be_a_folder_of_the_repository(monorepo, folder):
    with pytest.raises(SourceError, match=f"has no folder {folder} at fix#1"):
        open_source(f"{monorepo}#subdirectory={folder}")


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
    [
        ("no/such/folder", "does not exist"),
        ("odd://host/code.zip", "is a URL"),
        ("pip:torch", "Pin one version"),
        ("pip:torch==2.*", "Pin one version"),
        ("pip:-e==1", "Pin"),
        ("pip:a==1 --hash=sha256:00", "no option of pip"),
        ("pip:a==1; os_name == 'nt'", "Leave out the marker"),
        ("git+file:///nowhere#subdir=a", "Cannot use subdir in the fragment"),
    ],
)
def test_a_wrong_source_is_explained(source, message):
    with pytest.raises(SourceError, match=message):
        open_source(source)


def test_a_cut_archive_is_explained(tmp_path, garage):
    archive = tmp_path / shutil.make_archive(tmp_path / "code", "gztar", garage)
    archive.write_bytes(archive.read_bytes()[:-200])
    with pytest.raises(SourceError, match=r"code\.tar\.gz"):
        open_source(str(archive))


def test_a_damaged_tar_header_does_not_hide_the_later_members(tmp_path):
    archive = tmp_path / "code.tar"
    with tarfile.open(archive, "w") as tar:
        for name in ("a.py", "b.py", "c.py"):
            tar.addfile(tarfile.TarInfo(name))
    archive.write_bytes(archive.read_bytes().replace(b"b.py", b"x.py"))
    with pytest.raises(SourceError, match="damaged"):
        open_source(str(archive))


@pytest.mark.parametrize("kind", ["zip", "tar"])
def test_any_damage_to_an_archive_is_a_failed_source_at_worst(tmp_path, kind):
    archive = tmp_path / f"code.{kind}"
    write_archive(archive, [("é.py", "a = 1"), ("b/c.py", "c = 1")])
    whole, draw, failures = archive.read_bytes(), random.Random(0), 0
    for _ in range(300):
        data = bytearray(whole)
        data[draw.randrange(min(len(data), 3000))] = draw.choice([0, 1, 128, 255])
        archive.write_bytes(data)
        try:
            list(read_entries(archive))
        except SourceError:
            failures += 1
    assert failures > 30


@pytest.mark.parametrize("kind", ["zip", "tar"])
@pytest.mark.parametrize(
    "name",
    [
        "a.py/b.py", "a.py/deep/b.py", "b.py", "a.py/LICENSE", "LICENSE/b.py", "n" * 297 + ".py",
        "n" * 300 + "/b.py", "LICENSE-" + "N" * 300, "d/" * 3000 + "b.py", "a.py\0.py",
    ],
    ids=lambda name: ascii(name[:16]),
)  # fmt: skip
def test_a_name_that_no_file_can_have_costs_only_that_member(tmp_path, kind, name):
    members = [("a.py", "a = 1"), ("b.py/c.py", ""), ("LICENSE", "Ours"), (name, "x"), ("z.py", "")]
    tree = open_source(write_archive(tmp_path / f"code.{kind}", members))
    assert (paths(tree), tree.licences) == (["a.py", "b.py/c.py", "z.py"], {"LICENSE": "Ours"})
    assert tree.layout.read("a.py") == "a = 1"
    assert skips(tree) == {name.replace("\0", "?"): "unusable name"}


def test_of_two_members_with_one_name_the_later_counts_and_the_earlier_is_named(tmp_path):
    members = [("a.py", "old"), ("b.py", "same"), ("./a.py", "new"), ("b.py", "same")]
    tree = open_source(write_archive(tmp_path / "code.tar", members))
    assert (paths(tree), tree.layout.read("a.py")) == (["a.py", "b.py"], "new")
    assert skips(tree) == {"a.py": "duplicate name"}


def test_an_encrypted_or_oddly_packed_member_costs_only_itself(tmp_path):
    with zipfile.ZipFile(tmp_path / "code.zip", "w") as archive:
        for name in ("locked.py", "odd.py", "a.py"):
            archive.writestr(name, "a = 1")
        archive.getinfo("locked.py").flag_bits |= 1
        archive.getinfo("odd.py").compress_type = 9  # Deflate64, which Windows writes
    tree = open_source(str(tmp_path / "code.zip"))
    assert paths(tree) == ["a.py"]
    assert [(skip.path, skip.reason, skip.detail.split()[-1]) for skip in tree.skipped] == [
        ("locked.py", "unreadable", "encrypted"),
        ("odd.py", "unreadable", "method"),
    ]


@pytest.mark.parametrize(
    ("source", "locked", "mode"),
    [
        ("p", "p", 0),
        ("p", "p", 0o400),
        ("p/a.py", "p", 0),
        ("b.py", "b.py", 0),
        ("c.zip", "c.zip", 0),
    ],
)
def test_an_unreadable_source_fails_alone(tmp_path, garage, ordinary_user, source, locked, mode):
    write_tree(tmp_path, {"p/a.py": "a = 1", "b.py": "b = 1"})
    write_archive(tmp_path / "c.zip", [("c.py", "c = 1")])
    (tmp_path / locked).chmod(mode)
    corpus = select([tmp_path / source, garage])
    (tmp_path / locked).chmod(0o700)
    assert list(corpus.trees) == [garage.name]
    (error,) = corpus.failures.values()
    assert f"{tmp_path / source} cannot be read (Permission denied)" in str(error)


def test_unreadable_parts_of_a_folder_are_named(tmp_path, ordinary_user):
    write_tree(tmp_path, dict.fromkeys(["a.py", "b.py", "shut/c.py", "listed/deep/d.py"], ""))
    modes = {"b.py": 0, "shut": 0, "listed": 0o400}
    for name, mode in modes.items():
        (tmp_path / name).chmod(mode)
    tree = open_source(str(tmp_path))
    for name in modes:
        (tmp_path / name).chmod(0o700)
    assert (paths(tree), skips(tree)) == (["a.py"], dict.fromkeys(modes, "unreadable"))


def test_a_pipe_as_the_source_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    with pytest.raises(SourceError, match="not a regular file"):
        open_source(str(tmp_path / "pipe.py"))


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


@pytest.mark.parametrize("wrapper", ["", "project-1.0/"])
def test_only_notices_count_as_licences(tmp_path, wrapper):
    notices = """
        COPYING.LESSER COPYRIGHT LICENSE-APACHE-2.0.txt LICENSE-MIT LICENSE-numpy.txt LICENSE.PSF
        LICENSE_APACHE MIT-LICENSE.txt mit-license.md ThirdPartyNotices.txt UNLICENSE
        LICENSE-tokenizers LICENSES/MIT.txt LICENSES/HAVEN_MIT docs/license.rst p/vendor/six/LICENSE
        p-1.dist-info/licenses/AUTHORS p-1.dist-info/licenses/LICENSES/NUMPY_LICENSE
        p-1.dist-info/licenses/subprojects/fast_float-8.2/LICENSE-BOOST
    """.split()  # noqa: SIM905
    others = """
        config/license.key license_key.json license-key license-key.txt LICENSE_KEY KEY-LICENSE.txt
        LICENSE.lic LICENSE.dat acme_license.txt gurobi.license licenses/acme.txt LICENSES/acme.pem
        p/vendor/six/license.txt web/node_modules/x/LICENSE LICENSES/license-key.txt
        p-1.dist-info/licenses/license.key p-1.dist-info/licenses/license-key secrets/ACME_LICENSE
    """.split()  # noqa: SIM905
    names = [*notices, *others, "setup.py", "p/vendor/six/six.py"]
    folder = write_tree(tmp_path / "in", {wrapper + name: "x" for name in names})
    source = shutil.make_archive(tmp_path / "code", "tar", folder) if wrapper else str(folder)
    assert list(open_source(source).licences) == sorted(notices)


def test_a_freely_named_file_is_a_notice_only_if_it_holds_licence_terms(tmp_path):
    terms = "Redistribution and use in source and binary forms are permitted."
    files = {
        "NUMPY_LICENSE": terms, "LICENSE_FONTS.txt": terms, "config/GUROBI_LICENSE": "KEY=1234",
        "LICENSE_CODE.txt": "XXXX-1234", "hr/TERMINATION_NOTICE.md": "We give no warranty.", "a.py": "",
    }  # fmt: skip
    licences = open_source(str(write_tree(tmp_path, files))).licences
    assert list(licences) == ["LICENSE_FONTS.txt", "NUMPY_LICENSE"]


def test_caches_and_environments_are_not_source(tmp_path, cold_cache):
    write_tree(tmp_path, {"p/a.py": "", "p/venv/lib.py": "", "p/venv/pyvenv.cfg": ""})
    assert paths(open_source(shutil.make_archive(tmp_path / "p", "tar", tmp_path / "p"))) == [
        "a.py"
    ]
    assert paths(open_source(str(tmp_path))) == ["p/a.py"]


@pytest.mark.parametrize("kind", ["zip", "gztar"])
@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_ARCHIVE_BYTES", 500), ("MAX_ARCHIVE_MEMBERS", 5)]
)
def test_an_oversized_archive_is_refused_before_any_entry(
    tmp_path, garage, monkeypatch, kind, limit, value
):
    monkeypatch.setattr(archives, limit, value)
    archive = tmp_path / shutil.make_archive(tmp_path / "code", kind, garage)
    with pytest.raises(SourceError, match="holds more than"):
        next(read_entries(archive))


@pytest.fixture
def large_tar(tmp_path):
    """A compressed tar file that no read buffer can hold, and the content of its members."""
    files = {f"m{number}.py": random.Random(number).randbytes(200_000) for number in range(4)}
    folder = write_tree(tmp_path / "in", files)
    return tmp_path / shutil.make_archive(tmp_path / "code", "gztar", folder), files


def test_a_compressed_tar_is_read_once(large_tar):
    archive, files = large_tar
    found = read_entries(archive)
    first = next(found)
    # The members have been listed by now, and a second pass would find nothing.
    archive.write_bytes(b"")
    assert {entry.path: entry.data for entry in (first, *found)} == files


def test_a_tar_with_more_code_than_is_held_in_memory_is_read_whole(large_tar, monkeypatch):
    archive, files = large_tar
    monkeypatch.setattr(archives, "_READ_AHEAD_BYTES", 300_000)
    assert {entry.path: entry.data for entry in read_entries(archive)} == files


def test_a_damaged_copy_in_the_cache_is_repaired(garage, cold_cache):
    (open_source(str(garage)).layout.root / "garage/core.py").write_text("torn")
    assert open_source(str(garage)).layout.read("garage/core.py") == CORE


@pytest.mark.parametrize("analyzer", ANALYZERS)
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
    corpus = select(tmp_path, exclude="tests", max_bytes=20)
    assert [file.path for file in corpus.files[tmp_path.name]] == ["a.py", "crlf.py"]
    assert corpus.skipped == {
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
        (
            {"PKG-INFO": "License: Whole\n text\nClassifier: License :: OSI :: MIT\n"},
            None,
            "NOASSERTION; MIT",
        ),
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_project_files_are_read_at_any_depth_however_they_were_saved(tmp_path, encoding):
    paths = [
        "pyproject.toml", "a/b/pyproject.toml", "setup.cfg", "requirements.txt", "requirements-dev.in",
        "dev-requirements.txt", "a/requirements/base.txt", "constraints.txt", "uv.lock", "poetry.lock",
        "pdm.lock", "Pipfile", "Pipfile.lock", "pylock.dev.toml", "environment.yml", "a/environment.yaml",
    ]  # fmt: skip
    for path in [*paths, "notes.txt", "a/data.toml"]:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes("# café\r\n".encode(encoding))
    assert open_source(str(tmp_path)).project_files == dict.fromkeys(paths, "# café\n")
