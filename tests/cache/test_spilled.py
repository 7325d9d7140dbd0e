"""The collections that move to the disk."""

import multiprocessing
import pickle

from pytorch_semantic_dataset.cache.spilled import SpilledDict
from pytorch_semantic_dataset.digests import list_digest, value_digest


def test_a_spilled_dict_is_like_a_dict_also_after_a_fork_or_a_pickle():
    spilled, expected = SpilledDict(), {}
    # This is several times what SQLite keeps in memory.
    for number in [*range(3000), *range(0, 3000, 7)]:
        key, value = f"{number * 37 % 3001}\udc80", (len(expected), bytes(3000))
        assert spilled.get(key) == expected.get(key)
        spilled[key] = expected[key] = value

    def compare(one):
        assert list(one.items()) == list(expected.items()) and len(one) == len(expected)
        assert list(one.values_by_key()) == [expected[key] for key in sorted(expected)]

    child = multiprocessing.get_context("fork").Process(target=compare, args=(spilled,))
    child.start()
    compare(spilled)
    child.join()
    assert child.exitcode == 0
    compare(pickle.loads(pickle.dumps(spilled)))


def test_a_lists_digest_needs_no_list():
    for texts in ([], ["a"], ["é", 'b"', ""]):
        assert list_digest(iter(texts)) == value_digest(texts)
