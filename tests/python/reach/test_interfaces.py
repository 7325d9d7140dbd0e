"""An edit that no other file can see analyses its own file alone, and gives a cold build's result."""

import random

import pytest
from helpers import write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.analysis.pool import WorkerPool
from pytorch_semantic_dataset.python.reach import interfaces
from pytorch_semantic_dataset.python.reach.fingerprints import Fingerprints
from pytorch_semantic_dataset.python.reach.import_graph import ImportGraph
from pytorch_semantic_dataset.python.reach.interfaces import read_interface
from pytorch_semantic_dataset.sources.tree import open_source

# The two modules import each other.
CORE = '''\
"""Engines."""

import argparse

import trips

LIMIT = 3
SPEED = 1.5
seen = []
convert = lambda value: [value]


def total(sizes: list[int]) -> int:
    """Add them up."""
    first = sizes[0]
    seen.append(first)
    return first + sum(sizes)


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--rate", type=float, default=1.0, help="How quickly.")
    return parser.parse_args()


class Engine:
    def __init__(self, power: int) -> None:
        kept = power
        self.power = kept

    def start(self, note: str = "go") -> bool:
        ready = self.power > 0
        return ready

    async def stop(self) -> int:
        return 0

    def label(self, prefix):
        text = prefix + "!"
        return text


def same(value):
    return value


def plan() -> "trips.Trip":
    return trips.Trip()
'''
TRIPS = """\
import core
from core import Engine, same, total


class Trip:
    length = 2


engine = Engine(core.LIMIT)
ready, power, stopped = engine.start(note="now"), engine.power, engine.stop()
count, items, speed = total([1]), core.seen, core.SPEED
text, number, word = engine.label(prefix="a"), same(1), same(value="b")
length, converted = core.plan().length, core.convert(1)
rate = core.options().rate
"""

UNSEEN = {
    "a comment at the top": ('"""Engines."""', '# TODO: tidy\n\n"""Engines."""'),
    "a comment on its own": ("def same(", "# The helpers follow.\n\n\ndef same("),
    "a reminder above a class": ("class Engine", "# TODO: split it\nclass Engine"),
    "a comment in a group": ("SPEED = 1.5", "SPEED = 1.5  # noqa: E501"),
    "a comment in an open function": (
        "        text = prefix",
        "        # Shout.\n        text = prefix",
    ),
    "blank lines": ("def options", "\n\ndef options"),
    "a function's body": ("    first = sizes[0]", "    last = sizes[-1]\n    first = last - 1"),
    "a method's body": (
        "        return ready",
        "        print(note.upper())\n        return ready",
    ),
}
SEEN = {
    "a docstring": ("Add them up.", "Sum them."),
    "a blank line in a docstring": ("Add them up.", "Add\n\n    them up."),
    "a comment that documents": ("SPEED = 1.5", "SPEED = 1.5  # In metres a second."),
    "a comment above a function": ("def same(", "# Hands it back.\ndef same("),
    "a marked comment": ("        self.power =", "        #: In watts.\n        self.power ="),
    "a default": ('"go"', '"run"'),
    "a body that gives an attribute its type": ("kept = power", "kept = str(power)"),
    "a new attribute": ("        return ready", "        self.note = note\n        return ready"),
    "a global": ("    first = sizes[0]", "    global LIMIT\n    first = LIMIT = sizes[0]"),
    "a yield": ("        return 0", "        yield 0"),
    "an import": ("    first = sizes[0]", "    import json\n    first = sizes[0]"),
    "an open function's body": ('prefix + "!"', "len(prefix)"),
    "indentation": ("    async def stop(self) -> int:\n    ", "async def stop(self) -> int:\n"),
}
# These leave the interface as it is, but change what the inference finds or what a result cites.
INFERRED = {
    "an argument": ("    first = sizes[0]", "    first = sizes[0]\n    same(b'x')"),
    "an item": ("seen.append(first)", "seen.append(str(first))"),
    "an option's help": ("How quickly.", "The pace."),
    "an option's line": ("    parser.add_arg", "    parser.prog = 'x'\n    parser.add_arg"),
}


def edited(old, new):
    assert CORE.count(old) == 1
    return CORE.replace(old, new)


@pytest.mark.parametrize("name", [*UNSEEN, *INFERRED, *SEEN])
def test_an_interface_changes_with_what_others_can_see(name):
    before, after = (
        read_interface("core.py", text)
        for text in (CORE, edited(*(UNSEEN | INFERRED | SEEN)[name]))
    )
    assert (before.digest != after.digest) == (name in SEEN)


@pytest.mark.parametrize(
    ("method", "old", "new"),
    [
        ("def f(self):\n        size = self.size = 1  # In bytes.", "bytes", "bits"),
        ("def f(self) -> None:\n        ('Starts.')\n        pass", "Starts", "Stops"),
        (
            "async def f(self) -> Any:\n        a = 1  # May yield.\n        return a",
            "return",
            "yield",
        ),
        ("def f(self) -> None:\n        (self).size = 1", "1", "1.5"),
    ],
)
def test_an_interface_changes_with_what_a_method_shows_in_a_rare_form(method, old, new):
    text = f"class A(Base):\n    {method}\n"
    before, after = (read_interface("a.py", one) for one in (text, text.replace(old, new)))
    assert before.digest != after.digest


def test_reading_another_member_changes_only_the_lists_of_members(tmp_path):
    """For a class with `__getattr__`, ty lists such a name as a member."""
    text = "class A(Base):\n    def f(self) -> None:\n        a = 1  # self.b\n        print(a)\n"
    found = []
    for own in (text, text.replace("(a)", "(self.b)")):
        tree = open_source(str(write_tree(tmp_path, {"a.py": own, "user.py": "import a\n"})))
        found.append(Fingerprints(ImportGraph(tree)).of("user.py"))
    assert found[0].of_code == found[1].of_code
    assert found[0].with_listings != found[1].with_listings


@pytest.mark.parametrize("text", [CORE + "def broken(:\n", CORE + "#" * 2**20])
def test_all_is_seen_of_a_text_that_is_not_read(text):
    assert read_interface("a.py", text).digest != read_interface("a.py", "\n" + text).digest


@pytest.mark.parametrize("seed", range(20))
def test_seen_lines_match_one_to_one(seed):
    rng, lines = random.Random(seed), CORE.split("\n")
    for _ in range(6):
        lines.insert(rng.randrange(len(lines)), rng.choice(["", "# TODO: later", "    "]))
    before, after = read_interface("a.py", CORE), read_interface("a.py", "\n".join(lines))
    own = CORE.split("\n")
    assert [lines[before.line_in(after, n) - 1] for n in before.lines] == [
        own[n - 1] for n in before.lines
    ]
    assert before.line_in(after, own.index("    first = sizes[0]") + 1) is None


@pytest.fixture
def analyse(tmp_path, monkeypatch):
    """Return the records of the project with a text for `core`, and the files that workers were given."""
    asked, real = set(), WorkerPool.run

    def run(pool, task, *arguments):
        asked.add(task.path)
        return real(pool, task, *arguments)

    def analyse(core, analyzer, cache):
        monkeypatch.setenv("SEMANTIC_DATASET_CACHE", str(tmp_path / cache))
        source = write_tree(tmp_path / "source", {"core.py": core, "trips.py": TRIPS})
        asked.clear()
        return list(psd.analyze(source, analyzer=analyzer, workers=1)), set(asked)

    monkeypatch.setattr(WorkerPool, "run", run)
    return analyse


@pytest.mark.parametrize("analyzer", ["auto", "ty"])
def test_unseen_edits_analyse_their_file_alone_inside_a_cycle(analyse, analyzer):
    # An option is defined inside a closed function, and such a line cannot be found again.
    text = CORE.replace("return parser.parse_args()", "return argparse.Namespace()")
    before, asked = analyse(text, analyzer, "warm")
    assert asked == {"core.py", "trips.py"}
    for old, new in UNSEEN.values():
        text = text.replace(old, new)
    after, asked = analyse(text, analyzer, "warm")
    assert asked == {"core.py"}
    assert after == analyse(text, analyzer, "cold")[0]

    def line_of_start(records):
        return next(one["defined_line"] for one in records[::-1] if one["name"] == "start")

    assert line_of_start(before) < line_of_start(after)


def test_an_edit_that_only_the_inference_sees_gives_the_cold_result(analyse):
    text, (before, _) = CORE, analyse(CORE, "auto", "warm")
    for name, (old, new) in INFERRED.items():
        text = text.replace(old, new)
        after, _ = analyse(text, "auto", "warm")
        assert after == analyse(text, "auto", name)[0]
        elsewhere = [
            [one for one in own if one["file_path"] == "trips.py"] for own in (before, after)
        ]
        assert elsewhere[0] != elsewhere[1], name
        before = after


def test_a_closed_body_does_not_type_a_container_for_other_files(analyse):
    """pyrefly types an empty list by its first use, which must not reach into a function."""
    text = edited("    seen.append(first)\n", "")
    for analyzer in ("ty", "auto"):
        analyse(CORE, analyzer, "warm")
        assert analyse(text, analyzer, "warm")[0] == analyse(text, analyzer, "cold")[0]


def test_several_processes_read_the_same_interfaces(tmp_path, monkeypatch):
    texts = {
        f"part{number}.py": f"{CORE}\nfolder = {str(tmp_path)!r}\n" + "x = 1\n" * number
        for number in range(3)
    }
    tree = open_source(str(write_tree(tmp_path, texts)))
    expected = {path: read_interface(path, text) for path, text in texts.items()}
    monkeypatch.setattr(interfaces, "BYTES_WORTH_A_PROCESS", 1)
    monkeypatch.setattr(interfaces, "read_interface", None)
    assert ImportGraph(tree, processes=2).interfaces.read(texts) == expected
