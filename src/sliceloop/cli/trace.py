"""``sliceloop trace``."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from sliceloop.cli.common import print_json, print_table
from sliceloop.cli.options import ChartNumber, Force, Json, Seed, given, out_option
from sliceloop.core.errors import UserError
from sliceloop.core.slices import class_name, parse_class
from sliceloop.files.labels import shows
from sliceloop.files.output import check_output

if TYPE_CHECKING:
    from sliceloop.traffic.trace import Trace


app = typer.Typer(no_args_is_help=True)

Inputs = list[Path | str | None]
File = Annotated[Path, typer.Argument(help="A pcap, pcapng or CSV file, gzipped or not.")]
UeAddress = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="The UE's addresses or prefixes, joined by commas."),
]
Apps = Annotated[
    list[str] | None,
    typer.Option(
        "--app", metavar="NAME", help="Keep only this app; repeat for more. * is a wildcard."
    ),
]
LinkHeader = Annotated[
    int, typer.Option(min=0, help="Bytes to take off a Wireshark CSV's Length: 14 for Ethernet.")
]
Class = Annotated[
    str | None,
    typer.Option("--class", help="mmtc, urllc, embb, ctrl or your own: starts file names."),
]
Format = Annotated[
    Literal["sliceloop", "tractor"],
    typer.Option("--format", help="tractor is for TRACTOR's own replayer."),
]
TraceOut = Annotated[Path, out_option(None, "A .csv or .csv.gz file, or a folder.")]


@app.command()
def info(
    file: File,
    ue: UeAddress = None,
    apps: Apps = None,
    link_header: LinkHeader = 0,
    json: Json = False,
) -> None:
    """Find the UE, and count its packets, bytes and apps."""
    from sliceloop.traffic.read import open_recording

    facts = open_recording(file, ue, apps=apps or (), link_header=link_header).describe()
    (print_json if json else _print_info)(facts)


@app.command("import")
def import_(
    file: File,
    out: TraceOut,
    ue: UeAddress = None,
    apps: Apps = None,
    label: Class = None,
    app_map: Annotated[
        list[str] | None,
        typer.Option(
            "--map",
            metavar="APP=CLASS",
            help="Write one trace per class into the folder; repeat it, or name a CSV file with "
            "the columns app and class.",
        ),
    ] = None,
    layout: Format = "sliceloop",
    link_header: LinkHeader = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write a trace that holds only times, directions and sizes."""
    from sliceloop.traffic.apps import parse_app_map
    from sliceloop.traffic.read import open_recording
    from sliceloop.traffic.write import place

    inputs: Inputs = [file, *(app_map or ())]
    _check_target(out, inputs, label, force)
    if app_map and label:
        raise UserError("--map and --class both set the class; pass only one")
    classes = parse_app_map(app_map or ())
    recording = open_recording(file, ue, apps=apps or (), link_header=link_header)
    traces = recording.by_class(classes) if app_map else [_labelled(recording.trace(), label)]
    del recording  # its arrays are as large as the trace
    _write(place(traces, out), inputs, layout, force, json)


@app.command()
def split(
    file: File,
    out: Annotated[Path, out_option("DIR")],
    seconds: Annotated[float, typer.Option(help="The length of a chunk.")] = 120,
    ue: UeAddress = None,
    apps: Apps = None,
    label: Class = None,
    layout: Format = "sliceloop",
    link_header: LinkHeader = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Cut a trace into chunks, leaving out those with no packet."""
    from sliceloop.traffic.read import read_trace
    from sliceloop.traffic.write import chunk_files

    trace = _labelled(read_trace(file, ue, apps=apps or (), link_header=link_header), label)
    _write(chunk_files(trace, out, seconds), [file], layout, force, json)


@app.command()
def synth(
    model: Annotated[
        str, typer.Argument(help="flood, hog, video, download, browsing, call or background.")
    ],
    out: TraceOut,
    base: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The trace that hog grows, or that the others add to."),
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(help="By default 10 for flood, and 120 for an application.")
    ] = None,
    start: Annotated[float, typer.Option(min=0, help="When it begins within --base.")] = 0,
    size: Annotated[
        float | None, typer.Option(help="Mean bytes: flood's size (404), or hog's growth (500).")
    ] = None,
    deviation: Annotated[float | None, typer.Option(help="Of those bytes: 10, or 100.")] = None,
    gap_us: Annotated[float | None, typer.Option(help="flood's mean gap (33).")] = None,
    downlink: Annotated[bool, typer.Option("--downlink", help="Flood toward the UE.")] = False,
    seed: Seed = 0,
    ue: UeAddress = None,
    label: Class = None,
    layout: Format = "sliceloop",
    force: Force = False,
    json: Json = False,
) -> None:
    """Generate a stress model's or a built-in application's trace."""
    from sliceloop.traffic.read import read_trace
    from sliceloop.traffic.synth import synthesise
    from sliceloop.traffic.write import place

    _check_target(out, [base], label, force)
    settings = given(size=size, deviation=deviation, gap_us=gap_us, seconds=seconds)
    settings |= {"uplink": False} if downlink else {}
    trace = synthesise(model, read_trace(base, ue) if base else None, start, seed, **settings)
    _write(place([_labelled(trace, label)], out), [base], layout, force, json)


@app.command()
def interference(
    interferer: Annotated[
        str,
        typer.Argument(
            metavar="WAVEFORM[,KEY=VALUE...]",
            help="tone, square, chirp, noise or samples, as in chirp,bandwidth_hz=5e6. Keys: "
            "offset_hz, bandwidth_hz, sweep_ms, duty, pulse_ms, samples, sample_rate_hz, seed.",
        ),
    ],
    out: Annotated[Path, out_option("NAME", "Without a suffix.")],
    seconds: Annotated[float, typer.Option(help="The recording's length.")] = 0.1,
    carrier_hz: Annotated[float | None, typer.Option(min=0, help="Noted in the metadata.")] = None,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write an RF interferer's samples as SigMF, for a lab's own radio tools."""
    from sliceloop.traffic.interference import Interferer

    data, meta = Interferer.parse(interferer).write(out, seconds, carrier_hz, force)
    print_json({"data": data, "meta": meta}) if json else print(data, meta, sep="\n")


@app.command()
def plot(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Traces or captures.")],
    out: Annotated[Path, out_option("FILE")] = Path("trace.html"),
    chart: ChartNumber = None,
    ue: UeAddress = None,
    apps: Apps = None,
    link_header: LinkHeader = 0,
    force: Force = False,
    json: Json = False,
) -> None:
    """Draw rates over time and packet sizes, as a page or as a .pdf, .svg or .png."""
    from sliceloop.report.traces import write_trace_page
    from sliceloop.traffic.read import read_trace

    check_output(out, files, force)
    traces = [read_trace(file, ue, apps=apps or (), link_header=link_header) for file in files]
    write_trace_page(traces, out, chart)
    print_json({"page": out}) if json else print(out)


def _check_target(out: Path, inputs: Inputs, label: str | None, force: bool) -> None:
    check_output(out, inputs, force)
    if label and out.suffix and not out.is_dir() and not shows(out, parse_class(label)):
        raise UserError(f"{out}: a file's name carries its class; start it with {label}")


def _labelled(trace: "Trace", label: str | None) -> "Trace":
    return trace if label is None else replace(trace, label=parse_class(label))


def _write(
    files: Mapping[Path, "Trace"], inputs: Inputs, layout: Format, force: bool, json: bool
) -> None:
    from sliceloop.traffic.write import write_traces

    write_traces(files, layout, force, inputs)
    written = [
        {"file": str(path), "class": None if trace.label is None else class_name(trace.label)}
        | {"packets": len(trace), "duration_s": trace.duration}
        for path, trace in files.items()
    ]
    if json:
        print_json({"packets": sum(map(len, files.values())), "files": written})
    else:
        rows = [(path, f"{len(t):,}", f"{t.duration:.1f}") for path, t in files.items()]
        print_table(("File", "Packets", "Seconds"), rows)


def _print_info(facts: dict[str, Any]) -> None:
    print(f"{facts['file']}: {facts['format']}, {facts['packets']:,} packets")
    print(f"UE: {', '.join(facts['ue'])} ({facts['ue_found_by']})")
    print(f"Lasts {facts['duration_s']:,.3f} s. Sizes are {facts['size_basis']}.")
    rows = [(way, facts[f"{way}_packets"], facts[f"{way}_bytes"]) for way in ("uplink", "downlink")]
    rows += [(f"app {app['name']!r}", app["packets"], app["bytes"]) for app in facts["apps"]]
    print_table(("", "Packets", "Bytes"), [(name, f"{n:,}", f"{size:,}") for name, n, size in rows])
