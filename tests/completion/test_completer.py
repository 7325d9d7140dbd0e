"""The warm completer: its cache, its constraint, its context, and life without an analyzer."""

import os
import re
import shutil
import signal
from contextlib import closing
from functools import partial
from threading import Semaphore

import pytest
import torch
from helpers import GARAGE, write_tree
from models import as_if_trained, tiny_base
from torch.nn.modules.module import register_module_forward_hook
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaForCausalLM

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.analysis.pool import _Worker
from pytorch_semantic_dataset.completion.live import LiveAnalysis
from pytorch_semantic_dataset.errors import ModelError, OptionError
from pytorch_semantic_dataset.sources.tree import open_source
from pytorch_semantic_dataset.tasks.prompts import Gap

PROJECT = {
    "shop/__init__.py": "",
    "shop/lamps.py": (
        "class Lamp:\n"
        '    """A light."""\n\n'
        "    def flicker_twice(self, pause: float) -> None: ...\n\n"
        "    def größe(self) -> int: ...\n"
    ),
    "shop/lazy.py": "known = 1\n",
    "shop/main.py": "from shop.lamps import Lamp\n\nlamp = Lamp()\nlamp.saved_but_gone\n",
}
LAMP = "from shop.lamps import Lamp\n\nlamp = Lamp()\n"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return write_tree(tmp_path_factory.mktemp("shop"), PROJECT)


@pytest.fixture(scope="module")
def plain(base_model, project):
    with psd.Completer(base_model, project) as completer:
        yield completer


@pytest.fixture(scope="module")
def analysis(project):
    with closing(LiveAnalysis("auto", open_source(str(project)).layout)) as live:
        yield live


@pytest.fixture(scope="module")
def borrowed(base_model):
    """A model object. It keeps no cache between calls, so its first pass shows the whole prompt."""
    return AutoModelForCausalLM.from_pretrained(base_model)


@pytest.fixture(scope="module")
def with_context(borrowed, project):
    with psd.Completer(borrowed, project, context_tokens=96) as completer:
        yield completer


def passes_of(completer, *request, **options):
    """Complete a text, and return the tokens that the language model is given in each pass."""
    passes = []

    def note(module, _, arguments, __):
        if isinstance(module, LlamaForCausalLM):
            passes.append(arguments["input_ids"][0].tolist())

    with register_module_forward_hook(note, with_kwargs=True):
        completer.complete(*request, 1, **options)
    return passes


@pytest.fixture(scope="module")
def with_stream(base_model, causal_store, tmp_path_factory):
    """A checkpoint whose every token depends on the stream."""
    windows = psd.PackedDataset.from_store(causal_store, 16, candidates=True)
    model = as_if_trained(psd.SemanticCodeModel(base_model, provenance=psd.provenance(windows)))
    model.save_pretrained(folder := tmp_path_factory.mktemp("with-stream"))
    return folder


@pytest.mark.parametrize(
    ("typed", "rest"), [("f", "licker_twice"), ("g", "röße"), ("grö", "ße"), ("flicker_twice", "")]
)
def test_a_plain_model_writes_an_offered_name_in_an_unsaved_file(plain, typed, rest):
    text = f"{LAMP}lamp.{typed}"
    assert plain.complete("shop/new.py", text, constrain=True, stop=r"\W") == rest
    as_saved_on_windows = "\ufeff" + text.replace("\n", "\r\n")
    assert plain.complete("shop/new.py", as_saved_on_windows, 4) == plain.complete(
        "shop/new.py", text, 4
    )


@pytest.mark.parametrize("joins_dots", [False, True])
@pytest.mark.parametrize("has_header", [False, True])
def test_the_constraint_serves_any_generate(
    project, analysis, base_model, qwen_tokenizer, joins_dots, has_header
):
    tokenizer = AutoTokenizer.from_pretrained(qwen_tokenizer if joins_dots else base_model)
    tokenizer.pad_token = tokenizer.eos_token
    model = tiny_base(vocab_size=len(tokenizer) + 8).eval()
    # With Qwen's tokenizer, the dot is written together with the start of the name.
    text = f"{LAMP}lamp" if joins_dots else f"{LAMP}lamp."
    dotted = {piece: token for piece, token in tokenizer.get_vocab().items() if "." in piece}
    dots = [token for piece, token in dotted.items() if re.match(r"\..", piece)]
    prompt = tokenizer(
        ["# Only its end:\n" + text[-5:] if has_header else text], return_tensors="pt"
    )
    length = prompt.input_ids.shape[1]

    def start_with_a_dot(input_ids, scores):
        if joins_dots and input_ids.shape[1] == length:
            scores[:, dots] += 50
        else:
            # A further dot would cost hundreds of questions to the analyzer.
            scores[:, list(dotted.values())] = -torch.inf
        return scores

    torch.manual_seed(0)
    with psd.Completer(model, project, tokenizer=tokenizer) as completer:
        constraint = completer.constraint("shop/main.py", text if has_header else None)
        written = model.generate(
            **prompt, do_sample=True, num_return_sequences=6, max_new_tokens=16, eos_token_id=None,
            logits_processor=[start_with_a_dot, constraint],
        )  # fmt: skip
    offers = analysis.offers("shop/main.py", f"{LAMP}lamp.")
    names = {re.match(r"\.?(\w*)", new)[1] for new in tokenizer.batch_decode(written[:, length:])}
    assert len(names) > 1 and names <= set(offers)


def test_an_offered_name_is_chosen_without_the_stream_and_a_free_one_with_it(
    with_stream, base_model, garage
):
    engine = "from garage.core import Engine\n\nmotor = Engine()\n"
    listed = [f"{engine}motor.", f"{engine}'a'.", f"{engine}[motor].", f"{engine}'a'.is"]
    free = [f"{engine}def use(one):\n    one.{typed}" for typed in ("", "s", "po")]

    def names(model):
        with psd.Completer(model, garage) as completer:
            write = partial(completer.complete, "garage/new.py", constrain=True, stop=r"\W")
            return [write(text) for text in listed], [write(text, 3) for text in free]

    own, of_the_base = names(with_stream), names(base_model)
    assert own[0] == of_the_base[0] and all(own[0])
    assert own[1] != of_the_base[1]


def test_a_warm_completer_writes_what_a_new_one_does(with_stream, garage):
    text = GARAGE["garage/trip0.py"]
    edited = text.replace("motor", "engine")
    requests = [
        ("garage/trip0.py", text[:-30]),
        ("garage/trip0.py", text[:-12]),
        ("garage/trip0.py", text[:-40]),
        ("garage/trip0.py", edited[:-12]),
        ("garage/other.py", text[:-12]),
    ]
    model = AutoModelForCausalLM.from_pretrained(with_stream)
    with psd.Completer(with_stream, garage, context_length=32) as warm:
        answers = [warm.complete(*request, 3) for request in requests]
    for request, answer in list(zip(requests, answers, strict=True))[1:]:
        with psd.Completer(model, garage, context_length=32) as new:
            assert new.complete(*request, 3) == answer
    assert len(set(answers)) > 2


def test_typing_on_runs_only_the_new_tokens(plain):
    first = passes_of(plain, "a.py", "total = 0\n" * 300)
    later = passes_of(plain, "a.py", "total = 0\n" * 300 + "total")
    assert 384 <= len(first[0]) <= 512 and max(map(len, later)) <= 2


def test_the_model_writes_on_before_the_offers_come_and_goes_back_if_it_was_wrong(
    plain, monkeypatch
):
    request = ("a.py", f"{LAMP}lamp.f", 6, True)
    with monkeypatch.context() as patch:
        patch.setattr(plain._decoder, "_can_go_back", lambda: False)
        waited = plain.complete(*request)
    passes, offers = Semaphore(0), plain._offers

    def late_offers(path, suffix, text):
        assert text != f"{LAMP}lamp." or all(passes.acquire(timeout=30) for _ in range(3))
        return offers(path, suffix, text)

    monkeypatch.setattr(plain, "_offers", late_offers)
    with plain._model.register_forward_hook(lambda *_: passes.release()):
        assert plain.complete(*request) == waited != plain.complete(*request[:3])


def test_of_a_long_text_only_the_end_is_tokenized(plain):
    text = "".join(f"total_{number} = 0\n" for number in range(20_000)) + "total"
    prompt = plain._prompt("a.py", Gap(text, ""), 8)
    assert prompt.text == text.removesuffix("total") and prompt.cursors[-1] == len(prompt.text)
    assert len(prompt.ids) >= 384
    assert prompt.ids == plain._tokenizer.encode(prompt.text).ids.tolist()[-len(prompt.ids) :]


def test_a_model_that_is_smaller_than_its_settings_and_in_training(project, base_model):
    model = tiny_base(vocab_size=49000, max_position_embeddings=117).train()
    with psd.Completer(model, project, tokenizer=base_model, context_length=4096) as completer:
        prompts = [passes_of(completer, "a.py", "x = 1\n" * lines)[0] for lines in range(30, 45)]
        lengths = list(map(len, prompts))
        assert min(lengths) >= 75 and max(lengths) <= 100
        assert completer.complete("a.py", f"{LAMP}lamp.f", 8, True, stop=r"\W") == "licker_twice"
        assert model.training


def test_a_sliding_window_is_not_rolled_back(project, base_model, tmp_path):
    tiny_base("gemma2", vocab_size=49152, head_dim=8, sliding_window=4).save_pretrained(tmp_path)
    with psd.Completer(tmp_path, project, tokenizer=base_model) as completer:
        assert completer.complete("a.py", LAMP, 4) == completer.complete("a.py", LAMP, 4)


def test_the_context_is_the_completion_tasks(causal_store, borrowed, tokenizer, garage):
    rows = psd.task(causal_store, "completion", "test", context_tokens=96)
    assert any(rows["context"])
    with psd.Completer(borrowed, garage, context_tokens=96) as completer:
        for row in rows:
            head = tokenizer.encode(f"{row['context']}# {row['file_path']}\n")
            # The last token is left for the model to write again.
            expected = head + tokenizer.encode(row["prompt"])[:-1]
            assert passes_of(completer, row["file_path"], row["prompt"])[0] == expected


@pytest.mark.parametrize(
    ("line", "shown"),
    [
        ("lamp.fl", "def flicker_twice"),
        ("if any([lamp.", "def flicker_twice"),
        ("x = 1 if lamp.", "def flicker_twice"),
        ("try:\n    lamp.flicker_twice(", "pause: float"),
        ("# lamp.", None),
    ],
)
def test_the_context_of_an_unfinished_statement(with_context, tokenizer, line, shown):
    prompt = tokenizer.decode(passes_of(with_context, "shop/new.py", LAMP + line)[0])
    context, code = prompt.rsplit("# shop/new.py\n", 1)
    assert shown in context if shown else context == ""
    assert code.startswith(LAMP)


def test_a_prompt_in_a_template_is_that_of_an_infill_row(causal_store, garage, qwen_tokenizer):
    tokenizer = AutoTokenizer.from_pretrained(qwen_tokenizer)
    options = {"tokenizer": qwen_tokenizer, "mix": {"arguments": 1, "line": 1}}
    parts = psd.task(causal_store, "infill", "test", context_tokens=64, **options)
    rows = psd.task(causal_store, "infill", "test", template="qwen", max_tokens=256, **options)
    model = tiny_base(vocab_size=len(tokenizer), max_position_embeddings=512)
    # The template is found from the tokenizer.
    with psd.Completer(model, garage, tokenizer=tokenizer, context_length=256) as completer:
        for part, row in zip(parts, rows, strict=True):
            (ids, *_) = passes_of(
                completer, row["file_path"], part["prompt"], suffix=part["suffix"]
            )
            assert ids == tokenizer.encode(row["prompt"]), tokenizer.decode(ids)
    assert len(rows) > 3 and any(parts["context"])


def test_a_method_below_the_cursor_can_be_written(plain):
    text = "class Room:\n    def tidy(self):\n        return self.s"
    below = "\n\n    def sweep_up(self): ...\n"
    assert plain.complete("room.py", text, constrain=True, suffix=below, stop=r"\W") == "weep_up"


def test_other_files_unsaved_texts_are_seen_until_they_are_dropped(base_model, project):
    request = ("shop/main.py", f"{LAMP}lamp.f", 8, True)
    with psd.Completer(base_model, project) as completer:
        completer.set_unsaved("shop/lamps.py", "from shop.new import Lamp\r\n")
        completer.set_unsaved(project / "shop/new.py", "class Lamp:\n    def fade(self): ...\n")
        assert completer.complete(*request, stop=r"\W") == "ade"
        completer.set_unsaved("shop/lamps.py", None)
        assert completer.complete(*request, stop=r"\W") == "licker_twice"
    assert open_source(str(project)).layout.read("shop/lamps.py") == PROJECT["shop/lamps.py"]


@pytest.mark.parametrize("end", ["🦩", "漢", "\ud83e"])
def test_a_text_may_end_in_any_character(plain, end):
    assert plain.complete("a.py", f"# {end}", 8)


def test_writing_ends_at_any_end_token_of_the_models(base_model, project, tokenizer):
    model = AutoModelForCausalLM.from_pretrained(base_model)
    for token in (tokenizer.convert_tokens_to_ids("<|im_end|>"), *tokenizer.encode("stop")):
        model.generation_config.eos_token_id = [0, *tokenizer.encode("stop")]

        def favour(module, arguments, logits, token=token):
            logits[..., token] += 1000

        with (
            model.lm_head.register_forward_hook(favour),
            psd.Completer(model, project) as completer,
        ):
            assert completer.complete("a.py", "x = é", 4) == ""


def test_reload_reads_the_other_files_again(base_model, project, tmp_path):
    folder = shutil.copytree(project, tmp_path / "shop")
    with psd.Completer(base_model, folder) as completer:
        write_tree(folder, {"shop/lamps.py": "class Lamp:\n    def fade(self): ...\n"})
        request = (folder / "shop/main.py", f"{LAMP}lamp.f", 8, True)
        assert completer.complete(*request, stop=r"\W") == "licker_twice"
        completer.reload()
        assert completer.complete(*request, stop=r"\W") == "ade"


def test_completion_goes_on_without_a_dead_analyzer_and_then_restarts_it(
    with_stream, tokenizer, project, caplog, monkeypatch
):
    request = ("shop/main.py", f"{LAMP}lamp.f")
    send = _Worker.send

    def kill_and_send(worker, message):
        os.kill(worker._process.pid, signal.SIGKILL)
        send(worker, message)

    with psd.Completer(with_stream, project, context_tokens=64) as completer:
        completer.complete("shop/lazy.py", "known.", 1, constrain=True)
        with monkeypatch.context() as patch:
            patch.setattr(_Worker, "send", kill_and_send)
            alone = completer.complete(*request, 8, constrain=True)
        assert alone and not alone.startswith("licker_twice")
        assert caplog.text.count("Going on without it") == 1
        assert "flicker_twice" in tokenizer.decode(passes_of(completer, *request)[0])
        assert completer.complete(*request, 8, constrain=True).startswith("licker_twice")


def test_mistakes_name_both_sides(plain, base_model, project):
    with pytest.raises(OptionError, match=rf"\.\./out\.py is not a file in {project}"):
        plain.complete("../out.py", "x")
    with pytest.raises(OptionError, match="no code before"):
        plain.complete("a.py", "")
    with pytest.raises(OptionError, match="regular expression"):
        plain.complete("a.py", "x", stop="(")
    with pytest.raises(ModelError, match=r"it has shop, but no config.json.*causal language model"):
        psd.Completer(project, project)
    with pytest.raises(ModelError, match="give its tokenizer"):
        psd.Completer(tiny_base(), project)
    with pytest.raises(OptionError, match=r"is 64, which leaves no room.*of 64"):
        psd.Completer(base_model, project, context_length=64, context_tokens=64)
    with psd.Completer(base_model, project) as completer:
        pass
    with pytest.raises(OptionError, match="closed"):
        completer.complete("a.py", "x")
