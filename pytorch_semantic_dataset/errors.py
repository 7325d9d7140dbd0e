"""The errors that a user can act on. Each message gives the cause and the remedy."""

from .credentials import without_credentials


class SemanticDatasetError(Exception):
    """The root of every error that this package raises on purpose.

    The URLs in its message lose their credentials, since messages end up in logs and bug reports.
    """

    def __init__(self, *arguments: object) -> None:
        super().__init__(*(without_credentials(a) if isinstance(a, str) else a for a in arguments))


class OptionError(SemanticDatasetError, ValueError):
    """An option is unknown, or its value cannot be used."""


class SourceError(SemanticDatasetError):
    """The source code cannot be fetched or read, or nothing in it is selected."""


class EngineError(SemanticDatasetError):
    """Ray is not installed, or its cluster cannot be reached or cannot do the work."""


class ModelError(SemanticDatasetError):
    """A tokenizer or model cannot be loaded or used."""


class StoreError(SemanticDatasetError):
    """A store is missing, damaged, busy, or lacks what was asked for."""


class DataError(SemanticDatasetError, ValueError):
    """Training data cannot be read, or does not fit the state or model that it is used with."""


def first_line(error: BaseException) -> str:
    """Shorten another library's error for use inside one of ours."""
    lines = without_credentials(str(error)).strip().splitlines()
    return lines[0].rstrip(".") if lines else type(error).__name__
