"""Greedy decoding by a server, with token healing and under the constraint.

The answer is read as it comes, and each name after a dot is checked. At one that is not offered, the
server is asked again from that dot: with a grammar of the names if it obeys one, and else for samples.
"""

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from threading import Event
from typing import Any, NamedTuple

import msgspec

from ..credentials import without_credentials
from ..model_server import ModelServer, RefusedError
from ..progress import logger
from ..rows.tokens import Tokenizer
from .constraint import Offers, offered_rests, open_member
from .prompting import Prompt, healed_length

_MEMBER = re.compile(r"\.(\w*)")
_SAMPLES, _TEMPERATURE = 6, 0.8
# The tokens that a server may spend on what it has to write again.
_HEALING_TOKENS = 4
_ANYTHING = r"[^\x01]*"
# No model would begin like this by itself.
_PROBE = "zq7"


class _Choice(msgspec.Struct):
    text: str


class _Chunk(msgspec.Struct):
    choices: list[_Choice]


class _Request(NamedTuple):
    """The first `shown` characters of the file's text are in the prompt. The answer must repeat the rest."""

    shown: int
    settings: dict[str, Any]


class ServerDecoder:
    """Finds out once what a server supports, since servers ignore the fields that they do not know."""

    def __init__(self, server: ModelServer, tokenizer: Tokenizer, end: str) -> None:
        self._server, self._tokenizer, self._end = server, tokenizer, end
        self._has_warned = False
        fields = ("grammar", "structured_outputs")
        self._grammar_field = next(filter(self._obeys, fields), None)

    def write(
        self,
        prompt: Prompt,
        max_new_tokens: int,
        offers: Offers | None = None,
        stop: re.Pattern[str] | None = None,
        cancelled: Event | None = None,
    ) -> str:
        """Do what `Decoder.write` does, for a prompt in a template."""
        if offers and not self._grammar_field and not self._has_warned:
            self._has_warned = True
            logger.warning(
                "The server %s obeys no grammar, so after a name that does not exist it is asked for "
                "samples. If none fits, the completion ends at the dot.",
                without_credentials(self._server.url),
            )
        writing = _Writing(prompt, offers or (lambda _: []), stop)
        shown, is_first = len(prompt.text), True
        while True:
            left = max_new_tokens - len(self._tokenizer.encode(writing.completion))
            settled = writing.text
            for request in self._requests(writing, shown, is_first=is_first):
                if cancelled and cancelled.is_set():
                    return writing.completion
                with closing(self._pieces(writing, request, max(left, 1), cancelled)) as texts:
                    if writing.take(texts):
                        return writing.result
                if writing.text != settled:
                    break
            else:
                return writing.completion
            is_first = False
            own = prompt.shown + writing.text[len(prompt.text) :]
            shown = max(len(prompt.text), len(writing.text) - healed_length(self._tokenizer, own))

    def _requests(self, writing: "_Writing", shown: int, *, is_first: bool) -> Iterator[_Request]:
        """Yield the ways to go on from the text so far, the best first."""
        lead = writing.text[shown:]
        if self._grammar_field:
            # Most names are right by themselves, and so the server need not wait for the analyzer.
            if is_first:
                yield _Request(shown, self._under(_grammar(lead, [])) if lead else {})
            if rests := offered_rests(writing.text, writing.offers):
                yield _Request(shown, self._under(_grammar(lead, rests)))
            return
        if lead:
            yield _Request(shown, {})
        yield _Request(len(writing.text), {})
        for seed in range(_SAMPLES):
            yield _Request(len(writing.text), {"temperature": _TEMPERATURE, "seed": seed})

    def _pieces(
        self, writing: "_Writing", request: _Request, tokens: int, cancelled: Event | None
    ) -> Generator[str | None]:
        """Yield the file's text as it grows, and then None if the model has ended it by itself."""
        prompt, settled = writing.prompt, writing.text
        text = settled[: request.shown]
        asked = prompt.shown + text[len(prompt.text) :]
        most = tokens + _HEALING_TOKENS * (text != settled)
        settings = request.settings
        # A server works on for some tokens after it is hung up on, which would delay the next request.
        if writing.is_one_line and "\n" not in settled[request.shown :]:
            settings = settings | {"stop": [self._end, "\n"]}
        with closing(self._stream(asked, most, settings)) as pieces:
            for piece in pieces:
                text += piece
                if not (text.startswith(settled) or settled.startswith(text)):
                    return
                if len(text) > len(settled):
                    yield text
                    tokens -= 1
                if not tokens or (cancelled and cancelled.is_set()):
                    writing.is_cut_short = True
                    break
        if text.startswith(settled):
            yield None

    def _stream(self, prompt: str, tokens: int, settings: dict[str, Any]) -> Generator[str]:
        body = {"prompt": prompt, "max_tokens": tokens, "temperature": 0, "stop": [self._end]}
        with closing(self._server.stream("completions", body | settings, _Chunk)) as chunks:
            for chunk in chunks:
                yield from (choice.text for choice in chunk.choices if choice.text)

    def _obeys(self, field: str) -> bool:
        grammar = _grammar(_PROBE[:2], [_PROBE[2:]])
        try:
            text = "".join(self._stream("1 2 3", len(_PROBE), self._under(grammar, field)))
        except RefusedError:
            # Only the field may be at fault, which a request without it shows.
            list(self._stream("1 2 3", 1, {}))
            return False
        return text.startswith(_PROBE)

    def _under(self, grammar: str, field: str | None = None) -> dict[str, Any]:
        field = field or self._grammar_field
        return {"grammar": grammar} if field == "grammar" else {str(field): {"grammar": grammar}}


class _Writing:
    """The text that has been accepted so far, which only grows.

    Attributes:
        result: The completion, once `take` has returned True.
        is_cut_short: Whether the last name may have been cut off, and so need only begin like one.
    """

    def __init__(self, prompt: Prompt, offers: Offers, stop: re.Pattern[str] | None) -> None:
        self.prompt, self.text, self.result, self.is_cut_short = prompt, prompt.prefix, "", False
        self.offers, self._stop = offers, stop
        self.is_one_line = stop is not None and stop.pattern in ("\n", r"\n")

    @property
    def completion(self) -> str:
        return self.text[len(self.prompt.prefix) :]

    def take(self, texts: Iterator[str | None]) -> bool:
        """Read one answer, and return whether it is the result. If not, keep what is right of it."""
        start = len(self.prompt.prefix)
        first = match.start() if (match := open_member(self.text)) else len(self.text)
        text, self.is_cut_short = self.text, False
        for grown in texts:
            text = grown or text
            stopped = self._stop.search(text[start:]) if self._stop else None
            end = start + stopped.start() if stopped else len(text)
            for member in _MEMBER.finditer(text, first):
                if member.start() >= end:
                    break
                is_whole = member.end() < len(text) or not (grown or self.is_cut_short)
                if not self._is_offered(text, member, is_whole=is_whole):
                    self.text = max(self.text, text[: member.start(1)], key=len)
                    return False
                first = member.end() if is_whole else member.start()
            if stopped or grown is None:
                self.result = text[start:end]
                return True
        return False

    def _is_offered(self, text: str, member: re.Match[str], *, is_whole: bool) -> bool:
        names, name = self.offers(text[: member.start(1)]), member[1]
        return not names or (name in names if is_whole else any(n.startswith(name) for n in names))


def _grammar(lead: str, rests: list[str]) -> str:
    """Return the GBNF of a text that begins with `lead`, and then ends a name with one of any `rests`."""
    if not rests:
        return f"root ::= {_literal(lead)} {_ANYTHING}"
    names = " | ".join(map(_literal, rests))
    return rf"root ::= {_literal(lead)} ({names}) ([^A-Za-z0-9_\u0080-\U0010FFFF] {_ANYTHING})?"


def _literal(text: str) -> str:
    return '"' + re.sub(r'[\x00-\x1f"\\]', lambda found: f"\\x{ord(found[0]):02x}", text) + '"'
