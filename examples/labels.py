"""Make rows for type inference and for finding definitions from a store, and score a simple rule.

python examples/labels.py STORE
"""

import sys

import pytorch_semantic_dataset as psd

for name in ("types", "definitions"):
    rows = psd.task(sys.argv[1], name, split="all", sample=500)
    print(f"One of {len(rows)} rows of `{name}`:\n\n{rows[0]['prompt']}\n")
    print("Its target:", rows[0]["target"])
    # A model's predictions go here, one for each row.
    predictions = psd.baseline(rows)
    print("The baseline's scores:", psd.score(rows, predictions), end="\n\n")
