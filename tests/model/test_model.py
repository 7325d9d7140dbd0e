"""SemanticCodeModel and the collator, alone and under Trainer."""

import copy
import json
from itertools import pairwise

import pytest
import torch
from models import WIDTH, as_if_trained, reading, rows_of, tiny_base, trainable, trainer
from peft import LoraConfig, PromptTuningConfig, get_peft_model
from safetensors.torch import load_file
from torch.nn import functional as F
from transformers import (
    AutoModelForCausalLM,
    GPT2Config,
    GPT2LMHeadModel,
    modeling_flash_attention_utils,
)

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import DataError, ModelError


@pytest.fixture(params=["llama", "gpt2"])
def model(request, base_model):
    gpt2 = GPT2LMHeadModel(GPT2Config(n_embd=16, n_layer=1, n_head=2))
    return as_if_trained(reading(base_model if request.param == "llama" else gpt2))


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
    """Return a copy of the batch in which these fields have other values at the index `where`."""
    other = copy.deepcopy(batch)
    for name in fields:
        if name == "input_ids":
            other[name][where] += 1
        else:
            other[name][where] = 1 - other[name][where]
    return other


def test_an_untrained_model_equals_its_base(base_model, batch):
    expected = AutoModelForCausalLM.from_pretrained(base_model)(
        batch["input_ids"], labels=batch["input_ids"]
    )
    output = reading(base_model)(**batch, labels=batch["input_ids"])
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
    model = as_if_trained(reading(base_model))
    collate = psd.SemanticDataCollator(tokenizer)
    output = model(**collate([window]))
    losses = F.cross_entropy(output.logits[0], window["labels"], reduction="none")
    torch.testing.assert_close(output.loss, losses[window["loss_mask"] > 0].mean())
    with pytest.raises(DataError, match="loss_mask is gone"):
        collate([{name: window[name] for name in ("input_ids", "labels")}])
    with pytest.raises(DataError, match="not been collated"):
        model(**torch.utils.data.default_collate([window]))


def test_vectors_can_be_looked_up_on_the_models_device(causal_store, base_model, tokenizer):
    model = as_if_trained(reading(base_model))
    collate = psd.SemanticDataCollator(tokenizer)
    dense = collate([psd.PackedDataset.from_store(causal_store, 32).map_style()[1]])
    ids = collate([psd.PackedDataset.from_store(causal_store, 32, vectors=False).map_style()[1]])
    with pytest.raises(DataError, match="use_vectors"):
        model(**ids)
    model.use_vectors(causal_store.vectors)
    assert torch.equal(model(**ids).logits, model(**dense).logits)


@pytest.fixture(params=["store rows", "dense rows", "span rows", "windows", "transformers windows"])
def data(request, causal_store):
    if request.param == "span rows":
        return causal_store.dataset("train", "span")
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
        model = as_if_trained(psd.SemanticCodeModel(base_model, provenance=psd.provenance(data)))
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
    untrained = new_model().get_input_embeddings().weight
    assert torch.equal(loaded.get_input_embeddings().weight, untrained) == frozen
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


def test_a_newer_checkpoint_and_a_plain_model_are_refused(base_model, tmp_path):
    with pytest.raises(ModelError, match="not a SemanticCodeModel checkpoint"):
        psd.SemanticCodeModel.from_pretrained(base_model)
    reading(base_model).save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    assert config["format_version"] == 4
    (tmp_path / "config.json").write_text(json.dumps(config | {"format_version": 5}))
    with pytest.raises(ModelError, match="format version 5"):
        psd.SemanticCodeModel.from_pretrained(tmp_path)


class OwnModel(psd.SemanticCodeModel):
    pass


@pytest.mark.parametrize(
    ("model_class", "smoothing", "is_compiled"),
    [
        (psd.SemanticCodeModel, 0.0, False),
        (psd.SemanticCodeModel, 0.1, False),
        (psd.SemanticCodeModel, 0.1, True),
        (OwnModel, 0.1, False),
    ],
)
def test_trainer_teaches_the_next_token(
    model_class, smoothing, is_compiled, batch, tokenizer, tmp_path
):
    model = as_if_trained(model_class(tiny_base(), WIDTH, alignment="causal"))
    logits, targets = model(**batch).logits[:, :-1], batch["input_ids"][:, 1:]
    expected = F.cross_entropy(logits.transpose(1, 2), targets, label_smoothing=smoothing)
    settings = {"max_steps": 1, "label_smoothing_factor": smoothing, "save_strategy": "no"}
    if is_compiled:
        settings["torch_compile_backend"] = "eager"
    run = trainer(model, rows_of(batch), tokenizer, tmp_path, **settings)
    # The wrapper that hides the model's class is made all the same, and tracing would take seconds.
    with torch.compiler.set_stance("force_eager"):
        result = run.train()
    assert (run.model_wrapped._get_name() == "OptimizedModule") == is_compiled
    assert result.training_loss == pytest.approx(expected.item(), rel=1e-5)


def test_label_smoothing_of_another_model_is_left_alone(batch, tokenizer, tmp_path):
    base, ids = tiny_base(), batch["input_ids"]
    logits = base(ids).logits[:, :-1].transpose(1, 2)
    expected = F.cross_entropy(logits, ids[:, 1:], label_smoothing=0.1).item()
    settings = {"max_steps": 1, "label_smoothing_factor": 0.1, "save_strategy": "no"}
    result = trainer(base, rows_of(batch), tokenizer, tmp_path, **settings).train()
    assert result.training_loss == pytest.approx(expected, rel=1e-5)


def with_frozen_layer(base):
    base.model.layers[0].requires_grad_(False)
    return base


def with_adapter(base, **settings):
    base.add_adapter(LoraConfig(r=2, lora_alpha=7, target_modules=["q_proj", "v_proj"], **settings))
    return base


def with_second_adapter(base):
    with_adapter(base).add_adapter(LoraConfig(r=3, target_modules=["up_proj"]), "second")
    return base


@pytest.mark.parametrize(
    "prepare",
    [
        with_frozen_layer,
        with_adapter,
        with_second_adapter,
        lambda base: with_adapter(base, init_lora_weights="pissa", modules_to_save=["lm_head"]),
        lambda base: get_peft_model(base, LoraConfig(target_modules="all-linear", use_dora=True)),
    ],
    ids=["frozen layer", "add_adapter", "two adapters", "PiSSA and a head", "PeftModel"],
)
def test_frozen_layers_and_adapters_survive_training_and_loading(
    prepare, batch, tokenizer, tmp_path
):
    base = tiny_base(tie_word_embeddings=prepare is with_adapter)
    prepared = prepare(base)
    meant = trainable(base)
    before = {name: parameter.clone() for name, parameter in base.named_parameters()}
    model = reading(prepared)
    trainer(model, rows_of(batch), tokenizer, tmp_path).train()
    moved = {name for name, now in base.named_parameters() if not torch.equal(now, before[name])}
    assert moved == meant < before.keys()
    loaded = psd.SemanticCodeModel.from_pretrained(tmp_path / "checkpoint-2")
    assert torch.equal(loaded(**batch).logits, model.eval()(**batch).logits)
    assert trainable(loaded.train()) == trainable(model)


def test_changes_to_the_base_after_wrapping_are_kept(batch, tmp_path):
    model = reading(tiny_base(), freeze_base=True)
    model.language_model.resize_token_embeddings(1008, mean_resizing=False)
    model.language_model.model.norm.requires_grad_(True)
    model.train().save_pretrained(tmp_path)
    loaded = psd.SemanticCodeModel.from_pretrained(tmp_path)
    assert trainable(loaded.language_model) == {"model.norm.weight"}
    assert torch.equal(loaded(**batch).logits, model(**batch).logits)


def test_freeze_base_can_change_between_stages(tmp_path):
    base = with_frozen_layer(tiny_base())
    meant = trainable(base)
    assert not trainable(reading(base, freeze_base=True).language_model)
    model = reading(base)
    assert trainable(base) == meant
    model.save_pretrained(tmp_path)
    loaded = psd.SemanticCodeModel.from_pretrained(tmp_path, freeze_base=True)
    assert not trainable(loaded.train().language_model)
    model.config.freeze_base = True
    assert not trainable(model.train().language_model)


def test_a_model_that_was_saved_for_inference_can_be_trained_again(tmp_path):
    model = reading(tiny_base())
    everything = trainable(model)
    model.requires_grad_(False).save_pretrained(tmp_path)
    assert trainable(psd.SemanticCodeModel.from_pretrained(tmp_path)) == everything


@pytest.mark.parametrize("modules", [["lm_head"], ["lm_head", "embed_tokens"]])
def test_an_adapter_on_a_tied_head_is_refused_with_a_way_out(modules, batch, tokenizer, tmp_path):
    base = with_adapter(tiny_base(tie_word_embeddings=True), modules_to_save=modules)
    with pytest.raises(ModelError, match=r"get_output_embeddings\(\).requires_grad_\(True\)"):
        reading(base)
    base = with_adapter(tiny_base(tie_word_embeddings=True))
    base.get_output_embeddings().requires_grad_(True)
    model = reading(base)
    trainer(model, rows_of(batch), tokenizer, tmp_path).train()
    loaded = psd.SemanticCodeModel.from_pretrained(tmp_path / "checkpoint-2")
    assert torch.equal(loaded(**batch).logits, model.eval()(**batch).logits)


def test_function_transforms_work_on_short_rows(batch):
    model = as_if_trained(reading(tiny_base()))

    def loss(vectors):
        return model(**batch | {"semantic_embeddings": vectors}, labels=batch["input_ids"]).loss

    vectors = batch["semantic_embeddings"].requires_grad_()
    (expected,) = torch.autograd.grad(loss(vectors), vectors)
    torch.testing.assert_close(torch.func.grad(loss)(vectors), expected)


def test_a_checkpoint_with_unrecorded_adapters_is_refused_with_a_way_out(batch, tmp_path):
    def make():
        return psd.SemanticCodeModel(
            with_adapter(tiny_base(tie_word_embeddings=True)), WIDTH
        ).eval()

    saved = as_if_trained(make())
    saved.save_pretrained(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    del config["adapters"], config["frozen_parameters"]
    (tmp_path / "config.json").write_text(json.dumps(config | {"format_version": 1}))
    with pytest.raises(ModelError, match=r"lacks 4 weights.*q_proj.*load_state_dict.*strict=False"):
        psd.SemanticCodeModel.from_pretrained(tmp_path)
    model = make()
    model.load_state_dict(load_file(tmp_path / "model.safetensors"), strict=False)
    assert torch.equal(model(**batch).logits, saved(**batch).logits)


def test_adapters_that_would_not_work_are_explained(batch, caplog):
    def wrapped(**settings):
        config = LoraConfig(target_modules=["q_proj"], **settings)
        return get_peft_model(reading(tiny_base()), config).train()

    wrapped(modules_to_save=["fusion"])(**batch)
    assert not caplog.text
    with pytest.raises(ModelError, match=r'modules_to_save=\["fusion"\]'):
        wrapped()(**batch)
    by_hand = reading(tiny_base()).train()
    by_hand.fusion.requires_grad_(False)
    by_hand(**batch)
    assert "fusion is frozen" in caplog.text
    reading(with_adapter(tiny_base()), freeze_base=True)
    assert "freezes the adapters" in caplog.text
    prompt = PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    with pytest.raises(ModelError, match="Prompt learning"):
        reading(get_peft_model(tiny_base(), prompt))


PACKED = torch.arange(12).remainder(6).repeat(2, 1)


def second_document_changes(model, batch, **arguments):
    """Return whether a change to each row's first document changes the logits of its second."""
    before, after = (
        model(**inputs, position_ids=PACKED, **arguments).logits[:, 6:]
        for inputs in (batch, changed(batch, (slice(None), slice(6))))
    )
    return not torch.allclose(before, after, atol=1e-5)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [
        ("qwen3", {"head_dim": 8}),
        ("gemma2", {"head_dim": 8, "sliding_window": 4}),
        ("mixtral", {}),
        ("lfm2", {"layer_types": ["conv", "full_attention"]}),
        (
            "qwen3_5_text",
            {"layer_types": ["linear_attention", "full_attention"], "head_dim": 32,
             "linear_num_key_heads": 1, "linear_num_value_heads": 1},
        ),
        ("mamba", {}),
        ("bloom", {}),
        ("openai-gpt", {}),
    ],
)  # fmt: skip
def test_every_base_treats_a_packed_document_as_if_it_were_alone(model_type, settings, batch):
    model = as_if_trained(reading(tiny_base(model_type, **settings)))
    positions = torch.tensor([[*range(3), *range(9)], [*range(7), 0, *range(4)]])
    packed = model(**batch, position_ids=positions, output_hidden_states=True)
    for part in [(slice(0, 1), slice(3, 12)), (slice(1, 2), slice(7)), (slice(1, 2), slice(8, 12))]:
        inputs = {name: values[part] for name, values in batch.items()}
        alone = model(**inputs, output_hidden_states=True)
        torch.testing.assert_close(
            (packed.logits[part], packed.hidden_states[-1][part]),
            (alone.logits, alone.hidden_states[-1]),
            atol=1e-4,
            rtol=1e-4,
        )
    packed.logits.sum().backward()
    assert next(model.language_model.get_decoder().parameters()).grad.any()


@pytest.mark.parametrize("use_cache", [True, None])
def test_asking_for_a_cache_does_not_join_packed_documents(batch, use_cache, caplog):
    model = as_if_trained(reading(tiny_base()))
    assert not second_document_changes(model, batch, use_cache=use_cache)
    assert ("use_cache is ignored" in caplog.text) == bool(use_cache)


def test_packing_that_cannot_be_kept_apart_is_refused(batch):
    model = as_if_trained(reading(tiny_base()))
    with pytest.raises(DataError, match="one document a row"):
        model(**batch, position_ids=PACKED, cache=model(**batch, use_cache=True).cache)
    left_padded = (torch.arange(12) >= 2).long().repeat(2, 1)
    with pytest.raises(DataError, match="Pad on the right"):
        model(**batch, position_ids=PACKED, attention_mask=left_padded)
    positions = (left_padded.cumsum(dim=1) - 1).clamp(min=0)
    torch.testing.assert_close(
        model(**batch, position_ids=positions, attention_mask=left_padded).logits[:, 2:],
        model(**{name: values[:, 2:] for name, values in batch.items()}).logits,
    )


def test_flash_attention_keeps_packed_documents_apart_in_every_row(batch, monkeypatch):
    """Its two kernels need a GPU, so they are written out here. transformers chooses between them."""

    def whole(*states):
        heads_first = (state.transpose(-3, -2) for state in states)
        return F.scaled_dot_product_attention(*heads_first, is_causal=True).transpose(-3, -2)

    def by_document(q, k, v, cu_seqlens_q, cu_seqlens_k):
        return torch.cat([whole(q[a:b], k[a:b], v[a:b]) for a, b in pairwise(cu_seqlens_q)])

    kernels = (whole, by_document, None, None, None), (lambda **settings: {}, None)
    monkeypatch.setattr(
        modeling_flash_attention_utils, "lazy_import_flash_attention", lambda *a, **k: kernels
    )
    model = as_if_trained(reading(tiny_base()))
    positions = torch.stack([PACKED[0], torch.arange(3, 15).remainder(7)])
    expected = model(**batch, position_ids=positions).logits
    model.language_model.config._attn_implementation = "flash_attention_2"
    torch.testing.assert_close(model(**batch, position_ids=positions).logits, expected)


@pytest.mark.parametrize(
    ("model_type", "settings"),
    [("mixtral", {"router_aux_loss_coef": 0.5}), ("jetmoe", {"aux_loss_coef": 0.5, "kv_channels": 4})],
)  # fmt: skip
def test_the_experts_auxiliary_loss_counts_once_a_step(model_type, settings, batch):
    base, labels = tiny_base(model_type, output_router_logits=True, **settings), batch["input_ids"]
    expected = base(labels, labels=labels)
    model = reading(base)
    output = model(**batch, labels=labels)
    assert expected.aux_loss > 1
    torch.testing.assert_close((output.loss, output.aux_loss), (expected.loss, expected.aux_loss))
    routers = [p for name, p in base.named_parameters() if ".gate." in name or ".router." in name]
    torch.testing.assert_close(
        torch.autograd.grad(output.loss, routers), torch.autograd.grad(expected.loss, routers)
    )
    one_of_four = model(**batch, labels=labels, num_items_in_batch=4 * labels[:, 1:].numel())
    torch.testing.assert_close(4 * one_of_four.loss, expected.loss)


def test_a_mixture_of_experts_resumes_and_keeps_its_loss_under_smoothing(
    batch, tokenizer, tmp_path
):
    def make():
        base = tiny_base("mixtral", output_router_logits=True, router_aux_loss_coef=0.5)
        return as_if_trained(reading(base))

    def run(folder, checkpoint=None):
        model = make()
        settings = {"save_steps": 1, "logging_steps": 1, "label_smoothing_factor": 0.1}
        own = trainer(model, rows_of(batch), tokenizer, folder, **settings)
        own.train(checkpoint)
        return model.state_dict(), own.state.log_history[0]["loss"]

    unbroken, first_loss = run(tmp_path / "a")
    output = make()(**batch)
    logits, targets = output.logits[:, :-1].transpose(1, 2), batch["input_ids"][:, 1:]
    expected = F.cross_entropy(logits, targets, label_smoothing=0.1) + 0.5 * output.aux_loss
    assert first_loss == pytest.approx(expected.item(), abs=1e-3)
    torch.testing.assert_close(run(tmp_path / "b", str(tmp_path / "a/checkpoint-1"))[0], unbroken)
    loaded = psd.SemanticCodeModel.from_pretrained(tmp_path / "a/checkpoint-2")
    torch.testing.assert_close(loaded.state_dict(), unbroken)


def attend_at_once(fusion, queries, keys, values, has_vector, documents):
    """Compute the fusion's attention in the textbook way, as a reference."""
    steps = torch.arange(keys.shape[2])
    distance = steps[-queries.shape[2] :, None] - steps
    same_document = documents[:, -queries.shape[2] :, None] == documents[:, None]
    is_visible = (distance == 0) | ((distance > 0) & has_vector[:, None] & same_document)
    slopes = torch.tensor([1, 1 / 4, 1 / 16, 1 / 64])[:, None, None]
    scores = queries @ keys.mT / queries.shape[-1] ** 0.5 - slopes * distance
    return scores.masked_fill(~is_visible[:, None], -torch.inf).softmax(dim=-1) @ values


def fusion_inputs(length, queries, document_length):
    torch.manual_seed(0)
    hidden, vectors = torch.randn(2, queries, 16), torch.randn(2, length, WIDTH) / 4
    documents = torch.arange(length).repeat(2, 1) // document_length
    return hidden, vectors, torch.rand(2, length) < 0.3, documents


@pytest.mark.parametrize("sizes", [(600, 600, 600), (600, 600, 170), (600, 300, 600), (257, 1, 99)])
def test_attention_in_blocks_equals_attention_at_once(sizes, monkeypatch):
    fusion = as_if_trained(reading(tiny_base())).fusion

    def result():
        fused = fusion(*fusion_inputs(*sizes))
        return fused, torch.autograd.grad(fused.square().mean(), list(fusion.parameters()))

    in_blocks = result()
    monkeypatch.setattr(type(fusion), "_attend", attend_at_once)
    torch.testing.assert_close(in_blocks, result(), atol=1e-4, rtol=1e-4)


def test_what_the_fusion_keeps_for_the_backward_pass_grows_linearly():
    fusion = reading(tiny_base()).fusion

    def kept_bytes(length):
        sizes = {}

        def note(tensor):
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            fusion(*fusion_inputs(length, length, length))
        return sum(sizes.values())

    assert kept_bytes(2048) <= 4 * kept_bytes(512)
