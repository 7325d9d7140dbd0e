"""Calling a module runs its `forward`, and what goes in and out has its type."""

import pytest
from expectations import Analysed

FILES = {
    "calls.py": """
        import torch
        from torch import nn
        from torch.autograd import Variable


        class Doubler(nn.Module):
            def forward(self, batch, times=None):  #: batch: Tensor; times: int | None
                rows = batch.size(0)  #: rows: int
                return batch.view(rows, -1) * 2


        class Head(nn.Module):
            def __init__(self):
                super().__init__()
                self.fc = nn.Linear(4, 2)
                self.memory = nn.LSTM(4, 2)

            def forward(self, features: torch.Tensor):
                scores = self.fc(features)  #: scores: Tensor; fc: Linear
                steps, (hidden, cell) = self.memory(features)  #: steps: Tensor; cell: Tensor
                return scores.softmax(-1)

            def count(self) -> int:
                return 1


        class Reader(nn.Module):
            def forward(self, batch):  #: batch: dict[str, Tensor]
                return len(batch)


        class Sign(torch.autograd.Function):
            @staticmethod
            def forward(context, values, limit):  #: values: Tensor; limit: float
                return values.clamp(max=limit)


        doubler, reader = Doubler(), Reader()
        doubler(torch.ones(3, 4), times=2)
        probabilities = Head()(torch.ones(3, 4))  #: probabilities: Tensor
        length = reader({"ids": torch.ones(1)})  #: length: int
        clamped = Sign.apply(torch.ones(1), 0.5)  #: clamped: Tensor
        wrapped = Variable(torch.ones(1))  #: wrapped: Tensor
        legacy = torch.LongTensor([1])  #: legacy: Tensor
        halves = torch.ones(2).split(1)  #: halves: tuple[Tensor, ...]
        net = Head()
        net = torch.compile(net)
        total = net.count()  #: total: int
    """,
    "parts.py": """
        import torch
        from torch import nn


        class Attention(nn.Module):
            def __init__(self, width, heads=8):  #: width: int; heads: int
                super().__init__()
                self.scale = width**-0.5  #: scale: float
                self.out = nn.Sequential(nn.Linear(width, width), nn.ReLU())

            def forward(self, x):  #: x: Tensor
                return self.out(x) * self.scale


        class Gate(nn.Module):
            def forward(self, x):
                return x.sigmoid()


        class Tower(nn.Module):
            def __init__(self):
                super().__init__()
                self.parts = nn.ModuleDict({"table": nn.Embedding(8, 4)})
                self.body = nn.ModuleDict(dict(gates=nn.ModuleList([Gate() for _ in range(2)])))
                self.layers = nn.ModuleList()
                self.layers.append(Attention(4))
                self.layers.append(Gate())
                self.register_buffer("mask", torch.ones(4))
                self.add_module("last", Gate())

            def forward(self, ids):
                table = self.parts.table  #: table: Embedding
                weight = table.weight  #: weight: Parameter
                x = table(ids) * self.mask  #: x: Tensor; mask: Tensor
                for layer in self.layers:  #: layer: Attention | Gate
                    mixed = layer(x)  #: mixed: Tensor
                for gate in self.body.gates:  #: gate: Gate
                    gated = gate(x)  #: gated: Tensor
                return self.last(x)  #: last: Gate


        class Pictures(torch.utils.data.Dataset):
            def __getitem__(self, index): ...  #: index: int


        def step(model, optimizer, loss):  #: model: Module; optimizer: Optimizer; loss: Tensor
            model.train(), model.parameters()
            optimizer.zero_grad(), optimizer.step()
            loss.backward(), loss.item()


        def unclear(movable, numbers):  #: movable: ?; numbers: ?
            return movable.cuda(), movable.half(), numbers.shape, numbers.mean()


        class Reads(nn.Module):
            def __init__(self):
                super().__init__()
                self.steps = nn.Sequential(nn.Linear(2, 2), nn.LSTM(2, 2))
                self.extra = nn.ModuleList()
                self.extra.append(Gate())
                self.extra += [nn.Dropout()]

            def forward(self, texts):  #: texts: ?
                both = self.steps(torch.ones(2))  #: both: tuple; steps: Sequential
                first = self.extra[0]  #: first: Module


        later = torch.compile(mode="max-autotune")
        run = nn.Module.__call__
        compiled = later(Gate())  #: compiled: Gate


        class Relay:
            def forward(self, message):  #: message: ?
                return message
    """,
}


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return Analysed(tmp_path_factory.mktemp("models"), FILES)


@pytest.mark.parametrize("path", FILES)
def test_types(source, path):
    source.check(path)


@pytest.mark.parametrize(("code", "name"), [("batch.size", "size"), ("scores.soft", "softmax")])
def test_members_of_what_flows_are_a_tensors(source, code, name):
    record = source.record("calls.py", code, name)
    assert (record["kind"], record["module"]) == ("method", "torch._C")


@pytest.mark.parametrize(
    ("path", "code", "name", "start"),
    [
        ("calls.py", "net.count", "count", "def count"),
        ("calls.py", "times=2", "times", "def forward(self, batch, times"),
        ("parts.py", "self.parts.table", "table", "self.parts = nn.ModuleDict"),
        ("parts.py", "self.body.gates", "gates", "self.body = nn.ModuleDict"),
        ("parts.py", "self.mask", "mask", "self.register_buffer"),
        ("parts.py", "self.last", "last", "self.add_module"),
    ],
)
def test_definitions(source, path, code, name, start):
    assert source.defining_line(path, code, name).startswith(start)
    assert source.record(path, code, name)["definition"]


def test_a_source_that_holds_torch_itself(tmp_path):
    files = {
        "torch/__init__.py": "",
        "torch/nn/__init__.py": "",
        "torch/nn/modules/__init__.py": "",
        "torch/nn/modules/module.py": """
            from typing import Any, Callable

            class Module:
                def _call(self, *args): ...
                __call__: Callable[..., Any] = _call
                depth = 1  #: depth: int
        """,
        "use.py": """
            from torch.nn.modules.module import Module

            class Half(Module):
                def forward(self, number):  #: number: int
                    return number / 2

            layer = Half()
            half = layer(3)  #: half: float
        """,
    }
    Analysed(tmp_path, files, "none").check("torch/nn/modules/module.py", "use.py")
