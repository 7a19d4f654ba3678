"""The settings of simulated plants. Reading a scenario needs these, and no compiled code."""

from typing import Literal

from pydantic import Field

from sliceloop.core.cell import Split
from sliceloop.core.config import Config
from sliceloop.traffic.interference import Interferer

MAX_UES = 100
MAX_SECONDS = 7 * 24 * 3600


class TwinSettings(Config):
    """How a cell is simulated.

    Attributes:
        channel: ``testbed`` draws each UE's CQI from 6 to 9, and ``fading`` adds slow shadowing. Or
            ``cqi1`` to ``cqi15``, a file of CQIs, a KPI log, or a folder of such files from which
            each UE draws a stretch.
        capacity: Multiplies what each downlink grant carries. Controllers are not told of it.
        mask_order: On LTE, the slices from the first RBG on, if not in their own order. ColO-RAN's
            is ``embb``, ``mmtc``, ``urllc``.
        uplink_sinr_db: The uplink's SINR. By default it is as good as the downlink on NR; on LTE it
            is 33 dB, and falls below CQI 6.
        interferers: Sources of RF interference.
        split: Each slice's RBGs at the start, if not the cell's.
        command_delay_ms: From a command to its effect. By default as measured: 6 ms on OCUDU; on
            SCOPE 13 to 265 ms by the seed, and 500 ms for a move.
        queue_packets: The RLC queue's limit for each UE and direction. By default 128 on SCOPE, and
            16,384 on OCUDU, which also stops at 6.17 MB.
        request_period_ms: How often a UE may ask for an uplink grant. By default 20 on OCUDU and 40
            on SCOPE. TRACTOR's logs from Colosseum fit 20.
        uplink: Turn it off to save time where only the downlink matters; its KPIs go missing. It
            stays on for TCP and for an uplink SLA.
        record_packets: Keep each downlink packet's delay, as ``--packets`` does.
        lookahead_s: How much traffic to read at once. Zero reads each period's as it comes.
        epoch_ms: The Unix time at which the run starts, for the ``timestamp`` KPI.
        stack: Controllers see only what this stack reports, and do only what it obeys.
    """

    channel: str = "testbed"
    capacity: float = Field(default=1, ge=0.1, le=10)
    mask_order: tuple[str, ...] = ()
    uplink_sinr_db: float | None = Field(default=None, ge=-10, le=45)
    interferers: tuple[Interferer, ...] = ()
    split: Split | None = None
    command_delay_ms: int | None = Field(default=None, ge=0)
    queue_packets: int | None = Field(default=None, ge=1, le=16_384)
    request_period_ms: int | None = Field(default=None, ge=1, le=40)
    uplink: bool = True
    record_packets: bool = False
    lookahead_s: float = Field(default=30.0, ge=0, le=600)
    epoch_ms: int = 1_700_000_000_000
    stack: Literal["scope", "ocudu", "e2"] | None = None


class LikeCells(Config):
    """The load on a simulated user plane.

    Attributes:
        like_cells: Cells served, this one included. At 200, RL-Loop's range of 500 to 4,000
            millicores reaches from a nearly idle 50-PRB cell to a full one.
        spread_s: The other cells' lags are drawn up to this. Near zero, all peak together.
        buffer_mb: Beyond this backlog on a link, packets are lost.
        uplink_buffer_mb: The uplink's, if it differs.
        least_bytes: A smaller packet counts as this size, in CPU, in the buffer and in the rates
            that controllers see. Most user planes work by the packet, and not by the byte.
        overhead: Millicores that waking costs a plane, whenever it has no backlog.
        cost_noise: The relative deviation of each second's CPU cost per byte.
    """

    like_cells: int = Field(default=200, ge=1, le=100_000)
    spread_s: float = Field(default=20.0, ge=0.02, le=600)
    buffer_mb: float = Field(default=16.0, gt=0)
    uplink_buffer_mb: float | None = Field(default=None, gt=0)
    least_bytes: int = Field(default=0, ge=0, le=1500)
    overhead: float = Field(default=0, ge=0, le=1000)
    cost_noise: float = Field(default=0.07, ge=0, le=0.3)
