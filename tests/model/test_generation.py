"""SemanticCodeModel as a transformers model: the Auto classes, generate, PEFT and light checkpoints."""

import shutil

import pytest
import torch
from helpers import DATA, run_python
from models import WIDTH, as_if_trained, rows_of, tiny_base, trainer
from peft import LoraConfig, PeftModel, PrefixTuningConfig, PromptTuningConfig, get_peft_model
from safetensors.torch import load_file
from torch.nn import functional as F
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    UnbatchedClassifierFreeGuidanceLogitsProcessor,
    pipeline,
)

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import DataError, ModelError

MADE = {"alignment": "causal", "embedding_dim": WIDTH, "candidates": True}
NEW = 5


def pointing(base=None, **settings):
    return psd.SemanticCodeModel(tiny_base() if base is None else base, provenance=MADE, **settings)


@pytest.fixture
def batch():
    torch.manual_seed(0)
    return {
        "input_ids": torch.randint(3, 999, (2, 8)),
        "semantic_embeddings": F.normalize(torch.randn(2, 8, WIDTH), dim=-1),
        "candidate_ids": torch.randint(-999, 999, (2, 8, 6)).clamp(min=-1),
    }


def greedy(model, batch):
    """Decode with one whole forward pass for each token, and return the logits of each step."""
    batch, steps = dict(batch), []
    for _ in range(NEW):
        steps.append(model(**batch).logits[:, -1])
        batch["input_ids"] = torch.cat([batch["input_ids"], steps[-1].argmax(-1, keepdim=True)], 1)
        batch["semantic_embeddings"] = F.pad(batch["semantic_embeddings"], (0, 0, 0, 1))
        batch["candidate_ids"] = F.pad(batch["candidate_ids"], (0, 0, 0, 1), value=-1)
    return torch.stack(steps)


def generated(model, batch, **settings):
    settings = {"max_new_tokens": NEW, "eos_token_id": None, "pad_token_id": 0} | settings
    return model.generate(**batch, return_dict_in_generate=True, output_logits=True, **settings)


def test_the_pointer_starts_at_zero_and_moves_only_its_candidates(batch):
    model = pointing().eval()
    assert torch.equal(model(**batch).logits, model.language_model(batch["input_ids"]).logits)
    as_if_trained(model)
    without = model(**batch | {"candidate_ids": torch.full((2, 8, 6), -1)}).logits
    is_candidate = F.one_hot(batch["candidate_ids"] + 1, 1001).any(dim=2)[..., 1:]
    assert torch.equal(model(**batch).logits != without, is_candidate)


def test_candidates_and_a_pointer_need_each_other(batch, caplog):
    with pytest.raises(DataError, match="has no pointer"):
        psd.SemanticCodeModel(tiny_base(), WIDTH)(**batch)
    del batch["candidate_ids"]
    with pytest.raises(DataError, match="candidates=True"):
        pointing().train()(**batch)
    with pytest.raises(DataError, match="candidates=True"):
        pointing().eval()(**batch, labels=batch["input_ids"])
    pointing().eval()(**batch)
    assert "no candidate_ids" in caplog.text


@pytest.mark.parametrize("architecture", ["llama", "mamba"])
@pytest.mark.parametrize("use_cache", [True, False])
def test_generate_gives_the_logits_of_forward(batch, architecture, use_cache):
    model = as_if_trained(pointing(tiny_base(architecture)))
    logits = torch.stack(generated(model, batch, use_cache=use_cache).logits)
    torch.testing.assert_close(logits, greedy(model, batch), atol=1e-4, rtol=1e-4)


def test_generate_takes_padding_samples_and_beams(batch):
    model = as_if_trained(pointing())
    short = {name: values[1:, 3:] for name, values in batch.items()}
    mask = torch.tensor([[1] * 8, [0] * 3 + [1] * 5])
    padded = torch.stack(generated(model, batch, attention_mask=mask).logits)
    torch.testing.assert_close(padded[:, 1:], greedy(model, short), atol=1e-4, rtol=1e-4)

    first = greedy(model, batch)[0].repeat_interleave(3, dim=0)
    for settings in ({"do_sample": True}, {"num_beams": 3}):
        output = generated(model, batch, num_return_sequences=3, **settings)
        assert len(set(map(tuple, output.sequences.tolist()))) == 6
        torch.testing.assert_close(output.logits[0], first, atol=1e-4, rtol=1e-4)
    with pytest.raises(DataError, match="2 rows of 5 tokens, but vectors for 2 rows of 8"):
        generated(model, batch | {"input_ids": batch["input_ids"][:, :5]})


@pytest.mark.parametrize("architecture", ["llama", "mamba"])
def test_guidance_is_against_a_prompt_without_a_stream(batch, architecture):
    model = as_if_trained(pointing(tiny_base(architecture)))
    batch = {name: values[:1] for name, values in batch.items()}
    output = generated(model, batch, guidance_scale=2.0, output_scores=True)
    against_the_base = UnbatchedClassifierFreeGuidanceLogitsProcessor(2.0, model.language_model)
    for step, scores in enumerate(output.scores):
        ids = output.sequences[:, : 8 + step]
        vectors = F.pad(batch["semantic_embeddings"], (0, 0, 0, step))
        candidates = F.pad(batch["candidate_ids"], (0, 0, 0, step), value=-1)
        logits = model(ids, vectors, candidate_ids=candidates).logits[:, -1]
        torch.testing.assert_close(scores, against_the_base(ids, logits), atol=1e-3, rtol=1e-3)


def test_hidden_states_attentions_embeddings_and_tuples(batch):
    model = as_if_trained(pointing(attn_implementation="eager"))
    batch["candidate_ids"].fill_(-1)
    output = model(**batch, output_hidden_states=True, output_attentions=True)
    assert len(output.hidden_states) == 3 and output.attentions[0].shape == (2, 2, 8, 8)
    torch.testing.assert_close(
        model.get_output_embeddings()(output.hidden_states[-1]), output.logits
    )
    embeddings = model.get_input_embeddings()(batch.pop("input_ids"))
    (logits,) = model(**batch, inputs_embeds=embeddings, return_dict=False)
    torch.testing.assert_close(logits, output.logits)


def test_the_auto_classes_open_a_resized_model(batch, tmp_path):
    model = as_if_trained(pointing(tiny_base(tie_word_embeddings=True)))
    model.resize_token_embeddings(1008, mean_resizing=False)
    model.generation_config.max_new_tokens = 2
    model.save_pretrained(tmp_path)
    assert AutoConfig.from_pretrained(tmp_path).vocab_size == model.config.vocab_size == 1008
    for attention in ("eager", "sdpa"):
        loaded = AutoModelForCausalLM.from_pretrained(tmp_path, attn_implementation=attention)
        assert loaded.language_model.config._attn_implementation == attention
        torch.testing.assert_close(loaded(**batch).logits, model(**batch).logits, atol=1e-4, rtol=0)
    assert loaded.get_input_embeddings().weight is loaded.get_output_embeddings().weight
    assert loaded.generate(batch["input_ids"]).shape == (2, 10)


@pytest.mark.parametrize(
    "imports",
    [
        "import pytorch_semantic_dataset; assert 'torch' not in sys.modules; from transformers import {0}",
        "from transformers import {0}; import pytorch_semantic_dataset",
    ],
)
def test_importing_the_package_is_enough_for_the_auto_classes(imports, tmp_path):
    pointing().save_pretrained(tmp_path)
    auto = "AutoModelForCausalLM"
    code = f"import sys; {imports.format(auto)}; print(type({auto}.from_pretrained(sys.argv[1])))"
    assert "SemanticCodeModel" in run_python(code, tmp_path, cwd=tmp_path)


def test_a_pipeline_writes_with_a_checkpoint(base_model, tokenizer, tmp_path):
    pointing(base_model).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    ours, plain = (
        pipeline("text-generation", str(folder))("x =", max_new_tokens=3, do_sample=False)
        for folder in (tmp_path, base_model)
    )
    assert ours == plain


def lora(**settings):
    return LoraConfig(**{"r": 2, "target_modules": "all-linear"} | settings)


def added_to_the_base():
    base = tiny_base()
    base.add_adapter(lora())
    return pointing(base)


def around_the_base():
    return pointing(get_peft_model(tiny_base(), lora()))


def added_to_the_model():
    model = pointing()
    model.add_adapter(lora())
    return model


def around_the_wrapped_base():
    model = pointing()
    model.language_model = get_peft_model(model.language_model, lora(task_type="CAUSAL_LM"))
    return model


def around_the_model():
    return get_peft_model(pointing(), lora(task_type="CAUSAL_LM", modules_to_save=["fusion"]))


@pytest.mark.parametrize(
    "make",
    [
        added_to_the_base,
        around_the_base,
        added_to_the_model,
        around_the_wrapped_base,
        around_the_model,
    ],
)
def test_each_way_to_add_lora_trains_saves_loads_and_resumes(make, batch, tokenizer, tmp_path):
    def run(folder, checkpoint=None):
        model = make()
        trainer(model, rows_of(batch), tokenizer, tmp_path / folder, save_steps=1).train(checkpoint)
        return model.eval()

    model = run("whole")
    logits, plain = model(**batch).logits, model(batch["input_ids"]).logits
    assert not torch.allclose(plain, tiny_base()(batch["input_ids"]).logits, atol=1e-4)
    no_candidates = model(**batch | {"candidate_ids": torch.full((2, 8, 6), -1)}).logits
    assert not torch.equal(no_candidates, plain) and not torch.equal(no_candidates, logits)

    saved = tmp_path / "whole/checkpoint-2"
    if make is around_the_model:
        fresh = pointing()
        torch.nn.init.normal_(fresh.fusion.gate.weight)
        loaded = PeftModel.from_pretrained(fresh, saved)
    else:
        loaded = AutoModelForCausalLM.from_pretrained(saved)
    resumed = run("resumed", str(tmp_path / "whole/checkpoint-1"))
    for other in (loaded, resumed):
        torch.testing.assert_close(other(**batch).logits, logits)
    torch.testing.assert_close(generated(model, batch).logits[0], logits[:, -1], atol=1e-4, rtol=0)


def test_a_merged_adapter_saves_as_a_whole_model(batch, tokenizer, tmp_path):
    model = around_the_model()
    trainer(model, rows_of(batch), tokenizer, tmp_path / "run", save_strategy="no").train()
    expected = model.eval()(**batch).logits
    model.merge_and_unload().save_pretrained(tmp_path / "merged")
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    torch.testing.assert_close(loaded(**batch).logits, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("modules_to_save", [None, ["fusion"]])
def test_an_adapter_on_the_first_releases_checkpoint_is_saved_alone_only_on_request(
    modules_to_save, tokenizer, tmp_path
):
    batch = {"input_ids": torch.arange(16).view(2, 8), "semantic_embeddings": torch.ones(2, 8, 8)}
    model = AutoModelForCausalLM.from_pretrained(DATA / "release-1/model")
    before = model.fusion.from_own.weight.clone()
    model.add_adapter(lora(target_modules=["q_proj"], modules_to_save=modules_to_save))
    trainer(model, rows_of(batch), tokenizer, tmp_path).train()
    (weights,) = tmp_path.glob("checkpoint-2/*.safetensors")
    is_alone = all("lora_" in name or "fusion" in name for name in load_file(weights))
    assert is_alone == bool(modules_to_save)
    assert not model.fusion.from_own.weight.equal(before)
    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "checkpoint-2")
    torch.testing.assert_close(loaded(**batch).logits, model.eval()(**batch).logits)


@pytest.mark.parametrize("kind", [PromptTuningConfig, PrefixTuningConfig])
def test_prompt_learning_is_refused_with_lora_named(kind, batch):
    config = kind(task_type="CAUSAL_LM", num_virtual_tokens=2)
    with pytest.raises(ModelError, match="such as LoRA"):
        pointing().add_adapter(config)
    with pytest.raises(DataError, match="such as LoRA"):
        get_peft_model(pointing(), config)(**batch)


def test_peft_may_not_freeze_the_untrained_fusion(batch):
    with pytest.raises(ModelError, match="modules_to_save"):
        get_peft_model(pointing(), lora()).train()(**batch)


@pytest.fixture
def own_base(tmp_path):
    tiny_base(tie_word_embeddings=True).save_pretrained(tmp_path / "base")
    return tmp_path / "base"


def test_a_checkpoint_leaves_out_just_the_weights_that_have_not_changed(own_base, batch, tmp_path):
    model = as_if_trained(pointing(own_base, save_base=False))
    model.add_adapter(lora(init_lora_weights=False))
    model.language_model.model.norm.weight.data *= 2
    model.save_pretrained(tmp_path / "light")
    saved = load_file(tmp_path / "light/model.safetensors")
    of_base = [name for name in saved if "lora_" not in name and not name.startswith("fusion.")]
    assert of_base == ["language_model.model.norm.weight"]

    loaded = AutoModelForCausalLM.from_pretrained(tmp_path / "light")
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert loaded.get_input_embeddings().weight is loaded.get_output_embeddings().weight
    loaded.save_pretrained(tmp_path / "whole")
    shutil.rmtree(own_base)
    whole = AutoModelForCausalLM.from_pretrained(tmp_path / "whole")
    torch.testing.assert_close(whole(**batch).logits, model.eval()(**batch).logits)


def test_a_light_checkpoint_with_an_adapter_takes_another(own_base, batch, tmp_path):
    model = pointing(own_base, save_base=False)
    for name in ("first", "second"):
        model.add_adapter(lora(init_lora_weights=False, target_modules=["q_proj"]), name)
        expected = model.eval()(**batch).logits
        model.save_pretrained(tmp_path / name, save_base=False)
        model = AutoModelForCausalLM.from_pretrained(tmp_path / name)
        torch.testing.assert_close(model(**batch).logits, expected, atol=1e-5, rtol=0)
    model.disable_adapters()
    torch.testing.assert_close(
        model(**batch).logits, pointing(own_base)(**batch).logits, atol=1e-5, rtol=0
    )


def test_a_base_that_is_gone_or_changed_is_named(own_base, tmp_path):
    with pytest.raises(ModelError, match="not loaded from the Hub or a folder"):
        pointing().save_pretrained(tmp_path / "light", save_base=False)
    with pytest.raises(ModelError, match="holds the base itself"):
        pointing(own_base).save_pretrained(own_base, save_base=False)
    pointing(own_base).save_pretrained(tmp_path / "light", save_base=False)
    tiny_base(initializer_range=0.1, tie_word_embeddings=True).save_pretrained(own_base)
    with pytest.raises(ModelError, match="base, which no longer has that weight"):
        psd.SemanticCodeModel.from_pretrained(tmp_path / "light")
    shutil.rmtree(own_base)
    with pytest.raises(ModelError, match=r"Cannot load the base model .*left_out\.source"):
        psd.SemanticCodeModel.from_pretrained(tmp_path / "light")
