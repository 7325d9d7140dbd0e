"""The resolver for Jedi, which runs inside the worker's own process.

This leans on private parts of Jedi, so its version is bounded and tests cover each use.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from inspect import Parameter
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
from ...syntax.signatures import names_in_any
from ...syntax.tree import Position
from ..resolver import DefinitionLocation
from ..typeshed import DocumentedStubs
from . import bindings, calls, environment, expressions, repairs
from .text import text_for_jedi
from .type_text import TypeWriter

T = TypeVar("T")

_STARS = {Parameter.VAR_POSITIONAL: "*", Parameter.VAR_KEYWORD: "**"}
# Jedi keeps every module that it has seen, so its cache is emptied when it holds this many.
_MAX_PARSED_MODULES = 400

# The resolvers of one worker share these.
_documented_stubs = lru_cache(1)(DocumentedStubs)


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
        for module in (environment, repairs, expressions, bindings, calls):
            module.install()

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

    def overloads_taken(
        self, callees: Sequence[Identifier], deciding: Sequence[Sequence[Position | None]]
    ) -> list[str | None]:
        answers = (self._ask(self._overload_taken, callee) for callee in callees)
        return [None if answer is Failure.FAILED else answer for answer in answers]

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
        self._script._inference_state.reset_recursion_limitations()
        return TypeWriter(leaf).union(self._values(leaf))

    def _values(self, leaf: Any) -> Any:
        module = self._script._get_module_context()
        # Jedi looks an annotated parameter up outside its function, and finds built-ins there.
        if leaf.parent.type == "tfpdef" and leaf.parent.children[0] is leaf:
            return module.create_name(leaf).infer()
        context = module.create_context(leaf)
        if (assigned := bindings.infer_target(context, leaf)) is not None:
            return assigned
        # Jedi would give the name in `[name]` the values of the list.
        if leaf.parent.type == "atom" and not leaf.is_definition():
            return context.infer_node(leaf)
        return helpers.infer(context.inference_state, context, leaf)

    def _overload_taken(self, callee: Identifier) -> str | None:
        leaf = self._leaf(callee)
        if leaf is None:
            return None
        self._script._inference_state.reset_recursion_limitations()
        return calls.overload_taken(self._script._get_module_context().create_context(leaf), leaf)

    def _members(self, identifier: Identifier) -> list[str]:
        return [item.name for item in self._script.complete(*identifier.position)]

    def _parameters(self, identifier: Identifier) -> list[str]:
        """Return the parameters of all the callee's overloads, in the order of its file."""
        signatures = self._script.get_signatures(*identifier.position)
        signatures.sort(key=lambda signature: (signature.line or 0, signature.to_string()))
        return names_in_any(
            [_STARS.get(parameter.kind, "") + parameter.name for parameter in signature.params]
            for signature in signatures
        )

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
