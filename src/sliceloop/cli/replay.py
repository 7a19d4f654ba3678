"""``sliceloop replay``."""

import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from sliceloop.cli import twin_options
from sliceloop.cli.common import print_json, print_table
from sliceloop.cli.options import Force, Json, Seed
from sliceloop.core.errors import UserError
from sliceloop.core.slices import LATE_MS, parse_users

if TYPE_CHECKING:
    from sliceloop.traffic.source import Source


def command(
    end: Annotated[
        Literal["ue", "gnb", "loopback"],
        typer.Argument(help="The end to play; loopback plays both on this host."),
    ],
    files: Annotated[
        list[Path] | None, typer.Argument(metavar="FILE...", help="A trace or capture per UE.")
    ] = None,
    users: twin_options.Users = None,
    traces: twin_options.Traces = None,
    seconds: Annotated[
        float | None, typer.Option(help="Play this long. By default, whole files or 120 s.")
    ] = None,
    seed: Seed = 0,
    stagger: Annotated[float, typer.Option(min=0, help="Seconds between UEs' starts.")] = 0,
    peer: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where the gNB end listens.")
    ] = None,
    listen: Annotated[
        str | None,
        typer.Option(metavar="HOST:PORT", help="Where this end listens: 127.0.0.1:5005 for gnb."),
    ] = None,
    bind: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST", help="The UE end's own address; once, or once per UE."),
    ] = None,
    ue: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="The UE inside the captures.")
    ] = None,
    tractor: Annotated[
        bool,
        typer.Option(
            "--tractor",
            help="The other end is TRACTOR's traffic_gen.py, listening at --peer. It has no "
            "handshake, so a UE end sends at once.",
        ),
    ] = False,
    wait: Annotated[float, typer.Option(help="Seconds to wait for the handshake.")] = 60,
    timeout: Annotated[float, typer.Option(help="Stop after this much silence.")] = 10,
    realtime: Annotated[
        bool, typer.Option(help="Run at the lowest real-time priority where that is permitted.")
    ] = True,
    shared_clock: Annotated[
        bool,
        typer.Option(
            "--shared-clock",
            help="Both ends are on one host, or synchronised by PTP or NTP. One-way delays are "
            "then right on a path that is slower one way.",
        ),
    ] = False,
    late_ms: Annotated[float, typer.Option(min=0, help="A packet is late after this.")] = LATE_MS,
    packets: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write each received packet's delay: .csv or .parquet."),
    ] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Replay traces over UDP with random payloads. Give both ends the same traffic options."""
    from sliceloop.files.output import check_output, replacing
    from sliceloop.traffic.replay.ends import Replay, Role
    from sliceloop.traffic.replay.flow import Patience

    role = Role(end=end, peer=peer, listen=listen, bind=tuple(bind or ()), tractor=tractor)
    if tractor and (packets or shared_clock):
        raise UserError("TRACTOR's packets cannot be timed; leave out --packets and --shared-clock")
    if packets:
        check_output(packets, [*(files or ()), traces], force)
    patience = Patience(wait_s=wait, timeout_s=timeout)
    seconds = 120 if users and seconds is None else seconds
    if traces and not users:
        raise UserError("--traces is a folder to draw from; say how many UEs with --users M,U,E")
    sources = _read(files or [], ue) + (_draw(users, traces, seconds or 0, seed) if users else [])
    update = _show_time if sys.stderr.isatty() else None
    replay = Replay(sources, seconds, stagger, patience, update, realtime, shared_clock, late_ms)
    # The file is begun first, so that a place that cannot be written costs no replay.
    with replacing(packets) if packets else nullcontext() as draft:
        summary = replay.play(role)
        (print_json if json else _print)(summary)
        if draft:
            table = replay.packets()
            (table.write_parquet if draft.suffix == ".parquet" else table.write_csv)(draft)
    if summary["outcome"] != "complete":
        raise typer.Exit(130 if summary["outcome"] == "interrupted" else 1)


def _show_time(played: float, total: float) -> None:
    # A progress bar's own thread would take the interpreter from the sender for milliseconds.
    print(f"{min(max(played, 0), total):.0f} of {total:.0f} s", end="\r", file=sys.stderr)


def _read(files: list[Path], ue: str | None) -> list["Source"]:
    from sliceloop.traffic.read import read_trace

    return [read_trace(file, ue) for file in files]


def _draw(users: str, traces: Path | None, seconds: float, seed: int) -> list["Source"]:
    from sliceloop.traffic.library import draw_users, open_library
    from sliceloop.traffic.replay.flow import MAX_SECONDS, MAX_UES

    counts = parse_users(users)
    if sum(counts) > MAX_UES or not 0 < seconds <= MAX_SECONDS:
        raise UserError(f"a replay takes up to {MAX_UES} UEs and {MAX_SECONDS:,} s; ask for less")
    return draw_users(open_library(traces), counts, seconds, seed)


def _print(summary: dict[str, Any]) -> None:
    def shown(value: object) -> str:
        return "–" if value is None else str(value)

    rows = [
        [
            f"{ue['name']} {way}",
            *(shown(ue[way][key]) for key in ("sent", "received", "lost")),
            "–" if ue[way]["late_share"] is None else f"{ue[way]['late_share']:.1%}",
            shown((ue[way]["timing_error_ms"] or {}).get("p99")),
            *(shown((ue[way]["delay_ms"] or {}).get(key)) for key in ("p50", "p99")),
        ]
        for ue in summary["ues"]
        for way in ("uplink", "downlink")
    ]
    titles = ("Timing error p99, ms", "Delay p50, ms", "Delay p99, ms")
    print_table(("UE", "Sent", "Received", "Lost", "Late or lost", *titles), rows)
    if error := summary["clock_error_ms"]:
        print(f"Delays may be off by {error:.1f} ms either way; --shared-clock removes that.")
    print(
        f"{summary['outcome'].capitalize()} after {summary['seconds']:.1f} s. Sent "
        f"{summary['sent']:,} of {summary['planned']:,} packets, "
        f"{summary['on_time_share'] or 0:.2%} within 1 ms of their time, "
        f"on {summary['cpu_share']:.1%} of a core."
    )
