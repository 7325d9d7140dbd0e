"""Narrow the values of a name, or of a dotted name, by the tests and jumps on the way to its use.

Jedi knows only `isinstance`, only for a name without values, and takes it to hold in the `else` too.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from jedi.inference.base_value import NO_VALUES, ValueSet
from jedi.inference.compiled import builtin_from_name

from ...syntax.tree import Position
from .values import ancestry, class_name, is_instance, is_none, is_unknown, joined, unknown

BLOCKS = ("suite", "file_input")
EXITS = ("return", "raise")
_JUMPS = (*EXITS, "break", "continue")
_SCOPES = ("funcdef", "lambdef", "classdef")
_CHAINS = ("atom_expr", "power")


class Narrowing:
    """What is known of a dotted name at one of its uses."""

    def __init__(self, context: Any, use: Any, dotted_name: str) -> None:
        self._context, self._name = context, dotted_name
        # Each is a statement that has run, or a test with its outcome. The outermost comes first.
        self._steps: list[tuple[Any, bool | None]] = []
        node = use
        while node.parent and node.type not in _SCOPES:
            self._steps += reversed(list(self._steps_before(node)))
            node = node.parent
        self._steps.reverse()

    def __bool__(self) -> bool:
        return bool(self._steps)

    def of(self, values: Any, since: Position) -> Any:
        """Return those of a binding's values that reach the use. No values stand for unknown ones.

        Args:
            values: The values.
            since: Where they were bound. What is tested before that is another value.
        """
        values = values or unknown(self._context.inference_state)
        for node, outcome in self._steps:
            if outcome is None:
                values = self._after(node, values, since)
            elif since < node.end_pos:
                values = self._tested(node, outcome, values)
        return values

    def _steps_before(self, node: Any) -> Iterator[tuple[Any, bool | None]]:
        """Yield what must have happened in a node's parent for the node to run."""
        parent = node.parent
        # A comprehension does not see what the class around it binds.
        if parent.type in BLOCKS and getattr(parent.parent, "type", None) != "classdef":
            statements = _statements_about(self._context.inference_state, parent)
            for statement in statements.get(self._name, ()):
                if statement.end_pos <= node.start_pos:
                    yield statement, None
        for test, outcome in _outcomes_before(node):
            if self._name in _subjects(test):
                yield test, outcome

    def _after(self, statement: Any, values: Any, since: Position) -> Any:
        """Return the values that get past a statement."""
        if statement.type == "assert_stmt":
            is_later = since < statement.start_pos
            return self._tested(statement.assertion, True, values) if is_later else values
        if statement.type == "expr_stmt":
            return NO_VALUES if since < statement.start_pos else values
        if since >= statement.children[1].end_pos:
            return values
        branches = [(test, ends(block, _JUMPS, self._name)) for test, block in _branches(statement)]
        if not any(is_dead_end for _, is_dead_end in branches):
            return values
        passed = NO_VALUES
        for test, is_dead_end in branches:
            if not is_dead_end:
                passed |= self._tested(test, True, values) if test else values
            values = self._tested(test, False, values) if test else NO_VALUES
        return passed | values

    def _tested(self, test: Any, outcome: bool, values: Any) -> Any:
        """Return the values for which a test may have this outcome."""
        test = _bare(test)
        if not values:
            return values
        if test.type == "not_test":
            return self._tested(test.children[1], not outcome, values)
        if test.type in ("and_test", "or_test"):
            # The outcome with which the evaluation goes on to the next part.
            onward, decided = test.type == "and_test", NO_VALUES
            for part in test.children[::2]:
                if outcome != onward:
                    decided |= self._tested(part, outcome, values)
                values = self._tested(part, onward, values)
            return values if outcome == onward else decided
        if self._name not in _subjects(test):
            return values
        if classes := _tested_classes(test):
            return _instances(values, self._classes(classes), outcome)
        if test.type == "comparison" and outcome == (test.children[1] in ("is", "==")):
            return ValueSet([builtin_from_name(self._context.inference_state, "None")])
        is_set = outcome or test.type == "comparison"
        return values.filter(lambda value: not is_none(value)) if is_set else values

    def _classes(self, node: Any) -> Any:
        """Return the classes in the second argument of `isinstance`, or the unknown value."""
        classes = joined(
            value.merge_types_of_iterate() if value.array_type == "tuple" else ValueSet([value])
            for value in self._context.infer_node(node)
        )
        others = classes.filter(lambda value: value.api_type != "class")
        known = classes.filter(lambda value: value.api_type == "class")
        return known | unknown(self._context.inference_state) if others or not known else known


def _instances(values: Any, classes: Any, outcome: bool) -> Any:
    """Return the values for which `isinstance(value, classes)` may have this outcome."""
    known = [cls for cls in classes if not is_unknown(cls)]
    certain = values.filter(lambda value: any(is_instance(value, cls) for cls in known))
    others = [value for value in values if value not in set(certain)]
    if not outcome:
        return ValueSet(others)
    names = {"object" if is_unknown(value) else class_name(value.py__class__()) for value in others}
    possible = [cls for cls in classes if names & ancestry(cls) or (others and is_unknown(cls))]
    # An annotation may be too narrow, and a class may have been registered with an abstract one.
    found = certain | ValueSet(possible).execute_annotation(None)
    return found or classes.execute_annotation(None)


def ends(node: Any, jumps: tuple[str, ...], dotted_name: str | None = None) -> bool:
    """Return whether every path through a block or statement jumps away, or assigns to the name."""
    if node.type in ("suite", "simple_stmt", "async_stmt"):
        return any(ends(child, jumps, dotted_name) for child in reversed(node.children))
    if node.type == "expr_stmt":
        return dotted_name is not None and dotted_name in _targets(node)
    if node.type == "with_stmt":
        return ends(node.children[-1], jumps, dotted_name)
    if node.type == "if_stmt":
        branches = list(_branches(node))
        has_else = branches[-1][0] is None
        return has_else and all(ends(block, jumps, dotted_name) for _, block in branches)
    if node.type == "try_stmt":
        is_done = [ends(block, jumps, dotted_name) for block in node.children[2::3]]
        after = [key in ("else", "finally") for key in node.children[::3]]
        handlers = [
            done for done, is_after in zip(is_done[1:], after[1:], strict=True) if not is_after
        ]
        body = [done for done, is_after in zip(is_done, after, strict=True) if is_after]
        return any([is_done[0], *body]) and all(handlers)
    if node.type == "while_stmt":
        return bool(node.children[1] == "True") and "break" not in node.get_code()
    first = node.get_first_leaf()
    return first.type == "keyword" and first.value in jumps


def dotted_name_of(parts: list[Any]) -> str | None:
    """Return the `a.b.c` that a name and its trailers spell, or None if they are anything else."""
    first, *trailers = parts
    if first.type != "name" or any(
        trailer.type != "trailer" or trailer.children[0] != "." for trailer in trailers
    ):
        return None
    return ".".join([first.value, *(trailer.children[1].value for trailer in trailers)])


def _dotted(node: Any) -> str | None:
    node = _bare(node)
    if node.type == "namedexpr_test":
        node = node.children[0]
    return dotted_name_of(node.children if node.type in _CHAINS else [node])


def _bare(node: Any) -> Any:
    while node.type == "atom" and node.children[0] == "(" and len(node.children) == 3:
        node = node.children[1]
    return node


def _branches(statement: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the test and the block of each branch of an `if` or a `while`. An `else` has no test."""
    children = statement.children
    for index, child in enumerate(children):
        if child == ":":
            test = children[index - 1]
            yield (None if test == "else" else test), children[index + 1]


def _outcomes_before(node: Any) -> Iterator[tuple[Any, bool]]:
    """Yield the tests in a node's parent that decide whether it runs, each with its outcome then."""
    parent = node.parent
    children = parent.children
    if parent.type in ("if_stmt", "while_stmt"):
        for test, block in _branches(parent):
            if test and test.end_pos <= node.start_pos:
                yield test, block is node
    elif parent.type == "test" and node is not children[2]:
        yield children[2], node is children[0]
    elif parent.type in ("and_test", "or_test"):
        for test in children[: children.index(node) : 2]:
            yield test, parent.type == "and_test"
    elif parent.type == "comp_if" and node is not children[1]:
        yield children[1], True
    elif (
        parent.type in ("testlist_comp", "argument", "dictorsetmaker") and node is not children[-1]
    ):
        clause = children[-1]
        while clause.type in ("comp_for", "sync_comp_for", "comp_if"):
            if clause.type == "comp_if":
                yield clause.children[1], True
            clause = clause.children[-1]


def _subjects(test: Any) -> set[str | None]:
    """Return the dotted names that a test tells about: by truth, by None or by `isinstance`."""
    test = _bare(test)
    if test.type in ("not_test", "and_test", "or_test"):
        return {name for part in test.children for name in _subjects(part)}
    if test.type == "comparison":
        left, operator, *right = test.children
        is_identity = operator in ("is", "==", "!=") or operator.get_first_leaf() == "is"
        return {_dotted(left)} if is_identity and right == ["None"] else set()
    classes = _tested_classes(test)
    return {_dotted(classes.parent.children[0] if classes else test)}


def _tested_classes(test: Any) -> Any:
    """Return the second argument of a call of `isinstance`, and None for any other test."""
    if test.type not in _CHAINS or len(test.children) != 2:
        return None
    function, call = test.children
    if function.type != "name" or function.value != "isinstance" or call.type != "trailer":
        return None
    arguments = call.children[1]
    is_plain = arguments.type == "arglist" and len(arguments.children) > 2
    return arguments.children[2] if is_plain and arguments.children[2].type != "argument" else None


def _targets(assignment: Any) -> set[str | None]:
    """Return the plain names that a statement gives a value."""
    operator = assignment.children[1]
    if operator.type == "annassign" and len(operator.children) == 2:
        return set()
    return {name.value for name in assignment.get_defined_names() if name.parent.type != "trailer"}


def _statements_about(state: Any, block: Any) -> dict[str | None, list[Any]]:
    """Return the statements of a block that may test or assign to each dotted name, in order."""
    indexes = state.memoize_cache.setdefault(_statements_about, {})
    if block not in indexes:
        indexes[block] = index = defaultdict(list)
        for statement in _statements(block):
            for name in _names_in(statement):
                index[name].append(statement)
    return indexes[block]  # type: ignore[no-any-return]


def _names_in(statement: Any) -> set[str | None]:
    if statement.type == "assert_stmt":
        return _subjects(statement.assertion)
    if statement.type == "expr_stmt":
        return _targets(statement)
    names: set[str | None] = set()
    if statement.type == "if_stmt":
        for test, block in _branches(statement):
            names |= _subjects(test) if test else set()
            names.update(*map(_names_in, _statements(block)))
    return names


def _statements(block: Any) -> Iterator[Any]:
    # At the end of an unfinished text, a block may be a single statement without its line break.
    for child in block.children if block.type in BLOCKS else [block]:
        yield from child.children if child.type == "simple_stmt" else [child]
