"""Keys, notices and notebooks for the tests. The keys are drawn when a test runs, and open nothing."""

import json
import random
import string

import pyarrow.parquet as pq

MIT = """MIT License

Copyright (c) 2024 The garage project

Permission is hereby granted, free of charge, to any person obtaining a copy of this software.
"""
GPL = "GNU GENERAL PUBLIC LICENSE\nVersion 3, 29 June 2007\n"


def drawn(length, alphabet=string.ascii_letters + string.digits, seed=0):
    return "".join(random.Random(f"{seed} {length}").choices(alphabet, k=length))


def keys(seed=0):
    """Return a made-up key of each of several services, by the rule that should find it."""
    return {
        "aws-access-key-id": "AKIA" + drawn(16, string.ascii_uppercase + string.digits, seed),
        "github-pat": "ghp_" + drawn(36, seed=seed),
        "huggingface-access-token": "hf_" + drawn(34, string.ascii_letters, seed),
        "gcp-api-key": "AIza" + drawn(35, seed=seed),
        "stripe-access-token": "sk_live_" + drawn(24, seed=seed),
    }


def private_key_lines():
    fence = "-----{} RSA PRIVATE KEY-----"
    return [fence.format("BEGIN"), *(drawn(64, seed=n) for n in range(4)), fence.format("END")]


def notebook(*cells, language="python"):
    """Return a notebook's JSON. A cell is code, unless it begins with "md:"."""
    output = {"output_type": "stream", "name": "stdout", "text": ["an_output\n"]}
    records = [
        {"cell_type": "markdown", "metadata": {}, "source": cell}
        if cell.startswith("md:")
        else {
            "cell_type": "code",
            "metadata": {},
            "execution_count": 1,
            "outputs": [output],
            "source": cell.splitlines(keepends=True),
        }
        for cell in cells
    ]
    metadata = {"kernelspec": {"name": "kernel", "display_name": "Kernel", "language": language}}
    return json.dumps({"cells": records, "metadata": metadata, "nbformat": 4, "nbformat_minor": 4})


def all_text(folder, tokenizer=None):
    """Return what every file below a folder says, with the token ids of any table decoded."""
    texts = []
    for path in sorted(folder.rglob("*")):
        if path.suffix == ".parquet":
            table = pq.read_table(path)
            if "input_ids" in table.column_names:
                ids = [token for row in table["input_ids"].to_pylist() for token in row]
                texts.append(tokenizer.decode(ids))
            else:
                texts.append(str(table.to_pylist()))
        elif path.is_file():
            texts.append(path.read_bytes().decode(errors="replace"))
    return "\n".join(texts)
