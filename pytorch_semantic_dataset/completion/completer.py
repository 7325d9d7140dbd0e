"""Complete one text after another, with a model and an analyzer that stay loaded."""

import os
import re
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, Self

from transformers import LogitsProcessor

from ..errors import ModelError, OptionError
from ..model.inference import (
    AnyModel,
    in_eval_mode,
    max_positions,
    name_of,
    on_device,
    read_config,
    start_ids,
)
from ..options import OWN_ENVIRONMENT, Options, check_integer
from ..rows.align import cursors_after
from ..rows.tokens import Tokenizer
from ..sources.opener import libraries_for
from ..sources.tree import SourceTree, open_source
from .constraint import MemberConstraint, Vocabulary
from .decoding import HEALING_TOKENS, Decoder, Prompt
from .live import LiveAnalysis
from .live_context import LiveContext
from .live_stream import LiveStream, stream_options

NO_CODE_BEFORE = "There is no code before this position for the model to continue."


class Completer:
    """Continues the files of one project with any causal language model. Close it, or use `with`.

    The model, its cache and the analyzer stay warm from one call to the next. The project's other files
    are read once; call `reload` when they have changed. If the analyzer dies, the call goes on without
    it and warns, and the next call starts another. One thread at a time may use a completer.

    Args:
        model: The output folder of `train`, any causal language model's folder or Hub name, or a model
            object, which is left as it was found. A model that was trained on the causal stream is
            given that stream.
        source: The project, in which imports are resolved: a folder, or any other source of a build.
        tokenizer: The folder or Hub name of a plain model's tokenizer, if that is not the model's own.
            A tokenizer object stands for its name.
        context_length: The most tokens that the model sees before the cursor, with the context.
        context_tokens: How many of those may go to the `completion` task's context, which is the
            definitions that are relevant at the cursor. With 0, the model sees only the file.
        stride: The window's start moves in steps of this many tokens, so that the cache serves the next
            call. By default it is a quarter of the window. With 1, the window is always full.
        dependencies: Whether the analyzer sees the packages that `source` declares, as in a build.
        environment: The environment whose packages the analyzer sees, as in a build. `auto` is the
            one at the top of `source`, and `none` or None is none.
        gitignore: Whether to hide from the analyzer what git ignores, as a build does.
        device: Such as "cpu" or "cuda:1". By default a named model goes to the best device, and a model
            object stays where it is.

    Raises:
        OptionError: A number or the device cannot be used.
        SourceError: The source cannot be read.
        ModelError: The model, its tokenizer or its embedding model cannot be loaded.
        DataError: The model reads a stream other than the causal one, or its tokenizer or embedding
            model has changed since it was trained.

    Example:
        >>> text = "from garage.core import Engine\\n\\nmotor = Engine()\\nmotor.st"
        >>> with psd.Completer("base_model", source="my_project") as completer:
        ...     completer.complete("new.py", text, constrain=True, stop=r"\\W")
        'art'
    """

    def __init__(
        self,
        model: AnyModel,
        source: str | os.PathLike[str] = ".",
        *,
        tokenizer: Any = None,
        context_length: int = 512,
        context_tokens: int = 0,
        stride: int | None = None,
        dependencies: bool = False,
        environment: str | os.PathLike[str] | None = OWN_ENVIRONMENT,
        gitignore: bool = True,
        device: str | None = None,
    ) -> None:
        check_integer("context_length", context_length, 1)
        check_integer("context_tokens", context_tokens, 0)
        if context_tokens >= context_length:
            raise OptionError(
                f"context_tokens is {context_tokens}, which leaves no room for code in a "
                f"context_length of {context_length}."
            )
        if stride is not None:
            check_integer("stride", stride, 1)
        self._stride = stride
        self._context_length, self._context_tokens = context_length, context_tokens
        folder = Path(source).expanduser()
        self._source = str(folder.resolve()) if folder.exists() else os.fspath(source)
        self._seen = Options().changed(
            {"dependencies": dependencies, "environment": environment, "gitignore": gitignore}
        )
        self._tree = _open_project(self._source, self._seen)
        self._contexts: LiveContext | None = None

        config = read_config(model)
        if config and config.predicts_vectors and not config.provenance:
            # It reads no vectors, and knows no more of its tokenizer than a plain model does.
            config = None
        options = stream_options(config, device) if config else _plain_options(model, tokenizer)
        with ExitStack() as resources:
            self._model = resources.enter_context(on_device(model, device))
            self._is_borrowed = not isinstance(model, str | os.PathLike)
            self._tokenizer = Tokenizer(options.tokenizer, options.tokenizer_revision)
            self._vocabulary = Vocabulary(self._tokenizer)
            self._live = LiveAnalysis(options.analyzer, self._tree.layout)
            resources.enter_context(closing(self._live))
            stream = None
            if config and config.provenance and config.provenance["alignment"] == "causal":
                stream = LiveStream(self._model, options, self._tokenizer, self._live)
            self._decoder = Decoder(self._model, self._vocabulary, stream)
            self._start_ids = start_ids(self._tokenizer.pretrained)
            self._resources: ExitStack | None = resources.pop_all()

    def complete(
        self,
        path: str | os.PathLike[str],
        text: str,
        max_new_tokens: int = 32,
        constrain: bool = False,
        *,
        stop: str | None = None,
    ) -> str:
        """Return what the model would write after a text, by greedy decoding with token healing.

        Args:
            path: The file, relative to the source. It need not exist, and what it holds is not read.
            text: The file's text up to the cursor, saved or not.
            max_new_tokens: The most tokens to write.
            constrain: Whether a name after a dot must be one that the analyzer offers, wherever its
                list can be trusted.
            stop: A regular expression, such as "\\\\n". The result ends before its first match.

        Returns:
            The new text alone.

        Raises:
            OptionError: The path is outside the source, the text is empty, `max_new_tokens` or `stop`
                cannot be used, or the completer is closed.
        """
        check_integer("max_new_tokens", max_new_tokens, 1)
        try:
            pattern = re.compile(stop) if stop else None
        except re.error as error:
            raise OptionError(
                f"stop must be a regular expression, not {stop!r}: {error}."
            ) from error
        relative = self._begin_request(path)
        prompt = self._prompt(relative, _as_analysed(text), max_new_tokens + HEALING_TOKENS)
        offers = partial(self._live.offers, relative) if constrain else None
        if self._is_borrowed:
            # Its owner may have trained it since the last call.
            self._decoder.forget()
        with in_eval_mode(self._model):
            return self._decoder.write(prompt, max_new_tokens, offers, pattern)

    def constraint(self, path: str | os.PathLike[str], text: str | None = None) -> LogitsProcessor:
        """Return a logits processor that keeps each name after a dot to those that the analyzer offers.

        It serves one call of `generate` on any model with this completer's tokenizer, also with
        sampling, beams or a batch.

        Args:
            path: The file, relative to the source.
            text: The file's text up to the cursor. Give it unless the prompt is exactly that text.

        Returns:
            What goes into the list `logits_processor`.

        Raises:
            OptionError: The path is outside the source, or the completer is closed.
        """
        relative = self._begin_request(path)

        def offers(text_to_dot: str) -> list[str]:
            return self._live.offers(relative, _as_analysed(text_to_dot))

        return MemberConstraint(self._vocabulary, offers, text)

    def reload(self) -> None:
        """Read the project's saved files again."""
        self._tree = _open_project(self._source, self._seen)
        self._live.move_to(self._tree.layout)
        self._contexts = None

    def close(self) -> None:
        """Stop the analyzer, and put a model object back as it was."""
        if self._resources:
            self._resources.close()
        self._resources = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _begin_request(self, path: str | os.PathLike[str]) -> str:
        """Get the analyzer ready, and return the path as the source knows it."""
        if self._resources is None:
            raise OptionError("This completer is closed. Make another.")
        root = Path(self._source).absolute()
        root = root.parent if root.is_file() else root
        file = (root / Path(path).expanduser()).resolve()
        if root not in file.parents:
            raise OptionError(f"{path} is not a file in {self._source}. Check both.")
        if self._live.has_failed:
            # Its contexts lack the imports that could not be followed.
            self._contexts = None
        self._live.recover()
        return file.relative_to(root).as_posix()

    def _prompt(self, path: str, prefix: str, tokens_to_come: int) -> Prompt:
        """Return the context and as much of the prefix's end as fits, without its last token."""
        tokens = self._tokenizer.encode(prefix)
        if not len(tokens):
            raise OptionError(NO_CODE_BEFORE)
        cursors = cursors_after(tokens)
        # The prompt must end between two characters. If no earlier token does, nothing is healed.
        stop = next((n for n in range(len(tokens) - 1, 0, -1) if cursors[n - 1]), len(tokens))

        head = self._start_ids + self._tokenizer.encode(self._context(path, prefix)).ids.tolist()
        length, limit = self._context_length, max_positions(self._model)
        if limit and limit <= tokens_to_come:
            raise OptionError(f"max_new_tokens must be below the model's {limit} positions.")
        room = min(length, limit - tokens_to_come if limit else length) - len(head)
        if room < 1:
            raise OptionError(
                f"The context of {len(head)} tokens leaves no room for code. Lower it."
            )
        start = max(0, stop - room)
        # With a context, the head changes from call to call, and the cache is of no use.
        if not self._context_tokens:
            start += -start % min(self._stride or max(1, room // 4), room)
        return Prompt(
            path=path,
            ids=head + tokens.ids[start:stop].tolist(),
            cursors=[0] * len(head) + list(cursors[start:stop]),
            text=prefix[: cursors[stop - 1]],
            prefix=prefix,
        )

    def _context(self, path: str, prefix: str) -> str:
        if not self._context_tokens:
            return ""
        if self._contexts is None:
            paths = [file.path for file in self._tree.files]
            self._contexts = LiveContext(self._live, paths, self._context_tokens, self._tokenizer)
        return f"{self._contexts.at_end(path, prefix)}# {path}\n"


def _open_project(source: str, seen: Options) -> SourceTree:
    """Return a source as the analyzer is to see it. `seen` says which ignored files and packages."""
    tree = open_source(source, gitignore=seen.gitignore)
    libraries = libraries_for(seen)
    return libraries.attach(tree, pins=()) if libraries else tree


def _plain_options(model: AnyModel, tokenizer: Any) -> Options:
    name = getattr(tokenizer, "name_or_path", tokenizer) or name_of(model)
    if not name:
        raise ModelError("This model was not loaded by name, so give its tokenizer too.")
    return Options().changed({"tokenizer": name, "tokenizer_revision": None})


def _as_analysed(text: str) -> str:
    """Return an editor's text with the line endings, and without the mark, that a saved file gets."""
    return re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff"))
