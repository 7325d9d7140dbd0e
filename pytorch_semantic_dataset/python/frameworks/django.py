"""Django: views get a request and the variables of their routes, and models refer to each other.

The analyzer knows fields, managers and querysets from django-stubs, but relations only within a file.
"""

import re
from collections.abc import Iterator

from ..inference.findings import Attribute, Declared, Expected, Explained, Finding, Framework
from ..inference.outline import CallSite
from ..inference.program import ClassNode, FunctionNode, Program
from ..inference.types import NONE, STR, Type, union
from .models import (
    Field,
    assigned_in_classes,
    fields_made_by,
    model_meant,
    related,
    serving_one_model,
)
from .reading import argument, is_from, is_name, is_set, supply, text_of
from .views import extra_values, supply_all, variables_of, views_meant

_REQUEST = Type("django.http.request.HttpRequest")
_REST_REQUEST = Type("rest_framework.request.Request")
_PARSER = Type("django.core.management.base.CommandParser")
_ANY_USER = Type("django.contrib.auth.base_user.AbstractBaseUser")
_FIELDS, _MANAGERS = (
    "django.db.models.fields.related",
    "django.db.models.fields.related_descriptors",
)
_MANAGER = "django.db.models.manager.Manager"
_RELATIONS = ("ForeignKey", "OneToOneField", "ManyToManyField")
# In a file that imports one of these, a `request` may well be theirs.
_WITH_REQUESTS = {"rest_framework", "pytest", "requests", "httpx", "urllib", "aiohttp", "flask"}
_GROUP = re.compile(r"\(\?P<(\w+)>")


def _find(program: Program) -> Iterator[Finding]:
    for path, call, _ in program.calls_named("path", "re_path", "url"):
        if is_from(program, path, call, "django"):
            yield from _route(program, path, call)
    for function in program.functions:
        if function.is_open:
            yield from _called_by_django(function)
    for path, outline in program.outlines.items():
        imported = outline.packages
        if "django" in imported and not imported & _WITH_REQUESTS and "test" not in path:
            yield from _customary_requests(program, path)
    for field in fields_made_by(program, *_RELATIONS):
        if is_from(program, field.cls.path, field.call, "django"):
            yield from _relation(program, field)
    yield from _fields_and_managers(program)


def _route(program: Program, path: str, call: CallSite) -> Iterator[Finding]:
    rule, view = text_of(argument(call, 0, "route")) or "", argument(call, 1, "view")
    groups = dict.fromkeys(_GROUP.findall(rule), union(STR))
    values = variables_of(rule) if call.name == "path" else groups
    values |= extra_values(program, path, argument(call, 2, "kwargs"))
    yield Explained(path, call.callee)
    for function in views_meant(program, path, view) if view else ():
        yield from supply_all(function, values)
        if function.owner is None and "api_view" not in function.outline.decorators:
            yield from supply(function, "request", union(_REQUEST))


def _called_by_django(function: FunctionNode) -> Iterator[Finding]:
    """Yield what the methods of views, admin pages, middleware and commands are given."""
    lineage = function.owner.lineage if function.owner else set()
    is_rest_view = any(
        re.match(r"rest_framework\.(views|viewsets|generics)\.", one) for one in lineage
    )
    if is_rest_view or "api_view" in function.outline.decorators:
        # These run before the request is wrapped.
        is_early = function.outline.short_name in ("dispatch", "setup", "initialize_request")
        yield from supply(function, "request", union(_REQUEST if is_early else _REST_REQUEST))
    elif any(re.match(r"django\..*(\bviews\.|admin\.|Middleware)", one) for one in lineage):
        yield from supply(function, "request", union(_REQUEST))
    elif any(one.startswith("django.core.management.") for one in lineage):
        yield from supply(function, "parser", union(_PARSER))


def _customary_requests(program: Program, path: str) -> Iterator[Expected]:
    for outline in program.outlines[path].functions:
        for parameter in outline.open_parameters:
            if parameter.name == "request":
                yield Expected(program.functions_at[path, outline.position], parameter, _REQUEST)


def _relation(program: Program, field: Field) -> Iterator[Finding]:
    """Declare a field that names its model in a string, and the attribute that this model gets."""
    cls, call = field.cls, field.call
    target = argument(call, 0, "to")
    other = cls if text_of(target) == "self" else model_meant(program, cls.path, target)
    yield from related(cls, other) if other else ()
    is_user = target is not None and target.name == "AUTH_USER_MODEL"
    if is_user or (other and text_of(target)):
        model = union(Type(other.qualified_name) if other else _ANY_USER)
        value = model | {NONE} if is_set(call, "null") else model
        arguments = (model,) if call.name == "ManyToManyField" else (value, value)
        yield field.declared_as(Type(f"{_FIELDS}.{call.name}", arguments))
    given = call.keyword("related_name")
    suffix = "" if call.name == "OneToOneField" else "_set"
    name = text_of(given) if given else cls.outline.name.lower() + suffix
    # The heirs of an abstract model each have a relation of their own.
    if other and name and is_name(name) and (given or not cls.subclasses):
        position = given.position if given else field.position
        yield Declared(other, Attribute(name, union(_reverse(cls, call)), position, cls.path))


def _reverse(cls: ClassNode, call: CallSite) -> Type:
    model = Type(cls.qualified_name)
    if call.name == "OneToOneField":
        return model
    manager = "RelatedManager" if call.name == "ForeignKey" else "ManyRelatedManager"
    return Type(f"{_MANAGERS}.{manager}", (union(model),))


def _fields_and_managers(program: Program) -> Iterator[Finding]:
    uses = []
    for cls, store in assigned_in_classes(program):
        types = program.types_of(cls.path, store.value)
        if any(one.name.startswith("django.db.models.fields.") for one in types):
            # What the code assigns to an instance's field must not be joined with the field itself.
            yield Declared(cls, Attribute(store.name, union(), store.position))
        elif any(name.startswith(("django.db.", "django.contrib.")) for name in cls.lineage):
            uses += [(manager, cls) for manager in program.classes_in(types, cls.path)]
            if {one.name for one in types} == {_MANAGER} and not cls.subclasses:
                manager = Type(_MANAGER, (union(Type(cls.qualified_name)),))
                yield Declared(cls, Attribute(store.name, union(manager), store.position))
    yield from serving_one_model(program, uses, _MANAGER)


FRAMEWORK = Framework(
    stub_packages={"django": "django-stubs"},
    calls=("as_view", "path", "re_path", "url", *_RELATIONS),
    find=_find,
)
