"""argparse: the namespace that a parser gives has each of its options as an attribute."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from ..analyzers.hints import PREFIX
from ..inference.findings import Attribute, Cast, Explained, Finding, Framework, Narrowed
from ..inference.hint_writer import instance_type
from ..inference.outline import AttributeStore, CallSite, Expression
from ..inference.program import Program
from ..inference.types import BOOL, INT, NONE, STR, UNKNOWN, Type, Types, merged, results_of, union
from .handovers import Handovers, Holder
from .reading import (
    converted_by,
    functions_meant,
    has_hidden_keywords,
    is_from,
    is_name,
    is_set,
    list_of,
    origins,
    supply_first,
    text_of,
)

_NAMESPACE = Type("argparse.Namespace")
_ANY_NAMESPACE = re.compile(rf"argparse\.Namespace|.*\.{PREFIX}\w+_Namespace")
# Where more parsers' namespaces meet, they are a mere `Namespace` again.
_MAX_NAMESPACES = 4
_PARSING = (
    "parse_args",
    "parse_intermixed_args",
    "parse_known_args",
    "parse_known_intermixed_args",
)
# What is added to the result of one of these is added to its receiver.
_PARTS = ("add_argument_group", "add_mutually_exclusive_group", "add_subparsers", "add_parser")
_ADDING = ("add_argument", "add_subparsers", "set_defaults")


def _find(program: Program) -> Iterator[Finding]:
    for path, call, _ in program.calls_named("add_argument"):
        if (converter := call.keyword("type")) and is_from(program, path, call, "argparse"):
            yield Explained(path, call.callee)
            for function in functions_meant(program, path, converter):
                yield from supply_first(function, union(STR))
    yield from _namespaces(program)


def _namespaces(program: Program) -> Iterator[Finding]:
    parsings = [
        (path, call, context)
        for path, call, context in program.calls_named(*_PARSING)
        if len(call.positional) < 2 and not call.keyword("namespace")
    ]
    if not parsings:
        return
    handovers = Handovers(program)
    parsers, stores = _Parsers(program, handovers), _stores_by_class(program)
    made: dict[Holder, Types] = {}
    for path, call, context in parsings:
        result = results_of(program.types_of(path, call.callee))
        pair = Type("builtins.tuple", (union(_NAMESPACE), list_of(union(STR))))
        if context.receiver is None or result not in (union(_NAMESPACE), union(pair)):
            continue
        if options := parsers.options(handovers.holder(path, context.receiver, call.owner)):
            cast = Cast(path, context.span, union(_NAMESPACE), options)
            (own,) = made_up = instance_type(program, cast)
            attributes = _joined([*options, *_stored(program, stores[own.name])])
            yield cast._replace(types=result, attributes=attributes)
            if result == {_NAMESPACE}:
                made[path, call.end] = made_up
    yield from _follow(program, handovers, made)


def _stores_by_class(program: Program) -> dict[str, list[tuple[str, AttributeStore]]]:
    found = defaultdict(list)
    for path, outline in program.outlines.items():
        for store in outline.stores:
            if store.receiver and store.into == "attribute":
                for one in program.types_of(path, store.receiver):
                    found[one.name].append((path, store))
    return found


def _stored(program: Program, stores: list[tuple[str, AttributeStore]]) -> Iterator[Attribute]:
    """Yield what the code itself assigns to a namespace, as in `args.device = ...`."""
    for path, store in stores:
        yield Attribute(store.name, program.types_of(path, store.value), store.position, path)


def _joined(attributes: Iterable[Attribute]) -> list[Attribute]:
    """Return each name once, with all its types, where it is first named. They are grouped by file."""
    found: dict[str, Attribute] = {}
    for one in attributes:
        first = found.get(one.name, one)
        place = first if first.position else one
        found[one.name] = place._replace(types=merged(first.types | one.types))
    usable = (one for name, one in found.items() if is_name(name))
    return sorted(usable, key=lambda one: (one.path, one.name))


def _follow(program: Program, handovers: Handovers, held: dict[Holder, Types]) -> Iterator[Finding]:
    """Keep each namespace's attributes through the functions that call it a mere `Namespace`."""
    handed, results = {}, {}
    waiting = list(held)
    while waiting:
        holder = waiting.pop()
        reached = [*handovers.copies(holder), *handovers.in_subclasses(holder)]
        handed[holder] = list(handovers.passed_on(holder))
        reached += [(one.function.path, one.parameter.position) for one in handed[holder]]
        for function, path, call in handovers.returned_to(holder):
            # What a function only hands back is another namespace for each caller.
            if len(function.outline.results) == 1 and not function.outline.returns_only_parameters:
                reached.append((path, call.end))
                if function.outline.has_return_annotation:
                    results[reached[-1]] = path, call
        for other in reached:
            joined = held.get(other, union()) | held[holder]
            if _NAMESPACE in joined or len(joined) > _MAX_NAMESPACES:
                joined = union(_NAMESPACE)
            if joined != held.get(other):
                held[other] = joined
                waiting.append(other)
    narrowed = {}
    for holder, own in handed.items():
        for function, parameter, (_, value, path, _) in own:
            taken, seen = held[function.path, parameter.position], program.types_of(path, value)
            if namespaces := {one for one in seen if _ANY_NAMESPACE.fullmatch(one.name)}:
                given = taken if _NAMESPACE in taken else held[holder]
                program.retype(path, value, seen - namespaces | given)
            if parameter.annotation_name == "Namespace":
                narrowed[function.path, parameter.position] = Narrowed(function, parameter, taken)
    yield from narrowed.values()
    for holder, (path, call) in results.items():
        if (
            call.start
            and call.end
            and results_of(program.types_of(path, call.callee)) == {_NAMESPACE}
        ):
            yield Cast(path, (call.start, call.end), held[holder])


class _Parsers:
    """The options that are added to each holder of a parser, or of a part of one."""

    def __init__(self, program: Program, handovers: Handovers) -> None:
        self._handovers = handovers
        self._own: dict[Holder, list[Attribute]] = defaultdict(list)
        self._parts: dict[Holder, list[Holder]] = defaultdict(list)
        for path, call, context in program.calls_named("ArgumentParser", *_PARTS, *_ADDING):
            parents = call.keyword("parents")
            for item in parents.items if parents else ():
                self._parts[path, call.end].append(handovers.holder(path, item.value, call.owner))
            if context.receiver is None:
                continue
            # A receiver of unknown type counts only if it turns out to hold a parser.
            receiver = handovers.holder(path, context.receiver, call.owner)
            if call.name in _PARTS:
                self._parts[receiver].append((path, call.end))
            callees = origins(program, path, call.callee)
            if call.name in _ADDING and all(name.startswith("argparse.") for name in callees):
                self._own[receiver] += _options(program, path, call)

    def options(self, parser: Holder) -> list[Attribute]:
        """Return the options of the parser in a holder, wherever they are added."""
        handovers = self._handovers
        # Each with whether its callers and heirs count. Those of a shared helper have parsers of their own.
        waiting, seen = [(parser, True)], {(parser, True)}
        for holder, is_outer in waiting:
            near = [(one, is_outer) for one in handovers.originals(holder)]
            near += [(one, is_outer) for one in handovers.copies(holder)]
            near += [(one, is_outer and is_given) for one, is_given in handovers.results(holder)]
            near += [(one, False) for one in self._parts.get(holder, ())]
            near += [
                ((one.function.path, one.parameter.position), False)
                for one in handovers.passed_on(holder)
            ]
            near += [(one, False) for one in handovers.in_bases(holder)]
            if is_outer:
                outer = (*handovers.arguments(holder), *handovers.in_subclasses(holder))
                near += [(one, True) for one in outer]
            new = [one for one in dict.fromkeys(near) if one not in seen]
            seen.update(new)
            waiting += new
        found = {one for holder, _ in seen for one in self._own.get(holder, ())}
        return sorted(found, key=lambda one: (one.path, one.position or (0, 0), one.name))


def _options(program: Program, path: str, call: CallSite) -> Iterator[Attribute]:
    """Yield the attributes that one call adds."""
    if call.name == "set_defaults":
        for keyword, value in call.arguments:
            yield Attribute(keyword, program.types_of(path, value), None, path)
        return
    dest, flags = call.keyword("dest"), [text_of(one) or "" for one in call.positional]
    if call.name == "add_subparsers":
        if dest and dest.literal:
            types = union(STR) if is_set(call, "required") else union(STR, NONE)
            yield Attribute(dest.literal, types, dest.position, path)
    elif flags and all(flags):
        is_optional = flags[0].startswith("-")
        longest = max(flags, key=lambda flag: flag.startswith("--"))
        name = text_of(dest) if dest else longest.lstrip("-").replace("-", "_")
        if name and (types := _option_types(program, path, call, is_optional)):
            yield Attribute(name, types, call.positional[0].position, path)


def _option_types(program: Program, path: str, call: CallSite, is_optional: bool) -> Types:
    def given(keyword: str, otherwise: Type) -> Types:
        value = call.keyword(keyword)
        return program.types_of(path, value) if value else union(otherwise)

    action, nargs, default = (call.keyword(name) for name in ("action", "nargs", "default"))
    kind = (text_of(action) or action.imported) if action else "store"
    item = _converted(program, path, call.keyword("type"))
    if nargs is None or nargs.literal == "None":
        value = item
    elif nargs.literal == "?":
        value = item | _as_parsed(given("const", NONE), item) if is_optional else item
    else:
        is_list = nargs.literal or nargs.imported or given("nargs", NONE) == {INT}
        value = list_of(item) if is_list else union(UNKNOWN)
    values = {
        "store": value,
        "store_true": union(BOOL),
        "store_false": union(BOOL),
        "argparse.BooleanOptionalAction": union(BOOL),
        "store_const": given("const", NONE),
        "append": list_of(value),
        "extend": list_of(item),
        "append_const": list_of(given("const", NONE)),
        "count": union(INT),
    }
    if kind in ("help", "version"):
        return union()
    if kind not in values or has_hidden_keywords(call):
        return union(UNKNOWN)
    may_be_left_out = not is_set(call, "required") if is_optional else text_of(nargs) in ("?", "*")
    if not may_be_left_out or (default and default.imported == "argparse.SUPPRESS"):
        return values[kind]
    if default is None and (kind in ("store_true", "store_false") or text_of(nargs) == "*"):
        return values[kind] | (union(NONE) if is_optional and nargs else union())
    return values[kind] | _as_parsed(given("default", NONE), item)


def _converted(program: Program, path: str, converter: Expression | None) -> Types:
    if converter is None or converter.literal == "None":
        return union(STR)
    if origins(program, path, converter) == {"argparse.FileType"}:
        return union(Type("typing.IO"))
    return converted_by(program, path, converter)


def _as_parsed(types: Types, item: Types) -> Types:
    """A default that is a string goes through the option's `type`, and any other stays as it is."""
    return types - {STR} | item if STR in types else types


FRAMEWORK = Framework(calls=("ArgumentParser", *_PARSING, *_PARTS, *_ADDING), find=_find)
