"""The JSON interfaces that Docker and ``kubectl proxy`` serve on a Unix socket."""

from pathlib import Path
from typing import Any

import httpx

from sliceloop.core.errors import UserError
from sliceloop.hosts.target import TargetGoneError


class Api:
    def __init__(self, socket: Path) -> None:
        self._socket = socket
        transport = httpx.HTTPTransport(uds=str(socket))
        self._client = httpx.Client(transport=transport, base_url="http://localhost")
        self.close = self._client.close

    def __call__(self, method: str, path: str, **options: Any) -> Any:
        """Make one request. A server's own failure is an ``OSError``, since it may pass."""
        try:
            answer = self._client.request(method, path, **options)
            if answer.is_success:
                return answer.json()
        except (httpx.HTTPError, ValueError) as error:
            raise OSError(f"{self._socket}: {error}") from error
        try:
            message = answer.json()["message"]
        except (ValueError, KeyError):
            message = answer.text.strip() or answer.reason_phrase
        if answer.status_code == 404:
            raise TargetGoneError(message)
        passing = answer.is_server_error or answer.status_code == 429
        raise (OSError if passing else UserError)(message)
