"""Does llama.cpp's server write the names that the model writes in this process, and how much do we add?

Both get the `plain` template and the constraint. The baseline for the time is the server alone, which is
sent the same prompts in the same order. `make .venv/programs` installs it.
"""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

import httpx2
import numpy as np
from data import HERE, TEST, WINDOW, choose_places

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.tasks.prompts import Gap

sys.path.append(str(HERE.parents[1] / "tests/support"))
from llama import llama_server, write_gguf

NEW_TOKENS = 16


def compare(base, url, source, places):
    """Return for each place whether the names are equal, and the seconds with us and without."""
    options = {"template": "plain", "dependencies": True, "context_length": WINDOW}
    with (
        psd.Completer(base, source, **options) as local,
        psd.Completer(url, source, tokenizer=base, **options) as remote,
        httpx2.Client(trust_env=False) as client,
    ):
        texts = [place.around(local._live.layout.read(place.path)) for place in places]
        remote.complete(places[0].path, texts[0][0] + "_", 1, constrain=True)
        are_equal, ours, alone = [], [], []
        for place, (before, after) in zip(places, texts, strict=True):
            asked = (place.path, before, NEW_TOKENS, True)
            name = local.complete(*asked, suffix=after, stop=r"\W")
            start = time.perf_counter()
            line = remote.complete(*asked, suffix=after, stop="\n")
            ours.append(time.perf_counter() - start)
            are_equal.append(re.match(r"\w*", line)[0] == name)
        for place, (before, after) in zip(places, texts, strict=True):
            prompt = remote._prompt(place.path, Gap(before, after), NEW_TOKENS).shown
            # llama.cpp ignores a `stop` that is no list.
            body = {
                "prompt": prompt,
                "max_tokens": NEW_TOKENS + 1,
                "temperature": 0,
                "stop": ["\n"],
            }
            start = time.perf_counter()
            client.post(f"{url}/v1/completions", json=body, timeout=None).raise_for_status()
            alone.append(time.perf_counter() - start)
    return list(zip(are_equal, ours, alone, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base", default="HuggingFaceTB/SmolLM2-135M")
    parser.add_argument("--names", type=int, default=500)
    arguments = parser.parse_args()
    base, found = arguments.base, []
    places = choose_places(TEST, base, arguments.names)
    with (
        tempfile.TemporaryDirectory() as scratch,
        llama_server(write_gguf(base, Path(scratch, "model.gguf"))) as url,
    ):
        for source, own in places.items():
            found += compare(base, url, source, own)
    share, ours, alone = np.mean(found, axis=0)
    print(
        f"The name is the same at {share:.1%} of {len(found)} places. The server alone takes "
        f"{alone:.2f} s for the rest of a line, and with the completer {ours / alone:.2f} times that."
    )


if __name__ == "__main__":
    main()
