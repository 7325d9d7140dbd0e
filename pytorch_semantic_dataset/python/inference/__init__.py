"""Infer the types of parameters and attributes from the whole source, for the analyzer `auto`.

A type checker works out what follows from a type, but never looks at a function's callers. This
package does, and hands its findings back to the checker as *hints*, so that they reach every name
that depends on them. `analysis/inference_rounds.py` takes these steps:

1. `outline_reader` reads each file's functions, classes, calls and attribute stores (`outline`).
2. The analyzer gives the type of each callee, argument and stored value (`tasks`, `types`).
3. `program` joins the files' classes and functions.
4. `flow` follows calls and stores into each parameter and attribute, and adds what `docstrings` say.
5. `hint_writer` writes the results as patches to the text that the analyzer is shown.

With those hints the analyzer knows more arguments, so steps 2 to 5 are repeated a few times.

Hints rest on code anywhere in the source, also below a cursor, so the causal stream never uses them.
"""
