import numpy as np
import pytest

from sliceloop.core.errors import UserError
from sliceloop.files import models as store
from sliceloop.files.models import StoredModel

MODEL = StoredModel("prb/test", {"steps": 3}, {"weights": np.eye(2)})


def test_a_model_round_trips(tmp_path):
    MODEL.save(tmp_path / "model")
    loaded = StoredModel.load(tmp_path / "model", "prb")
    assert (loaded.kind, loaded.meta) == (MODEL.kind, MODEL.meta)
    assert np.array_equal(loaded.arrays["weights"], np.eye(2))


def test_the_wrong_family_a_newer_format_and_a_cut_file_are_named(tmp_path, monkeypatch):
    path = tmp_path / "model.npz"
    MODEL.save(path)
    with pytest.raises(UserError, match="give a cpu model"):
        StoredModel.load(path, "cpu")
    monkeypatch.setattr(store, "FORMAT_VERSION", 0)
    with pytest.raises(UserError, match="too new"):
        StoredModel.load(path, "prb")
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(UserError, match="not a whole"):
        StoredModel.load(path, "prb")
