"""PyTorch: calling a module runs its `forward`, and containers hold modules of known classes."""

from collections.abc import Iterator

from ..inference.findings import Attribute, Cast, Declared, Expected, Finding, Framework, Supplied
from ..inference.members import PROTOCOL_MEMBERS
from ..inference.outline import CallContext, CallSite, Expression
from ..inference.program import ClassNode, FunctionNode, Program
from ..inference.types import CALLABLE, FLOAT, INT, NONE, UNKNOWN, Type, items_of, results_of, union

_TENSOR = Type("torch._tensor.Tensor")
_DATASET = "torch.utils.data.dataset.Dataset"
_FUNCTION = "torch.autograd.function.Function"
_MODULE_DICT = "torch.nn.modules.container.ModuleDict"
_MODULE_LIST = "torch.nn.modules.container.ModuleList"
_SEQUENTIAL = "torch.nn.modules.container.Sequential"
_CONTAINERS = ("ModuleDict", "ModuleList", "Sequential")
_REGISTERING = ("register_buffer", "register_parameter", "register_module", "add_module")
# Their stubs make them classes, but they give plain tensors.
_LEGACY_CONSTRUCTORS = [f"{of}Tensor" for of in ("Bool", "Byte", "Double", "Float", "Int", "Long")]
# With any other name, the first parameter of `forward` may as well be a batch or a text.
_FOR_TENSORS = ("x", "input", "hidden_states", "grad_output")
# The bases from other libraries are modules too, though their own bases cannot be seen from here.
_BASE_ENDINGS = ("LightningModule", "PreTrainedModel")

_OVERLAYS = {
    "torch.nn.modules.module": """
import typing as _hint_typing
class _hint_Forward[F](_hint_typing.Protocol):
    @property
    def forward(self) -> F: ...
class Module:
    @property
    def __call__[F](self: "_hint_Forward[F]") -> F: ...
""",
    "torch.nn.modules.container": """
import typing as _hint_typing
import torch as _hint_torch
class Sequential:
    @_hint_typing.overload
    def forward(self, input: _hint_torch.Tensor) -> _hint_torch.Tensor: ...
    @_hint_typing.overload
    def forward(self, input: object) -> _hint_unknown: ...
    @_hint_typing.overload
    def __getitem__(self, idx: int) -> Module: ...
    @_hint_typing.overload
    def __getitem__(self, idx: slice) -> _hint_typing.Self: ...
class ModuleList[M]:
    def __init__(self, modules: _hint_typing.Iterable[M] | None = None) -> None: ...
    @_hint_typing.overload
    def __getitem__(self, idx: int) -> M: ...
    @_hint_typing.overload
    def __getitem__(self, idx: slice) -> _hint_typing.Self: ...
    def __iter__(self) -> _hint_typing.Iterator[M]: ...
    def append(self, module: M) -> _hint_typing.Self: ...
class ModuleDict[M]:
    def __init__(self, modules: _hint_typing.Mapping[str, M] | None = None) -> None: ...
    def __getitem__(self, key: str) -> M: ...
    def items(self) -> _hint_typing.ItemsView[str, M]: ...
    def values(self) -> _hint_typing.ValuesView[M]: ...
""",
    # What this returns is up to a subclass of Tensor, and would make every result a guess.
    "torch.overrides": """
import typing as _hint_typing
def handle_torch_function(*args, **kwargs) -> _hint_typing.Never: ...
""",
    # What it returns hands every attribute on to the module.
    "torch": """
import typing as _hint_typing
@_hint_typing.overload
def compile[M](model: None = None, **options) -> _hint_typing.Callable[[M], M]: ...
@_hint_typing.overload
def compile[M](model: M, **options) -> M: ...
""",
    # These end in functions without stubs.
    "torch._tensor": """
class Tensor:
    def norm(self, p="fro", dim=None, keepdim=False, dtype=None) -> "Tensor": ...
    def split(self, split_size, dim=0) -> "tuple[Tensor, ...]": ...
    def unflatten(self, dim, sizes) -> "Tensor": ...
""",
    "torch.autograd.variable": """
class Variable:
    def __new__(cls, *args, **kwargs) -> torch.Tensor: ...
""",
}
# By their annotations, these would make a `Parameter` of a `Parameter`.
_OVERLAYS["einops.einops"] = (
    "import typing as _hint_typing\nimport torch as _hint_torch\n"
    + "".join(
        f"""
@_hint_typing.overload
def {name}(tensor: _hint_torch.Tensor, pattern: str, *more, **lengths) -> _hint_torch.Tensor: ...
@_hint_typing.overload
def {name}[T](tensor: list[T] | T, pattern: str, *more, **lengths) -> T: ...
"""
        for name in ("rearrange", "reduce", "repeat")
    )
)
# These layers declare their weights as mere tensors.
_OVERLAYS |= {
    f"torch.nn.modules.{module}": f"class {layer}:\n    weight: Parameter\n"
    for module, layer in {"sparse": "Embedding", "linear": "Linear", "conv": "_ConvNd"}.items()
}
# The members that are used most. Those that two of these classes have tell nothing.
_OF_BOTH = "cpu cuda device dtype float half to type"
_OF_ARRAYS = """
    __getitem__ __iter__ __len__ T data dtype flatten item max mean min ndim repeat reshape shape size
    squeeze sum tolist transpose view
"""
_MEMBERS = {
    _TENSOR.name: f"""
        {_OF_BOTH} {_OF_ARRAYS} abs backward bool chunk clamp clone contiguous detach dim exp expand
        expand_as gather grad is_cuda log long masked_fill masked_fill_ matmul mul narrow new_ones
        new_zeros norm numel numpy permute pow requires_grad requires_grad_ sigmoid softmax split sqrt
        t topk type_as unbind unsqueeze view_as
    """,
    "torch.nn.modules.module.Module": f"""
        {_OF_BOTH} __call__ apply buffers children eval load_state_dict modules named_children
        named_modules named_parameters parameters requires_grad_ state_dict train training zero_grad
    """,
    "torch.optim.optimizer.Optimizer": "load_state_dict param_groups state state_dict step zero_grad",
    "torch.optim.lr_scheduler.LRScheduler": "get_last_lr load_state_dict state_dict step",
    "numpy.ndarray": f"{_OF_ARRAYS} astype copy",
}


def _find(program: Program) -> Iterator[Finding]:
    for cls in program.classes.values():
        if _FUNCTION in cls.lineage:
            yield from _given_a_tensor([*cls.method("forward"), *cls.method("backward")])
        elif _DATASET in cls.lineage:
            for method in cls.method("__getitem__"):
                yield from (Expected(method, one, INT) for one in method.outline.parameters[1:2])
        elif _is_module(cls):
            yield from _given_a_tensor(cls.method("forward"))
            yield from _hyperparameters(program, cls)
    for path, call, context in program.calls_named(*_CONTAINERS):
        made = {one.name for one in program.instances(path, call.callee)}
        if made == {_MODULE_DICT}:
            yield from _named_modules(program, path, call, context)
        elif made == {_MODULE_LIST}:
            yield from _appended_modules(program, path, call, context)
        elif made == {_SEQUENTIAL} and call.positional:
            yield from _last_module(program, path, call.positional[-1], context)
    for path, call, _ in program.calls_named(*_REGISTERING):
        if call.callee.own_attribute and call.owner:
            yield from _registered(program, program.classes[path, call.owner], call)
    for path, call, context in program.calls_named(*_LEGACY_CONSTRUCTORS):
        if all(one.name.startswith("torch.") for one in program.instances(path, call.callee)):
            yield Cast(path, context.span, union(_TENSOR))
    for path, call, context in program.calls_named("apply"):
        if context.receiver:
            for cls in program.classes_in(program.instances(path, context.receiver), path):
                for forward in cls.method("forward") if _FUNCTION in cls.lineage else ():
                    yield from _applied(program, forward, path, call, context)


def _given_a_tensor(methods: list[FunctionNode]) -> Iterator[Expected]:
    for method in methods:
        for parameter in method.outline.parameters[1:2]:
            members = parameter.usage.members
            # What is only unpacked or indexed is as often a list of tensors.
            if not (members and members <= PROTOCOL_MEMBERS):
                yield Expected(method, parameter, _TENSOR, is_strong=parameter.name in _FOR_TENSORS)


def _hyperparameters(program: Program, cls: ClassNode) -> Iterator[Expected]:
    """A layer's size or rate is a number like its default."""
    for constructor in cls.methods.get("__init__", ()):
        for parameter in constructor.outline.open_parameters:
            default = (
                program.types_of(cls.path, parameter.default) if parameter.default else union()
            )
            yield from (Expected(constructor, parameter, one) for one in default & {INT, FLOAT})


def _named_modules(
    program: Program, path: str, call: CallSite, context: CallContext
) -> Iterator[Cast]:
    """Make each module of a `ModuleDict` an attribute of it."""
    items = call.arguments[0][1].items if call.arguments else ()
    modules = [Attribute(key, program.types_of(path, value), at) for key, value, at in items if key]
    if modules:
        values = frozenset().union(*(module.types for module in modules))
        named = [module for module in modules if module.name.isidentifier()]
        yield Cast(path, context.span, union(Type(_MODULE_DICT, (values,))), named)


def _appended_modules(
    program: Program, path: str, call: CallSite, context: CallContext
) -> Iterator[Cast]:
    """Give an attribute's `ModuleList` the classes of what is appended to it."""
    name = context.target and context.target.own_attribute
    stores = [
        one for one in program.outlines[path].stores if (one.name, one.owner) == (name, call.owner)
    ]
    added = [program.types_of(path, store.value) for store in stores if store.into == "item"]
    # It is also assigned elsewhere, as with `+=`.
    if len(stores) > len(added) + 1:
        added.append(union(UNKNOWN))
    if added:
        added += [items_of(program.types_of(path, value)) for _, value in call.arguments]
        yield Cast(path, context.span, union(Type(_MODULE_LIST, (union().union(*added),))))


def _last_module(
    program: Program, path: str, last: Expression, context: CallContext
) -> Iterator[Cast]:
    """Let a `Sequential` give what its last module does, where that is known to be no tensor."""
    types = program.types_of(path, last)
    forwards = [one for cls in program.classes_in(types, path) for one in cls.method("forward")]
    results = union().union(*(results_of(program.signature_of(one)) for one in forwards))
    if any(one.name.endswith(("rnn.RNN", "rnn.GRU", "rnn.LSTM")) for one in types):
        results = union(Type("builtins.tuple"))
    if results - {_TENSOR, UNKNOWN}:
        forward = Attribute("forward", union(Type(CALLABLE, (results,))), context.span[0])
        yield Cast(path, context.span, union(Type(_SEQUENTIAL)), [forward])


def _registered(program: Program, cls: ClassNode, call: CallSite) -> Iterator[Declared]:
    """Declare the attribute that `self.register_buffer("mask", ...)` or its like makes."""
    if len(call.positional) < 2 or not _is_module(cls):
        return
    name, value = call.positional[:2]
    types = program.types_of(cls.path, value)
    if call.name == "register_buffer":
        types = union(_TENSOR) | (types & {NONE})
    elif any(store.name == name.literal for store in program.outlines[cls.path].stores):
        return
    if name.literal and name.position and name.literal.isidentifier() and types - {UNKNOWN, NONE}:
        yield Declared(cls, Attribute(name.literal, types, name.position))


def _applied(
    program: Program, forward: FunctionNode, path: str, call: CallSite, context: CallContext
) -> Iterator[Finding]:
    """Follow `Function.apply` to `forward`, which gets a context before the arguments."""
    for parameter, value in zip(forward.outline.parameters[1:], call.positional, strict=False):
        yield Supplied(forward, parameter, program.types_of(path, value))
    if UNKNOWN not in (results := results_of(program.signature_of(forward))):
        yield Cast(path, context.span, results)


def _is_module(cls: ClassNode) -> bool:
    return any(name.startswith("torch.nn.") or name.endswith(_BASE_ENDINGS) for name in cls.lineage)


FRAMEWORK = Framework(
    overlays=_OVERLAYS,
    only_with="torch",
    calls=(*_CONTAINERS, "apply", *_REGISTERING, *_LEGACY_CONSTRUCTORS),
    find=_find,
    members={cls: frozenset(members.split()) for cls, members in _MEMBERS.items()},
    absorbing=(_TENSOR.name, "numpy.ndarray"),
)
