"""What the causal stream remembers, or does not ask, leaves its contexts as they would be."""

import re
from contextlib import closing

import pytest
from helpers import write_tree

from pytorch_semantic_dataset.analysis.worker import ResolverState
from pytorch_semantic_dataset.processes.language_server import LanguageServer
from pytorch_semantic_dataset.python.causal.scanner import CursorState, read
from pytorch_semantic_dataset.python.causal.tasks import CausalTask
from pytorch_semantic_dataset.python.syntax.type_names import classes_of
from pytorch_semantic_dataset.sources.tree import open_source
from pytorch_semantic_dataset.symbols.cursor_context import NO_CONTEXT, CursorContexts

# Each file of the package has a part in a class or a module that it uses itself.
FILES = {
    "shop/__init__.py": "from .base import Base\nfrom .stars import *\n",
    "shop/base.py": """\
import shop.cart
def early(cart: shop.cart.Cart):
    cart.add
class Base:
    def first(self, cart: shop.cart.Cart):
        cart.add
    def secret(self): ...
""",
    "shop/cart.py": "from shop import Base\nclass Cart(Base):\n    def add(self): ...\n",
    "shop/stars.py": "from .more import *\n",
    "shop/more.py": "import shop\ndef early():\n    shop.early\ndef surprise(): ...\n",
    "shop/meta.py": """\
import shop.made
def early():
    shop.made.Made.own
class Meta(type):
    def secret(cls): ...
""",
    "shop/passes_on.py": "from .meta import Meta\n",
    "shop/made.py": "from .passes_on import Meta\nclass Made(metaclass=Meta):\n    own = 1\n",
    "shop/extra.py": "",
    "user.py": """\
import shop.cart, shop.made
def use(cart: shop.cart.Cart, names: list[str]):
    cart.add, shop.made.Made.own, names.pop
""",
    "other.py": """\
import shop.cart, shop.extra
def use(basket: shop.cart.Cart, sizes: list[int]):
    basket.add, sizes.pop
""",
}
CODE = """\
import os
from nowhere import Unseen
from shop.cart import Cart
size = 1
class Till(Unseen):
    def __init__(this, cart: Cart, rows: list[str]):
        this.cart = cart
        cart.added_here = 1.5
        print(cart.added_here, cart.added_later, this.cart_of_old)
    def count(self):
        print(self, self.cart, self.counted, self.surprise)
        with open("f") as self.log:
            print(self.log, self)
    def total(self, rows: list[str]):
        print(self, size, os.path)
        for row in rows:
            size = row.strip()
            word, rest = size.split()
            print(word, size, rows[0].upper(), self.cart)
            rest = len(rest)
        self.counted = 2
    class Drawer:
        def close(self): print(self)
    def pay(self, size: bytes):
        print(self, size)
if isinstance(size, int):
    print(size, Till(1, 2).pay)
def size(): ...
print(size)
"""


@pytest.fixture(scope="module")
def layout(tmp_path_factory):
    return open_source(str(write_tree(tmp_path_factory.mktemp("shop"), FILES))).layout


@pytest.fixture(scope="module")
def ty(layout, tmp_path_factory):
    with closing(ResolverState("ty", layout, tmp_path_factory.mktemp("ty"))) as state:
        yield state


def contexts(state, path, text, cursors=None):
    """Return the context at each cursor, by default after each word and sign."""
    cursors = cursors or tuple(match.end() for match in re.finditer(r"\w+|\S", text))
    found = CursorContexts.from_bytes(state.run(CausalTask(path, cursors, text)))
    return {
        cursor: None if index == NO_CONTEXT else found.distinct[index]
        for cursor, index in zip(cursors, found.indexes, strict=True)
    }


def after(found, text, typed):
    return found[text.index(typed) + len(typed)]


def test_no_list_of_members_depends_on_the_files_before(layout, tmp_path_factory):
    paths = ["shop/base.py", "shop/more.py", "shop/meta.py", "other.py", "user.py"]
    results = []
    for order in (paths, paths[::-1]):
        with closing(ResolverState("ty", layout, tmp_path_factory.mktemp("ty"))) as state:
            results.append({path: contexts(state, path, FILES[path]) for path in order})
    assert results[0] == results[1]

    def members(path, typed):
        return after(results[0][path], FILES[path], typed).members.split()

    assert members("user.py", "    cart.") == [".add", ".first", ".secret"]
    assert members("shop/base.py", "):\n    cart.") == [".add"]
    assert ".secret" not in members("shop/base.py", "        cart.")
    assert ".secret" in members("user.py", "Made.")
    assert ".secret" not in members("shop/meta.py", "Made.")
    assert ".surprise" in members("user.py", "cart: shop.")
    assert ".surprise" not in members("shop/more.py", "    shop.")
    assert ".extra" in members("other.py", "basket: shop.")
    assert ".extra" not in members("user.py", "cart: shop.")


def test_no_list_depends_on_a_constant_decorator_or_type_argument_seen_before(tmp_path):
    files = {
        "flags.py": """\
import things, typing
def early(thing: things.Thing, record: things.Record, box: things.Box[typing.Never]):
    thing.plain, things.plain, record.plain, box.plain
FAST = False
@typing.dataclass_transform(order_default=True)
def ordered(cls): return cls
""",
        "passes_on.py": "from flags import FAST, ordered\n",
        "things.py": """\
from passes_on import FAST as QUICK
from others import Box, Record
if QUICK:
    def quick(): ...
class Thing:
    plain = 1
    if QUICK:
        def quick(self): ...
""",
        "others.py": """\
import passes_on
@passes_on.ordered
class Record:
    plain: int
class Box[T]:
    def __init__(self, item: T): self.item = item
""",
        "boxes.py": """\
import others, typing
def use(box: others.Box[typing.Never]):
    box.item
""",
        "user.py": """\
import things
def use(thing: things.Thing, record: things.Record, box: things.Box[int]):
    thing.plain, things.plain, record.__lt__, box.item
""",
    }
    layout = open_source(str(write_tree(tmp_path / "source", files))).layout
    paths, results = ["flags.py", "boxes.py", "user.py"], []
    for order in (paths, paths[::-1]):
        (scratch := tmp_path / order[0]).mkdir()
        with closing(ResolverState("ty", layout, scratch)) as state:
            results.append({path: contexts(state, path, files[path]) for path in order})
    assert results[0] == results[1]
    assert after(results[0]["user.py"], files["user.py"], "    thing.").members == ".plain"
    assert after(results[0]["user.py"], files["user.py"], " box.").members == ".item"


def test_a_later_file_is_not_listed_the_same_classes(ty, monkeypatch):
    contexts(ty, "user.py", FILES["user.py"])
    methods, real_ask = [], LanguageServer.ask

    def recording_ask(server, method, questions):
        methods.extend([method] * len(questions))
        return real_ask(server, method, questions)

    monkeypatch.setattr(LanguageServer, "ask", recording_ask)
    text = FILES["other.py"].replace("[int]", "[str]")
    assert ".append" in after(contexts(ty, "other.py", text), text, "sizes.").members
    assert "textDocument/hover" in methods
    assert "textDocument/completion" not in methods


def test_each_context_is_that_of_its_prefix(ty):
    found = contexts(ty, "user.py", CODE)
    for cursor in filter(found.get, found):
        prefix = CODE[:cursor]
        assert contexts(ty, "user.py", prefix, (cursor,)) == {cursor: found[cursor]}, prefix
    assert after(found, CODE, "print(cart.added_here").type == "float"
    assert after(found, CODE, "rows[0].").type == "str"
    assert ".pay" in after(found, CODE, "bytes):\n        print(self").members
    assert after(found, CODE, "(size, int):\n    print(size").type == "int"


@pytest.mark.parametrize(
    ("above", "below"),
    [
        ("size = 1\ndef f():\n    global size\n    size", "\n    size = 'a'\n    size"),
        ("def f():\n    n = 1\n    def g():\n        nonlocal n\n        n", " = 'a'\n        n"),
        ("open", "\nfrom os import *\nopen"),
        ("try:\n    import json as m\n    m", "\nexcept OSError:\n    import pickle as m\nm"),
    ],
)
def test_a_name_that_is_bound_again_below_keeps_its_context(ty, above, below):
    alone = contexts(ty, "user.py", above)
    assert alone[len(above)].type
    assert alone.items() <= contexts(ty, "user.py", above + below).items()


@pytest.mark.parametrize(
    ("line", "ends_batch"),
    [
        ("new = row", False),
        ("new, other = row", False),
        ("for new in row:", False),
        ("old = row", True),
        ("new = new + 1", True),
        ("new = old = row", True),
        ("new = (old := row)", True),
        ("len = row", True),
        ("at_top = row", True),
        ("old[0] = row", True),
    ],
)
def test_a_loop_needs_a_new_text_only_for_a_name_that_was_in_use(line, ends_batch):
    text = f"at_top = 1\ndef f(old):\n    for row in old:\n        {line}\n        row"
    cursors = [text.index(line) + 1, len(text)]
    first, last = (event for event in read(text, cursors) if isinstance(event, CursorState))
    assert (last.point.batch > first.point.batch) == ends_batch


@pytest.mark.parametrize(
    ("raw", "classes"),
    [
        ("None | list[tuple[int, str]]", "None | list"),
        ('Literal[1, "a"]', "int | str"),
        ("Unknown & Box & ~None", "Box"),
        ("(Unknown & Box & ~None) | int", "Unknown & Box | int"),
        ("type[Box]", "type[Box]"),
        ("Box[Never]", "Box[Never]"),
        ("builtins.dict[builtins.str, a.Box]", "builtins.dict"),
    ],
)
def test_what_of_a_type_decides_its_members(raw, classes):
    assert classes_of(raw) == classes
