"""The shortcuts of the tokenizer, which must give exactly what the library gives."""

import pickle
import random
import shutil

import pytest
from helpers import CORE, TOKENIZER, run_python
from standins import QWEN_PATTERN
from tokenizers import Regex, models, normalizers, pre_tokenizers, trainers
from tokenizers import Tokenizer as Backend
from transformers import Qwen2Tokenizer

from pytorch_semantic_dataset.cache import tables
from pytorch_semantic_dataset.rows import pieces, tokens
from pytorch_semantic_dataset.rows.pieces import PieceEncoder, splits_into_pieces
from pytorch_semantic_dataset.rows.tokens import Tokenizer

PARTS = [
    *"aZs_.(')\"=#-0179", " ", " ", " ", "    ", "\n", "\n", "\t", "\r", "\x0c", "\x1c", "\0", "\x7f",
    "'s", "'LL", "'re", "self", "12345", "é", "e\u0301", "\u0338", "\u0323\u0307", "名", "🚗", "½", "٣",
    "\xa0", "\x85", "\u2028", "\u3000", "\u017f", "\u212b", "\u1112\u1161", "<|endoftext|>",
]  # fmt: skip


def after_pattern(pattern, **byte_level):
    settings = {"add_prefix_space": False, "use_regex": False} | byte_level
    steps = [pre_tokenizers.Split(Regex(pattern), "isolated"), pre_tokenizers.ByteLevel(**settings)]
    return pre_tokenizers.Sequence(steps)


GPT2 = pre_tokenizers.ByteLevel(add_prefix_space=False)
SPLITTERS = {
    "GPT-2": GPT2,
    "SmolLM2": pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), GPT2]),
    "whole numbers": pre_tokenizers.Sequence([pre_tokenizers.Digits(), GPT2]),
    "Qwen": after_pattern(QWEN_PATTERN),
    "Llama 3": after_pattern(QWEN_PATTERN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")),
}


def awkward_texts(count):
    draw = random.Random(0)
    return ["".join(draw.choices(PARTS, k=draw.randint(0, 30))) for _ in range(count)]


def backend_with(splitter, normalizer=None):
    backend = Backend(models.BPE())
    backend.pre_tokenizer, backend.normalizer = splitter, normalizer
    return backend


def library_tokens(backend, text):
    encoding = backend.encode(text, add_special_tokens=False)
    return [[id_, *offsets] for id_, offsets in zip(encoding.ids, encoding.offsets, strict=True)]


@pytest.mark.parametrize("normalizer", [None, normalizers.NFC()])
@pytest.mark.parametrize("family", SPLITTERS)
def test_pieces_give_the_ids_and_offsets_of_the_whole(family, normalizer, monkeypatch):
    backend, texts = backend_with(SPLITTERS[family], normalizer), [CORE, *awkward_texts(600)]
    # Each word of the first texts becomes one token, so a cut inside a word would show.
    backend.train_from_iterator(texts[:500], trainers.BpeTrainer(show_progress=False))
    monkeypatch.setattr(pieces, "_MAX_TOKENS", 2000)
    assert splits_into_pieces(backend)
    encoder = PieceEncoder(backend)
    for text in texts:
        assert encoder.encode(text).tolist() == library_tokens(backend, text), repr(text)


@pytest.mark.parametrize(
    ("splitter", "normalizer"),
    [
        (None, None),
        (pre_tokenizers.Metaspace(), None),
        (pre_tokenizers.ByteLevel(add_prefix_space=True), None),
        (pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False), None),
        (after_pattern(r"\w+|\W+"), None),
        (after_pattern(QWEN_PATTERN, add_prefix_space=True), None),
        (GPT2, normalizers.Sequence([normalizers.NFC(), normalizers.Strip()])),
    ],
)
def test_other_tokenizers_are_given_the_whole_text(splitter, normalizer):
    assert not splits_into_pieces(backend_with(splitter, normalizer))


def test_so_is_one_with_an_ordinary_added_token():
    backend = backend_with(GPT2)
    backend.add_tokens(["torch.nn"])
    assert not splits_into_pieces(backend)


def test_the_default_tokenizers_class_takes_the_shortcut():
    # transformers gives Qwen's vocabulary this class, which brings its own splitting.
    assert splits_into_pieces(Qwen2Tokenizer().backend_tokenizer)


def test_a_real_tokenizer_takes_the_shortcut_also_when_it_is_sent():
    tokenizer = Tokenizer(TOKENIZER)
    assert splits_into_pieces(tokenizer.backend)
    text = CORE + "".join(awkward_texts(100))
    for one in (tokenizer, pickle.loads(pickle.dumps(tokenizer))):
        found = one.encode(text)
        rows = [list(row) for row in zip(found.ids, found.starts, found.ends, strict=True)]
        assert rows == library_tokens(tokenizer.backend, text)
    assert len(tokenizer.encode("")) == 0


def test_a_tokenizer_is_built_once_for_its_files_and_libraries(tmp_path, cold_cache, monkeypatch):
    folder = tmp_path / "tokenizer"
    Tokenizer(TOKENIZER).pretrained.save_pretrained(folder)
    first = Tokenizer(str(folder))
    text = "my_word = '<|endoftext|>'"
    code = f"""
        import sys
        from pytorch_semantic_dataset.rows.tokens import Tokenizer
        print(Tokenizer(sys.argv[1]).encode({text!r}).ids.tolist())
        assert not {{"torch", "transformers"}} & set(sys.modules)
    """
    assert run_python(code, folder, cwd=tmp_path).strip() == str(first.encode(text).ids.tolist())

    first.pretrained.add_tokens(["my_word"])
    first.pretrained.save_pretrained(folder)
    assert Tokenizer(str(folder)).encode("my_word").ids.tolist() == [len(first.pretrained) - 1]

    assert "pretrained" not in vars(Tokenizer(str(folder)))
    monkeypatch.setattr(tables, "installed_version", lambda package: "99")
    # A process works out a table's name only once.
    monkeypatch.delitem(vars(tokens._BUILT), "_stem")
    assert "pretrained" in vars(Tokenizer(str(folder)))


def test_a_tokenizer_needs_no_usable_cache(cold_cache):
    expected = Tokenizer(TOKENIZER).encode(CORE).ids.tolist()
    shutil.rmtree(cold_cache)
    cold_cache.write_text("a file")
    assert Tokenizer(TOKENIZER).encode(CORE).ids.tolist() == expected
