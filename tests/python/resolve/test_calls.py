"""What is said of a callee and of its keywords is true of the call at hand."""

import pytest
from helpers import analyse_snippet

from pytorch_semantic_dataset.python.syntax.definitions import definition_at
from pytorch_semantic_dataset.python.syntax.parsed_file import ParsedFile

CODE = """\
class Layer:
    def __call__(self, value: int) -> int: ...

class Dense(Layer): ...

class Net:
    def __init__(self, inner):
        self.inner = inner

    def run(self):
        return self.inner(1)

Net(Dense())
"""


@pytest.fixture(scope="module")
def auto(tmp_path_factory):
    return analyse_snippet(tmp_path_factory.mktemp("calls"), CODE, "auto")


def at(records, code, name):
    """Return the record of a name, in the only line that holds some code."""
    (line,) = [number for number, text in enumerate(CODE.split("\n"), 1) if code in text]
    return next(one for one in records if (one["line"], one["name"]) == (line, name))


def test_a_called_instance_keeps_its_own_class(auto):
    assert at(auto, "self.inner(1)", "inner")["type"] == "Dense"


def test_a_string_defines_the_attribute_that_its_call_makes():
    call = 'parser.add_argument("-r", "--step-size", help="How far. " "Or near.")'
    file = ParsedFile(f'made = {call}\nself.register_buffer("mask", ones)\n')
    step, mask = definition_at(file, 1, 33), definition_at(file, 2, 21)
    assert (step.name, step.kind, step.text) == ("step_size", "attribute", call)
    assert step.docstring == "How far."
    assert (mask.text, mask.docstring) == ('self.register_buffer("mask", ones)', None)
