"""The content of a report: its page, and a script with the data of each source file."""

from collections.abc import Iterator
from urllib.parse import quote

import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined

from ..progress import progress_bar
from ..store.manifest import shareable_options
from ..store.reader import Store
from ..store.replay import replay_files
from .figures import NAMES_NOT_RECORDED, skipped_by_reason, stats
from .view import file_view


def render_scripts(store: Store) -> Iterator[tuple[str, bytes]]:
    """Yield the name and content of each file that belongs in the folder beside the page.

    They are scripts because a page that is opened from a file may not fetch.
    """
    with progress_bar("Writing", store.stats["files"], " files") as bar:
        for number, file in enumerate(replay_files(store)):
            yield f"{number}.js", b"receiveFile(%b);" % orjson.dumps(file_view(file, store))
            bar.update()


def render_page(store: Store, folder_name: str) -> str:
    """Return the page's HTML. It loads the scripts from the folder of this name beside it."""
    templates = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= {"number": "{:,}".format, "share": "{:.1%}".format}
    names = [source["name"] for source in store.manifest.sources]
    files = store.table("files", ["source", "file_path"]).to_pylist()
    title = ", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more"
    figures = stats(store)
    skipped = {
        reason: [store.label(file["source"], file["file_path"]) for file in group]
        for reason, group in skipped_by_reason(figures).items()
    }
    return templates.get_template("report.html").render(
        title=title,
        options=shareable_options(store.manifest.options) | {"source": ", ".join(names)},
        figures=figures,
        skipped_counts={reason: len(skipped[reason]) for reason in skipped} | figures["skipped"],
        skipped_labels=skipped,
        names_not_recorded=NAMES_NOT_RECORDED,
        site={
            "title": title,
            "paths": [store.label(**file) for file in files],
            "folder": quote(folder_name),
        },
        has_causal="causal" in store.alignments,
    )
