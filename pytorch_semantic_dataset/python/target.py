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
# The public members of the classes that most code passes around, and those that syntax calls.
_SEQUENCE = "__contains__ __getitem__ __iter__ __len__ count index"
_TEXT = f"""
    {_SEQUENCE} capitalize center endswith expandtabs find isalnum isalpha isascii isdigit islower
    isspace istitle isupper join ljust lower lstrip maketrans partition removeprefix removesuffix
    replace rfind rindex rjust rpartition rsplit rstrip split splitlines startswith strip swapcase
    title translate upper zfill
"""
BUILTIN_MEMBERS = {
    "builtins.str": _names(f"""
        {_TEXT} casefold encode format format_map isdecimal isidentifier isnumeric isprintable
    """),
    "builtins.bytes": _names(f"{_TEXT} decode fromhex hex"),
    "builtins.tuple": _names(_SEQUENCE),
    "builtins.list": _names(f"{_SEQUENCE} append clear copy extend insert pop remove reverse sort"),
    "builtins.dict": _names("""
        __contains__ __getitem__ __iter__ __len__ clear copy fromkeys get items keys pop popitem
        setdefault update values
    """),
    "builtins.set": _names("""
        __contains__ __iter__ __len__ add clear copy difference difference_update discard
        intersection intersection_update isdisjoint issubset issuperset pop remove
        symmetric_difference symmetric_difference_update union update
    """),
    "re.Match": _names("""
        __getitem__ end endpos expand group groupdict groups lastgroup lastindex pos re regs span
        start string
    """),
    "re.Pattern": _names("""
        findall finditer flags fullmatch groupindex groups match pattern scanner search split sub subn
    """),
}
