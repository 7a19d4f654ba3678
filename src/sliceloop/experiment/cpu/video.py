"""The testbed's video load by itself, for a network that is not ours."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass

from sliceloop.core.errors import UserError
from sliceloop.experiment.cpu.trial import Purpose, draw_trial
from sliceloop.hosts.video import HttpStream, UdpStream, VideoStream, play
from sliceloop.loop.cpu_setup import Setup
from sliceloop.system.signals import Stop

_MOST_MBPS = 20_000


@dataclass(frozen=True)
class Route:
    """Where the video goes. Each destination is reached through each interface.

    Attributes:
        url: A large file that viewers download, which loads the downlink.
        udp: Hosts and ports to send to instead.
        interfaces: Devices to bind to, such as UERANSIM's tunnels. With none, routing decides.
    """

    url: str | None = None
    udp: Sequence[tuple[str, int]] = ()
    interfaces: Sequence[str] = ()


def play_video(
    setup: Setup, route: Route, seed: int = 0, stop: Stop | None = None
) -> Iterator[tuple[int, int, float, float]]:
    """Yield each second's number, its users, and the Mbps offered and carried."""
    if bool(route.url) == bool(route.udp):
        raise UserError("name either a URL to download or UDP destinations")
    load = draw_trial(setup, Purpose.TEST, seed, 0).loads[0]
    if load.mbps.max() > _MOST_MBPS:
        raise UserError(f"the load peaks above {_MOST_MBPS:,} Mbps; lower the bitrate")
    with ExitStack() as stack:
        streams: list[VideoStream] = []
        interfaces: list[str | None] = [*route.interfaces] or [None]
        for interface in interfaces:
            if route.url:
                streams.append(stack.enter_context(closing(HttpStream(route.url, interface))))
            for host, port in route.udp:
                streams.append(stack.enter_context(closing(UdpStream(host, port, interface))))
        for index, carried in enumerate(play(streams, load.mbps, stop or Stop())):
            yield index + 1, int(load.users[index]), float(load.mbps[index]), carried
