"""Choose the parts of the outlines that matter, and the positions that the analyzer is asked about."""

from collections.abc import Collection, Iterator

from ..syntax.tree import Position
from ..target import BUILTINS
from .outline import CallSite, Expression, Outline


def drop_needless_calls(outlines: Collection[Outline]) -> None:
    """Remove the calls that neither lead into the source nor say anything of their arguments."""
    functions = {
        one.short_name for outline in outlines for one in outline.functions if one.open_parameters
    }
    names = {"__class__", *functions}
    for outline in outlines:
        names |= {one.name.rpartition(".")[2] for one in outline.classes}
        names |= {store.name for store in outline.stores}

    makers = {one.short_name for outline in outlines for one in outline.functions if one.results}

    def may_matter(call: CallSite) -> bool:
        if not call.arguments and call.context is None:
            return call.name in makers
        is_foreign = call.is_member or call.name in BUILTINS
        passes_ours = any(
            value.name in functions or value.variable or value.own_attribute
            for _, value in call.arguments
        )
        return call.name in names or passes_ours or not is_foreign or call.context is not None

    for outline in outlines:
        outline.calls = list(filter(may_matter, outline.calls))


def positions_to_ask(outline: Outline, decorators: Collection[str]) -> tuple[Position, ...]:
    """Return the position of every expression whose type the inference reads, in order.

    `decorators` are those whose functions have their signatures read.
    """
    positions, pending = set(), list(_expressions(outline, decorators))
    for expression in pending:
        pending += [item.value for item in expression.items]
        if expression.position and not expression.known_type:
            positions.add(expression.position)
    return tuple(sorted(positions))


def _expressions(outline: Outline, decorators: Collection[str]) -> Iterator[Expression]:
    for function in outline.functions:
        if function.owner or any(name in decorators for name in function.decorators):
            yield Expression(function.position)
        yield from filter(None, (*function.results, function.result_annotation))
        yield from filter(None, (one.default for one in function.open_parameters))
    for cls in outline.classes:
        yield from cls.bases
    for variable in outline.variables:
        yield Expression(variable.position)
    for call in outline.calls:
        yield call.callee
        yield from (argument for _, argument in call.arguments)
        if call.context and call.context.receiver:
            yield call.context.receiver
    for operation in outline.operations:
        yield from filter(None, (operation.left, operation.right, operation.result))
    yield from (receiver for receiver, _ in outline.reads)
    for store in outline.stores:
        yield from filter(None, (store.value, store.receiver))
