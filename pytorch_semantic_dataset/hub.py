"""Pin a model or tokenizer to an exact revision, and explain why one cannot be had."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, GatedRepoError, LocalEntryNotFoundError

from .credentials import without_credentials
from .digests import file_digest, value_digest
from .errors import ModelError, SemanticDatasetError, first_line

_WEIGHT_SUFFIXES = (".safetensors", ".bin", ".pt", ".pth", ".onnx", ".gguf")


def pin_revision(name: str, revision: str | None, *, with_weights: bool) -> str:
    """A Hub repo's commit, or the digest of a folder's content."""
    folder = Path(name).expanduser()
    if folder.is_dir():
        files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*")}
        return value_digest({
            name: file_digest(path)
            for name, path in files.items()
            if path.is_file()
            and not name.startswith(".")
            and (with_weights or path.suffix not in _WEIGHT_SUFFIXES)
        })  # fmt: skip
    if name.startswith((".", "/", "~")):
        raise FileNotFoundError("there is no such folder")
    for marker in ("config.json", "tokenizer_config.json", "modules.json", "tokenizer.json"):
        try:
            return Path(hf_hub_download(name, marker, revision=revision)).parent.name
        except LocalEntryNotFoundError as error:
            failure: Exception = error  # offline, where another marker may be in the cache
        except EntryNotFoundError:
            failure = FileNotFoundError("the repo holds no model or tokenizer")
    raise failure


def location_arguments(name: str, pinned: str) -> tuple[str, str | None]:
    """The name and revision to hand to a `from_pretrained`."""
    folder = Path(name).expanduser()
    return (str(folder.resolve()), None) if folder.is_dir() else (name, pinned)


@contextmanager
def loading(what: str, name: str, remedy: str) -> Iterator[None]:
    try:
        yield
    except SemanticDatasetError:
        raise
    except Exception as error:  # the libraries below raise a dozen unrelated kinds
        if isinstance(error, GatedRepoError) or isinstance(error.__cause__, GatedRepoError):
            raise ModelError(
                f"The {what} {name} is gated. Accept its terms on the Hub and log in with "
                f"`hf auth login`, or {remedy}."
            ) from error
        # A traceback shows the cause, which repeats the name.
        cause = error if without_credentials(name) == name else None
        raise ModelError(
            f"Cannot load the {what} {name} ({first_line(error)}). "
            f"Check the name and the network, or {remedy}."
        ) from cause
