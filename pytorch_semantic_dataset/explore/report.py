"""An HTML page that works from a file, with each source file's data in a folder beside it."""

import os
import shutil
import tempfile
from pathlib import Path
from urllib.parse import quote

import orjson
from jinja2 import Environment, PackageLoader, StrictUndefined

from ..errors import StoreError
from ..progress import progress_bar
from ..store.manifest import shareable_options
from ..store.reader import Store, as_store
from ..store.replay import replay_files
from .figures import stats
from .view import file_view

_MARKER = ".semantic-dataset-report"


def report(
    store: Store | str | os.PathLike[str], output: str | os.PathLike[str] = "report.html"
) -> Path:
    """Write the page, and `<its name>_files/`. Keep the two together."""
    store, page = as_store(store), Path(output).expanduser().absolute()
    folder = page.with_name(f"{page.stem}_files")
    marker = folder / _MARKER
    if (folder.exists() or page.exists()) and not (
        marker.exists() and marker.read_text() == page.name
    ):
        raise StoreError(
            f"{page} or {folder.name}/ is not from an earlier report, so both are left alone. "
            "Name another output."
        )
    try:
        page.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=page.parent, prefix=".report-") as scratch:
            draft = Path(scratch, "files")
            html = _render(store, _write_files(store, draft), folder.name)
            (draft / _MARKER).write_text(page.name)
            Path(scratch, "page").write_text(html, encoding="utf-8")
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
            Path(scratch, "page").replace(page)
    except OSError as error:
        raise StoreError(f"Cannot write {page}: {error}.") from error
    return page


def _write_files(store: Store, folder: Path) -> list[str]:
    """As scripts, because a page that is opened from a file may not fetch."""
    folder.mkdir()
    paths: list[str] = []
    with progress_bar("Writing", store.stats["files"], " files") as bar:
        for file in replay_files(store):
            view = orjson.dumps(file_view(file, store))
            (folder / f"{len(paths)}.js").write_bytes(b"receiveFile(%b);" % view)
            paths.append(store.label(file.source, file.path))
            bar.update()
    return paths


def _render(store: Store, paths: list[str], folder_name: str) -> str:
    templates = Environment(
        loader=PackageLoader(__package__, "page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
    )
    templates.filters |= {"number": "{:,}".format, "share": "{:.1%}".format}
    names = [source["name"] for source in store.manifest.sources]
    return templates.get_template("report.html").render(
        title=", ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} more",
        options=shareable_options(store.manifest.options) | {"source": ", ".join(names)},
        figures=stats(store),
        site={"paths": paths, "folder": quote(folder_name)},
        has_causal="causal" in store.alignments,
    )
