"""`pretokenize` and `load_problems`: the formats that are read, the rows, and the errors."""

import gzip
import json
import re
import shutil
from collections import Counter

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from data_files import arrow, feather, json_lines, parquet
from helpers import DATA, TOKENIZER, run_python, write_tree
from hub import running_hub
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast, Trainer, TrainingArguments

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.errors import DataError, OptionError
from pytorch_semantic_dataset.problems.prompts import to_problem
from pytorch_semantic_dataset.problems.readers import read_problems

AWKWARD = [json.loads(line) for line in (DATA / "awkward-problems.jsonl").read_text().splitlines()]
RECORDS = [
    {
        "question": f"Say {n} in capitals, café.",
        "solutions": json.dumps(["word = input()\nprint(word.upper())\n", f"print({n})"]),
        "starter_code": "\ndef say():\n" if n % 2 else "",
        "input_output": '{"inputs": []}',
    }
    for n in range(3)
]


LINES = json_lines(RECORDS).encode()
PROBLEMS = [to_problem("", record, Counter()) for record in RECORDS]


def problems_in(path):
    return list(read_problems(str(path), Counter()))


def run(folder, data, tokenizer=TOKENIZER, **options):
    """Pretokenize a path or a list of records into `folder/out`, and return the rows and the notes."""
    if isinstance(data, list):
        data = write_tree(folder, {"in.jsonl": json_lines(data).encode()}) / "in.jsonl"
    summary = psd.pretokenize(tokenizer, data, folder, "out", **options)
    return datasets.load_from_disk(summary["path"]).to_list(), summary["notes"]


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """The rows of `RECORDS` when they are read from plain JSON Lines."""
    return run(tmp_path_factory.mktemp("problems"), RECORDS)[0]


@pytest.fixture(scope="module")
def llama_like(tmp_path_factory):
    """The folder of a tokenizer that puts a start token and a space in front of any text."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
    backend.decoder = decoders.Metaspace()
    texts = [json_lines(RECORDS), "\nQUESTION:\nUse Call-Based Standard Input format\n", "ANSWER"]
    backend.train_from_iterator(
        texts, trainers.BpeTrainer(special_tokens=["<s>", "</s>"], vocab_size=90)
    )
    backend.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 0)])
    folder = tmp_path_factory.mktemp("llama")
    PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token="<s>", eos_token="</s>"
    ).save_pretrained(folder)
    return str(folder)


@pytest.mark.any_datasets
@pytest.mark.parametrize("name", [TOKENIZER, "openai-community/gpt2", "llama_like"])
def test_ids_equal_those_of_one_text(tmp_path, request, name):
    name = name if "/" in name else request.getfixturevalue(name)
    tokenizer, wanted = AutoTokenizer.from_pretrained(name), []
    for record in RECORDS:
        kind = "Call-Based" if record["starter_code"] else "Standard Input"
        prompt = f"\nQUESTION:\n{record['question']}{record['starter_code']}\nUse {kind} format\nANSWER:\n"
        for solution in json.loads(record["solutions"]):
            ids = tokenizer.encode(prompt + solution + tokenizer.eos_token)
            wanted.append({"input_ids": ids, "source_ids_lens": len(tokenizer.encode(prompt))})
    assert run(tmp_path, RECORDS, name) == (wanted, {})


@pytest.mark.parametrize("record", AWKWARD, ids=lambda record: record["case"])
def test_an_awkward_record_gives_the_rows_and_notes_that_it_expects(tmp_path, tokenizer, record):
    rows, notes = run(tmp_path, [RECORDS[0], record])
    rows = rows[2:]
    assert len(rows) == int(record["expect"][0])
    assert sum(notes.values()) == ("counted" in record["expect"])
    for row in rows:
        prompt, answer = np.split(row["input_ids"], [row["source_ids_lens"]])
        kind = "Call-Based" if "Call-Based" in record["expect"] else "Standard Input"
        assert tokenizer.decode(prompt).endswith(f"\nUse {kind} format\nANSWER:\n")
        assert tokenizer.decode(answer[:-1]) == json.loads(record["solutions"])[0]
        assert row["input_ids"].index(tokenizer.eos_token_id) == len(row["input_ids"]) - 1


def test_every_way_of_saving_gives_the_same_rows(tmp_path, expected):
    lines = json_lines(RECORDS)
    unpacked = [
        r | {key: json.loads(r[key]) for key in ("solutions", "input_output")} for r in RECORDS
    ]
    files = {
        "bom.jsonl": lines.encode("utf-8-sig"),
        "utf16.jsonl": lines.encode("utf-16"),
        "crlf.jsonl": lines.replace("\n", "\r\n\r\n").encode(),
        "lists.jsonl": json_lines(unpacked).encode(),
        "array.json": json.dumps(RECORDS, indent=2).encode(),
        "all.feather.gz": gzip.compress(feather(RECORDS)),
    }
    write_tree(tmp_path, files)
    names = {
        "question.txt": "question",
        "solutions.json": "solutions",
        "input_output.json": "input_output",
    }
    for n, record in enumerate(RECORDS):
        own = names | ({"starter_code.py": "starter_code"} if record["starter_code"] else {})
        write_tree(
            tmp_path / f"apps/train/{n:04}",
            {name: record[key].encode() for name, key in own.items()},
        )
    pq.write_table(pa.Table.from_pylist(RECORDS), tmp_path / "all.parquet")
    dataset = datasets.Dataset.from_list(RECORDS)
    dataset.save_to_disk(tmp_path / "saved", num_shards=2)
    datasets.DatasetDict(test=dataset.take(1), train=dataset).save_to_disk(tmp_path / "dict")
    for name in (*files, "apps", "all.parquet", "saved", "dict"):
        assert run(tmp_path, tmp_path / name, num_workers=3)[0] == expected, name


def test_a_folder_is_read_whole_but_for_its_held_out_files(tmp_path, expected, caplog):
    names = ["easy.json", "test.jsonl", "testing_tools.jsonl", "value.jsonl"]
    records = [RECORDS[0], RECORDS[0], *RECORDS[1:]]
    files = {
        name: json_lines([record]).encode() for name, record in zip(names, records, strict=True)
    }
    assert run(tmp_path, write_tree(tmp_path / "in", files))[0] == expected
    assert "test.jsonl" in caplog.text


TACO = {
    "README.md": b"# TACO",
    "ALL/test-00000-of-00001.parquet": parquet(RECORDS[:1]),
    "ALL/train-00000-of-00002.parquet": parquet(RECORDS[:1]),
    "ALL/train-00001-of-00002.parquet": parquet(RECORDS[1:]),
    "test/data-00000-of-00001.arrow": arrow(RECORDS[:1]),
    "train/data-00000-of-00002.arrow": arrow(RECORDS[:2]),
    "train/data-00001-of-00002.arrow": arrow(RECORDS[2:]),
}
LAYOUTS = {
    "TACO's Parquet files alone": {name: TACO[name] for name in TACO if name.startswith("ALL/")},
    "the cache of datasets": {
        "taco-train.arrow": arrow(RECORDS),
        "taco-test-00000-of-00001.arrow": arrow(RECORDS[:1]),
        "cache-0123456789abcdef.arrow": arrow(RECORDS),
        "dataset_info.json": "{}",
    },
    "a repo on the Hub": {"dataset_infos.json": "{}", "data/train-0.parquet": parquet(RECORDS)},
    "partitions": {
        "split=test/part-0.json.gz": gzip.compress(json_lines(RECORDS[:1]).encode()),
        "split=train/part-0.json.gz": gzip.compress(LINES),
        "split=train/_SUCCESS": "",
    },
    "backups beside the problems": {
        "train.jsonl": LINES,
        "train.ndjson": LINES,
        "old_backup.jsonl.gz": gzip.compress(LINES),
    },
    "a test file of another name": dict.fromkeys(
        ["train.jsonl.gz", "taco_test.jsonl.gz"], gzip.compress(LINES)
    ),
    "a name that only ends like a split": {"train_val.jsonl": LINES},
    "a copy from macOS": {"in.JSONL": LINES, "._in.jsonl": b"\0\5\26\7"},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_folder_gives_each_training_problem_once(tmp_path, layout):
    assert problems_in(write_tree(tmp_path, LAYOUTS[layout])) == PROBLEMS


def test_a_clone_of_tacos_repo_gives_the_same_rows(tmp_path, expected):
    assert run(tmp_path, write_tree(tmp_path / "taco", TACO))[0] == expected


def test_files_of_several_formats_are_all_read_and_only_true_copies_are_dropped(tmp_path):
    files = {
        "a.jsonl": json_lines(RECORDS[:1] * 2),
        "a.parquet": parquet(RECORDS[:2]),
        "b.jsonl.gz": gzip.compress(json_lines(RECORDS[2:]).encode()),
    }
    notes = Counter()
    assert list(read_problems(str(write_tree(tmp_path, files)), notes)) == PROBLEMS[:1] + PROBLEMS
    assert notes == {"copies of problems in another format": 1}


def test_all_that_a_layout_leaves_out_is_named(tmp_path, caplog):
    files = dict.fromkeys(["train/a.jsonl", "train/more/b.jsonl", "c.jsonl", "README.md"], LINES)
    assert problems_in(write_tree(tmp_path, files)) == PROBLEMS
    assert [message.rpartition(": ")[2] for message in caplog.messages] == ["c.jsonl.", "more."]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (["data-00000-of-00003.jsonl"], "lacks 2 of its shards, such as data-00001-of-00003.jsonl"),
        (["a.jsonl", "b.csv"], "problems: b.csv"),
    ],
)
def test_a_part_of_the_problems_is_read_and_the_rest_is_named(tmp_path, caplog, files, message):
    assert problems_in(write_tree(tmp_path, dict.fromkeys(files, LINES))) == PROBLEMS
    assert message in caplog.text


def test_a_link_is_read_by_its_own_name(tmp_path, expected):
    (tmp_path / "link.parquet").symlink_to(
        write_tree(tmp_path, {"blob": parquet(RECORDS)}) / "blob"
    )
    assert run(tmp_path, tmp_path / "link.parquet")[0] == expected


@pytest.mark.parametrize(
    ("tests", "kind"),
    [('{"fn_name": "add", "inputs": [[1,', "Call-Based"), ("{'fn_name': 'add'}", "Call-Based"),
     ('{"fn_name": null}', "Standard Input"), ('{"fn_name": ""}', "Standard Input"),
     (json.dumps({"inputs": ['{"fn_name": "add"}']}), "Standard Input")],
)  # fmt: skip
def test_the_format_line_is_right_even_if_the_tests_are_not_json(tests, kind):
    assert kind in to_problem("", RECORDS[0] | {"input_output": tests}, Counter()).prompt


def test_typed_columns_give_the_same_prompts_as_json_text(tmp_path):
    schema = pa.schema({
        "question": pa.string_view(),
        "solutions": pa.large_list(pa.large_string()),
        "starter_code": pa.dictionary(pa.int8(), pa.string()),
        "input_output": pa.map_(pa.string(), pa.string()),
    })  # fmt: skip
    record = {"question": "Add.", "solutions": ["1 + 1"], "input_output": {"fn_name": "add"}}
    write_tree(tmp_path, {"in.arrow": arrow([record], schema=schema)})
    assert problems_in(tmp_path) == [
        ("\nQUESTION:\nAdd.\nUse Call-Based format\nANSWER:\n", ["1 + 1"])
    ]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("in.arrow", arrow([{"text": "a"}]), "in.arrow has no column question"),
        ("in.jsonl", b"question,solutions\n", "line 1 is not JSON"),
        ("in.zip", b"PK", "holds no training problems"),
        ("state.json", b"{}", "not what save_to_disk writes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_explained(tmp_path, name, content, message):
    with pytest.raises(DataError, match=message):
        problems_in(write_tree(tmp_path, {name: content}))


def test_cut_and_dropped_rows_are_counted(tmp_path, expected):
    odd = RECORDS[0] | {"solutions": json.dumps(["", "x = '\ud800'"])}
    limit = expected[0]["source_ids_lens"] + 5
    rows, notes = run(tmp_path, [*RECORDS[:2], odd, odd | {"solutions": "[oops"}], max_length=limit)
    assert [row["input_ids"] for row in rows] == [row["input_ids"][:limit] for row in expected[:2]]
    assert notes == {
        "dropped: empty solution": 1, "dropped: not valid Unicode": 1, "dropped: prompt too long": 2,
        "problems whose solutions is not JSON": 1, "problems without solutions": 1, "truncated": 1,
    }  # fmt: skip


@pytest.mark.parametrize(
    ("analyzer", "alignment"), [("ty", "causal"), ("jedi", "causal"), ("ty", "span")]
)
def test_solutions_get_a_stream_and_prompts_none(
    tmp_path, expected, embedder, tokenizer, analyzer, alignment
):
    options = {
        "semantic": True,
        "embedding_model": embedder,
        "analyzer": analyzer,
        "alignment": alignment,
    }
    rows, notes = run(tmp_path, RECORDS, **options)
    assert [row["input_ids"] for row in rows] == [row["input_ids"] for row in expected]
    assert not notes
    texts = [None, *pq.read_table(tmp_path / "out/descriptions")["description"].to_pylist()]
    ids, start = rows[0]["description_ids"], rows[0]["source_ids_lens"]
    assert not any(ids[:start]) and ids[-1] == 0
    at_upper = tokenizer.convert_ids_to_tokens(rows[0]["input_ids"]).index("upper")
    assert texts[ids[at_upper]].startswith("name: upper. kind: method.")
    assert ("type: str." in texts[ids[start]]) == (alignment == "span"), "a name being bound"
    loaded = psd.load_problems(tmp_path / "out")
    np.testing.assert_allclose(
        np.linalg.norm(loaded[0]["semantic_embeddings"], axis=1), np.array(ids) > 0, atol=1e-3
    )
    assert psd.provenance(loaded)["alignment"] == alignment


def test_trainer_takes_the_loss_on_solutions_only(tmp_path, embedder, tokenizer, base_model):
    run(tmp_path, RECORDS, semantic=True, embedding_model=embedder)
    rows = psd.load_problems(tmp_path / "out")
    model = psd.SemanticCodeModel(base_model, provenance=psd.provenance(rows))
    arguments = TrainingArguments(
        tmp_path / "run", max_steps=2, save_strategy="no", dataloader_pin_memory=False
    )
    trainer = Trainer(model, arguments, psd.SemanticDataCollator(tokenizer), rows)
    (batch,) = trainer.get_train_dataloader()
    assert (batch["labels"] != -100).sum() == sum(
        len(r["input_ids"]) - r["source_ids_lens"] for r in rows
    )
    assert np.isfinite(trainer.train().training_loss) and model.fusion.from_own.weight.any()


@pytest.mark.parametrize(
    ("last_line", "message"),
    [(b"{oops", ", line 4 is not JSON"), (b'{"question": "q"}', ":4 has no column solutions"),
     (b"3", ", line 4 is not a JSON object"), (b'{"question": "caf\xe9"}', ", line 4 is not UTF-8")],
)  # fmt: skip
def test_a_failed_run_names_the_line_and_keeps_the_earlier_output(
    tmp_path, expected, last_line, message
):
    run(tmp_path, RECORDS)
    write_tree(tmp_path, {"in.jsonl": json_lines(RECORDS).encode() + last_line})
    with pytest.raises(DataError, match=f"in.jsonl{message}"):
        run(tmp_path, tmp_path / "in.jsonl")
    assert datasets.load_from_disk(str(tmp_path / "out")).to_list() == expected
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.jsonl", "out"]


def test_open_rows_tell_a_new_run_from_a_lost_file(tmp_path):
    for name in ("out", "damaged"):
        shutil.copytree(DATA / "release-6/problems", tmp_path / name)
    replaced, damaged = (psd.load_problems(tmp_path / name) for name in ("out", "damaged"))
    run(tmp_path, RECORDS)
    with pytest.raises(DataError, match="has changed since it was opened"):
        replaced[0]
    shutil.rmtree(tmp_path / "damaged/vectors")
    with pytest.raises(DataError, match=r"\.npy is missing or damaged"):
        damaged[0]


def test_mistakes_are_explained(tmp_path):
    with pytest.raises(DataError, match=r"There is no file at .*nowhere"):
        run(tmp_path, tmp_path / "nowhere")
    with pytest.raises(OptionError, match="With semantic"):
        run(tmp_path, RECORDS, analyzer="ty")
    with pytest.raises(DataError, match="left alone"):
        run(write_tree(tmp_path, {"out/mine.txt": "", "out/state.json": "{}"}), RECORDS)


@pytest.mark.parametrize("joiner", "_-")
def test_the_command_takes_both_spellings(tmp_path, cli, joiner):
    write_tree(tmp_path, {"in.jsonl": json_lines(RECORDS).encode()})
    values = {
        "tokenizer dir": TOKENIZER,
        "data path": tmp_path / "in.jsonl",
        "cache dir": tmp_path,
        "dataset name": "n",
        "num workers": 1,
    }
    flags = [
        part for name, value in values.items() for part in (f"--{name.replace(' ', joiner)}", value)
    ]
    assert cli("pretokenize", *flags).out == f"{tmp_path / 'n'}\n"


def test_the_hubs_parquet_files_and_a_gated_tokenizer(tmp_path, tokenizer, expected):
    tokenizer.save_pretrained(tmp_path / "tokenizer")
    code = """
        import pytorch_semantic_dataset as psd
        psd.pretokenize("tokenizer")
        try:
            psd.pretokenize()
        except psd.SemanticDatasetError as error:
            print(error)
    """
    with running_hub() as hub:
        hub.gated.add("bigcode/starcoder")
        hub.repos["BAAI/TACO"] = TACO
        message = run_python(code, cwd=tmp_path, env=hub.environment(tmp_path / "hf"))
    assert re.search("bigcode/starcoder is gated.*hf auth login.*--tokenizer_dir", message)
    assert datasets.load_from_disk(str(tmp_path / "starcoder_tokenized")).to_list() == expected


def test_without_the_hub_a_whole_cached_copy_is_used(tmp_path):
    code = """
        import json
        from collections import Counter
        from pytorch_semantic_dataset.errors import DataError
        from pytorch_semantic_dataset.problems.readers import read_problems
        try:
            print(json.dumps(list(read_problems(None, Counter()))))
        except DataError as error:
            print(error)
    """
    wanted = [list(problem) for problem in PROBLEMS]
    with running_hub() as hub:
        hub.repos["BAAI/TACO"] = dict(TACO)
        online = hub.environment(tmp_path / "hf")
        offline = online | {"HF_HUB_OFFLINE": "1"}
        assert "the cache holds no whole copy" in run_python(code, cwd=tmp_path, env=offline)
        assert json.loads(run_python(code, cwd=tmp_path, env=online)) == wanted
        assert json.loads(run_python(code, cwd=tmp_path, env=offline)) == wanted
        # The Hub answers, but with an error.
        hub.repos.clear()
        assert json.loads(run_python(code, cwd=tmp_path, env=online)) == wanted
        next(tmp_path.rglob("*-00001-of-00002.parquet")).unlink()
        assert "the cache holds no whole copy" in run_python(code, cwd=tmp_path, env=offline)
