"""Controllers of the kind that users write, good and bad."""

import numpy as np

from sliceloop.classify.base import Verdict


class AllUrllc:
    def classify(self, observation, now):
        return Verdict(np.ones(len(observation.ues), int), np.ones(len(observation.ues)))


class Counting:
    """Gives mMTC one more RBG for each period that it has seen."""

    periods = 0

    def decide(self, observation, now):
        self.periods += 1
        return (self.periods, 1, 16 - self.periods)
