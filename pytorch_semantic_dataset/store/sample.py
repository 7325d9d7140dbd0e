"""Choose the few tokens that a card shows as a sample of its store."""

import pyarrow as pa
import pyarrow.compute as pc

from .manifest import Sample


def find_sample(text: str, rows: pa.Table, symbols: pa.Table) -> Sample | None:
    """Return the tokens of one name, with the token before them, from a file's parts of two tables.

    The name is that of the file's first class or function, if it has any. Without a name that has a
    plain description, there is no sample.
    """
    # A string or an address may be what should not stand on a dataset's front page.
    plain = symbols.filter(pc.invert(pc.match_substring_regex(symbols["description"], "[\"'@]")))
    defined = plain.filter(pc.ends_with(plain["kind"], "_def"))
    for symbol in (defined or plain).slice(0, 1).to_pylist():
        for row in rows.to_pylist():
            ids = row["description_ids"]
            if symbol["description_id"] in ids:
                first = end = ids.index(symbol["description_id"])
                while end < len(ids) and ids[end] == ids[first]:
                    end += 1
                first = max(first - 1, 0)
                return Sample(
                    source=row["source"],
                    file_path=row["file_path"],
                    chunk_info=row["chunk_info"],
                    text=text[row["token_starts"][first] : row["token_ends"][end - 1]],
                    input_ids=row["input_ids"][first:end],
                    description_ids=ids[first:end],
                    description=symbol["description"],
                )
    return None
