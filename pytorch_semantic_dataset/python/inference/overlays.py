"""Lay a framework's partial stubs over the real modules, as patches.

An *overlay* is Python code for one module. Each member of its classes takes the place of that member
in the module's class of the same name, and each of its other statements is added to the module, in
place of whatever had that name. So an overlay says only what the module's own types leave out, and
fits every release that still has those names. Definitions stay where the real module has them. An
import takes the place of any other that binds its name.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from textwrap import dedent

from tree_sitter import Node

from ..analyzers.hints import PREFIX, START, Hints, Patch
from ..project.layout import Layout, read_copy
from ..project.python_files import module_files
from ..syntax.imported_names import imported_names
from ..syntax.parsed_file import ParsedFile
from ..syntax.scopes import Binding, Scope
from ..syntax.tree import IMPORTS, Position, parts_of, undecorated


def overlay_hints(layout: Layout, overlays: Mapping[str, str]) -> Hints:
    """Return the patches for each overlaid module that the source or one of its libraries has."""
    hints = Hints()
    for module, overlay in overlays.items():
        for root, file in find_module(layout, module):
            patches = sorted(_patches(ParsedFile(read_copy(file)), ParsedFile(overlay)), key=_at)
            if path := layout.relative_path(file):
                hints.patches[path] = patches
            else:
                hints.library_patches[file.relative_to(root).as_posix()] = patches
    return hints


def find_module(layout: Layout, module: str) -> list[tuple[Path, Path]]:
    """Return each file of a module, after the import root that has it."""
    parts = module.split(".")
    return [
        (root, file) for root in layout.search_path for file in module_files(root.joinpath(*parts))
    ]


def _at(patch: Patch) -> Position:
    return patch.position


def _patches(module: ParsedFile, overlay: ParsedFile) -> Iterator[Patch]:
    added = []
    for statement in parts_of(overlay.root):
        name = _name_of(overlay, statement)
        own = module.scopes.root.bindings.get(name, [])
        classes = [binding for binding in own if binding.kind == "class"]
        if statement.type in IMPORTS:
            yield Patch(START, f"{overlay.source(statement)}\n")
            for _, bound in imported_names(overlay, statement):
                for old in module.scopes.root.bindings.get(overlay.source(bound), ()):
                    if old.imported and old.imported.path != overlay.source(bound):
                        yield Patch(old.position, f"{PREFIX}old_")
        elif classes and statement.type == "class_definition":
            for cls in classes:
                yield from _class_patches(module, cls, overlay, statement)
        else:
            added.append(statement)
    end = len(module.lines), len(module.lines[-1])
    yield Patch(end, "\n")
    yield from _replacements(module.scopes.root, overlay, added, end, indent="")


def _class_patches(
    module: ParsedFile, cls: Binding, overlay: ParsedFile, statement: Node
) -> Iterator[Patch]:
    definition = module.scopes.syntax(cls).binder
    type_parameters = overlay.field(statement, "type_parameters")
    if type_parameters and not definition.child_by_field_name("type_parameters"):
        yield Patch((cls.line, cls.position[1] + len(cls.name)), type_parameters)
    # `Base[T]` gives its arguments to the real class's `Base`.
    for base in parts_of(definition.child_by_field_name("superclasses")):
        for given in map(overlay.source, parts_of(statement.child_by_field_name("superclasses"))):
            if given.startswith(f"{module.source(base)}["):
                yield Patch(module.end_position(base), given[given.index("[") :])
    line, column = module.position(parts_of(definition.child_by_field_name("body"))[0])
    indent = module.lines[line - 1][:column]
    # A body on the line of its `class` has no room for more.
    if indent.isspace():
        members = parts_of(statement.child_by_field_name("body"))
        body = module.scopes.scope_at(cls.start)
        yield from _replacements(body, overlay, members, (line, column), indent)


def _replacements(
    scope: Scope[Binding], overlay: ParsedFile, statements: list[Node], at: Position, indent: str
) -> Iterator[Patch]:
    """Yield the patches that put statements into a scope, and rename what had their names there."""
    by_name = defaultdict(list)
    for statement in statements:
        by_name[_name_of(overlay, statement)].append(statement)
    for name, variants in by_name.items():
        replaced = [one.position for one in scope.bindings.get(name, ()) if not one.imported]
        code = "\n".join(
            dedent(" " * one.start_point.column + overlay.source(one)) for one in variants
        )
        text = f"{code}\n".replace("\n", f"\n{indent}")
        yield Patch(at, text, stands_for=replaced[0] if replaced else None)
        yield from (Patch(position, f"{PREFIX}old_") for position in replaced)


def _name_of(overlay: ParsedFile, statement: Node) -> str:
    """Return the name that a definition or an assignment binds."""
    defined = overlay.field(undecorated(statement), "name")
    return defined or overlay.field(statement.children[0], "left") or ""
