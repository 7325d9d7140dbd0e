"""Work out the type of each slot, from all that flows into it.

It is the union of all that is put in. If some of that is of unknown type, `Unknown` is in the union,
unless the slot is *settled*: its docstring names the type, or the `clues` about it leave no real doubt.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ..syntax.tree import Position
from .clues import Judge
from .inflows import AttributeSlot, FlowGraph, Inflow, Slot, VariableSlot
from .types import NONE, UNKNOWN, Types


class Solution(NamedTuple):
    """The type of each slot.

    Attributes:
        attributes: Those of which an analyzer would see only a part, each with its first store.
        shared: The type of each variable that is also assigned under `global` or `nonlocal`.
        items: What is put into the container that each variable holds.
    """

    types: dict[Slot, Types]
    attributes: dict[AttributeSlot, Position]
    shared: dict[VariableSlot, Types]
    items: Mapping[VariableSlot, Types]


def solve_flows(graph: FlowGraph, judge: Judge) -> Solution:
    """Return the type of every slot. What the judge concludes is added to the graph."""
    inflows, settled = graph.inflows, set(graph.stated)
    _hand_clues_back(inflows)
    # A docstring tends to leave out the None that the code allows for.
    for slot in settled:
        inflows[slot].types |= inflows[slot].clues.allowed_none(inflows[slot].types)
    types = _propagate(inflows, settled)
    # What is settled flows on, and so may settle more. Protocols are a last resort.
    for conclude in (judge.conclude, judge.conclude, judge.protocol):
        judge.learn((inflow.clues, types[slot]) for slot, inflow in inflows.items())
        for slot, inflow in inflows.items():
            path = slot.path if isinstance(slot, VariableSlot) else slot.owner.path
            is_open = UNKNOWN in types[slot] or types[slot] == {NONE}
            if is_open and (found := conclude(inflow.clues, types[slot], path)):
                inflow.types |= found | inflow.clues.allowed_none(found)
                settled.add(slot)
        types = _propagate(inflows, settled)
    attributes = {
        slot: graph.first_stores[slot.owner, slot.name]
        for slot in inflows
        if isinstance(slot, AttributeSlot) and slot.into == "attribute"
        if slot in settled or _is_seen_in_part(slot, types[slot], inflows)
    }
    return Solution(types, attributes, graph.shared, graph.items)


def _hand_clues_back(inflows: Mapping[Slot, Inflow]) -> None:
    """Let what is done with a value count for the slots that it came from, two steps back."""
    for _ in range(2):
        given = [(one.origins, one.clues.of_use()) for one in inflows.values() if one.origins]
        for origins, clues in given:
            for origin in origins:
                inflows[origin].clues.add(clues)


def _propagate(inflows: Mapping[Slot, Inflow], settled: set[Slot]) -> dict[Slot, Types]:
    """Return each slot's own types, with those of all the slots that flow into it."""
    types = {
        slot: frozenset(inflow.types - {UNKNOWN} if slot in settled else inflow.types)
        for slot, inflow in inflows.items()
    }
    targets: dict[Slot, list[Slot]] = defaultdict(list)
    for slot, inflow in inflows.items():
        for source in inflow.sources:
            targets[source].append(slot)
    pending = [(source, types[source]) for source in targets if source in types]
    while pending:
        source, arriving = pending.pop()
        for slot in targets.get(source, ()):
            new = arriving - types[slot]
            if new := new - {UNKNOWN} if slot in settled else new:
                types[slot] |= new
                pending.append((slot, new))
    return {slot: found or frozenset({UNKNOWN}) for slot, found in types.items()}


def _is_seen_in_part(slot: AttributeSlot, types: Types, inflows: Mapping[Slot, Inflow]) -> bool:
    """Return whether an attribute's first store, which is all that an analyzer sees, says too little."""
    has_more_stores = inflows[slot].clues.count > 1
    if any(frozenset() in one.arguments for one in types):
        return has_more_stores or slot._replace(into="item") in inflows
    return has_more_stores and len({one.name for one in types}) > 1
