"""A WebSocket server that a test scripts, and the recorded frames to script it with."""

import json
import threading
from contextlib import contextmanager, suppress

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve


def frames(data, side):
    lines = (data / "protocol" / "ocudu-websocket.jsonl").read_text().splitlines()
    return [line["text"] for line in map(json.loads, lines) if line["dir"] == side]


def reports(data):
    return [text for text in frames(data, "node") if "cells" in text]


@contextmanager
def station(talk, **options):
    """Yield the URL of a server that calls ``talk`` with each client once it has subscribed."""

    def handle(client):
        with suppress(ConnectionClosed):
            assert json.loads(client.recv()) == {"cmd": "metrics_subscribe"}
            talk(client)

    with serve(handle, "127.0.0.1", 0, **options) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def obeying(held, report):
    """A ``talk`` that reports twice, and notes each ratio in ``held`` by its SST."""

    def talk(client):
        client.send(report)
        client.send(report)
        for frame in map(json.loads, client):
            if policy := frame.get("policies"):
                ratios = policy["min_prb_policy_ratio"], policy["max_prb_policy_ratio"]
                held[policy["rRMPolicyMemberList"][0]["sst"]] = ratios
            client.send(json.dumps({"cmd": frame["cmd"]}))
            client.send(report)

    return talk


def sending(texts):
    """A ``talk`` that sends these frames and then listens without answering."""

    def talk(client):
        for text in texts:
            client.send(text)
        list(client)

    return talk
