"""Write the types that flow into parameters and attributes as patches.

With `def drive(motor):` called on an `Engine`, the analyzer is shown

    from core import Engine as _hint_0; from typing import cast as _hint_1
    def drive(motor):
        motor = _hint_1("_hint_0", 0)

An annotation would do too, but the analyzer would hold the function to it, and so ignore a later
`motor = motor.name`.
"""

from collections.abc import Callable, Mapping

from ...digests import value_digest
from ..analyzers.hints import PREFIX, Hints, Patch
from ..syntax.tree import Position
from .flow import CONSTRUCTORS, AttributeSlot, ParameterSlot, Slot, Solution
from .outline import Expression, ParameterOutline, ParameterUse
from .program import ClassNode, FunctionNode, Program
from .types import CALLABLE, NONE, UNKNOWN, Type, Types, merged, qualified_text, results_of

# A name that is defined nowhere has an unknown type, which is not the same as `Any`.
_UNDEFINED = f"{PREFIX}unknown"
_MAX_ALTERNATIVES = 8
# More subclasses than this are written as their common base.
_MAX_SUBCLASSES = 3
# For each container whose items are followed, the slots that give its type arguments.
_CONTAINERS = {
    "builtins.list": ("item",),
    "builtins.set": ("item",),
    "collections.deque": ("item",),
    "builtins.dict": ("key", "item"),
}


def write_hints(program: Program, solution: Solution, is_imported: Callable[[str], bool]) -> Hints:
    """Return the patches for a solution. `is_imported` tells whether any file imports a path."""
    writers = {path: _FileWriter(program, path, is_imported) for path in program.outlines}
    for function in program.functions:
        writer = writers[function.path]
        for parameter in function.outline.open_parameters:
            types = solution.types[ParameterSlot(function.path, parameter.position)]
            writer.add_parameter(function, parameter, types)
        writer.add_overrides(function)
    for slot, position in solution.attributes.items():
        stored = solution.types[slot]
        # The analyzer sees the first store by itself, and knows more of its type than a hint can say.
        starts_empty = any(frozenset() in one.arguments for one in stored)
        if starts_empty or len({one.name for one in stored}) > 1:
            types = frozenset(_with_items(one, slot, solution.types) for one in stored)
            writers[slot.owner.path].add_attribute(slot, types, position)

    used = {path: writer for path, writer in writers.items() if writer.patches}
    variables = {name: text for one in used.values() for name, text in one.type_variables.items()}
    return Hints({path: writer.finish() for path, writer in used.items()}, variables)


def _with_items(container: Type, slot: AttributeSlot, solved: Mapping[Slot, Types]) -> Type:
    """Return the type of an attribute's container, with what is put into it among its arguments."""
    parts = _CONTAINERS.get(container.name, ())
    if len(parts) != len(container.arguments):
        return container
    arguments = [
        own | solved.get(slot._replace(into=part), frozenset())
        for own, part in zip(container.arguments, parts, strict=True)
    ]
    return container._replace(arguments=tuple(arguments))


class _FileWriter:
    """Collects the patches of one file, and the imports that they need."""

    def __init__(self, program: Program, path: str, is_imported: Callable[[str], bool]) -> None:
        self.patches: list[Patch] = []
        self.type_variables: dict[str, str] = {}
        self._program = program
        self._path = path
        self._is_imported = is_imported
        # The alias of each imported name, by its module and its name.
        self._aliases: dict[tuple[str, str], str] = {}
        self._declarations: list[str] = []

    def finish(self) -> list[Patch]:
        imports = [
            f"from {module} import {name} as {alias}"
            for (module, name), alias in sorted(self._aliases.items())
        ]
        header = Patch((1, 0), "; ".join([*imports, *self._declarations]) + "\n")
        return [header, *sorted(self.patches, key=lambda patch: patch.position)]

    def add_parameter(
        self, function: FunctionNode, parameter: ParameterOutline, types: Types
    ) -> None:
        if annotation := self._generic_annotation(function, parameter, types):
            line, column = parameter.position
            self.patches.append(Patch((line, column + len(parameter.name)), f': "{annotation}"'))
        elif types - {UNKNOWN, NONE}:
            body = function.outline.body
            text = f"{parameter.name} = {self._value_of(types)}{body.separator}"
            self.patches.append(Patch(body.position, text, stands_for=parameter.position))

    def add_attribute(self, slot: AttributeSlot, types: Types, first_store: Position) -> None:
        cls, annotation = slot.owner.outline, self.annotation(types)
        # In a dataclass and its like, a plain annotation would make a new field.
        if cls.has_fields:
            annotation = f"{self._imported('typing', 'ClassVar')}[{annotation}]"
        text = f'{slot.name}: "{annotation}"{cls.body.separator}'
        self.patches.append(Patch(cls.body.position, text, stands_for=first_store))

    def add_overrides(self, function: FunctionNode) -> None:
        """Make a method seem to return what its overrides do too, since a call may run any of them."""
        outline = function.outline
        is_fixed = outline.has_return_annotation or outline.is_resumable
        if is_fixed or outline.short_name in CONSTRUCTORS:
            return
        results: set[Type] = set()
        for other in function.overrides():
            signature = self._program.types_of(other.path, Expression(other.outline.position))
            results |= results_of(signature)
        if results:
            # On the line of its `def`, a body can have no `if`, but it is rarely more than a `pass`.
            guard = f"if {_UNDEFINED}: " if "\n" in outline.body.separator else ""
            value = self._value_of(frozenset(results if guard else results | {UNKNOWN}))
            text = f"{guard}return {value}{outline.body.separator}"
            self.patches.append(Patch(outline.body.position, text))

    def annotation(self, types: Types) -> str:
        """Return a union as it can be written in this file."""
        return " | ".join(sorted(set(map(self._alternative, self._widened(types))))) or _UNDEFINED

    def _value_of(self, types: Types) -> str:
        return f'{self._imported("typing", "cast")}("{self.annotation(types)}", 0)'

    def _generic_annotation(
        self, function: FunctionNode, parameter: ParameterOutline, types: Types
    ) -> str | None:
        """Return an annotation through which each call gets a result of its own, if that helps.

        It does where the function only hands a parameter back, or calls one of several functions.
        """
        outline = function.outline
        if outline.has_return_annotation or ParameterUse.ASSIGNED in parameter.uses:
            return None
        is_one_type = len(types) == 1 and not {one.name for one in types} & {UNKNOWN.name, CALLABLE}
        is_handed_back = outline.returns_only_parameters and ParameterUse.RETURNED in parameter.uses
        if is_handed_back and not is_one_type:
            return self._type_variable(parameter, types)
        are_functions = {one.name for one in types} == {CALLABLE}
        results = results_of(types)
        may_differ = len(results) > 1 or UNKNOWN in results
        if are_functions and ParameterUse.CALLED in parameter.uses and may_differ:
            variable = self._type_variable(parameter, results)
            return f"{self._imported('typing', 'Callable')}[..., {variable}]"
        return None

    def _type_variable(self, parameter: ParameterOutline, types: Types) -> str:
        text = qualified_text(self._widened(types))
        name = f"{PREFIX}T{value_digest(self._path, parameter.position, text)[:12]}"
        bound = "" if UNKNOWN in types else f', bound="{self.annotation(types)}"'
        self._declarations.append(
            f'{name} = {self._imported("typing", "TypeVar")}("{name}"{bound})'
        )
        self.type_variables[name] = text
        return name

    def _widened(self, types: Types) -> Types:
        """Return a union with few alternatives that covers all of these."""
        classes = {
            one: found[0]
            for one in types
            if (found := self._program.classes_named(one.name, self._path))
        }
        base = _common_base(list(classes.values())) if len(classes) > 1 else None
        if base and (base in classes.values() or len(classes) > _MAX_SUBCLASSES):
            types = types.difference(classes) | {Type(base.qualified_name)}
        types = merged(types)
        return types if len(types) <= _MAX_ALTERNATIVES else frozenset({UNKNOWN})

    def _alternative(self, one: Type) -> str:
        if one.name in (NONE.name, "..."):
            return one.name
        name = self._class_name(one.name)
        if name == _UNDEFINED or not one.arguments:
            return name
        arguments = [self.annotation(argument) for argument in one.arguments]
        return f"{name}[{', '.join(['...', *arguments] if one.name == CALLABLE else arguments)}]"

    def _class_name(self, qualified_name: str) -> str:
        """Return a name by which this file can refer to a class, or to its nearest base that has one."""
        found = self._program.classes_named(qualified_name, self._path)
        if not found:
            module, _, name = qualified_name.rpartition(".")
            return self._imported(module, name)
        for cls in found[0].ancestry:
            if cls.outline.is_importable and cls.path == self._path:
                return cls.outline.name
            # A class of a test or a script must not turn up in the descriptions of what it calls.
            if cls.outline.is_importable and self._is_imported(cls.path):
                outermost, dot, rest = cls.outline.name.partition(".")
                return self._imported(self._program.modules[cls.path][0], outermost) + dot + rest
        return _UNDEFINED

    def _imported(self, module: str, name: str) -> str:
        """Return an alias for a name of a module. No name of the file can shadow it."""
        if not all(part.isidentifier() for part in module.split(".")):
            return _UNDEFINED
        alias = f"{PREFIX}{len(self._aliases)}"
        return self._aliases.setdefault((module, name), alias)


def _common_base(classes: list[ClassNode]) -> ClassNode | None:
    first = min(classes, key=lambda cls: cls.qualified_name)
    return next((one for one in first.ancestry if all(one in c.ancestry for c in classes)), None)
