import gymnasium
import numpy as np
import pytest
from envs.test_slicing import make, streams

import sliceloop as sl

minari = pytest.importorskip("minari")


@pytest.fixture(autouse=True)
def _datasets(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))


def swapping(observation, now):
    return (7, 1, 8, 1) if int(now) % 2 else (5, 4, 4, 4)


@pytest.mark.parametrize("radio", ["nr30", "lte"])
def test_a_runs_actions_give_its_views_again_in_the_environment(radio):
    scenario = streams(5, radio=radio, prbs=50).changed(radio={"command_delay_ms": 6})
    action, policy = ("split", swapping) if radio == "lte" else ("shares", "default")
    env, run = make(scenario, action=action), sl.run(scenario, policy)
    sl.export_dataset(run, env, "lab/streams-v0")
    (episode,) = dataset = minari.load_dataset("lab/streams-v0")
    env = dataset.recover_environment()
    assert len(np.unique(episode.actions, axis=0)) > 1
    assert episode.truncations.tolist() == [False] * 18 + [True]
    first, steps = env.reset(seed=0)[0], [env.step(action) for action in episode.actions]
    views = np.array([first, *(step[0] for step in steps)])
    assert episode.observations == pytest.approx(views, abs=1e-5)
    assert np.corrcoef(episode.rewards, [step[1] for step in steps])[0, 1] > 0.7


def test_a_runs_logs_alone_give_the_same_as_the_run(tmp_path):
    scenario = sl.Scenario(seconds=5, cells=[{"users": (1, 2, 2)}], user_plane={"plant": "none"})
    run = sl.run(scenario, classifier="none")
    env = gymnasium.make("sliceloop/Prb-v0", observation="kpi", action="split")
    recorded, logged = sl.export_dataset([run, sl.read_log(run.path)], env, "paper-v0")
    for key in ("observations", "actions", "rewards"):
        assert getattr(recorded, key) == pytest.approx(getattr(logged, key))


def test_records_that_do_not_fit_are_refused_and_leave_nothing(tmp_path):
    env, run = make(streams(1), action="shares"), sl.run(streams(1))
    sl.export_dataset(run, env, "kept-v0")
    for source, name, cause in (
        (run, "kept-v0", "already exists"),
        (run, "../out-v0", "cannot name"),
        (sl.run(streams(1), "none"), "new-v0", "with slicing"),
        (sl.run(streams(2, period_ms=500)), "new-v0", "period_ms 250, and .* has 500"),
    ):
        with pytest.raises(sl.UserError, match=cause):
            sl.export_dataset(source, env, name)
    assert list(minari.list_local_datasets()) == ["kept-v0"]
