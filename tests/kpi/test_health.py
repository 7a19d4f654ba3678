import numpy as np

from sliceloop.kpi.health import Stall, StallWatch, remarks
from sliceloop.kpi.schema import Kpi


def rows(queued, mbps):
    kpis = np.zeros((len(queued), len(Kpi)))
    kpis[:, Kpi.DL_BUFFER], kpis[:, Kpi.TX_BRATE] = queued, mbps
    return kpis


def test_a_live_stall_is_reported_once_and_again_after_service_resumes():
    watch, ues = StallWatch(), np.array([1, 2, 3])
    rates = [0] * 8 + [1] + [0] * 8
    found = [watch.update(ues, rows([6e6, 6e6, 0], [mbps, 9, 0]), 1.0) for mbps in rates]
    assert {i: stalls for i, stalls in enumerate(found) if stalls} == {
        4: [Stall(1, 6e6, 5.0)],
        13: [Stall(1, 6e6, 5.0)],
    }


def test_a_log_gives_the_longest_stall():
    (remark,) = remarks(7, rows([6.1e6] * 90, [0] * 6 + [9] * 24 + [0] * 60), 1.0)
    assert "UE 7 has 6.1 MB queued and no downlink throughput for 60 s" in remark
    assert not remarks(7, rows([6.1e6] * 8, [0] * 4 + [9] * 4), 1.0)
