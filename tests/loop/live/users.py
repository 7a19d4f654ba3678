"""Controllers of the kind that users write, good and bad. Files carry news between processes."""

import os
import time
from pathlib import Path

import numpy as np

STARVED = (15, 1, 1)


class Scripted:
    """Answers well until the file ``flag`` exists, and then does what ``fault`` names."""

    def __init__(self, flag, fault, answer=STARVED):
        self.flag, self.fault, self.answer = Path(flag), fault, answer
        self.flag.with_name("pid").write_text(str(os.getpid()))
        if self.flag.exists() and fault == "init_raises":
            raise OSError("no model server")
        while self.flag.exists() and fault == "init_waits":
            time.sleep(0.01)

    def decide(self, observation, now):
        print("deciding")
        if not self.flag.exists():
            return self.answer
        if self.fault == "holds_the_gil":
            sum(range(10**14))
        while self.fault == "waits" and self.flag.exists():
            time.sleep(0.01)
        if self.fault == "raises":
            return 1 / 0
        if self.fault == "exits":
            raise SystemExit(3)
        if self.fault == "dies":
            os._exit(7)
        if self.fault == "edits":
            observation.kpis[:] = 1000
        nonsense = {"text": "plenty", "negative": -5, "nan": float("nan"), "greedy": (17, 17, 0)}
        return nonsense.get(self.fault, self.answer)


class Counting:
    periods = 0

    def decide(self, observation, now):
        self.periods += 1
        return (self.periods, 1, 16 - self.periods)


def one_confidence(observation, now):
    return np.zeros(len(observation.ues), int), 0.9


def float_classes(observation, now):
    return np.ones(len(observation.ues)), np.ones(len(observation.ues))
