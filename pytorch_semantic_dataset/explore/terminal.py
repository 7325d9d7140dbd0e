"""Draw a store's figures and a file's view for the terminal.

Nothing from the source can act as markup or as an escape code: it is only ever given to `rich` as
`Text`, after its control characters have been made visible.
"""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import RenderableType
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from ..progress import counted, escape_controls
from ..rows.statistics import Statistics
from .figures import NAMES_NOT_RECORDED, Coverage, Figures, skipped_by_reason
from .view import FileView, RowView

_GROUPS_LISTED = 15
_SKIPPED_LISTED_PER_REASON = 10


def draw_stats(figures: Figures) -> Iterator[RenderableType]:
    """Yield the parts to print for a result of `stats`."""
    yield Text(escape_controls(Statistics.from_stats(figures).summary()))
    yield Text(f"{counted(figures['descriptions'], 'distinct description')}.")
    yield from _draw_coverage("Kind", figures["by_kind"])
    yield from _draw_coverage("Package", figures["by_package"])
    yield from _draw_skipped(figures)


def _draw_coverage(heading: str, groups: dict[str, Coverage]) -> Iterator[RenderableType]:
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column(heading, overflow="fold")
    for column in ("Identifiers", "Definition", "Type"):
        table.add_column(column, justify="right", overflow="fold")
    for name, coverage in list(groups.items())[:_GROUPS_LISTED]:
        total = coverage["identifiers"]
        table.add_row(
            Text(escape_controls(name)),
            Text(f"{total:,}"),
            Text(f"{coverage['with_definition'] / total:.0%}"),
            Text(f"{coverage['with_type'] / total:.0%}"),
        )
    yield Text()
    yield table
    if len(groups) > _GROUPS_LISTED:
        yield Text(f"and {len(groups) - _GROUPS_LISTED} more, which --json lists", "dim")


def _draw_skipped(figures: Figures) -> Iterator[Text]:
    if figures["skipped"] and figures["skipped_files"] is None:
        yield Text(f"\n{NAMES_NOT_RECORDED}")
    for reason, files in skipped_by_reason(figures).items():
        yield Text(f"\nSkipped: {escape_controls(reason)}", "bold")
        for file in files[:_SKIPPED_LISTED_PER_REASON]:
            line = Text("  ") + _file_name(file["source"], file["file_path"])
            if file["original_source"] and file["original_path"]:
                line += Text("  repeats ") + _file_name(
                    file["original_source"], file["original_path"]
                )
            yield line
        rest = len(files) - _SKIPPED_LISTED_PER_REASON
        if rest > 0:
            yield Text(f"  and {rest:,} more, which --json and `report` list", "dim")


def _file_name(source: str, path: str) -> Text:
    on_one_line = escape_controls(path).replace("\n", "␊")
    return Text.assemble(on_one_line, (f"  in {escape_controls(source)}", "dim"))


def draw_file(view: FileView, alignment: str, lines: range, *, with_tokens: bool) -> Iterator[Text]:
    """Yield the lines to print for a result of `show`: the code, with what is embedded under each line.

    Args:
        view: The file.
        alignment: The stream whose descriptions to show.
        lines: The numbers of the lines to show, counted from 1.
        with_tokens: Whether to underline every other token.
    """
    code = _highlighted(view["text"])
    if with_tokens:
        _underline_every_other_token(code, view["rows"])
    notes = _causal_notes(view) if alignment == "causal" else _span_notes(view)
    rows = _rows_by_first_line(view["rows"])

    yield Text(escape_controls(f"{view['label']} ({view['split']})"), "bold")
    if view["cut_short"]:
        yield Text("Its analysis was cut short, so these symbols come from syntax alone.", "yellow")
    for number, line in enumerate(code.split("\n", include_separator=True), start=1):
        if number not in lines:
            continue
        if row := rows.get(number):
            length = counted(len(row["token_starts"]), "token")
            yield Text(f"───── row {row['row_index']}, {length}", "dim")
        line.rstrip()
        yield Text.assemble((f"{number:5} ", "dim"), line)
        for note in notes[number]:
            yield Text(f"      │ {escape_controls(note)}", "dim")


def _highlighted(text: str) -> Text:
    """Return the text in colours, with every character at its original offset."""
    text = escape_controls(text)
    code = Syntax("", "python", theme="ansi_dark", tab_size=0).highlight(text)
    # The highlighter ends the text with a line feed, which this takes off again.
    code.plain = text
    return code


def _underline_every_other_token(code: Text, rows: list[RowView]) -> None:
    spans: list[tuple[int, int]] = []
    for row in rows:
        spans += zip(row["token_starts"], row["token_ends"], strict=True)
    for start, end in spans[::2]:
        code.stylize("underline", start, end)


def _rows_by_first_line(rows: list[RowView]) -> dict[int, RowView]:
    """Return the first row that begins on each line. A very long line has several."""
    by_line: dict[int, RowView] = {}
    for row in rows:
        first_line = int(row["chunk_info"].split("_")[1])
        by_line.setdefault(first_line, row)
    return by_line


def _span_notes(view: FileView) -> defaultdict[int, list[str]]:
    """Return each distinct description of a line's identifiers, with where it is defined, by line."""
    notes = defaultdict(list)
    for line, index in zip(view["symbols"]["lines"], view["symbols"]["meanings"], strict=True):
        info = view["meanings"][index]
        defined_at = f" [{info['defined_in']}:{info['defined_line']}]" if info["defined_in"] else ""
        notes[line].append(info["description"] + defined_at)
    return defaultdict(list, {line: list(dict.fromkeys(own)) for line, own in notes.items()})


def _causal_notes(view: FileView) -> defaultdict[int, list[str]]:
    """Return what was known after each token that carries a description, by line.

    Repeats are kept, or a token would seem to have no vector.
    """
    text, descriptions = view["text"], view["causal_descriptions"]
    assert descriptions is not None
    notes = defaultdict(list)
    line = 1
    counted_to = 0
    for row in view["rows"]:
        assert row["causal"] is not None
        tokens = zip(row["token_starts"], row["token_ends"], row["causal"], strict=True)
        for start, end, index in tokens:
            line += text.count("\n", counted_to, start)
            counted_to = max(counted_to, start)
            if index:
                notes[line].append(f"after {text[start:end]!r}: {descriptions[index]}")
    return notes
