"""A pytest plugin that records the types which a package's names really have while its tests run.

TRACE_PATHS lists the files and folders to trace, and TRACE_OUTPUT names the JSON file to write. It
holds a list of [file, first line of the function, kind, name, values]. The kind is "parameter", "local"
or "return". Each value stands for one class that was seen: its name, and those of its base classes.
The tests cannot reach the network.
"""

import collections.abc
import dis
import inspect
import io
import json
import numbers
import os
import socket
import sys
from collections import Counter, defaultdict

# A function is looked at on each of its first calls, and after that on one call in so many.
FIRST_CALLS = 100
EVERY = 23
RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
RETURNS = {dis.opmap[name] for name in ("RETURN_VALUE", "RETURN_CONST") if name in dis.opmap}
ABSTRACT = {
    **{name: getattr(collections.abc, name) for name in collections.abc.__all__},
    **{name: getattr(numbers, name) for name in numbers.__all__},
    **dict.fromkeys(("IO", "TextIO", "BinaryIO"), io.IOBase),
    "AbstractSet": collections.abc.Set,
    "PathLike": os.PathLike,
    # By the rules of typing, an int will do for a float.
    "float": int,
}
NETWORK = {
    socket.socket: ("connect", "connect_ex", "sendto", "sendmsg"),
    socket: ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr"),
}


def names_that_fit(cls):
    abstract = [name for name, base in ABSTRACT.items() if issubclass(cls, base)]
    return [*(base.__name__ for base in cls.__mro__), *abstract]


def class_of(value):
    """Return the class that code sees. A web framework's proxy passes for the object behind it."""
    cls = type(value)
    if cls.__name__ == "LocalProxy":
        return value.__class__
    # To ask one that has not been used yet would run a query, so that one stays a proxy.
    if cls.__name__ == "SimpleLazyObject" and type(value._wrapped) is not object:
        return type(value._wrapped)
    return cls


def refuse_network(*arguments, **keywords):
    raise OSError("Traced tests may not use the network.")


def parameter_names(code):
    stars = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + stars]


class Tracer:
    def __init__(self, paths):
        self.root = os.getcwd()
        self.paths = paths
        self.seen = defaultdict(set)
        self.events = Counter()

    def __call__(self, frame, event, value):
        """Follow the package's frames to their return, and no others."""
        code = frame.f_code
        if not code.co_filename.startswith(self.paths):
            return None
        frame.f_trace_lines = False
        if event != "exception":
            self.sample(frame, code, event, value)
        return self

    def sample(self, frame, code, event, value):
        self.events[code, event] += 1
        count = self.events[code, event]
        is_function = code.co_flags & inspect.CO_OPTIMIZED and not code.co_name.startswith("<")
        if is_function and (count <= FIRST_CALLS or count % EVERY == 0):
            if event == "call":
                self.enter(frame, code)
            else:
                self.leave(frame, code, value)

    def enter(self, frame, code):
        # A generator is also "called" each time that it is resumed, on a later line.
        if frame.f_lineno != code.co_firstlineno:
            return
        variables = frame.f_locals
        for name in parameter_names(code):
            if name in variables:
                self.record(code, "parameter", name, variables[name])
        if code.co_flags & inspect.CO_GENERATOR:
            self.record(code, "return", code.co_name, (item for item in ()))

    def leave(self, frame, code, value):
        others = {*parameter_names(code), *code.co_freevars}
        for name, local in frame.f_locals.items():
            if name not in others:
                self.record(code, "local", name, local)
        # A function that raises "returns" None too.
        if code.co_code[frame.f_lasti] in RETURNS and not code.co_flags & RESUMABLE:
            self.record(code, "return", code.co_name, value)

    def record(self, code, kind, name, value):
        cls = class_of(value)
        # A mock says nothing about the type that it stands in for.
        if all(base.__name__ != "NonCallableMock" for base in cls.__mro__):
            self.seen[code, kind, name].add(cls)

    def facts(self):
        return [
            [
                os.path.relpath(code.co_filename, self.root),
                code.co_firstlineno,
                kind,
                name,
                sorted(map(names_that_fit, classes)),
            ]
            for (code, kind, name), classes in self.seen.items()
        ]


def pytest_configure(config):
    tracer = Tracer(tuple(os.environ["TRACE_PATHS"].split(os.pathsep)))

    def write():
        sys.settrace(None)
        with open(os.environ["TRACE_OUTPUT"], "w") as output:
            json.dump(tracer.facts(), output)

    config.add_cleanup(write)
    for owner, names in NETWORK.items():
        for name in names:
            setattr(owner, name, refuse_network)
    sys.settrace(tracer)
