"""Of a large source, the inference reads only what shares names with the chosen files."""

import pytest
from helpers import write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.analysis import inference_rounds
from pytorch_semantic_dataset.analysis.pool import WorkerPool
from pytorch_semantic_dataset.python.inference import demand

FILES = {
    "shapes.py": "from units import unit\n\ndef area(side):\n    return side\n\n"
    "def tag(value):\n    return value\n\nscale = unit(2.0)\n",
    "units.py": "def unit(factor):\n    return [factor]\n",
    "near.py": "from shapes import area, tag\n\narea(3)\ntag(1)\n",
    "large.py": "from shapes import tag\n\ntag('a')\n" + "# padding\n" * 200,
    "apart.py": "def other(size):\n    return size\n",
}


@pytest.fixture
def analyse(tmp_path, monkeypatch, cold_cache):
    asked, real = set(), WorkerPool.run

    def run(pool, task, *arguments):
        asked.add(task.path)
        return real(pool, task, *arguments)

    def analyse(**options):
        records = psd.analyze(write_tree(tmp_path / "source", FILES), workers=1, **options)
        return {
            one["name"]: one["type"] for one in records if one["file_path"] == "shapes.py"
        }, asked

    monkeypatch.setattr(WorkerPool, "run", run)
    return analyse


def test_only_related_files_are_read_and_unread_callers_leave_a_guess(analyse, monkeypatch):
    monkeypatch.setattr(demand, "OTHER_BYTES", 100)
    types, asked = analyse(include="shapes.py")
    assert asked == {"shapes.py", "units.py", "near.py"}
    assert (types["side"], types["scale"], types["value"]) == (
        "int",
        "list[float]",
        "int | Unknown",
    )
    # These hints must not stand in for those of another choice.
    assert analyse(exclude="apart.py")[0]["value"] == "int | str"


def test_a_small_source_is_read_whole(analyse):
    types, asked = analyse(include="shapes.py")
    assert asked == set(FILES)
    assert types["value"] == "int | str"


def test_solving_in_a_process_of_its_own_gives_the_same_types(tmp_path, monkeypatch):
    holder = """
        from shapes import area

        class Holder:
            def __init__(self, side):
                self.side = area(side)

        class Doubled(Holder):
            def get(self):
                return area(self.side)

        result = Doubled(4).get()
    """
    source = write_tree(tmp_path / "source", FILES | {"holder.py": holder})
    steps, call_in_child = [], inference_rounds.call_in_child
    monkeypatch.setattr(
        inference_rounds, "call_in_child", lambda step: steps.append(step) or call_in_child(step)
    )
    results = []
    for limit in (2**30, 0):
        monkeypatch.setenv("SEMANTIC_DATASET_CACHE", str(tmp_path / str(limit)))
        monkeypatch.setattr(inference_rounds, "BYTES_WORTH_A_PROCESS", limit)
        results.append(list(psd.analyze(source, workers=1)))
        assert bool(steps) == (limit == 0)
    assert results[0] == results[1]
    assert [one["type"] for one in results[1] if one["name"] == "result"] == ["int"]
