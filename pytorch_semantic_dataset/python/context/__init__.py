"""A row's `context`: the definitions and lines that an editor would have at its place, written as source.

The store's symbols cannot say what these are without a leak. An analyzer has read the whole file, so
it knows a receiver's class from the very annotation that a task hides, or from a use below the cursor.
So the way from a name to its declarations is followed here, and the analyzer is asked what those mean:

1. `entities.py` adds to each binding of a file's scope table its value, as `expressions.py` has it.
   `libraries.py` gives the classes and modules whose code the store does not hold.
2. `lookup.py` says what an expression refers to, with the help of `members.py`, `parameters.py` and
   the types in `analysed.py`. It reaches a binding only through `sight.py`, which is the one place that
   decides what a row may see.
3. `precedents.py` finds lines that go on from code like that before a cursor.
4. `relevance.py` puts all this in order, and `outline.py` writes as much as fits.

For an editor, `edits.py` reads only the statement that has changed.
"""

from .analysed import ANALYSED_COLUMNS
from .entities import IMPORT_COLUMNS
from .outline import ContextFile, context_text
from .writer import ContextWriter

# The columns that a context needs of each of the store's tables.
CONTEXT_COLUMNS = {"imports": IMPORT_COLUMNS, **ANALYSED_COLUMNS}

__all__ = ["CONTEXT_COLUMNS", "IMPORT_COLUMNS", "ContextFile", "ContextWriter", "context_text"]
