"""The tables that stand in cards of every format version. `early_formats` needs them as they are."""

from collections.abc import Iterable

from ...sources.source_records import SourceRecord
from .markdown import code_span, table

DENSE_FIELDS = """\
| Field | Value |
|---|---|
| `input_ids`, `attention_mask` | Token ids, without padding or special tokens; ones. |
| `semantic_embeddings` | A unit vector where the token carries a symbol, else zeros. |
| `semantic_positions`, `num_symbols` | 1 where it carries one; their sum. |
| `file_path`, `chunk_info` | The file, and the row's first and last line. |"""

STORE_FIELDS = """\
| Table | Fields |
|---|---|
| `default` | For each token: `input_ids`, `token_starts`, `token_ends`, `description_ids` and perhaps \
`causal_description_ids` (0 is none). For each row: `source`, `file_path`, `row_index`, `chunk_info`, \
`num_symbols`, `split`. |
| `descriptions` | `id`, `description`. The vectors are in `vectors/`, in the ranges of ids that \
`manifest.json` names. |
| `symbols` | Each identifier's place, name, kind, type, definition, docstring, module and scope. |
| `outlooks` | With a causal stream: what was known after each token. |
| `files` | Each file's path, text and split. |"""


def sources_table(sources: Iterable[SourceRecord]) -> str:
    return table(["Source", "Version", "Licence", "Digest", "Analysed with"], map(_cells, sources))


def _cells(source: SourceRecord) -> Iterable[str]:
    dependencies = " ".join(one["name"].removeprefix("pip:") for one in source["dependencies"])
    licence = source["licence"] or ("by repository" if "repositories" in source else "not stated")
    cells = (source["name"], source["version"], licence, source["digest"], dependencies)
    return map(code_span, cells)
