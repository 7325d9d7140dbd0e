"""Infer the types that are not written from the whole source, for the analyzer `auto`.

A type checker works out what follows from a type, but never looks at a function's callers. This
package does, and hands its findings back to the checker as *hints*, so that they reach every name
that depends on them. `analysis/inference_rounds.py` takes these steps:

1. `demand` chooses the files, and `outline_reader` reads the `outline` of each: its functions,
   classes, calls and stores. With `usage_reader`, it also reads what is done with each value.
2. The analyzer gives the type of each callee, argument and operand (`questions`, `tasks`, `types`).
   It sees the frameworks' `overlays`.
3. `program` joins the files' classes and functions.
4. The frameworks add their `findings`, and `operations` those of operators.
5. `inflows` follows `calls` and stores into each parameter and attribute, and adds what `docstrings`
   say. `flow` works out their types, and weighs the `clues` where those are not known.
6. `hint_writer` writes the results as patches to the text that the analyzer is shown.

With those hints the analyzer knows more arguments, so steps 2 to 6 are repeated a few times.

Hints rest on code anywhere in the source, also below a cursor, so the causal stream never uses them.
"""
