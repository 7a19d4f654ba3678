"""``sliceloop ipsec``."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from sliceloop.cli.common import print_json
from sliceloop.cli.options import Force, Json, out_option

app = typer.Typer()


@app.command()
def write(
    gnb: Annotated[str, typer.Option(metavar="ADDRESS", help="The gNB host's IP address.")],
    ric: Annotated[str, typer.Option(metavar="ADDRESS", help="The address that the gNB dials.")],
    out: Annotated[Path, out_option("DIR", "Gets gnb/ and ric/.")],
    userspace: Annotated[
        bool, typer.Option("--userspace", help="For kernels and containers without ESP.")
    ] = False,
    ssh_port: Annotated[int, typer.Option(help="The one port left outside the tunnel.")] = 22,
    force: Force = False,
    json: Json = False,
) -> None:
    """Write strongSwan's configuration and a firewall for both hosts, with a fresh key."""
    from sliceloop.ran.ipsec import NAME, Tunnel

    ends: dict[str, Any] = {"gnb": gnb, "ric": ric}
    files = Tunnel(**ends, userspace=userspace, ssh_port=ssh_port).write(out, force)
    if json:
        print_json({"files": files})
        return
    print(*files, sep="\n")
    restart = "restart strongSwan, " if userspace else ""
    print(f"Copy each host's folder into its /etc. There, run systemctl enable --now {NAME},")
    print(f"{restart}and run swanctl --load-all.")


@app.command()
def check(
    peer: Annotated[
        str, typer.Option(metavar="ADDRESS", help="The other host, as the E2 link names it.")
    ],
    seconds: Annotated[float, typer.Option(min=0, help="How long to wait for traffic.")] = 10,
    uri: Annotated[
        str | None, typer.Option(help="strongSwan's control socket, if not the usual one.")
    ] = None,
    json: Json = False,
) -> None:
    """On either host, check that the tunnel carries the link. Exits 1 if it does not."""
    from sliceloop.ran.ipsec import check_tunnel

    tunnel = check_tunnel(peer, seconds, uri)
    if json:
        print_json({"protected": not tunnel.problems, **asdict(tunnel)})
    elif tunnel.problems:
        print(*(f"Not protected: {problem}" for problem in tunnel.problems), sep="\n")
    else:
        print(
            f"Traffic with {peer}, but for SSH, is in AES-256-GCM ESP: {tunnel.packets_in} packets "
            f"came in and {tunnel.packets_out} went out."
        )
    raise typer.Exit(1 if tunnel.problems else 0)
