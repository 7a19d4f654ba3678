"""The fixed scenarios on which policies keep SLAs, and the split of the data that they play.

Tuning uses the channel recordings numbered 01, 04, 07 and so on, and three recording days of
TRACTOR+'s chunks. The test uses the recordings 02, 05, 08 and so on, and the other three days.
"""

from pathlib import Path
from typing import NamedTuple

from sliceloop.core.slices import PAPER_TUPLES
from sliceloop.experiment.plan import scaled
from sliceloop.experiment.scenario.schema import Scenario

DAYS = {"tuning": ("first", "03_03", "05_18"), "test": ("second", "third", "11_18")}
REMAINDERS = {"tuning": 1, "test": 2}

#: The carrier on which OCUDU's scheduler was recorded.
RECORDED = {"radio": "nr30", "prbs": 51, "tdd": "DDDDDDSUUU", "modulation": "qam64", "layers": 1}
WIDE = RECORDED | {"prbs": 106, "modulation": "qam256", "layers": 2, "bler": 0.01}


class Data(NamedTuple):
    """One side of the split."""

    driving: str
    static: str
    traces: Path
    days: tuple[str, ...]

    @classmethod
    def of(cls, root, side, work):
        """Link that side's recordings into folders under ``work``."""
        folders = [Path(work, side, kind).resolve() for kind in ("driving", "static")]
        for folder in folders:
            folder.mkdir(parents=True, exist_ok=True)
            for file in Path(root, "channels", folder.name).glob("*.csv*"):
                link = folder / file.name
                if int(file.name[:2]) % 3 == REMAINDERS[side] and not link.exists():
                    link.symlink_to(file.resolve())
        return cls(*map(str, folders), Path(root, "tractor_plus", "chunks"), DAYS[side])


def ues(name, channel, play, mbps, count=1, **phase):
    traffic = [{"play": play, "mbps": mbps, **phase}]
    return {"slice": name, "channel": channel, "count": count, "traffic": traffic}


def scenario(carrier, slices, members, seconds=120):
    named = {name: {"snssai": f"1:{sd}", **slices[name]} for sd, name in enumerate(slices, 1)}
    return Scenario(seconds=seconds, slices=named, cells=[carrier | {"ues": members}])


def tenants(data, mbps=2.0, offered=20.0):
    """Five tenants on the move beside best effort. Each is one UE that always has more to send."""
    slices = {f"tenant{n}": {"downlink": {"mbps": mbps}} for n in range(1, 6)}
    members = [ues(name, data.driving, "constant", offered) for name in slices]
    members.append(ues("internet", data.driving, "constant", 20))
    return scenario(RECORDED, slices | {"internet": {}}, members)


def tenants_tcp(data):
    """The same, with one TCP download for each UE."""
    base = tenants(data)
    members = [ue.changed(traffic=[{"play": "tcp"}]) for ue in base.cells[0].ues]
    return base.changed(cells=[base.cells[0].changed(ues=members)])


def streams(data):
    """The same tenants, but each sends only what it is guaranteed."""
    return tenants(data, mbps=2.5, offered=2.5)


def factory(data):
    """Robots with a deadline, cameras on the uplink, a guaranteed AR stream, and the office."""
    slices = {
        "robots": {"priority": 1, "downlink": {"mbps": 1, "delay_ms": 15, "reliability": 0.999}},
        "cameras": {"priority": 2, "uplink": {"mbps": 8}},
        "ar": {"priority": 3, "downlink": {"mbps": 30}},
        "office": {},
    }
    members = [
        ues("robots", data.driving, "constant", 0.2, count=4, packet_bytes=200),
        ues("cameras", data.static, "constant", 4, count=2, direction="uplink"),
        ues("ar", data.driving, "poisson", 30),
        ues("office", data.static, "constant", 40, count=2),
        ues("office", data.static, "constant", 20, direction="uplink"),
    ]
    return scenario(WIDE, slices, members)


def flood(data):
    """A tenant with the tightest deadline starts to send ten times what was agreed."""
    slices = {
        "flooder": {"downlink": {"mbps": 3, "delay_ms": 20}},
        "control": {"downlink": {"mbps": 2, "delay_ms": 30}},
        "video": {"downlink": {"mbps": 6}},
        "internet": {},
    }
    flooder = ues("flooder", data.static, "poisson", 2.5)
    flooder["traffic"].append({"play": "poisson", "mbps": 30, "start_s": 30})
    members = [
        flooder,
        ues("control", data.static, "poisson", 0.75, count=2, packet_bytes=400),
        ues("video", data.driving, "constant", 6),
        ues("internet", data.static, "constant", 20),
    ]
    return scenario(RECORDED, slices, members)


def eight(data):
    """Eight slices on 100 MHz: two with deadlines, four with rates and two best effort."""
    rates = {"gold": 45, "silver": 30, "bronze": 15}
    slices = {
        "control": {"priority": 1, "downlink": {"mbps": 4, "delay_ms": 10, "reliability": 0.999}},
        "games": {"priority": 2, "downlink": {"mbps": 15, "delay_ms": 30}},
        "news": {"priority": 3, "uplink": {"mbps": 15}},
        **{name: {"priority": 4, "downlink": {"mbps": mbps}} for name, mbps in rates.items()},
        "guests": {},
        "backup": {},
    }
    members = [
        ues("control", data.static, "poisson", 0.5, count=6, packet_bytes=300),
        ues("games", data.driving, "poisson", 4, count=3),
        ues("news", data.driving, "constant", 15, direction="uplink"),
        *(ues(name, data.driving, "constant", 60, count=2, packet_bytes=1500) for name in rates),
        ues("guests", data.static, "constant", 40, count=3, packet_bytes=1500),
        ues("backup", data.static, "constant", 60, direction="uplink", packet_bytes=1500),
    ]
    return scenario(WIDE | {"prbs": 273}, slices, members, seconds=60)


def lone(data, direction):
    """One transfer with a guarantee, while the other slices' UEs are all but silent."""
    slices = {
        "robots": {"downlink": {"mbps": 1, "delay_ms": 15}},
        "transfer": {direction: {"mbps": 8}},
        "internet": {},
    }
    members = [
        ues("robots", data.static, "constant", 0.01, packet_bytes=200),
        ues("transfer", data.driving, "constant", 50, direction=direction),
        ues("internet", data.static, "poisson", 0.01),
    ]
    return scenario(RECORDED, slices, members)


def paper(data, carrier):
    """The nine tuples, with URLLC's 50 ms as an SLA and UEs placed by their true class."""
    return [
        Scenario(
            slices={"urllc": {"downlink": {"delay_ms": 50}}},
            cells=[carrier | {"users": users, "traces": data.traces, "days": data.days}],
            user_plane={"plant": "none"},
            controllers={"classifier": "none"},
        )
        for users in PAPER_TUPLES
    ]


def scenarios(data):
    """Every benchmark by name: one scenario, or several that are pooled."""
    plain = (tenants, tenants_tcp, streams, factory, flood, eight)
    return {
        **{make.__name__: [make(data)] for make in plain},
        "factory_doubled": [scaled(factory(data), 2)],
        "eight_tripled": [scaled(eight(data), 3)],
        "download": [lone(data, "downlink")],
        "upload": [lone(data, "uplink")],
        "paper_ocudu": paper(data, RECORDED),
        "paper_scope": paper(data, {"radio": "lte", "prbs": 50}),
    }
