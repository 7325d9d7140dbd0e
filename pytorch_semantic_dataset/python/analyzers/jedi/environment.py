"""Hide the running interpreter from Jedi, so that its answers are the same under any Python.

Jedi would take the grammar, the version, the standard library and the members of constants from it,
and would use some of the packages that are installed in it. Here it sees only a layout and stubs.
"""

import importlib.machinery
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import jedi
from jedi.api.environment import _VersionInfo
from jedi.inference import docstrings
from jedi.inference.compiled import CompiledValue, builtin_from_name
from jedi.inference.compiled.subprocess import InferenceStateSameProcess, functions
from jedi.inference.filters import DictFilter, ParserTreeFilter
from jedi.inference.gradual import typeshed
from jedi.inference.gradual.stub_value import StubModuleValue
from jedi.plugins import pytest

from ...project.layout import Layout
from ...target import PRELOADED_MODULES, STANDARD_MODULES, TARGET_PYTHON
from .repairs import wrap

STUBS = typeshed.TYPESHED_PATH / "stdlib"

# Jedi has no stubs for these, and needs the real objects.
_CONSTANTS = ("None", "True", "False")


class StubEnvironment(jedi.InterpreterEnvironment):  # type: ignore[misc]
    """The target Python, with nothing installed and only Jedi's stubs for a standard library."""

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        major, minor = map(int, TARGET_PYTHON.split("."))
        self.version_info = _VersionInfo(major, minor, 0)
        self._layout = layout

    def get_sys_path(self) -> list[str]:
        return []

    def get_inference_state_subprocess(self, inference_state: Any) -> Any:
        return _LayoutImports(inference_state, self._layout)


class _LayoutImports(InferenceStateSameProcess):  # type: ignore[misc]
    """Finds modules only in the folders that it is given.

    Jedi's own search also asks import hooks and `sys.modules`, which know the host's packages.
    """

    def __init__(self, inference_state: Any, layout: Layout) -> None:
        super().__init__(inference_state)
        self._layout = layout

    def get_builtin_module_names(self) -> tuple[str, ...]:
        return ()

    def get_module_info(self, *, string: str, full_name: str, **where: Any) -> Any:
        """Return a module's file and whether it is a package.

        Both are None if it is not found, and Jedi then looks for a stub.
        """
        if full_name == "builtins":
            return None, False
        if full_name in PRELOADED_MODULES:
            return None, None
        is_standard = full_name in STANDARD_MODULES
        folders = where.get("path") or where.get("sys_path") or []
        if is_standard:
            folders = list(map(str, self._layout.import_roots))
        spec = importlib.machinery.PathFinder.find_spec(string, folders)
        if spec and spec.loader:
            return functions._from_loader(spec.loader, string)
        # A folder without `__init__.py` does not hide a standard module.
        if spec is None or is_standard:
            return None, None
        candidates = [Path(folder, string) for folder in folders]
        portions = [str(candidate) for candidate in candidates if candidate.is_dir()]
        return functions.ImplicitNSInfo(full_name, portions), True


@cache
def install() -> None:
    """Change Jedi for the whole process. Only the first call does anything."""
    CompiledValue.py__class__ = _class_of_constant
    wrap(CompiledValue, "get_filters", _members_from_stubs)
    wrap(typeshed, "_load_from_typeshed", _posix_paths)
    wrap(StubModuleValue, "_get_value_filters", _with_private_names)
    # Jedi would look for fixtures in the host's plugins, and read docstrings with its numpydoc.
    pytest._find_pytest_plugin_modules = _nothing
    docstrings._search_param_in_numpydocstr = docstrings._search_return_in_numpydocstr = _nothing


def _nothing(*arguments: Any) -> list[Any]:
    return []


def _posix_paths(
    original: Callable[..., Any], state: Any, modules: Any, package: Any, names: tuple[str, ...]
) -> Any:
    """Load a stub. Jedi does not decide tests of the platform, and would give `os.path` of Windows."""
    if names == ("os", "path"):
        (posixpath,) = state.import_module(("posixpath",))
        return posixpath
    return original(state, modules, package, names)


def _with_private_names(original: Callable[..., Any], stub: Any, name: Any) -> Iterator[Any]:
    """Yield where a stub's member is looked for. Jedi seeks private ones only in the real module."""
    yield from original(stub, name)
    if stub.py__file__().is_relative_to(STUBS):
        yield ParserTreeFilter(stub.as_context())


def _class_of_constant(value: Any) -> Any:
    """Return the stub's class for a real object, such as `True` or the result of `1 + 2`."""
    state = value.inference_state
    name = type(value.access_handle.access._obj).__name__
    if name == "NoneType":
        (cls,) = state.types_module.py__getattribute__(name)
        return cls
    return builtin_from_name(state, name)


def _members_from_stubs(original: Callable[..., Any], value: Any, **keywords: Any) -> Iterator[Any]:
    """Yield the members of a real object. The only real module is `builtins`."""
    if value.is_module():
        (real,) = original(value)
        yield DictFilter({name: real.get(name)[0] for name in _CONSTANTS})
        return
    for instance in value.py__class__().execute_with_values():
        yield from instance.get_filters()
