import copy
import json

import pytest
import torch
from torch.nn import functional as F
from transformers import (
    AutoModelForCausalLM,
    GPT2Config,
    GPT2LMHeadModel,
    Trainer,
    TrainingArguments,
)

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import DataError, ModelError

WIDTH = 16


def awake(model):
    """Random fusion weights, as if after training: an untrained one hides every leak."""
    torch.manual_seed(1)
    for parameter in model.fusion.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return model.eval()


@pytest.fixture(params=["llama", "gpt2"])
def model(request, base_model):
    gpt2 = GPT2LMHeadModel(GPT2Config(n_embd=16, n_layer=1, n_head=2))
    return awake(psd.SemanticCodeModel(base_model if request.param == "llama" else gpt2, WIDTH))


@pytest.fixture
def batch():
    torch.manual_seed(0)
    positions = torch.randint(0, 2, (2, 12))
    return {
        "input_ids": torch.randint(0, 999, (2, 12)),
        "semantic_embeddings": F.normalize(torch.randn(2, 12, WIDTH), dim=-1)
        * positions[..., None],
        "semantic_positions": positions,
    }


def changed(batch, where, fields=("input_ids", "semantic_embeddings", "semantic_positions")):
    other = copy.deepcopy(batch)
    for name in fields:
        other[name][where] = (
            1 - other[name][where] if name != "input_ids" else other[name][where] + 1
        )
    return other


def trainer(model, data, tokenizer, folder, **settings):
    settings = {"max_steps": 2, "per_device_train_batch_size": 2, "learning_rate": 0.01} | settings
    arguments = TrainingArguments(
        folder, report_to="none", dataloader_pin_memory=False, disable_tqdm=True, **settings
    )
    return Trainer(model, arguments, psd.SemanticDataCollator(tokenizer), data)


def test_an_untrained_model_equals_its_base(base_model, batch):
    expected = AutoModelForCausalLM.from_pretrained(base_model)(
        batch["input_ids"], labels=batch["input_ids"]
    )
    output = psd.SemanticCodeModel(base_model, WIDTH)(**batch, labels=batch["input_ids"])
    assert torch.equal(output.logits, expected.logits)
    torch.testing.assert_close(output.loss, expected.loss)


@pytest.mark.parametrize("field", ["input_ids", "semantic_embeddings", "semantic_positions"])
def test_the_future_and_other_rows_change_nothing(model, batch, field):
    before = model(**batch).logits
    after = model(**changed(batch, (0, slice(6, None)), [field])).logits
    assert torch.equal(before[0, :6], after[0, :6]) and torch.equal(before[1], after[1])
    assert not torch.equal(before[0, 6:], after[0, 6:])


def test_a_packed_document_does_not_see_the_one_before(model, batch):
    batch |= {
        "position_ids": torch.arange(12).remainder(6).repeat(2, 1),
        "attention_mask": torch.ones(2, 12),
    }
    before, after = model(**batch).logits, model(**changed(batch, (0, slice(6)))).logits
    assert torch.equal(before[0, 6:], after[0, 6:])


def test_rows_without_symbols_or_targets_give_no_nan(model, batch):
    batch["semantic_positions"].zero_()
    for labels in (batch["input_ids"], torch.full((2, 12), -100)):
        model(**batch, labels=labels).loss.backward()
        assert all(p.grad.isfinite().all() for p in model.parameters())


def test_a_cache_gives_the_same_logits(model, batch):
    ids, vectors = batch["input_ids"], batch["semantic_embeddings"]
    cache = model(ids[:, :-1], vectors[:, :-1], use_cache=True).cache
    last = model(ids[:, -1:], vectors, cache=cache, use_cache=True).logits
    torch.testing.assert_close(last[:, 0], model(**batch).logits[:, -1], atol=1e-4, rtol=1e-4)


def test_the_collator_pads_every_field_and_masks_prompts(tokenizer):
    rows = [
        {
            "input_ids": ids,
            "semantic_embeddings": [[0.5, 0.5]] * len(ids),
            "source_ids_lens": 1,
            "file_path": "a",
        }
        for ids in ([0, 0, 0], [8, 0])
    ]
    batch = psd.SemanticDataCollator(tokenizer, pad_to_multiple_of=2)(rows)
    assert batch["labels"].tolist() == [[-100, 0, 0, -100], [-100, 0, -100, -100]]
    assert batch["attention_mask"].tolist() == [[1, 1, 1, 0], [1, 1, 0, 0]]
    assert batch["semantic_embeddings"].sum(dim=-1).tolist() == batch["attention_mask"].tolist()


def test_shifted_labels_are_never_shifted_twice(causal_store, base_model, tokenizer):
    window = psd.PackedDataset.from_store(causal_store, 128, mask_boundaries=True).map_style()[0]
    model, collate = (
        awake(psd.SemanticCodeModel(base_model, WIDTH)),
        psd.SemanticDataCollator(tokenizer),
    )
    output = model(**collate([window]))
    losses = F.cross_entropy(output.logits[0], window["labels"], reduction="none")
    torch.testing.assert_close(output.loss, losses[window["loss_mask"] > 0].mean())
    with pytest.raises(DataError, match="loss_mask is gone"):
        collate([{name: window[name] for name in ("input_ids", "labels")}])
    with pytest.raises(DataError, match="not been collated"):
        model(**torch.utils.data.default_collate([window]))


def test_vectors_can_be_looked_up_on_the_models_device(causal_store, base_model, tokenizer):
    model, collate = (
        awake(psd.SemanticCodeModel(base_model, WIDTH)),
        psd.SemanticDataCollator(tokenizer),
    )
    dense, ids = (
        collate([psd.PackedDataset.from_store(causal_store, 32, vectors=v).map_style()[1]])
        for v in (True, False)
    )
    with pytest.raises(DataError, match="use_vectors"):
        model(**ids)
    model.use_vectors(causal_store.vectors)
    assert torch.equal(model(**ids).logits, model(**dense).logits)


@pytest.fixture(params=["store rows", "dense rows", "windows", "transformers windows"])
def data(request, causal_store):
    if "rows" in request.param:
        rows = causal_store.dataset("train", "causal")
        return rows if request.param == "store rows" else rows.to_dataset()
    layout = "shifted" if request.param == "windows" else "transformers"
    return psd.PackedDataset.from_store(
        causal_store, 24, layout=layout, mask_boundaries=True
    ).map_style()


def test_four_accumulation_steps_equal_one_large_batch(data, base_model, tokenizer, tmp_path):
    results = []
    for size, steps in ((8, 1), (2, 4)):
        torch.manual_seed(0)
        model = awake(psd.SemanticCodeModel(base_model, provenance=psd.provenance(data)))
        settings = {"per_device_train_batch_size": size, "gradient_accumulation_steps": steps}
        loss = trainer(
            model,
            data,
            tokenizer,
            tmp_path,
            max_steps=1,
            optim="sgd",
            max_grad_norm=0,
            save_strategy="no",
            **settings,
        ).train()
        results.append((loss.training_loss, model.state_dict()))
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-5)


def test_trainer_evaluates(data, base_model, tokenizer, tmp_path):
    model = psd.SemanticCodeModel(base_model, WIDTH)
    assert trainer(model, None, tokenizer, tmp_path).evaluate(data)["eval_loss"] > 9


@pytest.mark.parametrize("frozen", [False, True])
def test_trainer_saves_loads_and_resumes(
    causal_store, base_model, tokenizer, tmp_path, batch, frozen
):
    data = psd.PackedDataset.from_store(causal_store, 24).map_style()

    def new_model():
        return psd.SemanticCodeModel(
            base_model, provenance=psd.provenance(data), freeze_base=frozen
        )

    unbroken = new_model()
    trainer(unbroken, data, tokenizer, tmp_path / "a", max_steps=4, save_steps=2).train()
    resumed = new_model()
    trainer(resumed, data, tokenizer, tmp_path / "b", max_steps=4).train(
        str(tmp_path / "a/checkpoint-2")
    )
    loaded = psd.SemanticCodeModel.from_pretrained(tmp_path / "a/checkpoint-4")
    for other in (resumed, loaded):
        torch.testing.assert_close(other.eval()(**batch).logits, unbroken.eval()(**batch).logits)
    assert loaded.config.provenance == psd.provenance(causal_store)
    assert loaded.get_input_embeddings().weight is loaded.get_output_embeddings().weight
    assert loaded.get_input_embeddings().weight.requires_grad != frozen
    assert (
        torch.equal(loaded.get_input_embeddings().weight, new_model().get_input_embeddings().weight)
        == frozen
    )
    assert loaded.fusion.from_own.weight.any()


def test_other_data_is_refused_with_both_sides_named(causal_store, base_model, batch):
    made = psd.provenance(causal_store)
    model = psd.SemanticCodeModel(base_model, provenance=made)
    model.check(causal_store)
    for changes, message in [
        ({"tokenizer": "gpt2", "tokenizer_revision": "0"}, "SmolLM2-135M.*gpt2"),
        ({"embedding_model": "e5", "embedding_revision": "0"}, "embedder.*e5"),
        ({"embedding_dim": 8}, "8 wide.*16"),
    ]:
        with pytest.raises(DataError, match=message):
            model.check(made | changes)
    with pytest.raises(DataError, match=r"4 wide.*16"):
        model(batch["input_ids"], batch["semantic_embeddings"][..., :4])


def test_span_provenance_warns_of_the_leak(store, base_model, caplog):
    psd.SemanticCodeModel(base_model, provenance=psd.provenance(store))
    assert "span alignment leaks" in caplog.text


def test_a_newer_checkpoint_is_refused(base_model, tmp_path):
    psd.SemanticCodeModel(base_model, WIDTH).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["format_version"] == 1
    (tmp_path / "config.json").write_text(json.dumps(config | {"format_version": 2}))
    with pytest.raises(ModelError, match="format version 2"):
        psd.SemanticCodeModel.from_pretrained(tmp_path)
