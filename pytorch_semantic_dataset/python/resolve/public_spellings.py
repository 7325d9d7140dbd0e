"""Write a declared type with public names: `int` for `_int`, and `T` for the type variable `_T`.

Only the defining file is read, and the files of the source and its dependencies that its imports
lead to. A file of the standard library is never left, since ty unpacks its stubs only on demand.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ..analyzers.resolver import DefinitionLocation
from ..syntax.aliases import assigned_value
from ..syntax.annotations import is_type_expression, names_in, replace_in_signature, replace_in_type
from ..syntax.definitions import Definition
from ..syntax.parsed_file import ParsedFile
from ..syntax.scopes import Binding
from .name_trails import Namespace, NameTrails

# An alias of a longer type keeps its name, or it would crowd the rest out of a description.
_MAX_LENGTH = 60
_MAX_NESTED_ALIASES = 4
_MAX_IMPORTS = 8
_MAY_BE_PRIVATE = re.compile(r"(?<![\w*])_\w+\b(?![:=])|\bbuiltins\.")
_TYPE_VARIABLE = re.compile(r"(?:\w+\.)*_?(?:TypeVar|ParamSpec|TypeVarTuple)\(")


class _Place(NamedTuple):
    """Where a type is written.

    Attributes:
        owners: The class around it, if there is one, and its module.
        line: If it is in the open file, the line above which bindings count.
    """

    owners: tuple[DefinitionLocation, ...]
    line: int


class _Origin(NamedTuple):
    """Where the imports of a name end: at a public name, or at the value that is assigned to it."""

    name: str
    value: str | None
    place: _Place

    @property
    def is_type_variable(self) -> bool:
        return bool(self.value and _TYPE_VARIABLE.match(self.value))


def may_have_private_names(definition: Definition) -> bool:
    """Return whether a definition's declared type could need rewriting. This is quick."""
    declared = definition.declared_type or ""
    has_hint = "_" in declared or "builtins" in declared
    return has_hint and definition.kind != "class" and bool(_MAY_BE_PRIVATE.search(declared))


@dataclass
class PublicSpellings:
    """Rewrites declared types while one file is open.

    In that file a name means only what is bound above its use, and no import leads back there. So
    the causal stream learns nothing of the text below a cursor.
    """

    open_file: Path | None
    trails: NameTrails
    parsed: Callable[[Path], ParsedFile]
    namespace_of: Callable[[DefinitionLocation], Namespace | None]
    # Whether a file is the source's or a dependency's.
    holds: Callable[[Path], bool]

    def declared_type(self, location: DefinitionLocation, definition: Definition) -> str:
        """Return a definition's declared type. Private classes and long aliases keep their names."""
        declared = definition.declared_type or ""
        place, words = self._place(location), set(re.findall(r"\w+", declared))
        is_signature = definition.kind in ("function", "method")
        replace = replace_in_signature if is_signature else replace_in_type
        return replace(
            declared, lambda name, arguments: self._spell(place, name, arguments, words, ())
        )

    def _spell(
        self,
        place: _Place,
        name: str,
        arguments: list[str],
        words: set[str],
        within: tuple[_Origin, ...],
    ) -> str | None:
        """Return the public spelling of `name[arguments]`, or None if it should stay.

        `words` are those of the whole declared type, and `within` the aliases being written out.
        """
        if not _MAY_BE_PRIVATE.search(name):
            return None
        origin, rest = self._origin_of_dotted(place, name)
        if origin is None:
            public = name
        elif origin.value is None:
            public = origin.name + rest
        # An alias that mentions itself is written out once.
        elif origin.is_type_variable or origin in within:
            public = origin.name.lstrip("_")
            is_taken = origin.is_type_variable and public in words
            public = name if is_taken else public + rest
        else:
            return None if rest else self._written_out(origin, arguments, words, within)
        public = public.removeprefix("builtins.")
        return None if public == name else _subscripted(public, arguments)

    def _written_out(
        self, alias: _Origin, arguments: list[str], words: set[str], within: tuple[_Origin, ...]
    ) -> str | None:
        """Return the type that an alias stands for, if it is short."""
        value = alias.value or ""
        is_too_much = len(within) == _MAX_NESTED_ALIASES or len(value) > 2 * _MAX_LENGTH
        if is_too_much or not is_type_expression(value):
            return None
        within = (*within, alias)
        names = names_in(value)
        # After `_List = list`, the arguments belong to `list`.
        if names == (value,):
            public = self._spell(alias.place, value, arguments, words, within)
            is_private = value.rpartition(".")[2].startswith("_")
            return public or (None if is_private else _subscripted(value, arguments))
        variables = [
            name
            for name in names
            if (origin := self._origin(alias.place, name)) and origin.is_type_variable
        ]
        if arguments and len(arguments) != len(variables):
            return None
        # Without arguments, a generic alias leaves its variables open.
        given = dict(zip(variables, arguments or ["Any"] * len(variables), strict=True))

        def spell(name: str, inner: list[str]) -> str | None:
            return given.get(name) or self._spell(alias.place, name, inner, words, within)

        public = replace_in_type(value, spell)
        return public if len(public) <= _MAX_LENGTH else None

    # Looking names up.

    def _origin_of_dotted(self, place: _Place, name: str) -> tuple[_Origin | None, str]:
        """Return the origin of the private end or start of `a.b.c`, and what follows that part."""
        qualifier, _, last = name.rpartition(".")
        module = place.owners[-1]
        if qualifier and last.startswith("_") and module.file and self.holds(module.file):
            owner = self.trails.dotted(module, qualifier, self._limit(place))
            return (self._origin(_Place((owner,), 0), last) if owner else None), ""
        first, dot, rest = name.partition(".")
        return (self._origin(place, first) if first.startswith("_") else None), dot + rest

    def _origin(self, place: _Place, name: str) -> _Origin | None:
        """Follow a name's imports. Return None for a class, and for a name that cannot be found."""
        for _ in range(_MAX_IMPORTS):
            owner, binding = self._binding(place, name)
            if binding is None or owner.file is None:
                return None
            if binding.imported is None:
                value = assigned_value(self.parsed(owner.file), binding.position)
                owners = place.owners[place.owners.index(owner) :]
                # An alias may mention itself.
                place = _Place(owners, binding.line + 1)
                return _Origin(name, value, place) if value else None
            imported = binding.imported.target
            original = imported.name or imported.module
            if name.startswith("_") and not _MAY_BE_PRIVATE.search(original):
                return _Origin(original, None, place)
            if imported.name is None or not self.holds(owner.file):
                return None
            module = self.trails.module(owner.file, imported.module)
            if module is None:
                return None
            place, name = _Place((module,), 0), original
        return None

    def _binding(self, place: _Place, name: str) -> tuple[DefinitionLocation, Binding | None]:
        for owner in place.owners:
            namespace = self.namespace_of(owner)
            binding = namespace.binding(name, self._limit(place)) if namespace else None
            if binding:
                return owner, binding
        return place.owners[-1], None

    def _limit(self, place: _Place) -> int | None:
        """Return the line above which a binding must be, to count at a place, if there is one."""
        return place.line if place.owners[-1].file == self.open_file else None

    def _place(self, location: DefinitionLocation) -> _Place:
        module = location._replace(line=0, column=0)
        if location.file:
            table = self.parsed(location.file).scopes_around(location.position)
            around = table.scope_at(location.position).enclosing_class
            if around and around.owner:
                line, column = around.owner.position
                return _Place((module._replace(line=line, column=column), module), location.line)
        return _Place((module,), location.line)


def _subscripted(name: str, arguments: list[str]) -> str:
    return f"{name}[{', '.join(arguments)}]" if arguments else name
