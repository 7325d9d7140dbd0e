"""Span vectors, and those of no known stream, are targets beside next-token labels. Causal ones are read."""

import shutil

import datasets
import pytest
import torch
from helpers import DATA
from models import WIDTH, as_if_trained, rows_of, tiny_base, trainer
from torch.nn import functional as F
from torch.utils.data import ConcatDataset, Subset

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import DataError, ModelError, OptionError

ONE_STEP = {"max_steps": 1, "save_strategy": "no"}


@pytest.fixture
def batch():
    torch.manual_seed(0)
    has_vector = torch.randint(0, 2, (2, 12, 1))
    return {
        "input_ids": torch.randint(0, 999, (2, 12)),
        "semantic_embeddings": F.normalize(torch.randn(2, 12, WIDTH), dim=-1) * has_vector,
    }


def reads_vectors(model, batch, **arguments):
    other = batch | {"semantic_embeddings": -batch["semantic_embeddings"]}
    return not torch.equal(model(**batch, **arguments).logits, model(**other, **arguments).logits)


@pytest.mark.parametrize("alignment", [None, "span", "causal"])
@pytest.mark.parametrize("is_training", [False, True])
def test_beside_labels_only_causal_vectors_reach_the_logits(alignment, is_training, batch):
    model = as_if_trained(psd.SemanticCodeModel(tiny_base(), WIDTH, alignment=alignment))
    ids = batch["input_ids"]
    for labels in ({"labels": ids}, {"shift_labels": ids}, {"num_items_in_batch": 22}):
        assert reads_vectors(model.train(is_training), batch, **labels) == (alignment == "causal")
    assert reads_vectors(model, batch)


@pytest.mark.parametrize("architecture", ["llama", "mamba"])
def test_each_labelled_token_predicts_the_next_vector_of_its_document(architecture, batch):
    model = psd.SemanticCodeModel(tiny_base(architecture), WIDTH, alignment="span").train()
    batch["semantic_embeddings"][:, [3, 6]] = 0.25
    labels = batch["input_ids"].clone()
    labels[:, :4] = -100
    batch |= {"labels": labels, "position_ids": torch.arange(12).remainder(6)[None]}
    output = model(**batch, output_hidden_states=True)

    guesses = model.fusion.predictor(F.rms_norm(output.hidden_states[-1], [16], eps=1e-6))
    vectors = batch["semantic_embeddings"]
    distances = [
        1 - F.cosine_similarity(guesses[row, token - 1], vectors[row, token], dim=0)
        for row in range(2)
        for token in (4, 5, 7, 8, 9, 10, 11)
        if vectors[row, token].any()
    ]
    torch.testing.assert_close(output.vector_loss, 2 * sum(distances) / 16)
    evaluated = model.eval()(**batch)
    assert evaluated.vector_loss is None
    torch.testing.assert_close(output.loss, evaluated.loss + output.vector_loss)
    output.vector_loss.backward()
    assert model.get_input_embeddings().weight.grad.any()


@pytest.mark.parametrize("stream", ["span", "causal"])
def test_every_parameter_gets_the_gradient_that_distributed_training_waits_for(stream, batch):
    model = psd.SemanticCodeModel(tiny_base(), WIDTH).train()
    # As when a Trainer's data tells it.
    model.config.provenance = {"alignment": stream}
    model(**batch, labels=batch["input_ids"]).loss.backward()
    assert [name for name, one in model.named_parameters() if one.grad is None] == []
    assert model.fusion.from_own.weight.grad.any() == (stream == "causal")
    assert model.fusion.predictor.weight.grad.any() == (stream == "span")


@pytest.mark.parametrize("backend", [None, "eager"])
def test_label_smoothing_keeps_the_targets(backend, batch, tokenizer, tmp_path):
    model, ids = psd.SemanticCodeModel(tiny_base(), WIDTH).train(), batch["input_ids"]
    output = model(**batch, labels=ids)
    smoothed = F.cross_entropy(output.logits[:, :-1].mT, ids[:, 1:], label_smoothing=0.1)
    settings = {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 2} | ONE_STEP
    settings |= {"label_smoothing_factor": 0.1, "torch_compile_backend": backend}
    run = trainer(model, rows_of(batch), tokenizer, tmp_path, **settings)
    # The compiled model's wrapper is made all the same, and tracing would take seconds.
    with torch.compiler.set_stance("force_eager"):
        loss = run.train().training_loss
        assert run.predict(rows_of(batch)).predictions.shape == (2, 12, 1000)
    assert loss == pytest.approx((smoothed + output.vector_loss).item(), 1e-5)
    assert not reads_vectors(model.eval(), batch)


def routes(options, store, alignment, folder):
    """Yield the training rows of one stream, in each form that they can reach a Trainer in."""
    loaded = psd.load(split="train", alignment=alignment, **options)
    yield loaded.map(lambda row: {"more": 1}).shuffle(0).select(range(4)).with_format("torch")
    loaded.save_to_disk(folder / "saved")
    yield datasets.load_from_disk(folder / "saved")
    yield psd.load(split="train", streaming=True, alignment=alignment, **options).take(2)
    yield ConcatDataset([Subset(store.dataset("train", alignment), range(2)), loaded])
    yield psd.PackedDataset.from_store(store, 16, alignment=alignment)
    export = str(psd.export(store, folder / "export", alignment))
    yield datasets.load_dataset(export, split="train")
    yield datasets.load_dataset(export, split="train", streaming=True)


@pytest.mark.any_datasets
@pytest.mark.parametrize("alignment", ["span", "causal"])
def test_data_tells_a_model_its_stream_by_every_route(
    alignment, options, causal_store, tokenizer, tmp_path, caplog
):
    for data in routes(options, causal_store, alignment, tmp_path):
        model = psd.SemanticCodeModel(tiny_base(vocab_size=len(tokenizer)), WIDTH)
        trainer(model, data, tokenizer, tmp_path, **ONE_STEP).train()
        assert model.config.provenance["alignment"] == alignment
        assert model.fusion.from_own.weight.any() == (alignment == "causal")
    assert "stream" not in caplog.text


def test_a_store_and_its_export_give_the_causal_stream_if_there_is_one(
    store, causal_store, tmp_path
):
    for own, alignment in ((store, "span"), (causal_store, "causal")):
        export = psd.export(own, tmp_path / alignment)
        expected = own.dataset("train", alignment)[1]["semantic_embeddings"].tolist()
        for rows in (own.dataset(), datasets.load_dataset(str(export), split="train")):
            assert psd.provenance(rows)["alignment"] == alignment
            assert torch.tensor(rows[1]["semantic_embeddings"]).tolist() == expected
        assert own.provenance["embedding_model"] not in (export / "README.md").read_text()


def test_a_model_that_reads_its_vectors_refuses_span_rows(
    causal_store, base_model, tokenizer, tmp_path
):
    model = psd.SemanticCodeModel(base_model, provenance=psd.provenance(causal_store))
    span, causal = (causal_store.dataset("train", one).to_dataset() for one in ("span", "causal"))
    run = trainer(model, span, tokenizer, tmp_path, **ONE_STEP)
    for action in (run.train, lambda: run.evaluate(span)):
        with pytest.raises(DataError, match="alignment causal, but this data has span"):
            action()
    with pytest.raises(DataError, match="joins rows of the alignments causal and span"):
        trainer(model, datasets.concatenate_datasets([causal, span]), tokenizer, tmp_path).train()


def test_rows_that_have_lost_their_stream_are_noticed_and_can_be_named(
    batch, tokenizer, tmp_path, capsys
):
    for alignment in (None, "causal"):
        model = psd.SemanticCodeModel(tiny_base(), WIDTH, alignment=alignment)
        trainer(model, rows_of(batch), tokenizer, tmp_path / str(alignment)).train()
        assert capsys.readouterr().err.count('alignment="causal"') == (alignment is None)
        saved = psd.SemanticCodeModel.from_pretrained(tmp_path / f"{alignment}/checkpoint-2")
        assert reads_vectors(saved, batch, labels=batch["input_ids"]) == (alignment == "causal")
        assert (saved.fusion.predictor is None) == (alignment == "causal")
    with pytest.raises(OptionError, match="alignment"):
        psd.SemanticCodeModel(tiny_base(), WIDTH, alignment="casual")
    span = {"alignment": "span", "embedding_dim": WIDTH}
    with pytest.raises(DataError, match="provenance says span"):
        psd.SemanticCodeModel(tiny_base(), provenance=span, alignment="causal")


def test_a_loss_of_ones_own_on_logits_that_have_read_span_is_noticed(batch, caplog):
    model = psd.SemanticCodeModel(tiny_base(), WIDTH, alignment="span")
    model(**batch, output_hidden_states=True).hidden_states[-1].sum().backward()
    model(**batch, labels=batch["input_ids"]).logits.sum().backward()
    assert not caplog.text
    model(**batch).logits.sum().backward()
    assert "pass labels too" in caplog.text


@pytest.mark.parametrize("has_checkpointing", [False, True])
def test_targets_for_a_frozen_base_are_refused(has_checkpointing, batch):
    model = psd.SemanticCodeModel(tiny_base(), WIDTH, freeze_base=True).train()
    if has_checkpointing:
        model.activation_checkpointing_enable()
    with pytest.raises(ModelError, match="Leave freeze_base out"):
        model(**batch, labels=batch["input_ids"])
    model(**batch, output_hidden_states=True).hidden_states[-1].sum().backward()
    assert model.fusion.from_own.weight.grad.any()


def test_a_model_from_train_on_span_needs_no_vectors_afterwards(
    store, causal_store, base_model, garage, batch, tmp_path
):
    quick = {"context_length": 32, "steps": 1, "batch_size": 2, "learning_rate": 0.01}
    model = psd.train(store, base_model, tmp_path / "span", alignment="span", **quick).eval()
    plain = psd.evaluate(model.language_model, store, max_files=1)
    scores = psd.evaluate(tmp_path / "span", store, max_files=1)
    assert scores == plain | {"alignment": "span", "leaks": False}
    place = (garage / "garage/trip0.py", 7, 19)
    assert psd.complete(tmp_path / "span", *place, max_new_tokens=3, constrain=True)[:3] == "art"
    lengths = {"min_new_tokens": 3, "max_new_tokens": 3}
    assert model.generate(**batch, **lengths).equal(model.generate(batch["input_ids"], **lengths))

    further = psd.train(causal_store, tmp_path / "span", tmp_path / "causal", **quick)
    assert further.config.has_causal_stream and further.fusion.pointer


def test_a_checkpoint_that_read_span_is_a_base_for_the_causal_stream(tokenizer, tmp_path):
    sixth = DATA / "release-6"
    tokenizer.save_pretrained(base := shutil.copytree(sixth / "span-model", tmp_path / "base"))
    settings = {"context_length": 16, "steps": 1, "freeze_base": True}
    model = psd.train(sixth / "store", base, tmp_path / "run", **settings)
    earlier = psd.SemanticCodeModel.from_pretrained(base)
    assert model.get_input_embeddings().weight.equal(earlier.get_input_embeddings().weight)
    assert model.config.stream == "causal" and not model.config.fusion_heads
