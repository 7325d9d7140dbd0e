"""The builds whose digests data/digests.json records. They are the same under every Python.

As a script, given a folder and some names, it makes the named ones, for benchmarks/python_versions.py.
"""

import json
import sys
from pathlib import Path

from helpers import DATA, TOKENIZER, write_tree

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.digests import value_digest
from pytorch_semantic_dataset.python.analyzers.registry import ANALYZERS
from pytorch_semantic_dataset.rows.streams import STREAMS

RECORD = DATA / "digests.json"

# This leans on what differs between versions of Python: the syntax, the library and the built-ins.
SAMPLE = {
    "imp.py": "def load() -> bytes: ...\n",
    "sample.py": '''\
import os.path
import sys
from itertools import batched
from pathlib import Path

import imp

# type Count = int
LIMIT = 1 + 2

if sys.version_info >= (3, 12):
    newest = "yes"
else:
    newest = 0


def first[T](items: list[T], size: int) -> T:
    """Return the first item:
\\fit is the
        one at the front.
    """
    return items[0]


path = Path(os.path.join("a", newest))
pairs = batched(path.walk(), n=len(imp.load()))
whole = LIMIT.is_integer() or first([PythonFinalizationError], size=1)
''',
}
SAMPLE_BUILDS = {
    f"sample-{analyzer}-{stream}": {"analyzer": analyzer, "alignment": stream}
    for analyzer in ANALYZERS
    for stream in STREAMS
}
# The suite has time only for the rows of the README's example.
BUILDS = {"small": {}, "small-5-rows": {"max_sequences": 5}, **SAMPLE_BUILDS}


def build(name, folder):
    options = BUILDS[name]
    if name in SAMPLE_BUILDS:
        source = write_tree(folder / "project", SAMPLE)
        options = options | {"source": source, "tokenizer": TOKENIZER, "workers": 1}
    return psd.build(folder / name, "small", embedding_model=None, **options)


def descriptions_of(store):
    return store.table("descriptions")["description"].to_pylist()


def digests_of(store):
    rows = store.table("data").to_pydict()
    ids = {name: column for name, column in rows.items() if name.endswith("_ids")}
    return {"ids": value_digest(ids), "descriptions": value_digest(descriptions_of(store))}


def assert_as_recorded(name, folder):
    store = build(name, folder)
    record = json.loads(RECORD.read_text(encoding="utf-8"))
    others = {
        tool: f"{version}, recorded with {record['tools'].get(tool)}"
        for tool, version in store.manifest.tools.items()
        if version != record["tools"].get(tool)
    }
    assert digests_of(store) == record["builds"][name], (
        f"The digests rest on the tools that {RECORD} lists, and on no version of Python. "
        f"Tools of another version here: {others or 'none'}. If the change is meant, record them "
        "again with `python benchmarks/python_versions.py --record`. If the present "
        "DESCRIPTION_VERSION has been released, raise it too."
    )


if __name__ == "__main__":
    for build_name in sys.argv[2:]:
        build(build_name, Path(sys.argv[1]))
