import json
import runpy
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from ran.e2.peers import MemoryNetwork
from ran.scope.rig import free_address, until

import sliceloop as sl
from sliceloop.experiment.scenario.build import build_plant
from sliceloop.files.output import to_json
from sliceloop.loop.controller import SliceController
from sliceloop.prb.agent import Network
from sliceloop.prb.load import load_policy
from sliceloop.ran.e2.endpoint import E2Endpoint
from sliceloop.ran.e2.station import E2Station
from sliceloop.ran.ocudu.station import OcuduStation
from sliceloop.ran.scope.station import ConnectorStation

torch = pytest.importorskip("torch")
sb3 = pytest.importorskip("stable_baselines3")

NAMES = ("robots", "video", "web")
SCALE = np.array([0.1, 1e-5])


def lab(radio="nr30", **carrier):
    slices = {
        name: {"snssai": f"1:{n}", "downlink": {"mbps": n}} for n, name in enumerate(NAMES, 1)
    }
    ues = [{"slice": name, "traffic": {"play": "poisson", "mbps": 6}} for name in NAMES]
    cell = {"radio": radio, "period_ms": 250, "ues": ues, **carrier}
    return sl.Scenario(seconds=3, seed=4, slices=slices, cells=[cell], radio={"channel": "fading"})


def make(scenario=None, **options):
    return gymnasium.make("sliceloop/Slicing-v0", scenario=scenario or lab(), **options)


def network(env):
    torch.manual_seed(0)
    layer = torch.nn.Linear(*env.observation_space.shape, *env.action_space.shape)
    return torch.nn.Sequential(layer, torch.nn.Tanh())


def play(env, predict, seed=4):
    view, ended = env.reset(seed=seed)[0], False
    while not ended:
        view, _, _, ended, info = env.step(predict(view))
    return info


def rates(observation):
    return observation.kpis[:, [sl.Kpi.TX_BRATE, sl.Kpi.DL_BUFFER]] * SCALE


class Changes:
    def __init__(self, gain=1):
        self.gain, self.last = gain, 0

    def __call__(self, observation):
        last, self.last = self.last, rates(observation)
        return np.ravel(self.gain * (self.last - last))


def through_sockets(stack, scenario, path):
    """The xApp's plant and controller against the twin as a base station, a period at a time."""
    twin, address = build_plant(scenario.changed(policy="configured")).twin, free_address()
    ids = {name: [index + 70 * (stack == "ocudu")] for index, name in enumerate(NAMES)}
    cells = [("cell", twin.cell)]
    with ExitStack() as held:
        if stack == "e2":  # the kernel may lack SCTP, so its messages cross queues
            net, slicing = MemoryNetwork(), sl.E2(ue_slices=ids).network()
            endpoint = held.enter_context(E2Endpoint(net, twin.cell, slicing, control=True))
            station = held.enter_context(E2Station(twin, net.dial))
            plant = next(endpoint.plants())
        elif stack == "ocudu":
            station = held.enter_context(OcuduStation(twin, address))
            (plant,) = sl.Ocudu(f"ws://{address}", ue_slices=ids).connect(cells, True)
        else:
            station = held.enter_context(ConnectorStation(twin, address))
            (plant,) = sl.Scope(listen=address, dialect="paper", gap_ms=0).connect(cells, True)
        held.enter_context(plant)
        until(lambda: plant.wait(0.01) or station.connected)
        for _ in range(10 * (stack == "e2")):  # it subscribes to each slice in turn
            plant.wait(0.01)
        controller = SliceController.named(path, "none", plant.capabilities)
        for period in iter(twin.observe, None):
            station.publish(period)
            observation, sent = plant.observe(), plant.counts["controls sent"]
            plant.apply(controller.decide(observation, observation.time))
            if stack != "scope":
                plant.settle()
            elif plant.counts["controls sent"] > sent:
                until(lambda: station.reads)
            station.obey()


@pytest.mark.parametrize("stack", ["scope", "ocudu", "e2"])
def test_inputs_and_decisions_are_equal_everywhere(stack, tmp_path, monkeypatch):
    scenario = lab("lte" if stack == "scope" else "nr30")
    env = make(scenario, stack=stack)
    path, calls, predict = (
        sl.save_agent(network(env), env, tmp_path / "a.npz"),
        [],
        Network.__call__,
    )

    def noting(self, view):
        calls.append((view.tolist(), (action := predict(self, view)).tolist()))
        return action

    monkeypatch.setattr(Network, "__call__", noting)
    play(env, load_policy(path).predict)
    trained, calls = calls, []
    assert len({str(action) for _, action in trained}) == 11

    assert str(path) in sl.compare(scenario, [path], 1, executor=sl.Executor(1)).summary["policies"]
    compared, calls = calls[-12:-1], []
    through_sockets(stack, scenario, path)
    assert trained == compared == calls[:-1]


@pytest.mark.parametrize("kind", ["ppo", "sac", "dqn", "normalised"])
def test_a_saved_agent_acts_as_stable_baselines_does(kind, tmp_path):
    paper = sl.Scenario(seconds=3, seed=4, cells=[{"users": (1, 2, 2)}])
    env = make(paper, action="paper") if kind == "dqn" else make()
    trained, scale = env, np.asarray
    if kind == "normalised":
        trained = sb3.common.vec_env.VecNormalize(sb3.common.vec_env.DummyVecEnv([make]))
        trained.obs_rms.mean += 0.3
        scale = trained.normalize_obs
    small = {"buffer_size": 10} if kind in ("sac", "dqn") else {}
    model = {"sac": sb3.SAC, "dqn": sb3.DQN}.get(kind, sb3.PPO)("MlpPolicy", trained, **small)
    agent = load_policy(sl.save_agent(model, env, tmp_path / "agent.npz"))

    def both(view):
        expected = model.predict(scale(view), deterministic=True)[0]
        assert agent.predict(view) == pytest.approx(expected, abs=1e-5)
        return expected

    play(env, both)
    assert [file.name for file in tmp_path.iterdir()] == ["agent.npz"]


def test_own_functions_run_in_another_process_with_no_pytorch(tmp_path):
    def cap_web(observation, action):
        return {NAMES[2]: (0, 0.5 + float(action[0]) / 2)}

    env = make(observe=Changes(gain=3), action=cap_web, action_space=gymnasium.spaces.Box(-1, 1))
    path = sl.save_agent(network(env), env, tmp_path / "agent.npz")
    expected = play(env, load_policy(path).predict)["slices"]["web"]["downlink_mbps"]
    code = (
        f"import sys, sliceloop as sl; run = sl.run(sl.Scenario(**{lab().record_of()}), '{path}');"
        "print(run.summary['slices']['web']['downlink_mbps'], 'torch' in sys.modules, *run.inputs)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert printed == [str(expected), "False", str(path), f"{path}.py"]

    with pytest.raises(sl.UserError, match=r"already exists.*force=True"):
        sl.save_agent(network(env), env, path)
    for swapped in ((path, network(env), env), (network(env), path, env), (env, network(env), "a")):
        with pytest.raises(sl.UserError, match="environment"):
            sl.save_agent(*swapped)
    (tmp_path / "agent.npz.py").write_text("raise SystemExit")
    with pytest.raises(sl.UserError, match="not the file that was saved"):
        load_policy(path)


@pytest.mark.parametrize("view", [Changes, partial(lambda k, o: k * rates(o).ravel(), 2)])
def test_a_class_or_a_partial_is_saved_as_a_view(view, tmp_path):
    env = make(observe=view)
    path = sl.save_agent(network(env), env, tmp_path / "agent.npz")
    trained = play(env, load_policy(path).predict)["slices"]["web"]["downlink_mbps"]
    assert sl.run(lab(), path).summary["slices"]["web"]["downlink_mbps"] == trained


def test_lambdas_closures_and_partials_are_written_out(tmp_path):
    from sliceloop.system.source import source_of

    gain, table = 3, {"a": (1.5, np.inf), "kpi": sl.Kpi.DL_CQI}
    pair = lambda x: x + gain, lambda x: [x * table["a"][0] for _ in range(2)]
    named = {"first": pair[0], "second": partial(pair[1], 2), "table": table, "kind": Changes}
    (file := tmp_path / "own.py").write_text(source_of(named))
    found = runpy.run_path(file)
    assert (found["first"](1), found["second"](), found["table"]) == (4, [3, 3], table)
    assert found["kind"](2).gain == 2
    with pytest.raises(sl.UserError, match="tmp_path holds a PosixPath"):
        source_of({"view": lambda: tmp_path})


def test_a_plant_that_differs_is_refused(tmp_path):
    env = make(observe="kpi")
    path = sl.save_agent(network(env), env, tmp_path / "agent.npz")
    paper = sl.Scenario(seconds=1, cells=[{"users": (1, 1, 1)}])
    for scenario, cause in (
        (lab(period_ms=1000), "period_ms 250, and this cell has 1000"),
        (paper, "slices robots, video, web, and this cell has mmtc"),
        (lab().on(sl.Ocudu("ws://127.0.0.1:1")), "sum_requested_prbs, which ocudu does not"),
    ):
        with pytest.raises(sl.UserError, match=cause):
            sl.compare(scenario, [path], 1)

    agent, period = load_policy(path), build_plant(lab()).twin.observe()
    blind = replace(period, kpis=np.where(np.arange(31) == sl.Kpi.DL_CQI, np.nan, period.kpis))
    assert [agent.decide(blind, 0) for _ in range(4)] == [None] * 4
    with pytest.raises(sl.UserError, match="reads dl_cqi, which this cell"):
        agent.decide(blind, 0)


def test_what_would_act_otherwise_once_saved_is_refused(tmp_path):
    env, noisy = make(), make(observe=lambda o: np.random.rand(3))
    for model, given, cause in (
        (network(env), gymnasium.wrappers.NormalizeObservation(env), "NormalizeObservation"),
        (network(noisy), noisy, "random numbers"),
        (network(noisy), env, "trained on"),
        (len, env, "as_policy"),
    ):
        with pytest.raises(sl.UserError, match=cause):
            sl.save_agent(model, given, tmp_path / "agent.npz")
    assert not list(tmp_path.iterdir())


def test_any_function_serves_as_a_policy():
    def predict(view):
        return np.tanh(view)

    env = make(observe=Changes, action="shares")
    found = sl.run(lab(), sl.as_policy(predict, env)).summary["slices"]
    assert found == json.loads(to_json(play(env, predict)["slices"]))
