"""Commands, routes and models, with the real libraries."""

import shutil
from importlib.metadata import distribution

import pytest
from expectations import Analysed

COMMANDS = {
    "tool.py": """
        import functools
        import pathlib

        import click

        def logged(function):
            @functools.wraps(function)
            def wrapper(*args, **kwargs):
                return function(*args, **kwargs)

            return wrapper

        @logged
        def double(number: int) -> int:
            return number * 2

        @click.command()
        @click.option("--count", type=int, default=1)
        def main(count):  #: count: int
            result = double(number=count)  #: result: int

        @click.command()
        @click.argument("source", type=click.Path(path_type=pathlib.Path))
        @click.argument("MORE-FILES", nargs=-1, type=click.Path())
        @click.argument("last", required=False)
        @click.option("-n", "--dry-run", is_flag=True)
        @click.option("--shout/--no-shout")
        @click.option("-v", "level", count=True)
        @click.option("--tag", multiple=True)
        @click.option("--rate", default=0.5)
        @click.option("--seed", type=click.IntRange(0, 9))
        @click.option("--mode", type=click.Choice(["a", "b"]), required=True)
        @click.option("--point", type=(str, click.INT))
        @click.option("--checked", type=int, callback=print)
        @click.pass_context
        def run(
            ctx, source, more_files,  #: ctx: Context; source: Path; more_files: tuple[str, ...]
            last, dry_run, shout, level,  #: last: str | None; dry_run: bool; shout: bool; level: int
            tag, rate, seed, mode,  #: tag: tuple[str, ...]; rate: float; seed: int | None; mode: str
            point, checked,  #: point: tuple[str, int] | None; checked: ?
        ):
            pass

        def option(*flags, type):
            return lambda function: function

        @option("--size", type=int)
        def lookalike(size):  #: size: ?
            pass
    """,
}
ROUTES = {
    "views.py": """
        from flask import Blueprint, Flask
        from flask.views import MethodView

        app = Flask(__name__)
        pages = Blueprint("pages", __name__, url_prefix="/<lang>")

        @app.route("/posts/<int:number>/<slug>")
        def show(number, slug):  #: number: int; slug: str
            return slug.upper() * number

        @pages.get("/", defaults={"page": None})
        @pages.post("/<int(min=1):page>/<uuid:key>/<own:thing>")
        def listing(lang, page, key, thing):  #: lang: str; page: int | None; key: UUID; thing: ?
            return ""

        def weigh(kilos):  #: kilos: float
            return ""

        class Item(MethodView):
            def get(self, rest):  #: rest: str
                return ""

        app.add_url_rule("/<float:kilos>", view_func=weigh)
        app.add_url_rule("/<path:rest>", "item", Item.as_view("item"))

        class Router:
            def route(self, rule):
                return lambda function: function

        @Router().route("/<int:number>")
        def lookalike(number):  #: number: ?
            pass
    """,
    "api.py": """
        from fastapi import APIRouter, Depends

        router = APIRouter()

        class Store: ...

        def open_store():
            yield Store()

        async def user():
            return "me"

        @router.get("/items/{key}")
        async def read(
            key, limit=10,  #: key: str; limit: int | str
            store=Depends(open_store), name=Depends(user),  #: store: Store; name: str
            made=Depends(Store),  #: made: Store
        ):
            pass
    """,
    "blog/__init__.py": "",
    "blog/urls.py": """
        from django.urls import path, re_path

        from . import views

        urlpatterns = [
            path("<int:year>/<slug:title>/", views.entry, {"draft": True}),
            re_path(r"^(?P<month>[0-9]{2})/$", views.archive),
            path("<uuid:key>/", views.Page.as_view()),
        ]
    """,
    "blog/views.py": """
        from django.contrib import admin
        from django.contrib.auth.decorators import login_required
        from django.core.management.base import BaseCommand
        from django.views.generic import TemplateView

        def entry(request, year, title, draft):  #: request: HttpRequest; year: int; title: str; draft: bool
            return request.method  #: method: str | None

        @login_required
        def archive(request, month):  #: request: HttpRequest; month: str
            pass

        class Page(TemplateView):
            def get(self, request, key):  #: request: HttpRequest; key: UUID
                pass

        class Admin(admin.ModelAdmin):
            def get_queryset(self, request):  #: request: HttpRequest
                pass

        class Command(BaseCommand):
            def add_arguments(self, parser):  #: parser: CommandParser
                pass
    """,
}
DJANGO_MODELS = {
    "blog/people.py": """
        from django.db import models

        class Author(models.Model):
            name = models.CharField(max_length=20)
            age = models.IntegerField(null=True)

            def rename(self):
                self.name = "other"
    """,
    "blog/models.py": """
        from django.db import models

        from .people import Author

        class Entry(models.Model):
            author = models.ForeignKey(Author, models.CASCADE, related_name="entries")
            editor = models.ForeignKey("blog.Author", models.CASCADE, null=True)
            readers = models.ManyToManyField("Author", related_name="read")

        class Desks(models.Manager):
            def free(self):
                return self.filter()

        class Desk(models.Model):
            objects = Desks()
            plain = models.Manager()
            owner = models.OneToOneField(Author, models.CASCADE)

        author = Author.objects.get(name="a")  #: author: Author
        text = author.name.upper()  #: name: str; text: str
        age, desk = author.age, author.desk  #: age: int | None; desk: Desk
        spare, any_one = Desk.objects.free().get(), Desk.plain.get()  #: spare: Desk; any_one: Desk
        entry = author.entries.get()  #: entry: Entry
        edited, seen = author.entry_set.first(), author.read.get()  #: edited: Entry | None; seen: Entry
        editor, reader = entry.editor, entry.readers.get()  #: editor: Author | None; reader: Author
        for one in Entry.objects.filter(author=author).order_by("id"):  #: one: Entry
            pass
    """,
}
SQLALCHEMY_MODELS = {
    "shop.py": """
        from flask_sqlalchemy import SQLAlchemy
        from flask_sqlalchemy.query import Query

        db = SQLAlchemy()

        class Tree(db.Model):
            class Trees(Query):
                def oldest(self):
                    return self.one()

            query_class = Trees
            id = db.Column(db.Integer, primary_key=True)
            pears = db.relationship("Pear", backref="tree", lazy="dynamic")

        class Pear(db.Model):
            label = db.Column(db.String(20), nullable=False)  #: Column: Type[Column]; label: Column[str]
            tree_id = db.Column(db.ForeignKey("tree.id"))

        pear = Pear.query.filter_by(label="a").first()  #: pear: Pear | None
        found = Pear.query.order_by(Pear.label).first_or_404()  #: found: Pear
        found.label, found.tree_id, found.tree  #: label: str; tree_id: int | None; tree: Tree | None
        pears = Pear.query.paginate(page=1).items  #: pears: list[Pear]
        tree, old = Tree.query.get(1), Tree.query.oldest()  #: tree: Tree | None; old: Tree
        ripe = db.session.query(Tree).one().pears.first_or_404()  #: ripe: Pear
    """,
    "classic.py": """
        import enum

        import sqlalchemy as sa
        from sqlalchemy.orm import Session, backref, declarative_base, relationship

        Base = declarative_base()

        class Colour(enum.Enum):
            RED = 1

        class Stamped:
            made = sa.Column(sa.DateTime, nullable=False)

        class User(Stamped, Base):
            __tablename__ = "people"
            id = sa.Column(sa.Integer, primary_key=True)
            name = sa.Column("full_name", sa.Text)
            colour = sa.Column(sa.Enum(Colour), nullable=False)
            money = sa.Column(sa.Numeric(5, 2), nullable=False)
            data = sa.Column(sa.JSON)
            boss_id = sa.Column(sa.ForeignKey("people.id"))
            staff = relationship("User", backref=backref("boss", remote_side=[id]))
            posts = relationship("Post", back_populates="user")
            pinned = relationship(lambda: Post, uselist=False)

            def rename(self):
                self.name = "other"

        class Post(Base):
            __tablename__ = "posts"
            user_id = sa.Column(sa.Integer, sa.ForeignKey("people.id"), nullable=False)
            user = relationship(User, back_populates="posts")
            likers = relationship(User, secondary="likes")

        class Reply(Base):
            __table_args__ = (sa.ForeignKeyConstraint(["post_id"], ["posts.id"]),)
            post_id = sa.Column(sa.Integer)
            post = relationship(Post, backref="replies")

        def read(session: Session):
            user = session.query(User).filter(User.id == 1).one()  #: id: InstrumentedAttribute[int]
            user.id, user.name, user.made  #: id: int; name: str | None; made: datetime
            user.colour, user.money, user.data  #: colour: Colour; money: Decimal; data: object
            user.staff, user.boss, user.pinned  #: staff: list[User]; boss: User | None; pinned: Post | None
            post = user.posts[0]  #: posts: list[Post]
            post.user, post.likers  #: user: User; likers: list[User]
            post.replies[0].post  #: replies: list[Reply]; post: Post | None
    """,
}
ANNOTATED_MODELS = {
    "modern.py": """
        from sqlalchemy import ForeignKey, String, select
        from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

        from shop import Pear, db

        class Base(DeclarativeBase): ...

        class Box(Base):
            __tablename__ = "box"
            id: Mapped[int] = mapped_column(primary_key=True)
            note: Mapped[str | None]
            code = mapped_column(String, nullable=False)
            lids: Mapped[list["Lid"]] = relationship()

        class Lid(Base):
            box_id: Mapped[int] = mapped_column(ForeignKey("box.id"))

        def read(session: Session):
            box = session.scalars(select(Box)).one()  #: box: Box
            box.id, box.note, box.code, box.lids  #: id: int; note: str | None; code: str; lids: list[Lid]
            box.code = "other"
            pear = db.session.scalars(db.select(Pear)).one()  #: pear: Pear
    """,
    "unseen_base.py": """
        from sqlalchemy import Column, Integer
        from sqlalchemy.orm import Mapped

        from elsewhere import Base

        class Jar(Base):
            size = Column(Integer, nullable=False)
            label: Mapped[str]

        Jar().size, Jar().label  #: size: int; label: str
        Jar.size  #: size: InstrumentedAttribute[int]
    """,
}
STATE = {
    "filling.py": """
        from fastapi import Request
        from flask import g

        class Till:
            def total(self) -> int: ...

        async def fill(request: Request, call_next):
            request.state.till = Till()

        def load():
            g.till = None
            g.till = Till()
    """,
    "jobs.py": """
        from celery import Task, shared_task

        class Counting(Task):
            runs = 0

        @shared_task(base=Counting, bind=True)
        def count(task):  #: task: Counting
            return task.runs  #: runs: int

        @shared_task(base=Counting)
        def unbound(payload): ...  #: payload: ?
    """,
    "reading.py": """
        from fastapi import Depends, FastAPI, Request
        from flask import g

        async def get_till(request: Request):
            return request.state.till  #: state: State; till: Till

        @FastAPI().get("/")
        def index(till=Depends(get_till)):
            amount = till.total()  #: amount: int
            return g.till, g.other  #: till: Till | None; other: ?
    """,
}
GROUPS = {
    "state": STATE,
    "commands": COMMANDS,
    "routes": ROUTES,
    "django": DJANGO_MODELS,
    "sqlalchemy": SQLALCHEMY_MODELS | ANNOTATED_MODELS,
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    files = {path: text for group in GROUPS.values() for path, text in group.items()}
    return Analysed(tmp_path_factory.mktemp("web"), files)


@pytest.mark.parametrize("group", GROUPS)
def test_names_have_the_types_that_the_framework_gives_them(source, group):
    source.check(*GROUPS[group])


def test_definitions_come_from_the_real_libraries(source):
    assert source.record("views.py", "slug.upper", "upper")["module"] == "builtins"
    column = source.record("shop.py", "label = db.Column", "Column")
    assert column["docstring"] == "Represents a column in a database table."
    assert "404" in source.record("shop.py", "found =", "first_or_404")["docstring"]
    assert source.defining_line("shop.py", "found.label", "label").startswith("label = db.Column")
    assert source.defining_line("shop.py", "found.label", "tree").startswith("pears =")


def test_starlettes_test_client_is_built_on_httpx_where_httpx2_is_missing(tmp_path):
    site = tmp_path / "environment/lib/python3.11/site-packages"
    for installed in map(distribution, ("starlette", "httpx")):
        for file in installed.files:
            if file.parts[0] != ".." and file.suffix != ".pyc":
                (site / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(installed.locate_file(file), site / file)
    code = """
        from starlette.testclient import TestClient

        status = TestClient(print).get("/").status_code  #: status: int
    """
    Analysed(tmp_path / "source", {"m.py": code}, tmp_path / "environment").check("m.py")
