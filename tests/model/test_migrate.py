"""An earlier release's checkpoint is in today's shape once it is open."""

import json

import pytest
import torch
from helpers import DATA

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.model.migrate import CHECKPOINT_VERSION
from pytorch_semantic_dataset.options.provenance import Provenance

CHECKPOINTS = sorted(DATA.glob("release-*/*model"))


@pytest.mark.parametrize("folder", CHECKPOINTS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_checkpoint_is_saved_again_in_todays_format_with_the_same_logits(folder, tmp_path):
    old = psd.SemanticCodeModel.from_pretrained(folder)
    assert old.generation_config.eos_token_id is not None
    old.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["format_version"] == CHECKPOINT_VERSION
    if folder.name != "untold-model":
        assert config["provenance"].keys() == Provenance.__annotations__.keys() - {"candidates"}

    ids = torch.arange(6)[None]
    batch = {"input_ids": ids, "labels": ids, "semantic_embeddings": torch.ones(1, 6, 8)}
    if old.config.pointer_size:
        batch["candidate_ids"] = ids[..., None]
    logits = psd.SemanticCodeModel.from_pretrained(tmp_path)(**batch).logits
    assert logits.equal(old(**batch).logits) and not logits.equal(old(ids).logits)
