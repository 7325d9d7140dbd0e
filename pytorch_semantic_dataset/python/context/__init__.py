"""A row's `context`: the definitions that an editor would have at its place, written as source.

The store's symbols cannot say what these are without a leak. An analyzer has read the whole file, so
it knows a receiver's class from the very annotation that a task hides, or from a call below the
cursor. Only where each import leads is taken from it. The rest is worked out here, from the syntax:

1. `entities.py` adds to each binding of a file's scope table its value, as `expressions.py` has it.
2. `lookup.py` says what an expression refers to. It reaches a binding only through `sight.py`, which
   is the one place that decides what a row may see.
3. `relevance.py` puts the definitions in order, and `outline.py` writes as many as fit.
"""

from .entities import IMPORT_COLUMNS
from .writer import ContextWriter

__all__ = ["IMPORT_COLUMNS", "ContextWriter"]
