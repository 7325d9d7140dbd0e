"""Scopes, and the bindings of names in them."""

from bisect import bisect_right
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from .expressions import Expression

# A position after all others.
END = 2**62


class Lead(NamedTuple):
    """Where an import leads. The fields are columns of the `imports` table."""

    name: str
    imported: str
    kind: str | None
    definition: str | None
    module: str | None
    defined_in: str | None
    defined_line: int | None


IMPORT_COLUMNS = Lead._fields


@dataclass(eq=False, slots=True)
class Scope:
    """The body of a module, class or function. Positions count bytes.

    Attributes:
        kind: "module", "class" or "function".
        path: Its file, or None if it was read from a prompt.
        outer: The scope around it.
        owner: The binding of its class or function.
        names: The names of the classes and functions that it lies in, outermost first.
        start: Where it begins.
        end: Where it ends.
        bindings: The bindings of each name, in the order of the text.
        attributes: For a class, the bindings of `self.name` in its methods.
        inner: The scopes directly inside it, in the order of the text.
        returned: For a function, what its `return` statements give, as bindings without a name.
    """

    kind: str
    path: str | None
    outer: "Scope | None" = None
    owner: "Binding | None" = None
    names: tuple[str, ...] = ()
    start: int = 0
    end: int = END
    bindings: dict[str, list["Binding"]] = field(default_factory=dict)
    attributes: dict[str, list["Binding"]] = field(default_factory=dict)
    inner: list["Scope"] = field(default_factory=list)
    returned: list["Binding"] = field(default_factory=list)

    def innermost(self, position: int) -> "Scope":
        """Return the smallest scope that holds a position."""
        scope = self
        while begun := bisect_right(scope.inner, position, key=attrgetter("start")):
            if position >= scope.inner[begun - 1].end:
                break
            scope = scope.inner[begun - 1]
        return scope

    def enclosing_class(self) -> "Scope | None":
        """Return the body of the innermost class that this scope is or lies in."""
        scope: Scope | None = self
        while scope and scope.kind != "class":
            scope = scope.outer
        return scope


@dataclass(eq=False, slots=True)
class Binding:
    """One statement's binding of a name. Positions count bytes.

    Attributes:
        name: The name.
        kind: "class", "function", "method", "property", "variable" or "import".
        scope: The scope in which its code stands.
        start: The position from which it holds. All that is kept of it is written before that,
            except for the docstring and the body that follow a header.
        end: The position up to which it holds.
        holder: The module or class that it is a member of, or None for a local name.
        line: The line of its name.
        annotation: Its declared type, or a function's return type.
        value: What it is bound to.
        bases: The bases of a class.
        body: The scope of a class or function.
        lead: Where an import leads.
        code: For a member, its header or its assignment, on one line.
        decorators: Those of its decorators that change how it is used.
        docstring: Its whole docstring.
        is_variant: Whether it is an overload, a setter or a deleter.
    """

    name: str
    kind: str
    scope: Scope
    start: int
    end: int = END
    holder: Scope | None = None
    line: int = 0
    annotation: Expression = None
    value: Expression = None
    bases: tuple[Expression, ...] = ()
    body: Scope | None = None
    lead: Lead | None = None
    code: str = ""
    decorators: tuple[str, ...] = ()
    docstring: str | None = None
    is_variant: bool = False
