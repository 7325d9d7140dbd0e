"""A test's parameters have the types of pytest's fixtures, and of what `parametrize` lists."""

import pytest
from expectations import Analysed

FILES = {
    "conftest.py": '''
        import pytest
        import pytest_asyncio
        from flask import Flask
        from collections.abc import Iterator

        pytest_plugins = ["plugin"]

        class Basket:
            def add(self, item: str) -> int:
                """Put an item in."""
                return 1

        @pytest.fixture
        def basket():
            """An empty basket."""
            return Basket()

        @pytest.fixture
        def full(basket):  #: basket: Basket
            basket.add("pear")
            yield basket

        @pytest.fixture()
        def count(full):
            return full.add("plum")

        @pytest.fixture(name="label", scope="session")
        def make_label():
            return "a"

        @pytest_asyncio.fixture
        async def later():
            yield 1.5

        @pytest.fixture
        def stated() -> Iterator[bytes]:
            yield unseen()

        @pytest.fixture
        def size():
            return 1

        @pytest.fixture
        def doubled(size):  #: size: float | int
            return [size]

        @pytest.fixture(params=[1, pytest.param(2)])
        def number(request):
            return request.param  #: param: int

        @pytest.fixture
        def given(request):
            return request.param

        @pytest.fixture
        def build():
            def make():
                return Basket()
            return make

        @pytest.fixture
        def app():
            return Flask("shop")

        @pytest.fixture
        def stocked(request, basket):
            request.cls.basket = basket

        @pytest.fixture
        def opened(stocked): ...
    ''',
    "test_basket.py": """
        import pytest

        def test_add(basket, tmp_path, monkeypatch):  #: basket: Basket; tmp_path: Path
            count = basket.add("pear")  #: count: int
            monkeypatch.setenv("COUNT", str(count))  #: monkeypatch: MonkeyPatch
            assert tmp_path.exists()

        def test_kinds(full, count, label, make_label):  #: full: Basket; count: int; label: str
            make_label  #: make_label: ?

        def test_more(later, stated, number, size):  #: later: float; stated: bytes; number: int; size: int
            pass

        def test_others(capsys, request, client, plugged):  #: client: FlaskClient; plugged: bytes
            request  #: request: FixtureRequest
            printed = capsys.readouterr().out  #: printed: str

        def test_factory(build, deep, imported):  #: deep: ?; imported: ?
            made = build()  #: made: Basket

        @pytest.mark.usefixtures("opened")
        class TestShop:
            def test_shop(self):
                self.basket  #: basket: Basket

        def test_nothing(opened):  #: opened: None
            pass

        def helper(basket):  #: basket: ?
            pass
    """,
    "plugin.py": """
        from pytest import fixture

        @fixture
        def plugged():
            return b""
    """,
    "shelf.py": """
        import pytest

        @pytest.fixture
        def imported():
            return {"a"}
    """,
    "inner/conftest.py": """
        import pytest

        class Crate: ...

        @pytest.fixture
        def deep():
            return Crate()

        @pytest.fixture
        def label(label):  #: label: str
            return label.encode()
    """,
    "inner/test_inner.py": """
        import unittest
        from unittest import mock

        import pytest
        from shelf import imported

        @pytest.fixture
        def size():
            return 0.5

        def test_nearest(deep, label, size, basket):  #: deep: Crate; label: bytes; size: float
            basket  #: basket: Basket

        def test_imported(imported):  #: imported: set[str]
            pass

        class TestBase:
            @pytest.fixture
            def deep(self):
                return True

        class TestHeir(TestBase):
            def test_class(self, deep, size):  #: deep: bool; size: float
                pass

        @mock.patch("shop.basket")
        def test_patched(basket, size):  #: basket: ?; size: float
            pass

        class Old(unittest.TestCase):
            def test_old(self, basket):  #: basket: ?
                pass
    """,
    "test_listed.py": """
        import pytest

        CASES = [("a", 1), ("b", 2)]
        MORE = [1.5]

        @pytest.mark.parametrize(NAMES_FROM_ELSEWHERE, [1, pytest.param(2, id="two")])
        def test_names_that_are_not_written_out(unlisted):  #: unlisted: ?
            pass


        @pytest.mark.parametrize("word, times", [("a", 1), pytest.param("b", None, id="x")])
        @pytest.mark.parametrize("basket", [-1, 2])
        def test_written(word, times, basket):  #: word: str; times: int | None; basket: int
            pass

        @pytest.mark.parametrize(["word", "times"], CASES)
        @pytest.mark.parametrize("pair", [(1, "a")])
        @pytest.mark.parametrize(("single",), [[b""]])
        def test_named(word, times, pair, single):  #: word: str; times: int; single: bytes
            pair  #: pair: tuple[int, str]

        @pytest.mark.parametrize("mixed", [1, *MORE])
        @pytest.mark.parametrize("step", range(3))
        def test_unpacked(mixed, step):  #: mixed: ?; step: int
            pass

        @pytest.mark.parametrize("flag", [True, False])
        class TestAll:
            def test_flag(self, flag):  #: flag: bool
                pass

        @pytest.mark.parametrize("given, basket", [("a", 1)], indirect=True)
        def test_indirect(given, basket):  #: given: str; basket: Basket
            pass
    """,
    "test_lookalike.py": """
        def fixture(function):
            return function

        @fixture
        def thing():
            return 1

        def test_thing(thing):  #: thing: ?
            pass
    """,
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return Analysed(tmp_path_factory.mktemp("fixtures"), FILES)


def test_each_parameter_has_the_type_that_pytest_gives_it(source):
    source.check(*FILES)


def test_the_members_of_a_fixtures_value_have_definitions(source):
    assert source.record("test_basket.py", "basket.add", "add")["docstring"] == "Put an item in."
    assert source.record("test_basket.py", "setenv", "setenv")["module"] == "_pytest.monkeypatch"
    assert source.record("test_basket.py", "exists", "exists")["module"] == "pathlib"


def test_an_edit_of_a_conftest_gives_the_cold_result(tmp_path, request):
    files = {name: FILES[name] for name in ("conftest.py", "test_basket.py")}
    edited = files | {"conftest.py": files["conftest.py"].replace("return Basket()", "return []")}
    Analysed(tmp_path / "source", files, "none")
    warm = Analysed(tmp_path / "source", edited, "none")
    assert warm.record("test_basket.py", "def test_add", "basket")["type"].startswith("list")
    request.getfixturevalue("cold_cache")
    assert Analysed(tmp_path / "source", edited, "none").records == warm.records
