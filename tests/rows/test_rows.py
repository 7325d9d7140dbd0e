"""Alignment and chunking against slow references, on generated code."""

import pickle
import random
from itertools import pairwise

import numpy as np
import pytest
from helpers import TOKENIZER
from standins import UNMARKED_CONTROL_TOKENS

from pytorch_semantic_dataset.errors import ModelError, OptionError
from pytorch_semantic_dataset.options import ALIGNMENTS
from pytorch_semantic_dataset.pipeline.plan import sample_rows
from pytorch_semantic_dataset.python.project.layout import Layout
from pytorch_semantic_dataset.python.resolve.annotate import AnnotateTask
from pytorch_semantic_dataset.python.resolve.definition_index import DefinitionIndex
from pytorch_semantic_dataset.python.syntax.boundaries import find_boundaries
from pytorch_semantic_dataset.python.syntax.parsed_file import ParsedFile
from pytorch_semantic_dataset.rows.align import align_spans, identifiers_by_token
from pytorch_semantic_dataset.rows.chunk import Cut, split_rows
from pytorch_semantic_dataset.rows.streams import STREAMS
from pytorch_semantic_dataset.rows.tokens import Tokenizer, Tokens
from pytorch_semantic_dataset.symbols.symbol import Boundaries, FileAnalysis

FAMILIES = {
    "byte-level BPE": TOKENIZER,
    "WordPiece": "sentence-transformers/all-MiniLM-L6-v2",
    "SentencePiece": "google-t5/t5-small",
    "Qwen": None,
}
NAMES = ["x", "self", "weight", "running_mean", "名前", "café", "_", "HTTPServer2"]
TEXTS = ["", "🚗🚗", "cafe\u0301", "<|endoftext|>", "[CLS] </s>", "a\u2028b", "\x0c", "ﬁ½"]


@pytest.fixture(scope="module", params=FAMILIES)
def tokenizer(request):
    return Tokenizer(FAMILIES[request.param] or request.getfixturevalue("qwen_tokenizer"))


def generated_code(seed):
    draw = random.Random(seed)
    lines = []
    for _ in range(draw.randint(1, 30)):
        a, b, c = draw.choices(NAMES, k=3)
        forms = [
            f"{a}.{b}({c})", f"{a}={b}+{c}  # {draw.choice(TEXTS)}", f"def {a}({b}):\n\t{c}",
            f"class {a}:\n    {b} = '{draw.choice(TEXTS)}'  ", "", "\n", "   ",
            " + ".join(draw.choices(NAMES, k=draw.randint(1, 40))),
        ]  # fmt: skip
        lines.append(draw.choice(forms))
    return "\n".join(lines) + draw.choice(["", "\n"])


def slow_alignment(tokens, spans):
    chosen = []
    for start, end in zip(tokens.starts, tokens.ends, strict=True):
        overlaps = [len(set(range(start, end)) & set(range(*span))) for span in spans]
        chosen.append(overlaps.index(max(overlaps)) if any(overlaps) else -1)
    return chosen


def slow_row_lengths(text, tokens, max_length):
    starts, ends = tokens.starts.tolist(), np.maximum.accumulate(tokens.ends).tolist()
    file = ParsedFile(text)
    statements, definitions = find_boundaries(file)
    cuts = [Cut.INSIDE_LINE] * (len(tokens) + 1)
    for line, offset in enumerate(file.line_starts):
        cut = Cut.STATEMENT if line in statements else Cut.LINE
        cut = Cut.DEFINITION if line in definitions else cut
        token = sum(end <= offset for end in ends)
        if token < len(tokens) and starts[token] < offset:
            if text[offset : ends[token]].isspace():
                token += 1
            elif not text[starts[token] : offset].isspace():
                continue
        cuts[token] = max(cuts[token], cut)
    for token in range(1, len(tokens)):
        if starts[token] < ends[token - 1]:
            cuts[token] = Cut.INSIDE_CHARACTER

    def worth(length):
        cut = cuts[sum(lengths) + length]
        return (cut if length > max_length // 2 else min(cut, Cut.LINE)), length

    lengths = []
    while rest := len(tokens) - sum(lengths):
        lengths.append(rest if rest <= max_length else max(range(1, max_length + 1), key=worth))
    return lengths


def from_syntax(text, folder):
    """Return the analysis that a worker would send for a text, but for the analyzer's answers."""
    layout = Layout(folder, folder, (folder,))
    result = AnnotateTask("m.py", text=text)(layout, None, DefinitionIndex(layout))
    return FileAnalysis.from_bytes(result)


def is_line_end(text, tokens, cut):
    """Only white space lies between the cut and a line feed, and no token is parted from its line."""
    if tokens.starts[cut] < tokens.ends[:cut].max():
        return False
    before, after = text[: tokens.starts[cut]], text[tokens.starts[cut] : tokens.ends[cut]]
    leading = after[: len(after) - len(after.lstrip())] if after.strip() else ""
    return "\n" in before[len(before.rstrip()) :] + leading


@pytest.mark.parametrize("seed", range(15))
def test_alignment_matches_the_reference(tokenizer, seed, tmp_path):
    text = generated_code(seed)
    tokens = tokenizer.encode(text)
    identifiers = ParsedFile(text).identifiers()
    spans = [(i.start, i.start + len(i.name)) for i in identifiers]
    assert [text[start:end] for start, end in spans] == [i.name for i in identifiers]
    starts, ends = np.array(spans, dtype=np.int32).reshape(-1, 2).T
    expected = slow_alignment(tokens, spans)
    assert align_spans(tokens, starts, ends).tolist() == expected
    # Under a row cap, some rows are left out.
    parts = [slice(start, start + 7) for start in range(0, len(tokens), 11)]
    found = identifiers_by_token(from_syntax(text, tmp_path), [tokens[part] for part in parts])
    assert [row.tolist() for row in found] == [expected[part] for part in parts]


def test_a_token_over_several_names_takes_the_largest_overlap():
    tokens = Tokens(*np.array([[0, 0, 0], [0, 5, 5], [5, 5, 9]], dtype=np.int32))
    assert align_spans(tokens, np.array([0, 2, 7]), np.array([1, 7, 9])).tolist() == [1, -1, 1]


@pytest.mark.parametrize("seed", range(40))
def test_rows_hold_every_token_and_end_at_line_ends(tokenizer, seed):
    text, max_length = generated_code(seed), random.Random(seed).randint(8, 60)
    tokens = tokenizer.encode(text)
    rows = split_rows(text, tokens, max_length)
    whole = tokenizer.pretrained(text, add_special_tokens=False, split_special_tokens=True)
    assert [int(i) for row in rows for i in row.tokens.ids] == tokens.ids.tolist()
    assert tokens.ids.tolist() == whole["input_ids"] or "</s>" in text  # which T5 takes for its end
    assert all(0 < len(row.tokens) <= max_length for row in rows)

    cuts = np.cumsum([0] + [len(row.tokens) for row in rows])
    for start, cut in pairwise(cuts[:-1]):
        assert tokens.starts[cut] >= tokens.ends[:cut].max(), "cut inside a character"
        if not is_line_end(text, tokens, cut):
            # The only line ends within reach are those that the row began with.
            reach = [
                c for c in range(start + 1, start + max_length + 1) if is_line_end(text, tokens, c)
            ]
            assert all(not text[tokens.starts[start] : tokens.starts[c]].strip() for c in reach)

    for row in rows:
        first, last = map(int, row.chunk_info.split("_")[1:])
        start, end = row.span
        assert text[start:end].strip() in "\n".join(text.split("\n")[first - 1 : last])
        assert text.count("\n", 0, start) < first <= last <= text.count("\n", 0, end - 1) + 1


@pytest.mark.parametrize("seed", range(25))
def test_rows_end_where_the_reference_says(tokenizer, seed, tmp_path):
    text, max_length = generated_code(seed), random.Random(seed).randint(8, 120)
    tokens = tokenizer.encode(text)
    expected = slow_row_lengths(text, tokens, max_length)
    sent = from_syntax(text, tmp_path).boundaries
    assert sent == find_boundaries(ParsedFile(text))
    for boundaries in (None, sent):
        rows = split_rows(text, tokens, max_length, boundaries)
        assert [len(row.tokens) for row in rows] == expected


def test_comments_above_and_blank_lines_below_stay_with_a_definition():
    lines = ["a = (", "1)", "# About f.", "@wrap", "def f():", " if a: b", " else:", "  c", "", "d"]
    found = find_boundaries(ParsedFile("\n".join(lines)))
    assert found == Boundaries(statements=[0, 5, 6, 7, 9], definitions=[2, 9])


def test_rows_prefer_to_end_between_definitions(tokenizer):
    function = "# About f.\n@wrap\ndef f(a):\n    b = a\n    return b\n\n\n"
    text = function * 6
    tokens = tokenizer.encode(text)
    rows = split_rows(text, tokens, round(len(tokens) / 6 * 2.7))
    assert [row.chunk_info.split("_")[1] for row in rows] == ["1", "15", "29"]


def test_control_token_text_stays_text(tokenizer):
    ids = tokenizer.encode("'<|endoftext|> [CLS] </s>'").ids.tolist()
    special = set(tokenizer.pretrained.all_special_ids) - {tokenizer.pretrained.unk_token_id}
    assert len(ids) > 8 and not special & set(ids)


@pytest.mark.parametrize("tokenizer", ["Qwen"], indirect=True)
def test_control_tokens_that_are_not_marked_special_stay_text(tokenizer):
    text = f"tags = {UNMARKED_CONTROL_TOKENS}"
    controls = set(tokenizer.pretrained.convert_tokens_to_ids(UNMARKED_CONTROL_TOKENS))
    assert controls <= set(tokenizer.pretrained.encode(text, split_special_tokens=True))
    sent = pickle.loads(pickle.dumps(tokenizer))
    for ids in (tokenizer.encode(text).ids, *tokenizer.encode_ids([text]), sent.encode(text).ids):
        assert controls.isdisjoint(ids.tolist()) and tokenizer.pretrained.decode(ids) == text


def test_added_white_space_and_words_stay_tokens(tmp_path):
    from transformers import AutoTokenizer

    kept = [" " * 37, "\t\n\t\n", "my_tensor", "torch.nn", ".cuda()", "<<=>>"]
    kept += ["(self)", "@torch.no_grad()", '"__main__"', "[0]", "[int]"]
    controls = ["[INST]", "</think>", "|||EMAIL_ADDRESS|||", "<\uff5cfim\u2581hole\uff5c>"]
    pretrained = AutoTokenizer.from_pretrained(TOKENIZER)
    as_text = pretrained.encode(" ".join(controls))
    pretrained.add_tokens(kept + controls)
    pretrained.save_pretrained(tmp_path)
    tokenizer = Tokenizer(str(tmp_path))
    for text in kept:
        assert tokenizer.encode(text).ids.tolist() == [pretrained.convert_tokens_to_ids(text)]
    text = " ".join(controls)
    assert tokenizer.encode(text).ids.tolist() == as_text


def test_a_character_longer_than_a_row_is_an_error():
    with pytest.raises(OptionError, match="Raise max_length"):
        split_rows("🚗", Tokenizer(TOKENIZER).encode("🚗"), 2)


def test_a_tokenizer_without_offsets_is_refused(tmp_path):
    from transformers import ByT5Tokenizer

    ByT5Tokenizer().save_pretrained(tmp_path)
    with pytest.raises(ModelError, match="no character offsets"):
        Tokenizer(str(tmp_path))


@pytest.mark.parametrize("seed", range(30))
def test_a_cap_takes_runs_and_goes_round_again(seed):
    draw = random.Random(seed)
    counts = {f"{n}.py": draw.randint(0, 30) for n in range(draw.randint(1, 12))}
    wanted, asked = draw.randint(1, 120), set()
    chosen = sample_rows(counts, lambda path: asked.add(path) or counts[path], wanted, seed)
    assert sum(map(len, chosen.values())) == min(wanted, sum(counts.values()))
    assert all(len(set(rows)) == len(rows) and rows[-1] < counts[p] for p, rows in chosen.items())
    assert all(path in chosen for path in asked if counts[path])
    if wanted <= sum(min(8, count) for count in counts.values()):
        assert all(rows[-1] - rows[0] + 1 == len(rows) <= 8 for rows in chosen.values())
    assert chosen == sample_rows(reversed(counts), counts.get, wanted, seed)


def test_every_alignment_has_a_stream():
    assert tuple(STREAMS) == ALIGNMENTS
