import sys
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sliceloop import UserError
from sliceloop.system.plugins import anchored, describe, files_of, resolve, split_settings

MODULE = """
class Scaled:
    def __init__(self, gain=1):
        self.gain = gain
    def decide(self, observation, now):
        return self.gain * observation

def scaled(observation, now, gain=1):
    return gain * observation

made = Scaled({gain})
"""


def load(spec):
    return resolve(spec, "decide", lambda name, settings: (name, settings))


def write(folder, gain=3):
    folder.mkdir(exist_ok=True)
    (folder / "own_gain.py").write_text(MODULE.format(gain=gain))
    return folder


@pytest.mark.parametrize("name", ["Scaled,gain=3", "scaled, gain = 3", "made"])
def test_classes_functions_and_objects_load_by_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(write(tmp_path))
    monkeypatch.delitem(sys.modules, "own_gain", raising=False)
    path = list(sys.path)
    assert load(f"own_gain:{name}").decide(2, 0) == 6
    assert files_of(f"own_gain:{name}") == [tmp_path / "own_gain.py"]
    assert sys.path == path


def test_modules_of_one_name_in_two_folders_stay_apart(tmp_path):
    names = [anchored("own_gain:made", write(tmp_path / str(gain), gain)) for gain in (2, 5)]
    assert [load(name).decide(1, 0) for name in names] == [2, 5]


def test_each_use_of_an_object_gets_its_own_copy():
    class Counter:
        def __init__(self):
            self.seen = []

        def decide(self, observation, now):
            self.seen.append(now)
            return len(self.seen)

    counter = Counter()
    assert [load(counter).decide(0, 0) for _ in range(2)] == [1, 1]
    assert [load(counter.decide).decide(0, 0) for _ in range(2)] == [1, 1]
    assert describe(counter) == "<Counter>"
    assert describe(partial(Counter.decide, gain=2)) == "<decide,gain=2>"


@given(
    st.dictionaries(
        st.from_regex(r"[a-z_]\w{0,5}", fullmatch=True),
        st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.booleans(),
    )
)
def test_settings_read_back_as_written(settings):
    spec = "".join(["mine:P", *(f",{key}={value}" for key, value in settings.items())])
    assert split_settings(spec) == ("mine:P", settings)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("own_gain.py:Scaled,gian=2", "gian"),
        ("own_gain.py:Scald", "no class or function Scald"),
        ("own_gain.py:made,gain=2", "takes no settings"),
        ("no_such_module:P", "PYTHONPATH"),
        (lambda observation: 0, "take \\(observation, now\\)"),
        (7, "needs to be a function"),
        ("<Scaled>", "was a Python object"),
    ],
)
def test_a_mistake_is_named(tmp_path, monkeypatch, spec, cause):
    monkeypatch.chdir(write(tmp_path))
    with pytest.raises(UserError, match=cause):
        load(spec)


class Agent:
    def __init__(self, model):
        self.model = model

    def decide(self, observation, now):
        return self.model.predict(observation, deterministic=True)[0].item()


def test_an_object_that_holds_a_trained_model_is_copied():
    baselines = pytest.importorskip("stable_baselines3", reason="needs the train extra")
    model = baselines.PPO("MlpPolicy", "Pendulum-v1", n_steps=8, batch_size=8, device="cpu")
    agent = Agent(model.learn(8))
    copied = load(agent)
    assert copied.model.policy is not model.policy
    assert copied.decide([1, 0, 0], 0) == agent.decide([1, 0, 0], 0)
