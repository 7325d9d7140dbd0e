"""Build a store from source, or give one new vectors.

Both costly stages are cached as they go, so resuming is simply building again.
"""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import OptionError
from ..options import EMBEDDING_OPTIONS, Options, resolve_options
from ..pipeline.records import AnalysedFile
from ..pipeline.stages import Pipeline, embedding_options, embedding_tools, load_embedder
from ..progress import report
from .card import write_card
from .draft import Draft, check_replaceable, commit, drafting
from .manifest import Manifest
from .reader import Store
from .replay import replay_files
from .tables import write_tables
from .vectors import write_vectors

if TYPE_CHECKING:
    from ..embedding.embedder import Embedder


def build(path: str | os.PathLike[str], preset: str = "default", **options: Any) -> Store:
    """Build a store, or carry on with one whose build was stopped."""
    settings = resolve_options(preset, options)
    folder = Path(path).expanduser()
    check_replaceable(folder)
    pipeline = Pipeline(settings)
    jobs = pipeline.jobs
    with drafting(folder) as draft:
        licences = {f"licences/{name}": text for name, text in pipeline.tree.licences.items()}
        files = pipeline.run(jobs, lookahead=32)
        _write(
            draft, files, pipeline.recipe(), pipeline.embedder, pipeline.selection.skipped, licences
        )
    return _finished(folder, pipeline.runner.computed, pipeline.embedder)


def embed(
    path: str | os.PathLike[str], embedding_model: str | os.PathLike[str], **options: Any
) -> Store:
    """Add or replace a store's vectors. Nothing is analysed, and the source is not needed."""
    for name in options.keys() - EMBEDDING_OPTIONS:
        raise OptionError(f"embed takes {', '.join(EMBEDDING_OPTIONS)}. For {name}, build again.")
    folder = Store(path).path
    with drafting(folder) as draft:
        store = Store(folder)  # read again, now that no other build can change it
        old = store.manifest
        model: dict[str, Any] = {"embedding_model": embedding_model}
        if _is_another_model(old.options["embedding_model"], os.fspath(embedding_model)):
            model |= {"embedding_revision": None, "embedding_dim": None}
        settings = Options().changed(old.options | model | options)
        embedder = load_embedder(settings)
        recipe = {
            "options": settings.shaping_data() | embedding_options(embedder),
            "sources": old.sources,
            "tools": old.tools | embedding_tools(embedder),
        }
        _write(draft, replay_files(store), recipe, embedder, old.stats["skipped"], store.licences())
    return _finished(folder, [], embedder)


def _is_another_model(old: str | None, new: str) -> bool:
    return old not in (None, new, str(Path(new).expanduser().resolve()))


def _write(
    draft: Draft,
    files: Iterable[AnalysedFile],
    recipe: dict[str, Any],
    embedder: "Embedder | None",
    skipped: dict[str, int],
    licences: Mapping[str, str],
) -> None:
    options = recipe["options"]
    is_causal = options["alignment"] == "causal"
    tables, statistics = write_tables(draft, files, options["description_fields"], is_causal)
    statistics.skipped = skipped
    stats = asdict(statistics) | {"descriptions": sum(s["rows"] for s in tables["descriptions"])}
    vectors = None
    if embedder:
        vectors = write_vectors(draft, tables["descriptions"], embedder, options["vector_dtype"])
    for name, text in licences.items():
        draft.add_text(name, text)
    write_card(draft, tables, recipe, stats)
    commit(
        draft, Manifest(**recipe, tables=tables, vectors=vectors, files=draft.files, stats=stats)
    )
    report(statistics.summary())


def _finished(folder: Path, analysed: Sequence[str], embedder: "Embedder | None") -> Store:
    embedded = embedder.computed if embedder else 0
    report(
        f"This run analysed {len(set(analysed)):,} files and embedded {embedded:,} descriptions."
    )
    return Store(folder)
