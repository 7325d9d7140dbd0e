"""SQLAlchemy: on a model's instance, a column or a relationship is its value."""

import re
from collections import defaultdict
from collections.abc import Iterator

from ..inference.findings import Attribute, Cast, Declared, Finding, Framework
from ..inference.outline import CallSite, Expression
from ..inference.program import ClassNode, Program
from ..inference.types import BOOL, FLOAT, INT, NONE, STR, UNKNOWN, Type, Types, union
from .models import Field, assigned_in_classes, fields_made_by, model_meant, related
from .reading import argument, by_name, is_from, is_name, is_set, list_of, origins, text_of

_PACKAGES = ("sqlalchemy", "flask_sqlalchemy")
_COLUMNS = {
    "Column": "sqlalchemy.sql.schema._hint_C0_Column",
    "mapped_column": "sqlalchemy.orm.properties.MappedColumn",
}
_RELATIONSHIP = "sqlalchemy.orm.relationships._hint_C0_RelationshipProperty"
_DYNAMIC = "sqlalchemy.orm.dynamic.AppenderQuery"
_DYNAMIC_IN_FLASK = "flask_sqlalchemy._hint_C0_AppenderQuery"
_BASE = Type("sqlalchemy.orm.decl_api._hint_C0_Base")
# The types whose arguments say what they hold.
_VARYING = ("DECIMAL", "Enum", "Float", "NUMERIC", "Numeric", "UUID", "Uuid")
_WORD_BREAK = re.compile("(?<=[a-z0-9])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])")
_OBJECT = Type("builtins.object")
_DECIMAL, _UUID = Type("decimal.Decimal"), Type("uuid.UUID")
# What a column of each of SQLAlchemy's types holds, by the type's name in capitals.
_VALUES = by_name(
    {
        "INTEGER INT SMALLINTEGER SMALLINT BIGINTEGER BIGINT TINYINT MEDIUMINT": INT,
        "STRING TEXT UNICODE UNICODETEXT VARCHAR NVARCHAR CHAR NCHAR CLOB CITEXT LONGTEXT": STR,
        "FLOAT REAL DOUBLE DOUBLE_PRECISION": FLOAT,
        "NUMERIC DECIMAL": _DECIMAL,
        "BOOLEAN": BOOL,
        "DATETIME TIMESTAMP": Type("datetime.datetime"),
        "DATE": Type("datetime.date"),
        "TIME": Type("datetime.time"),
        "INTERVAL": Type("datetime.timedelta"),
        "LARGEBINARY BLOB BINARY VARBINARY BYTEA": Type("builtins.bytes"),
        "ARRAY": Type("builtins.list"),
    }
)


def _descriptor(header: str, value: str) -> str:
    """An instance of a class with an unknown base would pass for None, so it is caught first."""
    return f"""
import typing as _hint_typing
import sqlalchemy.orm.attributes as _hint_orm
class _hint_Unrelated: ...
class {header}:
    @_hint_typing.overload
    def __get__(self, instance: "_hint_Unrelated", owner: object) -> {value}: ...
    @_hint_typing.overload
    def __get__(self, instance: None, owner: object) -> _hint_orm.InstrumentedAttribute[{value}]: ...
    @_hint_typing.overload
    def __get__(self, instance: object, owner: object) -> {value}: ...
    def __set__(self, instance: object, value: object) -> None: ...
"""


_OVERLAYS = {
    "sqlalchemy.sql.schema": _descriptor("_hint_C0_Column[V](Column)", "V"),
    "sqlalchemy.orm.relationships": _descriptor(
        "_hint_C0_RelationshipProperty[V](RelationshipProperty)", "V"
    ),
    "sqlalchemy.orm.base": _descriptor("Mapped", "_T_co"),
    # Its own says that a model makes `Any`.
    "sqlmodel.main": """
import typing as _hint_typing
class SQLModel:
    def __new__(cls, *args, **kwargs) -> _hint_typing.Self: ...
""",
    "sqlalchemy.orm.decl_api": """
import sqlalchemy as _hint_sqlalchemy
class _hint_C0_Base:
    metadata: _hint_sqlalchemy.MetaData
    __table__: _hint_sqlalchemy.Table
    def __init__(self, **kwargs) -> None: ...
""",
}


def _methods(signatures: str, result: str) -> str:
    return "".join(f"    def {one.strip()} -> {result}: ...\n" for one in signatures.split(";"))


# Release 1.4 has no annotations.
_OVERLAYS_OF_1_4 = {
    "sqlalchemy.orm.attributes": "class InstrumentedAttribute[V]:\n    _hint_value: V\n",
    "sqlalchemy.engine.create": """
def create_engine(url, **kwargs) -> base.Engine: ...
def engine_from_config(configuration, prefix="sqlalchemy.", **kwargs) -> base.Engine: ...
""",
    "sqlalchemy.orm.dynamic": "class AppenderQuery[M](Query[M]):\n    _hint_value: M\n",
    "sqlalchemy.orm.query": "import typing as _hint_typing\nclass Query[M]:\n"
    + _methods(
        """filter(self, *criterion); where(self, *criterion); filter_by(self, **kwargs);
        order_by(self, *clauses); group_by(self, *clauses); having(self, criterion);
        join(self, target, *props, **kwargs); outerjoin(self, target, *props, **kwargs);
        options(self, *args); limit(self, limit); offset(self, offset); slice(self, start, stop);
        distinct(self, *expr); select_from(self, *from_obj); union(self, *q); union_all(self, *q);
        params(self, *args, **kwargs); yield_per(self, count); execution_options(self, **kwargs)""",
        "_hint_typing.Self",
    )
    + _methods("with_entities(self, *entities); add_columns(self, *column)", '"Query"')
    + _methods("get(self, ident); first(self); one_or_none(self)", "M | None")
    + _methods("one(self)", "M")
    + _methods("all(self)", "list[M]")
    + _methods("__iter__(self)", "_hint_typing.Iterator[M]")
    + _methods("count(self); delete(self, synchronize_session='evaluate')", "int"),
    "sqlalchemy.orm.session": """
import typing as _hint_typing
from .query import Query as _hint_Query
class Session:
    @_hint_typing.overload
    def query[M](self, entity: type[M], /) -> _hint_Query[M]: ...
    @_hint_typing.overload
    def query(self, *entities, **kwargs) -> _hint_Query: ...
    def get[M](self, entity: type[M], ident, options=None, populate_existing=False,
        with_for_update=None, identity_token=None, execution_options=None) -> M | None: ...
class sessionmaker:
    def __call__(self, **local_kw) -> Session: ...
""",
}


def _find(program: Program) -> Iterator[Finding]:
    for path, call, context in program.calls_named("declarative_base"):
        is_plain = all(keyword in ("metadata", "bind") for keyword, _ in call.arguments)
        if is_plain and is_from(program, path, call, "sqlalchemy"):
            yield Cast(path, context.span, union(Type("builtins.type", (union(_BASE),))))
    tables = _Tables(program)
    for field in _fields(program, *_COLUMNS):
        value = tables.value(field) | (union(NONE) if _is_nullable(field) else union())
        # An unknown type would give way to ty's, which is the column itself.
        value = union(_OBJECT) if UNKNOWN in value else value
        yield field.declared_as(Type(_COLUMNS[str(field.call.name)], (value,)))
    for field in _fields(program, "relationship"):
        yield from _relationship(program, tables, field)


def _fields(program: Program, *names: str) -> Iterator[Field]:
    for field in fields_made_by(program, *names):
        if is_from(program, field.cls.path, field.call, *_PACKAGES) and _is_mapped(field.cls):
            yield field


def _is_mapped(cls: ClassNode) -> bool:
    """Return whether a class is a model or a mixin of one. Their common base is never the source's own."""
    bases = (
        name for heir in cls.descendants for one in heir.ancestry for name in one.foreign_bases
    )
    return any(not name.endswith(".TypedColumns") for name in bases)


def _is_nullable(column: Field) -> bool:
    nullable = column.call.keyword("nullable")
    return nullable.literal != "False" if nullable else not is_set(column.call, "primary_key")


class _Tables:
    """The columns of a source's models, and the tables that their foreign keys point to."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._columns: dict[ClassNode, list[Field]] = defaultdict(list)
        for field in _fields(program, *_COLUMNS):
            self._columns[field.cls].append(field)
        self._names = {
            cls: text_of(store.value)
            for cls, store in assigned_in_classes(program)
            if store.name == "__tablename__"
        }
        # The tables that a constraint of its class makes each column point to.
        self._constrained: dict[tuple[ClassNode, str], set[str]] = defaultdict(set)
        for path, call, _ in program.calls_named("ForeignKeyConstraint"):
            if call.owner and len(call.positional) > 1:
                for own, other in zip(*(one.items for one in call.positional[:2]), strict=False):
                    key = (
                        program.classes[path, call.owner],
                        own.value.literal or str(own.value.name),
                    )
                    self._constrained[key].add(_split_target(other.value)[0])
        models = (heir for cls in self._columns for heir in cls.descendants)
        self._models = {self._name(cls): cls for cls in models}

    def value(self, column: Field, follows_key: bool = True) -> Types:
        """Return what a column holds. One without a type has that of the column that it points to."""
        unnamed = (one for one in column.call.positional if text_of(one) is None)
        kind = column.call.keyword("type_") or next(unnamed, None)
        call = self._program.call_at(column.cls.path, kind) if kind else None
        if kind and not (call and call.name == "ForeignKey"):
            return _value_of(self._program, column.cls.path, kind, call)
        table, name = self._target(column)
        others = self._all_columns(self._models[table]) if table in self._models else []
        other = next((one for one in others if one.name == name), None)
        return self.value(other, follows_key=False) if other and follows_key else union(UNKNOWN)

    def keys(self, cls: ClassNode, other: ClassNode) -> list[Field]:
        """Return the columns of a model that point to another's table."""
        tables = set(map(self._name, other.ancestry))
        return [
            one
            for one in self._all_columns(cls)
            if tables & {self._target(one)[0], *self._constrained.get((one.cls, one.name), ())}
        ]

    def _all_columns(self, cls: ClassNode) -> list[Field]:
        return [column for one in cls.ancestry for column in self._columns.get(one, ())]

    def _name(self, cls: ClassNode) -> str:
        """Return a model's table. Flask-SQLAlchemy names it after the class."""
        return self._names.get(cls) or _WORD_BREAK.sub("_", cls.outline.name).lower()

    def _target(self, column: Field) -> tuple[str, str]:
        """Return the table and the column in a `ForeignKey("users.id")`, or empty names."""
        calls = (self._program.call_at(column.cls.path, one) for one in column.call.positional)
        key = next((call for call in calls if call and call.name == "ForeignKey"), None)
        return _split_target(argument(key, 0, "column") if key else None)


def _split_target(target: Expression | None) -> tuple[str, str]:
    *_, table, name = "", "", *(text_of(target) or "").split(".")
    return table, name


def _value_of(program: Program, path: str, kind: Expression, call: CallSite | None) -> Types:
    """Return what a column of a type holds. `call` makes that type, if its arguments matter."""
    found = origins(program, path, kind)
    origin = min(found) if len(found) == 1 else ""
    name = origin.rpartition(".")[2].upper() if origin.startswith("sqlalchemy.") else ""
    options = {keyword: value.literal for keyword, value in call.arguments} if call else {}
    if name == "ENUM" and call and call.positional:
        first = call.positional[0]
        return union(STR) if text_of(first) else program.instances(path, first)
    if name == "UUID":
        # PostgreSQL's own type, which only release 1.4 has, gives strings unless it is told not to.
        as_uuid = options.get("as_uuid", str("dialects" not in origin))
        return union({"True": _UUID, "False": STR}.get(str(as_uuid), UNKNOWN))
    if "asdecimal" in options:
        return union({"True": _DECIMAL, "False": FLOAT}.get(str(options["asdecimal"]), UNKNOWN))
    return union(_VALUES.get(name, UNKNOWN))


def _relationship(program: Program, tables: _Tables, field: Field) -> Iterator[Finding]:
    """Declare a relationship, and the attribute that its `backref` gives the other model."""
    cls, call = field.cls, field.call
    other = model_meant(program, cls.path, argument(call, 0, "argument"))
    if other is None:
        yield field.declared_as(Type(_RELATIONSHIP, (union(UNKNOWN),)))
        return
    yield from related(cls, other)
    keys, keys_back = tables.keys(cls, other), tables.keys(other, cls)
    is_many: bool | None = None
    is_many_back: bool | None = None
    if argument(call, 1, "secondary"):
        is_many = is_many_back = True
    elif cls == other and keys:
        remote = call.keyword("remote_side")
        sides = [remote, *(item.value for item in remote.items)] if remote else []
        named = {str(one.name or one.literal).rpartition(".")[2] for one in sides}
        is_many = remote is None or any(key.name in named for key in keys)
        is_many_back = not is_many
    elif bool(keys) != bool(keys_back):
        is_many, is_many_back = not keys, bool(keys)
    dynamic = (
        _DYNAMIC_IN_FLASK if is_from(program, cls.path, call, "flask_sqlalchemy") else _DYNAMIC
    )
    yield field.declared_as(_end(other, is_many, keys, call, dynamic))

    backref = call.keyword("backref")
    options = program.call_at(cls.path, backref) if backref else None
    name = argument(options, 0, "name") if options else backref
    if name and (text := text_of(name)) and is_name(text):
        end = _end(cls, is_many_back, keys_back, options, dynamic)
        yield Declared(other, Attribute(text, union(end), name.position, cls.path))


def _end(
    model: ClassNode, is_many: bool | None, keys: list[Field], call: CallSite | None, dynamic: str
) -> Type:
    """Return the end of a relationship that leads to a model, by these keys if it has any."""
    item = union(Type(model.qualified_name))
    options = {keyword: value.literal for keyword, value in call.arguments} if call else {}
    is_many = {"True": True, "False": False}.get(str(options.get("uselist")), is_many)
    lazy = options.get("lazy", "select")
    if lazy == "dynamic":
        value = union(Type(dynamic, (item,)))
    elif (
        is_many is None or lazy in ("write_only", None) or {"**", "collection_class"} & set(options)
    ):
        value = union(UNKNOWN)
    elif is_many:
        value = list_of(item)
    else:
        value = item if keys and not any(map(_is_nullable, keys)) else item | {NONE}
    return Type(_RELATIONSHIP, (value,))


FRAMEWORK = Framework(
    overlays=_OVERLAYS,
    calls=(
        *_COLUMNS,
        *_VARYING,
        "ForeignKey",
        "ForeignKeyConstraint",
        "backref",
        "declarative_base",
        "relationship",
    ),
    find=_find,
)
RELEASE_1_4 = Framework(overlays=_OVERLAYS_OF_1_4, only_with="sqlalchemy.databases")
