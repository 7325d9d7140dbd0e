"""Say of a callee and of its keywords what holds for the call at hand.

A function's definition is the same wherever it is named, but each call takes an overload of its own.
The syntax narrows those down, and then the analyzer. Where several are left, they are joined.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ...errors import Failure
from ..analyzers.open_file import OpenFile
from ..analyzers.resolver import CallResolver, DefinitionLocation, InferringResolver, Resolver
from ..syntax.calls import Call, Calls
from ..syntax.definitions import SELF_TYPED_KINDS
from ..syntax.headers import written_signature
from ..syntax.parsed_file import Identifier, ParsedFile
from ..syntax.signatures import joined_parameter
from ..syntax.tree import Position
from ..syntax.type_names import is_informative, normalise_type
from .callables import function_around, function_run_by, parameter_of
from .definition_index import Answer, DefinitionIndex, Target
from .overloads import Variant, described_by, fitting, most_like, variants_of

# A type variable, or the keywords of a `ParamSpec` or a `TypedDict`. None is the type of one keyword.
_OF_NO_KEYWORD = re.compile(r"\w*T(?:_co|_contra)?|\w+\.kwargs|(?:\w+\.)?Unpack\[.*")
# An analyzer is not shown all the arguments of a very wide call.
_MAX_ARGUMENTS = 500


@dataclass(eq=False)
class _Choice:
    """The variants of a function that one call may take.

    Attributes:
        variants: Those that are left.
        callee: The name at which an analyzer can be asked for the one, if that is worth doing.
        deciding: The positions of the arguments whose types decide among them.
    """

    variants: list[Variant]
    callee: Identifier | None = None
    deciding: Sequence[Position | None] = ()


class CallSites:
    """The calls of one file, which must be open in the `definition_index`."""

    def __init__(
        self,
        parsed: ParsedFile,
        resolver: Resolver,
        definition_index: DefinitionIndex,
        found: Mapping[Identifier, Answer],
        receivers: Mapping[Identifier, Identifier],
    ) -> None:
        """`found` is read when `answers` is called, and must then hold what those rest on."""
        self._resolver, self._index = resolver, definition_index
        self._found, self._receivers = found, receivers
        self._parsed, self._calls = parsed, Calls(parsed)
        self._identifiers = {one.position: one for one in parsed.identifiers()}
        # The method that runs for each object that is called with keywords.
        self._methods: dict[Identifier | None, Target] = {}
        self._choices: dict[tuple[int, DefinitionLocation], tuple[Call, _Choice]] = {}

    def callee_of(self, identifier: Identifier) -> Identifier | None:
        """Return the name of what a keyword is passed to, whose definition its own rests on."""
        call = self._calls.of(identifier) if identifier.role == "keyword" else None
        return self._callee(call) if call else None

    def answers(
        self, identifiers: list[Identifier], open_file: OpenFile
    ) -> dict[Identifier, Answer]:
        """Return what holds for each overloaded function and each keyword among some identifiers."""
        functions, keywords = {}, {}
        self._ask_for_methods(identifiers, open_file)
        for identifier in identifiers:
            target = self._target_of(identifier)
            if identifier.role == "keyword":
                keywords[identifier] = self._choice_for_keyword(identifier, target)
            elif target and target.definition.is_overloaded and identifier.role != "binding":
                call = self._calls.of(identifier) if identifier.role != "dotted" else None
                functions[identifier] = target, self._choice(target, call)
        self._ask_for_overloads(open_file)

        parameters = {
            keyword: (choice and self._parameter(keyword, choice)) or self._target_of(keyword)
            for keyword, choice in keywords.items()
        }
        return self._typed(parameters, open_file) | {
            identifier: Answer(described_by(target, choice.variants))
            for identifier, (target, choice) in functions.items()
        }

    # Choosing overloads.

    def _target_of(self, identifier: Identifier) -> Target | None:
        return self._found[identifier].target

    def _callee(self, call: Call) -> Identifier | None:
        return self._identifiers.get(call.callee) if call.callee else None

    def _ask_for_methods(self, identifiers: list[Identifier], open_file: OpenFile) -> None:
        if not isinstance(self._resolver, InferringResolver):
            return
        lost = (one for one in identifiers if one.role == "keyword" and not self._target_of(one))
        objects = [
            callee
            for callee in dict.fromkeys(filter(None, map(self.callee_of, lost)))
            if (target := self._target_of(callee))
            and target.definition.kind not in SELF_TYPED_KINDS
        ]
        for callee, found in open_file.ask(self._resolver.methods_run, objects).items():
            targets = [] if found is Failure.FAILED else list(map(self._index.target, found))
            if len(targets) == 1 and targets[0] and targets[0].definition.kind == "method":
                self._methods[callee] = self._index.as_shown(targets[0])

    def _choice_for_keyword(self, keyword: Identifier, found: Target | None) -> _Choice | None:
        """Return the variants that have a keyword's parameter, or None if what was found stands."""
        if found and not found.definition.has_overloads:
            return None
        call = self._calls.of(keyword)
        if call is None:
            return None
        if found:
            function = function_around(found, self._index)
        else:
            callee = self._callee(call)
            called = self._target_of(callee) if callee else None
            function = function_run_by(called, self._index) if called else None
            function = function or self._methods.get(callee)
        return self._choice(function, call) if function else None

    def _choice(self, function: Target, call: Call | None) -> _Choice:
        if call is None:
            return _Choice(variants_of(function, self._index))
        key = id(call), function.location
        if key not in self._choices:
            self._choices[key] = call, self._first_choice(function, call)
        return self._choices[key][1]

    def _first_choice(self, function: Target, call: Call) -> _Choice:
        """Return what the syntax leaves of a function's variants."""
        variants, callee = variants_of(function, self._index), self._callee(call)
        arguments = [*call.positional, *call.keywords.values()]
        if len(variants) < 2 or len(arguments) > _MAX_ARGUMENTS:
            return _Choice(variants)
        fits = fitting(variants, call, self._index, is_bound=self._is_bound(function, callee))
        if len(fits) < 2 or call.has_star or call.has_double_star:
            return _Choice([fit.variant for fit in fits] or variants)
        deciding = [
            argument.position
            for argument, *met in zip(arguments, *(fit.annotations for fit in fits), strict=True)
            if len(set(met)) > 1 and argument.class_name is None
        ]
        return _Choice([fit.variant for fit in fits], callee, deciding)

    def _is_bound(self, function: Target, callee: Identifier | None) -> bool:
        """Return whether Python passes a function its first argument, in a call of this name."""
        definition = function.definition
        if definition.kind != "method" or definition.method_kind == "staticmethod":
            return False
        # The method runs because a class or an instance is called.
        if definition.method_kind or callee is None or callee.name != definition.name:
            return True
        receiver = self._receivers.get(callee)
        owner = self._target_of(receiver) if receiver else None
        return definition.name != "__new__" and not (owner and owner.definition.kind == "class")

    def _ask_for_overloads(self, open_file: OpenFile) -> None:
        resolver = self._resolver
        choices = [choice for _, choice in self._choices.values() if choice.callee]
        if not choices or not isinstance(resolver, CallResolver):
            return
        deciding: dict[Identifier, list[Position | None]] = {}
        for choice in choices:
            assert choice.callee
            deciding.setdefault(choice.callee, []).extend(choice.deciding)
        shown = open_file.ask(
            lambda callees: resolver.overloads_taken(callees, [deciding[one] for one in callees]),
            list(deciding),
        )
        for choice in choices:
            if choice.callee and (signature := shown[choice.callee]):
                choice.variants = most_like(choice.variants, signature)

    # Describing keywords.

    def _parameter(self, keyword: Identifier, choice: _Choice) -> Target | None:
        """Return the parameter that takes a keyword, with the type that the keyword has there."""
        takers = [
            (variant, parameter)
            for variant in choice.variants
            if (parameter := variant.signature.taking(keyword.name))
        ]
        if not takers:
            return None
        # One that has the keyword's own name says more than `**options`.
        takers.sort(key=lambda taker: taker[1].kind == "var_keyword")
        variant, first = takers[0]
        target = parameter_of(variant.target, first.name, self._index)
        if target is None:
            return None
        parameter = joined_parameter([parameter for _, parameter in takers])
        definition, annotation = target.definition, parameter.annotation
        if parameter != first:
            text = written_signature([parameter], None)[1:-1].removeprefix("*, ")
            definition = replace(definition, text=text, declared_type=annotation)
        if parameter.kind == "var_keyword":
            is_known = annotation and not _OF_NO_KEYWORD.fullmatch(annotation)
            definition = replace(definition, declared_type=annotation if is_known else None)
        return target._replace(definition=definition)

    def _typed(
        self, parameters: dict[Identifier, Target | None], open_file: OpenFile
    ) -> dict[Identifier, Answer]:
        """Where no annotation tells a keyword's type, give it its parameter's, or else its value's."""
        untyped = {
            keyword: target
            for keyword, target in parameters.items()
            if not (target and _says_something(target.definition.declared_type))
        }
        of_values = self._value_types(list(untyped), open_file)
        of_parameters = self._inferred_types(untyped)
        answers = {}
        for keyword, target in parameters.items():
            own, passed = of_parameters.get(keyword), of_values.get(keyword)
            raw_type = passed if _says_something(passed) and not _says_something(own) else own
            if target and raw_type:
                target = target._replace(definition=replace(target.definition, declared_type=None))
            answers[keyword] = Answer(target, raw_type, self._found[keyword].has_failed)
        return answers

    def _value_types(
        self, keywords: list[Identifier], open_file: OpenFile
    ) -> dict[Identifier, str | None]:
        """Return the type of the value after each keyword."""
        resolver = self._resolver
        values = {one: call.keywords[one.name] for one in keywords if (call := self._calls.of(one))}
        types = {keyword: value.class_name for keyword, value in values.items()}
        if isinstance(resolver, InferringResolver):
            positions = {one: value.position for one, value in values.items() if value.position}
            inferred = open_file.ask(
                lambda asked: resolver.value_types([positions[one] for one in asked]),
                list(positions),
            )
            types |= {
                one: text for one, text in inferred.items() if not self._is_of_call(one, text)
            }
        # A parameter that is passed None is meant for other values too.
        return {keyword: text for keyword, text in types.items() if text != "None"}

    def _is_of_call(self, keyword: Identifier, type_text: str | None) -> bool:
        """Return whether this may be the type of a keyword's whole call.

        pyrefly gives that for the arguments of a class whose constructor it cannot see.
        """
        call = self._calls.of(keyword)
        callee = self._parsed.node_at(*call.callee) if call and call.callee else None
        return bool(
            callee and type_text and normalise_type(type_text) == self._parsed.source(callee)
        )

    def _inferred_types(
        self, parameters: dict[Identifier, Target | None]
    ) -> dict[Identifier, str | None]:
        """Return what was inferred for the keywords' own parameters, where those are in the source."""
        if not isinstance(self._resolver, InferringResolver):
            return {}
        own = {
            keyword: (target.path, target.location.position)
            for keyword, target in parameters.items()
            if target and target.path is not None and not target.definition.declared_type
            if target.definition.kind == "parameter" and not target.definition.text.startswith("*")
        }
        return dict(zip(own, self._resolver.parameter_types(list(own.values())), strict=True))


def _says_something(type_text: str | None) -> bool:
    return type_text is not None and is_informative(normalise_type(type_text))
