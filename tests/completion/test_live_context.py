"""A context is the same whether the whole text is read, or only the statement that has changed."""

import re
from contextlib import closing

import pytest
from helpers import write_tree

from pytorch_semantic_dataset.completion import live_context
from pytorch_semantic_dataset.completion.live import LiveAnalysis
from pytorch_semantic_dataset.python.context import context_text
from pytorch_semantic_dataset.python.context.edits import edit_of
from pytorch_semantic_dataset.python.syntax.parsed_file import ParsedFile
from pytorch_semantic_dataset.rows.tokens import Tokenizer
from pytorch_semantic_dataset.sources.tree import open_source

KIT = "class Lamp:\n    def flicker(self): ...\n\nclass Saw:\n    def cut(self): ...\n"
ROOM = '''\
from kit import Lamp

LAMP = Lamp()
TABLE = [
    LAMP.flicker,
    Lamp().flicker,
    [one.flicker for one in [LAMP]],
    LAMP.flicker(),
]


class Room:
    """Größe"""

    spare: Lamp = LAMP

    def __init__(self, other: "Room"):
        self.lamp = Lamp()
        self.lamp.flicker()
        self.door = other.spare

    @property
    def saw(self):
        from kit import Saw

        return Saw()

    class Door:
        def shut(self, room: "Room"):
            room.saw.cut()

    def tidy(self):
        self.saw.cut()
        return self.door.flicker


def use():
    Room(None).lamp.flicker()
'''


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    folder = write_tree(tmp_path_factory.mktemp("shop"), {"kit.py": KIT, "room.py": ROOM})
    with closing(LiveAnalysis("ty", open_source(str(folder)).layout)) as analysis:
        yield analysis


@pytest.fixture
def new_contexts(live, base_model):
    tokenizer = Tokenizer(str(base_model))
    return lambda: live_context.LiveContext(live, ["kit.py", "room.py"], 200, tokenizer)


def cursors_in(text):
    for found in re.finditer(r"\w\.|\(|= ", text):
        yield text[: found.end()], "\n" + text[found.end() :].partition("\n")[2]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("", ""),
        ("self.lamp = Lamp()", "self.light = Lamp()"),
        ("        self.saw.cut()\n", "        self.mop = LAMP\n        self.saw.cut()\n"),
        ("        self.door =", "        self.a = 1\n" * 4 + "        self.door ="),
        (
            "        self.saw.cut()\n",
            "        from kit import Saw as Blade\n        Blade().cut()\n",
        ),
        ("        return self.door", "    def later(self):\n        return self.door"),
        ("    def tidy(self):\n        self.saw", "def tidy(self):\n        self.saw"),
    ],
)
def test_an_edit_gives_the_context_of_the_whole_text(new_contexts, monkeypatch, old, new):
    cursors = list(cursors_in(ROOM.replace(old, new)))
    by_edit = [new_contexts().at("room.py", *one) for one in cursors]
    warm = new_contexts()
    in_turn = [warm.at("room.py", *one) for one in cursors]
    monkeypatch.setattr(live_context, "edit_of", lambda *_: None)
    assert by_edit == in_turn == [new_contexts().at("room.py", *one) for one in cursors]
    assert "def cut" in "".join(map(context_text, by_edit))


def test_only_a_changed_statement_or_item_is_parsed():
    edits = [edit_of(ParsedFile(ROOM), *one) for one in cursors_in(ROOM)]
    assert all(edits)
    assert not any("class Room" in one.parsed.text for one in edits)
    (in_table,) = (one for one in edits if "[one.__cursor__" in one.parsed.text)
    assert "flicker" not in in_table.parsed.text
    before, after = list(cursors_in(ROOM))[-1]
    assert edit_of(ParsedFile(ROOM), before.replace("spare", "other"), after) is None
