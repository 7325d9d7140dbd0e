"""Describe each identifier of a file, which gives the `span` stream.

`annotate` is the task. It gets `answers` from an analyzer, and `definition_index` chooses among the
locations that those name, and reads what is there. `call_sites` then finds the overload that each call
takes, and the parameter of each keyword.

An analyzer is asked only for locations, types and lists of names. Kinds, definitions and docstrings
come from the syntax, so descriptions have the same form whichever analyzer is used.
"""
