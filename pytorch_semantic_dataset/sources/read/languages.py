"""Tell a source's files in other programming languages by their names. They are counted, not read."""

import os

# The reason of their skips. A copy keeps only their numbers, so no table lists them.
OTHER_LANGUAGE = "other language"

# Suffixes that several languages share, such as `.m` and `.v`, are left out.
_SUFFIXES = {
    "C or C++": ".c .cc .cpp .cxx .h .hh .hpp .hxx",
    "C#": ".cs",
    "Clojure": ".clj .cljs",
    "CSS": ".css .less .sass .scss",
    "CUDA": ".cu .cuh",
    "Dart": ".dart",
    "Elixir": ".ex .exs",
    "Erlang": ".erl",
    "Fortran": ".f .f77 .f90 .f95",
    "Go": ".go",
    "Groovy": ".groovy",
    "Haskell": ".hs",
    "HTML": ".htm .html",
    "Java": ".java",
    "JavaScript": ".cjs .js .jsx .mjs",
    "Julia": ".jl",
    "Kotlin": ".kt .kts",
    "Lua": ".lua",
    "OCaml": ".ml .mli",
    "Perl": ".pl .pm",
    "PHP": ".php",
    "PowerShell": ".ps1",
    "R": ".r",
    "Ruby": ".rb",
    "Rust": ".rs",
    "Scala": ".scala",
    "Shell": ".bash .sh .zsh",
    "SQL": ".sql",
    "Svelte": ".svelte",
    "Swift": ".swift",
    "TypeScript": ".cts .mts .ts .tsx",
    "Vue": ".vue",
    "Zig": ".zig",
}
_LANGUAGES = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}


def other_language(path: str) -> str | None:
    """Return the language of a file that is code, but not Python."""
    return _LANGUAGES.get(os.path.splitext(path)[1].lower())
