"""Take an import statement apart into the names that it makes usable."""

from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

from .parsed_file import ParsedFile


class ImportedName(NamedTuple):
    """One item of an import statement.

    Attributes:
        name: How the code can now write it: `np`, `os.path`, `Engine`, or `*` for a star.
        path: What is imported, as one dotted name with any leading dots: `numpy`, `..core.Engine`.
        node: Where `name` stands.
        last_part: The last identifier of `path`, if it has one.
    """

    name: str
    path: str
    node: Node
    last_part: Node | None


def imported_names(file: ParsedFile, statement: Node) -> Iterator[ImportedName]:
    """Yield the items of an `import` or `from ... import` statement."""
    module = statement.child_by_field_name("module_name")
    prefix = "__future__." if statement.type == "future_import_statement" else ""
    if module:
        prefix = _compact(file, module)
        prefix += "" if prefix.endswith(".") else "."
        for star in statement.named_children:
            if star.type == "wildcard_import":
                yield ImportedName("*", f"{prefix}*", star, _last_identifier(module))
    for item in statement.children_by_field_name("name"):
        dotted = item.child_by_field_name("name") or item
        name = item.child_by_field_name("alias") or dotted
        path = prefix + _compact(file, dotted)
        yield ImportedName(_compact(file, name), path, name, _last_identifier(dotted))


def _compact(file: ParsedFile, node: Node) -> str:
    """Return a dotted name without the spaces and line continuations that Python allows in it."""
    return "".join(file.source(node).replace("\\", " ").split())


def _last_identifier(node: Node) -> Node | None:
    while node.named_child_count:
        node = node.named_children[-1]
    return node if node.type == "identifier" else None
