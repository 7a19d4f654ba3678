"""The dashboard's read-only web server. ``sliceloop.report.dashboard`` starts it."""

import ipaddress
import json
import math
import os
import re
import socket
import sys
import threading
import time
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from plotly.offline import get_plotlyjs

from sliceloop.loop.layout import PERIODS, SUMMARY
from sliceloop.loop.recording import find_recordings
from sliceloop.report.history import history
from sliceloop.report.page import Block, Chart, Heading, document, render, styled
from sliceloop.report.status import QUIET_S, status_of
from sliceloop.report.views import latest_state

_SHOWN_S = 120
_POLICY = (
    "default-src 'self'; style-src 'unsafe-inline'; img-src data: blob:; frame-ancestors 'none'"
)
_SCRIPTS = '<script src="plotly.js"></script><script src="dashboard.js" defer></script>'
_BODY = (
    '<div id="top"><p id="headline" role="status" class="plain">Connecting…</p>'
    '<select id="recording" aria-label="Recording" hidden></select></div>'
    '<div id="lines"></div><div id="view"></div>'
)
_PATIENCE_S = 20.0  # for an open page to ask again, on a busy machine


def view(run: Path, wanted: str) -> dict[str, Any]:
    """The run's state, and the chosen recording or else the first that is being written."""
    found = find_recordings(run)
    written = {name: _written(found[name].folder) for name in sorted(found, key=_in_order)}
    latest = max(written.values(), default=0)
    if wanted not in found:
        wanted = next((name for name in written if written[name] > latest - QUIET_S), "")
    status = status_of(run, shown := found.get(wanted), latest)
    if shown and not status.over and written[wanted] < latest - QUIET_S:
        status.lines.insert(0, ("warning", f"{wanted} is not reporting, so its view is old."))
    blocks = [*status.blocks]
    if shown:
        blocks += [Heading("At the last report"), *latest_state(shown)]
        blocks += [Heading("The last two minutes"), *history(shown, _SHOWN_S)]
    return {
        "status": {"headline": status.headline, "lines": status.lines, "over": status.over},
        "recordings": list(written),
        "shown": wanted,
        "blocks": list(map(_block, blocks)),
    }


def _in_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _written(folder: Path) -> float:
    files = (folder / PERIODS, *folder.glob("cpu*.csv"))
    return max(file.stat().st_mtime for file in files if file.exists())


def _block(block: Block) -> dict[str, Any]:
    if not isinstance(block, Chart):
        return {"html": render(block)}
    starts = (one.x[0] for one in block.figure.data if len(one.x) and one.x[0] is not None)
    figure = json.loads(styled(block.figure).to_json())
    return {"caption": block.caption, "figure": figure, "start": float(min(starts, default=0))}


def _asset(name: str) -> str:
    return files("sliceloop.report").joinpath(name).read_text(encoding="utf-8")


class _Handler(BaseHTTPRequestHandler):
    timeout = 10
    server: "_Server"

    def __init__(self, run: Path, *arguments: Any) -> None:
        self._run = run
        super().__init__(*arguments)

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if not self._addressed_to_us():
            self.send_error(HTTPStatus.FORBIDDEN, "open the address that sliceloop printed")
        elif url.path == "/":
            head = f"<style>{_asset('dashboard.css')}</style>{_SCRIPTS}"
            self._send("text/html", document(f"sliceloop: {self._run.name}", head, _BODY))
        elif url.path == "/plotly.js":
            self._send("text/javascript", get_plotlyjs())
        elif url.path == "/dashboard.js":
            self._send("text/javascript", _asset("dashboard.js"))
        elif url.path == "/view.json":
            wanted = parse_qs(url.query).get("recording", [""])[0]
            self.server.asked_at = time.monotonic()
            self._send("application/json", json.dumps(shown := view(self._run, wanted)))
            self.server.told_end, self.server.asked_at = shown["status"]["over"], time.monotonic()
        elif url.path == "/leaving":
            self.server.asked_at = -math.inf
            self._send("text/plain", "")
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
    asked_at, told_end = -math.inf, False

    def linger(self) -> None:
        """Stay until a page that is open has learnt how the run ended."""
        self.told_end, end = False, time.monotonic() + _PATIENCE_S
        while not self.told_end and time.monotonic() < min(end, self.asked_at + _PATIENCE_S):
            time.sleep(0.05)

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A closed tab, or a folder that is being replaced, is no fault; the page asks again.
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


def _main(descriptor: str, run: str) -> None:
    os.nice(5)
    server = _Server(("", 0), partial(_Handler, Path(run).resolve()), bind_and_activate=False)
    server.socket = socket.socket(fileno=int(descriptor))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    # If the command has ended in order and the run has not, it was only a viewer.
    if not sys.stdin.read() or (Path(run) / SUMMARY).exists():
        server.linger()


if __name__ == "__main__":
    _main(*sys.argv[1:])
