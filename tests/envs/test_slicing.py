import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import sliceloop as sl


def nr(slices, **traffic):
    ues = [{"slice": name, "traffic": {"play": "tcp", **traffic}} for name in slices]
    return sl.Scenario(seconds=3, slices=slices, cells=[{"radio": "nr30", "ues": ues}])


def make(scenario, **options):
    return gymnasium.make("sliceloop/Slicing-v0", scenario=scenario, **options)


def streams(seconds=3, **carrier):
    """A rate on each link and a deadline, on a cell that cannot keep them all."""
    slices = {
        "video": {"downlink": {"mbps": 6}},
        "cam": {"uplink": {"mbps": 2}},
        "calls": {"downlink": {"delay_ms": 6}},
        "web": {},
    }
    sent = {"video": (7, "downlink"), "cam": (3, "uplink"), "calls": (2, "downlink")}
    ues = [
        {"slice": name, "traffic": {"play": "poisson", "mbps": mbps, "direction": link}}
        for name, (mbps, link) in (sent | {"web": (20, "downlink")}).items()
    ]
    cell = {"radio": "nr30", "prbs": 51, "ues": ues, **carrier}
    return sl.Scenario(seconds=seconds, slices=slices, cells=[cell], radio={"channel": "fading"})


def infos(env, seed=0):
    found, ended = [env.reset(seed=seed)[1]], False
    while not ended:
        _, reward, _, ended, info = env.step(np.zeros(env.action_space.shape))
        found.append(info | {"reward": reward})
    return found


def means(found):
    return {
        key: np.mean([info["service"][key] for info in found], 0) for key in found[0]["service"]
    }


def episode(scenario, action, **options):
    env = make(scenario, **options)
    first, _ = env.reset(seed=scenario.seed)
    done = False
    while not done:
        last, _, _, done, info = env.step(np.array(action, np.float32))
    return first, last, info


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "options", [{}, {"stack": "e2", "vary": {"load": (0.5, 2), "cqi": (-2, 2)}}]
)
def test_it_passes_the_checkers(options):
    check_env(env := make(streams(), **options).unwrapped, skip_render_check=True)
    pytest.importorskip("stable_baselines3.common.env_checker").check_env(env)


def test_with_sharing_an_action_is_shares_and_zero_leaves_the_cell_free():
    scenario = nr({"a": {}, "b": {"max_share": 0.8}})
    free = episode(scenario, [0, 0, -1, 1])[2]
    assert free["slices"] == sl.run(scenario, "configured").summary["slices"]
    assert episode(scenario, [1, -1, 1, 1])[1].reshape(2, -1)[:, 1:3].ravel() == pytest.approx(
        [0.5, 0.5, 0.5, 0.8]
    )


def test_with_a_guarantee_an_action_is_on_the_scale_of_its_need():
    env = make(streams().changed(radio={"channel": "cqi5"}))
    need = env.reset(seed=0)[0][9]
    shares = env.step([1, -0.4, 0, -0.75])[0].reshape(4, -1)[:, 1:3]
    assert need > 1 / 4
    assert shares.ravel() == pytest.approx([1.3 * need, 1, 0, 1, 0, 1, 0, 0.5], abs=0.01)
    env = make(streams().changed(radio={"channel": "cqi15"}))
    env.reset(seed=0)
    assert env.step([1, 0, 0, 0])[0][1] == 0, "so small a minimum would only cap the slice"


def test_the_first_view_shows_the_configured_minimums():
    first, _, _ = episode(nr({"a": {}, "b": {"min_share": 0.25}}), [0] * 4, observe="kpi")
    assert first[1::7].tolist() == [0, 0.25]


def test_more_slices_than_rbgs_take_shares_and_refuse_splits_at_once():
    scenario = nr({f"s{i}": {} for i in range(16)})
    assert episode(scenario, [0.05] * 32)[2]["periods"] == 12
    with pytest.raises(sl.UserError, match="use shares"):
        make(scenario, action="split")


def test_the_service_of_the_steps_adds_up_to_the_summary():
    found = infos(make(streams(20, period_ms=1000)), seed=3)
    service = means(found)
    for index, figures in enumerate(found[-1]["slices"].values()):
        for key in ("downlink_mbps", "uplink_mbps"):
            assert service[key][index] == pytest.approx(figures[key])
        if "violation_share" in figures:  # a step is a second here
            assert service["violated"][index] == figures["violation_share"]
    assert 0 < found[-1]["violation_share"] < 1
    assert np.mean([info["cost"] for info in found]) == pytest.approx(found[-1]["violation_share"])


@pytest.mark.parametrize("starved", [0, 1, 2])
def test_starving_any_sla_lowers_the_default_reward(starved):
    env, action = make(streams(prbs=106), action="shares"), np.zeros(8)
    free = sum(info["reward"] for info in infos(env)[1:])
    action[2 * starved + 1] = -1
    env.reset(seed=0)
    steps = [env.step(action) for _ in range(11)]
    assert steps[-1][4]["service"]["violated"][starved] == 1
    assert sum(step[1] for step in steps) < free - 1


def test_a_reward_may_take_the_info():
    found = infos(make(streams(), reward=lambda observation, info: -info["cost"]))
    assert [info["reward"] for info in found[1:]] == [-info["cost"] for info in found[1:]]


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"stack": "ocudu", "observe": "kpi"}, "sum_granted_prbs, sum_requested_prbs, which ocudu"),
        ({"stack": "e2", "observe": "sla"}, "dl_buffer, dl_cqi, ul_buffer, which e2"),
        ({"stack": "e2", "observe": lambda o: o.kpis[:, sl.Kpi.DL_BUFFER] > 1e6}, "dl_buffer"),
        ({"stack": "ocudu", "observe": lambda o: o.homes}, "homes"),
        ({"observe": lambda o: o.kpis[:, sl.Kpi.PHR]}, "reads phr"),
        ({"observe": lambda o: [np.inf]}, "NaN or infinity"),
        ({"stack": "scope"}, "runs no nr30"),
        ({"cpu": True}, "user planes"),
        ({"vary": {"load": (2, 1)}}, "lower end first"),
    ],
)
def test_what_cannot_work_is_refused_at_the_start_by_name(options, named):
    with pytest.raises(sl.UserError, match=named):
        make(streams(), **options)


def test_a_testbeds_scenario_trains_on_its_stack_and_period():
    lab = streams(period_ms=1000).on(sl.E2())
    env = make(lab, observe=lambda o: np.append(o.kpis[:, sl.Kpi.TX_BRATE] * 1000, o.time))
    view = env.reset(seed=0)[0]
    assert (view[-1], view.round().tolist()) == (1, view.tolist())
    with pytest.raises(sl.UserError, match="dl_cqi"):
        make(lab, observe="sla")


def test_where_no_ue_can_be_moved_the_agent_sees_the_classifiers_guess():
    def nobody(observation, now):
        return np.zeros(len(observation.ues), int), np.ones(len(observation.ues))

    cell = {"radio": "nr30", "users": (0, 1, 2)}
    scenario = sl.Scenario(seconds=3, cells=[cell], user_plane={"plant": "none"})
    env = make(scenario.changed(classifier=nobody), stack="ocudu", observe=lambda o: o.slices)
    infos(env)
    episode = env.unwrapped.episode
    assert (episode.seen.slices.tolist(), episode.observation.slices.tolist()) == (
        [0] * 3,
        [1, 2, 2],
    )


def test_load_channel_and_capacity_vary_by_the_seed():
    def web(seed=0, **vary):
        service = means(infos(make(streams(), vary=vary), seed))
        return service["offered_mbps"][3], service["downlink_mbps"][3]

    offered, mbps = web()
    assert web(load=(2, 2))[0] == pytest.approx(2 * offered, rel=0.05)
    assert web(cqi=(-3, -3))[1] < 0.8 * mbps
    assert web(capacity=(0.5, 0.5))[1] < 0.8 * mbps
    assert web(load=(0.5, 2)) == web(load=(0.5, 2)) != web(1, load=(0.5, 2))


def test_episodes_are_drawn_from_lists_samplers_and_cells():
    def with_ues(*counts):
        cells = [{"name": f"c{n}", "users": (0, 0, n)} for n in counts]
        return sl.Scenario(seconds=1, cells=cells, controllers={"classifier": "none"})

    for source in (
        [with_ues(1), with_ues(2)],
        with_ues(1, 2),
        lambda r: with_ues(r.integers(1, 3)),
    ):
        env = make(source, observe=lambda o: len(o.ues))
        assert {env.reset(seed=seed)[0][0] for seed in range(12)} == {1, 2}
    with pytest.raises(sl.UserError, match="same slices"):
        make([with_ues(1), streams()])


def test_cpu_limits_join_the_action():
    scenario = sl.Scenario(seconds=5, cells=[{"users": (1, 1, 1)}])
    _, view, info = episode(scenario, [0, 0, 0, -0.5, 0, 1], cpu=True)
    assert [one["mean_millicores"] for one in info["slices"].values()] == [1000, 2000, 4000]
    assert view.shape == (3 * 12 + 3 * 2,)
    assert view[-6:].any()


@pytest.mark.parametrize(
    ("action", "options", "cause"),
    [
        ([np.nan, 0], {}, "action space"),
        ([0, 0], {"reward": lambda seen: seen.kpis}, "one number"),
        ([0, 0], {"reward": lambda seen: np.nan}, "no NaN"),
    ],
)
def test_a_wrong_action_or_reward_is_named(action, options, cause):
    with pytest.raises(sl.UserError, match=cause):
        episode(nr({"a": {}}), action, **options)


def test_without_a_classifier_a_ue_still_follows_its_traffic():
    phases = [{"play": "background"}, {"play": "download", "start_s": 1}]
    scenario = sl.Scenario(
        seconds=4,
        cells=[{"ues": [{"traffic": phases}]}],
        user_plane={"plant": "none"},
        controllers={"classifier": "none"},
    )
    first, last, _ = episode(scenario, [0, 0, 0], observe="kpi")
    assert (first[::7].tolist(), last[::7].tolist()) == ([1, 0, 0], [0, 0, 1])
