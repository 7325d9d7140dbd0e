"""Read the definitions that an analyzer points to, and choose the one that an identifier means.

An analyzer may name several locations for an identifier, in any order, and each analyzer has its
quirks. The rules here choose the same one whichever analyzer is used. They also follow
`package.module.name`, imports and aliases through the files, where analyzers often stop short.
"""

import re
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from ..analyzers.resolver import DefinitionLocation
from ..analyzers.typeshed import CACHED_STANDARD_FILES, parse_stub, parsed_stub
from ..project.decode import UndecodableError, decode_source
from ..project.layout import Layout, read_copy
from ..syntax.definitions import (
    SELF_TYPED_KINDS,
    Definition,
    definition_at,
    module_definition,
    overload_positions,
)
from ..syntax.imported_names import ImportTarget
from ..syntax.parsed_file import Identifier, ParsedFile
from ..syntax.scopes import START
from ..syntax.tree import Position
from .name_trails import Namespace, NameTrails, read_namespace
from .namespaces import Namespaces
from .public_spellings import PublicSpellings, may_have_private_names

# A syntax tree takes some thirty times the memory of its text.
_CACHED_FILES = 160
_CACHED_LOOKUPS = 2**16
_CACHED_NAMESPACES = 1024
# A longer chain of aliases is not followed, and so neither is a circle.
_MAX_ALIASES = 8
_DEFINED = ("class", "function")
# A docstring that only points to another, as in "See torch.numel".
_POINTER = re.compile(
    r"(?:See|Refer to|Please see):? (?!(?:if|how|that|wh\w+) )(?:also:? )?(?P<name>\w+(?:\.\w+)*)?"
)
# Analyzers point from a name to the method that runs when it is called, or looked up.
_RUN_UNSEEN = ("__call__", "__getattr__", "__getattribute__", "__init__", "__new__", "forward")


class Target(NamedTuple):
    """A definition that an identifier may refer to.

    Attributes:
        location: Where it is.
        definition: What the syntax says there.
        path: Its file, relative to the source. None if it is outside the source.
    """

    location: DefinitionLocation
    definition: Definition
    path: str | None


@dataclass(eq=False, slots=True)
class Answer:
    """What was found for an identifier. Those that repeat it share the one object.

    Attributes:
        target: Its definition, if one fits.
        raw_type: Its type as the analyzer wrote it, if the analyzer was asked and gave one.
        has_failed: Whether the analyzer raised an error.
    """

    target: Target | None = None
    raw_type: str | None = None
    has_failed: bool = False


class _Rank(NamedTuple):
    """How poor a candidate is. The least rank wins, so each field only breaks the ties above it."""

    # A `global` or `nonlocal` statement defines nothing.
    only_declares: bool
    # At the top of a module, a binding in an `except` is a stand-in for a failed import. So is
    # one after `if TYPE_CHECKING: ... else:`, for an import that is not made at run time.
    is_fallback: bool
    is_for_other_python: bool
    # The base in `class Dataset(Dataset)` is an earlier one.
    is_still_being_defined: bool
    ends_at_import: bool
    has_other_name: bool
    is_overload: bool
    is_stub: bool
    # The negated position of a binding that reaches the identifier, so that the latest comes
    # first. (0, 0) for any other candidate.
    recency: Position
    # `os.path` has two candidates, and answers are for Linux.
    is_for_windows: bool
    # Failing all else, the first declaration wins. That is what a member means.
    module: str
    position: Position


class DefinitionIndex:
    """The definitions of a source, its dependencies and the standard library, read on demand.

    One file at a time is *open*: it is the one that is being analysed, and is read from a given
    parse. All others are read from the disk, and what is learnt of them is kept between files.

    Attributes:
        namespaces: The classes and modules, for the analysis of saved texts.
    """

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._open_file: Path | None = None
        self._open_parse: ParsedFile | None = None
        self._shown_targets: dict[DefinitionLocation, Target] = {}
        # Each with the files whose names were looked in to write it.
        self._saved_public_types: dict[DefinitionLocation, tuple[str, set[Path | None]]] = {}
        self._files_looked_in: set[Path | None] = set()
        # These are made here, so that each index has caches of its own.
        self._open_target = cache(self._read_target)
        self._open_namespace = cache(self._read_namespace)
        self._saved_parse = lru_cache(_CACHED_FILES)(partial(_parse_file, layout))
        self._saved_target = lru_cache(_CACHED_LOOKUPS)(self._read_target)
        self._saved_overloads = lru_cache(_CACHED_LOOKUPS)(self._read_overloads)
        self._saved_namespace = lru_cache(_CACHED_NAMESPACES)(self._read_namespace)
        self._relative_path = lru_cache(_CACHED_LOOKUPS)(layout.relative_path)
        self._holds = lru_cache(_CACHED_LOOKUPS)(layout.holds)
        self._trails = NameTrails(layout, self._namespace)
        self.namespaces = Namespaces(layout, self.parsed, self._namespace)

    def open(self, file: Path, parsed: ParsedFile) -> None:
        """Make this the open file. Its parse may differ from what is on the disk."""
        self._open_file, self._open_parse = file, parsed
        self._open_target.cache_clear()
        self._open_namespace.cache_clear()
        self._shown_targets = {}

    def namespaces_as_open(self) -> Namespaces:
        """Return the classes and modules as the open file has them now. They serve until the next `open`."""
        return Namespaces(self._layout, self.parsed, self._namespace)

    def parsed(self, file: Path) -> ParsedFile:
        """Return the given parse of the open file, or the parse of any other as it is saved."""
        if self._open_parse and file == self._open_file:
            return self._open_parse
        return self._saved_parse(file)

    def target(self, location: DefinitionLocation) -> Target | None:
        """Return the definition at a location, or None if the syntax there holds none."""
        read = self._open_target if self._is_open(location) else self._saved_target
        return read(location)

    def choose(
        self,
        identifier: Identifier,
        candidates: list[DefinitionLocation],
        receiver: Target | None = None,
    ) -> Target | None:
        """Return the definition that an identifier of the open file means, or None if none fits.

        It is given `as_shown`.

        Args:
            identifier: The identifier.
            candidates: The locations that the analyzer or the syntax gave for it, in any order.
            receiver: The definition of the name before its dot, if it follows one.
        """
        target = self._meant(identifier, candidates, receiver)
        return self.as_shown(target) if target else None

    def as_shown(self, target: Target) -> Target:
        """Return a definition with public names in its declared type, and with its best docstring."""
        if target.location not in self._shown_targets:
            definition = target.definition
            if may_have_private_names(definition):
                definition = replace(definition, declared_type=self._public_type(target))
            if (docstring := self._docstring(target)) != definition.docstring:
                definition = replace(definition, docstring=docstring)
            self._shown_targets[target.location] = target._replace(definition=definition)
        return self._shown_targets[target.location]

    def overloads(self, function: Target, above: int | None = None) -> list[Target]:
        """Return a function's overloads in order. In the open file, they may be those `above` a line."""
        location = function.location
        if not function.definition.is_overloaded:
            return []
        is_open = self._is_open(location)
        found = (self._read_overloads if is_open else self._saved_overloads)(location)
        limit = above if is_open else None
        return [self.as_shown(one) for one in found if limit is None or one.location.line < limit]

    def named_in_module(
        self, place: DefinitionLocation, dotted_name: str, line: int | None = None
    ) -> DefinitionLocation | None:
        """Return what a name like `a.b` means on a line of a place's module, or at its end.

        The standard library is left out.
        """
        return (
            self._trails.dotted(place.at(START), dotted_name, line) if self.holds(place) else None
        )

    def holds(self, location: DefinitionLocation) -> bool:
        """Return whether a location is in the source or in one of its dependencies."""
        return location.file is not None and self._holds(location.file)

    def _meant(
        self, identifier: Identifier, candidates: list[DefinitionLocation], receiver: Target | None
    ) -> Target | None:
        best = self._best_candidate(identifier, candidates)
        if identifier.role == "binding":
            return best
        member = self._member(receiver, identifier.name, best) if receiver else None
        if member is None and best and self._open_file and _is_submodule_of(identifier, best):
            package = self._trails.module(self._open_file, identifier.name)
            return self.target(package or DefinitionLocation.of_module(None, identifier.name))
        chosen = member or best
        return self._followed(identifier, chosen) if chosen else None

    def _public_type(self, target: Target) -> str:
        """Return a declared type with public names. It is kept unless the open file had a say."""
        location = target.location
        if location in self._saved_public_types:
            public_type, files = self._saved_public_types[location]
            if self._open_file not in files:
                return public_type
        files = self._files_looked_in = {location.file}
        spellings = PublicSpellings(
            self._open_file, self._trails, self.parsed, self._namespace, self._holds
        )
        public_type = spellings.declared_type(location, target.definition)
        if self._open_file not in files:
            self._saved_public_types[location] = public_type, files.copy()
        return public_type

    def _docstring(self, target: Target) -> str | None:
        """Return a docstring that says what a definition is. A library may keep that elsewhere."""
        location, own = target.location, target.definition.docstring
        pointer = _POINTER.match(own or "")
        if own and not pointer:
            return own
        if target.path is not None or location.file is None or not self.holds(location):
            return None
        if pointer:
            package, _, rest = (pointer["name"] or "").partition(".")
            is_own_package = rest and package == location.module.partition(".")[0]
            module = self._trails.module(location.file, package) if is_own_package else None
            found = self._trails.dotted(module, rest, None) if module else None
        else:
            found = self._in_source_beside(target) if _is_stub(location) else None
        other = self.target(found) if found else None
        docstring = other.definition.docstring if other and other.path is None else None
        return None if _POINTER.match(docstring or "") else docstring

    def _in_source_beside(self, stubbed: Target) -> DefinitionLocation | None:
        """Return where the module beside a stub defines the same module, class or function."""
        location, definition = stubbed.location, stubbed.definition
        assert location.file
        source = location.file.with_suffix(".py")
        if definition.kind not in (*SELF_TYPED_KINDS, "property") or not source.is_file():
            return None
        module = DefinitionLocation.of_module(source, location.module)
        if location.is_module:
            return module
        around = self.parsed(location.file).scopes_around(location.position)
        names = *around.scope_at(location.position).names, definition.name
        return self._trails.dotted(module, ".".join(names), None)

    # Choosing among the candidates.

    def _best_candidate(
        self, identifier: Identifier, candidates: list[DefinitionLocation]
    ) -> Target | None:
        """Return the best candidate, by rules that do not depend on the order in which they came."""
        targets = [target for target in map(self.target, candidates) if target]
        if identifier.role != "binding":
            targets = [self._first_variant(target) for target in targets]
        targets = [target for target in targets if self._is_plausible(identifier, target)]
        if not targets:
            return self._unresolved_import(identifier)
        if len(targets) == 1:
            return targets[0]
        return min(targets, key=partial(self._rank, identifier))

    def _first_variant(self, target: Target) -> Target:
        """Return a setter's getter, and the first of a function's overloads.

        One answer serves all uses of a name, so it must not be the overload of one call.
        """
        definition = target.definition
        if definition.first_variant is None:
            return target
        return self.target(target.location.at(definition.first_variant)) or target

    def _is_plausible(self, identifier: Identifier, target: Target) -> bool:
        """Return whether an identifier can mean this candidate at all."""
        definition = target.definition
        # pyrefly points from a keyword that goes into `**options` to whatever is called.
        if identifier.role == "keyword":
            return _may_take_keyword(definition, identifier.name)
        if definition.name != identifier.name:
            return definition.kind != "method" or definition.name not in _RUN_UNSEEN
        # In `input = input()`, the second name does not mean the first. Only in a function would
        # the assignment make both local.
        is_assigned = (
            definition.kind in ("variable", "attribute") and definition.scope != "function"
        )
        return not (is_assigned and self._is_inside_its_binding(identifier, target))

    def _is_inside_its_binding(self, identifier: Identifier, target: Target) -> bool:
        """Return whether a plain name stands in a candidate's own assignment or header."""
        return (
            identifier.role == "name"
            and self._is_open(target.location)
            and target.location.position < identifier.position < target.definition.bound_from
        )

    def _unresolved_import(self, identifier: Identifier) -> Target | None:
        """Return the import statement that an identifier stands in, which still names a module."""
        if identifier.role != "dotted" or self._open_file is None:
            return None
        own = DefinitionLocation(self._open_file, identifier.line, identifier.column, module="")
        target = self.target(own)
        return target if target and target.definition.imported_from else None

    def _rank(self, identifier: Identifier, target: Target) -> _Rank:
        location, definition = target.location, target.definition
        reaches = self._binding_reaches(identifier, target)
        return _Rank(
            only_declares=definition.text.startswith(("global ", "nonlocal ")),
            is_fallback=(definition.is_in_except and definition.scope == "module")
            or self._is_run_time_stand_in(identifier, target),
            # In the open file, the use may be in that very branch.
            is_for_other_python=definition.is_for_other_python and not self._is_open(location),
            is_still_being_defined=definition.kind in _DEFINED
            and self._is_inside_its_binding(identifier, target),
            ends_at_import=definition.imported_from is not None,
            has_other_name=definition.name != identifier.name,
            is_overload=definition.is_overload,
            is_stub=target.path is not None and target.path.endswith(".pyi"),
            recency=(-location.line, -location.column) if reaches else (0, 0),
            is_for_windows=location.module == "ntpath",
            module=location.module,
            position=location.position,
        )

    def _is_run_time_stand_in(self, identifier: Identifier, target: Target) -> bool:
        """Return whether a candidate is in a branch that type checkers skip, and the use is not."""
        branch = target.definition.run_time_branch
        if branch is None:
            return False
        return not (self._is_open(target.location) and identifier.line in branch)

    def _binding_reaches(self, identifier: Identifier, target: Target) -> bool:
        """Return whether a candidate is bound above a plain name, and not in another `if` branch."""
        definition = target.definition
        return (
            identifier.role == "name"
            and self._is_open(target.location)
            and definition.bound_from <= identifier.position
            and not any(identifier.line in lines for lines in definition.other_branches)
        )

    # Following `package.module.name`, imports and aliases.

    def _member(self, receiver: Target, name: str, best: Target | None) -> Target | None:
        """Return what the files say that `receiver.name` is, or None if `best` should stand.

        Analyzers know a submodule only if the file at hand imports it, and answer with the import
        statement or with its last part. At run time any earlier import will do, and code relies on
        that.
        """
        owner = receiver.location
        # An import that leads nowhere has the kind "module" too, but lies in the importing file.
        has_namespace = owner.is_module or receiver.definition.kind == "class"
        if not has_namespace or not self.holds(owner):
            return None
        if best is None or best.definition.kind == "module" or best.definition.imported_from:
            submodule = self._trails.submodule(owner, name)
            if submodule:
                return self.target(submodule)
            return None if best else self._elsewhere(self._trails.member(owner, name))
        # A stub may take a name from a compiled module where the source defines it itself.
        if owner.is_module and _is_stub(best.location):
            source = self._elsewhere(self._trails.member(owner, name))
            if source and source.definition.kind in _DEFINED and not _is_stub(source.location):
                return source
        return None

    def _followed(self, identifier: Identifier, target: Target) -> Target:
        """Return the module, class or function that an import or an alias stands for.

        An alias of anything else is a variable in its own right, and is returned as it is.
        """
        # The stub makes a variable of this module.
        if (target.location.module, identifier.name) == ("os", "path") and not self.holds(
            target.location
        ):
            paths = DefinitionLocation.of_module(None, "posixpath")
            return Target(paths, module_definition(paths.module, parsed_stub(paths.module)), None)
        imported, file = _import_meant(identifier, target.definition), target.location.file
        if imported and file and self._holds(file):
            target = self._elsewhere(self._trails.imported(file, imported)) or target
        if target.definition.alias_of is None:
            return target
        original: Target | None = target
        for _ in range(_MAX_ALIASES):
            if original is None or original.definition.alias_of is None:
                break
            original = self._aliased(original, original.definition.alias_of)
        # In a class, `handler = Handler` is a setting that a subclass may change.
        kinds = ("method", "property") if target.definition.scope == "class" else SELF_TYPED_KINDS
        if original is None or original.definition.kind not in kinds:
            return target
        return self._first_variant(original)

    def _aliased(self, alias: Target, dotted_name: str) -> Target | None:
        """Return the definition of the name on the right of an alias."""
        location = alias.location
        if not self.holds(location):
            return None
        owner = location.at(alias.definition.class_position or START)
        found = self._trails.dotted(owner, dotted_name, location.line)
        if found and self._is_open(location) and found.line < location.line:
            return self.target(found)
        return self._elsewhere(found)

    def _elsewhere(self, location: DefinitionLocation | None) -> Target | None:
        """Return the definition at the end of a trail, unless that is inside the open file.

        There it might lie below a cursor, and the causal stream must know nothing of such text.
        """
        if location is None or (self._is_open(location) and not location.is_module):
            return None
        return self.target(location)

    # Reading.

    def _is_open(self, location: DefinitionLocation) -> bool:
        return self._open_file is not None and location.file == self._open_file

    def _read_target(self, location: DefinitionLocation) -> Target | None:
        if location.file is None:
            return Target(location, module_definition(location.module, None), path=None)
        parsed = self.parsed(location.file)
        definition: Definition | None
        if location.is_module:
            definition = module_definition(location.module, parsed)
        else:
            definition = definition_at(parsed, location.line, location.column)
        if definition is None:
            return None
        return Target(location, definition, self._relative_path(location.file))

    def _read_overloads(self, location: DefinitionLocation) -> list[Target]:
        assert location.file
        positions = overload_positions(self.parsed(location.file), location.position)
        overloads = [one for position in positions if (one := self.target(location.at(position)))]
        if self._is_open(location):
            return overloads
        return [one for one in overloads if not one.definition.is_for_other_python] or overloads

    def _namespace(self, owner: DefinitionLocation) -> Namespace | None:
        self._files_looked_in.add(owner.file)
        read = self._open_namespace if self._is_open(owner) else self._saved_namespace
        return read(owner)

    def _read_namespace(self, owner: DefinitionLocation) -> Namespace | None:
        return read_namespace(self.parsed(owner.file), owner) if owner.file else None


def _import_meant(identifier: Identifier, definition: Definition) -> ImportTarget | None:
    """Return what an identifier stands for, if its definition is an import."""
    # In a package, `from package.sub import name` also binds `sub`, and ty points at `package`.
    parts = (definition.imported_from or "").split(".")
    if (
        definition.kind == "module"
        and identifier.name != definition.name
        and identifier.name in parts
    ):
        return ImportTarget(".".join(parts[: parts.index(identifier.name) + 1]))
    return definition.imported


def _may_take_keyword(definition: Definition, keyword: str) -> bool:
    """Return whether a definition is a parameter or a field that a keyword may give a value to."""
    if definition.kind == "parameter":
        return definition.name == keyword
    # A field may be passed by an alias, or without its underscore.
    is_named = definition.name.lstrip("_") == keyword.lstrip("_") or any(
        f"alias={quote}{keyword}{quote}" in definition.text for quote in "'\""
    )
    return definition.kind == "attribute" and is_named


def _is_stub(location: DefinitionLocation) -> bool:
    return location.file is not None and location.file.name.endswith(".pyi")


def _is_submodule_of(identifier: Identifier, target: Target) -> bool:
    """Return whether a package's name was answered with `a.b`, as happens after `import a.b`."""
    if target.definition.kind != "module" or identifier.role == "member":
        return False
    module = target.definition.imported_from or target.location.module
    return module.startswith(f"{identifier.name}.")


def _parse_file(layout: Layout, file: Path) -> ParsedFile:
    if layout.holds(file):
        return ParsedFile(read_copy(file), is_stub=file.suffix == ".pyi")
    return _parse_standard_file(file)


@lru_cache(CACHED_STANDARD_FILES)
def _parse_standard_file(file: Path) -> ParsedFile:
    """Parse a file of the standard library. All the sources that a worker meets share the result."""
    try:
        text = decode_source(file.read_bytes())
    except UndecodableError:
        # The standard library's own tests hold such files.
        return ParsedFile("")
    return parse_stub(text) if file.suffix == ".pyi" else ParsedFile(text)
