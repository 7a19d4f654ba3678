import numpy as np

from sliceloop.core.cell import Cell
from sliceloop.core.radio import Command, Observation, Service
from sliceloop.core.slices import Share, Slice
from sliceloop.loop.recorder import Recorder
from sliceloop.loop.recording import CellRecording

CELL = Cell(slices=(Slice(name="robots"), Slice(name="internet")), sharing=True)


def observation(time, ues=(7,), **known):
    ids, slices = np.array(ues, int), np.ones(len(ues), int)
    return Observation(time, CELL, ids, np.ones((len(ues), 31)), slices, None, **known)


def test_shares_homes_and_partly_known_service_read_back(tmp_path):
    service = np.full((1, len(Service)), np.nan)
    service[0, [Service.OFFERED, Service.DROPPED]] = 10, 2
    shares = (Share(0.25, 1), Share(0, 0.5))
    with Recorder(tmp_path) as record:
        record(observation(1), Command(shares=shares))
        record(observation(2, ues=()), Command())
        record(observation(3, service=service, shares=shares, homes=np.array([0])), Command())
    recording = CellRecording(tmp_path)
    assert Cell(**recording.cell) == CELL
    assert recording.periods["asked_shares"].to_list() == [[[0.25, 1], [0, 0.5]], None, None]
    assert recording.periods["shares"].to_list() == [None, None, [[0.25, 1], [0, 0.5]]]
    assert recording.ues.select("time", "slice", "home", "offered", "dropped", "late").rows() == [
        (1, "internet", None, None, None, None),
        (3, "internet", "robots", 10, 2, None),
    ]
