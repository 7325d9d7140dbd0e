"""Every option of a build, declared once with its default, its help and its check.

To add an option, copy a field of `Options`, and add its keyword to a class in keywords.py. The
command-line flag, its help and the entry in the manifest follow from the declaration.
"""

# `option` returns a dataclass field, which this rule takes for a shared default.
# ruff: noqa: RUF009

from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from enum import Enum
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from ..errors import OptionError
from . import checks
from .resources import usable_cores, usable_memory
from .sources import as_sources, check_columns

PYTORCH = "pip:torch==2.13.0"
QWEN_EMBEDDING = "Qwen/Qwen3-Embedding-0.6B"
# The `embedding_model` of vectors that come from an `embedding_url`.
SERVER = "server"
# What a worker and its analyzers come to hold of a source as large as PyTorch.
_BYTES_PER_WORKER = 2 * 10**9
# The `environment` that stands for the one at the top of each folder.
OWN_ENVIRONMENT = "auto"

# The layers above implement these names. This one cannot import them, so tests compare the two.
AnalyzerName = Literal["jedi", "ty", "auto"]
Alignment = Literal["span", "causal"]

EmbeddingPrecision = Literal["auto", "float32", "bfloat16"]
VectorDtype = Literal["float16", "float32"]
SplitBy = Literal["file", "source"]
EngineName = Literal["local", "ray"]

ALIGNMENTS: tuple[Alignment, ...] = get_args(Alignment)
# The two controls, which training takes in place of an alignment.
NONE, SHUFFLED = "none", "shuffled"
TRAINING_ALIGNMENTS = (*ALIGNMENTS, NONE, SHUFFLED)
TRAINING_PRECISIONS = ("auto", "float32", "bfloat16", "float16")
SPLITS = ("train", "test")
DESCRIPTION_FIELDS = ("name", "kind", "type", "definition", "docstring", "module", "scope")


class Topic(Enum):
    """The groups in which `--help` lists the options. The values are their headings."""

    SOURCE = "Source"
    POLICY = "Data policy"
    ANALYSIS = "Analysis"
    ROWS = "Rows"
    VECTORS = "Vectors"
    SPLITS = "Splits"
    RUNNING = "Running"


@dataclass(frozen=True)
class Declaration:
    """What is known about an option besides its name and type.

    Attributes:
        default: The value that the option has unless a preset or the user gives another.
        topic: The group that the option is listed in.
        help: What the option does, in full sentences, for `--help`.
        check: Raises an `OptionError` for a value that cannot be used. An option whose type is a
            `Literal` needs none, and None passes unchecked where the type allows it.
        normalise: Turns what a user may write into the form that `Options` keeps.
        unset_means: What happens when the option is None or empty, for `--help`.
        shapes_data: Whether the option decides the result, and so goes into manifests and cache
            keys. The others only say how the work runs.
        tied_to_source: Whether a preset's value is meant for the preset's own source alone, so
            that giving another source brings back the default.
        flag: The command-line flag, if it is not the option's name with hyphens.
    """

    default: Any
    topic: Topic
    help: str
    check: checks.Check | None = None
    normalise: checks.Normaliser | None = None
    unset_means: str = "none"
    shapes_data: bool = True
    tied_to_source: bool = False
    flag: str | None = None


def option(**declared: Any) -> Any:
    """Return a field of `Options`. The arguments are the attributes of `Declaration`."""
    declaration = Declaration(**declared)
    return field(default=declaration.default, metadata={"declaration": declaration})


@dataclass(frozen=True)
class Options:
    """Every setting of a build, checked. Manifests and cards list them in the order of the fields.

    The constructor takes values in their normal form. Use `changed` for what a user has given.
    """

    source: str | tuple[str, ...] = option(
        default=PYTORCH,
        topic=Topic.SOURCE,
        help="The code to read: a folder, a Python file, a wheel, zip or tar file, "
        "pip:NAME==VERSION, git+URL@REF, or rows:PATH for Parquet or JSON Lines rows of repositories. "
        "It may be given several times.",
        check=checks.check_sources,
        normalise=as_sources,
    )
    columns: str | None = option(
        default=None,
        topic=Topic.SOURCE,
        help="The columns of a rows: source, like repo=NAME,path=NAME,content=NAME.",
        check=check_columns,
        unset_means="the usual names",
    )
    dependencies: bool = option(
        default=False,
        topic=Topic.ANALYSIS,
        help="Let the analyzer see the packages that the source declares as its dependencies.",
        check=checks.check_bool,
    )
    environment: str | None = option(
        default=OWN_ENVIRONMENT,
        topic=Topic.ANALYSIS,
        help="A virtual or conda environment, or a site-packages folder, whose packages the "
        "analyzer may read. Nothing in it is run. auto is the one at the top of each source that is "
        "a folder, unless the dependencies are fetched. none reads no environment.",
        check=checks.check_text,
        normalise=checks.as_path_or(OWN_ENVIRONMENT),
    )
    import_roots: tuple[str, ...] = option(
        default=(),
        topic=Topic.ANALYSIS,
        help="A further folder of the source that imports are resolved from. It may be given "
        "several times.",
        normalise=checks.as_strings,
        flag="--import-root",
    )
    gitignore: bool = option(
        default=True,
        topic=Topic.SOURCE,
        help="Files of a folder that git ignores give no rows.",
        check=checks.check_bool,
    )
    include: tuple[str, ...] = option(
        default=(),
        topic=Topic.SOURCE,
        help="Only files that match this glob give rows. It may be given several times.",
        normalise=checks.as_strings,
        unset_means="all files",
        tied_to_source=True,
    )
    exclude: tuple[str, ...] = option(
        default=(),
        topic=Topic.SOURCE,
        help="Files that match this glob give no rows. It may be given several times.",
        normalise=checks.as_strings,
    )
    min_bytes: int = option(
        default=1,
        topic=Topic.SOURCE,
        help="Files smaller than this give no rows.",
        check=checks.at_least(0),
        tied_to_source=True,
    )
    max_bytes: int = option(
        default=5 * 2**20,
        topic=Topic.SOURCE,
        help="Files larger than this give no rows.",
        check=checks.at_least(1),
        tied_to_source=True,
    )
    keep_secrets: bool = option(
        default=False,
        topic=Topic.POLICY,
        help="Leave keys, tokens and passwords in the code. Otherwise they are replaced before the "
        "analysis.",
        check=checks.check_bool,
    )
    clean: bool = option(
        default=False,
        topic=Topic.POLICY,
        help="Replace e-mail addresses too. Generated, vendored and minified files give no rows.",
        check=checks.check_bool,
    )
    licences: tuple[str, ...] = option(
        default=(),
        topic=Topic.POLICY,
        help="SPDX ids, separated by commas. Files under any other licence give no rows.",
        normalise=checks.as_sorted_words,
        unset_means="any licence",
    )
    decontaminate: tuple[str, ...] = option(
        default=(),
        topic=Topic.POLICY,
        help="A file of benchmark texts, such as JSON Lines or Parquet. Files that hold one give no "
        "rows. It may be given several times.",
        normalise=checks.as_paths_or_urls,
    )
    analyzer: AnalyzerName = option(
        default="auto",
        topic=Topic.ANALYSIS,
        help="What resolves identifiers. auto is the most accurate, and also infers the types that "
        "are not written. ty is the quickest, and jedi by far the slowest.",
        tied_to_source=True,
    )
    tokenizer: str = option(
        default="Qwen/Qwen3-0.6B",
        topic=Topic.ROWS,
        help="The tokenizer, as a Hub name or a folder.",
        check=checks.check_text,
    )
    tokenizer_revision: str | None = option(
        default=None,
        topic=Topic.ROWS,
        help="A branch, tag or commit of the tokenizer.",
        check=checks.check_text,
        unset_means="the latest",
    )
    embedding_model: str | None = option(
        default=QWEN_EMBEDDING,
        topic=Topic.VECTORS,
        help="The sentence-transformers model that embeds the descriptions, as a Hub name or a "
        "folder. For a store, none leaves the vectors for later.",
        check=checks.check_text,
        normalise=checks.none_from_text,
    )
    embedding_url: str | None = option(
        default=None,
        topic=Topic.VECTORS,
        help="A server with /v1/embeddings, which embeds in place of a local model. It is not recorded.",
        check=checks.check_text,
        unset_means="embed on this machine",
        shapes_data=False,
    )
    embedding_revision: str | None = option(
        default=None,
        topic=Topic.VECTORS,
        help="A branch, tag or commit of the embedding model.",
        check=checks.check_text,
        unset_means="the latest",
    )
    embedding_dim: int | None = option(
        default=None,
        topic=Topic.VECTORS,
        help="Cut the vectors to this width, and normalise them again.",
        check=checks.at_least(1),
        unset_means="the model's width",
    )
    embedding_precision: EmbeddingPrecision = option(
        default="auto",
        topic=Topic.VECTORS,
        help="The precision that vectors are computed in. auto is bfloat16 on a GPU or CPU that has "
        "it in hardware, and float32 elsewhere.",
    )
    vector_dtype: VectorDtype = option(
        default="float16",
        topic=Topic.VECTORS,
        help="The type in which the vectors are stored.",
    )
    alignment: Alignment = option(
        default="span",
        topic=Topic.ROWS,
        help="Which vector a token gets. span gives it that of its own identifier. causal uses "
        "only the code up to the token, as next-token training needs.",
    )
    description_fields: tuple[str, ...] = option(
        default=DESCRIPTION_FIELDS,
        topic=Topic.VECTORS,
        help="The parts of a symbol's description that are embedded, separated by commas.",
        check=checks.some_of(DESCRIPTION_FIELDS),
        normalise=checks.in_order_of(DESCRIPTION_FIELDS),
    )
    max_length: int = option(
        default=256,
        topic=Topic.ROWS,
        help="The most tokens in a row.",
        check=checks.at_least(1),
    )
    max_sequences: int | None = option(
        default=None,
        topic=Topic.ROWS,
        help="The most rows in both splits together.",
        check=checks.at_least(1),
        unset_means="no limit",
        tied_to_source=True,
    )
    test_size: float = option(
        default=0.2,
        topic=Topic.SPLITS,
        help="The share of the files, or of the sources, that goes to the test split.",
        check=checks.between(0, 1),
    )
    seed: int = option(
        default=42,
        topic=Topic.SPLITS,
        help="The seed that decides the splits, and which rows are drawn under a limit.",
        check=checks.at_least(0),
    )
    split_by: SplitBy = option(
        default="file",
        topic=Topic.SPLITS,
        help="What is held out for the test split: single files, or whole sources.",
    )
    max_similarity: float = option(
        default=0.8,
        topic=Topic.SPLITS,
        help="Drop test files that are more similar than this to a training file. It goes from "
        "0.5 to 1, which drops none.",
        check=checks.between(0.5, 1),
    )
    workers: int | None = option(
        default=None,
        topic=Topic.RUNNING,
        help="The number of analysis processes.",
        check=checks.at_least(1),
        unset_means="one for each core, as far as each has 2 GB of memory",
        shapes_data=False,
    )
    device: str | None = option(
        default=None,
        topic=Topic.RUNNING,
        help="The device that embeds, such as cpu or cuda:1.",
        check=checks.check_text,
        unset_means="the best one",
        shapes_data=False,
    )
    engine: EngineName = option(
        default="local",
        topic=Topic.RUNNING,
        help="Where the work runs: in processes of this machine, or on Ray.",
        shapes_data=False,
    )
    ray_address: str | None = option(
        default=None,
        topic=Topic.RUNNING,
        help="The Ray cluster to join, as HOST:PORT or auto.",
        check=checks.check_text,
        unset_means="start Ray on this machine",
        shapes_data=False,
    )
    deadline: int = option(
        default=600,
        topic=Topic.RUNNING,
        help="The seconds that the analysis of a file may take, per 100 KiB.",
        check=checks.at_least(1),
        shapes_data=False,
    )

    def __post_init__(self) -> None:
        for declared in fields(self):
            _check(declared, getattr(self, declared.name))
        if self.ray_address and self.engine != "ray":
            raise OptionError(
                "ray_address is for the engine ray. Choose that too, or leave it out."
            )
        if self.embedding_url and self.embedding_model != SERVER:
            raise OptionError(
                "embedding_url embeds in place of an embedding_model, so give only one of them. To "
                "choose among a server's models, end its URL in #NAME."
            )
        if self.embedding_url and self.engine == "ray":
            raise OptionError(
                "The nodes of Ray do not ask a server. Build with --embedding-model none, and then "
                "give the embedding_url to `embed`."
            )
        if self.min_bytes > self.max_bytes:
            raise OptionError(
                f"min_bytes ({self.min_bytes}) must not be above max_bytes ({self.max_bytes})."
            )

    @property
    def source_list(self) -> tuple[str, ...]:
        """The sources as a tuple, even if there is only one."""
        return self.source if isinstance(self.source, tuple) else (self.source,)

    @property
    def worker_count(self) -> int:
        """The value of `workers`, with its default filled in."""
        return self.workers or max(1, min(usable_cores(), usable_memory() // _BYTES_PER_WORKER))

    def shaping_data(self) -> dict[str, Any]:
        """Return the options that decide the result, which caches and manifests record."""
        return {name: value for name, value in vars(self).items() if DECLARATIONS[name].shapes_data}

    def changed(self, changes: Mapping[str, Any]) -> "Options":
        """Return a copy with these changes, which may be in any form that a user may write.

        Raises:
            OptionError: If a name is not that of an option, or a value cannot be used.
        """
        for name in changes:
            if name not in DECLARATIONS:
                remedy = checks.suggest(name, list(DECLARATIONS))
                raise OptionError(f"There is no option {name!r}. {remedy}")
        if changes.get("embedding_url"):
            changes = {"embedding_model": SERVER, **changes}
        return replace(self, **{name: _normalise(name, value) for name, value in changes.items()})


DECLARATIONS: dict[str, Declaration] = {
    declared.name: declared.metadata["declaration"] for declared in fields(Options)
}


def _check(declared: Field[Any], value: object) -> None:
    """Raise an `OptionError` unless the value suits a field's type and passes its declared check."""
    may_be_none = NoneType in get_args(declared.type)
    if value is None and may_be_none:
        return
    if get_origin(declared.type) is Literal:
        checks.check_choice(declared.name, value, get_args(declared.type))
    if check := DECLARATIONS[declared.name].check:
        check(declared.name, value)


def _normalise(name: str, value: object) -> Any:
    """Return an option's value in the form that `Options` keeps. Any option may be given a path."""
    value = checks.path_as_text(value)
    normalise = DECLARATIONS[name].normalise
    return normalise(name, value) if normalise else value
