from types import SimpleNamespace

import numpy as np
from rich.console import Console

from sliceloop import Cell, Command, Kpi, Observation
from sliceloop.cli.live_view import draw
from sliceloop.core.slices import EMBB, UNKNOWN
from sliceloop.loop.live.base import Promises


def test_a_ue_of_unknown_class_is_not_called_idle():
    observation = Observation(
        1, Cell(), np.array([7, 8]), np.zeros((2, len(Kpi))), np.array([0, 2]), (3, 5, 9)
    )
    command = Command(classes=np.array([UNKNOWN, EMBB]), confidence=np.array([0.4, 0.9]))
    guard = SimpleNamespace(trouble=None)
    cell = SimpleNamespace(name="gnb", guard=guard, latest=(observation, command), slas={})
    config = SimpleNamespace(control=False)
    with (console := Console(width=160)).capture() as screen:
        console.print(
            draw(
                SimpleNamespace(
                    loops=[cell], cells=[cell], planes=[], config=config, promises=Promises()
                )
            )
        )
    assert "gnb: 1 unknown, 1 embb" in screen.get()
    assert "unknown 40%" in screen.get()
    assert "ctrl" not in screen.get()
