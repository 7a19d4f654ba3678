"""Closed-loop 5G slice control, on a calibrated twin or a real base station.

Describe a cell in a ``Scenario``, then ``run`` it, or ``compare`` policies on it:

>>> import sliceloop as sl
>>> scenario = sl.Scenario(seconds=10, cells=[{"users": (1, 2, 3)}])
>>> def even(observation, now):
...     return observation.cell.apportion([1, 1, 1])
>>> sl.run(scenario, even).summary["periods"]
40
>>> sl.compare(scenario, {"even": even, "expert": "expert"}, trials=3).trials.height
6
"""

import gymnasium
import lazy_loader

__version__ = "0.2.0"

# The names are listed in __init__.pyi, and each is imported when it is first used.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

gymnasium.register("sliceloop/Slicing-v0", entry_point="sliceloop.envs.slicing:SlicingEnv")
gymnasium.register("sliceloop/Prb-v0", entry_point="sliceloop.envs.prb:PrbEnv")
gymnasium.register("sliceloop/Cpu-v0", entry_point="sliceloop.envs.cpu:CpuEnv")
