"""Flask-SQLAlchemy: `db` hands on the names of SQLAlchemy, and a model's `query` gives its instances."""

from collections.abc import Iterator

from ..inference.findings import Attribute, Declared, Finding, Framework
from ..inference.program import Program
from .models import assigned_in_classes, serving_one_model

_QUERIES = ("flask_sqlalchemy.query.Query", "flask_sqlalchemy.BaseQuery")
_CLASSES = """
    ARRAY BigInteger Boolean CHAR CheckConstraint Column DECIMAL Date DateTime Double Enum Float
    ForeignKey ForeignKeyConstraint Index Integer Interval JSON LargeBinary MetaData Numeric
    PickleType PrimaryKeyConstraint Sequence SmallInteger String TEXT TIMESTAMP Text Time
    TypeDecorator UUID Unicode UnicodeText UniqueConstraint Uuid VARCHAR event func orm.Mapped
"""
_FUNCTIONS = """
    and_ asc case cast delete desc distinct exists extract insert inspect literal not_ or_ select text
    update orm.aliased orm.backref orm.column_property orm.deferred orm.joinedload orm.mapped_column
    orm.selectinload orm.synonym orm.validates
"""
_IMPORTS = "import typing as _hint_typing\nimport sqlalchemy as _hint_sa\nimport sqlalchemy.orm\n"


def _handed_on() -> str:
    """Return the members of `db` that are SQLAlchemy's. An import would bind a function to `db`."""
    names = (f"sqlalchemy.{name}".rpartition(".") for name in _CLASSES.split())
    lines = [f"from {module} import {name} as {name}" for module, _, name in names]
    lines += [
        f"{name.rpartition('.')[2]} = staticmethod(_hint_sa.{name})" for name in _FUNCTIONS.split()
    ]
    return "".join(f"    {line}\n" for line in lines)


def _model(query: str) -> str:
    return f"""
import flask_sqlalchemy as _hint_package
class _hint_Finder:
    def __get__[M](self, instance: object, owner: type[M]) -> "_hint_package.{query}[M]": ...
class Model:
    query = _hint_Finder()
    def __init__(self, **kwargs) -> None: ...
"""


def _appender(query: str) -> str:
    return f"""
class _hint_C0_AppenderQuery[M]({query}[M]):
    def append(self, item: M) -> None: ...
    def remove(self, item: M) -> None: ...
"""


_OVERLAYS = {
    "flask_sqlalchemy": f"from .query import Query as _hint_Query\n{_appender('_hint_Query')}",
    "flask_sqlalchemy.extension": f"{_IMPORTS}class SQLAlchemy:\n{_handed_on()}",
    "flask_sqlalchemy.model": _model("_hint_Query"),
    "flask_sqlalchemy.pagination": """
class Pagination[M]:
    items: list[M]
    def __iter__(self) -> t.Iterator[M]: ...
""",
    "flask_sqlalchemy.query": """
class Query[M](sa_orm.Query[M]):
    def get_or_404(self, ident: t.Any, description: str | None = None) -> M: ...
    def first_or_404(self, description: str | None = None) -> M: ...
    def one_or_404(self, description: str | None = None) -> M: ...
    def paginate(self, *, page: int | None = None, per_page: int | None = None,
        max_per_page: int | None = None, error_out: bool = True, count: bool = True,
    ) -> Pagination[M]: ...
""",
}
_OVERLAYS_OF_2 = {
    "flask_sqlalchemy": f"""{_IMPORTS}
from .model import Model as _hint_Model
class _hint_C0_scoped_session(SessionBase):
    def remove(self) -> None: ...
class Pagination[M]:
    items: list[M]
class BaseQuery[M](orm.Query[M]):
    def get_or_404(self, ident, description=None) -> M: ...
    def first_or_404(self, description=None) -> M: ...
    def paginate(self, page=None, per_page=None, error_out=True, max_per_page=None) -> Pagination[M]: ...
{_appender("BaseQuery")}
class SQLAlchemy:
    Model: type[_hint_Model]
    session: "_hint_C0_scoped_session"
    def relationship(self, argument, secondary=None, **kwargs) -> orm.RelationshipProperty: ...
    def Table(self, *args, **kwargs) -> _hint_sa.Table: ...
{_handed_on()}""",
    "flask_sqlalchemy.model": _model("BaseQuery"),
}


def _find(program: Program) -> Iterator[Finding]:
    """Give a model with a `query_class` a `query` of that class."""
    uses = []
    for cls, store in assigned_in_classes(program):
        if store.name == "query_class" and any(
            one.startswith("flask_sqlalchemy.") for one in cls.lineage
        ):
            types = program.instances(cls.path, store.value)
            if own := program.classes_in(types, cls.path):
                uses += [(queries, cls) for queries in own]
                yield Declared(cls, Attribute("query", types, None))
    yield from serving_one_model(program, uses, *_QUERIES)


FRAMEWORK = Framework(overlays=_OVERLAYS, only_with="flask_sqlalchemy.extension", find=_find)
RELEASE_2 = Framework(overlays=_OVERLAYS_OF_2, only_with="flask_sqlalchemy._compat")
