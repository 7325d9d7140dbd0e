"""With no option, a folder is analysed with the environment at its top, and the store says so."""

import shutil

import pytest
from helpers import TOKENIZER, git, last_named, write_tree, write_wheel

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.options import resolve_options
from pytorch_semantic_dataset.sources.corpus import open_corpus

SITE = "lib/python3.12/site-packages"
APP = {"app.py": "from fuel import pump\nimport diary, tyres\n\nlitres = pump()\n"}
QUICK = {
    "analyzer": "ty",
    "tokenizer": TOKENIZER,
    "embedding_model": None,
    "workers": 1,
    "test_size": 0,
}


def make_environment(folder, version="1.0", marker="pyvenv.cfg"):
    about = f"{SITE}/fuel-{version}.dist-info"
    files = {
        marker: "",
        f"{SITE}/fuel.py": "def pump() -> float: ...\n",
        f"{about}/METADATA": f"Name: fuel\nVersion: {version}\n",
        f"{about}/RECORD": "fuel.py,,\n",
    }
    return write_tree(folder, files)


def commit(folder, *paths):
    git(folder, "init", "-q")
    git(folder, "add", *paths)
    git(folder, "commit", "-qm", "Start")


def packages_of(*sources, **options):
    settings = resolve_options("default", {"source": sources, "keep_secrets": True, **options})
    trees = open_corpus(settings, keep_copies=True).trees.values()
    return [[package.name for package in tree.dependencies] for tree in trees]


@pytest.fixture
def project(tmp_path):
    make_environment(tmp_path / "shop/.venv")
    return write_tree(tmp_path / "shop", APP)


def test_a_store_made_with_no_options_says_what_was_seen(project, tmp_path, capsys, caplog):
    write_tree(project, {"ui/a.js": "", "ui/b.JS": "", "run.sh": "", f".venv/{SITE}/c.js": ""})
    commit(project, "app.py")
    quick = {name: value for name, value in QUICK.items() if name != "analyzer"}
    store = psd.build(tmp_path / "store", source=project, **quick)
    assert last_named(store.table("symbols").to_pylist(), "litres")["type"] == "float"
    card = (store.path / "README.md").read_text()
    for text in (capsys.readouterr().err, card):
        assert "Analysed with auto, which saw 1 package of the environment .venv." in text
        assert "could not see: diary (1), tyres (1).\nThe environment lacks these" in text
        assert "Files in other languages, not read: 2 JavaScript, 1 Shell." in text
    assert f"commit `{git(project, 'rev-parse', 'HEAD')}` |" in card
    assert str(tmp_path) not in card and "--analyzer" not in card and "--environment=" not in card
    assert caplog.messages == []

    # A new commit of the same code gives the same store.
    commit(project, "run.sh")
    psd.verify(store, regenerate=True, use_cache=True)
    shutil.rmtree(project / ".venv")
    psd.update(store, analyzer="ty", workers=1)
    assert "analysed with 1 package, and now has no environment" in caplog.text


def test_a_store_without_an_environment_is_not_given_one_in_silence(project, tmp_path, caplog):
    store = psd.build(tmp_path / "store", source=project, environment="none", **QUICK)
    assert "--environment=none" in store.manifest.card
    assert "which saw no packages but the standard library" in store.manifest.card
    psd.verify(store, regenerate=True, use_cache=True)
    assert psd.update(store, workers=1).manifest.sources == store.manifest.sources
    assert caplog.messages == []
    assert psd.build(store.path, source=project, **QUICK).manifest.sources[0]["dependencies"]
    assert "was built with environment=None, which this build does not keep" in caplog.text


def test_built_rows_are_found_by_the_environment_but_not_by_the_commit(project, options):
    def key():
        return psd.PyTorchSemanticDataset(**options | {"source": project}).config_id

    commit(project, "app.py")
    first = key()
    commit(write_tree(project, {"notes.md": ""}), "notes.md")
    assert key() == first
    write_tree(project, {f".venv/{SITE}/fuel.py": "def pump() -> int: ...\n"})
    assert key() != first


def test_each_folder_has_its_own_whatever_its_name(project, tmp_path):
    other, bare = write_tree(tmp_path / "other", APP), write_tree(tmp_path / "bare", APP)
    make_environment(other / "py312", "2.0", "conda-meta/history")
    make_environment(bare / "tools/.venv")
    assert packages_of(project, other, bare) == [["fuel==1.0"], ["fuel==2.0"], []]
    assert packages_of(project, other, environment=other / "py312") == [["fuel==2.0"]] * 2
    assert packages_of(project, environment=None) == [[]]


def test_of_several_the_first_that_can_be_read_is_taken(project, capsys, caplog):
    for name, version in (("a", "3.0"), ("b", "4.0"), ("venv", "2.0")):
        make_environment(project / name, version)
    assert packages_of(project) == [["fuel==1.0"]]
    assert "shop has 4 environments, and .venv is read" in capsys.readouterr().err
    for name, left in ((".venv", ["fuel==2.0"]), ("venv", ["fuel==3.0"])):
        shutil.rmtree(project / name / "lib")
        assert packages_of(project) == [left]
        assert f"shop is analysed without {name}. " in caplog.text


def test_one_that_cannot_be_read_fails_nothing(project, caplog, ordinary_user):
    (project / ".venv/lib").chmod(0)
    assert packages_of(project) == [[]]
    assert "shop is analysed without .venv. " in caplog.text
    (project / ".venv/lib").chmod(0o700)


def test_only_a_folder_supplies_one(project, tmp_path):
    archive = shutil.make_archive(tmp_path / "shop", "gztar", project)
    commit(project, ".")
    assert packages_of(archive, f"git+{project}", project / "app.py") == [[], [], []]
    assert packages_of(project) == [["fuel==1.0"]]


def test_dependencies_are_fetched_only_on_request_and_then_instead(project, wheel_index, caplog):
    write_wheel(wheel_index, "fuel", "2.0", {"fuel.py": ""})
    write_tree(project, {"requirements.txt": "fuel\n"})
    assert packages_of(project) == [["fuel==1.0"]]
    assert packages_of(project, dependencies=True) == [["pip:fuel==2.0"]]
    assert "no effect" not in caplog.text


def by_path_file(environment, private):
    (environment / SITE / "more.pth").write_text(f"{private}\n")


def by_link_to_a_file(environment, private):
    (environment / SITE / "diary.py").symlink_to(private / "diary.py")


def by_link_to_a_hidden_file(environment, private):
    shutil.copy(private / "diary.py", environment.parent / ".env")
    (environment / SITE / "diary.py").symlink_to(environment.parent / ".env")


def by_being_a_link(environment, private):
    shutil.copy(private / "diary.py", environment / SITE)
    environment.symlink_to(shutil.move(environment, private / "venv"))


def by_its_base_python(environment, private):
    write_tree(private, {f"{SITE}/diary.py": (private / "diary.py").read_text()})
    settings = f"home = {private}/bin\ninclude-system-site-packages = true\n"
    (environment / "pyvenv.cfg").write_text(settings)


@pytest.mark.parametrize(
    "lead_out",
    [
        by_path_file,
        by_link_to_a_file,
        by_link_to_a_hidden_file,
        by_being_a_link,
        by_its_base_python,
    ],
)
def test_only_the_users_own_may_lead_to_other_files(project, tmp_path, caplog, lead_out):
    lead_out(project / ".venv", write_tree(tmp_path / "private", {"diary.py": '"""Dear diary."""'}))
    assert packages_of(project) == [[]]
    assert f"If you trust it, give --environment {project / '.venv'}." in caplog.text
    assert packages_of(project, environment=project / ".venv") == [["diary", "fuel==1.0"]]
    commit(project, "app.py")
    assert packages_of(project) == [["diary", "fuel==1.0"]]
    commit(project, ".venv")
    assert packages_of(project) == [[]]


def test_an_editable_install_that_is_not_imported_costs_nothing(project, tmp_path):
    by_path_file(project / ".venv", write_tree(tmp_path / "other", {"unused.py": ""}))
    assert packages_of(project) == [["fuel==1.0"]]


def test_completion_finds_the_environment_above_a_package(project, base_model):
    write_tree(project / ".venv" / SITE, {"fuel.py": "class Tank:\n    litres = 1\n"})
    code = "from fuel import Tank\nTank().li\n"
    write_tree(project, {"pyproject.toml": "", "src/cart/__init__.py": "", "src/cart/a.py": code})
    text = psd.complete(
        base_model, project / "src/cart/a.py", 2, 9, constrain=True, max_new_tokens=4
    )
    assert text.startswith("tres")
    # A build of the project would not read this one.
    script = write_tree(project, {".ci/check.py": "import os\nos.getcw\n"}) / ".ci/check.py"
    assert psd.complete(base_model, script, 2, 8, constrain=True, max_new_tokens=1).startswith("d")
