"""Closed-loop 5G slice control, on a calibrated twin or a real base station."""

import gymnasium

__version__ = "0.1.0"

gymnasium.register("sliceloop/Prb-v0", entry_point="sliceloop.envs.prb:PrbEnv")
gymnasium.register("sliceloop/Cpu-v0", entry_point="sliceloop.envs.cpu:CpuEnv")
