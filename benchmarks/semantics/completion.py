"""Exact match of the name after a dot, through the code of `complete`."""

import random
import re
from collections import Counter
from contextlib import closing
from functools import partial

from audit import start_live
from data import CONTEXT
from runs import autocast

from pytorch_semantic_dataset.training.complete import Completer

ARMS = {
    "base": {"with_stream": False},
    "base, constrained": {"with_stream": False, "constrain": True},
    "causal": {},
    "causal, constrained": {"constrain": True},
}


def compare_completion(model, items, count=150):
    sites = [
        (item.file, item.example.symbols[name.start])
        for item in items
        for name in item.example.whole_members
    ]
    completer, right = Completer(model, CONTEXT), Counter()
    with closing(start_live()) as live, autocast():
        for file, symbol in random.Random(0).sample(sites, count):
            start, end = file.analysis.starts[symbol], file.analysis.ends[symbol]
            for arm, settings in ARMS.items():
                text = completer.complete(
                    live,
                    file.path,
                    file.text[:start],
                    12,
                    is_finished=partial(re.search, r"\W"),
                    **settings,
                )
                right[arm] += re.match(r"\w*", text)[0] == file.text[start:end]
    for arm in ARMS:
        print(
            f"{arm}: {right[arm] / count:.1%} of {count} names, "
            f"{right[arm] / right['base'] - 1:+.0%} on the base"
        )
