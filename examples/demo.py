"""Load the `small` preset through the loading script, and print a row with its symbols."""

from pathlib import Path

import datasets
from transformers import AutoTokenizer

SCRIPT = Path(__file__).parents[1] / "pytorch_semantic_dataset.py"

dataset = datasets.load_dataset(str(SCRIPT), "small", trust_remote_code=True)
print(dataset)

row = min(dataset["train"], key=lambda row: abs(row["num_symbols"] - 40))
tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M")
print(f"\n{row['file_path']}, {row['chunk_info']}: {len(row['input_ids'])} tokens\n")
print(tokenizer.decode(row["input_ids"]))

print(
    f"\n{row['num_symbols']} of them carry a vector of {len(row['semantic_embeddings'][0])} numbers."
)
print("Each vector embeds the description of a symbol, such as:\n")

import pytorch_semantic_dataset as psd  # noqa: E402  (so far the script has done all the work)

first, last = map(int, row["chunk_info"].split("_")[1:])
symbols = psd.analyze("pip:torch==2.13.0", include=row["file_path"])
for description in dict.fromkeys(s["description"] for s in symbols if first <= s["line"] <= last):
    print(" ", description)
