"""Load the `small` preset, and print a row with its symbols."""

import tempfile
from pathlib import Path

import datasets
from packaging.version import Version
from transformers import AutoTokenizer

import pytorch_semantic_dataset as psd

SCRIPT = Path(__file__).parents[1] / "pytorch_semantic_dataset.py"

if Version(datasets.__version__).major < 4:
    dataset = datasets.load_dataset(str(SCRIPT), "small", trust_remote_code=True)
else:
    # Later releases, which Python 3.14 needs, refuse scripts. This calls the same builder.
    dataset = psd.load("small")
row = min(dataset["train"], key=lambda row: abs(row["num_symbols"] - 40))

# Dense rows hold only vectors. A store of the same preset has their texts, and comes from the cache.
with tempfile.TemporaryDirectory() as folder:
    store = psd.build(folder, "small", embedding_model=None)
    symbols = store.table("symbols", file_path=row["file_path"]).to_pylist()

print(dataset)
print(f"\n{row['file_path']}, {row['chunk_info']}: {len(row['input_ids'])} tokens\n")
print(AutoTokenizer.from_pretrained(psd.provenance(dataset)["tokenizer"]).decode(row["input_ids"]))
width = len(row["semantic_embeddings"][0])
print(f"\n{row['num_symbols']} of them carry a vector of {width} numbers, which embeds one of:\n")
first, last = map(int, row["chunk_info"].split("_")[1:])
for description in dict.fromkeys(s["description"] for s in symbols if first <= s["line"] <= last):
    print(" ", description)
