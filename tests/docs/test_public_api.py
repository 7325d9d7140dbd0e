"""Every public name is documented, and its examples run."""

import doctest
import inspect
import json
import pkgutil
import shutil
from importlib import import_module

import pytest
from helpers import GARAGE, write_tree

import pytorch_semantic_dataset as psd

NAMES = [name for name in psd.__all__ if name != "__version__"]
FUNCTIONS_AND_CLASSES = [name for name in NAMES if not name.endswith("Error")]
PROBLEM = {
    "question": "Print a line in capitals.",
    "solutions": json.dumps(["line = input()\nprint(line.upper())\n"]),
    "starter_code": "",
    "input_output": "",
}


@pytest.fixture(scope="module")
def example_folder(tmp_path_factory, base_model):
    """What the examples expect to find in the working directory."""
    folder = tmp_path_factory.mktemp("examples")
    source = write_tree(folder / "my_project", GARAGE)
    (folder / "problems.jsonl").write_text(json.dumps(PROBLEM))
    shutil.copytree(base_model, folder / "base_model")
    store = psd.build(folder / "store", "small", source=source, analyzer="ty", alignment="causal")
    psd.train(store, base_model, folder / "model", steps=1, context_length=32)
    return folder


def own_members(cls):
    """Return a class's public members, and those that our other classes document for it in full."""
    return {
        name: getattr(cls, name)
        for base in cls.__mro__
        if base.__module__.startswith(psd.__name__)
        for name, member in vars(base).items()
        if not name.startswith("_") and hasattr(member, "__get__")
        if base is cls or "Args:" in (getattr(cls, name).__doc__ or "")
    }


@pytest.mark.parametrize("name", NAMES)
def test_examples_run(name, example_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(example_folder, tmp_path / "work"))
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(getattr(psd, name), name, globs={"psd": psd}):
        runner.run(test)
    assert runner.failures == 0
    assert runner.tries > 0 or name not in FUNCTIONS_AND_CLASSES


@pytest.mark.parametrize("name", FUNCTIONS_AND_CLASSES)
def test_arguments_results_and_errors_are_documented(name):
    public = getattr(psd, name)
    documented = {name: public}
    if inspect.isclass(public):
        documented |= own_members(public)
    else:
        assert "Raises:" in public.__doc__
    for label, member in documented.items():
        text = inspect.getdoc(member)
        assert text, label
        is_inherited = member is not public and member.__doc__ is None
        if callable(member) and not is_inherited:
            signature = inspect.signature(member)
            for parameter in signature.parameters.keys() - {"self"}:
                assert f"{parameter}:" in text, f"{label}: {parameter}"
            if not inspect.isclass(member) and signature.return_annotation is not None:
                assert "Return" in text or "Yield" in text, label


def test_no_module_hides_a_public_name():
    for module in pkgutil.iter_modules(psd.__path__):
        if module.name != "__main__":
            import_module(f"{psd.__name__}.{module.name}")
    assert [name for name in NAMES if not callable(getattr(psd, name))] == []
