"""What `auto` infers where nothing is annotated, and what no analyzer may claim to know."""

import random
import re
import shutil
from contextlib import closing

import pytest
from helpers import REPO, analyse_snippet, cached_entries, last_named, tables_of, write_tree
from pages import code_blocks

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.completion.live import LiveAnalysis
from pytorch_semantic_dataset.python.analyzers.hints import Patch, PositionMap, apply_patches
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS
from pytorch_semantic_dataset.python.inference.docstrings import parse_documented
from pytorch_semantic_dataset.python.inference.types import qualified_text
from pytorch_semantic_dataset.python.syntax.type_names import normalise_type
from pytorch_semantic_dataset.sources.tree import open_source

PARTS = '''\
import contextlib
import dataclasses
import re
from typing import Any, Callable


class Engine:
    def __init__(self, power, label=None):
        self.power = power
        self.log = []
        self.fuel = None

    def start(self):
        """Spin the motor up."""
        self.log.append("started")
        self.fuel = 0.5
        return self.power > 0

    def noise(self):
        raise NotImplementedError

    @property
    def doubled(self):
        return self.power * 2

    def __len__(self):
        return self.label

    @classmethod
    def spare(cls):
        return cls(1)


class Diesel(Engine):
    def noise(self):
        return "clatter"


def one():
    return 1


def word():
    return "word"


def count_up():
    yield 1


async def later():
    return b""


@contextlib.contextmanager
def opened():
    yield 1.5


def same(handed_back):
    return handed_back


def run(job):
    return job()


def logged(function):
    def wrapper():
        return function()

    return wrapper


def first_link(linked):
    return second_link(linked)


def second_link(passed_on):
    return third_link(passed_on)


def third_link(arrived):
    return arrived.upper()


def retyped(text):
    text = text.split()
    words = text


def pad(seq, fill="x", strict=False): ...
def mixed(anything): ...
def agreed(usually_int): ...
def spread(unpacked): ...
def from_script(script_object): ...
def takes_any(**options): ...
def look_up(table): ...
def one_line(inline): return inline + 1


def tested(flexible):
    if isinstance(flexible, bytes):
        return 0


def documented(size, motors, vague, spare=None):
    """Fit some motors.

    Args:
        size (int): How many.
        motors (list of Engine): Which ones.
        vague (array-like): Anything.
        spare (str, optional): A name.
    """


class Layer:
    __call__: Callable[..., Any]


class Dense(Layer): ...


@dataclasses.dataclass
class Tally:
    label: str

    def reset(self, table: dict[str, Any]):
        self.total = 0
        self.settings = table
        self.layer = Dense()

    def add(self):
        self.total += 0.5
        self.settings["a"] = 1
        self.layer(1)

    def get(self, not_a_dicts_key): ...


def callback(mapped): ...


def groups(line):
    matched = re.match("(a)", line).group(1)
    joined = ", ".join(line)
'''
MAIN = """\
import atexit
import json

from shop import parts
from shop.parts import *


class Local: ...


def drive(motor):
    ready = motor.start()
    sound = motor.noise()
    level, entries, strength = motor.fuel, motor.log, motor.doubled


@logged
def half():
    return 0.5


@logged
def name():
    return "name"


drive(Diesel(2))
drive(Engine(3))
number, text = same(1), same("a")
from_one, from_word = run(one), run(word)
from_half, from_name = half(), name()
shouted = first_link("a")
retyped("a b")
loaded = json.loads("1")
mixed(1), mixed(loaded)
agreed(1), agreed(2), agreed(loaded)
spread(1), spread(*json.loads('[]'))
from_script(Local())
tested("a")
callback(1), atexit.register(callback, "a")
json.loads("{}").get("name")
tally = Tally("a")
counted, setting = tally.total, tally.settings["b"]
match tally:
    case Tally(first_field):
        pass
agreed(SUM)
takes_any(made_up=1)
look_up({"a": 1})
wide = "\U0001f697"; after_wide = parts.one_line(1)
""".replace("SUM", " + ".join(["1+1+1"] * 200))


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    files = {"shop/__init__.py": "", "shop/parts.py": PARTS, "my-scripts/main.py": MAIN}
    source = write_tree(tmp_path_factory.mktemp("shop"), files)
    return list(psd.analyze(source, analyzer="auto", workers=1))


def first_named(records, name, path="shop/parts.py"):
    return next(one for one in records if (one["name"], one["file_path"]) == (name, path))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("one", "() -> int"),
        ("count_up", "() -> Generator[int]"),
        ("later", "() -> bytes"),
        ("opened", "() -> Generator[float]"),
        ("spare", "(cls) -> Engine"),
        ("doubled", "int"),
        ("__len__", "(self) -> int"),
        ("noise", "(self) -> str"),
        ("same", "(handed_back) -> int | str"),
        # From callers.
        ("power", "int"),
        ("arrived", "str"),
        ("inline", "int"),
        ("job", "(...) -> int | str"),
        ("usually_int", "int"),
        ("table", "dict[str, int]"),
        ("words", "list[str]"),
        # From defaults and docstrings.
        ("strict", "bool"),
        ("size", "int"),
        ("motors", "list[Engine]"),
        # These would be guesses.
        ("fill", "str | Unknown"),
        ("label", "Unknown | None"),
        ("anything", "int | Unknown"),
        ("unpacked", "int | Unknown"),
        ("flexible", "str | Unknown"),
        ("mapped", "int | Unknown"),
        ("not_a_dicts_key", None),
        ("seq", None),
        ("vague", None),
        ("script_object", None),
        # pyrefly gives up on these without our edits of its stubs.
        ("matched", "str | None"),
        ("joined", "str"),
    ],
)
def test_types_where_they_are_defined(records, name, expected):
    assert first_named(records, name)["type"] == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("motor", "Engine"),
        ("ready", "bool"),
        ("sound", "str"),
        ("level", "float | None"),
        ("entries", "list[str]"),
        ("strength", "int"),
        ("shouted", "str"),
        ("after_wide", "int"),
        ("made_up", "int"),
        ("counted", "float | int"),
        ("setting", "Any"),
        ("first_field", "str"),
        # Each call has a result of its own.
        ("number", "int"),
        ("text", "str"),
        ("from_one", "int"),
        ("from_word", "str"),
        ("from_half", "float"),
        ("from_name", "str"),
    ],
)
def test_types_where_they_are_used(records, name, expected):
    assert first_named(records, name, "my-scripts/main.py")["type"] == expected


def test_members_of_an_inferred_parameter_have_their_definitions(records):
    start, fuel = (first_named(records, name, "my-scripts/main.py") for name in ("start", "fuel"))
    assert start["description"] == (
        "name: start. kind: method. type: (self) -> bool. definition: def start(self). "
        "description: Spin the motor up. module: shop.parts. scope: class."
    )
    assert (start["defined_in"], start["defined_line"]) == ("shop/parts.py", 13)
    assert (fuel["definition"], fuel["defined_line"]) == ("self.fuel = None", 11)


def test_the_manuals_example(tmp_path):
    (code,) = code_blocks("docs/analyzers.md", "python")
    table = re.findall(r"^\| `(\w+)` \| `(.*?)` \|", (REPO / "docs/analyzers.md").read_text(), re.M)
    records = analyse_snippet(tmp_path, code, "auto")
    assert table
    for name, shown in table:
        assert last_named(records, name)["type"] == shown.replace("\\|", "|")


def test_the_hints_never_show(records):
    assert not [record for record in records if "_hint" in str(record)]
    assert "bytes" not in first_named(records, "upper")["definition"]


def test_a_decorated_function_has_its_own_result_however_it_is_laid_out(tmp_path):
    code = (
        "def counted(*names):\n    return lambda function: len(names)\n\n"
        "@counted(\n    'a',\n)  # A comment.\n\n"
        "def title(\n    width,\n):\n    return 'text'\n"
    )
    records = analyse_snippet(tmp_path, code, "auto")
    assert last_named(records, "title")["type"] == "(width) -> str"


def test_an_object_that_is_called_keeps_its_class(records):
    assert last_named(records, "layer")["type"] == "Dense"


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_each_type_says_where_it_came_from(analyzer, tmp_path):
    code = "def f(written: int, bare) -> str:\n    worked_out = [written]\n"
    origins = {one["name"]: one["type_origin"] for one in analyse_snippet(tmp_path, code, analyzer)}
    expected = {"f": "annotation", "written": "annotation", "bare": None, "worked_out": "inferred"}
    assert origins == expected | {"int": None, "str": None}


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_a_default_is_not_taken_for_the_type(analyzer, tmp_path):
    records = analyse_snippet(tmp_path, 'def pad(seq, fill="x"):\n    return fill\n', analyzer)
    assert last_named(records, "fill")["type"] == "str | Unknown"


@pytest.mark.parametrize("analyzer", ANALYZERS)
def test_code_for_other_platforms_and_versions_has_types(analyzer, tmp_path):
    tests = ['sys.platform == "win32"', 'os.name == "nt"', "sys.version_info < (3, 8)", "WINDOWS"]
    code = 'import os, sys\nWINDOWS = sys.platform.startswith("win")\n'
    code += "class Pipe:\n    def open(self) -> int: ...\n"
    for number, test in enumerate(tests):
        code += f"def use{number}():\n    if {test}:\n        pipe = Pipe()\n        pipe.open()\n"
    code += "def never(size: int):\n    if not isinstance(size, int):\n        print(size)\n"
    records = analyse_snippet(tmp_path, code, analyzer)
    assert [one["type"] for one in records if one["name"] == "pipe"] == ["Pipe"] * 2 * len(tests)
    assert {one["defined_line"] for one in records if one["name"] == "open"} == {4}
    assert last_named(records, "size")["type"] == "int"
    assert "Never" not in {one["type"] for one in records}


def test_projects_with_the_same_module_names_keep_their_callers_apart(tmp_path):
    files = {}
    for project, value in {"mail": "25", "web": "'http'"}.items():
        files[f"{project}/pyproject.toml"] = f"[project]\nname = '{project}'\n"
        files[f"{project}/src/app/__init__.py"] = ""
        files[f"{project}/src/app/conf.py"] = "def use(port): ...\n"
        files[f"{project}/src/app/main.py"] = f"from app.conf import use\nuse({value})\n"
    records = psd.analyze(write_tree(tmp_path, files), analyzer="auto", workers=1)
    assert [one["type"] for one in records if one["name"] == "port"] == ["int", "str"]


def test_the_causal_stream_infers_results_but_never_uses_callers(tmp_path):
    code = (
        "class Box:\n    size = 1\n"
        "def make():\n    return Box()\n"
        "def use(given):\n    print(given)\n    made = make()\n    print(made.size)\n"
        "use(Box())\n"
    )
    layout = open_source(str(write_tree(tmp_path, {"m.py": code}))).layout
    cursors = (code.index("given)\n    made") + len("given"), code.index("made.") + len("made."))
    with closing(LiveAnalysis("auto", layout)) as live:
        given, made = live.cursor_contexts("m.py", code, cursors)
    assert given.type is None
    assert (made.type, made.members) == ("Box", ".size")


VALUES = ["1", "'a'", "[1.5]", "Box()", "None"]


def random_file(rng, number):
    """Return a module that calls its own function, or that of a module before it."""
    other = rng.randint(0, number)
    imports = "from box import Box\n" + (f"from m{other} import f{other}\n" * (other != number))
    result = rng.choice(["value", "[value]", *VALUES])
    return f"{imports}def f{number}(value):\n    return {result}\ngot = f{other}({rng.choice(VALUES)})\n"


@pytest.mark.parametrize("seed", range(2))
def test_edits_of_callers_give_the_cold_result_on_any_number_of_workers(
    seed, tmp_path, monkeypatch
):
    rng, source = random.Random(seed), tmp_path / "source"
    write_tree(source, {"box.py": "class Box: ...\n"})
    write_tree(source, {f"m{number}.py": random_file(rng, number) for number in range(5)})
    seen = [list(psd.analyze(source, analyzer="auto", workers=1))]
    for step in range(2):
        number = rng.randrange(1, 5)
        write_tree(source, {f"m{number}.py": random_file(rng, number)})
        seen.append(list(psd.analyze(source, analyzer="auto", workers=1)))
        with monkeypatch.context() as patch:
            patch.setenv("SEMANTIC_DATASET_CACHE", str(tmp_path / f"cold{step}"))
            assert seen[-1] == list(psd.analyze(source, analyzer="auto", workers=2))
    assert seen[0] != seen[-1]


def test_a_caller_changes_its_callee_and_a_comment_only_itself(
    tmp_path, options, cold_cache, capsys
):
    files = {"lib.py": "def use(value): ...\n", "other.py": "x = len([])\n"}
    source = write_tree(tmp_path / "source", files)
    options = options | {"source": source, "analyzer": "auto", "embedding_model": None}

    def build_with(main):
        write_tree(source, {"main.py": f"from lib import use\n{main}\n"})
        capsys.readouterr()
        store = psd.build(tmp_path / "store", **options)
        return store.table("symbols", name="value")["type"].to_pylist(), capsys.readouterr().err

    assert build_with("use(1)")[0] == ["int"]
    types, messages = build_with("use('a')")
    assert types == ["str"] and "This run analysed 2 files" in messages
    entries = cached_entries(cold_cache, "analysis")
    assert "This run analysed 1 file " in build_with("use('a')  # A comment.")[1]
    # Its outline, its types in two rounds, the hints and its symbols.
    assert cached_entries(cold_cache, "analysis") - entries == 5

    incremental = tables_of(psd.Store(tmp_path / "store"))
    shutil.rmtree(cold_cache)
    assert tables_of(psd.build(tmp_path / "cold", **options)) == incremental


@pytest.mark.parametrize(
    ("prose", "expected"),
    [
        ("int or str", "int | str"),
        ("string, optional", "str"),
        (":class:`~shop.Box`", "Box"),
        ("Optional[List[Box]]", "list[Box] | None"),
        ("``dict``/None", "dict | None"),
        ("a list of things", "list"),
        ("int, default 3", "int"),
        ("int or array-like", "int | Unknown"),
        ("{'mean', 'sum'}", None),
    ],
)
def test_the_types_that_docstrings_name(prose, expected):
    types = parse_documented(prose, lambda name: "shop.Box" if name.endswith("Box") else None)
    assert normalise_type(qualified_text(types)) == expected


@pytest.mark.parametrize("seed", range(20))
def test_patches_move_each_character_to_where_the_map_says(seed):
    rng = random.Random(seed)
    lines = ["abcd", "efgh", "ijkl"]
    positions = [(line, column) for line in (1, 2, 3) for column in range(4)]
    texts = ["X", "XX\n", "X\n\nXX"]
    patches = [Patch(at, rng.choice(texts)) for at in sorted(rng.choices(positions, k=5))]
    patched, moves = apply_patches("\n".join(lines), patches).split("\n"), PositionMap(patches)
    for number, text in enumerate(patched, 1):
        for column, character in enumerate(text):
            original = moves.original((number, column))
            assert (original is None) == (character == "X")
            if original:
                assert lines[original[0] - 1][original[1]] == character
                assert moves.patched(original) == (number, column)
