"""Hide the finished functions that the probes do not depend on.

An analyzer reads the whole text again for each probe batch, so a file would take quadratic time.
But a function only matters if something names it, and its body only for the attributes that it
assigns and for what it returns. So each function above a batch is shown in one of three ways:

- whole, if the text reads an attribute of `self` that it changes, or if the text names the function
  and the analyzer infers its result from its body;
- as its signature and `pass`, if the text names the function;
- else not at all.

Lines are blanked and not removed, so every position stays as it is. Hidden code would be missing
from lists of members, so each class or module with hidden code gets one line of *markers*: made-up
members, which `with_hidden_members` swaps for the real ones. That line also repeats the imports of
the hidden code.

The statements that `thinning` leaves out are blanked too, and are never put back.
"""

from collections import defaultdict

from ..syntax.parsed_file import ParsedFile
from .hideable import HideableFunction, Words, hideable_functions
from .lines import InsertionPoint
from .thinning import Omission

# The functions that are put back for one batch, each with the lines that it is shown as.
_Restored = dict[HideableFunction, list[str]]


class _Block:
    """The hidden functions of one class or of the module, and the markers that stand for them."""

    def __init__(self, number: int) -> None:
        self.functions: list[HideableFunction] = []
        self.defined = f"hidden__defined_{number}"
        self.assigned = f"hidden__assigned_{number}"
        self.used = f"hidden__used_{number}"
        # The keys are the statements, in a fixed order.
        self.imports: dict[str, None] = {}

    def markers(self) -> str:
        """Return one line of code that gives the block each marker as a member of its own sort."""
        header = self.functions[0].code[0]
        indent = header.removesuffix(header.lstrip())
        body = "; ".join([f"self.{self.assigned} = 0", f"self.{self.used}", *self.imports])
        return f"{indent}def {self.defined}(self): {body}"


class AbridgedText:
    """A text from which more and more is hidden, as the probe batches move down it."""

    def __init__(
        self, text: str, parsed: ParsedFile, omissions: list[Omission], *, infers_returns: bool
    ) -> None:
        """Prepare to abridge `text` for an analyzer, which may infer results from bodies."""
        self._infers_returns = infers_returns
        # The text with all its functions, but without the statements that are left out so far.
        self.all_lines = text.split("\n")
        # Those that are still to be left out. The next one is last.
        self._omissions = omissions[::-1]
        self._omitted_rows: set[int] = set()
        # The text with every function blanked that has been hidden so far.
        self._shortest = list(self.all_lines)
        # The functions that are not hidden yet. The next one is last.
        self._waiting = hideable_functions(parsed)[::-1]
        # The number of lines at the top in which no more will be hidden, and their words.
        self._settled_lines = 0
        self._settled_words = Words(set(), set())
        # The hidden functions by their block, by their name, and by each attribute and row they change.
        self._blocks: dict[int, _Block] = {}
        self._by_name: dict[str, list[HideableFunction]] = defaultdict(list)
        self._by_attribute: dict[str, list[tuple[int, HideableFunction]]] = defaultdict(list)
        self._members_by_marker: dict[str, set[str]] = defaultdict(set)

    @property
    def is_abridged(self) -> bool:
        return bool(self._blocks)

    def lines(self, first: InsertionPoint, last_line: int, expressions: list[str]) -> list[str]:
        """Return the lines above `last_line`, without what a probe batch does not need.

        The batch asks about `expressions`, at insertion points from `first` to `last_line`.
        Each call must be for a batch further down than the one before.
        """
        while self._omissions and self._omissions[-1].batch <= first.batch:
            self._omit(self._omissions.pop())
        while self._waiting and self._waiting[-1].rows.stop < first.line:
            self._hide(self._waiting.pop())
        lines = self._shortest[: last_line - 1]
        if not self.is_abridged:
            return lines
        settled = min(first.line - 1, *(one.rows.start for one in self._waiting[-1:]), len(lines))
        self._settled_words.add(Words.of(self._shortest[self._settled_lines : settled]))
        self._settled_lines = settled
        words = Words.of(lines[settled:])
        words.add(Words.of(expressions))
        restored = self._needed(words)
        for function, code in restored.items():
            _replace(lines, function.rows, code)
        for block in self._blocks.values():
            self._insert_markers(lines, block, restored)
        return lines

    def with_hidden_members(self, listed: list[str]) -> set[str]:
        """Return the members that an analyzer listed, with each marker swapped for what it hides.

        Whichever type lists a marker has all the hidden members of that sort. This does not hold
        for a union, which has only the members that its types share.
        """
        names = set(listed)
        for marker in names & self._members_by_marker.keys():
            names.remove(marker)
            names |= self._members_by_marker[marker]
        return names

    def _omit(self, omission: Omission) -> None:
        rows = omission.rows
        self._omitted_rows.update(rows)
        _replace(self.all_lines, rows, [omission.stand_in])
        # In a hidden function, the rows are blank already.
        if self._shortest[rows.start]:
            _replace(self._shortest, rows, [omission.stand_in])

    def _hide(self, function: HideableFunction) -> None:
        _replace(self._shortest, function.rows, [])
        self._by_name[function.name].append(function)
        for row, attribute in function.changes:
            self._by_attribute[attribute].append((row, function))
        # Methods like `__len__` are called without being named.
        if function.name.startswith("__") and function.name.endswith("__"):
            self._settled_words.names.add(function.name)
        block = self._blocks.setdefault(function.block, _Block(function.block))
        block.functions.append(function)
        block.imports |= dict.fromkeys(function.imports)
        self._members_by_marker[block.defined].add(function.name)
        self._members_by_marker[block.assigned] |= function.assigned
        self._members_by_marker[block.used] |= function.used

    def _needed(self, words: Words) -> _Restored:
        """Return the hidden functions that these words or the settled ones refer to.

        What is put back may refer to more, so this goes on until no new function turns up.
        """
        restored: _Restored = {}
        whole: set[HideableFunction] = set()
        pending = [self._settled_words, words]
        unnamed, unread = set(self._by_name), set(self._by_attribute)
        while pending:
            names, attributes = pending.pop()
            names, attributes = names & unnamed, attributes & unread
            unnamed -= names
            unread -= attributes
            named = [one for name in names for one in self._by_name[name]]
            needed_whole = [one for name in attributes for one in self._changing(name)]
            if self._infers_returns:
                needed_whole += [one for one in named if not one.has_return_annotation]
            for function in needed_whole:
                if function not in whole:
                    whole.add(function)
                    restored[function] = self._code_of(function)
                    pending.append(function.words_of_code)
            for function in named:
                if function not in restored:
                    restored[function] = function.signature
                    pending.append(function.words_of_signature)
        return restored

    def _changing(self, attribute: str) -> list[HideableFunction]:
        """Return the hidden functions that change an attribute in a statement that is not left out."""
        changes = self._by_attribute[attribute]
        changes[:] = [(row, one) for row, one in changes if row not in self._omitted_rows]
        return [function for _, function in changes]

    def _code_of(self, function: HideableFunction) -> list[str]:
        return self.all_lines[function.rows.start : function.rows.stop]

    def _insert_markers(self, lines: list[str], block: _Block, restored: _Restored) -> None:
        """Write a block's markers on a line that one of its hidden functions has left free."""
        for function in block.functions:
            if len(restored.get(function, ())) < len(function.rows):
                lines[function.rows[-1]] = block.markers()
                return
        # No line is free for the markers, so no body can stay hidden either.
        for function in block.functions:
            _replace(lines, function.rows, self._code_of(function))


def _replace(lines: list[str], rows: range, code: list[str]) -> None:
    """Put `code` on some rows, padded with empty lines."""
    lines[rows.start : rows.stop] = code + [""] * (len(rows) - len(code))
