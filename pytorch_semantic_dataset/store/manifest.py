"""manifest.json: the one file that makes a folder a finished store."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NotRequired, TypedDict

from ..errors import StoreError
from ..files.location import Location
from ..files.outputs.ownership import is_inside
from ..files.outputs.staging import FileEntry
from ..options import Options
from ..sources.seen import Seen
from ..sources.source_records import SourceRecord
from ..sources.tree import Dependency
from .migrate import FORMAT_VERSION, upgrade_manifest
from .package_commit import Origin

FORMAT = "pytorch-semantic-dataset"
MANIFEST = "manifest.json"
CARD = "README.md"
# This marks a folder as a store before it has a manifest.
LOCK = ".semantic-dataset.lock"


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

    `dtype` is the type that they are kept in, and `precision` the one that they were computed in,
    if that was recorded.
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
    other_languages: dict[str, int]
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
        sources: Each source's version, commit, digest, licence and dependencies. A table of
            repositories is summed up as one.
        tools: The version of each package that shaped the data.
        description_version: The `DESCRIPTION_VERSION` of the release that analysed the code.
        tables: The shards of each table, in order.
        vectors: None if the store has no vectors yet.
        files: The digest and size of every file but the manifest itself, by path.
        stats: The counts of the build.
        card: The card as it was generated, which tells people's edits from our own text.
        origin: The commit of this package that analysed the code, if that is known.
        sample: The row that the card shows, if there is one.
        imposed_options: The options that the release which built the store did not have. Their
            values say how it behaved, and not what anybody chose.
        format_version: The version of the file that this was read from.
    """

    options: dict[str, Any]
    sources: list[SourceRecord]
    tools: dict[str, str]
    description_version: int
    tables: Tables
    vectors: VectorsEntry | None
    files: dict[str, FileEntry]
    stats: StoreCounts
    card: str = ""
    origin: Origin | None = None
    sample: Sample | None = None
    imposed_options: list[str] = field(default_factory=list)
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
            upgrade_manifest(content)
            known = content.keys() & {key.name for key in fields(cls)}
            manifest = cls(**{name: content[name] for name in known})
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
    def seen(self) -> Seen:
        """The analyzer, and the packages that it saw."""
        return Seen.of(self.options, self.sources)

    @property
    def precision(self) -> str | None:
        """The precision that the vectors were computed in, if there are any and it was recorded."""
        return self.vectors.get("precision") if self.vectors else None

    def build_options(self) -> Options:
        """Return the options that build this store again."""
        return Options().changed(self.options)

    def chosen_options(self) -> Options:
        """Return the options that its maker could choose, with today's defaults for the others."""
        chosen = self.options.keys() - set(self.imposed_options)
        return Options().changed({name: self.options[name] for name in chosen})

    def to_json(self, **more: object) -> str:
        """Return the text of manifest.json in today's format, with any further keys."""
        content = asdict(self) | more
        del content["format_version"]
        header = {"format": FORMAT, "format_version": FORMAT_VERSION}
        return json.dumps(header | content, indent=1) + "\n"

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
