"""Real PyTorch source, from its pinned wheel."""

import doctest

import pytest
from helpers import REPO, last_named
from pages import code_blocks
from store_digests import assert_as_recorded

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.options import PYTORCH


@pytest.mark.parametrize("analyzer", ["jedi", "ty"])
def test_names_resolve_across_files(analyzer):
    records = list(psd.analyze(PYTORCH, include="torch/nn/modules/linear.py", analyzer=analyzer))
    assert last_named(records, "Module")["defined_in"] == "torch/nn/modules/module.py"
    assert last_named(records, "kaiming_uniform_")["module"] == "torch.nn.init"
    assert last_named(records, "empty")["defined_in"] == "torch/_C/_VariableFunctions.pyi"
    assert next(r for r in records if r["name"] == "input")["type"] == "Tensor"
    assert sum(record["definition"] is not None for record in records) > 0.9 * len(records)
    assert not any(
        "/tmp" in record["description"] or "0x" in record["description"] for record in records
    )


def test_the_readmes_row_comes_from_the_small_preset_with_its_real_models(monkeypatch):
    monkeypatch.chdir(REPO)
    (session,) = code_blocks("README.md", "pycon")
    example = doctest.DocTestParser().get_doctest(session, {}, "README.md", None, 0)
    result = doctest.DocTestRunner().run(example, clear_globs=False)
    assert result.attempted > 0
    assert result.failed == 0
    assert len(example.globs["rows"]) == 4


def test_the_small_presets_ids_and_descriptions_have_their_recorded_digests(tmp_path):
    # These are the README's rows, so the test above has left their analysis in the cache.
    assert_as_recorded("small-5-rows", tmp_path)
