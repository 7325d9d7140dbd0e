"""The errors that a user can act on. Each message gives the cause and the remedy."""

from enum import Enum

from .credentials import without_credentials


class SemanticDatasetError(Exception):
    """The base of every error that this package raises on purpose.

    Catch it to handle any failure that the caller can mend. The command line prints its message and
    exits with 2. URLs in the message lose their credentials, since messages end up in logs and bug
    reports.

    Example:
        >>> try:
        ...     psd.build("new_store", source="my_project", analyzer="jedy")
        ... except psd.SemanticDatasetError as error:
        ...     print(f"{type(error).__name__}: {error}")
        OptionError: analyzer cannot be 'jedy'. Did you mean 'jedi'? Choose from: jedi, ty, auto.
    """

    def __init__(self, *arguments: object) -> None:
        cleaned = [
            without_credentials(argument) if isinstance(argument, str) else argument
            for argument in arguments
        ]
        super().__init__(*cleaned)


class OptionError(SemanticDatasetError, ValueError):
    """An option or argument is unknown, has a value that cannot be used, or clashes with another.

    Any function may raise it, usually before it has done any work. It is also a `ValueError`.
    """


class SourceError(SemanticDatasetError):
    """The source code cannot be fetched or read, or none of its files is selected.

    It comes from the functions that read code, such as `load`, `build` and `analyze`. If only some
    of several sources fail, `build` and `analyze` finish the others before they raise it.
    """


class EngineError(SemanticDatasetError):
    """Ray is not installed, or its cluster cannot be reached or cannot do the work.

    It comes from `load`, `build` and `embed` with `engine="ray"`.
    """


class ModelError(SemanticDatasetError):
    """A tokenizer, an embedding model or a language model cannot be loaded or used.

    Common causes are a wrong name, a gated repo, no network, and a damaged checkpoint. Nothing ever
    falls back to another model.
    """


class StoreError(SemanticDatasetError):
    """A store is missing, damaged or being written, or lacks the vectors or stream that is asked for.

    It comes from `Store`, `verify` and every function that takes a store. `build`, `export` and
    `report` also raise it if their output would replace files that they did not write.
    """


class DataError(SemanticDatasetError, ValueError):
    """Training data cannot be read, or does not fit the state or model that it is used with.

    It comes from `PackedDataset`, `pretokenize`, `train` and their like: for example, for a saved
    state of other shards, or for vectors of another embedding model. It is also a `ValueError`.
    """


class Failure(Enum):
    """The analyzer raised an error for one identifier, which is not the same as not knowing."""

    FAILED = "failed"


class AnalyzerDiedError(Exception):
    """The analyzer's process is gone. A fresh resolver may well succeed."""


def first_line(error: BaseException) -> str:
    """Return the first line of another library's error, for use inside a message of ours."""
    lines = without_credentials(str(error)).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
