import runpy
from pathlib import Path

import pytest

import sliceloop as sl

EXAMPLES = Path(__file__).parent.parent / "examples"


def test_the_stable_baselines_agent_is_saved_and_splits_the_cell(tmp_path):
    pytest.importorskip("stable_baselines3")
    example = runpy.run_path(EXAMPLES / "sb3_prb.py")
    run = sl.run(example["SCENARIO"], example["train"](64, tmp_path / "ppo.npz"), seconds=2)
    assert set(run.periods["asked"].list.sum()) == {17}
