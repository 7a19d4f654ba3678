"""The PRB experiments of TRACTOR+ (sections 6.3 and 7), and the figures that it prints."""

from pathlib import Path
from typing import Any

from sliceloop.core.slices import UserTuple
from sliceloop.experiment.executor import Executor
from sliceloop.experiment.prb.compare import Comparison, compare
from sliceloop.experiment.prb.improve import Rounds, improve
from sliceloop.experiment.prb.trials import TwinTestbed
from sliceloop.system.signals import Progress

#: Figure 8's scores: the random policy, the expert, and the policy of epoch 4.
FIGURE_8 = (0.588, 0.609, 0.631)

#: Table IV: the mean, CV and trials over all policies.
TABLE_IV: dict[UserTuple, tuple[float, float, int]] = {
    (0, 1, 0): (0.9972, 0.0060, 9),
    (0, 1, 1): (0.7830, 0.0534, 11),
    (0, 2, 2): (0.7125, 0.1284, 79),
    (0, 1, 2): (0.6731, 0.1049, 92),
    (1, 2, 1): (0.6583, 0.0975, 92),
    (1, 3, 2): (0.6538, 0.1460, 91),
    (1, 3, 4): (0.5892, 0.1556, 81),
    (1, 2, 3): (0.5880, 0.1370, 175),
    (2, 3, 3): (0.5679, 0.1399, 82),
    (1, 1, 2): (0.5626, 0.1048, 111),
    (1, 2, 5): (0.5508, 0.1267, 77),
    (1, 1, 4): (0.5253, 0.1169, 119),
    (3, 2, 3): (0.5146, 0.1174, 75),
    (3, 2, 1): (0.4947, 0.1941, 56),
    (2, 3, 2): (0.4903, 0.3782, 42),
    (3, 0, 0): (0.1835, 0.7538, 6),
}

#: Table V: the mean and CV of the expert, and of epoch 4.
TABLE_V: dict[UserTuple, tuple[tuple[float, float], tuple[float, float]]] = {
    (0, 1, 2): ((0.6906, 0.1217), (0.6844, 0.0142)),
    (0, 2, 2): ((0.7348, 0.1362), (0.7626, 0.0459)),
    (1, 1, 4): ((0.5421, 0.0871), (0.5684, 0.0303)),
    (1, 2, 3): ((0.6153, 0.0792), (0.6466, 0.0353)),
    (1, 3, 2): ((0.7072, 0.0292), (0.6986, 0.0548)),
    (2, 3, 3): ((0.5861, 0.0964), (0.6157, 0.0575)),
    (3, 2, 1): ((0.5213, 0.0567), (0.5593, 0.0473)),
    (3, 2, 2): ((0.4941, 0.0401), (0.5295, 0.0478)),
}

_QUICK = Rounds(trials=6, exploring=30), 5
_FULL = Rounds(), 30


def reproduce_prb(
    traces: Path | None,
    out: Path,
    quick: bool = True,
    executor: Executor | None = None,
    progress: Progress | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Run four rounds in ``out``, or resume them, and compare the last policy on fresh trials.

    Quick takes 939 trials in all, and full 5,544.
    """
    plan, trials = _QUICK if quick else _FULL
    testbed = TwinTestbed.model_validate({"traces": traces})
    rounds = improve(plan.changed(seed=seed), testbed, out, executor, progress)
    comparison = Comparison(
        policies=("random", "expert", str(rounds["policy"])),
        tuples=(*TABLE_IV, *TABLE_V),
        trials=trials,
        seed=seed,
        testbed=testbed,
    )
    return {"rounds": rounds, "comparison": compare(comparison, executor, progress).summary}
