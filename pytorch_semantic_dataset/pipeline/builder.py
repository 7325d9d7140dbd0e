"""The `datasets` builder, and `load`, which calls it without a loading script."""

import inspect
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any, Unpack

import datasets
import datasets.builder

from ..batching import batched
from ..digests import value_digest
from ..errors import OptionError, SemanticDatasetError
from ..guard import guarding_num_proc
from ..options import (
    MINILM,
    PRESETS,
    QWEN_EMBEDDING,
    SPLITS,
    BuildOptions,
    check_choice,
    resolve_options,
)
from ..progress import announce, quiet_libraries
from ..provenance import DESCRIPTION, as_description, provenance_from_options
from ..rows.analysed_file import AnalysedFile
from ..rows.dense import DenseRow, dense_features, dense_row, rows_per_batch
from ..rows.statistics import Statistics
from ..sources.corpus import open_corpus
from ..store.manifest import ResolvedConfig
from ..version import __version__, code_digest
from .engines import open_engine
from .engines.local import LocalEngine
from .files import LOOKAHEAD
from .garbage import collecting_seldom
from .plan import Job
from .stages import Pipeline, check_revisions

_PRESET_WIDTHS = {QWEN_EMBEDDING: 1024, MINILM: 384}
# A streaming dataset starts its workers anew for each shard, so a shard should hold a good deal of work.
_FILES_PER_STREAMED_SHARD = 32


def load(
    preset: str = "default",
    split: str | None = None,
    streaming: bool = False,
    cache_dir: str | os.PathLike[str] | None = None,
    *,
    num_proc: int | None = None,
    **options: Unpack[BuildOptions],
) -> Any:
    """Build dense rows, with a vector for each token, or find them in the cache of `datasets`.

    This is `datasets.load_dataset` on the loading script, but works with every release of `datasets`.

    Args:
        preset: `default`, `small` or `full`. It gives the options that are not named here.
        split: `train`, `test`, or any split expression of `datasets`. By default, all splits.
        streaming: Analyse and embed each file when its rows are read, and keep no rows.
        cache_dir: Where `datasets` keeps the rows.
        num_proc: How many processes write the rows, after they are analysed and embedded.
        **options: `source`, `analyzer`, `alignment` and the others that docs/options.md lists.

    Returns:
        A `DatasetDict`, or with a `split` a `Dataset`; with `streaming`, their iterable forms. Rows
        have `input_ids`, `semantic_embeddings`, `semantic_positions`, `attention_mask`, `file_path`,
        `chunk_info` and `num_symbols`.

    Raises:
        OptionError: An option is unknown, or its value cannot be used.
        SourceError: A source cannot be fetched, or gives no rows.
        ModelError: The tokenizer or the embedding model cannot be loaded.
        EngineError: Ray is not installed, or its cluster cannot do the work.

    Example:
        >>> row = psd.load("small", split="train", source="my_project/", analyzer="ty")[0]
        >>> row["file_path"], row["chunk_info"], len(row["semantic_embeddings"][0])
        ('garage/core.py', 'lines_1_12', 384)
    """
    if streaming and num_proc:
        raise OptionError(
            "A streaming dataset does not take num_proc. Use `workers`, or a DataLoader."
        )
    # Anything else is an expression such as "train[:10%]", which `datasets` checks.
    if isinstance(split, str) and split.isidentifier():
        check_choice("split", split, (*SPLITS, "all"))
    cache_folder = None if cache_dir is None else os.fspath(cache_dir)
    builder = PyTorchSemanticDataset(preset, cache_dir=cache_folder, **options)
    if streaming:
        return builder.as_streaming_dataset(split=split)
    builder.download_and_prepare(num_proc=num_proc)
    return builder.as_dataset(split=split)


class PyTorchSemanticDataset(datasets.GeneratorBasedBuilder):  # type: ignore[misc]
    """The `datasets` builder behind `load` and the loading script.

    Args:
        config_name: The preset: `default`, `small` or `full`.
        **arguments: The options of a build, and the arguments of any `datasets.DatasetBuilder`.

    Raises:
        OptionError: An option is unknown, or its value cannot be used.
        SourceError: A source cannot be fetched, or no file is selected.
        ModelError: The tokenizer or the embedding model cannot be found.

    Example:
        >>> builder = psd.PyTorchSemanticDataset("small", source="my_project/", analyzer="ty")
        >>> builder.download_and_prepare()
        >>> builder.as_dataset().num_rows, builder.statistics.files
        ({'train': 8, 'test': 1}, 9)
    """

    VERSION = datasets.Version(__version__)
    BUILDER_CONFIGS = [datasets.BuilderConfig(name, __version__) for name in PRESETS]  # noqa: RUF012
    DEFAULT_CONFIG_NAME = "default"

    def __init__(self, config_name: str | None = None, **arguments: Any) -> None:
        inherited = inspect.signature(datasets.DatasetBuilder.__init__).parameters
        overrides = {name: value for name, value in arguments.items() if name not in inherited}
        arguments = {name: value for name, value in arguments.items() if name in inherited}
        for name in ("data_dir", "data_files"):
            if arguments.get(name) is not None:
                raise OptionError(f"{name} is not used here. Give the code as `source`.")
        options = resolve_options(config_name or self.DEFAULT_CONFIG_NAME, overrides)
        if options.embedding_model is None:
            raise OptionError("Dense rows need an embedding_model. Only a store can do without.")
        with collecting_seldom(), quiet_libraries():
            checked_options = check_revisions(options)
            corpus = open_corpus(options)
            corpus.require_all("Dense rows need them all; a store can be built without.")
            self._pipeline = Pipeline(corpus, checked_options())
        assert self._pipeline.embedder
        self._embedder = self._pipeline.embedder
        self._process_count = 1
        self._engine: LocalEngine | None = None

        # The loader passes what dataset_infos.json says, which is about the preset alone.
        arguments["info"] = None
        # With the script's hash, its rows would lie inside the folder of `load`'s, which replaces that.
        arguments["hash"] = None
        arguments["dataset_name"] = arguments.get("dataset_name") or "pytorch_semantic_dataset"
        batch_size = rows_per_batch(options.max_length, self._embedder.width)
        arguments.setdefault("writer_batch_size", batch_size)
        with _without_streaming_patches():
            super().__init__(config_name=config_name, **arguments)

    def __setstate__(self, state: dict[str, Any]) -> None:
        with _without_streaming_patches():
            super().__setstate__(state)

    def __deepcopy__(self, memo: dict[int, Any]) -> "PyTorchSemanticDataset":
        # `datasets` copies a streaming dataset at every turn, and the model need not be copied.
        return self

    @property
    def statistics(self) -> Statistics:
        """The counts of the prepared dataset: files, rows, identifiers and what was skipped."""
        total = Statistics(skipped=self._pipeline.corpus.skipped)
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
        announce(self.statistics.summary(self._pipeline.options))

    # `datasets` calls the following methods, in this order.

    def _create_builder_config(self, *positional: Any, **arguments: Any) -> tuple[Any, str]:
        config, config_id = super()._create_builder_config(*positional, **arguments)
        return config, f"{config_id}-{self._digest_of_inputs()[:16]}"

    def _info(self) -> datasets.DatasetInfo:
        # Finding the precision needs torch. Rows that are built already come with their own record.
        return _dataset_info(self._description(None), self._embedder.width, self.config.name)

    def _download_and_prepare(self, *positional: Any, **arguments: Any) -> None:
        with open_engine(self._pipeline.options) as engine:
            self._pipeline.prepare()
            self._embedder = engine.fill_caches(self._pipeline)
        self.info.description = self._description(self._embedder.encoder.precision)
        self._save(Statistics(skipped=self._pipeline.plan.dropped))
        num_proc = arguments.get("num_proc")
        self._process_count = num_proc or 1
        # It knows the source by now, but cannot be sent to other processes.
        self._engine = engine if isinstance(engine, LocalEngine) and not num_proc else None
        try:
            with guarding_num_proc() if num_proc else nullcontext():
                super()._download_and_prepare(*positional, **arguments)
        finally:
            self._engine = None

    def _split_generators(self, dl_manager: Any) -> list[datasets.SplitGenerator]:
        is_streaming = getattr(dl_manager, "is_streaming", False)
        if is_streaming:
            if self._pipeline.options.engine != "local":
                raise OptionError(
                    "A streaming dataset is analysed as it is read, on this machine. Leave engine out."
                )
            self._pipeline.prepare()
            encoder = self._embedder.encoder
            # Asking a GPU would start CUDA, which a DataLoader's workers then could not use.
            if (
                encoder.device_type != "cuda"
                or self._pipeline.options.embedding_precision != "auto"
            ):
                self.info.description = self._description(encoder.precision)
        files_per_shard = _FILES_PER_STREAMED_SHARD if is_streaming else 1
        generators = []
        for split in SPLITS:
            jobs = [job for job in self._pipeline.plan.jobs if job.split == split]
            if jobs:
                # `datasets` divides lists among its processes, and leaves tuples whole.
                shards = [tuple(shard) for shard in batched(jobs, files_per_shard)]
                arguments = {"shards": shards, "is_streaming": is_streaming}
                generators.append(datasets.SplitGenerator(datasets.Split(split), arguments))
        return generators

    def _generate_examples(
        self, shards: list[tuple[Job, ...]], is_streaming: bool
    ) -> Iterator[tuple[str, DenseRow]]:
        options = self._pipeline.options
        if not is_streaming:
            # The processes of `num_proc` share the workers.
            options = replace(options, workers=max(1, options.worker_count // self._process_count))
        jobs = [job for shard in shards for job in shard]
        lookahead = 1 if is_streaming else LOOKAHEAD
        statistics = Statistics()
        engine = self._engine or LocalEngine(options)
        for file in engine.run_jobs(self._pipeline, jobs, lookahead):
            statistics.add(Statistics.of_file(file))
            yield from self._dense_rows(file)
        if is_streaming:
            announce(statistics.summary(options))
        else:
            self._save(statistics)

    @cached_property
    def _resolved_config(self) -> ResolvedConfig:
        return self._pipeline.resolved_config()

    def _digest_of_inputs(self) -> str:
        """Digest all that decides the rows, so that no edit is answered with old ones."""
        corpus = self._pipeline.corpus
        return value_digest(
            self._resolved_config,
            # These count by name, since an edited .gitignore can swap one for another.
            corpus.skipped_files,
            # A project's name can decide its split.
            [(tree.project, tree.layout.describe()) for tree in corpus.trees.values()],
            code_digest(),
            # Version 3 cannot read the features that later ones record.
            version("datasets").partition(".")[0],
        )

    def _description(self, precision: str | None) -> str:
        config, width = self._resolved_config, self._embedder.width
        made = provenance_from_options(
            config["options"], width, precision, config["description_version"]
        )
        return as_description(made)

    def _dense_rows(self, file: AnalysedFile) -> Iterator[tuple[str, DenseRow]]:
        """Yield a file's rows, each after the unique key that `datasets` wants."""
        options = self._pipeline.options
        stream = file.stream(options.alignment, options.description_fields)
        vectors = self._embedder.embed_after_zeros(stream.descriptions)
        for row, numbers in zip(file.rows, stream.rows, strict=True):
            key = f"{file.source}/{file.path}:{row.index}"
            ids = row.tokens.ids
            yield key, dense_row(ids, vectors[numbers], numbers > 0, file.path, row.chunk_info)

    def _save(self, statistics: Statistics) -> None:
        # A file for each call, because `num_proc` makes the calls in other processes.
        path = Path(self._output_dir, f"statistics-{uuid.uuid4().hex}.json")
        path.write_text(json.dumps(asdict(statistics)))


def write_dataset_infos(path: Path) -> None:
    """Record each preset's features. Split sizes stay out: they would be enforced on any options."""
    infos = {}
    for name, options in PRESETS.items():
        info = _dataset_info(DESCRIPTION, _PRESET_WIDTHS[str(options.embedding_model)], name)
        infos[name] = datasets.utils.py_utils.asdict(info)
    path.write_text(json.dumps(infos, indent=1) + "\n")


def _dataset_info(description: str, width: int, preset: str) -> datasets.DatasetInfo:
    return datasets.DatasetInfo(
        description=description,
        features=dense_features(width),
        license="That of the source code. PyTorch's is BSD-3-Clause.",
        config_name=preset,
    )


@contextmanager
def _without_streaming_patches() -> Iterator[None]:
    """Stop `datasets` from patching this module to open URLs, which a source never is.

    The patching imports SciPy, which is slow. In version 3 it also writes a lock file beside the
    package, which may be read-only.
    """
    original = datasets.builder.extend_dataset_builder_for_streaming
    datasets.builder.extend_dataset_builder_for_streaming = lambda builder: None
    try:
        yield
    finally:
        datasets.builder.extend_dataset_builder_for_streaming = original
