"""The resolver for Jedi, which runs inside the worker's own process.

This leans on private parts of Jedi, so its version is bounded and tests cover each use.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from inspect import Parameter
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import jedi
import parso.cache
import parso.python.tree
from jedi.api import helpers
from jedi.inference import sys_path

from ....errors import Failure
from ...project.layout import Layout
from ...project.notebooks import as_run
from ...project.python_files import MODULE_SUFFIXES, dotted_name
from ...syntax.parsed_file import Identifier
from ...syntax.tree import Position
from ...syntax.type_names import join_types
from ..resolver import DefinitionLocation
from ..typeshed import DocumentedStubs
from . import environment, repairs
from .text import text_for_jedi

T = TypeVar("T")

_STARS = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}
# Jedi keeps every module that it has seen, so its cache is emptied when it holds this many.
_MAX_PARSED_MODULES = 400

# The resolvers of one worker share these.
_documented_stubs = lru_cache(1)(DocumentedStubs)

# Type arguments that are nested deeper are left out.
_MAX_DEPTH = 3
# About this many elements of a literal are looked at for its element type.
_MAX_ELEMENTS = 8
_RENAMED = {"NoneType": "None", "ellipsis": "...", "EllipsisType": "..."}


class JediResolver:
    """A `Resolver` that asks Jedi. It changes Jedi's global settings for the whole process."""

    infers_returns = True
    gives_return_types = False

    def __init__(self, layout: Layout, scratch: Path) -> None:
        self._layout = layout
        self._environment = environment.StubEnvironment(layout)
        self._documented = _documented_stubs(scratch / "documented")
        self._file: Path | None = None
        # A parser cache that another worker has half written breaks later queries.
        jedi.settings.cache_directory = str(scratch)
        # Jedi would reuse call signatures after the text has changed.
        jedi.settings.call_signatures_validity = 0
        # Jedi would import these modules for real.
        jedi.settings.auto_import_modules = []
        # Guessing a parameter from callers searches the disk, in an order that varies.
        jedi.settings.dynamic_params = False
        parso.python.tree.Module.get_name_of_position = _name_at  # type: ignore[method-assign]
        # Jedi would follow a module's changes to `sys.path`, even out of the source.
        sys_path.check_sys_path_modifications = self._fallback_folders
        environment.install()
        repairs.install()

    def open(self, file: Path, text: str) -> None:
        if sum(map(len, parso.cache.parser_cache.values())) > _MAX_PARSED_MODULES:
            parso.cache.parser_cache.clear()
        if file != self._file:
            self.close()
            self._file = file
        search_path = list(map(str, self._layout.search_path))
        project = jedi.Project(self._layout.root, sys_path=search_path, smart_sys_path=False)
        text = text_for_jedi(as_run(file, text))
        self._script = jedi.Script(text, path=file, project=project, environment=self._environment)

    def locate(self, identifiers: Sequence[Identifier]) -> list[list[DefinitionLocation] | Failure]:
        return [self._ask(self._locate, identifier) for identifier in identifiers]

    def infer(self, identifiers: Sequence[Identifier]) -> list[str | Failure | None]:
        return [self._ask(self._infer, identifier) for identifier in identifiers]

    def members(
        self, identifiers: Sequence[Identifier], receivers: Sequence[Identifier]
    ) -> list[list[str] | Failure]:
        return [self._ask(self._members, identifier) for identifier in identifiers]

    def parameters(self, positions: Sequence[Identifier]) -> list[list[str] | Failure]:
        return [self._ask(self._parameters, position) for position in positions]

    def close(self) -> None:
        # The text that was open must not stand in for its saved file. Other parses serve the next source.
        for modules in parso.cache.parser_cache.values():
            modules.pop(self._file, None)

    def _fallback_folders(self, module_context: Any) -> list[Path]:
        """Return the folders that are searched last for the imports of one module."""
        file = module_context.py__file__()
        return self._layout.fallback_folders(file) if file else []

    def _ask(self, question: Callable[[Identifier], T], identifier: Identifier) -> T | Failure:
        """Return the answer to one question, or `Failure.FAILED` if Jedi errs or gives up."""
        # Without this, a script silently stops answering after 300 inferences in one scope.
        state = self._script._inference_state
        state.inferred_element_counts.clear()
        try:
            answer = question(identifier)
        except MemoryError:
            raise
        except Exception:
            # Jedi lets all kinds escape, RecursionError most often.
            return Failure.FAILED
        is_incomplete = not answer or (isinstance(answer, str) and "Unknown" in answer)
        return Failure.FAILED if is_incomplete and repairs.has_given_up(state) else answer

    def _locate(self, identifier: Identifier) -> list[DefinitionLocation]:
        if self._leaf(identifier) is None:
            return []
        position = identifier.position
        names = self._script.goto(*position, follow_imports=True, follow_builtin_imports=True)
        # The stub makes a variable of this module.
        if identifier.name == "path" and [name.full_name for name in names] == ["os.path"]:
            names = names[0].infer()
        # An import that leads nowhere still says where the name came from.
        names = names or self._script.goto(*position)
        return [location for location in map(self._location, names) if location]

    def _infer(self, identifier: Identifier) -> str | None:
        leaf = self._leaf(identifier)
        if leaf is None:
            return None
        # Script.infer would hand back class names only; the values know their type arguments.
        state = self._script._inference_state
        state.reset_recursion_limitations()
        module = self._script._get_module_context()
        # Jedi looks an annotated parameter up outside its function, and finds built-ins there.
        is_annotated_parameter = leaf.parent.type == "tfpdef" and leaf.parent.children[0] is leaf
        if is_annotated_parameter:
            return _type_of_values(module.create_name(leaf).infer())
        return _type_of_values(helpers.infer(state, module.create_context(leaf), leaf))

    def _members(self, identifier: Identifier) -> list[str]:
        return [item.name for item in self._script.complete(*identifier.position)]

    def _parameters(self, identifier: Identifier) -> list[str]:
        """Return the parameters of the callee's first signature in its file."""
        signatures = self._script.get_signatures(*identifier.position)
        if not signatures:
            return []
        first = min(signatures, key=lambda signature: (signature.line or 0, signature.to_string()))
        return [_STARS.get(parameter.kind, "") + parameter.name for parameter in first.params]

    def _leaf(self, identifier: Identifier) -> Any:
        """Return Jedi's syntax node for an identifier, or None inside code that it cannot parse."""
        return self._script._module_node.get_name_of_position(identifier.position)

    def _location(self, name: Any) -> DefinitionLocation | None:
        """Return where one of Jedi's names is defined, or None if there is no text to point to."""
        file = name.module_path
        is_in_text = name._name.tree_name is not None
        is_module = name.type in ("module", "namespace") and not is_in_text
        # The open file may be a script, with any suffix or none.
        if file is None or (file.suffix not in MODULE_SUFFIXES and file != self._file):
            if is_module:
                return DefinitionLocation.of_module(None, name.full_name or name.name)
            return None
        if not is_module and not is_in_text:
            return None
        if self._layout.holds(file):
            module = self._layout.module_name(file)
        elif file.is_relative_to(environment.STUBS):
            module = dotted_name(file.relative_to(environment.STUBS))
            # Jedi's stubs are adapted to its inference, but only ty's have docstrings.
            qualified_name = "" if is_module else _qualified_name(name._name.tree_name)
            if documented := self._documented.find(module, qualified_name):
                return documented
        else:
            module = name.module_name
        if is_module:
            return DefinitionLocation.of_module(file, module)
        return DefinitionLocation(file, name.line, name.column, module)


def _qualified_name(leaf: Any) -> str:
    """Return a name after those of the classes and functions around it, like `Path.exists`."""
    names, scope = [leaf.value], leaf
    while scope := scope.search_ancestor("classdef", "funcdef"):
        if scope.name is not leaf:
            names.append(scope.name.value)
    return ".".join(reversed(names))


def _name_at(module: Any, position: Position) -> Any:
    """Return the name that touches a position of a parso module, or None, by binary search.

    This replaces parso's own search, which passes over the whole file up to there, and which Jedi
    calls for each question.
    """
    line, column = position
    # Where two leaves meet, the search gives the first. So also look one column further.
    for tried in (position, (line, column + 1)):
        # A position beyond the end of the file is a ValueError.
        with suppress(ValueError):
            leaf = module.get_leaf_for_position(tried)
            if leaf and leaf.type == "name" and leaf.start_pos <= position:
                return leaf
    return None


# Values as types. Jedi infers *values*, such as an instance of a class, and its public API gives only
# their class names. The text that is made here goes through type normalisation like any other.


def _type_of_values(values: Iterable[Any], depth: int = 0, *, as_annotation: bool = False) -> str:
    """Return the union of the values' types. In an annotation, a class stands for its instances."""
    types = {_type_of(value, depth, as_annotation) for value in values}
    return join_types(" | ", sorted(types)) or "Unknown"


def _type_of(value: Any, depth: int, as_annotation: bool) -> str:
    if isinstance(value, repairs.UnknownValue):
        return "Unknown"
    if value.is_module() or value.is_namespace():
        return "module"
    if value.is_compiled() and value.get_type_hint() == "None":
        return "None"
    if value.api_type == "function":
        return _signature(value)
    if value.is_class():
        name = _name(value) + _generic_arguments(value, depth)
        return name if as_annotation else f"Type[{name}]"
    if as_annotation:
        # This is a form like `Optional[int]`, of which Jedi can make the instances.
        instances = value.execute_annotation(None) if depth < _MAX_DEPTH else ()
        return _type_of_values(instances, depth + 1) if instances else _name(value)
    # This is such a form outside an annotation.
    if value.api_type == "class":
        return f"Type[{_name(value)}{_generic_arguments(value, depth)}]"
    return _name(value) + (_literal_arguments(value, depth) or _generic_arguments(value, depth))


def _name(value: Any) -> str:
    name = str(value.name.string_name)
    return _RENAMED.get(name, name)


def _signature(function: Any) -> str:
    """Return a function's signature without its name. Of several, the first by the alphabet."""
    signatures = [signature.to_string() for signature in function.get_signatures()]
    return "(" + min(signatures).partition("(")[2] if signatures else "Callable"


def _literal_arguments(value: Any, depth: int) -> str:
    """Return the bracketed type arguments of a list, set, tuple or dict that is written out."""
    container = getattr(value, "array_type", None)
    if container is None or not hasattr(value, "_get_generics") or depth >= _MAX_DEPTH:
        return ""
    if container == "dict":
        return _bracket(_annotations(value._get_generics(), depth))
    first_elements = islice(value.py__iter__(), _MAX_ELEMENTS + 1)
    types = [_type_of_values(element.infer(), depth + 1) for element in first_elements]
    if container == "tuple" and len(types) <= _MAX_ELEMENTS:
        return _bracket(types)
    union = " | ".join(types) or "Unknown"
    return _bracket([union, "..."] if container == "tuple" else [union])


def _generic_arguments(value: Any, depth: int) -> str:
    """Return the bracketed type arguments of a generic class, or of an instance of one."""
    generic = value if value.is_class() else getattr(value, "class_value", value)
    if depth >= _MAX_DEPTH or not hasattr(generic, "get_generics"):
        return ""
    return _bracket(_annotations(generic.get_generics(), depth))


def _annotations(arguments: Iterable[Any], depth: int) -> list[str]:
    return [_type_of_values(values, depth + 1, as_annotation=True) for values in arguments]


def _bracket(arguments: list[str]) -> str:
    """Return type arguments in their brackets, or an empty string if none of them is known."""
    return f"[{', '.join(arguments)}]" if set(arguments) - {"Unknown", "..."} else ""
