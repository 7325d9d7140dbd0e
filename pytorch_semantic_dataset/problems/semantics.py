"""Give each solution a semantic stream, by analysing it as a file of its own."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import tee
from typing import Any

import numpy as np

from ..embedding.embedder import Embedder
from ..files.outputs.staging import StagingArea
from ..options import Options
from ..options.provenance import provenance_from_options
from ..pipeline.engines.local import LocalEngine
from ..pipeline.engines.local_analysis import SourceFiles
from ..pipeline.pipeline import embedding_options, embedding_tools, tokenizer_options
from ..pipeline.tools import token_tools
from ..python.analyzers.registry import ANALYZERS
from ..rows.chunk import Row, TokenizedFile
from ..rows.streams import STREAMS
from ..rows.tokens import Ints, Tokenizer
from ..sources.tree import empty_tree
from ..store.interner import Interner
from ..symbols.symbol import DESCRIPTION_VERSION
from .encode import Solution
from .output import write_rows

_SOURCE = "problems"
_PATH = "solution.py"


def write_semantic_rows(
    staging: StagingArea,
    solutions: Iterable[Solution],
    options: Options,
    tokenizer: Tokenizer,
    notes: Counter[str],
) -> dict[str, Any]:
    """Write rows with description ids, then the vectors. Return what the summary says of them."""
    engine, embedder = LocalEngine(options), Embedder(options)
    embedder.encoder.load()
    resolved = options.shaping_data() | tokenizer_options(tokenizer) | embedding_options(embedder)
    provenance = provenance_from_options(
        resolved, embedder.width, embedder.encoder.precision, DESCRIPTION_VERSION
    )
    with closing(Interner(staging)) as interner:
        rows = _with_description_ids(solutions, engine, options, interner, notes)
        count = write_rows(staging, rows, provenance)
        descriptions = [staging.folder / shard["path"] for shard in interner.finish()]
    vectors = engine.write_vectors(staging, descriptions, embedder)
    tools = token_tools() | ANALYZERS[options.analyzer].versions() | embedding_tools(embedder)
    return {"rows": count, "provenance": provenance, "vectors": vectors, "tools": tools}


def _with_description_ids(
    solutions: Iterable[Solution],
    engine: LocalEngine,
    options: Options,
    interner: Interner,
    notes: Counter[str],
) -> Iterator[tuple[Solution, Ints]]:
    """Yield each solution with a description id for each token. The prompt and the end token get 0.

    What went wrong in the analysis is counted in `notes`.
    """
    # The analysis takes solutions from one copy, ahead of the results that are joined with the other.
    to_analyse, to_join = tee(solutions)
    tree, stream = empty_tree(_SOURCE, _PATH), STREAMS[options.alignment]
    with closing(
        engine.analysis.run([SourceFiles(tree, map(_as_file, to_analyse))], [stream])
    ) as files:
        for solution, file in zip(to_join, files, strict=True):
            notes["analysis cut short"] += int(file.cut_short)
            notes["analyzer failures"] += file.failures
            values = file.stream(stream.name, options.description_fields)
            (own_ids,) = values.token_ids(interner.intern(values.descriptions))
            ids = np.zeros(len(solution.input_ids), dtype=np.int32)
            ids[solution.prompt_length : solution.prompt_length + len(own_ids)] = own_ids
            yield solution, ids


def _as_file(solution: Solution) -> TokenizedFile:
    """Return a solution as an unsaved file with one row. What was cut off the row is not described."""
    assert solution.tokens
    # The analyzers want line feeds alone. Every character keeps its offset.
    text = solution.text.replace("\r\n", " \n").replace("\r", "\n").replace("\ufeff", " ")
    return TokenizedFile(
        source=_SOURCE,
        path=_PATH,
        split="train",
        text=text,
        rows=[Row(0, solution.tokens, chunk_info="")],
        spans=((0, int(solution.tokens.ends.max())),),
        is_saved=False,
    )
