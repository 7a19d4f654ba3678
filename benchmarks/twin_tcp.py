"""The twin's TCP against a recorded flow on SCOPE, and against Linux's Cubic behind a token bucket.

Usage: python benchmarks/twin_tcp.py [--data $DATA] [--linux]

--linux needs root, ip and tc. It makes three nameless network namespaces, which end with it:
a server, a router with the token bucket, and a client. The bucket has the twin's rate and queue,
and the path has the twin's empty round trip.
"""

import argparse
import ctypes
import fcntl
import os
import select
import socket
import struct
import subprocess
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import polars as pl

from sliceloop.core.cell import Cell
from sliceloop.core.link import cell_mbps
from sliceloop.core.radio import Command, Service
from sliceloop.traffic.play import Phase
from sliceloop.twin.cell import Twin, TwinConfig, Ue

PAYLOAD = 1448 / 1500
CELL, CQI, RTT_MS = Cell(radio="nr15", prbs=52, modulation="qam64", bler=0), 7, 40
#: Flows, the queue in packets, and seconds. The first quarter is left out.
BULK = ((1, 128, 40), (4, 128, 40), (1, 4096, 40))
MEGABYTES = (0.01, 0.1, 1)
SERVER, CLIENT = "10.0.1.1", "10.0.2.1"


def one_flow(data):
    """For each slice size: PRBs, then the real and the twin's Mbit/s and median round trip."""
    real = pl.read_csv(next((data / "scope_enb/tcp_one_flow").glob("tcp_*")))
    splits = {0: (3, 5, 9), 30: (3, 11, 3), 50: (1, 1, 15), 65: (3, 5, 9)}
    twin = Twin([Ue(Phase(play="tcp", rtt_ms=2).open(0))], TwinConfig(channel="cqi8", seconds=78))
    rows = []
    for observation in iter(twin.observe, None):
        rows.append(observation.service[0])
        twin.apply(Command(splits.get(observation.time)))
    beyond_queue = 2 + twin.service()["embb"].uplink.delay_ms(50)
    found = []
    for prbs, start, stop in ((26, 2, 30), (8, 32, 50), (44, 52, 65)):
        part = real.filter(pl.col("time_s").is_between(start, stop))
        mbps = np.ptp(part["acked_bytes"].to_numpy()) * 8e-6 / np.ptp(part["time_s"].to_numpy())
        twin_mbps, delay = rate_and_delay(np.array(rows[4 * start : 4 * stop]))
        found.append((prbs, mbps, twin_mbps, part["srtt_ms"].median(), delay + beyond_queue))
    return found


def rate_and_delay(service):
    """The payload's Mbit/s and the median period's delay, from one UE's rows of service."""
    delays = service[:, Service.DELAY_SUM_MS] / service[:, Service.DELIVERED]
    return service[:, Service.DELIVERED_BYTES].mean() * 32e-6 * PAYLOAD, np.median(delays)


def simulate(seconds, queue=128, **keys):
    config = TwinConfig(cell=CELL, channel=f"cqi{CQI}", seconds=seconds, queue_packets=queue)
    twin = Twin([Ue(Phase(play="tcp", rtt_ms=RTT_MS, **keys).open(0))], config)
    rows = np.array([observation.service[0] for observation in iter(twin.observe, None)])
    return twin.service()["embb"], rows


def twin_bulk(flows, queue, seconds):
    """Mbit/s, the median round trip in ms, and the share of packets dropped."""
    service, rows = simulate(seconds, queue, flows=flows)
    mbps, delay = rate_and_delay(rows := rows[len(rows) // 4 :])
    lost = rows[:, Service.DROPPED].sum() / rows[:, Service.OFFERED].sum()
    return mbps, RTT_MS + delay + service.uplink.delay_ms(50), lost


def twin_transfer_ms(megabytes):
    return simulate(2000, megabytes=megabytes, every_s=20)[0].transfers.percentile(50)


class Linux:
    """A server and a client, with a delay and then a token bucket between them."""

    def __init__(self, mbps, queue, rtt_ms):
        self.server, router, self.client = self.spaces = [self._namespace() for _ in range(3)]
        self.ends = [self._tun(self.server, SERVER), self._tun(router, "10.0.1.2")]
        peer = f"/proc/{os.getpid()}/fd/{self.client}"
        self._run(
            router,
            f"ip link add name out type veth peer name in netns {peer}",
            "ip address add 10.0.2.2/24 dev out",
            "ip link set out up",
            "echo 1 > /proc/sys/net/ipv4/ip_forward",
            # The bucket counts the Ethernet header too.
            f"tc qdisc add dev out root tbf rate {mbps * 1514 / 1500}mbit burst 3028 "
            f"limit {queue * 1514}",
        )
        self._run(
            self.client,
            f"ip address add {CLIENT}/24 dev in",
            "ip link set in up",
            "ip route add default via 10.0.2.2",
        )
        self._run(
            self.server,
            "ip route add default dev delay",
            "echo 1 > /proc/sys/net/ipv4/tcp_no_metrics_save",
        )
        with self._inside(self.server):
            self.listener = socket.create_server((SERVER, 0))
        self.listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"cubic")
        self.running = True
        self.relay = threading.Thread(target=self._delay, args=(rtt_ms / 2000,))

    def __enter__(self):
        self.relay.start()
        return self

    def __exit__(self, *error):
        self.running = False
        self.relay.join()
        self.listener.close()
        for descriptor in (*self.ends, *self.spaces):
            os.close(descriptor)

    def connect(self):
        """The client's and the server's socket, once a request has crossed."""
        with self._inside(self.client):
            client = socket.create_connection(self.listener.getsockname(), timeout=30)
        client.send(b"?")
        server, _ = self.listener.accept()
        server.recv(1)
        return client, server

    def transfer_ms(self, megabytes):
        began, left = time.monotonic(), round(megabytes * 1e6)
        client, server = self.connect()
        with client, server, ThreadPoolExecutor() as pool:
            pool.submit(server.sendall, bytes(left))
            while left:
                left -= len(client.recv(1 << 20))
            return 1000 * (time.monotonic() - began)

    def bulk(self, flows, seconds):
        """As ``twin_bulk``."""
        clients, servers = zip(*(self.connect() for _ in range(flows)), strict=True)
        began, samples, block = time.monotonic(), [], bytes(1 << 18)
        while (now := time.monotonic() - began) < seconds:
            for client, server in zip(clients, servers, strict=True):
                with suppress(BlockingIOError):
                    server.send(block, socket.MSG_DONTWAIT)
                if select.select([client], [], [], 0)[0]:
                    client.recv(1 << 22)
            if now > seconds / 4:
                infos = [s.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 128) for s in servers]
                # Of struct tcp_info: tcpi_rtt, tcpi_total_retrans and tcpi_bytes_acked.
                samples.append([(now, *struct.unpack("68xI28xI16xQ", info)) for info in infos])
            time.sleep(0.01)
        for end in (*clients, *servers):
            end.close()
        rows = np.array(samples)
        elapsed, _, resent, acked = (rows[-1] - rows[0]).sum(axis=0)
        return acked * 8e-6 * flows / elapsed, np.median(rows[..., 1]) / 1000, resent * 1448 / acked

    def _delay(self, seconds):
        held = deque()
        while self.running:
            wait = max(held[0][0] - time.monotonic(), 0) if held else 0.1
            for end in select.select(self.ends, [], [], wait)[0]:
                held.append((time.monotonic() + seconds, sum(self.ends) - end, os.read(end, 2000)))
            while held and held[0][0] <= time.monotonic():
                os.write(*held.popleft()[1:])

    def _tun(self, space, address):
        with self._inside(space):
            end = os.open("/dev/net/tun", os.O_RDWR)
            fcntl.ioctl(end, 0x400454CA, struct.pack("16sH22x", b"delay", 0x1001))  # TUNSETIFF
        self._run(space, f"ip address add {address}/24 dev delay", "ip link set delay up qlen 5000")
        return end

    def _run(self, space, *commands):
        with self._inside(space):
            subprocess.run(" && ".join(commands), shell=True, check=True)

    def _namespace(self):
        with self._inside(None):
            return os.open("/proc/thread-self/ns/net", os.O_RDONLY)

    @contextmanager
    def _inside(self, space):
        """Move this thread into a network namespace, or with None into a new one."""
        libc, net = ctypes.CDLL(None, use_errno=True), 0x40000000
        with Path("/proc/thread-self/ns/net").open("rb") as home:
            if libc.unshare(net) if space is None else libc.setns(space, net):
                raise OSError(ctypes.get_errno(), "cannot enter a network namespace")
            try:
                yield
            finally:
                libc.setns(home.fileno(), net)


def against_linux():
    # One byte takes two round trips: the handshake, then the request and its answer.
    mbps, empty_ms = cell_mbps(CELL)[CQI], twin_transfer_ms(1e-6) / 2
    print(f"Linux {os.uname().release} / twin, at {mbps:.1f} Mbit/s and {empty_ms:.0f} ms")
    for flows, queue, seconds in BULK:
        twin = twin_bulk(flows, queue, seconds)
        with Linux(mbps, queue, empty_ms) as path:
            real = path.bulk(flows, seconds)
        print(
            f"{flows} flows, {queue} packets of queue: {real[0]:.2f} / {twin[0]:.2f} Mbit/s, round "
            f"trip {real[1]:.0f} / {twin[1]:.0f} ms, lost {real[2]:.2%} / {twin[2]:.2%}"
        )
    with Linux(mbps, 128, empty_ms) as path:
        for megabytes in MEGABYTES:
            real_ms = np.median([path.transfer_ms(megabytes) for _ in range(9)])
            print(f"{megabytes} MB: {real_ms:.0f} / {twin_transfer_ms(megabytes):.0f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--data", type=Path)
    parser.add_argument("--linux", action="store_true")
    options = parser.parse_args()
    for row in one_flow(options.data) if options.data else ():
        print("SCOPE / twin, {} PRBs: {:.2f} / {:.2f} Mbit/s, {:.0f} / {:.0f} ms".format(*row))
    if options.linux:
        against_linux()
