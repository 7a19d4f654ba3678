"""Linux's congestion window: Cubic (RFC 9438) and HyStart. A flow is a ``tcp.FLOW``."""

from sliceloop.core.arrays import Record, inner
from sliceloop.twin.state import NEVER

MOST_WINDOW = 2040  # 3 MB, which is what Linux's default socket buffers allow
FIRST_WINDOW = 10
_BETA, _C = 0.7, 0.4
_RENO_GAIN = 3 * (1 - _BETA) / (1 + _BETA)


@inner
def back_off(flow: Record) -> None:
    """After a loss. A flow whose window has shrunk since the last one aims lower, to make room."""
    shrinking = flow["cwnd"] < flow["w_max"]
    flow["w_max"] = flow["cwnd"] * ((1 + _BETA) / 2 if shrinking else 1.0)
    flow["ssthresh"], flow["epoch"] = max(flow["cwnd"] * _BETA, 2.0), -1


@inner
def grow(flow: Record, new: int, now: int, per_ms: int) -> None:
    """Follow the cubic curve, or Reno's line where that is higher, for ``new`` segments."""
    cwnd = flow["cwnd"]
    if flow["epoch"] < 0:
        flow["epoch"], flow["w_reno"], flow["plateau"] = now, cwnd, max(flow["w_max"], cwnd)
        flow["plateau_s"] = ((flow["plateau"] - cwnd) / _C) ** (1 / 3)
    beyond_s = (now - flow["epoch"] + flow["min_rtt"]) * (0.001 / per_ms) - flow["plateau_s"]
    flow["w_reno"] += _RENO_GAIN * new / cwnd
    target = max(flow["plateau"] + _C * beyond_s**3, flow["w_reno"])
    # Before its first loss, Linux grows by at least 5% in each round trip.
    gain = max((target - cwnd) / cwnd, 0.01 / cwnd if flow["w_max"] else 0.05)
    flow["cwnd"] = min(cwnd + new * min(gain, 0.5), MOST_WINDOW)


@inner
def hystart(flow: Record, rtt: int, now: int, per_ms: int) -> None:
    """Leave slow start once acknowledgements fill half a round trip, or that has lengthened."""
    if flow["acked"] > flow["round_end"]:
        flow["round_end"], flow["round_rtt"], flow["round_acks"] = flow["sent"], NEVER, 0
        flow["round_start"] = flow["train_end"] = now
    if flow["cwnd"] < 16:
        return
    if now - flow["train_end"] <= 2 * per_ms:
        flow["train_end"] = now
    flow["round_rtt"] = min(flow["round_rtt"], rtt)
    flow["round_acks"] += 1
    margin = min(max(flow["min_rtt"] >> 3, 4 * per_ms), 16 * per_ms)
    longer = flow["round_acks"] > 8 and flow["round_rtt"] > flow["min_rtt"] + margin
    if longer or 2 * (flow["train_end"] - flow["round_start"]) > flow["min_rtt"] + per_ms:
        flow["ssthresh"] = flow["cwnd"]
