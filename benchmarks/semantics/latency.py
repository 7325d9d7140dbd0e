"""How much a warm `Completer` adds to its model's time, when someone types in one of PyTorch's files.

Random lines are typed anew, with a request after each word and each dot. A request is as from `serve`: the
rest of the line, under the constraint, with the text below that line as the suffix. A file's first request
is not counted, since its imports are read then. The model has one thread, so the analyzer does not slow it.
"""

import argparse
import random
import re
import time

import numpy as np
import torch

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.options import Options
from pytorch_semantic_dataset.sources.tree import open_source

NEW_TOKENS = 16
LINES_IN_A_FILE = 2
PROMPTS = {"The file alone": None, "A template with a context": "plain"}


def requests_in(source, count):
    """Yield a path, and the texts around each cursor on some of its lines. Files are drawn by their size."""
    tree, draw = open_source(source), random.Random(0)
    files = [file for file in tree.files if file.path.endswith(".py")]
    while count:
        (file,) = draw.choices(files, [file.size_bytes for file in files])
        lines = tree.layout.read(file.path).split("\n")
        with_dots = [row for row, line in enumerate(lines) if re.search(r"\w\.[A-Za-z_]", line)]
        if len(with_dots) > LINES_IN_A_FILE:
            count -= 1
            yield (
                file.path,
                [typed(lines, row) for row in draw.sample(with_dots, 1 + LINES_IN_A_FILE)],
            )


def typed(lines, row):
    """Return the texts around each cursor on a line. That is left changed, as typing would leave it."""
    above, below = "\n".join([*lines[:row], ""]), "\n".join(["", *lines[row + 1 :]])
    line, lines[row] = lines[row], lines[row] + " "
    return [(above + line[: found.end()], below) for found in re.finditer(r"\w+|\.", line)]


def milliseconds(completer, requests):
    """Yield for each request whether it is the first on its line, the model's time, and all other time."""
    # The seconds of each of the model's passes, by the number of tokens that it has then read.
    passes, began = {}, []

    def note(model, inputs, output):
        seconds, length = time.perf_counter() - began.pop(), output.cache.get_seq_length()
        # The passes after a wrong guess are thrown away, and so they count as added.
        for other in [one for one in passes if one >= length]:
            del passes[other]
        passes[length] = seconds

    completer._model.register_forward_pre_hook(lambda *_: began.append(time.perf_counter()))
    completer._model.register_forward_hook(note)

    def ask(path, before, after):
        completer.set_unsaved(path, before + after)
        completer.complete(path, before, NEW_TOKENS, constrain=True, suffix=after, stop="\n")

    for path, (opening, *lines) in requests:
        ask(path, *next(one for one in opening if one[0].endswith(".")))
        for line in lines:
            for number, texts in enumerate(line):
                passes.clear()
                start = time.perf_counter()
                ask(path, *texts)
                whole, model = time.perf_counter() - start, sum(passes.values())
                yield number == 0, 1000 * model, 1000 * (whole - model)
        completer.set_unsaved(path, None)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--source", default=Options().source)
    parser.add_argument("--files", type=int, default=25)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    requests = list(requests_in(arguments.source, arguments.files))
    print(
        "| Prompt | Requests | The model, median ms | Added, median ms | At the 95th percentile | Ratio |"
    )
    for label, template in PROMPTS.items():
        with psd.Completer(arguments.model, arguments.source, template=template) as completer:
            found = np.array(list(milliseconds(completer, requests)))
        for rows, which in ((found, "all"), (found[found[:, 0] == 1], "first on a line")):
            _, model, added = rows.T
            median, slow = np.percentile(added, [50, 95])
            print(
                f"| {label} | {len(rows)}, {which} | {np.median(model):.0f} | {median:.0f} | {slow:.0f} "
                f"| {1 + added.sum() / model.sum():.2f} |"
            )


if __name__ == "__main__":
    main()
