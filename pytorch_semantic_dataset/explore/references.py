"""Where a named definition is used."""

import difflib
import os
from typing import Any

from ..analysis.syntax import ParsedFile
from ..errors import StoreError
from ..store.reader import Store, as_store

# Only these keep their identity under another name; two variables can share one statement.
_ALIASED_KINDS = ("class", "function", "method", "module")


def references(store: Store | str | os.PathLike[str], name: str) -> list[dict[str, Any]]:
    """Each definition of this name with its uses in its own source.

    Put its class or module in front to choose among them.
    """
    store, short_name = as_store(store), name.rpartition(".")[2]
    definitions = {
        (symbol["source"], symbol["defined_in"], symbol["defined_line"]): symbol
        for symbol in store.table("symbols", name=short_name).to_pylist()
        if symbol["defined_in"] and symbol["scope"] != "function"
    }
    named = [(_full_name(store, symbol), symbol) for _, symbol in sorted(definitions.items())]
    found = [
        _with_uses(store, full, symbol) for full, symbol in named if f".{full}".endswith(f".{name}")
    ]
    if not found:
        near = [full for full, _ in named] or difflib.get_close_matches(
            short_name, store.table("symbols", ["name"])[0].unique().to_pylist()
        )
        hint = f" Did you mean {', '.join(map(repr, near[:5]))}?" if near and near != [name] else ""
        raise StoreError(f"The source has no definition named {name!r} outside a function.{hint}")
    return found


def _full_name(store: Store, symbol: dict[str, Any]) -> str:
    if symbol["kind"] == "module":
        return str(symbol["module"])
    owner = None
    if symbol["scope"] == "class":
        home = store.table(
            "files", ["text"], source=symbol["source"], file_path=symbol["defined_in"]
        )
        for text in home[0].to_pylist():
            place = (symbol["defined_line"], symbol["name"])
            owner = next(
                (i.owner for i in ParsedFile(text).identifiers() if (i.line, i.name) == place), None
            )
    return ".".join(filter(None, (symbol["module"], owner, symbol["name"])))


def _with_uses(store: Store, full_name: str, definition: dict[str, Any]) -> dict[str, Any]:
    place = {key: definition[key] for key in ("source", "defined_in", "defined_line", "definition")}
    uses = [
        {key: use[key] for key in ("file_path", "line", "column")}
        for use in store.table("symbols", **place).to_pylist()
        if not use["kind"].endswith("_def")
        and (use["name"] == definition["name"] or use["kind"] in _ALIASED_KINDS)
    ]
    return {
        "name": full_name, "source": place["source"], "file_path": place["defined_in"],
        "line": place["defined_line"], "signature": place["definition"], "references": uses,
    }  # fmt: skip
