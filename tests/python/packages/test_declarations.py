"""Dependencies are read from the files in which projects declare them."""

import json
import shutil

import pytest
from helpers import write_tree

from pytorch_semantic_dataset.python.packages.declared.version_ranges import poetry_versions
from pytorch_semantic_dataset.sources.libraries.declarations import read_declarations
from pytorch_semantic_dataset.sources.tree import open_source

REQUIREMENTS = """\
# A comment, which ends with a backslash \\
--extra-index-url https://me:secret@example.invalid/simple
a == 1.0 \\
    --hash=sha256:00 \\
    --hash=sha256:11
B_b[fast]>=2  # why
torch==2.1.0+cu118
nvidia-cublas-cu12==12.1
windows-only; sys_platform == "win32"
-e git+https://me:secret@example.invalid/c.git#egg=c
d @ https://example.invalid/d.zip
./wheels/e-1.0-py3-none-any.whl
"""
FROM_REQUIREMENTS = ["a==1.0", "b-b[fast]>=2", "torch==2.1.0", "c @", "d @", "e @"]
PEP_621 = """
[project]
name = "own"
dependencies = ["a>=1", "old; python_version < '3.8'"]
optional-dependencies = {plots = ["b"]}
[dependency-groups]
test = ["c"]
dev = [{include-group = "test"}, "d"]
"""
POETRY = """
[tool.poetry.dependencies]
python = "^3.9"
a = "^1.2"
b = {version = "~2.1.3", extras = ["x"], optional = true}
c = [{version = "1.0", python = "<3.10"}, {version = "2.0", python = "~2.7 || ^3.10"}]
d = {git = "https://example.invalid/d.git"}
windows-only = {version = "*", platform = "win32"}
[tool.poetry.group.test.dependencies]
e = "*"
"""
SETUP_CFG = """
[options]
install_requires =
    # 100% needed
    a>=1
    old; python_version < "3"
[options.extras_require]
one-line = b; c
docs = file: requirements/docs.txt
"""
SETUP_PY = """
import setuptools
open(__file__ + ".ran", "w")
BASE = ["a>=1"]
setuptools.setup(
    name="own",
    install_requires=BASE + ["b", *("c",)],
    extras_require={"x": "d", ":python_version < '3'": ["old"]},
)
"""
UV_LOCK = """
[[package]]
name = "a"
version = "1"
source = {registry = "https://example.invalid"}
resolution-markers = ["python_full_version < '3.10'"]
[[package]]
name = "a"
version = "2"
source = {registry = "https://example.invalid"}
resolution-markers = ["python_full_version == '3.10.*'", "python_full_version >= '3.11'"]
[[package]]
name = "b"
version = "1"
source = {git = "https://example.invalid/b"}
[[package]]
name = "own"
source = {editable = "."}
"""
PYLOCK = """
packages = [
  {name = "a", version = "1", marker = "'dev' in dependency_groups"},
  {name = "windows-only", version = "1", marker = "os_name == 'nt'"},
  {name = "b", vcs = {type = "git"}},
]
"""
PIPFILE_LOCK = {"_meta": {"hash": {}}, "default": {"a": {"version": "==1"}}, "develop": {"b": {}}}
SCRIPT = """\
# /// script
# requires-python = ">=3.13"
# dependencies = ["six==1.16.0", "new; python_version >= '3.13'"]
# ///
import six
"""
EXPORTED = """\
a==1 ; python_version >= "3.12" and python_version < "4.0"
b==2 ; python_full_version >= "3.12.3" and python_version < "3.13"
b==3 ; python_version >= "3.13"
"""
FORKED_PYLOCK = """
packages = [
  {name = "a", version = "2", marker = "python_version >= '3.12' and 'dev' in dependency_groups"},
  {name = "a", version = "1", marker = "python_version < '3.12' and 'dev' in dependency_groups"},
]
"""
FORKED_POETRY_LOCK = """
package = [
  {name = "a", version = "2", groups = ["main"], markers = {main = "python_version >= '3.12'"}},
  {name = "a", version = "1", groups = ["main"], markers = {main = "python_version < '3.12'"}},
  {name = "b", version = "1", python-versions = ">=3.8"},
  {name = "b", version = "2", python-versions = ">=3.10"},
  {name = "b", version = "3", python-versions = ">=3.12"},
]
"""
DYNAMIC = '[tool.setuptools.dynamic]\ndependencies = {file = ["requirements/z.in"]}'


def declared(folder, files):
    return read_declarations(open_source(str(write_tree(folder, {"app.py": ""} | files))))


def shown(needs):
    return [f"{need.project} @" if need.is_url else str(need) for need in needs]


@pytest.mark.parametrize(
    ("files", "needs"),
    [
        ({"requirements-dev.txt": REQUIREMENTS}, FROM_REQUIREMENTS),
        ({"pyproject.toml": PEP_621}, ["a>=1", "b", "c", "d"]),
        ({"pyproject.toml": POETRY}, ["a<2,>=1.2", "b[x]<2.2,>=2.1.3", "c==2.0", "d @", "e"]),
        (
            {"pyproject.toml": DYNAMIC, "requirements/z.in": "z", "requirements.txt": "a"},
            ["z", "a"],
        ),
        ({"setup.cfg": SETUP_CFG, "requirements/docs.txt": "d"}, ["a>=1", "b", "c", "d"]),
        ({"setup.py": SETUP_PY}, ["a>=1", "b", "c", "d"]),
        ({"uv.lock": UV_LOCK}, ["a==2", "b @"]),
        ({"poetry.lock": '[[package]]\nname = "a"\nversion = "1"'}, ["a==1"]),
        ({"pylock.toml": PYLOCK}, ["a==1", "b @"]),
        ({"Pipfile.lock": json.dumps(PIPFILE_LOCK)}, ["a==1", "b"]),
        ({"Pipfile": '[packages]\na = "*"\nb = {version = ">1", extras = ["x"]}'}, ["a", "b[x]>1"]),
        ({"environment.yml": "dependencies:\n- python=3.11\n- pip\n- pip:\n  - a>1"}, ["a>1"]),
        ({"environment.yml": "dependencies:\n- pip:\n    six"}, ["six"]),
        ({"environment.yml": "dependencies:\n- pip: -r pins", "pins": "six"}, ["six"]),
        ({"environment.yml": "dependencies:\n- six=1.16=pyhd3_1\n- zlib=1.2=h5_0"}, ["six==1.16"]),
        ({"pyproject.toml": '[tool.pdm.dev-dependencies]\ntest = "six"'}, ["six"]),
        ({"pyproject.toml": '[dependency-groups]\ntest = "six"'}, ["six"]),
        ({"Pipfile": '[docs]\nsix = {extras = "all"}'}, ["six[all]"]),
        ({"run.py": SCRIPT}, ["six==1.16.0", "new"]),
        ({"requirements.txt": "six @ file:///build/six_1600000000000/work"}, ["six"]),
        ({"requirements.txt": "_libgcc_mutex=0.1=main\nsix=1.16.0=pypi_0"}, ["six==1.16.0"]),
        ({"requirements.txt": "-e .\n-e .[dev]\n-e file:///${PROJECT_ROOT}/\nsix"}, ["six"]),
        ({"requirements.txt": EXPORTED}, ["a==1", "b==2"]),
        ({"pylock.toml": FORKED_PYLOCK}, ["a==1"]),
        ({"poetry.lock": FORKED_POETRY_LOCK}, ["b==2", "a==1", "b==1"]),
        ({"PKG-INFO": "Name: own\nRequires-Dist: a\nRequires-Dist: b; extra == 'x'"}, ["a", "b"]),
    ],
)
def test_each_kind_of_file_is_read(tmp_path, cold_cache, files, needs):
    found = declared(tmp_path / "source", files)
    assert (shown(found.needs), found.problems) == (needs, [])
    assert not list(tmp_path.rglob("*.ran"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "requirements.txt").write_text(REQUIREMENTS, encoding, newline="\r\n")
    assert shown(declared(tmp_path, {}).needs) == FROM_REQUIREMENTS


@pytest.mark.parametrize(
    ("poetry", "standard"),
    [
        ("^1.2.3", ">=1.2.3,<2"),
        ("^0.2.3", ">=0.2.3,<0.3"),
        ("^0.0.3", ">=0.0.3,<0.0.4"),
        ("^0.0", ">=0.0,<0.1"),
        ("^2.0b1", ">=2.0b1,<3"),
        ("~1", ">=1,<2"),
        ("~=1.2", "~=1.2"),
        ("1.2.*", "==1.2.*"),
        (">= 1.2 < 1.5", ">=1.2,<1.5"),
        ("^1 || ^2", ">=2,<3"),
    ],
)
def test_poetrys_versions(poetry, standard):
    assert poetry_versions(poetry) == standard


def test_every_project_of_a_monorepo_counts_also_in_an_archive(tmp_path):
    files = {
        "requirements.txt": "-r deps/base.txt\n-c constraints.txt\n-e ./libs/core[x]",
        "deps/base.txt": "a\n--requirement=../requirements.txt\n-e libs/core",
        "constraints.txt": "a<2\nunused==1",
        "libs/core/setup.py": "setup(name='My_Core', install_requires=['b'])",
        "api/pyproject.toml": '[project]\nname = "api"\ndependencies = ["my-core", "c"]',
        "api/poetry.lock": '[[package]]\nname = "c"\nversion = "3"',
    }
    found = declared(tmp_path / "in/repo-1.0", files)
    assert (found.projects, found.problems) == ({"my-core", "api"}, [])
    assert shown(found.needs) == ["a", "my-core", "c", "b"]
    assert shown(found.constraints) == ["a<2", "unused==1", "c==3"]
    archive = shutil.make_archive(tmp_path / "repo", "gztar", tmp_path / "in")
    assert read_declarations(open_source(archive)) == found


OTHER = "https://example.invalid/simple"
OWN_INDEX = f'[[tool.poetry.source]]\nname = "own"\nurl = "{OTHER}"\n'
PDM_INDEX = f'[[tool.pdm.source]]\nurl = "{OTHER}"\n'
LOCKS_A = '[[package]]\nname = "a"\nversion = "1"\n'
NEEDS_A = '[project]\ndependencies = ["a"]\n'


@pytest.mark.parametrize(
    ("path", "text", "origin"),
    [
        ("pyproject.toml", '[tool.uv.sources]\nA = {path = "../a"}', ""),
        ("pyproject.toml", '[tool.uv.sources]\na = [{git = "x", marker = "os_name == \'nt\'"}]', ""),
        ("pyproject.toml", '[project]\ndependencies = 1\n[tool.uv.sources]\na.workspace = true', ""),
        ("pyproject.toml", f'{NEEDS_A}[[tool.uv.index]]\nurl = "{OTHER}"\ndefault = true', OTHER),
        ("pyproject.toml", '[tool.uv]\noverride-dependencies = ["a @ file:///a"]', ""),
        ("pyproject.toml", '[project]\ndependencies = ["a @ {root:uri}/a"]', ""),
        ("pyproject.toml", f'{NEEDS_A}[tool.poetry.dependencies]\na = {{path = "../a"}}', ""),
        ("pyproject.toml", f'{OWN_INDEX}[tool.poetry.dependencies]\na = {{source = "own"}}', OTHER),
        ("pyproject.toml", NEEDS_A + OWN_INDEX, OTHER),
        ("pyproject.toml", f'{NEEDS_A}{PDM_INDEX}include_packages = ["a*"]', OTHER),
        ("pdm.lock", f'{LOCKS_A}url = "{OTHER}/a.whl"', ""),
        ("uv.lock", f'{LOCKS_A}source.registry = "{OTHER}"', OTHER),
        ("poetry.lock", f'{LOCKS_A}source = {{type = "legacy", url = "{OTHER}"}}', OTHER),
        ("pylock.toml", f'[[packages]]\nname = "a"\nindex = "{OTHER}"', OTHER),
        ("Pipfile", f'[[source]]\nname = "own"\nurl = "{OTHER}"\n[packages]\na = "*"', OTHER),
        ("requirements.txt", f"a\n--index-url={OTHER}", OTHER),
        ("requirements.txt", "a @ file:///home/me/a ; os_name == 'nt'", ""),
        ("requirements.txt", "git+https://example.invalid/me/a.git@v1", ""),
        ("requirements.txt", "./vendor/a-1.0.tar.gz", ""),
        ("requirements.txt", "-e ../../a/", ""),
        ("setup.py", "setup(dependency_links=['https://example.invalid/x#egg=a-1.0'])", ""),
        ("run.py", '# /// script\n# [tool.uv.sources]\n# a = {path = "../a"}\n# ///', ""),
    ],
)  # fmt: skip
def test_a_name_that_comes_from_elsewhere_is_known_as_such(tmp_path, path, text, origin):
    found = declared(tmp_path, {path: text, "docs/requirements.txt": "a\nb"})
    assert {name: found.origins.get(name) for name in "ab"} == {"a": {origin}, "b": None}


def test_an_included_file_is_not_read_if_it_is_ignored_or_outside(tmp_path):
    files = {"requirements.txt": "-r private.txt\n-r link.txt", ".gitignore": "private.txt"}
    write_tree(tmp_path, {"source/private.txt": "a", "outside.txt": "b"})
    (tmp_path / "source/link.txt").symlink_to("../outside.txt")
    found = declared(tmp_path / "source", files)
    assert (found.needs, len(found.problems)) == ([], 2)


@pytest.mark.parametrize(
    ("path", "text", "problem"),
    [
        ("pyproject.toml", "[project]\nname = secret", "cannot be parsed at line 2"),
        (
            "pyproject.toml",
            "[project]\ndependencies = 1",
            "dependencies is missing or has the wrong",
        ),
        ("pyproject.toml", '[project.dependencies]\na = "1"', "wrong type"),
        ("run.py", "\n# /// script\n# dependencies = secret\n# ///", "cannot be parsed at line 3"),
        ("pyproject.toml", '[tool.poetry.dependencies]\na = "^x"', "for a is malformed"),
        ("setup.cfg", "secret", "cannot be parsed at line 1"),
        ("setup.py", "\nprint 'secret'", "cannot be parsed at line 2"),
        ("setup.py", "a = a\nsetup(install_requires=a + read())", "is computed"),
        ("uv.lock", "[[package]]", "is missing"),
        ("Pipfile.lock", "<<<<<<< HEAD", "cannot be parsed at line 1"),
        ("environment.yml", "dependencies: [pytorch]", "conda's packages"),
        ("requirements.txt", "a; 'x' in extras", "for a is malformed"),
        ("requirements.txt", "a=1.0", "for a is malformed"),
        ("requirements.txt", "-r ../../secrets.txt", "../../secrets.txt, which is missing"),
        ("requirements.txt", "git+https://me:secret@example.invalid/a", "by a URL"),
        ("requirements.txt", "-e ../../elsewhere", "no project of the source"),
    ],
)
def test_a_bad_file_is_named_and_the_others_count(tmp_path, path, text, problem):
    found = declared(tmp_path, {f"part/{path}": text, "requirements.txt": "good"})
    (message,) = found.problems
    assert message.startswith(f"part/{path}: ") and problem in message
    assert "secret" not in message.replace("secrets.txt", "")
    assert shown(found.needs) == ["good"]
