"""Names are offered after a dot only where the list is whole. `§` is the cursor."""

from contextlib import closing

import pytest
from helpers import write_tree

from pytorch_semantic_dataset.completion.live import LiveAnalysis
from pytorch_semantic_dataset.sources.tree import open_source

KIT = '''\
import collections, enum, typing
from absent import Base

class Lamp:
    """It does not setattr(self, name, value)."""
    def __init__(self):
        setattr(self, "watts", 1)
    def flicker(self): ...
    def __setstate__(self, state):
        self.__dict__.update(state)

class Saw:
    def cut(self): ...

class Written(typing.NamedTuple):
    left: int

Pair = collections.namedtuple("Pair", "left right")
Typed = typing.NamedTuple("Typed", [("left", int)])
Side = enum.Enum("Side", "left right")

class Child(collections.namedtuple("Child", "left")):
    size = 1

class Config:
    size = 1
    def __init__(self, **values):
        for name, value in values.items():
            setattr(self, name, value)

class SmallConfig(Config): ...

class Bag:
    size = 1
    def __init__(self, values):
        self.__dict__.update(values)

class Open:
    model_config = {"extra": "allow"}

class Meta(type): ...

class Made(metaclass=Meta):
    size = 1

class Unseen(Base):
    size = 1

class Sealed:
    def __new__(cls):
        made = super().__new__(cls)
        made.label, made.__dict__["stamp"] = 1, 2
        made.label = 1
        type(made).made = 1
        return made

class Filled:
    def fill(self, name):
        self.__setattr__(name, 1)

class Colour(enum.Enum):
    RED = 1
    def mix(self): ...

class Traced:
    def __init_subclass__(cls):
        for name in ("run",):
            method = getattr(cls, name, None)
            setattr(cls, name, method)
    def toggle(self, name):
        value = getattr(self, name)
        setattr(self, name, not value)
    def update(self, values):
        for name in values:
            if hasattr(self, name):
                setattr(self, name, values[name])
    def clear(self):
        for field in fields(self):
            setattr(self, field.name, None)

class Defaults:
    def fill(self, name):
        if hasattr(self, name):
            return
        setattr(self, name, 1)

class House:
    class Part:
        size = 1
    class Door(Part): ...

def make():
    return Lamp()

def make_unseen():
    return Unseen()
'''
HOOK, REFUSAL = "import os\ndef __getattr__(name):\n", "    raise AttributeError(name)\n"
PROJECT = {
    "shop/__init__.py": "",
    "shop/kit.py": KIT,
    "tools/sharp.py": "def dull(): ...\n",
    "shop/lazy.py": "known = 1\n\n\ndef __getattr__(name): ...\n",
    "shop/renamed.py": f"{HOOK}    if name == 'old':\n        return 1\n{REFUSAL}",
    "shop/listed.py": (
        f"LATE = {{'old': 'os'}}\n{HOOK}    if name not in LATE:\n    {REFUSAL}"
        "    globals()[name] = getattr(load(LATE[name]), name)\n    return globals()[name]\n"
    ),
    "shop/computed.py": f"LATE = dir(os)\n{HOOK}    if name in LATE:\n        return 1\n{REFUSAL}",
    "shop/passing.py": f"{HOOK}    if name == 'old':\n    {REFUSAL}    return getattr(os, name)\n",
    "shop/otherwise.py": f"{HOOK}    if name != 'old':\n        return getattr(os, name)\n{REFUSAL}",
    "shop/unlisted.py": (
        f"GONE = ['old']\n{HOOK}    if name not in GONE:\n        return getattr(os, name)\n{REFUSAL}"
    ),
    "shop/trying.py": f"{HOOK}    if os.name:\n        return getattr(os, name)\n{REFUSAL}",
    "shop/caught.py": (
        f"LATE = {{'old': 1}}\n{HOOK}    try:\n        return LATE[name]\n"
        f"    except KeyError:\n        return getattr(os, name)\n{REFUSAL}"
    ),
    "shop/fetched.py": (
        f"LATE = {{'old': 1}}\n{HOOK}    found = LATE.get(name)\n"
        f"    if found is not None:\n        return found\n{REFUSAL}"
    ),
    "shop/asking.py": f"{HOOK}    if hasattr(os, name):\n        return 1\n{REFUSAL}",
    "shop/wide.py": "".join(f"name_{number} = 1\n" for number in range(1100)),
    "shop/wider.py": "from shop.wide import *\n",
    "tools/blades/base.py": "class Blade:\n    edge = 1\n",
    "shop/filled.py": "known = 1\nglobals().update(other=2)\n",
    "shop/starred.py": "from absent import *\nknown = 1\n",
    "shop/main.py": "from shop.kit import Lamp\n\nlamp = Lamp()\nlamp.saved_but_gone\n",
}
TOP = "import argparse, os, shop\nfrom shop.kit import *\n\nlamp = Lamp()\n"
ROOM = "class Room:\n    def sweep(self): ...\n\n    def tidy(self):\n        "
NEW_ROOM = ROOM.replace("tidy", "__init__")
BELOW = "\n\n    def later(self):\n        self.dust = 1\n"


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    return open_source(str(write_tree(tmp_path_factory.mktemp("shop"), PROJECT))).layout


@pytest.fixture(scope="module")
def live(layout):
    with closing(LiveAnalysis("auto", layout)) as analysis:
        yield analysis


def offers_at(live, code):
    names = live.offers("shop/main.py", *f"{TOP}{code}".split("§"))
    assert not live.has_failed
    return names


@pytest.mark.parametrize(
    ("code", "members"),
    [
        ("lamp.§", "flicker watts"),
        ("lamp.§fli(1)", "flicker"),
        ("make().§", "flicker"),
        ("print(1,\n  [Lamp(\n  ).§", "flicker"),
        ("print(f'{{ {1} {lamp.§", "flicker"),
        ("print(f'{lamp.§}')\nx = 1", "flicker"),
        ('x = f"{len(lamp.§\ny = 1', "flicker"),
        ("print(lamp.§\n    1,\n)", "flicker"),
        ("x = lamp.§\n    size=1,\n)\n", "flicker"),
        ("if lamp.§\n    pass", "flicker"),
        ("def broken(:\n    pass\n\nx = 1\nlamp.§", "flicker"),
        ("print([one.§ for one in [lamp]])", "flicker"),
        ("def use(one: Lamp | Saw | None):\n    one.§", "flicker cut"),
        ("def use(one: object):\n    return isinstance(one, Saw) and one.§", "cut"),
        ("def use():\n    Late().§\n\nclass Late:\n    size = 1", "size"),
        ("def use(one: typing.Any):\n    return isinstance(one, str) and one.§", "upper"),
        ("def use(one):\n    return isinstance(one, Saw) and one.§", "cut"),
        ("from shop import wide\nwide.§", "name_0 name_999 name_1099"),
        ("import tools.blades.base\nclass Axe(tools.blades.base.Blade): ...\nAxe().§", "edge"),
        ("from tools.blades import base\nclass Axe(base.Blade): ...\nAxe().§", "edge"),
        ("if hasattr(lamp, 'watts'):\n    lamp.§", "flicker"),
        (f"{ROOM}return hasattr(self, 'mop') and self.§{BELOW}", "mop sweep"),
        ("Colour.RED.§", "mix value"),
        ("Traced().§", "toggle"),
        ("House.Door().§", "size"),
        ("from shop import renamed\nrenamed.§", "old"),
        ("from shop import fetched\nfetched.§", "old"),
        ("from shop import listed\nlisted.§", "old"),
        ("if hasattr(os, 'O_NEW'):\n    os.§", "O_NEW getcwd"),
        ("def use(name):\n    return getattr(lamp, name), lamp.§", "flicker"),
        ("class SawMixin:\n    def hone(self: Saw):\n        return self.§", "cut"),
        (f"{ROOM}same = self\n        return same.§{BELOW}", "sweep later dust"),
        (f"{ROOM}return type(self).§{BELOW}", "sweep __name__"),
        ("os.§", "getcwd path"),
        ("import logging\nlogging.§", "handlers getLogger"),
        ("import signal\nsignal.§", "CTRL_C_EVENT SIGKILL"),
        ("import shop.compiled\ndef use():\n    shop.§", "compiled kit"),
        ("lamp.count = 0\ndef use():\n    print(lamp.§)", "count flicker"),
        ("Lamp.default: Lamp = lamp\ndef use():\n    print(Lamp.§)", "default"),
        ("Sealed().§", "label stamp made"),
        ("import types\ntypes.§", "ModuleType"),
        ("'a'.§", "upper"),
        ("shop.§", "kit lazy"),
        ("Written(1).§", "left _asdict"),
        ("lamp.above()\nlamp.§\nlamp.below()", "above below"),
        (f"{ROOM}return self.§{BELOW}", "sweep later dust"),
        (f"{ROOM}print(\n            self.§{BELOW}", "later"),
        (f"{ROOM}self.§(){BELOW}", "later"),
        (f"{ROOM}self.§{BELOW}", "later dust"),
        (f"{ROOM}return self.§\n    class Door:\n        def lock(self): self.key()", "sweep"),
        (f"{ROOM.replace('Room', 'Room(Saw)')}super().§{BELOW}", "cut"),
    ],
)
def test_all_members_are_offered(live, code, members):
    names = set(offers_at(live, code))
    assert names >= set(members.split())
    assert not names & {"saved_but_gone", "__cursor__", "fli"}


@pytest.mark.parametrize(
    "code",
    [
        "print('{lamp.§", "print(f'{{lamp.§", "# lamp.§", "x = 1.§", "import os.§",
        "def use(thing):\n    thing.§", "def use(kind: type):\n    kind.§", "make.§",
        "Pair(1, 2).§", "Typed(1).§", "Side.§", "Child(1).§",
        "Config().§", "SmallConfig().§", "Bag({}).§", "Open().§", "Made().§", "argparse.Namespace().§",
        "Unseen().§", "make_unseen().§", "def use(one: Unseen | None):\n    one.§",
        "from shop import lazy\nlazy.§", "from shop import filled\nfilled.§",
        "from shop import starred\nstarred.§",
        "lamp.§ = 1", f"{NEW_ROOM}self.§", f"{NEW_ROOM}if ready: self.§", f"{NEW_ROOM}self.a, self.§",
        f"{ROOM}self.§ = 1", f"{ROOM.replace('tidy', 'setUp')}self.§",
        f"{ROOM.replace('Room', 'Room(Base)')}return self.§",
        f"{ROOM.replace('Room', 'RoomMixin')}return self.§", f"{ROOM}super().§",
        f"{ROOM.replace('Room', 'Room(type)')}return self.§", f"{ROOM}return self.undeclared, self.§",
        f"{ROOM}with open('a') as self.§", f"{ROOM}[a, (self.§, b)] = 1", f"{ROOM}for self.§ in []: pass",
        "class Shelf:\n    items = ()\n    def add(self):\n        self.items.§",
        "from shop import computed\ncomputed.§", "from shop import passing\npassing.§",
        "from shop import otherwise\notherwise.§", "from shop import unlisted\nunlisted.§",
        "from shop import caught\ncaught.§", "from shop import trying\ntrying.§",
        "from shop import asking\nasking.§", "Defaults().§",
        "def use(name):\n    setattr(lamp, name, 1)\n    return lamp.§",
        f"{ROOM.replace('Room', 'RoomMixin')}return type(self).§",
        "from shop import wider\nwider.§", "import sys\nsys.modules['shop'].§",
        "Filled().§", "if hasattr(lamp, 'dim'):\n    lamp.§",
        "try: pass\nexcept Exception as error:\n    error.§",
    ],
)  # fmt: skip
def test_any_name_may_follow_where_the_list_may_not_be_whole(live, code):
    assert offers_at(live, code) == []


def test_without_the_text_below_an_unfinished_class_is_free(live):
    assert live.offers("shop/main.py", f"{ROOM}return self.") == []
    assert "sweep" in live.offers("shop/main.py", f"{ROOM}pass\n\nRoom().")


def test_a_namespace_package_is_not_called_missing(live, caplog):
    offers_at(live, "import tools.sharp\ntools.sharp.dull().§")
    assert not caplog.text


def test_the_list_follows_the_text_as_it_changes(live):
    for name in ("first", "other"):
        names = offers_at(live, f"class Box:\n    {name} = 1\nclass Crate(Box): ...\nCrate().§")
        assert {"first", "other"} & set(names) == {name}


@pytest.mark.parametrize(
    "code", ["Unseen().§", "import absent\nabsent.§", "import absent\ndef f(a: absent.A):\n    a.§"]
)
def test_a_missing_package_is_named_once(layout, code, caplog):
    with closing(LiveAnalysis("ty", layout)) as analysis:
        offers_at(analysis, "def use(thing):\n    thing.§")
        assert not caplog.text
        for more in ("", "\n"):
            offers_at(analysis, code + more)
    assert caplog.text.count("what comes from absent") == 1 and "--dependencies" in caplog.text
