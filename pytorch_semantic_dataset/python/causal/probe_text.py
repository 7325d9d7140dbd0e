"""Write the probes of one batch into a copy of the text that ends with the last of them.

The probes of an insertion point form a list on a line of its own. For a cursor on the last line of

    def drive(motor: Engine):
        ready = motor.start(2).real

the analyzer is shown something like this, in which that line is gone:

    def drive(motor: Engine):
        [motor.__probe__, motor.start(), (__probe__ := motor.start(2)).__probe__, ]

The first probe asks about a value and its members, and the second about a call's parameters. The
third value does not end in a name that could be asked about, so it is given one.

To answer for one expression, ty works out all the types in its scope, and at the top of a module
that includes whatever is imported. So there the list gets a scope of its own, as a class's body.
"""

from typing import NamedTuple

from ..syntax.parsed_file import Identifier, Role
from .lines import InsertionPoint

PLACEHOLDER = "__probe__"
# The time that a question takes grows with the width of its line.
_PROBES_PER_LINE = 500
# More than the width of any line of probes.
_OFFSETS_PER_LINE = 2**20

# An expression, and where it is asked about.
ProbeKey = tuple[InsertionPoint, str]


class Question(NamedTuple):
    """An expression to ask about: for its parameters if `is_call`, and else for its value."""

    expression: str
    is_call: bool


# The questions at each insertion point of a probe batch. The points are in order.
Batch = dict[InsertionPoint, list[Question]]


class Probe(NamedTuple):
    """An expression as it stands in the probe text.

    Attributes:
        point: The insertion point, whose line is that of the original text.
        expression: The expression's code.
        subject: The expression's last name, to ask for its definition and type.
        follower: The position after its dot or inside its call, to ask for members or parameters.
    """

    point: InsertionPoint
    expression: str
    subject: Identifier
    follower: Identifier

    @property
    def key(self) -> ProbeKey:
        return self.point, self.expression

    @property
    def receiver_key(self) -> ProbeKey:
        """The key of the expression before the subject's dot. No probe has it if there is none."""
        is_member = self.subject.role == "member"
        return self.point, self.expression.rpartition(".")[0] if is_member else ""


class ProbeText(NamedTuple):
    """A text with probes in it. `inserted_lines` are the ascending numbers of their lines.

    It holds the source above `last_line`, which counts as in the original text.
    """

    text: str
    values: list[Probe]
    calls: list[Probe]
    inserted_lines: list[int]
    last_line: int


def insert_probes(source_lines: list[str], batch: Batch) -> ProbeText:
    """Return the source above the batch's last insertion point, with all its probes put in."""
    lines: list[str] = []
    values: list[Probe] = []
    calls: list[Probe] = []
    inserted_lines: list[int] = []
    for point, questions in batch.items():
        already_copied = len(lines) - len(inserted_lines)
        lines += source_lines[already_copied : point.line - 1]
        for start in range(0, len(questions), _PROBES_PER_LINE):
            line = _ProbeLine(point, number=len(lines) + 1)
            for question in questions[start : start + _PROBES_PER_LINE]:
                if question.is_call:
                    calls.append(line.add(question.expression, ending="()"))
                else:
                    values.append(line.add(question.expression, ending=f".{PLACEHOLDER}"))
            lines.append(line.finished())
            inserted_lines.append(line.number)
    # A `try` without a handler would be a syntax error.
    lines += [f"{indent}finally: pass" for indent in reversed(max(batch).open_tries)]
    return ProbeText("\n".join(lines) + "\n", values, calls, inserted_lines, max(batch).line)


class _ProbeLine:
    """A line of probes that is being written."""

    def __init__(self, point: InsertionPoint, number: int) -> None:
        self.number = number
        self._point = point
        self._code = f"{point.indent}[" if point.scope else f"{point.indent}class {PLACEHOLDER}: ["

    def add(self, expression: str, ending: str) -> Probe:
        """Append an expression and its `ending`, which begins with a dot or a bracket."""
        receiver, _, name = expression.rpartition(".")
        if name.isidentifier():
            self._code += expression
            role: Role = "member" if receiver else "name"
            subject = self._identifier(name, len(self._code) - len(name), role)
        else:
            subject = self._identifier(PLACEHOLDER, len(self._code) + 1, "binding")
            self._code += f"({PLACEHOLDER} := {expression})"
        follower = self._identifier(PLACEHOLDER, len(self._code) + 1, "member")
        self._code += f"{ending}, "
        return Probe(self._point, expression, subject, follower)

    def finished(self) -> str:
        return f"{self._code}]"

    def _identifier(self, name: str, column: int, role: Role) -> Identifier:
        # A resolver uses `start` only to tell questions apart, and `scope` only to group them, so
        # neither has to be true to the text.
        return Identifier(
            name=name,
            start=self.number * _OFFSETS_PER_LINE + column,
            line=self.number,
            column=column,
            role=role,
            scope=self.number,
            owner=self._point.owner,
        )
