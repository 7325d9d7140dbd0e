"""Complete one text after another, with a model and an analyzer that stay loaded."""

import os
import re
from contextlib import ExitStack, closing
from functools import partial
from threading import Event
from typing import Any, Self

from transformers import LogitsProcessor

from ..embedding.devices import choose_device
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
from ..model_server import ModelServer, is_url
from ..options import OWN_ENVIRONMENT, Options, check_integer
from ..rows.tokens import Tokenizer
from ..tasks.config import context_share
from ..tasks.prompts import Gap, repository_name
from ..tasks.templates import TEMPLATES, read_template
from .constraint import MemberConstraint, OffersAhead, Vocabulary
from .decoding import HEALING_TOKENS, Decoder
from .live import LiveAnalysis
from .live_context import LiveContext
from .live_stream import LiveStream, stream_options
from .prompting import InTemplate, Prompt, Window, own_template
from .server_decoding import ServerDecoder
from .workspace import Workspace


class Completer:
    """Continues the files of one project with any causal language model. Close it, or use `with`.

    The model, its cache and the analyzer stay warm from one call to the next. The project's other files
    are read once; call `reload` when they have changed. If the analyzer dies, the call goes on without
    it and warns, and the next call starts another. One thread at a time may use a completer.

    Args:
        model: The output folder of `train`, any causal language model's folder or Hub name, a model
            object, which is left as it was found, or the URL of a server with OpenAI's API. A model that
            was trained on the causal stream is given that stream.
        source: The project, in which imports are resolved: a folder, or any other source of a build.
        tokenizer: The folder or Hub name of a plain model's tokenizer, if that is not the model's own.
            A tokenizer object stands for its name. A server's model needs one.
        template: The form of the prompt, as for `task`. By default it is the one whose control tokens the
            tokenizer has. Failing that, a server gets `plain`, and any other model just the file.
        context_length: The most tokens that the model sees, with the context. With a template, this is
            the `max_tokens` of the rows whose prompts it gets.
        context_tokens: How many of those may go to the context, which is the definitions and lines that
            are relevant at the cursor. By default that is a quarter with a template, and else none.
        stride: Without a template, the window's start moves in steps of this many tokens, so that the
            cache serves the next call. By default it is a quarter of the window. With 1, it is always full.
        dependencies: Whether the analyzer sees the packages that `source` declares, as in a build.
        environment: The environment whose packages the analyzer sees, as in a build. `auto` is the
            one at the top of `source`, and `none` or None is none.
        gitignore: Whether to hide from the analyzer what git ignores, as a build does.
        device: Such as "cpu" or "cuda:1". By default a named model goes to the best device, and a model
            object stays where it is.
        embedding_url: For a model whose stream was embedded by a server, a server with the same model.

    Attributes:
        sees_suffix: Whether the model is shown the text after the cursor.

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
        template: str | os.PathLike[str] | None = None,
        context_length: int = 512,
        context_tokens: int | None = None,
        stride: int | None = None,
        dependencies: bool = False,
        environment: str | os.PathLike[str] | None = OWN_ENVIRONMENT,
        gitignore: bool = True,
        device: str | None = None,
        embedding_url: str | None = None,
    ) -> None:
        check_integer("context_length", context_length, 1)
        if context_tokens is not None:
            check_integer("context_tokens", context_tokens, 0)
        if context_tokens and context_tokens >= context_length:
            raise OptionError(
                f"context_tokens is {context_tokens}, which leaves no room for code in a "
                f"context_length of {context_length}."
            )
        if stride is not None:
            check_integer("stride", stride, 1)
        if device:
            choose_device(device)
        self._context_length = context_length
        self._contexts: LiveContext | None = None
        seen = {"dependencies": dependencies, "environment": environment, "gitignore": gitignore}
        server = ModelServer(str(model)) if is_url(model) else None
        with ExitStack() as resources:
            self._workspace = Workspace(source, Options().changed(seen))
            resources.enter_context(closing(self._workspace))
            config = None if server else read_config(model)
            if config and config.predicts_vectors and not config.provenance:
                # It reads no vectors, and knows no more of its tokenizer than a plain model does.
                config = None
            has_stream = bool(
                config and config.provenance and config.provenance["alignment"] == "causal"
            )
            if has_stream and template is not None:
                raise OptionError("A model that reads the causal stream takes no template.")
            options = (
                stream_options(config, device, embedding_url)
                if config
                else _plain_options(model, tokenizer)
            )
            self._tokenizer = Tokenizer(options.tokenizer, options.tokenizer_revision)
            self._vocabulary = Vocabulary(self._tokenizer)
            self._live = LiveAnalysis(options.analyzer, self._workspace.layout)
            resources.enter_context(closing(self._live))

            form = read_template(template) if template is not None else None
            if form is None and not has_stream:
                form = own_template(self._tokenizer) or (TEMPLATES["plain"] if server else None)
            self.sees_suffix = bool(form and form.has_suffix)
            default_share = context_share(context_length) if form else 0
            self._context_tokens = default_share if context_tokens is None else context_tokens
            # A server puts any start token before the text itself.
            start = [] if server else start_ids(self._tokenizer.pretrained)
            name = repository_name(self._workspace.name)
            self._prompts = (
                InTemplate(form, self._tokenizer, start, name)
                if form
                else Window(self._tokenizer, start, stride)
            )

            self._model: Any = None
            self._is_borrowed = not isinstance(model, str | os.PathLike)
            self._decoder: Decoder | ServerDecoder
            if server:
                assert isinstance(self._prompts, InTemplate)
                resources.enter_context(closing(server))
                self._decoder = ServerDecoder(server, self._tokenizer, self._prompts.end)
            else:
                self._model = resources.enter_context(on_device(model, device))
                stream = None
                if has_stream:
                    stream = LiveStream(self._model, options, self._tokenizer, self._live)
                self._decoder = Decoder(self._model, self._vocabulary, stream)
            self._resources: ExitStack | None = resources.pop_all()

    def complete(
        self,
        path: str | os.PathLike[str],
        text: str,
        max_new_tokens: int = 32,
        constrain: bool = False,
        *,
        suffix: str | None = None,
        stop: str | None = None,
        cancelled: Event | None = None,
    ) -> str:
        """Return what the model would write after a text, by greedy decoding with token healing.

        Args:
            path: The file, relative to the source. It need not exist, and what it holds is not read.
            text: The file's text up to the cursor, saved or not.
            max_new_tokens: The most tokens to write.
            constrain: Whether a name after a dot must be one that the analyzer offers, wherever its
                list is known to be whole.
            suffix: The file's text after the cursor. The analyzer sees it, and so does the model if its
                template has a place for it. Without it, the members of the class around the cursor are free.
            stop: A regular expression, such as "\\\\n". The result ends before its first match.
            cancelled: Another thread may set this to get what has been written so far.

        Returns:
            The new text alone.

        Raises:
            OptionError: The path is outside the source, the text is empty, `max_new_tokens` or `stop`
                cannot be used, or the completer is closed.
            ModelError: The model's server is down, is too slow or answers with an error.
        """
        check_integer("max_new_tokens", max_new_tokens, 1)
        try:
            pattern = re.compile(stop) if stop else None
        except re.error as error:
            raise OptionError(
                f"stop must be a regular expression, not {stop!r}: {error}."
            ) from error
        relative, after = self._begin_request(path), suffix and _as_analysed(suffix)
        gap = Gap(_as_analysed(text), after or "")
        if self._is_borrowed and isinstance(self._decoder, Decoder):
            # Its owner may have trained it since the last call.
            self._decoder.forget()
        # This comes first, so that its questions to the analyzer do not wait for the offers.
        prompt = self._prompt(relative, gap, max_new_tokens + HEALING_TOKENS)
        with ExitStack() as stack:
            offers = None
            if constrain:
                offers = OffersAhead(partial(self._offers, relative, after), gap.before)
                stack.callback(offers.close)
            if self._is_borrowed:
                stack.enter_context(in_eval_mode(self._model))
            return self._decoder.write(prompt, max_new_tokens, offers, pattern, cancelled)

    def constraint(
        self, path: str | os.PathLike[str], text: str | None = None, *, suffix: str | None = None
    ) -> LogitsProcessor:
        """Return a logits processor that keeps each name after a dot to those that the analyzer offers.

        It serves one call of `generate` on any model with this completer's tokenizer, also with
        sampling, beams or a batch.

        Args:
            path: The file, relative to the source.
            text: The file's text up to the cursor. Give it unless the prompt is exactly that text.
            suffix: The file's text after the cursor, as for `complete`.

        Returns:
            What goes into the list `logits_processor`.

        Raises:
            OptionError: The path is outside the source, or the completer is closed.
        """
        relative, after = self._begin_request(path), suffix and _as_analysed(suffix)

        def offers(text_to_dot: str) -> list[str]:
            return self._offers(relative, after, _as_analysed(text_to_dot))

        return MemberConstraint(self._vocabulary, offers, text)

    def set_unsaved(self, path: str | os.PathLike[str], text: str | None) -> None:
        """Let completions in other files see this text in place of a file's saved one.

        Args:
            path: The file, relative to the source. It need not exist.
            text: Its whole text, or None to go back to the saved one.

        Raises:
            OptionError: The path is outside the source.
        """
        self._workspace.set_unsaved(self._workspace.relative(path), text and _as_analysed(text))

    def reload(self) -> None:
        """Read the project's saved files again."""
        self._workspace.reload()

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
        relative = self._workspace.relative(path)
        self._workspace.prepare_for(relative)
        # After a failure, the contexts lack the imports that could not be followed.
        if self._live.layout != self._workspace.layout or self._live.has_failed:
            self._live.move_to(self._workspace.layout)
            if self._contexts:
                self._contexts.reload(self._workspace.paths)
        self._live.recover()
        return relative

    def _offers(self, path: str, suffix: str | None, text_to_dot: str) -> list[str]:
        return self._live.offers(path, text_to_dot, suffix)

    def _prompt(self, path: str, gap: Gap, tokens_to_come: int) -> Prompt:
        limit = self._model and max_positions(self._model)
        if limit and limit <= tokens_to_come:
            raise OptionError(f"max_new_tokens must be below the model's {limit} positions.")
        length = (
            min(self._context_length, limit - tokens_to_come) if limit else self._context_length
        )
        if not self._context_tokens:
            return self._prompts.prompt(path, gap, None, length)
        if self._contexts is None:
            paths = self._workspace.paths
            self._contexts = LiveContext(self._live, paths, self._context_tokens, self._tokenizer)
        return self._prompts.prompt(
            path, gap, self._contexts.at(path, gap.before, gap.after), length
        )


def _plain_options(model: AnyModel, tokenizer: Any) -> Options:
    name = getattr(tokenizer, "name_or_path", tokenizer) or (
        "" if is_url(model) else name_of(model)
    )
    if not name:
        where = "is on a server" if is_url(model) else "was not loaded by name"
        raise ModelError(f"This model {where}, so give its tokenizer too.")
    return Options().changed({"tokenizer": name, "tokenizer_revision": None})


def _as_analysed(text: str) -> str:
    """Return an editor's text with the line endings, and without the mark, that a saved file gets."""
    # An editor that counts in UTF-16 can send half of a character.
    whole = text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    return re.sub(r"\r\n?", "\n", whole.removeprefix("\ufeff"))
