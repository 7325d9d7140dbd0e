"""Write the report: an HTML page, and a folder beside it with the data of each source file.

The page must work when it is opened straight from the disk, where a browser lets it fetch nothing.
So each file's data is a script, `<number>.js`, which passes its view to the page's `receiveFile`.
"""

import hashlib
import json
import os
from functools import partial
from itertools import chain, count
from pathlib import Path
from urllib.parse import quote

import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from ..digests import digests_of
from ..errors import StoreError
from ..files.location import locate_on_disk
from ..files.outputs.output import Output, OutputKind
from ..files.outputs.ownership import Digests, with_record
from ..options import ALIGNMENTS
from ..options.provenance import shareable_options
from ..progress import counted, progress_bar
from ..store.reader import Store, as_store
from ..store.replay import replay_files
from .figures import NAMES_NOT_RECORDED, SkippedRow, skipped_by_reason, stats
from .view import file_view

_RECORD = ".semantic-dataset-report"
_REPORT = OutputKind("report", StoreError, is_foreign="is not from an earlier report")


def report(
    store: Store | str | os.PathLike[str], output: str | os.PathLike[str] = "report.html"
) -> Path:
    """Write an HTML page with a store's figures and a browser for its files.

    The page works offline. It loads each file's data from the folder `<its name>_files/`, which is
    written beside it, so keep the two together. An earlier report of the same name is replaced.

    Args:
        store: A store, or its path or URL. It needs no vectors.
        output: The local path of the page.

    Returns:
        The absolute path of the page.

    Raises:
        OptionError: `output` is a URL.
        StoreError: The store is missing or damaged, or a file that is not from an earlier report is
            in the way.

    Example:
        >>> page = psd.report("store", "garage.html")
        >>> sorted(path.name for path in page.parent.glob("garage*"))
        ['garage.html', 'garage_files']
    """
    store = as_store(store)
    page = locate_on_disk(output, "report")
    folder = f"{page.stem}_files"
    record = f"{folder}/{_RECORD}"
    scripts = [f"{folder}/{number}.js" for number in range(store.stats["files"])]
    target = Output(page.parent, _REPORT, partial(_recorded, page, record), home=folder)
    target.reserve([page.name, record, *scripts])
    with target.transaction() as staging:
        with progress_bar("Writing", len(scripts), " files") as bar:
            for number, file in enumerate(replay_files(store)):
                script = b"receiveFile(%b);" % orjson.dumps(file_view(file, store))
                staging.add_bytes(f"{folder}/{number}.js", script)
                bar.update()
        staging.add_text(page.name, _render_page(store, folder))
        digests = digests_of(staging.files)
        staging.add_text(record, json.dumps({"page": page.name, "files": digests}, indent=1))
        target.commit(staging, record)
    return page


def _render_page(store: Store, folder: str) -> str:
    """Return the page's HTML, which loads the scripts from the folder of this name beside it."""
    sources = [source["name"] for source in store.manifest.sources]
    title = ", ".join(sources) if len(sources) <= 3 else f"{sources[0]} and {len(sources) - 1} more"
    files = store.table("files", ["source", "file_path"]).to_pylist()
    figures = stats(store)
    skipped = {
        reason: [_labelled(file, store) for file in group]
        for reason, group in skipped_by_reason(figures).items()
    }
    skipped_counts = {reason: len(group) for reason, group in skipped.items()}
    names_skipped_files = figures["skipped_files"] is not None
    return _template().render(
        title=title,
        options={**shareable_options(store.manifest.options), "source": ", ".join(sources)},
        figures=figures,
        # A store without the `skipped` table has counts without names.
        skipped_counts=skipped_counts | figures["skipped"],
        skipped=skipped,
        names_not_recorded=NAMES_NOT_RECORDED,
        has_causal="causal" in store.alignments,
        # The page's scripts get this as their constant `site`.
        site={
            "title": title,
            "paths": [store.label(file["source"], file["file_path"]) for file in files],
            "skipped": list(chain(*skipped.values())) if names_skipped_files else None,
            "alignments": [name for name in ALIGNMENTS if name in store.alignments],
            "folder": quote(folder),
        },
    )


def _labelled(file: SkippedRow, store: Store) -> dict[str, str | None]:
    """Return a skipped file's label, its reason, and the label of the file that it repeats."""
    source, path = file["original_source"], file["original_path"]
    return {
        "label": store.label(file["source"], file["file_path"]),
        "reason": file["reason"],
        "original": store.label(source, path) if source and path else None,
    }


def _template() -> Template:
    templates = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= {"number": "{:,}".format, "share": "{:.1%}".format, "counted": counted}
    return templates.get_template("report.html")


def _recorded(page: Path, record: str) -> Digests | None:
    """Return the files that an earlier report of this name wrote, or None if there was none."""
    path = page.parent / record
    if not path.is_file():
        return None
    if path.read_bytes() == os.fsencode(page.name):
        return with_record(page.parent, record, _files_of_earlier_release(page, path.parent))
    try:
        content = json.loads(path.read_bytes())
        # A renamed copy of the folder lists the files of the report that it was copied from.
        is_this_report = content["page"] == page.name
        return with_record(page.parent, record, content["files"]) if is_this_report else None
    except (ValueError, KeyError, TypeError):
        return None


def _files_of_earlier_release(page: Path, folder: Path) -> Digests:
    """Return the files of a report whose record holds only the page's name.

    Earlier releases recorded no digests, so their files are known by how they begin and end.
    """
    files = {}
    html = page.read_bytes() if page.is_file() else b""
    if b"\nconst site = {" in html and html.endswith(b"route();</script>\n</body>\n</html>"):
        files[page.name] = hashlib.sha256(html).hexdigest()
    for number in count():
        script = folder / f"{number}.js"
        if not script.is_file():
            break
        content = script.read_bytes()
        if content.startswith(b"receiveFile({") and content.endswith(b"});"):
            files[f"{folder.name}/{script.name}"] = hashlib.sha256(content).hexdigest()
    return files
