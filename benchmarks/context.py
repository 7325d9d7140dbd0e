"""Does the `completion` task's context help an untuned model, on packages that are newer than it?

Both arms get the same number of tokens. One gets only the file's code before the cursor, and the other
gives up the start of that code for the context.
"""

import argparse
import random
import re
from pathlib import Path

import numpy as np
import torch
from measure import show
from tqdm import tqdm
from transformers import AutoModelForCausalLM, AutoTokenizer

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.options.sources import read_source_list

MEASURES = ("Exact line", "Exact name", "Loss on the line")
RESAMPLES = 10_000


class Judge:
    """Says from one forward pass whether greedy decoding would write a row's target."""

    def __init__(self, name, length):
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
        self.length = length
        self.pieces = self.tokenizer.batch_decode([[n] for n in range(len(self.tokenizer))])

    def encode(self, row):
        """Return the ids of a row's code and target, and where each begins, counted from the cursor."""
        # No token is so long that this much text could fail to fill the window.
        prompt = row["prompt"][-100 * self.length :]
        tokens = self.tokenizer(prompt + row["target"].rstrip(), return_offsets_mapping=True)
        return tokens.input_ids, [start - len(prompt) for start, _ in tokens.offset_mapping]

    def fills_window(self, row):
        return sum(start < 0 for start in self.encode(row)[1]) > self.length

    def measure(self, row, context):
        """Return whether the line is right, whether the name is, and the line's loss in nats."""
        ids, starts = self.encode(row)
        # Token healing: the token that holds the dot is predicted, from those that fit the text.
        first = sum(start < 0 for start in starts) - 1
        head = self.tokenizer.encode(f"{context}# {row['file_path']}\n")
        window, wanted = head + ids[first - self.length + len(head) : first], ids[first:]
        with torch.inference_mode():
            inputs = torch.tensor([window + wanted])
            logits = self.model(inputs, logits_to_keep=len(wanted) + 1).logits[0].clone()
            typed = row["prompt"][starts[first] :]
            logits[0, [not piece.startswith(typed) for piece in self.pieces]] = -torch.inf
            loss = torch.nn.functional.cross_entropy(
                logits[:-1], torch.tensor(wanted), reduction="sum"
            )
        chosen = logits.argmax(-1).tolist()
        # Up to its first mistake, and with it, this is what decoding writes.
        agreed = next((n for n, token in enumerate(wanted) if chosen[n] != token), len(wanted))
        text = self.tokenizer.decode(chosen[: agreed + 1]).removeprefix(typed)
        has_line = re.match(re.escape(row["target"].rstrip()) + r" *\n", text)
        has_name = re.match(re.escape(row["name"]) + r"\W", text)
        return bool(has_line), bool(has_name), loss.item()


def choose_rows(store, judge, count, context_tokens):
    """Return seeded cross-file rows whose code alone fills the window."""
    rows = psd.task(store, "completion", "all", context_tokens=context_tokens)
    indexes = [index for index, is_cross in enumerate(rows["is_cross_file"]) if is_cross]
    random.Random(0).shuffle(indexes)
    long_enough = filter(judge.fills_window, map(rows.__getitem__, indexes))
    return [row for _, row in zip(range(count), long_enough, strict=False)]


def report(label, rows, plain, helped):
    """Print both arms' means, and their difference with a 95% interval from resampling files."""
    _, file_of_row = np.unique(
        [f"{row['source']}/{row['file_path']}" for row in rows], return_inverse=True
    )
    files = file_of_row.max() + 1
    draws = np.random.default_rng(0).multinomial(files, [1 / files] * files, RESAMPLES)
    weights = draws[:, file_of_row]
    for column, measure in enumerate(MEASURES):
        without, with_it = plain[:, column], helped[:, column]
        differences = weights @ (with_it - without) / weights.sum(axis=1)
        ratios = (weights @ with_it) / (weights @ without)
        show(
            f"{label}: {len(rows)} rows of {files} files", measure,
            f"{without.mean():.3f}", f"{with_it.mean():.3f}",
            "{:+.3f} ({:+.3f} to {:+.3f})".format(
                (with_it - without).mean(), *np.percentile(differences, [2.5, 97.5])
            ),
            "{:.2f} ({:.2f} to {:.2f})".format(
                with_it.mean() / without.mean(), *np.percentile(ratios, [2.5, 97.5])
            ),
        )  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", help="built here if it is not there")
    parser.add_argument("--sources", type=Path, default=Path(__file__).with_name("recent.txt"))
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--length", type=int, default=512, help="the tokens of each prompt")
    parser.add_argument("--context-tokens", type=int, default=256)
    arguments = parser.parse_args()
    store = psd.build(
        arguments.store, "full", source=read_source_list(arguments.sources), analyzer="ty",
        tokenizer=arguments.model, embedding_model=None, test_size=0,
    )  # fmt: skip
    judge = Judge(arguments.model, arguments.length)
    rows = choose_rows(store, judge, arguments.rows, arguments.context_tokens)

    results = [
        (judge.measure(row, ""), judge.measure(row, row["context"]))
        for row in tqdm(rows, mininterval=60)
    ]
    plain, helped = np.array(results, dtype=float).swapaxes(0, 1)
    show("Rows", "Measure", "Without", "With", "Difference", "Ratio")
    report("All", rows, plain, helped)
    is_named = np.array([bool(re.search(rf"\b{row['name']}\b", row["context"])) for row in rows])
    for label, chosen in (("The context has the name", is_named), ("It has not", ~is_named)):
        report(label, [rows[n] for n in np.flatnonzero(chosen)], plain[chosen], helped[chosen])


if __name__ == "__main__":
    main()
