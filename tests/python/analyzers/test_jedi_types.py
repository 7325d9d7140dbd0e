"""Jedi's types, where Jedi by itself would give a false one.

A comment like `#: size = int` gives the type of the last `size` on its line, and `-` stands for none.
"""

import re

import pytest
from helpers import write_tree

import pytorch_semantic_dataset as psd

# The parts of PyTorch's class that matter here, so that the test need not analyse the real one.
TORCH = {
    "torch/__init__.py": """
        class Tensor:
            def __gt__(self, other) -> "Tensor": ...
            def __rmul__(self, other) -> "Tensor": ...
            def __neg__(self) -> "Tensor": ...
        """,
    "torch/nn/__init__.py": "from .modules.module import Module",
    "torch/nn/modules/__init__.py": "",
    "torch/nn/modules/module.py": """
        from typing import Any, Callable, Union
        from torch import Tensor

        class Module:
            def _call_impl(self, *args, **kwargs): ...
            __call__: Callable[..., Any] = _call_impl
            def __getattr__(self, name: str) -> Union[Tensor, "Module"]: ...
        """,
}

SAMPLES = {
    "attributes": """
        from torch import Tensor, nn

        class Part: ...

        class Tower(nn.Module):
            spare: Part | None  #: spare = Part | None
            sizes: int | tuple[int, ...]  #: sizes = int | tuple[int, ...]
            names: list[str]

            def __init__(self, width, hook=None):
                self.width = width  #: width = -
                self.quarter = width // 4  #: quarter = int | Unknown
                self.spare = None  #: spare = None
                self.names = []  #: names = list[str]
                self.state = None
                self.hook = hook
                self.count = 0
                label: bytes = b""
                self.label = "tower"

            def forward(self, x: Tensor) -> Tensor:
                self.width  #: width = -
                self.sizes  #: sizes = int | tuple[int, ...]
                copy = self.sizes  #: copy = int | tuple[int, ...]
                self.spare  #: spare = Part | None
                self.state  #: state = Unknown | None
                self.label  #: label = str
                self.registered  #: registered = Module | Tensor | Unknown
                self.count = "many"  #: count = str
                if self.spare is not None:
                    self.spare  #: spare = Part

            def __new__(cls):
                cls  #: cls = Type[Tower]

        def use(tower: Tower, x: Tensor):
            tower.hook  #: hook = Unknown | None
            scores = tower(x)  #: scores = Tensor
        """,
    "declarations": """
        from collections.abc import Callable
        from typing import Any, ClassVar, Generic, Literal, Self, TypeAlias as _TypeAlias, TypeVar
        import enum

        class Slot: ...

        _slots: list[Slot | None] | None = None  #: _slots = list[Slot | None] | None
        Item = TypeVar("Item")  #: Item = TypeVar
        HOOKS: dict[str, Callable[[int], str]] = {}
        _Several: _TypeAlias = Item | tuple[Item, ...]
        _Sizes: _TypeAlias = _Several[int]
        _Mode: _TypeAlias = Literal["in", "out"]

        def fetch(index: int):
            global _slots
            if _slots is None:  #: _slots = list[Slot | None] | None
                _slots = [None] * 4  #: _slots = list[Slot | None]
            if _slots[index] is None:  #: _slots = list[Slot | None]
                _slots[index] = Slot()  #: _slots = list[Slot | None]
            return _slots[index]  #: _slots = list[Slot | None]

        def run(key: str, anything: Any | None, sizes: _Sizes, mode: _Mode, *rest: int):
            hook = HOOKS.get(key)  #: hook = ((int) -> str) | None
            HOOKS  #: HOOKS = dict[str, (int) -> str]
            anything  #: anything = Any | None
            rest  #: rest = tuple[int, ...]
            copy = sizes  #: copy = int | tuple[int, ...]
            lowered = mode.lower()  #: lowered = str
            slots: list[object] = [Slot()]  #: slots = list[object]
            slots = [Slot()]  #: slots = list[object]

        class Box(Generic[Item]):
            limit: ClassVar[int] = 3  #: ClassVar = _SpecialForm

            def fill(self, items: dict[str, Item], test: Callable[[Item], bool]):  #: Item = TypeVar
                copy = items  #: copy = dict[str, Item]

            def make(self, cls: type[Item]):
                copy = cls  #: copy = type

            def again(self) -> Self: ...

        class Crate(Box): ...

        class Colour(enum.Enum):
            RED = 1

        crate = Crate().again()  #: crate = Crate
        kind = crate.__class__  #: kind = Type[Crate]
        red = Colour.RED  #: red = Colour
        named = Colour["RED"]  #: named = Colour
        """,
    "flow": """
        class Shape: ...
        class Dot(Shape): ...
        VERBOSE = False
        _cache = None

        def narrow(name: str | list[str] | None, shape: Shape, other, count: int | None):
            sizes: list[int | None] = []
            if name is None:
                return name  #: name = None
            name  #: name = list[str] | str
            names = [name] if isinstance(name, str) else name  #: names = list[str]
            if isinstance(shape, Dot):
                found = shape  #: found = Dot
            else:
                found = 0
            found  #: found = Dot | int
            if isinstance(other, int):
                other  #: other = int
            else:
                other  #: other = -
            count and count  #: count = int
            if count is None:
                count = 1.5
            count  #: count = float | int
            kept = [item for item in sizes if item is not None]  #: kept = list[int]

        def loop(items):
            last = None
            for item in items:
                last  #: last = Unknown | None
                last = "seen"
            last  #: last = str | None
            level = 0
            if VERBOSE:
                level = "all"
            level  #: level = int | str
            _cache  #: _cache = Unknown | None

        def leave(flag):
            value = 1
            if flag:
                value = "early"
                return
            value  #: value = int

        def counter():
            best = None
            def update(new):
                nonlocal best
                best = new
            best  #: best = Unknown | None

        def maybe(flag):
            if flag:
                return 1

        result = maybe(input())  #: result = int | Unknown
        """,
    "expressions": """
        from torch import Tensor

        def compute(x: Tensor, n: int, name: str | None, sizes: tuple[int, ...], other):
            scaled = 2.0 * x  #: scaled = Tensor
            mask = x > 0  #: mask = Tensor
            negated = -x  #: negated = Tensor
            mixed = n + 0.5  #: mixed = float
            ratio = n / 2  #: ratio = float
            smaller = n < 2  #: smaller = bool
            label = name or 0  #: label = int | str
            absent = not other  #: absent = bool
            rest = sizes[1:]  #: rest = tuple[int, ...]
            pair = (1, 2) * n  #: pair = tuple[int, ...]
            longer = (*sizes, "end")  #: longer = tuple
            first, *middle, last = 1, 2, 3, 4.0  #: last = float | int
            middle  #: middle = list
            [n]  #: n = int
            settings = {"size": 1, "other": other}  #: settings = dict[str, int | Unknown]
            table = {"size": 1}
            table["name"] = "x"
            table  #: table = dict
            for item in (1, other):
                item  #: item = int | Unknown
        """,
    "calls": """
        from pathlib import Path

        from typing import overload

        class Grid:
            @overload
            def size(self, dim: None = None) -> list[int]: ...
            @overload
            def size(self, dim: int) -> int: ...

        def measure(grid: Grid, axis: int):
            grid.size()  #: size = (self, dim: None = None) -> list[int]
            grid.size(axis)  #: size = (self, dim: int) -> int
            rows = grid.size(axis - 1)  #: rows = int

        def call(path: Path, mode, other, numbers: list[int], table: dict[str, int]):
            with open(path) as text:
                line = text.readline()  #: line = str
            with open(path, "rb") as binary:
                data = binary.read()  #: data = bytes
            parent = path.parent  #: parent = Path
            item = numbers[len(numbers) - 1]  #: item = int
            guess = numbers[other]  #: guess = int | Unknown
            limit = table.get(other, 0)  #: limit = int
            most = max(0, other)  #: most = int | Unknown
            found = getattr(other, "size", None)  #: found = Unknown | None
            head = next(other, None)  #: head = Unknown | None
        """,
}
EXPECTED = [
    (sample, number, *match.groups())
    for sample, code in SAMPLES.items()
    for number, line in enumerate(code.split("\n"), 1)
    if (match := re.search(r"#: (\w+) = (.*)", line))
]


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    files = {f"{name}.py": re.sub("#: .*", "", code) for name, code in SAMPLES.items()}
    source = write_tree(tmp_path_factory.mktemp("jedi"), TORCH | files)
    found = psd.analyze(source, analyzer="jedi", exclude="torch/**", workers=1)
    return {(record["file_path"], record["line"], record["name"]): record for record in found}


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_type_is_true_or_marked_or_absent(records, sample):
    expected = {(line, name): text for one, line, name, text in EXPECTED if one == sample}
    found = {key: records[f"{sample}.py", *key]["type"] or "-" for key in expected}
    assert len(expected) > 5
    assert found == expected


def test_assigning_to_an_item_defines_nothing(records):
    tables = [one for (file, _, name), one in records.items() if name == "table" and "expr" in file]
    assert {record["definition"] for record in tables} == {'table = {"size": 1}'}
