import socket
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sliceloop.core.errors import UserError
from sliceloop.hosts.video import PACKET_BYTES, HttpStream, UdpStream, play
from sliceloop.system.signals import Stop


def test_udp_load_is_bound_to_its_interface_and_never_above_its_rate():
    with socket.socket(type=socket.SOCK_DGRAM) as sink:
        sink.bind(("127.0.0.1", 0))
        stream = UdpStream(*sink.getsockname(), "lo")
        (carried,) = play([stream], [2.0], Stop())
        stream.close()
        assert 0 < carried <= 2
        assert len(sink.recv(2000)) == PACKET_BYTES - 28
    with pytest.raises(UserError, match="uesimtun77"):
        UdpStream("127.0.0.1", 9, "uesimtun77")


@pytest.fixture
def site(tmp_path):
    (tmp_path / "video").write_bytes(bytes(20_000))
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_download_starts_again_at_the_end_of_its_file(site, wait_for):
    stream, moved = HttpStream(f"{site}/video", "lo"), []
    wait_for(lambda: moved.append(stream.move(15_000)) or sum(moved) > 50_000)
    stream.close()
    assert max(moved) <= 15_000


def test_a_missing_video_is_an_error_and_not_a_load(site, cli):
    result = cli("cpu", "load", "--url", f"{site}/absent", "--seconds", 60)
    assert result.code == 2
    assert "did not send it" in result.err


def test_load_has_no_default_destination(cli):
    assert "name either" in cli("cpu", "load").err
