"""The pointer's candidates, from a cursor context and from a store's `outlooks` table."""

import shutil

import numpy as np
import pytest
from helpers import DATA

import pytorch_semantic_dataset as psd
from pytorch_semantic_dataset.options import DESCRIPTION_FIELDS
from pytorch_semantic_dataset.rows.candidates import Candidates
from pytorch_semantic_dataset.rows.tokens import Tokenizer
from pytorch_semantic_dataset.store.replay import replay_files
from pytorch_semantic_dataset.store.stream_inputs import StreamInputs
from pytorch_semantic_dataset.symbols.cursor_context import NO_CONTEXT, CursorContext


@pytest.fixture(scope="module")
def quick_tokenizer(base_model):
    return Tokenizer(base_model)


@pytest.mark.parametrize(
    ("text", "known", "expected"),
    [
        ("motor", {"members": "._hot .start"}, ["._", "."]),
        ("motor.", {"members": ".power .start"}, ["power", "start"]),
        ("motor.get", {"completions": ".get_size .getter"}, ["_", "ter"]),
        ("motor.get", {"members": ".upper", "completions": ".getter .other"}, [".", "ter"]),
        ("start(", {"parameters": "speed, *args, **more"}, ["speed"]),
        ("start(1,", {"parameters": "speed"}, [" speed"]),
        ("motor", {"name": "members", "type": "Odd. members: .start"}, []),
    ],
)
def test_candidates_are_the_tokens_that_go_on_with_the_listed_names(
    quick_tokenizer, text, known, expected
):
    ids = quick_tokenizer.encode(text).ids
    contexts = [*[None] * (len(ids) - 1), CursorContext(**known)]
    found = Candidates(quick_tokenizer, DESCRIPTION_FIELDS).of(ids, contexts)
    assert [quick_tokenizer.backend.decode([token]) for token in found[found >= 0]] == expected


def stored_candidates(store):
    """Return the candidates of each file's tokens, as they are looked up by description id."""
    inputs, found = StreamInputs(store, vectors=False, candidates=True), {}
    for path in set(store.table("data")["file_path"].to_pylist()):
        rows = store.table("data", file_path=path).to_pydict()
        tokens, ids = (
            np.concatenate(rows[name]) for name in ("input_ids", "causal_description_ids")
        )
        found[path] = inputs.of(tokens, ids)["candidate_ids"]
    return found


@pytest.mark.parametrize("release", [None, 1, 2, 3, 4, 6])
def test_each_stored_token_gets_the_candidates_of_its_own_context(
    release, causal_store, quick_tokenizer
):
    store = psd.Store(DATA / f"release-{release}/store") if release else causal_store
    found, candidates = stored_candidates(store), Candidates(quick_tokenizer, DESCRIPTION_FIELDS)
    for file in replay_files(store):
        if file.rows:
            known = file.results["causal"]
            contexts = [None if at == NO_CONTEXT else known.distinct[at] for at in known.indexes]
            tokens = np.concatenate([row.tokens.ids for row in file.rows])
            assert np.array_equal(found[file.path], candidates.of(tokens, contexts))
    assert sum((one >= 0).sum() for one in found.values()) > 100


def test_descriptions_without_types_give_no_candidates(causal_store, embedder, tmp_path):
    folder = shutil.copytree(causal_store.path, tmp_path / "store")
    store = psd.embed(folder, embedder, description_fields=["name", "kind"])
    assert {one.max() for one in stored_candidates(store).values()} == {-1}
