"""What Django's and SQLAlchemy's models have in common: fields, which may name other models."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ..inference.findings import Attribute, Declared, Finding, Specialised, Visible
from ..inference.outline import AttributeStore, CallSite, Expression
from ..inference.program import ClassNode, Program, nearest
from ..inference.types import CALLABLE, Type, results_of, union
from ..syntax.tree import Position
from .reading import text_of


class Field(NamedTuple):
    """A name in a class's body that is assigned a call, and has no annotation."""

    cls: ClassNode
    name: str
    position: Position
    call: CallSite

    def declared_as(self, *types: Type) -> Declared:
        return Declared(self.cls, Attribute(self.name, union(*types), self.position))


def related(cls: ClassNode, other: ClassNode) -> list[Visible]:
    """Return that two models may name each other. A string relates them without any import."""
    return [Visible(cls.path, other.path), Visible(other.path, cls.path)]


def serving_one_model(
    program: Program, uses: Iterable[tuple[ClassNode, ClassNode]], *generics: str
) -> Iterator[Finding]:
    """Tell each class of queries which model it gives. `uses` pairs such classes with their models."""
    models = defaultdict(set)
    for queries, model in uses:
        for cls in queries.ancestry:
            models[cls].add(model)
    for cls, (model, *others) in models.items():
        for base in cls.outline.bases if not others else ():
            names = {one.name for one in program.instances(cls.path, base)}
            if base.name and names.intersection(generics):
                yield from related(cls, model)
                yield Specialised(cls, base, union(Type(model.qualified_name)))


def fields_made_by(program: Program, *names: str) -> Iterator[Field]:
    """Yield the fields whose calls have one of these names."""
    for path, call, context in program.calls_named(*names):
        target = context.target
        if call.owner and context.within is None and target and target.position:
            cls = program.classes[path, call.owner]
            if target.own_attribute and target.own_attribute not in cls.outline.declared:
                yield Field(cls, target.own_attribute, target.position, call)


def assigned_in_classes(program: Program) -> Iterator[tuple[ClassNode, AttributeStore]]:
    """Yield each assignment that a class makes to an attribute of its own."""
    return ((cls, store) for cls, store in program.own_stores if store.into == "attribute")


def model_meant(program: Program, path: str, expression: Expression | None) -> ClassNode | None:
    """Return the class that a field names: as itself, in a lambda, or in a string like `shop.Pear`."""
    if expression is None:
        return None
    if text := text_of(expression):
        *packages, name = text.split(".")
        found = program.classes_by_short_name.get(name, [])
        found = [cls for cls in found if set(packages) <= set(cls.qualified_name.split("."))]
        found = nearest([cls for cls in found if cls.outline.name == name], path)
    else:
        types = program.instances(path, expression)
        if {one.name for one in types} == {CALLABLE}:
            made = (one.arguments[0] for one in results_of(types) if one.arguments)
            types = union().union(*made)
        found = program.classes_in(types, path)
    return found[0] if len(found) == 1 else None
