"""The client of a server with OpenAI's API, such as llama.cpp's or vLLM's."""

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar
from urllib.parse import unquote

import httpx2
import msgspec

from .credentials import has_unescaped_password
from .errors import ModelError, OptionError, first_line

T = TypeVar("T")

_KEY_VARIABLE = "OPENAI_API_KEY"
# A CPU can take this long for one batch, or for a long prompt.
_TIMEOUT = httpx2.Timeout(120, connect=5)
_CONNECTION_RETRIES = 2
_LONGEST_MESSAGE = 300


class RefusedError(ModelError):
    """The server has understood a request, and does not take it."""


class _Model(msgspec.Struct):
    id: str


class _Models(msgspec.Struct):
    data: list[_Model]


class _Failure(msgspec.Struct):
    error: Any = None


def is_url(model: object) -> bool:
    return isinstance(model, str) and model.lower().startswith(("http://", "https://"))


class ModelServer:
    """Sends requests to one URL and nowhere else: it follows no redirect, and uses no proxy.

    The URL may end in `/v1`, and in `#NAME` to choose among several models. A key comes from
    `OPENAI_API_KEY`. Whatever goes wrong is a ModelError, which shows no key.
    """

    def __init__(self, url: str) -> None:
        if not is_url(url) or "?" in url or has_unescaped_password(url):
            raise OptionError(
                f"A server's URL must be like http://127.0.0.1:8080, without a query, and not {url}."
            )
        address, _, name = url.partition("#")
        self.url, self._chosen = address.rstrip("/").removesuffix("/v1"), unquote(name)
        self._clients: dict[int, httpx2.Client] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_clients": {}}

    @cached_property
    def model(self) -> str | None:
        """The name of the model to ask for, or None if the server lists none."""
        if self._chosen:
            return self._chosen
        try:
            with self._response("GET", "models", None) as response:
                names = [one.id for one in msgspec.json.decode(response.read(), type=_Models).data]
        except RefusedError:
            return None
        if len(names) > 1:
            raise ModelError(
                f"The server {self.url} has several models: {', '.join(names):.{_LONGEST_MESSAGE}}. "
                "Name one at the end of its URL, after #."
            )
        return names[0] if names else None

    def post(self, path: str, body: dict[str, Any], answer: type[T]) -> T:
        """Return the server's answer to a request for `/v1/PATH`."""
        with self._response("POST", path, self._named(body)) as response:
            return _decoded(response.read(), answer)

    def stream(self, path: str, body: dict[str, Any], event: type[T]) -> Generator[T]:
        """Yield the events of an answer as they come. Closing this stops the server's work."""
        with self._response("POST", path, self._named(body) | {"stream": True}) as response:
            sent = None
            for sent in httpx2.EventSource(response):
                # This drops the connection. llama.cpp would close it under the next request.
                if sent.data == "[DONE]":
                    return
                yield _decoded(sent.data, event)
            if sent is None:
                raise msgspec.DecodeError("It is empty.")

    def close(self) -> None:
        if client := self._clients.pop(os.getpid(), None):
            client.close()

    def _named(self, body: dict[str, Any]) -> dict[str, Any]:
        return body | {"model": self.model} if self.model else body

    @contextmanager
    def _response(self, method: str, path: str, body: object) -> Iterator[httpx2.Response]:
        key = os.environ.get(_KEY_VARIABLE, "").strip()
        headers = {"Authorization": f"Bearer {key}"} if key else {}

        def message(what: str, detail: str) -> str:
            detail = " ".join((detail.replace(key, "***") if key else detail).split())
            return f"The server {self.url} {what}: {detail:.{_LONGEST_MESSAGE}}"

        url = f"{self.url}/v1/{path}"
        try:
            with self._client().stream(method, url, json=body, headers=headers) as response:
                if not response.is_success:
                    status, text = response.status_code, response.read().decode(errors="replace")
                    if status in (401, 403):
                        text = f"Check the key in {_KEY_VARIABLE}."
                    error_type = RefusedError if status in (400, 404, 405, 422) else ModelError
                    raise error_type(message(f"answers /v1/{path} with {status}", text))
                yield response
        except httpx2.TimeoutException:
            raise ModelError(message("is too slow", "it did not answer in time.")) from None
        except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError) as error:
            raise ModelError(message("cannot be used", first_line(error))) from None
        except msgspec.DecodeError as error:
            raise ModelError(message("gives an answer that cannot be read", str(error))) from None

    def _client(self) -> httpx2.Client:
        # A forked process must not share its parent's connections.
        if os.getpid() not in self._clients:
            # With a transport of its own, a client ignores the proxies in the environment.
            transport = httpx2.HTTPTransport(retries=_CONNECTION_RETRIES)
            self._clients[os.getpid()] = httpx2.Client(transport=transport, timeout=_TIMEOUT)
        return self._clients[os.getpid()]


def _decoded(data: bytes | str, answer: type[T]) -> T:
    """A server that has begun to answer can only report an error in the answer itself."""
    if error := msgspec.json.decode(data, type=_Failure).error:
        raise msgspec.DecodeError(f"It holds the error {error}")
    return msgspec.json.decode(data, type=answer)
