"""A small client for a language server on standard input and output.

It sends many requests before it waits for a reply, so that the server is never idle.
"""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from ..errors import AnalyzerDiedError, Failure

# Requests are sent in groups of this size, and at most two groups are unanswered at a time. ty turns
# requests away above 2,048 queued ones. So few also fit the pipe, so a write never blocks.
_GROUP_SIZE = 64
# Cancelled, content modified, and cancelled by the server: all worth asking again.
_TRANSIENT_ERRORS = (-32800, -32801, -32802)
# This error lasts, but ty also gives it when its queue is full, with these words.
_REQUEST_FAILED, _QUEUE_IS_FULL = -32803, "too many queued requests"
_ATTEMPTS = 5
_LENGTH_HEADER = b"Content-Length:"


class LanguageServer:
    """A language server's process. Once it is gone, sending or receiving raises AnalyzerDiedError."""

    def __init__(self, command: Sequence[str], folder: Path, environment: dict[str, str]) -> None:
        self._process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        assert self._process.stdin and self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._next_id = 0

    def notify(self, method: str, params: dict[str, Any]) -> None:
        """Send a message that gets no reply."""
        self._send([{"jsonrpc": "2.0", "method": method, "params": params}])

    def ask(self, method: str, questions: Sequence[dict[str, Any]]) -> list[Any]:
        """Send one request for each question, which is the request's parameters.

        Return their results in order, with `Failure.FAILED` where the server gave a lasting error.
        """
        results: list[Any] = [Failure.FAILED] * len(questions)
        unanswered = list(range(len(questions)))
        for _ in range(_ATTEMPTS):
            replies = self._exchange(method, [questions[index] for index in unanswered])
            asked, unanswered = unanswered, []
            for index, reply in zip(asked, replies, strict=True):
                if "error" not in reply:
                    results[index] = reply.get("result")
                elif _is_transient(reply["error"]):
                    unanswered.append(index)
            if not unanswered:
                return results
        raise AnalyzerDiedError("the language server keeps turning requests away")

    def close(self) -> None:
        # The server holds nothing worth saving, so it is not asked to shut down.
        self._process.kill()
        self._process.wait()
        self._output.close()
        with suppress(BrokenPipeError):
            self._input.close()

    def _exchange(self, method: str, questions: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Send each question once, and return the replies in the order of the questions."""
        ids = range(self._next_id, self._next_id + len(questions))
        self._next_id = ids.stop
        replies: dict[int, dict[str, Any]] = {}
        sent = 0
        while len(replies) < len(questions):
            unanswered = sent - len(replies)
            if sent < len(questions) and unanswered <= _GROUP_SIZE:
                group = [
                    {"jsonrpc": "2.0", "id": request_id, "method": method, "params": params}
                    for request_id, params in enumerate(
                        questions[sent : sent + _GROUP_SIZE], ids[sent]
                    )
                ]
                self._send(group)
                sent += len(group)
                continue
            message = self._receive()
            if "method" not in message:
                replies[message["id"]] = message
            elif "id" in message:
                # This is a request of the server's own. Any answer lets it go on.
                self._send([{"jsonrpc": "2.0", "id": message["id"], "result": None}])
        return [replies[request_id] for request_id in ids]

    def _send(self, messages: list[dict[str, Any]]) -> None:
        bodies = map(orjson.dumps, messages)
        frames = [b"%b %d\r\n\r\n%b" % (_LENGTH_HEADER, len(body), body) for body in bodies]
        try:
            self._input.write(b"".join(frames))
            self._input.flush()
        except OSError as error:
            raise AnalyzerDiedError("the language server stopped") from error

    def _receive(self) -> dict[str, Any]:
        length = 0
        while header := self._output.readline().strip():
            if header.startswith(_LENGTH_HEADER):
                length = int(header.removeprefix(_LENGTH_HEADER) or 0)
        body = self._output.read(length)
        if not body or len(body) < length:
            raise AnalyzerDiedError("the language server stopped")
        message: dict[str, Any] = orjson.loads(body)
        return message


def _is_transient(error: dict[str, Any]) -> bool:
    if error["code"] == _REQUEST_FAILED:
        return _QUEUE_IS_FULL in error["message"]
    return error["code"] in _TRANSIENT_ERRORS
