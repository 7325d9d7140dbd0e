"""Turn a notebook's cell into the Python that IPython would run, with every line in its place.

IPython's own transformer does not serve. It joins and drops lines, leaves the code of `%time` in a
string, and gives other results in other releases. So the tests compare with it instead.
"""

import re
from collections.abc import Iterator

from ..syntax.portable import is_valid_python
from ..syntax.strings_and_comments import STRING, STRING_OR_COMMENT

# What a name is given in place of the value of a magic or a shell command.
UNKNOWN_VALUE = "..."

# The magics that run the rest of their line as Python, with their options that take a value.
_STATEMENT_MAGICS = {"time": "", "timeit": "nrpv", "prun": "DlsT", "debug": "b", "memit": "rti"}
# The body of any other cell magic, such as `%%bash` or `%%writefile`, is not run as Python.
_PYTHON_CELL_MAGICS = {*_STATEMENT_MAGICS, "capture", "ipytest", "local", "pyspark"}
# IPython runs out of stack with a few hundred.
_MOST_STACKED_MAGICS = 100
# The magics and aliases that IPython also knows without their `%`.
_AUTOMAGICS = re.compile(
    r"""(?<![\w.]) (?:alias|alias_magic|autoawait|autocall|automagic|autoreload|bookmark|cat|cd|clear
    |code_wrap|colors|conda|config|cp|debug|dhist|dirs|doctest_mode|ed|edit|env|gui|hist|history
    |killbgscripts|ldir|less|lf|lk|ll|load|load_ext|loadpy|logoff|logon|logstart|logstate|logstop|ls
    |lsmagic|lx|macro|magic|mamba|man|matplotlib|micromamba|mkdir|more|mv|notebook|page|pastebin|pdb
    |pdef|pdoc|pfile|pinfo|pinfo2|pip|popd|pprint|precision|prun|psearch|psource|pushd|pwd|pycat
    |pylab|quickref|recall|rehashx|reload_ext|rep|rerun|reset|reset_selective|rm|rmdir|run|save|sc
    |set_env|sx|system|tb|time|timeit|unalias|unload_ext|uv|who|who_ls|whos|xdel|xmode) \b""",
    re.VERBOSE,
)
_BEFORE_ARGUMENTS = re.compile(r"$|\s++(?![,:]|[-+*/%&|^@<>]*=)")
# Databricks names a cell's language with one `%`. In Jupyter, only `%sql` is also a line magic.
_LANGUAGE_LINE = re.compile(r"%(?:md|md-sandbox|scala|sh|r|fs|sql(?P<query> +\S)?)(?(query)|\s)")
_CELL_MAGIC = re.compile(r"[ \t]*%%(?P<name>[^\s?]*+)(?!\?) *(?P<arguments>.*)")
_CAPTURED_NAME = re.compile(r"(?:--\S+ +)*([^\W\d]\w*)")

_PYTHON_PROMPT = re.compile(r"^[ \t]*(?:>>>|\.\.\.)[ \t]?", re.MULTILINE)
_IPYTHON_PROMPT = re.compile(
    r"^(?:(?:\[nav\]|\[ins\])? ?In \[\d+\]: |[ \t]*\.{3,}: ?)", re.MULTILINE
)
_FIRST_INDENT = re.compile(r"^([ \t]*+)[^#\n]", re.MULTILINE)

_INDENT = re.compile(r"[ \t]*")
_REST_OF_LINE = re.compile(r"(?:\\\n|[^\n])*+")
_ESCAPES = tuple("!%?,;/")
_HELP = re.compile(r"[\w*\]]\?\??$")
_MAGIC_VALUE = re.compile(r"=[ \t]*(?=!|% *\w)")
_TOKEN = re.compile(rf"{STRING}|#[^\n]*|\\\n|[-+*/%&|^@<>!=:]?=|[()\[\]{{}}\n]", re.DOTALL)


class ForeignCellError(Exception):
    """A cell is in another language."""


class InvalidCellError(Exception):
    """A cell has a syntax error, so that IPython would run none of it."""


class CellReader:
    """Reads the code cells of one notebook, in order."""

    def __init__(self, *, is_databricks: bool = False) -> None:
        self._is_databricks = is_databricks
        # The names of magics that the code so far has used as its own, and so hides.
        self._hidden_magics: set[str] = set()

    def python(self, cell: str) -> str:
        """Return a cell's Python. A magic leaves an empty line, or what the code around it needs.

        Raises:
            ForeignCellError: A magic at its start gives it another language.
            InvalidCellError: It is not valid, even without its magics.
        """
        cell = _without_prompts(cell + "\n")
        first_code = _FIRST_INDENT.search(cell)
        language = first_code and _LANGUAGE_LINE.match(cell, first_code.end(1))
        if language and (self._is_databricks or not language["query"]):
            raise ForeignCellError
        code = _dedented("".join(self._statements(_dedented(cell))))
        if not is_valid_python(code):
            raise ForeignCellError if language else InvalidCellError
        return code.rstrip()

    def _statements(self, cell: str) -> Iterator[str]:
        """Yield the Python of each logical line, with its line end."""
        position, has_code, opens_block, stacked = 0, False, False, 0
        while position < len(cell):
            if magic := _CELL_MAGIC.match(cell, position):
                if magic["name"] not in _PYTHON_CELL_MAGICS:
                    if has_code:
                        # IPython runs what stands above, and stops here.
                        return
                    raise ForeignCellError
                if (stacked := stacked + 1) > _MOST_STACKED_MAGICS:
                    raise InvalidCellError
                # Its body is a cell of its own, which may begin with another magic.
                body = _dedented(_without_prompts(cell[magic.end() + 1 :]))
                cell, position = f"{_first_line_of(magic)}\n{body}", 0
            indent = _matched(_INDENT, cell, position)
            start = position + len(indent)
            statement, position = self._statement(cell, start)
            if not statement.strip() and position > start + 1:
                statement = f"{indent}pass{statement}" if opens_block else statement
            else:
                statement = indent + statement
            if code := _bare(statement):
                has_code, opens_block = True, code.endswith(":")
                self._hidden_magics.update(_AUTOMAGICS.findall(code))
            yield statement

    def _statement(self, cell: str, start: int) -> tuple[str, int]:
        """Return the Python of the logical line that begins at an offset, and where that ends."""
        end, value = _extent(cell, start)
        statement = cell[start:end]
        is_indented = start > 0 and cell[start - 1] != "\n"
        is_automagic = not is_indented and self._is_automagic(statement, cell)
        if is_automagic or statement.startswith(_ESCAPES):
            value = start
        if value is None:
            return (_line_ends(statement) if _HELP.search(_bare(statement)) else statement), end
        # The rest of a magic's line is no Python, so its brackets and quotes do not count.
        magic = _matched(_REST_OF_LINE, cell, value)
        targets = cell[start:value]
        python = _line_magic(f"%{magic}" if is_automagic else magic, is_assigned=bool(targets))
        lost_lines = magic.count("\n") - python.count("\n")
        return f"{targets}{python}\n" + "\n" * lost_lines, value + len(magic) + 1

    def _is_automagic(self, statement: str, cell: str) -> bool:
        """Return whether a statement is a magic without its `%`.

        IPython allows that only in a cell of one line. In a longer one, a command that would fail
        as Python is taken for a magic too.
        """
        name = _AUTOMAGICS.match(statement)
        if not (name and _BEFORE_ARGUMENTS.match(statement, name.end())):
            return False
        if statement.strip() == name[0] != cell.strip():
            return False
        return name[0] not in self._hidden_magics or not is_valid_python(statement)


def _without_prompts(cell: str) -> str:
    """Return a cell without the prompts of a session that was pasted into it."""
    if ">>>" in cell and re.search(r"^[ \t]*>>>", _bare(cell), re.MULTILINE):
        cell = _PYTHON_PROMPT.sub("", cell)
    if any(map(_IPYTHON_PROMPT.match, cell.lstrip("\n").split("\n", 2)[:2])):
        cell = _IPYTHON_PROMPT.sub("", cell)
    return cell


def _dedented(cell: str) -> str:
    """Remove the indentation of the first line of code from each line that has it."""
    first = _FIRST_INDENT.search(cell)
    return re.sub(f"^{first[1]}", "", cell, flags=re.MULTILINE) if first and first[1] else cell


def _extent(cell: str, start: int) -> tuple[int, int | None]:
    """Return where a logical line ends or, if it assigns the value of a magic, where that begins."""
    depth = 0
    # An open bracket in a magic must not send the search through the rest of the cell.
    if cell.startswith(_ESCAPES, start):
        return start + 1, None
    for token in _TOKEN.finditer(cell, start):
        depth += (token[0] in "([{") - (token[0] in ")]}")
        if depth <= 0 and token[0] == "\n":
            return token.end(), None
        if depth <= 0 and token[0] == "=" and (equals := _MAGIC_VALUE.match(cell, token.start())):
            return equals.end(), equals.end()
    return len(cell), None


def _line_magic(magic: str, *, is_assigned: bool) -> str:
    """Return the Python that stands for a line magic or a shell command."""
    name, _, arguments = magic.partition(" ")
    code = _code_after_options(name[1:], arguments) if name.startswith("%") else ""
    if not is_assigned:
        return code
    # Only `%time` gives the value of its code.
    if name == "%time" and code:
        return code
    return f"{UNKNOWN_VALUE}; {code}" if code else UNKNOWN_VALUE


def _first_line_of(magic: re.Match[str]) -> str:
    """Return the Python that stands for the line of a cell magic."""
    if magic["name"] == "capture" and (target := _CAPTURED_NAME.match(magic["arguments"])):
        return f"{target[1]} = {UNKNOWN_VALUE}"
    return _code_after_options(magic["name"], magic["arguments"])


def _code_after_options(name: str, arguments: str) -> str:
    """Return the statement that a magic is given, if it takes one and that is valid."""
    if name not in _STATEMENT_MAGICS:
        return ""
    options = r"--[\w=:.-]+"
    if with_value := _STATEMENT_MAGICS[name]:
        options += rf"|-[a-zA-Z]*?[{with_value}] *\S+|-[a-zA-Z]+"
    code = re.sub(rf"\A\s*(?:(?:{options})(?:\s+|\Z))*", "", arguments)
    # A magic may be given another one, as in `%time !make` or `%time rows = %sql SELECT 1`.
    _, value = _extent(code, 0)
    if value is not None:
        code = code[:value] + UNKNOWN_VALUE
    return code if _bare(code) and is_valid_python(code) else ""


def _bare(code: str) -> str:
    """Return code without its comments, the contents of its strings, and the space around it."""
    return STRING_OR_COMMENT.sub(lambda found: "" if found[0][0] == "#" else "''", code).strip()


def _line_ends(code: str) -> str:
    return "\n" * code.count("\n")


def _matched(pattern: re.Pattern[str], text: str, start: int) -> str:
    found = pattern.match(text, start)
    return found[0] if found else ""
