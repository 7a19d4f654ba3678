"""The radio controller: a classifier places the UEs, and a policy splits the PRBs."""

from dataclasses import dataclass, replace

import numpy as np

from sliceloop.classify.base import Classifier, TrueClasses, checked_verdict
from sliceloop.classify.load import load_classifier
from sliceloop.core.radio import Capabilities, Command, Observation
from sliceloop.core.slices import UNKNOWN
from sliceloop.prb.base import Policy, command_of
from sliceloop.prb.load import load_policy
from sliceloop.system.plugins import Spec


@dataclass
class SliceController:
    """Joins a classifier and a policy, and checks what they answer.

    A UE whose class is unknown, or belongs in no slice, stays where it is.

    Attributes:
        policy: None leaves the PRBs alone.
        moves: Whether to ask for UEs to be moved. If not, their classes are advice.
        subscribed: The ids of UEs that are never moved.
    """

    classifier: Classifier
    policy: Policy | None
    moves: bool = True
    subscribed: frozenset[int] = frozenset()

    @classmethod
    def named(
        cls,
        policy: Spec,
        classifier: Spec,
        plant: Capabilities,
        period_ms: int = 250,
        seed: int = 0,
    ) -> "SliceController":
        """A fresh controller. The policy ``none`` only classifies: it moves no UE and no PRB."""
        return cls(
            load_classifier(classifier, plant.kpis, period_ms),
            None if policy == "none" else load_policy(policy, seed),
            plant.moves and policy != "none",
        )

    def decide(self, observation: Observation, now: float) -> Command:
        classes, confidence = checked_verdict(self.classifier, observation, now)
        placed = observation.slices.tolist()
        if isinstance(self.classifier, TrueClasses) and observation.homes is not None:
            wanted = observation.homes.tolist()
        else:
            slice_of = (*observation.cell.slice_of_class, UNKNOWN)
            wanted = [slice_of[label] for label in classes.tolist()]
        if self.policy is None:
            command = Command()
        elif UNKNOWN in placed:
            guessed = np.where(observation.slices == UNKNOWN, wanted, observation.slices)
            obs = replace(observation, slices=guessed.astype(np.int64))
            command = command_of(self.policy.decide(obs, now), observation)
        else:
            command = command_of(self.policy.decide(observation, now), observation)
        command.classes, command.confidence = classes, confidence
        if self.moves and wanted != placed:
            rows = zip(observation.ues.tolist(), placed, wanted, strict=True)
            command.moves = {
                ue: goal
                for ue, current, goal in rows
                if goal not in (current, UNKNOWN) and ue not in self.subscribed
            }
        return command
