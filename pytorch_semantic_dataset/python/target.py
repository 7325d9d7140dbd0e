"""The names that are built into the one version of Python that all code is analysed for.

The running interpreter must not be asked for them, or a dataset would depend on who builds it.
"""

import stdlibs

TARGET_PYTHON = "3.13"

# The modules whose names begin like this exist only for CPython's own tests.
_TEST_MODULES = ("xx", "_xx", "_test", "_ctypes_test", "__hello", "__phello")
# As `sys.stdlib_module_names` has them.
STANDARD_MODULES = frozenset(
    name
    for name in stdlibs.stdlib_module_names(TARGET_PYTHON)
    if not name.startswith(_TEST_MODULES)
)


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Python has these before it looks at any folder, so no file can shadow them.
PRELOADED_MODULES = _names("""
    __main__ _thread abc atexit builtins codecs encodings errno faulthandler gc genericpath io
    itertools marshal ntpath os posix posixpath pwd runpy site stat sys time zipimport
""")
KEYWORDS = _names("""
    False None True and as assert async await break class continue def del elif else except finally
    for from global if import in is lambda nonlocal not or pass raise return try while with yield
""")
# As `dir(builtins)` has them.
BUILTINS = _names("""
    ArithmeticError AssertionError AttributeError BaseException BaseExceptionGroup BlockingIOError
    BrokenPipeError BufferError BytesWarning ChildProcessError ConnectionAbortedError
    ConnectionError ConnectionRefusedError ConnectionResetError DeprecationWarning EOFError Ellipsis
    EncodingWarning EnvironmentError Exception ExceptionGroup False FileExistsError
    FileNotFoundError FloatingPointError FutureWarning GeneratorExit IOError ImportError
    ImportWarning IndentationError IndexError InterruptedError IsADirectoryError KeyError
    KeyboardInterrupt LookupError MemoryError ModuleNotFoundError NameError None NotADirectoryError
    NotImplemented NotImplementedError OSError OverflowError PendingDeprecationWarning
    PermissionError ProcessLookupError PythonFinalizationError RecursionError ReferenceError
    ResourceWarning RuntimeError RuntimeWarning StopAsyncIteration StopIteration SyntaxError
    SyntaxWarning SystemError SystemExit TabError TimeoutError True TypeError UnboundLocalError
    UnicodeDecodeError UnicodeEncodeError UnicodeError UnicodeTranslateError UnicodeWarning
    UserWarning ValueError Warning ZeroDivisionError _IncompleteInputError __build_class__ __debug__
    __doc__ __import__ __loader__ __name__ __package__ __spec__ abs aiter all anext any ascii bin
    bool breakpoint bytearray bytes callable chr classmethod compile complex copyright credits
    delattr dict dir divmod enumerate eval exec exit filter float format frozenset getattr globals
    hasattr hash help hex id input int isinstance issubclass iter len license list locals map max
    memoryview min next object oct open ord pow print property quit range repr reversed round set
    setattr slice sorted staticmethod str sum super tuple type vars zip
""")
# What `dict`, `list`, `set` and `str` define themselves.
BUILTIN_METHODS = _names("""
    __add__ __and__ __class_getitem__ __contains__ __delitem__ __doc__ __eq__ __format__ __ge__
    __getattribute__ __getitem__ __getnewargs__ __gt__ __hash__ __iadd__ __iand__ __imul__ __init__
    __ior__ __isub__ __iter__ __ixor__ __le__ __len__ __lt__ __mod__ __mul__ __ne__ __new__ __or__
    __rand__ __reduce__ __repr__ __reversed__ __rmod__ __rmul__ __ror__ __rsub__ __rxor__
    __setitem__ __sizeof__ __str__ __sub__ __xor__ add append capitalize casefold center clear copy
    count difference difference_update discard encode endswith expandtabs extend find format
    format_map fromkeys get index insert intersection intersection_update isalnum isalpha isascii
    isdecimal isdigit isdisjoint isidentifier islower isnumeric isprintable isspace issubset
    issuperset istitle isupper items join keys ljust lower lstrip maketrans partition pop popitem
    remove removeprefix removesuffix replace reverse rfind rindex rjust rpartition rsplit rstrip
    setdefault sort split splitlines startswith strip swapcase symmetric_difference
    symmetric_difference_update title translate union update upper values zfill
""")
