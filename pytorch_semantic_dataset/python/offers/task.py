"""The task that lists the names which may follow a dot, where the list is known to be whole."""

import re
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import ClassVar

import orjson
from tree_sitter import Node

from ..analyzers.auto import AutoResolver
from ..analyzers.resolver import LONGEST_MEMBER_LIST, DefinitionLocation, Resolver
from ..project.layout import Layout
from ..resolve.definition_index import DefinitionIndex
from ..resolve.namespaces import Owner
from ..resolve.task import Reach
from ..syntax.parsed_file import Identifier, ParsedFile
from ..syntax.receivers import OWN_CLASS, used_on
from ..syntax.scopes import START
from ..syntax.type_names import is_informative, normalise_type, split_top_level
from .unfinished import CURSOR, finished
from .whole_lists import MemberList, names_set_in, unseen_package, whole_list

_RECEIVER = "__receiver__"
# What has one of these types is nearly always of a subclass, or has been given further attributes.
_OPEN_TYPES = {"object", "type", "BaseException", "Exception", "AST", "LogRecord", "BaseServer"}
_TARGET_LISTS = (
    "expression_list", "pattern_list", "tuple", "tuple_pattern", "list", "list_pattern",
    "list_splat_pattern",
)  # fmt: skip
_SETS_UP = re.compile(r"(?:async +)?def +(?:__new__|\w*(?:init|set_?up))", re.IGNORECASE)
_TYPED_SELF = re.compile(r"(?:async +)?def +\w+(?:\[.*\])?\(\s*(?:self|cls)\s*:")
_METACLASS = re.compile(r"[(,]\s*(?:type|[\w.]*Meta|EnumType)\s*[,)]")


@dataclass(frozen=True)
class OffersTask:
    """The task of listing the names that may follow the dot at the end of `text`. It needs `auto`.

    Its result is JSON: the sorted names, of which there are none if any name may follow, and the package
    for want of which that is so, or null.

    Attributes:
        path: The file, relative to the source.
        text: Its text up to the cursor.
        suffix: Its text after the cursor, or None if that is not known.
    """

    path: str
    text: str
    suffix: str | None = None
    reach: ClassVar[Reach] = Reach.CODE_AND_LISTINGS

    def __call__(
        self, layout: Layout, resolver: Resolver | None, definition_index: DefinitionIndex
    ) -> bytes:
        assert isinstance(resolver, AutoResolver)
        parsed, name = finished(self.text, self.suffix or "")
        found = MemberList()
        if name and name.parent and name.parent.type == "attribute":
            file = layout.root / self.path
            definition_index.open(file, parsed)
            place = _Dot(file, layout, parsed, name.parent, definition_index)
            found = place.members(resolver, sees_below=self.suffix is not None)
        unseen = found.unseen_package
        # A namespace package has no file of its own to be found.
        if unseen and any((root / unseen).is_dir() for root in layout.import_roots):
            unseen = None
        return orjson.dumps([sorted(found.names or ()), unseen])


class _Dot:
    """The `attribute` node of a cursor, in a file that the definition index has open."""

    def __init__(
        self, file: Path, layout: Layout, parsed: ParsedFile, node: Node, index: DefinitionIndex
    ) -> None:
        self._file, self._layout, self._parsed, self._node = file, layout, parsed, node
        self._index, self._namespaces = index, index.namespaces_as_open()
        self._receiver = node.children[0]
        self._code = parsed.source(self._receiver)
        self._module = DefinitionLocation.of_module(file, layout.module_name(file))
        self._around = parsed.lineage(node)
        self._classes_around = [one for one in self._around if one.type == "class_definition"]
        # A mixin's method may say whose `self` it takes.
        is_typed = self._code != "super()" and any(
            _TYPED_SELF.match(parsed.source(one))
            for one in self._around
            if one.type == "function_definition"
        )
        self._is_own = self._code in OWN_CLASS and bool(self._classes_around) and not is_typed

    def members(self, resolver: AutoResolver, *, sees_below: bool) -> MemberList:
        if self._may_get_a_new_member() or (self._is_own and self._is_in_a_class_to_mix_in()):
            return MemberList()
        subject, member = self._show(resolver)
        value = resolver.value_at(subject)
        # An empty tuple stands in for what a subclass or a caller will give.
        type_name = None if value.type == "tuple[()]" else normalise_type(value.type or "")
        owners = self._owners(type_name, value.origins)
        if not owners:
            return MemberList(unseen_package=self._unseen_package())
        names: set[str] = set()
        for owner in owners:
            if not sees_below and self._is_unfinished(owner):
                return MemberList()
            found = whole_list(self._namespaces, owner, is_inherited=self._code == "super()")
            if found.names is None:
                return found
            names |= found.names
        listed = value.members(member)
        is_cut = len(listed) >= LONGEST_MEMBER_LIST - 1
        if not listed or (is_cut and any(map(self._has_borrowed_names, owners))):
            return MemberList()
        names.update(listed, [CURSOR], self._imported_below(), names_set_in(self._parsed.text))
        # An object that is asked for what its class lacks is expected to be of another class.
        probed = self._probed()
        if not (probed <= names or self._is_own or type_name == "module"):
            return MemberList()
        names |= probed
        used = used_on(self._parsed, self._node, sees_below=True)
        # A class that uses what it lacks relies on its subclasses.
        if self._is_own and self._code != "super()" and not used <= names:
            return MemberList()
        return MemberList(frozenset((names | used) - {CURSOR}))

    def _may_get_a_new_member(self) -> bool:
        """Return whether the name is assigned to, or may be where an object gets its attributes."""
        function = self._innermost("function_definition")
        if re.search(rf"\bsetattr\(\s*{re.escape(self._code)},", function):
            return True
        steps = pairwise(self._around)
        target, outer = next(step for step in steps if step[1].type not in _TARGET_LISTS)
        if outer.type in ("assignment", "for_statement"):
            return target == outer.child_by_field_name("left")
        if outer.type == "expression_statement" and self._code in OWN_CLASS[:2]:
            return bool(_SETS_UP.match(function))
        return outer.type == "as_pattern_target"

    def _probed(self) -> set[str]:
        """Return the names that its function asks the receiver for, with `hasattr` or `getattr`."""
        probe = rf"""\b(?:has|get)attr\(\s*{re.escape(self._code)},\s*["'](\w+)"""
        return set(re.findall(probe, self._innermost("function_definition")))

    def _is_in_a_class_to_mix_in(self) -> bool:
        """Return whether the class around is a mixin or a metaclass, and so serves a class made later."""
        name, bases = (
            self._parsed.field(self._classes_around[0], one) or ""
            for one in ("name", "superclasses")
        )
        if self._code == "super()":
            return "Mixin" in name or bases.strip("()") in ("", "object")
        return "Mixin" in name or bool(_METACLASS.search(bases))

    def _show(self, resolver: AutoResolver) -> tuple[Identifier, Identifier]:
        """Show the analyzer the text, and return a name that has the receiver's value, and the cursor's."""
        parsed, receiver = self._parsed, self._receiver
        text, (line, column) = parsed.text, parsed.position(self._node.children[-1])
        if receiver.type in ("identifier", "attribute"):
            last = receiver.children[-1] if receiver.children else receiver
            name, position = parsed.source(last), parsed.position(last)
        else:
            first_line, first_column = parsed.position(receiver)
            start = parsed.line_starts[first_line - 1] + first_column
            opening = f"({_RECEIVER} := "
            text = f"{text[:start]}{opening}{self._code}){text[start + len(self._code) :]}"
            name, position = _RECEIVER, (first_line, first_column + 1)
            column += len(opening) * (line == first_line)
            column += line == parsed.end_position(receiver)[0]
        resolver.open(self._file, text)
        return (
            Identifier(name, 0, *position, "name", 0, None),
            Identifier(CURSOR, 1, line, column, "member", 0, None),
        )

    def _owners(self, type_name: str | None, origins: list[DefinitionLocation]) -> list[Owner]:
        """Return the classes or the module that the receiver is or is of, unless some are not known."""
        if self._is_own:
            return self._class_around()
        alternatives = set(split_top_level(type_name or "", "|")) - {"None"}
        if alternatives in ({"Self"}, {"Type[Self]"}):
            is_clear = len(self._classes_around) == 1 and not self._is_in_a_class_to_mix_in()
            return self._class_around() if is_clear else []
        is_function = any(one.startswith("(") for one in alternatives)
        if not is_informative(type_name) or is_function or alternatives & _OPEN_TYPES:
            return []
        if type_name == "module":
            # Of a value that may be any module, the origin is the class `ModuleType`.
            if any(origin.module == "types" and origin.line > 1 for origin in origins):
                return []
            # ty gives the range of a module's whole text.
            origins = [origin.at(START) for origin in origins]
        classes = {one.partition("[")[0] for one in alternatives}
        owners = [self._owner_at(origin) for origin in origins]
        if not (owners and all(owners)):
            # For an enum's member, ty gives the member. It gives nothing for what `isinstance` has narrowed.
            module = origins[0].at(START) if origins else self._module
            owners = [self._class_named(module, name) for name in classes]
        known = [one for one in owners if one and one.name != "NoneType"]
        return known if all(owners) and len(known) >= len(classes) else []

    def _class_around(self) -> list[Owner]:
        name = self._classes_around[0].children[1]
        found = self._namespaces.at(self._module.at(self._parsed.position(name)))
        return [found] if found else []

    def _class_named(self, module: DefinitionLocation, name: str) -> Owner | None:
        found = self._namespaces.named(module, name) if self._is_held(module) else None
        # The typing module's names, such as `Type` and `Callable`, are not those of the value's class.
        is_class = found and found.name and found.module != "typing"
        return found if is_class else self._namespaces.standard("builtins", name)

    def _is_held(self, location: DefinitionLocation) -> bool:
        file = location.file
        return file is not None and (file == self._file or self._layout.holds(file))

    def _owner_at(self, origin: DefinitionLocation) -> Owner | None:
        if origin.file is None:
            return None
        if self._is_held(origin):
            return self._namespaces.at(origin)
        target = None if origin.is_module else self._index.target(origin)
        name = target.definition.name_in_module if target else ""
        return self._namespaces.standard(origin.module, name) if name or origin.is_module else None

    def _has_borrowed_names(self, owner: Owner) -> bool:
        """Return whether only the analyzer knows some members, since they are not in the owner's code."""
        scope = self._namespaces.scope(owner)
        return bool(owner.name) or owner.is_standard or scope is None or "*" in scope.bindings

    def _is_unfinished(self, owner: Owner) -> bool:
        """Return whether the text after the cursor may give a class or module more members."""
        names = [self._parsed.position(one.children[1]) for one in self._classes_around]
        is_open = owner.location.is_module or owner.location.position in names
        return owner.location.file == self._file and is_open and self._code != "super()"

    def _imported_below(self) -> list[str]:
        """Return the receiver's submodules that the file imports. A compiled one has no file here."""
        return re.findall(rf"(?:import|from) +{re.escape(self._code)}\.(\w+)", self._parsed.text)

    def _innermost(self, kind: str) -> str:
        """Return the code of the nearest node of a kind around the cursor, or else the whole text."""
        node = next((one for one in self._around if one.type == kind), self._parsed.root)
        return self._parsed.source(node)

    def _unseen_package(self) -> str | None:
        """Return the missing package that the receiver's first name is from, or is given a value from."""
        parsed, module = self._parsed, self._namespaces.at(self._module)
        position, first = parsed.position(self._receiver), re.findall(r"\w*", self._code)[0]
        own = [one for one in parsed.scopes.lookup(first, position) if not one.imported][-1:]
        values = (parsed.scopes.syntax(one).binder for one in own)
        code = " ".join([first, *(parsed.source(one).partition("\n")[0] for one in values)])
        return module and unseen_package(self._namespaces, module, code, position)
