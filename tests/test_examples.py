import os
import sys
from pathlib import Path

import pytest
from ran.scope.rig import free_address

import sliceloop as sl

NOTEBOOK = Path(__file__).parent.parent / "examples" / "my_agent.ipynb"


def test_the_notebook_trains_compares_and_controls_a_gnb(tmp_path, monkeypatch):
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("STEPS", "64")
    monkeypatch.setenv("GNB_ADDRESS", free_address())
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    nbclient.execute(nbformat.read(NOTEBOOK, 4), cwd=tmp_path, timeout=600)

    assert (tmp_path / "agent.pdf").read_bytes().startswith(b"%PDF")
    assert sl.Run(tmp_path / "comparison").summary["members"] == {"ppo": 3}
    live = sl.Run(tmp_path / "live")
    assert "acknowledged" in live.periods["status"]
    assert live.periods["shares"].n_unique() > 1
    assert str(tmp_path / "ppo-0.npz.py") in live.inputs
