"""train, evaluate and complete."""

import json
import math
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import DATA, REPO, TOKENIZER, write_tree
from standins import make_tiny_base
from torch.optim.optimizer import register_optimizer_step_post_hook
from transformers import AutoTokenizer, PreTrainedModel

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.completion.live_stream import LiveStream
from pytorch_semantic_dataset.errors import DataError, ModelError, OptionError, StoreError
from pytorch_semantic_dataset.evaluation.scoring import Scorer
from pytorch_semantic_dataset.store.stream_inputs import StreamInputs
from pytorch_semantic_dataset.training.run_folder import RunFolder

SETTINGS = {"context_length": 48, "steps": 60, "learning_rate": 0.03, "batch_size": 2}


@pytest.fixture(scope="module")
def trained(causal_store, base_model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    psd.train(causal_store, base_model, folder, **SETTINGS)
    return folder


def test_training_lowers_the_held_out_loss(trained, causal_store, base_model, cli):
    before = psd.evaluate(psd.SemanticCodeModel(base_model, 16), causal_store)
    after = json.loads(cli("evaluate", trained, causal_store.path, "--json").out)
    assert before["loss"] > math.log(49152) - 1 and before["member_exact_match"] == 0
    assert after["loss"] < before["loss"] / 2 and after["member_loss"] < before["member_loss"] / 2
    texts = causal_store.table("files", split="test")["text"].to_pylist()
    assert after["member_names"] == sum(len(re.findall(r"[a-z]\.[a-z]", text)) for text in texts)
    assert after["member_tokens"] < after["identifier_tokens"] < after["tokens"]


def test_a_stopped_run_carries_on_to_the_same_model(trained, causal_store, base_model, tmp_path):
    folder = shutil.copytree(trained, tmp_path / "run")
    (folder / "model.safetensors").unlink()
    (folder / "checkpoint-60/trainer_state.json").unlink()
    optimiser_steps = []
    with register_optimizer_step_post_hook(lambda *_: optimiser_steps.append(1)):
        resumed = psd.train(causal_store, base_model, folder, **SETTINGS)
    # The last whole checkpoint is that of step 54.
    assert len(optimiser_steps) == 60 - 54
    torch.testing.assert_close(
        resumed.state_dict(), psd.SemanticCodeModel.from_pretrained(trained).state_dict()
    )


def test_a_run_that_recorded_its_defaults_as_none_is_the_same_run(tmp_path, capsys):
    sixth = DATA / "release-6"
    folder = shutil.copytree(sixth / "model", tmp_path / "run")
    settings = {"context_length": 16, "steps": 60, "learning_rate": 0.02}
    psd.train(sixth / "store", "base", folder, **settings)
    assert "holds the finished model" in capsys.readouterr().err
    with pytest.raises(OptionError, match="another gradient_accumulation"):
        psd.train(sixth / "store", "base", folder, gradient_accumulation=2, **settings)


def test_training_mistakes_are_explained(trained, causal_store, store, base_model, tmp_path, cli):
    def error(data, base, output):
        flags = ["--base-model", base, "--output", output, "--context-length", 48]
        return cli("train", data.path, *flags, code=2).err

    assert "another steps" in error(causal_store, base_model, trained)
    assert "--alignment causal" in error(store, base_model, tmp_path)
    assert re.search("SmolLM2-135M.*gpt2", error(causal_store, "openai-community/gpt2", tmp_path))
    assert "not empty" in error(causal_store, base_model, write_tree(tmp_path, {"mine.txt": ""}))
    assert "holds no model" in cli("evaluate", tmp_path, store.path, code=2).err


@pytest.fixture
def no_loading(monkeypatch):
    """Fail the test if any model or tokenizer is loaded."""

    def fail(name, *_, **__):
        pytest.fail(f"{name} was loaded before the mistake was noticed")

    monkeypatch.setattr(PreTrainedModel, "from_pretrained", fail)
    monkeypatch.setattr(AutoTokenizer, "from_pretrained", fail)


@pytest.fixture(scope="module")
def unfit(trained, store, options, tmp_path_factory):
    """Stores and models that cannot be used, each in a folder that is named for its fault."""
    home = tmp_path_factory.mktemp("unfit")
    psd.build(home / "no-vectors", **options | {"alignment": "causal", "embedding_model": None})
    shutil.copytree(store.path, home / "span-only")
    write_tree(home / "occupied", {"mine.txt": ""})
    config = json.loads((trained / "config.json").read_text())
    changes = {
        "span-model": {"provenance": config["provenance"] | {"alignment": "span"}},
        "other-tokenizer": {"provenance": config["provenance"] | {"tokenizer_revision": "0"}},
        "newer-model": {"format_version": 5},
    }
    for name, change in changes.items():
        write_tree(home / name, {"config.json": json.dumps(config | change)})
    return home


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        ({"store": "missing"}, StoreError, "missing"),
        ({"store": "no-vectors"}, StoreError, "has no vectors"),
        ({"store": "span-only"}, StoreError, "--alignment causal"),
        ({"output": "occupied"}, OptionError, "is not empty"),
        ({"alignment": "casual"}, OptionError, "alignment"),
        ({"context_length": 0}, OptionError, "context_length"),
        ({"context_length": 10**6}, DataError, "Lower context_length"),
        ({"steps": 0}, OptionError, "steps"),
        ({"batch_size": 0}, OptionError, "batch_size"),
        ({"learning_rate": 0}, OptionError, "learning_rate"),
        ({"seed": -1}, OptionError, "seed"),
        ({"lora": 0}, OptionError, "lora"),
        ({"lora": 2, "freeze_base": True}, OptionError, "one of them"),
        ({"alignment": "none", "freeze_base": True}, OptionError, "nothing to train"),
        ({"alignment": "span", "freeze_base": True}, OptionError, "only targets.*lora"),
        ({"save_base": False}, OptionError, "only with freeze_base or lora"),
        ({"gradient_accumulation": 0}, OptionError, "gradient_accumulation"),
        ({"eval_steps": 0}, OptionError, "eval_steps"),
        ({"precision": "half"}, OptionError, "precision"),
        ({"precision": "float16"}, OptionError, "needs a GPU"),
        ({"report_to": "tensorbored"}, OptionError, "tensorbored.*tensorboard"),
    ],
)
def test_train_notices_a_mistake_before_it_loads_a_model(
    unfit, causal_store, base_model, no_loading, monkeypatch, mistake, error, message
):
    monkeypatch.chdir(unfit)
    arguments = {"store": causal_store, "base_model": base_model, "output": "new"} | SETTINGS
    with pytest.raises(error, match=message):
        psd.train(**arguments | mistake)
    assert not (unfit / "new").exists()


def test_train_notices_another_run_before_it_loads_a_model(
    causal_store, base_model, tmp_path, no_loading
):
    other_run = RunFolder(tmp_path, settings={}, record={})
    with other_run.transaction(), pytest.raises(OptionError, match="Another run is writing"):
        psd.train(causal_store, base_model, tmp_path, **SETTINGS)


def test_a_base_that_does_not_load_leaves_no_output(causal_store, tmp_path):
    with pytest.raises(ModelError, match="no such folder"):
        psd.train(causal_store, tmp_path / "typo", tmp_path / "run", **SETTINGS)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        ({"store": "missing"}, StoreError, "missing"),
        ({"store": "no-vectors"}, StoreError, "has no vectors"),
        ({"store": "span-only"}, StoreError, "--alignment causal"),
        ({"split": "dev"}, StoreError, "no 'dev' rows"),
        ({"model": "missing"}, ModelError, "holds no model"),
        ({"model": "newer-model"}, ModelError, "format version 5"),
        ({"model": "other-tokenizer"}, DataError, "trained with the tokenizer"),
        ({"baseline": "occupied"}, ModelError, "occupied holds no model: it has mine.txt"),
        ({"baseline": "other-tokenizer"}, DataError, "trained with the tokenizer"),
        ({"context_length": 1}, OptionError, "context_length"),
        ({"max_files": 0}, OptionError, "max_files"),
        ({"device": "cuda:99"}, OptionError, "no device"),
    ],
)
def test_evaluate_notices_a_mistake_before_it_loads_a_model(
    unfit, trained, causal_store, no_loading, monkeypatch, mistake, error, message
):
    monkeypatch.chdir(unfit)
    with pytest.raises(error, match=message):
        psd.evaluate(**{"model": trained, "store": causal_store} | mistake)


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        ({"source": "occupied"}, OptionError, "not a file in"),
        ({"model": "missing"}, ModelError, "holds no model"),
        ({"model": "span-model"}, DataError, "trained on the causal alignment"),
        ({"max_new_tokens": 0}, OptionError, "max_new_tokens"),
        ({"context_length": 0}, OptionError, "context_length"),
        ({"environment": "span-model"}, OptionError, "is no environment"),
        ({"device": "cuda:99"}, OptionError, "no device"),
    ],
)
def test_complete_notices_a_mistake_before_it_loads_a_model(
    unfit, trained, garage, no_loading, monkeypatch, mistake, error, message
):
    monkeypatch.chdir(unfit)
    arguments = {"model": trained, "file": garage / "garage/core.py", "line": 4, "column": 4}
    with pytest.raises(error, match=message):
        psd.complete(**arguments | mistake)


@pytest.fixture(scope="module")
def extended(base_model, options, tmp_path_factory):
    """A base that was not resized for its added tokens, and a store that holds one of them."""
    home = tmp_path_factory.mktemp("extended")
    tokenizer = AutoTokenizer.from_pretrained(TOKENIZER)
    tokenizer.add_tokens(["my_tensor", "<think>"])
    tokenizer.save_pretrained(shutil.copytree(base_model, home / "base"))
    sources = {"with": "my_tensor = 1\n" * 9, "without": "tag = '<think>'\n" * 9}
    for name, text in sources.items():
        source = write_tree(home / f"source-{name}", {"use.py": text})
        own = {"source": source, "tokenizer": home / "base", "test_size": 0}
        psd.build(home / name, **options | own)
    return home


ONE_STEP = {"alignment": "span", "context_length": 8, "steps": 1}


def test_tokenizers_may_differ_in_added_tokens_that_no_row_holds(extended, base_model, tmp_path):
    model = psd.train(extended / "without", base_model, tmp_path / "a", **ONE_STEP)
    assert model.config.provenance["tokenizer"] == str(extended / "base")
    assert (tmp_path / "a/model.safetensors").is_file()
    with pytest.raises(DataError, match="no id 49152 for 'my_tensor'"):
        psd.train(extended / "with", base_model, tmp_path / "b", **ONE_STEP)


def test_a_base_with_too_few_embeddings_is_refused_until_it_is_resized(extended, tmp_path):
    with pytest.raises(DataError, match=r"more ids.*'my_tensor'.*resize_token_embeddings\(49154\)"):
        psd.train(extended / "with", extended / "base", tmp_path / "run", **ONE_STEP)
    resized = make_tiny_base(tmp_path / "base", AutoTokenizer.from_pretrained(extended / "base"))
    model = psd.train(extended / "with", resized, tmp_path / "run", **ONE_STEP)
    assert model.get_input_embeddings().num_embeddings == 49154


@pytest.mark.parametrize("action", ["evaluate", "complete"])
def test_a_model_object_goes_to_the_device_and_comes_back_as_it_was(
    trained, causal_store, garage, monkeypatch, action
):
    model = psd.SemanticCodeModel.from_pretrained(trained).train()
    model.language_model.model.layers[0].eval()
    modes, events = [module.training for module in model.modules()], []
    model.register_forward_pre_hook(lambda *_: events.append(f"training: {model.training}"))

    def move(device):
        events.append(str(device))
        # A copy, as between two real devices.
        return model._apply(torch.clone)

    def run(device):
        if action == "evaluate":
            return psd.evaluate(model, causal_store, max_files=1, device=device)
        return psd.complete(model, garage / "garage/core.py", 4, 4, max_new_tokens=1, device=device)

    monkeypatch.setattr(model, "to", move)
    with pytest.raises(OptionError, match="no device"):
        run("cuda:99")
    run("cpu:0")
    assert list(dict.fromkeys(events)) == ["cpu:0", "training: False", "cpu"]
    assert [module.training for module in model.modules()] == modes
    ids = torch.tensor([[1, 2]])
    model(ids, labels=ids).loss.backward()
    assert model.get_output_embeddings().weight.grad.any()


@pytest.mark.parametrize("has_pointer", [True, False])
def test_completion_sees_the_stored_stream(
    trained, causal_store, base_model, garage, monkeypatch, has_pointer
):
    model = (
        trained
        if has_pointer
        else psd.SemanticCodeModel(base_model, provenance=psd.provenance(causal_store))
    )
    seen = []

    def record_inputs(*arguments, real=LiveStream.inputs):
        seen.append(real(*arguments))
        return seen[-1]

    monkeypatch.setattr(LiveStream, "inputs", record_inputs)
    psd.complete(model, garage / "garage/trip0.py", 7, 17, source=garage, max_new_tokens=1)
    table = causal_store.table("data", file_path="garage/trip0.py")
    rows = table["causal_description_ids"].to_pylist()
    ids = np.concatenate(rows)
    stored = StreamInputs(causal_store, candidates=True).of(
        np.concatenate(table["input_ids"].to_pylist()), ids
    )
    vectors = seen[0]["semantic_embeddings"][0].numpy()
    assert len(vectors) > 30
    # A model with a pointer reads only the last token's vector.
    read = slice(-1 if has_pointer else 0, None)
    np.testing.assert_allclose(
        vectors[read], stored["semantic_embeddings"][: len(vectors)][read], atol=1e-3
    )
    assert vectors[read].any()
    if has_pointer:
        candidates = seen[0]["candidate_ids"][0, -1].tolist()
        assert (
            max(candidates) >= 0
            and candidates == stored["candidate_ids"][len(vectors) - 1].tolist()
        )


def test_constrained_names_are_those_that_the_analyzer_offers(trained, tmp_path, cli):
    code = "class Lamp:\n    def flicker_twice(self): ...\n\n\nmotor = Lamp()\nmotor.flic"
    position = f"{write_tree(tmp_path, {'lamp.py': code}) / 'lamp.py'}:6:10"
    assert not cli("complete", trained, position).out.startswith("ker_twice")
    assert re.match(r"ker_twice\W", cli("complete", trained, position, "--constrain").out)
    write_tree(tmp_path, {"lamp.py": code.replace(".flic", ".none")})
    assert cli("complete", trained, position, "--constrain", "--max-new-tokens", 1).out != "\n"


def test_a_bracket_that_is_joined_to_a_name_ends_the_name_before_it(qwen_tokenizer):
    tokenizer = AutoTokenizer.from_pretrained(qwen_tokenizer)
    ids = tokenizer.convert_tokens_to_ids(["(self", "_hook", "Ġx"])
    assert list(map(Scorer(tokenizer)._continues_name, ids)) == [False, True, False]


@pytest.mark.parametrize(
    ("position", "message"),
    [("core.py", "FILE:LINE:COLUMN"), ("core.py:99:0", "no line 99"), ("core.py:1:99", "no column 99"),
     ("none.py:1:0", "not a file"), ("core.py:1:0", "no code before")],
)  # fmt: skip
def test_a_wrong_position_is_explained(trained, garage, cli, no_loading, position, message):
    assert message in cli("complete", trained, garage / "garage" / position, code=2).err


@pytest.mark.parametrize(
    ("example", "expected"),
    [("trainer.py", "Saved"), ("labels.py", "Its target: garage/core.py:4")],
)
def test_the_examples_run(causal_store, base_model, tmp_path, example, expected):
    arguments = [base_model] if example == "trainer.py" else []
    command = [sys.executable, REPO / "examples" / example, causal_store.path, *arguments]
    assert expected in subprocess.check_output(command, cwd=tmp_path, text=True)
