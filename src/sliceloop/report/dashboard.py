"""Serves a run folder's views while it is being written.

The server has a process of its own, so drawing never holds up a controller.
"""

import logging
import os
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sliceloop.core.errors import UserError
from sliceloop.system.address import LOOPBACK, binding

_log = logging.getLogger(__name__)

DEFAULT_ADDRESS = f"{LOOPBACK}:8050"


@contextmanager
def serving(folder: Path, address: str = DEFAULT_ADDRESS) -> Iterator[str]:
    """Serve until the block ends, and yield the page's URL. The folder need not exist yet."""
    if os.name != "posix":
        raise UserError("the dashboard needs Linux or macOS; use `sliceloop report` instead")
    with binding(address) as (host, port):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    with listener:
        port = listener.getsockname()[1]
        server = subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "sliceloop.report.server",
                str(listener.fileno()),
                str(folder),
            ],
            stdin=subprocess.PIPE,  # it ends soon after this closes, even after a hard kill
            stdout=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    _log.info("dashboard: %s", url)
    try:
        yield url
    finally:
        server.communicate(b"ended")
