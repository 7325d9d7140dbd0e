"""Take an import statement apart into the names that it makes usable."""

from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from .tree import Position, SyntaxTree


class ImportTarget(NamedTuple):
    """What a name in an import stands for: a module, perhaps with leading dots, or one of its names."""

    module: str
    name: str | None = None


class ImportedName(NamedTuple):
    """One item of an import statement.

    Attributes:
        name: How the code can now write it: `np`, `os.path`, `Engine`, or `*` for a star.
        path: What is imported, as one dotted name with any leading dots: `numpy`, `..core.Engine`.
        target: What the name that it binds stands for. `import os.path` binds `os`.
        last_part: Where the last identifier of `path` stands, if it has one.
    """

    name: str
    path: str
    target: ImportTarget
    last_part: Position | None


def imported_names(file: SyntaxTree, statement: Node) -> Iterator[tuple[ImportedName, Node]]:
    """Yield the items of an import statement, each with the name or the star that it binds."""
    origin = statement.child_by_field_name("module_name")
    module = "__future__" if statement.type == "future_import_statement" else ""
    module = _compact(file, origin) if origin else module
    prefix = module if not module or module.endswith(".") else f"{module}."
    for star in statement.named_children:
        if origin and star.type == "wildcard_import":
            last_part = _last_identifier(file, origin)
            yield ImportedName("*", f"{prefix}*", ImportTarget(module), last_part), star
    for item in statement.children_by_field_name("name"):
        dotted, alias = item.child_by_field_name("name") or item, item.child_by_field_name("alias")
        bound, path = alias or item.children[0], _compact(file, dotted)
        own_module = path if alias else file.source(bound)
        target = ImportTarget(module, path) if module else ImportTarget(own_module)
        name = file.source(alias) if alias else path
        yield ImportedName(name, prefix + path, target, _last_identifier(file, dotted)), bound


def imported_by(file: SyntaxTree, name: Node, statement: Node) -> ImportTarget:
    """Return what any identifier in an import statement stands for, also one that it does not bind."""
    module = statement.child_by_field_name("module_name")
    if module and name.start_byte < module.end_byte:
        return ImportTarget(file.between(module.start_byte, name.end_byte))
    item = name.parent or name
    if item.type == "aliased_import":
        imported = file.field(item, "name") or ""
    else:
        imported = file.between(item.start_byte, name.end_byte)
    if statement.type == "import_statement":
        return ImportTarget(imported)
    return ImportTarget(file.source(module) if module else "__future__", imported)


def _compact(file: SyntaxTree, node: Node) -> str:
    """Return a dotted name without the spaces and line continuations that Python allows in it."""
    return "".join(file.source(node).replace("\\", " ").split())


def _last_identifier(file: SyntaxTree, node: Node) -> Position | None:
    while node.named_child_count:
        node = node.named_children[-1]
    return file.position(node) if node.type == "identifier" else None
