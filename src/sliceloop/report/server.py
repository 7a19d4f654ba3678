"""The dashboard's read-only web server. ``sliceloop.report.dashboard`` starts it."""

import ipaddress
import json
import os
import socket
import sys
import threading
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from plotly.offline import get_plotlyjs

from sliceloop.loop.recording import find_recordings
from sliceloop.report.history import history
from sliceloop.report.page import Block, Chart, document, render, styled
from sliceloop.report.views import latest_state

_SHOWN_S = 120
_POLICY = (
    "default-src 'self'; style-src 'unsafe-inline'; img-src data: blob:; frame-ancestors 'none'"
)
_SCRIPTS = '<script src="plotly.js"></script><script src="dashboard.js" defer></script>'
_BODY = (
    '<p><span id="link" role="status">Connecting…</span> '
    '<select id="recording" aria-label="Recording" hidden></select></p><div id="view"></div>'
)


def view(run: Path, wanted: str) -> dict[str, Any]:
    """The chosen recording or, if none is, the one most recently written."""
    found = find_recordings(run)
    if not found:
        return {"recordings": [], "blocks": [_block("Waiting for the first period.")]}
    name = wanted if wanted in found else max(found, key=lambda name: _written(found[name].folder))
    blocks = [*latest_state(found[name]), *history(found[name], _SHOWN_S)]
    return {"recordings": list(found), "shown": name, "blocks": list(map(_block, blocks))}


def _written(folder: Path) -> float:
    return max(file.stat().st_mtime for file in folder.iterdir())


def _block(block: Block) -> dict[str, Any]:
    if isinstance(block, Chart):
        return {"caption": block.caption, "figure": json.loads(styled(block.figure).to_json())}
    return {"html": render(block)}


class _Handler(BaseHTTPRequestHandler):
    timeout = 10

    def __init__(self, run: Path, *arguments: Any) -> None:
        self._run = run
        super().__init__(*arguments)

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if not self._addressed_to_us():
            self.send_error(HTTPStatus.FORBIDDEN, "open the address that sliceloop printed")
        elif url.path == "/":
            self._send("text/html", document(f"sliceloop: {self._run.name}", _SCRIPTS, _BODY))
        elif url.path == "/plotly.js":
            self._send("text/javascript", get_plotlyjs())
        elif url.path == "/dashboard.js":
            script = files("sliceloop.report").joinpath("dashboard.js")
            self._send("text/javascript", script.read_text(encoding="utf-8"))
        elif url.path == "/view.json":
            wanted = parse_qs(url.query).get("recording", [""])[0]
            self._send("application/json", json.dumps(view(self._run, wanted)))
        else:
            self.send_error(HTTPStatus.NOT_FOUND)

    def _addressed_to_us(self) -> bool:
        """On loopback, any other name is a web page that has pointed its own name here."""
        if not ipaddress.ip_address(self.connection.getsockname()[0]).is_loopback:
            return True
        try:
            name = urlsplit(f"//{self.headers['Host']}").hostname or ""
            return name == "localhost" or ipaddress.ip_address(name).is_loopback
        except ValueError:
            return False

    def _send(self, kind: str, text: str) -> None:
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


class _Server(ThreadingHTTPServer):
    def handle_error(self, request: Any, client_address: Any) -> None:
        # A closed tab, or a folder that is being replaced, is no fault; the page asks again.
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


def _main(descriptor: str, run: str) -> None:
    os.nice(5)
    server = _Server(("", 0), partial(_Handler, Path(run).resolve()), bind_and_activate=False)
    server.socket = socket.socket(fileno=int(descriptor))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    sys.stdin.read()


if __name__ == "__main__":
    _main(*sys.argv[1:])
