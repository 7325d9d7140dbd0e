"""manifest.json: the one file that makes a folder a finished store."""

import json
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, fields
from pathlib import PurePath
from typing import Any, NotRequired, TypedDict

from ..credentials import without_credentials
from ..errors import StoreError
from ..files.location import Location
from ..files.outputs.output import is_inside
from ..files.outputs.staging import FileEntry
from ..options import ROWS, Options
from ..options.checks import as_strings
from ..options.provenance import FIRST_DESCRIPTION_VERSION
from ..sources.source_records import SourceRecord
from ..sources.tree import Dependency
from .package_commit import Origin

FORMAT = "pytorch-semantic-dataset"
FORMAT_VERSION = 7
MANIFEST = "manifest.json"
CARD = "README.md"
LICENCES = "licences/"
# Where an export keeps the `sources` table, which has the notices of repositories.
SOURCES_OF_EXPORT = f"{LICENCES}sources/"
# This marks a folder as a store before it has a manifest.
LOCK = ".semantic-dataset.lock"

# The options that came with a format version, with the values that earlier releases behaved by.
_OPTIONS_SINCE: dict[int, dict[str, Any]] = {
    4: {"environment": None, "import_roots": [], "gitignore": False},
    6: {"columns": None, "clean": False, "licences": [], "decontaminate": []},
    7: {"keep_secrets": True},
}
# The description version of the first release that replaced secrets unless it was told to keep them.
_FIRST_TO_REPLACE_SECRETS = 4


class Shard(TypedDict):
    """One Parquet file of a table. Only those of `data` have a split."""

    path: str
    rows: int
    split: NotRequired[str]


Tables = dict[str, list[Shard]]


class VectorShard(TypedDict):
    """One .npy file, with the vectors of `count` consecutive description ids."""

    path: str
    first_id: int
    count: int


class VectorsEntry(TypedDict):
    """The shape of a store's vectors, and where they are.

    `dtype` is the type that they are kept in, and `precision` the one that they were computed in.
    Releases before 0.4.0 did not record that.
    """

    width: int
    dtype: str
    precision: NotRequired[str]
    shards: list[VectorShard]


class StoreCounts(TypedDict):
    """The fields of `Statistics`, which describes them, and the number of distinct descriptions."""

    files: int
    rows: dict[str, int]
    tokens: int
    tokens_with_symbol: int
    identifiers: int
    with_definition: int
    with_type: int
    analyzer_failures: int
    cut_short: list[str]
    skipped: dict[str, int]
    failed_sources: list[str]
    unseen_names: int
    unseen_packages: dict[str, int]
    replaced: dict[str, int]
    licences: dict[str, int]
    descriptions: int


class Sample(TypedDict):
    """A few tokens of one row, for the card, with the description of the name among them."""

    source: str
    file_path: str
    chunk_info: str
    text: str
    input_ids: list[int]
    description_ids: list[int]
    description: str


class ResolvedConfig(TypedDict):
    """Everything that decides a build's result, with names pinned. `Manifest` describes the keys."""

    options: dict[str, Any]
    sources: list[SourceRecord]
    tools: dict[str, str]
    description_version: int


class NewerFormatError(StoreError):
    """A later release wrote this store, so it must be neither read nor replaced."""


@dataclass(frozen=True)
class Manifest:
    """What a store holds, and how it was made.

    Attributes:
        options: The options that shape the data, by name, with sources and models pinned.
        sources: Each source's version, digest, licence and dependencies. A table of repositories
            is summed up as one.
        tools: The version of each package that shaped the data.
        description_version: The `DESCRIPTION_VERSION` of the release that analysed the code.
        tables: The shards of each table, in order.
        vectors: None if the store has no vectors yet.
        files: The digest and size of every file but the manifest itself, by path.
        stats: The counts of the build.
        card: The card as it was generated, which tells people's edits from our own text. Format
            versions 1 and 2 did not keep it.
        origin: The commit of this package that analysed the code, if that is known.
        sample: The row that the card shows. Format versions before 6 have none.
    """

    options: dict[str, Any]
    sources: list[SourceRecord]
    tools: dict[str, str]
    description_version: int
    tables: Tables
    vectors: VectorsEntry | None
    files: dict[str, FileEntry]
    stats: StoreCounts
    card: str | None = None
    origin: Origin | None = None
    sample: Sample | None = None
    format_version: int = FORMAT_VERSION

    @classmethod
    def read(cls, folder: Location) -> "Manifest":
        """Read a store's manifest, of this format version or an earlier one.

        Raises:
            StoreError: There is none, or it is damaged, or a later release wrote it.
        """
        path = folder / MANIFEST
        if not path.is_file():
            if (folder / LOCK).is_file():
                raise StoreError(
                    f"{folder} is unfinished: it has no {MANIFEST}. Run its build again."
                )
            raise StoreError(f"{folder} is not a store: it has no {MANIFEST}. Check the path.")
        try:
            content = json.loads(path.read_bytes())
            if content["format"] != FORMAT:
                raise ValueError("it belongs to another program")
            if content["format_version"] > FORMAT_VERSION:
                raise NewerFormatError(
                    f"{path} has format version {content['format_version']}, and this release reads "
                    f"up to {FORMAT_VERSION}. Upgrade pytorch-semantic-dataset."
                )
            _upgrade(content)
            manifest = cls(**{field.name: content[field.name] for field in fields(cls)})
            manifest._check_paths()
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise StoreError(
                f"{path} is damaged or not a store's ({error!r}). Build the store again."
            ) from error
        return manifest

    @property
    def specs(self) -> list[str]:
        """For each of `sources`, the `source` option that fetches it again."""
        source = self.options["source"]
        return [source] if isinstance(source, str) else list(source)

    @property
    def pins(self) -> dict[str, list[Dependency]]:
        """The dependencies that each source was analysed with, by its spec."""
        return {
            spec: [Dependency(**dependency) for dependency in source["dependencies"]]
            for spec, source in zip(self.specs, self.sources, strict=True)
        }

    @property
    def source_count(self) -> int:
        """How many sources the store has, with each repository of a table counted as one."""
        return sum(source.get("repositories", 1) for source in self.sources)

    @property
    def has_repositories(self) -> bool:
        """Whether a source is a table, whose repositories only the `sources` table lists."""
        return any("repositories" in source for source in self.sources)

    @property
    def precision(self) -> str | None:
        """The precision that the vectors were computed in, if there are any and it was recorded."""
        return self.vectors.get("precision") if self.vectors else None

    @property
    def recorded_options(self) -> dict[str, Any]:
        """The options without those that a release of this format version would refuse."""
        unknown = _options_after(self.format_version)
        return {name: value for name, value in self.options.items() if name not in unknown}

    def build_options(self) -> Options:
        """Return the options that build this store again."""
        return Options().changed(self.options)

    def chosen_options(self) -> Options:
        """Return the options that its maker could choose, with today's defaults for the others."""
        chosen = self.recorded_options
        # `embed` raises the format version, but not that of the descriptions.
        if self.description_version < _FIRST_TO_REPLACE_SECRETS:
            chosen.pop("keep_secrets", None)
        return Options().changed(chosen)

    def to_json(self) -> str:
        """Return the text of manifest.json."""
        content = {"format": FORMAT, "format_version": self.format_version} | asdict(self)
        content["options"] = self.recorded_options
        return json.dumps(content, indent=1) + "\n"

    def _check_paths(self) -> None:
        """Raise a ValueError unless every file lies inside the store and has a digest."""
        for path, entry in self.files.items():
            if not is_inside(path):
                raise ValueError(f"{path} lies outside the store")
            if not {"sha256", "bytes"} <= entry.keys():
                raise ValueError(f"{path} has no digest")
        paths = [shard["path"] for shards in self.tables.values() for shard in shards]
        if self.vectors:
            paths += [shard["path"] for shard in self.vectors["shards"]]
        for path in paths:
            if path not in self.files:
                raise ValueError(f"{path} has no digest")


def shareable_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return a manifest's options as others may see them: without local folders or credentials."""
    shareable = dict(options)
    for name in ("source", "tokenizer", "embedding_model"):
        if isinstance(options[name], str):
            shareable[name] = _shareable_name(options[name])
        elif options[name] is not None:
            shareable[name] = [_shareable_name(item) for item in options[name]]
    if options.get("environment"):
        shareable["environment"] = PurePath(options["environment"]).name or "."
    if options.get("decontaminate"):
        shareable["decontaminate"] = list(map(_shareable_name, options["decontaminate"]))
    return shareable


def _shareable_name(name: str) -> str:
    if name.startswith(ROWS):
        return ROWS + _shareable_name(name.removeprefix(ROWS))
    if name.startswith("git+file:"):
        repository, mark, subdirectory = name.partition("#subdirectory=")
        return repository.rpartition("/")[2] + mark + subdirectory
    if name.startswith(("/", "file://")):
        return name.rpartition("/")[2]
    return without_credentials(name)


def _options_after(format_version: int) -> dict[str, Any]:
    later = [options for since, options in _OPTIONS_SINCE.items() if since > format_version]
    return deepcopy({name: value for options in later for name, value in options.items()})


def _upgrade(content: dict[str, Any]) -> None:
    """Give a manifest of an earlier format version today's keys. Its version number stays."""
    content.setdefault("card", None)
    content.setdefault("origin", None)
    content.setdefault("sample", None)
    content["options"].update(_options_after(content["format_version"]))
    stats = content["stats"]
    if content["format_version"] == 1:
        content["options"].update(dependencies=False, split_by="file", max_similarity=1.0)
        stats.update(failed_sources=[])
        for source in content["sources"]:
            source.update(licence=None, dependencies=[], missing_dependencies=[])
    if content["format_version"] == 2:
        # It named a source that failed by the end of its URL, with any token in the query.
        stats["failed_sources"] = [name.partition("?")[0] for name in stats["failed_sources"]]
    if content["format_version"] < 4:
        content["description_version"] = FIRST_DESCRIPTION_VERSION
        stats.update(unseen_names=0, unseen_packages={})
    if content["format_version"] < 6:
        stats.update(replaced={}, licences={})
    if content["format_version"] == 6:
        options = content["options"]
        benchmarks = as_strings("decontaminate", options["decontaminate"])
        options.update(keep_secrets=not options["clean"], decontaminate=list(benchmarks))
