"""Descriptions must not change unless their version does. data/descriptions-N.txt holds version N's."""

from helpers import DATA, analyse_snippet

from pytorch_semantic_dataset.symbols.symbol import DESCRIPTION_VERSION

# It uses little of the standard library, whose stubs change with the analyzer's release.
SAMPLE = '''\
import absent.part
from absent import thing

# How many fit on a shelf.
LIMIT = 12


class Box:
    """A :class:`Box` holds ``things``, and the first sentence of its docstring is rather longer than
    the hundred characters of a line. This is the second."""

    depth: float | None = None  # TODO: measure it

    @property
    def size(self) -> int:
        return LIMIT

    def label(self, text, fill="x"):
        return fill


Shelf = list[Box]


def make():
    return Box()


def pack(first_of_the_boxes: Box, second_of_the_boxes: Box, third_of_the_boxes: Box,
         fourth_of_the_boxes: Box, fifth_of_the_boxes: Box, sixth_of_the_boxes: Box) -> Shelf:
    return [box for box in (first_of_the_boxes, second_of_the_boxes) if box.depth]


made = make()
name = made.label(text=thing, fill=absent.part.blank)
'''


def test_descriptions_change_only_with_their_version(causal_store, tmp_path):
    descriptions = {record["description"] for record in analyse_snippet(tmp_path, SAMPLE, "ty")}
    descriptions |= set(causal_store.table("descriptions")["description"].to_pylist())
    found = tmp_path / f"descriptions-{DESCRIPTION_VERSION}.txt"
    found.write_text("".join(f"{line}\n" for line in sorted(descriptions)), encoding="utf-8")
    recorded = DATA / found.name
    advice = (
        f"If version {DESCRIPTION_VERSION} has been released, raise DESCRIPTION_VERSION. "
        f"If it has not, record the new descriptions: cp {found} {recorded}"
    )
    assert recorded.exists(), advice
    assert found.read_text("utf-8").splitlines() == recorded.read_text("utf-8").splitlines(), advice
