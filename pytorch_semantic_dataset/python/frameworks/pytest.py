"""pytest: a test's parameters get the values of fixtures, or those that `parametrize` lists."""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from posixpath import basename

from ..inference.findings import (
    Attribute,
    Declared,
    Finding,
    Framework,
    Narrowed,
    Supplied,
    Visible,
)
from ..inference.outline import CallSite, Expression, ParameterOutline
from ..inference.program import ClassNode, FunctionNode, Program
from ..inference.types import CLASS_OBJECT, NONE, STR, UNKNOWN, Type, Types, items_of, union
from .reading import argument, by_name, decorations, is_from, is_set, list_of, provided, text_of

# Where a fixture can be asked for: some folders, and then perhaps a file and its classes.
_Scope = tuple[str, ...]

_PLUGINS = ("",)
_PACKAGES = ("pytest", "_pytest", "pytest_asyncio")
_FIXTURE = ("fixture", "yield_fixture")
_TEST_FILE = re.compile(r"test\w*\.py|\w+_tests?\.py|conftest\.py")
_DJANGO_USER = "django.contrib.auth.base_user.AbstractBaseUser"
_REQUEST = "_pytest.fixtures.FixtureRequest"
_REQUEST_WITH_PARAM = "_pytest.fixtures._hint_C0_SubRequest"
_OVERLAYS = {"_pytest.fixtures": "class _hint_C0_SubRequest[P](SubRequest):\n    param: P\n"}


def _table(classes: dict[str, str]) -> dict[str, Types]:
    return {name: union(Type(cls)) for name, cls in by_name(classes).items()}


_BUILT_IN = _table(
    {
        "cache": "_pytest.cacheprovider.Cache",
        "caplog": "_pytest.logging.LogCaptureFixture",
        "doctest_namespace": "builtins.dict",
        "monkeypatch": "_pytest.monkeypatch.MonkeyPatch",
        "pytestconfig": "_pytest.config.Config",
        "pytester": "_pytest.pytester.Pytester",
        "recwarn": "_pytest.recwarn.WarningsRecorder",
        "request": _REQUEST,
        "subtests": "_pytest.subtests.Subtests",
        "testdir": "_pytest.legacypath.Testdir",
        "tmp_path": "pathlib.Path",
        "tmp_path_factory": "_pytest.tmpdir.TempPathFactory",
        "tmpdir": "_pytest._py.path.LocalPath",
        "tmpdir_factory": "_pytest.legacypath.TempdirFactory",
        "mocker class_mocker module_mocker package_mocker session_mocker": (
            "pytest_mock.plugin.MockerFixture"
        ),
    }
) | {
    f"cap{stream}{suffix}": union(Type("_pytest.capture.CaptureFixture", (union(read),)))
    for stream in ("sys", "fd")
    for suffix, read in (("", STR), ("binary", Type("builtins.bytes")))
}
# The fixtures of pytest-django and pytest-flask, by the library that a source must import to use them.
_OF_PLUGINS = {
    "django": _table(
        {
            "client admin_client": "django.test.client.Client",
            "async_client": "django.test.client.AsyncClient",
            "rf": "django.test.client.RequestFactory",
            "async_rf": "django.test.client.AsyncRequestFactory",
            "admin_user": _DJANGO_USER,
            "db transactional_db": NONE.name,
            "django_username_field": STR.name,
        }
    )
    | {"django_user_model": union(Type(CLASS_OBJECT, (union(Type(_DJANGO_USER)),)))}
    | {"mailoutbox": list_of(union(Type("django.core.mail.message.EmailMessage")))},
    "flask": _table({"client": "flask.testing.FlaskClient", "config": "flask.config.Config"}),
}


def _find(program: Program) -> Iterator[Finding]:
    listed = _Parametrized(program)
    fixtures = _Fixtures(program, listed)
    for function in program.functions:
        is_test = _is_test(function)
        if is_test or function in fixtures.names:
            for parameter in _requests(function):
                types = listed.values(function, parameter.name) if is_test else None
                if types := types or fixtures.value(function, parameter.name):
                    yield Supplied(function, parameter, types)
                # Elsewhere None alone is taken for a stand-in. Here it is all that a test gets.
                if is_test and types == union(NONE):
                    yield Narrowed(function, parameter, types)
    yield from _given_to_classes(program, fixtures)
    yield from sorted(fixtures.visible)


def _given_to_classes(program: Program, fixtures: "_Fixtures") -> Iterator[Finding]:
    """Declare what a class's fixtures assign to it, as in `request.cls.client = client`."""
    assigned = defaultdict(list)
    for path in dict.fromkeys(fixture.path for fixture in fixtures.names):
        outline = program.outlines[path]
        starts = [one.position for one in outline.functions if not one.lambda_ends]
        for name, position, receiver, value, _, into in outline.stores:
            is_of_request = (
                receiver and receiver.name in ("cls", "instance") and not receiver.variable
            )
            if is_of_request and into == "attribute" and (count := bisect(starts, position)):
                attribute = Attribute(name, program.types_of(path, value), position, path)
                assigned[program.functions_at[path, starts[count - 1]]].append(attribute)
    classes = {(cls.path, cls.outline.position): cls for cls in program.classes.values()}
    for path, call, context in program.calls_named("usefixtures") if assigned else ():
        cls = classes.get((path, context.decorates)) if context.decorates else None
        if cls and is_from(program, path, call, *_PACKAGES):
            for fixture in fixtures.used_by(cls, [text_of(one) or "" for one in call.positional]):
                yield Visible(path, fixture.path)
                yield from (
                    Declared(cls, one) for one in assigned[fixture] if UNKNOWN not in one.types
                )


def _is_test(function: FunctionNode) -> bool:
    outline, owner = function.outline, function.owner
    if not (outline.short_name.startswith("test") and "test" in function.path.lower()):
        return False
    if owner is None:
        return outline.name == outline.short_name and "fixture" not in outline.decorators
    is_unittest = any(name.endswith("TestCase") for name in owner.lineage)
    return not is_unittest and "fixture" not in outline.decorators


def _requests(function: FunctionNode) -> list[ParameterOutline]:
    """Return the parameters that pytest fills. `mock.patch` fills the first, and Hypothesis any."""
    outline = function.outline
    if "given" in outline.decorators:
        return []
    patched = sum(name in ("patch", "object") for name in outline.decorators)
    parameters = outline.parameters[outline.has_receiver + patched :]
    return [one for one in parameters if not (one.is_annotated or one.default or one.is_starred)]


class _Parametrized:
    """The values that `parametrize` and a fixture's `params` list.

    Attributes:
        indirect: What goes to the `request.param` of the fixtures of each name.
    """

    def __init__(self, program: Program) -> None:
        self.indirect: dict[str, Types] = defaultdict(frozenset)
        self._program = program
        self._direct: dict[object, dict[str, Types]] = defaultdict(dict)
        for path, call, context in program.calls_named("parametrize"):
            names, cases = argument(call, 0, "argnames"), argument(call, 1, "argvalues")
            if names and cases and is_from(program, path, call, *_PACKAGES):
                is_mark = context.target is not None and context.target.name == "pytestmark"
                key = (path, None) if is_mark and not call.owner else (path, context.decorates)
                if is_mark or context.decorates:
                    self._add(key, path, call, names, cases)

    def values(self, test: FunctionNode, name: str) -> Types | None:
        """Return what is listed for a parameter on a test, on its class or on its module."""
        classes = test.owner.ancestry if test.owner else []
        of_classes = [(one.path, one.outline.position) for one in classes]
        keys = [(test.path, test.outline.position), *of_classes, (test.path, None)]
        return next((self._direct[key][name] for key in keys if name in self._direct[key]), None)

    def columns(self, path: str, cases: Expression, width: int | None) -> list[Types]:
        """Return the types of each place in the cases. Without a `width`, a case is one value."""
        if cases.items and not cases.items[0].key and not cases.is_cut_short:
            rows = [self._row(path, item.value, width) for item in cases.items]
        else:
            rows = [_split(one, width) for one in items_of(self._program.types_of(path, cases))]
        whole = [row if len(row) == (width or 1) else _split(UNKNOWN, width) for row in rows]
        return [frozenset().union(*column) for column in zip(*whole, strict=True)]

    def _row(self, path: str, case: Expression, width: int | None) -> list[Types]:
        call = self._program.call_at(path, case)
        if call and call.name == "param" and is_from(self._program, path, call, *_PACKAGES):
            values = call.positional
        elif width and case.items:
            values = [item.value for item in case.items]
        else:
            rows = [_split(one, width) for one in self._program.types_of(path, case)]
            return [frozenset().union(*column) for column in zip(*rows, strict=True)]
        return [self._program.types_of(path, value) for value in values]

    def _add(
        self, key: object, path: str, call: CallSite, names: Expression, cases: Expression
    ) -> None:
        written = text_of(names)
        listed = re.findall(r"\w+", written) if written else _strings(names)
        if not listed:
            return
        is_one_value = written is not None and "," not in written
        columns = self.columns(path, cases, None if is_one_value else len(listed))
        indirect = call.keyword("indirect")
        for name, types in zip(listed, columns, strict=False):
            if is_set(call, "indirect") or (indirect and name in _strings(indirect)):
                self.indirect[name] |= types
            elif indirect is None or indirect.literal or indirect.items:
                self._direct[key][name] = types


def _strings(sequence: Expression) -> list[str]:
    return [text_of(item.value) or "" for item in sequence.items]


def _split(case: Type, width: int | None) -> list[Types]:
    """Return the types in each place of a case, of which only its own type is known."""
    if case.name.endswith(".ParameterSet"):
        case = UNKNOWN
    if width is None:
        return [union(case)]
    is_fixed = case.name == "builtins.tuple" and union(Type("...")) not in case.arguments
    if is_fixed and len(case.arguments) == width:
        return list(case.arguments)
    return [union(UNKNOWN)] * width


class _Fixtures:
    """The fixtures of a source, and what asking for each gives.

    Attributes:
        names: The name by which each fixture is asked for.
        visible: Which files have been given values from which others.
    """

    def __init__(self, program: Program, listed: _Parametrized) -> None:
        self.names: dict[FunctionNode, str] = {}
        self.visible: set[Visible] = set()
        self._program, self._listed = program, listed
        self._params: dict[FunctionNode, Types] = {}
        self._results: dict[FunctionNode, Types] = {}
        self._defined: dict[tuple[_Scope, str], FunctionNode] = {}
        self._below: dict[tuple[_Scope, str], list[FunctionNode]] = defaultdict(list)
        self._overriding: dict[tuple[_Scope, str], Types] = {}
        for function, call in decorations(program, _FIXTURE, *_PACKAGES):
            self.names[function] = text_of(call.keyword("name")) or function.outline.short_name
            if params := call.keyword("params"):
                self._params[function] = union().union(*listed.columns(function.path, params, None))
        self._index()
        self._built_in = _BUILT_IN | self._of_plugins()

    def value(self, asker: FunctionNode, name: str) -> Types:
        """Return what a test or fixture gets for a parameter. That is nothing if no fixture is known."""
        if name == "request" and asker in self.names:
            param = self._params.get(asker, union()) | self._listed.indirect[self.names[asker]]
            if param:
                return union(Type(_REQUEST_WITH_PARAM, (param,)))
        candidates = self._definitions(name, asker.owner, _scope_of(asker))
        nearest = next((one for one in candidates if one is not asker), None)
        types = self._result(nearest) if nearest else self._built_in.get(name, union())
        for cls in self._program.classes_in(types, nearest.path) if nearest else ():
            self.visible.add(Visible(asker.path, cls.path))
        if nearest:
            self.visible.add(Visible(asker.path, nearest.path))
        if self.names.get(asker, name) == name:
            return types
        # A fixture is given the overrides of each test that uses it.
        key = _scope_of(asker), name
        if key not in self._overriding:
            self._overriding[key] = union()
            self._overriding[key] = union().union(*map(self._result, self._below[key]))
        return types | self._overriding[key]

    def used_by(self, cls: ClassNode, names: list[str]) -> Iterator[FunctionNode]:
        """Yield the fixtures that a class asks for by these names, and those that they ask for."""
        names = list(names)
        for name in names:
            if fixture := next(self._definitions(name, cls, _file_scope(cls.path)), None):
                names += [one.name for one in fixture.outline.parameters if one.name not in names]
                yield fixture

    def _index(self) -> None:
        by_file: dict[str, list[FunctionNode]] = defaultdict(list)
        for function in self.names:
            self._define(_scope_of(function), self.names[function], function)
            if function.owner is None:
                by_file[function.path].append(function)
        imported = set()
        for path, outline in self._program.outlines.items() if by_file else ():
            for bound, dotted in outline.imports:
                module, _, name = self._program.absolute(path, dotted).rpartition(".")
                for function in by_file.get(self._program.file_of(module, path) or "", ()):
                    own = function.outline.name
                    if name in (own, "*"):
                        imported.add(function)
                        is_renamed = name == own == self.names[function]
                        asked_as = bound if is_renamed else self.names[function]
                        self._defined.setdefault((_file_scope(path), asked_as), function)
        # Nothing but `pytest_plugins` or an entry point brings these in, and then for all tests.
        for path, functions in by_file.items():
            if not _TEST_FILE.fullmatch(basename(path)):
                for function in (one for one in functions if one not in imported):
                    self._defined.setdefault((_PLUGINS, self.names[function]), function)

    def _define(self, scope: _Scope, name: str, function: FunctionNode) -> None:
        self._defined[scope, name] = function
        for length in range(len(scope)):
            self._below[scope[:length], name].append(function)

    def _of_plugins(self) -> dict[str, Types]:
        outlines = self._program.outlines.values()
        imported = {name for one in outlines for name in one.packages}
        used = [fixtures for library, fixtures in _OF_PLUGINS.items() if library in imported]
        return used[0] if len(used) == 1 else {}

    def _definitions(
        self, name: str, cls: ClassNode | None, scope: _Scope
    ) -> Iterator[FunctionNode]:
        """Yield the fixtures of a name that are seen from a class and a scope, the nearest first."""
        classes = cls.ancestry if cls else []
        scopes = [(*_file_scope(one.path), *one.outline.name.split(".")) for one in classes]
        scopes += [*(scope[:length] for length in range(len(scope), -1, -1)), _PLUGINS]
        return filter(None, (self._defined.get((one, name)) for one in scopes))

    def _result(self, fixture: FunctionNode) -> Types:
        if fixture not in self._results:
            # That stands for a fixture that asks for itself.
            self._results[fixture] = union(UNKNOWN)
            self._results[fixture] = self._annotated(fixture) or self._returned(fixture)
        return self._results[fixture]

    def _annotated(self, fixture: FunctionNode) -> Types | None:
        annotation = fixture.outline.result_annotation
        seen = self._program.types_of(fixture.path, annotation) if annotation else union()
        if annotation is None or not {one.name for one in seen} <= {CLASS_OBJECT, NONE.name}:
            return None
        types = self._program.instances(fixture.path, annotation)
        types = provided(types) if fixture.outline.is_resumable else types
        return None if UNKNOWN in types else types

    def _returned(self, fixture: FunctionNode) -> Types:
        found: set[Type] = set()
        requested = {one.position: one.name for one in _requests(fixture)}
        for result in fixture.outline.results:
            types = self._program.types_of(fixture.path, result)
            # Following what is only handed on saves a round.
            if UNKNOWN in types and result.variable in requested:
                types = self.value(fixture, requested[result.variable]) or types
            found |= types
        return frozenset(found or {NONE})


def _file_scope(path: str) -> _Scope:
    parts = tuple(path.split("/"))
    return parts[:-1] if parts[-1] == "conftest.py" else parts


def _scope_of(function: FunctionNode) -> _Scope:
    return (*_file_scope(function.path), *function.outline.name.split(".")[:-1])


FRAMEWORK = Framework(
    overlays=_OVERLAYS,
    calls=("@fixture", "@yield_fixture", "@usefixtures", "parametrize", "param"),
    find=_find,
)
