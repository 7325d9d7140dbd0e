"""Read labels for type inference and cross-reference from a store.

python examples/labels.py STORE

To train type inference on the vectors, first take the answer out of them:
semantic-dataset embed STORE --embedding-model MODEL --description-fields name,kind,scope
"""

import sys
from collections import Counter

import pytorch_semantic_dataset as psd

symbols = psd.Store(sys.argv[1]).table("symbols")

print("Type inference: the commonest types of variables and parameters")
values = symbols.select(["kind", "type"]).to_pylist()
types = Counter(s["type"] for s in values if s["kind"] in ("variable", "parameter") and s["type"])
for type_, count in types.most_common(5):
    print(f"  {count:6}  {type_}")

print("Cross-reference: the classes and functions that other files use most")
uses = symbols.select(["name", "kind", "file_path", "defined_in", "defined_line"]).to_pylist()
targets = Counter(
    f"{s['name']} at {s['defined_in']}:{s['defined_line']}"
    for s in uses
    if s["kind"] in ("class", "function") and s["defined_in"] not in (None, s["file_path"])
)
for target, count in targets.most_common(5):
    print(f"  {count:6}  {target}")
