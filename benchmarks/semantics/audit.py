"""The leak audit: does a stored description equal the one that the text up to its token gives?

A stored description that differs has drawn on later text, which a model would not have at inference.
The candidates are made from a description and the tokens before it, so they pass or fail with it.
"""

import random
from contextlib import closing
from itertools import groupby

from data import open_with_dependencies

from pytorch_semantic_dataset.completion.live import LiveAnalysis
from pytorch_semantic_dataset.options import DESCRIPTION_FIELDS
from pytorch_semantic_dataset.rows.align import cursors_after
from pytorch_semantic_dataset.store.replay import replay_with_ids


def live_causal(live, file, start, cursor):
    """Return the causal description at a cursor, or None, as if the file ended there."""
    (context,) = live.cursor_contexts(file.path, file.text[:cursor], (cursor,))
    return None if context is None else context.describe(DESCRIPTION_FIELDS)


def live_span(live, file, start, cursor):
    """Return the span description of the token from `start` on, or None, as if the file ended there."""
    analysis = live.analysis(file.path, file.text[:cursor], ((start, cursor),))
    if not analysis.starts:
        return None
    return analysis.symbol_infos[analysis.info_indexes[-1]].describe()


def sample_tokens(store, alignment, count):
    """Return random tokens in the store's order, as (file, start, cursor, the stored description)."""
    descriptions = [None, *store.table("descriptions")["description"].to_pylist()]
    tokens = []
    for file, ids_by_row in replay_with_ids(store, "train", alignment):
        for row, ids in zip(file.rows, ids_by_row, strict=True):
            own = zip(row.tokens.starts.tolist(), cursors_after(row.tokens), ids, strict=True)
            tokens += [(file, start, end, descriptions[id_]) for start, end, id_ in own if end]
    return [tokens[index] for index in sorted(random.Random(0).sample(range(len(tokens)), count))]


def audit_prefixes(store):
    """Print, for each alignment, how many stored descriptions equal the live ones.

    The span stream is known to leak, and shows that the audit can fail.
    """
    for alignment, describe, count in (("causal", live_causal, 1200), ("span", live_span, 300)):
        pairs = []
        sample = sample_tokens(store, alignment, count)
        for source, tokens in groupby(sample, lambda token: token[0].source):
            with closing(LiveAnalysis("ty", open_with_dependencies(source).layout)) as live:
                for file, start, cursor, stored in tokens:
                    fresh = describe(live, file, start, cursor)
                    pairs += [(stored, fresh)] if stored or fresh else []
                    if alignment == "causal" and stored != fresh:
                        print(
                            f"{file.path} {file.text[cursor - 30 : cursor]!r}\n  {stored}\n  {fresh}"
                        )
        equal = sum(stored == fresh for stored, fresh in pairs)
        print(f"{alignment}: {equal} of {len(pairs)} stored descriptions equal the live ones.")
