"""The twin's user plane against a real osmo-ggsn under CPU quotas, on both links. Needs root.

Usage: python benchmarks/cpu_twin.py udp | tcp [RUNS]

The twin gets the real buffer sizes, and a CPU cost that is fitted anew for each run, at other rates
and quotas than it then predicts. `tcp` is one Cubic transfer, with 10 ms of its round trip on each
side of the GGSN.
"""

import fcntl
import os
import select
import socket
import struct
import sys
import time
from collections import deque
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
from cpu_ggsn import BUFFERS, RANGE, fit, offer, simulate, testbed

import sliceloop as sl
from sliceloop.cli.common import print_table
from sliceloop.experiment.scenario.outcome import SimulatedCell
from sliceloop.hosts.cgroup import Cgroup
from sliceloop.hosts.ggsn import USER_PORT
from sliceloop.hosts.sandbox import private_network
from sliceloop.system.programs import run_program

SERVER, MTU, HOP_S = ("10.46.0.1", 5001), 1500, 0.005
#: The default socket buffer takes this many acknowledgements.
ACKS = 256
#: With a queue so long that only the GGSN loses packets.
UP = "txqueuelen 10000 up"


def figures(delays):
    """Delays under the twin's step of 1 ms count as 1. A lost packet's is infinite."""
    came = np.maximum(delays[delays < np.inf], 1)
    return came.mean(), *np.quantile(came, [0.5, 0.99]), 100 * (1 - len(came) / len(delays))


@contextmanager
def apart():
    """The GGSN's cost depends on whether it shares the sender's core, so it never does."""
    first, *_, last = cores = sorted(os.sched_getaffinity(0))
    with testbed() as ggsn:
        os.sched_setaffinity(ggsn.host.tun_pid, {last})
        os.sched_setaffinity(0, {first})
        yield ggsn
    os.sched_setaffinity(0, cores)


def udp():
    """The real cost drifts, so the twin's is the mean of a fit before and a fit after."""
    for link in BUFFERS:
        with apart() as ggsn:
            cost, overhead = before = fit(ggsn, link)
            real = {}
            for mbps, share in ((m, s) for m in (70, 150) for s in (1.5, 0.75, 0.4)):
                limit = round(share * (overhead + cost * mbps))
                real[mbps, share, limit] = offer(ggsn, link, mbps, limit, 3)[1]
            model = np.mean([before, fit(ggsn, link)], axis=0).tolist()
        for (mbps, share, limit), delays in real.items():
            _, twin = simulate([mbps] * 12, f"static,millicores={limit}", *model, link)
            point = link, f"{mbps} Mbps", f"{share} of its need"
            yield point, figures(delays), figures(np.concatenate(twin[2:]))


@contextmanager
def device(name, *commands):
    """A TUN device in this thread's namespace."""
    with Path("/dev/net/tun").open("r+b", 0) as tun:
        fcntl.ioctl(tun, 0x400454CA, struct.pack("16sH", name.encode(), 0x1001))  # bare IP
        os.set_blocking(tun.fileno(), False)
        for command in commands:
            run_program(*command.split())
        yield tun


@contextmanager
def ends(ggsn):
    """The UE and the server, each a TCP socket and a device, and the GGSN's way to the server."""
    pid = ggsn.host.tun_pid
    with ExitStack() as stack:

        def host(name, address):
            commands = [f"ip address add {address} dev {name}", f"ip link set {name} {UP}"]
            commands.append(f"ip route add default dev {name}")
            tcp = stack.enter_context(socket.socket())
            tcp.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"cubic")
            tcp.setblocking(False)
            return tcp, stack.enter_context(device(name, *commands))

        with private_network():
            client, ue = host("ue", ggsn.ue)
        with private_network():
            listener, server = host("server", SERVER[0])
            n6 = stack.enter_context(device("n6", f"ip link set n6 netns {pid}"))
        routes = f"ip link set n6 {UP}", f"ip route add {SERVER[0]} dev n6"
        for command in (*routes, "sysctl -w net.ipv4.ip_forward=1"):
            run_program("nsenter", "-n", "-t", str(pid), *command.split())
        listener.bind(SERVER)
        listener.listen()
        client.connect_ex(SERVER)
        yield client, ue, listener, server, n6


def transfer(link, limit, seconds):
    """Usage, Mbps and the data packets' delays in the GGSN. A relay here is both networks."""
    with apart() as ggsn, ends(ggsn) as (client, ue, listener, server, n6):
        radio, group = ggsn.radio, Cgroup(ggsn.host.cgroup)
        radio.setsockopt(socket.SOL_SOCKET, 27, 0)  # SO_DETACH_FILTER
        radio.setsockopt(socket.SOL_SOCKET, 33, 1 << 24)  # SO_RCVBUFFORCE

        def tunnel(packet):
            header = struct.pack("!BBH4s", 0x30, 255, len(packet), ggsn.teid)
            radio.sendto(header + packet, ("127.0.0.7", USER_PORT))

        onward = {ue: tunnel, n6: server.write, server: n6.write, radio: ue.write}
        flying, inside, delays, data, pair = deque(), {}, [], bytes(1 << 20), []
        group.write(limit)
        end, before = time.monotonic() + seconds, group.counters().used_s
        while (now := time.monotonic()) < end:
            ready = select.select([*onward, listener], [], [], 0.001)[0]
            if listener in ready:
                ready.remove(listener)
                pair = [listener.accept()[0], client][:: 1 if link == "downlink" else -1]
                for one in pair:
                    one.setblocking(False)
            for source in ready:
                with suppress(BlockingIOError):
                    while True:
                        packet = os.read(source.fileno(), 2048)[12 * (source is radio) :]
                        if source in (radio, n6) and len(packet) == MTU:
                            place, since = inside.pop(packet[4:6])  # its IP identification
                            delays[place] = 1000 * (time.monotonic() - since)
                        if packet[0] == 0x45:
                            flying.append((now + HOP_S, source, packet))
            while flying and flying[0][0] <= now:
                _, source, packet = flying.popleft()
                if source in (ue, server) and len(packet) == MTU:
                    inside[packet[4:6]] = len(delays), time.monotonic()
                    delays.append(np.inf)
                onward[source](packet)
            if pair:
                with suppress(BlockingIOError):
                    pair[1].recv(1 << 20)
                with suppress(BlockingIOError):
                    pair[0].send(data)
        usage = 1000 * (group.counters().used_s - before) / seconds
        for one in pair:
            one.close()
    came = np.flatnonzero(np.isfinite(delays))  # Packets after the last of these are on their way.
    return usage, len(came) * MTU * 8e-6 / seconds, np.array(delays[: came[-1] + 1])


def on_twin(link, traffic, plane, limit, seconds):
    """What one UE gets of a cell so wide that it is no bottleneck."""
    ue = {"slice": "all", "channel": "cqi15", "traffic": [traffic | {"direction": link}]}
    wide = {"radio": "nr30", "prbs": 273, "tdd": "fdd", "layers": 4, "modulation": "qam256"}
    scenario = sl.Scenario(
        seconds=seconds + 2,
        slices={"all": {}},
        cells=[wide | {"ues": [ue | {"join_s": 2}]}],
        radio={"request_period_ms": 1},
        user_plane=plane,
        controllers={"policy": "none", "cpu": f"static,millicores={limit}"},
    )
    (cell := SimulatedCell(scenario)).run()
    return getattr(cell.plant.twin.service()["all"], link)


def simulate_transfer(link, limit, cost, seconds):
    """The radio's own delay is part of the round trip, and no part of the wait in the plane."""
    paced = {"play": "constant", "mbps": 10}, {"plant": "none"}, 1000, 1
    radio_ms = {one: on_twin(one, *paced).delay_ms(50) for one in BUFFERS}
    packets = BUFFERS | ({"uplink": ACKS} if link == "downlink" else {})
    plane = {"like_cells": 1, "cost_noise": 0, "least_bytes": MTU, "limits": RANGE | {"cost": cost}}
    plane["buffer_mb"], plane["uplink_buffer_mb"] = (n * MTU / 1e6 for n in packets.values())
    traffic = {"play": "tcp", "rtt_ms": round(4000 * HOP_S - sum(radio_ms.values()))}
    got = on_twin(link, traffic, plane | {"plant": "twin"}, limit, seconds)
    waits = np.repeat(got.delays.ms - radio_ms[link], got.delays.counts)
    return *figures(np.append(waits, [np.inf] * got.dropped)), got.delivered_bytes * 8e-6 / seconds


def tcp(seconds=10):
    for link in BUFFERS:
        usage, mbps, _ = transfer(link, 35, seconds // 2)
        cost = usage / mbps / 1.5  # Every second packet is acknowledged.
        for limit in (25, 50):
            _, mbps, delays = transfer(link, limit, seconds)
            twin = simulate_transfer(link, limit, cost, seconds)
            yield (link, "TCP", f"{limit} millicores"), (*figures(delays), mbps), twin


if __name__ == "__main__":
    part, runs = [*sys.argv[1:], 5][:2]
    found = {}
    for _ in range(int(runs)):
        for point, *sides in {"udp": udp, "tcp": tcp}[part]():
            found.setdefault(point, []).append(sides)
    rows = []
    for point, each in found.items():
        shown = ["{:.1f} / {:.1f}".format(*pair) for pair in np.median(each, 0).T]
        losses = [real[3] for real, _ in each]
        rows.append([*point, *shown[:4], f"{min(losses):.1f} to {max(losses):.1f}", *shown[4:]])
    print(f"real / twin, medians of {runs} runs")
    titles = ["link", "traffic", "quota", "mean, ms", "p50, ms", "p99, ms", "loss, %"]
    print_table([*titles, "real loss by run", "Mbps"][: len(rows[0])], rows)
