"""Benchmarks: which of their texts are looked for, and which code is judged to hold one."""

import json
import random
import sys

import pytest
from data_files import json_lines, parquet
from helpers import write_tree

from pytorch_semantic_dataset.errors import OptionError
from pytorch_semantic_dataset.policy.overlap import Benchmark

QUESTION = "Return the names of all the cars whose tank is less than half full, in order."
BODY = "    return sorted(c['name'] for c in cars if c['fuel'] < 0.5)\n"
SOLUTION = """\
import math
def area(sides):
    half = sum(sides) / 2.  # Heron
    return (math.sqrt(half * math.prod(half - side for side in sides)))
"""
READ_INPUT = "count = int(input())\nvalues = list(map(int, input().split()))\n"


@pytest.fixture
def benchmark_of(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def make(*records):
        write_tree(tmp_path, {"b.jsonl": json_lines(records)})
        return Benchmark(["b.jsonl"])

    return make


def test_texts_are_found_by_line_and_named(benchmark_of, caplog):
    benchmark = benchmark_of(
        {"task_id": "Cars/0", "prompt": f'def low(cars):\n    """{QUESTION}"""\n', "good": [BODY]},
        {"task_id": "Cars/1", "solutions": ["return x + y"]},
        {"code": SOLUTION},
    )
    assert "In b.jsonl, 1 record cannot be looked for" in caplog.text
    code = 'def f(cars):\n\n  return sorted(\n    c["name"] for c in cars if c["fuel"]<0.5\n  )'
    assert benchmark.overlaps(code) == [(3, "Cars/0, good, in b.jsonl")]
    assert benchmark.overlaps(f"def other(xs):\n    '''{QUESTION}'''\n{SOLUTION}") == [
        (2, "Cars/0, prompt, in b.jsonl"),
        (3, "b.jsonl:3, code, in b.jsonl"),
    ]
    assert benchmark.overlaps("def add(x, y):\n    return x + y\n") == []


COPIES = {
    "with tabs and CRLF": SOLUTION.replace("    ", "\t").replace("\n", "\r\n"),
    "formatted": SOLUTION.replace("(math", "math").replace(")))", "))").replace("s):", "s,\n):"),
    "with its number spelled out": SOLUTION.replace("2.", "2.0"),
    "without its comment": SOLUTION.replace("  # Heron", ""),
    "with comments": SOLUTION.replace("\n", "  # It's mine.\n"),
    "with a docstring": SOLUTION.replace("s):\n", 's):\n    """Return\n    the area."""\n'),
    "far from its import": SOLUTION.replace("math\n", "math, os\nLIMIT = '#'\n"),
    "commented out": "# " + SOLUTION.replace("\n", "\n# "),
    "in a string": f"EXAMPLE = {json.dumps(SOLUTION)}",
}


@pytest.mark.parametrize("how", COPIES)
def test_a_copied_solution_is_found_once(benchmark_of, how):
    assert len(benchmark_of({"code": SOLUTION}).overlaps(COPIES[how])) == 1


@pytest.mark.parametrize(
    "value",
    [
        json.dumps(["pass", SOLUTION]),
        json.dumps({"python": [{"text": json.dumps([json.dumps(SOLUTION)])}]}),
        [{"all": " " + json.dumps([SOLUTION], indent=1)}],
        '{"n": %s, "code": %s}' % ("9" * 5000, json.dumps(SOLUTION)),  # noqa: UP031
        {"samples": [{"output": SOLUTION}]},
        f"Use Heron's formula:\n```python\n{SOLUTION}```\nThat is all.",
        SOLUTION.encode(),
    ],
    ids=range(7),
)
def test_a_solution_is_looked_for_at_any_depth(tmp_path, value):
    write_tree(tmp_path, {"b.parquet": parquet([{"solutions": value}])})
    assert Benchmark([str(tmp_path)]).overlaps(SOLUTION)


BOILERPLATE = [
    ("entry_point", "intersection"),
    ("solution", "    return len(message)\n"),
    ("solution", "return first_long_name ** 2.0 >= second_long_name // 3.0 != 1"),
    ("prompt", "import os, sys\nfrom typing import (\n    Dict,\n    List,\n    Optional,\n)\n"),
    ("code", "import sys\ninput = sys.stdin.readline\nfrom collections import defaultdict\n"),
    ("prompt", "class Solution:\n    def solve(\n  self, nums: List[int] = ()) -> int:\n        "),
    ("prompt", "def main(argv, env):\n    # Write here.\n    pass\nif __name__ == '__main__':\n    main()"),
    ("prompt", "class Node:\n    def __init__(self, val=0, next=None):\n        self.val = val\n"),
    ("prompt", 'def f(nums):\n    """\n    :type nums: List[int]\n    :rtype: List[int]\n    """\n'),
    ("starter_code", READ_INPUT),
    ("inputs", " ".join(map(str, range(40)))),
    ("inputs", "[(1, 2), (3, 4), (5, 6), (7, 8)]"),
    ("inputs", "np.array([[1, 2, 3], [4.5, -5, 6]])"),
    ("inputs", "a b c d e f g h i j k l m n o p"),
    ("outputs", "Yes\nNo\nTrue\nFalse\n" * 4),
    ("input_output", "one two three four five six seven eight nine ten eleven twelve"),
]  # fmt: skip


@pytest.mark.parametrize(("column", "text"), BOILERPLATE)
def test_honest_code_may_share_boilerplate(benchmark_of, column, text):
    value = json.dumps({"inputs": [text]}) if column == "input_output" else text
    assert benchmark_of({"question": QUESTION, column: value}).overlaps(text) == []


@pytest.mark.parametrize(
    "text",
    [
        "return [e for e in items if e > 0]",
        "def perimeter(side):\n  length = 4 * side\n  return length",
        f"# {QUESTION}\ndef low(cars):\n",
        "返回油箱不足一半的所有汽车的名称",
    ],
)
def test_twelve_tokens_of_its_own_are_enough(benchmark_of, text):
    assert benchmark_of({"text": text}).overlaps(text)


def test_what_several_problems_share_is_boilerplate_unless_it_is_their_answer(benchmark_of):
    problems = [{"id": n, "head": READ_INPUT, "solution": BODY} for n in range(3)]
    benchmark = benchmark_of(*problems)
    assert benchmark.overlaps(READ_INPUT + BODY) == [(3, "0, solution, in b.jsonl")]
    samples = [{"id": 0, "prompt": QUESTION, "n": f"{BODY} + {n}"} for n in range(3)]
    assert benchmark_of(*samples).overlaps(QUESTION)
    assert benchmark_of(*[{"prompt": QUESTION}] * 3).overlaps(QUESTION)


def test_a_long_text_is_boilerplate_only_if_most_problems_have_it(benchmark_of):
    rows = [
        {"id": n, "head": READ_INPUT * 9, "question": f"Part {n // 3}: {QUESTION * 9}"}
        for n in range(9)
    ]
    benchmark = benchmark_of(*rows)
    assert benchmark.overlaps(rows[0]["question"]) and not benchmark.overlaps(rows[0]["head"])


def test_only_whole_tokens_match(benchmark_of):
    text = "total = sum(price * count for price, count in basket) + 2"
    benchmark = benchmark_of({"code": text})
    assert benchmark.overlaps(f"if basket: {text}; pay(total)")
    for other in (f"sub{text}", f"{text}0", f"{text}.5", text.replace("for price", "forprice")):
        assert benchmark.overlaps(other) == []


def test_each_benchmark_has_its_label_and_each_unusable_one_is_named(tmp_path, monkeypatch):
    good = json_lines([{"id": 1, "code": SOLUTION}])
    files = {
        "a/b.json": good,
        "c/b.json": good,
        "short.json": '{"a": "x"}',
        "torn.json": good + "{",
    }
    monkeypatch.chdir(write_tree(tmp_path, files))
    assert Benchmark(["a/b.json", "c/b.json", "a/b.json"]).overlaps(SOLUTION) == [
        (1, "1, code, in a/b.json"),
        (1, "1, code, in c/b.json"),
    ]
    with pytest.raises(OptionError) as error:
        Benchmark([*files, "gone.json"])
    short, torn, gone = str(error.value).splitlines()
    assert "short.json cannot be used. It has no text of 12 tokens" in short
    assert "torn.json, line 2 is not JSON" in torn and "There is no file at gone.json" in gone


def test_texts_that_begin_alike_are_all_found(benchmark_of):
    draw = random.Random(0)

    def text(length):
        return READ_INPUT + "".join(draw.choices(["a ", "ab ", "b "], k=length))

    texts = sorted({text(draw.randrange(5)) for _ in range(60)})
    benchmark = benchmark_of(*({"id": n, "code": code} for n, code in enumerate(texts)))
    for code in (text(5) for _ in range(100)):
        assert {label for _, label in benchmark.overlaps(code)} == {
            f"{n}, code, in b.jsonl" for n, one in enumerate(texts) if code.startswith(one)
        }


def test_the_work_for_a_file_does_not_grow_with_the_texts_that_begin_like_it(benchmark_of):
    def calls(count):
        benchmark = benchmark_of(*({"code": f"{READ_INPUT}print({n})"} for n in range(count)))
        events = []
        sys.setprofile(lambda *_: events.append(1))
        try:
            assert not benchmark.overlaps(f"{READ_INPUT}print(values)")
        finally:
            sys.setprofile(None)
        return len(events)

    assert calls(1000) < 2 * calls(10)
