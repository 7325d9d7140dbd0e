"""What the two `datasets` builders share: their options, their key in the cache, and their counts."""

import inspect
import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import datasets
import datasets.builder

from ..digests import value_digest
from ..errors import OptionError, SemanticDatasetError
from ..options import PRESETS, Options, resolve_options
from ..pipeline.pipeline import Pipeline, check_revisions
from ..processes.gc_threshold import collecting_seldom
from ..progress import announce, quiet_libraries
from ..rows.statistics import Statistics
from ..sources.corpus import open_corpus
from ..store.manifest import ResolvedConfig
from ..version import __version__, code_digest


class SourceBuilder(datasets.DatasetBuilder):  # type: ignore[misc]
    """A builder of rows from source code. A subclass also inherits one of the kinds of `datasets`."""

    VERSION = datasets.Version(__version__)
    BUILDER_CONFIGS = [datasets.BuilderConfig(name, __version__) for name in PRESETS]  # noqa: RUF012
    DEFAULT_CONFIG_NAME = "default"

    _pipeline: Pipeline

    def __init__(self, config_name: str | None, **arguments: Any) -> None:
        """Take the arguments of `datasets`. The subclass must have set `_pipeline` by now."""
        # The loader passes what dataset_infos.json says, which is about the preset alone.
        arguments["info"] = None
        # With the script's hash, its rows would lie inside the folder of `load`'s, which replaces that.
        arguments["hash"] = None
        arguments["dataset_name"] = arguments.get("dataset_name") or "pytorch_semantic_dataset"
        with _without_streaming_patches():
            super().__init__(config_name=config_name, **arguments)

    def __setstate__(self, state: dict[str, Any]) -> None:
        with _without_streaming_patches():
            super().__setstate__(state)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # `datasets` copies a streaming dataset at every turn, and the model need not be copied.
        return self

    @property
    def statistics(self) -> Statistics:
        """The counts of the prepared dataset: files, rows, identifiers and what was skipped."""
        corpus = self._pipeline.corpus
        total = Statistics(
            skipped=corpus.skipped,
            replaced=dict(corpus.replaced),
            other_languages=corpus.other_languages,
        )
        for path in sorted(Path(self._output_dir).glob("statistics-*.json")):
            total.add(Statistics(**json.loads(path.read_text())))
        return total

    def get_exported_dataset_info(self) -> datasets.DatasetInfo:
        """Return an empty record, since `dataset_infos.json` does not know this build's options."""
        return datasets.DatasetInfo()

    def download_and_prepare(self, *positional: Any, **arguments: Any) -> None:
        """Build the rows unless they are in the cache, and print their counts.

        Rows from an analysis that was cut short are built again.

        Args:
            *positional: As for `datasets.DatasetBuilder.download_and_prepare`.
            **arguments: The same.

        Raises:
            SemanticDatasetError: As it was raised, without the wrapper that `datasets` puts round it.
        """
        reuse = (None, datasets.DownloadMode.REUSE_DATASET_IF_EXISTS, "reuse_dataset_if_exists")
        if self.statistics.cut_short and arguments.get("download_mode") in reuse:
            arguments["download_mode"] = datasets.DownloadMode.REUSE_CACHE_IF_EXISTS
            self.info.splits = None
        try:
            with quiet_libraries():
                super().download_and_prepare(*positional, **arguments)
        except datasets.exceptions.DatasetGenerationError as error:
            if isinstance(error.__cause__, SemanticDatasetError):
                raise error.__cause__ from None
            raise
        announce(self._summary())

    def _create_builder_config(self, *positional: Any, **arguments: Any) -> tuple[Any, str]:
        config, config_id = super()._create_builder_config(*positional, **arguments)
        return config, f"{config_id}-{self._digest_of_inputs()[:16]}"

    def _summary(self) -> str:
        """Return what to tell the user about the prepared rows."""
        return self.statistics.summary(self._pipeline.seen)

    @cached_property
    def _resolved_config(self) -> ResolvedConfig:
        return self._pipeline.resolved_config()

    def _digest_of_inputs(self) -> str:
        """Digest all that decides the rows, so that no edit is answered with old ones."""
        corpus = self._pipeline.corpus
        return value_digest(
            self._resolved_config,
            # These count by name, since an edited .gitignore can swap one for another.
            list(corpus.skipped_files),
            # A project's name can decide its split.
            [(tree.project, tree.layout.describe()) for tree in corpus.trees.values()],
            code_digest(),
            # Version 3 cannot read the features that later ones record.
            version("datasets").partition(".")[0],
        )

    def _save(self, statistics: Statistics) -> None:
        # A file for each call, because `num_proc` makes the calls in other processes.
        path = Path(self._output_dir, f"statistics-{uuid.uuid4().hex}.json")
        path.write_text(json.dumps(asdict(statistics)))


def split_arguments(preset: str | None, given: dict[str, Any]) -> tuple[Options, dict[str, Any]]:
    """Return the options of the build among a builder's arguments, and then those of `datasets`."""
    inherited = inspect.signature(datasets.DatasetBuilder.__init__).parameters
    overrides = {name: value for name, value in given.items() if name not in inherited}
    arguments = {name: value for name, value in given.items() if name in inherited}
    for name in ("data_dir", "data_files"):
        if arguments.get(name) is not None:
            raise OptionError(f"{name} is not used here. Give the code as `source`.")
    return resolve_options(preset or SourceBuilder.DEFAULT_CONFIG_NAME, overrides), arguments


def open_pipeline(options: Options, rows: str) -> Pipeline:
    """Fetch every source and pin the models. `rows` names what is built, for a message."""
    with collecting_seldom(), quiet_libraries():
        checked_options = check_revisions(options)
        corpus = open_corpus(options)
        corpus.require_all(f"{rows} need them all; a store can be built without.")
        return Pipeline(corpus, checked_options())


@contextmanager
def _without_streaming_patches() -> Iterator[None]:
    """Stop `datasets` from patching a builder's module to open URLs, which a source never is.

    The patching imports SciPy, which is slow. In version 3 it also writes a lock file beside the
    package, which may be read-only.
    """
    original = datasets.builder.extend_dataset_builder_for_streaming
    datasets.builder.extend_dataset_builder_for_streaming = lambda builder: None
    try:
        yield
    finally:
        datasets.builder.extend_dataset_builder_for_streaming = original
