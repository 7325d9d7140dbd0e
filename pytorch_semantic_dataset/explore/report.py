"""An HTML page that works from a file, with each source file's data in a folder beside it."""

import os
import shutil
import tempfile
from pathlib import Path

from ..errors import StoreError
from ..store.reader import Store, as_store
from .rendering import render_page, render_scripts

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
            draft.mkdir()
            for name, content in render_scripts(store):
                (draft / name).write_bytes(content)
            html = render_page(store, folder.name)
            (draft / _MARKER).write_text(page.name)
            Path(scratch, "page").write_text(html, encoding="utf-8")
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
            Path(scratch, "page").replace(page)
    except OSError as error:
        raise StoreError(f"Cannot write {page}: {error}.") from error
    return page
