"""Start pyrefly so that it sees only a layout, and stubs that suit code without annotations."""

import os
import shutil
from collections.abc import Mapping
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from pyrefly.__main__ import get_pyrefly_bin

from ....errors import SemanticDatasetError
from ....processes.language_server import LanguageServer
from ...target import TARGET_PYTHON
from ..editor import Editor, file_of, toml_lines
from ..search_path import SearchPath

_SETTINGS = {
    "skip-interpreter-query": True,
    "python-version": TARGET_PYTHON,
    # A call is a call, whichever platform makes it.
    "python-platform": "all",
    "check-unannotated-defs": True,
    "infer-return-types": "checked",
    "disable-search-path-heuristics": True,
    "enable-fallback-search-path": True,
    "disable-project-excludes-heuristics": True,
    "use-ignore-files": False,
    "preset": "off",
}
# A checker may give up where code could be wrong, but we want the type that it has if it runs. These
# are edits of the standard library's stubs, by file: a text, what replaces it, and what is appended.
# They move no name, so that definitions can be read from the unedited files.
_STUB_EDITS = {
    # `box.size` would be unknown if the box may be None. Now the None contributes nothing.
    "types.pyi": (
        "\nclass NoneType:\n",
        "\nclass NoneType(_Raises):\n",
        "\nfrom typing import Never as _Never\n"
        "class _Raises:\n"
        "    def __getattr__(self, name: str, /) -> _Never: ...\n"
        "    def __add__(self, other: object, /) -> _Never: ...\n",
    ),
    # `", ".join(names)` would be unknown if the names are, since two overloads fit. Now one does.
    "builtins.pyi": ("self: LiteralString", "self: bytes        ", ""),
    # `match.group(1)` would be `str | Any`.
    "_typeshed/__init__.pyi": ("MaybeNone: TypeAlias = Any", "MaybeNone: TypeAlias = None", ""),
}


def unedited(file: Path, home: Path) -> Path:
    """Return the file to read a definition from, for one that a server in `home` points to."""
    edited = home / "typeshed"
    return home / "unedited" / file.relative_to(edited) if file.is_relative_to(edited) else file


def start_pyrefly(search_path: SearchPath, home: Path) -> LanguageServer:
    """Return a running server. `home` is a scratch folder, which later servers may use again."""
    typeshed = home / "typeshed"
    if not typeshed.exists():
        _write_typeshed(home)
    paths = {
        "search-path": [str(root) for root in search_path.early],
        "site-package-path": [str(root) for root in search_path.late],
        "typeshed-path": str(typeshed),
    }
    return _start(paths, home)


def _start(paths: Mapping[str, object], home: Path) -> LanguageServer:
    settings = home / f"pyrefly-{os.urandom(4).hex()}.toml"
    settings.write_text(toml_lines({**_SETTINGS, **paths}), encoding="utf-8")
    # A home of its own and a bare environment keep the host's settings and packages out.
    environment = dict.fromkeys(("HOME", "TMPDIR", "XDG_CONFIG_HOME"), str(home))
    command = [get_pyrefly_bin(), "lsp", "--indexing-mode", "none", "--threads", "1"]
    server = LanguageServer(command, home, environment)
    options = {"configPath": str(settings), "displayTypeErrors": "force-off"}
    initialisation = {
        "processId": os.getpid(),
        # For a file outside the workspace, pyrefly would look for settings in the folders above it.
        "workspaceFolders": [{"uri": Path(home.anchor).as_uri(), "name": "all"}],
        "capabilities": {},
        "initializationOptions": {"pyrefly": options},
    }
    server.ask("initialize", [initialisation])
    server.notify("initialized", {})
    return server


def _write_typeshed(home: Path) -> None:
    """Write two copies of pyrefly's own stubs, and edit one. It unpacks them when it first points to one."""
    with closing(_start({"site-package-path": []}, home)) as server:
        editor = Editor(server)
        editor.open(home / "sample.py", "int\n")
        (location,) = editor.ask_at("definition", [(1, 0)])
    unpacked = file_of(location["uri"]).parent
    (unpacked / "pyrefly.toml").unlink(missing_ok=True)
    original, edited = home / "unedited/stdlib", home / "typeshed/stdlib"
    original.parent.mkdir()
    unpacked.rename(original)
    shutil.copytree(original, edited, copy_function=os.symlink)
    for name, (old, new, appended) in _STUB_EDITS.items():
        text = (original / name).read_text(encoding="utf-8")
        if old not in text:
            raise SemanticDatasetError(
                f"The stubs of pyrefly {version('pyrefly')} are not as this package expects. "
                "Install pyrefly 1.5, or choose the analyzer ty."
            )
        (edited / name).unlink()
        (edited / name).write_text(text.replace(old, new) + appended, encoding="utf-8")
