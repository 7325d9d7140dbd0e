"""List all the members of a class or module from its code, unless it can get others when it runs."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tree_sitter import Node

from ..analyzers.typeshed import standard_submodules
from ..project.python_files import importable_names
from ..resolve.namespaces import QUOTED_NAME, Namespaces, Owner
from ..syntax.headers import bases_of
from ..syntax.parsed_file import ParsedFile
from ..syntax.scopes import Binding, Scope
from ..syntax.strings_and_comments import STRING_OR_COMMENT, Literals
from ..syntax.tree import Position, parts_of

# These are written as bases, but are no classes, or give only what an analyzer lists.
_SPECIAL_BASE = re.compile(r"(?:\w+\.)?(?:Generic|NamedTuple|Protocol|TypedDict|object)(?:\[|\Z)")
_LOOKUP_HOOKS = ("__getattr__", "__getattribute__")
_SETS_ANY_NAME = re.compile(
    r"""(?:\bsetattr|\bobject\.__setattr__)\(\s*(?:self|cls),\s*+(?!["']\w+["'])"""
    r"""|\bself\.__setattr__\(\s*+(?!["']\w+["'])"""
    r"""|(?:\bself\.__dict__|\bvars\((?:self)?\))(?:\.update\(| = |\[(?!["']).*\] = )"""
    # Such a model of pydantic's takes any keyword for an attribute.
    r"""|(?:\bextra\s*=|["']extra["']:)\s*(?:["']|Extra\.)allow"""
)
_SETS_A_NAME = re.compile(
    r"""(?:setattr\(\s*[\w.]+,\s*|__setattr__\(\s*(?:\w+,\s*)?|__dict__\[)["'](\w+)["']"""
    r"""|\.(?<!\bself\.)(\w+) ?(?:: [^=\n]+)?=(?!=)"""
)
# These only pass on, or put back, what other code has set.
_COPYING_METHODS = ("__copy__", "__deepcopy__", "__setattr__", "__setstate__")
_SET_NAME = re.compile(r"\s*([\w.]+)\s*,")
# A module's name for a table whose items are written out.
_TABLE = re.compile(r"(?m)^(\w+)(?::[^=\n]+)? = (?:frozenset\()?[\[({]\s*(?:#.*\s*)*[\"']")
_NEGATION = re.compile(r"(?<!\bis )\bnot\b|!=|\bis None\b")
_REFUSAL = re.compile(
    r"(?:try:\s*return globals\(\)\[\w+\]\s*except KeyError.*\s*)?raise AttributeError"
)
_CHANGES_A_MODULE = re.compile(
    r"(?m)(?:\bglobals|^ {0,4}(?:vars|locals))\(\)(?:\.update\(|\[.*\] = )|\bsys\.modules\[__name__\]"
)


class MemberList(NamedTuple):
    """The members of something.

    Attributes:
        names: All of them, or None if there may be others.
        unseen_package: If that is so for want of a package, its name.
    """

    names: frozenset[str] | None = None
    unseen_package: str | None = None


def whole_list(namespaces: Namespaces, owner: Owner, *, is_inherited: bool = False) -> MemberList:
    """Return a module's members, or those of a class and its bases. `is_inherited` leaves out its own."""
    if not owner.name:
        return _of_module(namespaces, owner)
    names: set[str] = set()
    pending, seen = [owner], {owner}
    while pending:
        cls = pending.pop()
        file = namespaces.parsed(cls)
        name = file.node_at(*cls.location.position)
        if name is None or name.parent is None or _makes_up_members(namespaces, cls, name.parent):
            return MemberList()
        if not (is_inherited and cls == owner):
            names.update(namespaces.names(cls), () if cls.is_standard else names_set_in(file.text))
        for written in bases_of(name.parent):
            code = file.source(written)
            if _SPECIAL_BASE.match(code):
                continue
            base = None if written.type == "call" else namespaces.written(cls, code)
            if base is None or base.name in ("", "Any"):
                return MemberList(unseen_package=unseen_package(namespaces, cls, code))
            if base not in seen:
                seen.add(base)
                pending.append(base)
    return MemberList(frozenset(names))


@lru_cache(maxsize=256)
def names_set_in(code: str) -> frozenset[str]:
    """Return the attributes that some code gives to objects from outside, or by a string.

    A class's file or the cursor's may do so to any object, so whose they are is not worked out.
    """
    return frozenset(by_string or by_dot for by_string, by_dot in _SETS_A_NAME.findall(code))


def unseen_package(
    namespaces: Namespaces, owner: Owner, code: str, position: Position | None = None
) -> str | None:
    """Return the package of a name in some of an owner's code, if the analyzer cannot find that."""
    table = namespaces.parsed(owner).scopes
    for name in re.findall(r"(?<![\w.])\w+", code):
        for binding in table.lookup(name, position or owner.location.position):
            package = binding.imported.target.module.partition(".")[0] if binding.imported else ""
            if package and namespaces.imported(owner, package) is None:
                return package
    return None


def _makes_up_members(namespaces: Namespaces, cls: Owner, statement: Node) -> bool:
    file, own = namespaces.parsed(cls), namespaces.scope(cls)
    if own is None or _lookup_hooks(own):
        return True
    table, line = file.scopes_around(cls.location.position), statement.start_point.row + 1
    code = file.source(statement)
    for found in _SETS_ANY_NAME.finditer(code):
        own_line = line + code.count("\n", 0, found.start())
        scope = table.scope_at((own_line, len(file.lines[own_line - 1]) - 1))
        is_code = Literals(code).start_of(found.start()) in (None, found.start())
        if is_code and set(scope.names).isdisjoint(_COPYING_METHODS):
            function = code[max(0, code.rfind("def ", 0, found.start())) : found.end()]
            if not _is_known_to_exist(_SET_NAME.match(code, found.end()), function):
                return True
    arguments = statement.child_by_field_name("superclasses")
    written = re.findall(r"\bmetaclass\s*=\s*([\w.]+)", file.source(arguments) if arguments else "")
    return not all(_is_plain_metaclass(namespaces, namespaces.written(cls, one)) for one in written)


def _is_known_to_exist(name: re.Match[str] | None, code_above: str) -> bool:
    """Return whether a name that is set by `setattr` is a dataclass's field, or has just been read."""
    if name is None:
        return False
    written = re.escape(name[1])
    reads = (
        rf"= getattr\(self, {written}\)",
        rf"if hasattr\(self, {written}\):\s*setattr\(self, \Z",
        # A class that wraps its subclasses' methods.
        rf"= (?:[\w.]*getattr\w*\(cls, |cls\.__dict__\.get\(){written}[,)]",
    )
    is_field = name[1].endswith(".name") and "fields(" in code_above
    return is_field or any(re.search(one, code_above) for one in reads)


def _lookup_hooks(scope: Scope[Binding]) -> list[Binding]:
    """A hook that is hidden from type checkers is meant to give only what has been declared."""
    hooks = (one for name in _LOOKUP_HOOKS for one in scope.bindings.get(name, ()))
    return [hook for hook in hooks if not hook.is_stand_in]


def _gives_only_quoted_names(file: ParsedFile, hook: Binding) -> bool:
    """Return whether a module's `__getattr__` refuses each name that is in none of the module's strings.

    So it may only compare its argument with strings and tables, until it has raised an AttributeError.
    """
    if hook.kind != "function":
        return False
    definition = file.scopes.syntax(hook).binder
    argument = "".join(re.findall(r"\w+", file.field(definition, "parameters") or "")[:1])
    table = "|".join(["(?!)", *_TABLE.findall(file.text)])
    comparison = re.compile(
        rf"""\b{argument} (?:[=!]= |(?:not )?in [\[({{]\s*)["']|\b{argument} (?:not )?in (?:{table})\b"""
        rf"|\b(?:{table})(?:\.get\(|\[){argument}\b"
    )
    # The argument, and the variables that hold what a table has for it.
    telling = {argument}
    for statement in parts_of(definition.children[-1]):
        if statement.type == "raise_statement":
            return True
        for test, body in _branches(file, statement):
            others = comparison.sub("", STRING_OR_COMMENT.sub('""', test))
            tells = not re.search(rf"\b{argument}\b", others) and all(
                set(re.findall(r"\w+", one)) & telling for one in test.split(" or ")
            )
            if tells:
                telling.update(re.findall(r"\A(\w+) = ", test))
            takes_others = test in ("else", "except") or (tells and _NEGATION.search(test))
            if takes_others and _REFUSAL.match(body):
                return True
            if re.search(r"\breturn\b", body) and (takes_others or not tells):
                return False
    return False


def _branches(file: ParsedFile, statement: Node) -> Iterator[tuple[str, str]]:
    """Yield the code that decides whether each branch of a statement runs to its end, and that branch."""
    if statement.type not in ("if_statement", "try_statement"):
        yield file.source(statement), file.source(statement)
        return
    for clause in (statement, *(one for one in statement.children if one.type.endswith("_clause"))):
        body = next((file.source(one) for one in clause.children if one.type == "block"), "")
        keyword = clause.children[0].type
        if keyword == "except" and "KeyError" not in file.source(clause) and "return" not in body:
            continue
        # A `try` gets to its end, and so to its `else`, only if what it looks up is there.
        if keyword == "try" or (keyword == "else" and statement.type == "try_statement"):
            yield file.field(statement, "body") or "", body
        else:
            yield file.field(clause, "condition") or keyword, body


def _code_of(file: ParsedFile, binding: Binding) -> str:
    return file.source(file.scopes.syntax(binding).binder)


def _is_plain_metaclass(namespaces: Namespaces, metaclass: Owner | None) -> bool:
    """Return whether it is the standard library's, or says that it only makes fields like a dataclass."""
    if metaclass is None or metaclass.is_standard:
        return metaclass is not None
    file = namespaces.parsed(metaclass)
    return "dataclass_transform" in _decorators(file, metaclass.location.position)


def _decorators(file: ParsedFile, position: Position) -> str:
    name = file.node_at(*position)
    around = name.parent.parent if name and name.parent else None
    decorators = around.children[:-1] if around and around.type == "decorated_definition" else []
    return " ".join(map(file.source, decorators))


def _of_module(namespaces: Namespaces, module: Owner) -> MemberList:
    scope, file = namespaces.scope(module), module.location.file
    if scope is None or file is None:
        return MemberList()
    parsed, hooks = namespaces.parsed(module), _lookup_hooks(scope)
    if not all(_gives_only_quoted_names(parsed, hook) for hook in hooks):
        return MemberList()
    # A hook may keep what it has given.
    in_hooks = sum(len(_CHANGES_A_MODULE.findall(_code_of(parsed, hook))) for hook in hooks)
    if len(_CHANGES_A_MODULE.findall(parsed.text)) > in_hooks:
        return MemberList()
    for star in scope.bindings.get("*", ()):
        if star.imported and namespaces.imported(module, star.imported.target.module) is None:
            return MemberList()
    # Any other file may have imported a submodule.
    if module.is_standard:
        # The analyzer lists only what this platform has.
        defined = (name for name, (first, *_) in scope.bindings.items() if not first.imported)
        public = (name for name in defined if not name.startswith("_"))
        return MemberList(standard_submodules(module.module).union(public))
    submodules = importable_names(file.parent) if file.stem == "__init__" else set()
    lazy = QUOTED_NAME.findall(parsed.text) if hooks else ()
    return MemberList(frozenset({*scope.bindings, *submodules, *lazy} - {"*"}))
