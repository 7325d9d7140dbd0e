"""Real PyTorch source, from its pinned wheel."""

import pytest
from helpers import last_named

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


def test_the_small_preset_with_its_real_models():
    rows = psd.load("small", max_sequences=5)
    assert (len(rows["train"]), len(rows["test"])) == (4, 1)
    assert rows["train"][0]["file_path"].startswith("torch/nn/")
    assert len(rows["train"][0]["semantic_embeddings"][0]) == 384
