import gymnasium
import numpy as np
import pytest

import sliceloop as sl


def nr(slices, **traffic):
    ues = [{"slice": name, "traffic": {"play": "tcp", **traffic}} for name in slices]
    return sl.Scenario(seconds=3, slices=slices, cells=[{"radio": "nr30", "ues": ues}])


def episode(scenario, action, **options):
    env = gymnasium.make("sliceloop/Slicing-v0", scenario=scenario, **options)
    first, _ = env.reset(seed=scenario.seed)
    done = False
    while not done:
        last, _, _, done, info = env.step(np.array(action, np.float32))
    return first, last, info


def test_with_sharing_an_action_is_minimums_and_zero_is_none():
    scenario = nr({"a": {}, "b": {}})
    assert (
        episode(scenario, [0, -1])[2]["slices"] == sl.run(scenario, "configured").summary["slices"]
    )
    assert episode(scenario, [1, 1])[1][1::7].tolist() == [0.5, 0.5]


def test_the_first_view_shows_the_configured_minimums():
    first, _, _ = episode(nr({"a": {}, "b": {"min_share": 0.25}}), [0, 0])
    assert first[1::7].tolist() == [0, 0.25]


def test_more_slices_than_rbgs_take_shares_and_refuse_splits_at_once():
    scenario = nr({f"s{i}": {} for i in range(16)})
    assert episode(scenario, [0.05] * 16)[2]["periods"] == 12
    with pytest.raises(sl.UserError, match="use shares"):
        gymnasium.make("sliceloop/Slicing-v0", scenario=scenario, action="split")


def test_the_downlink_reward_is_refused_for_an_uplink_sla():
    with pytest.raises(sl.UserError, match="only the downlink"):
        episode(nr({"cam": {"uplink": {"mbps": 1}}}, direction="uplink"), [0])


@pytest.mark.parametrize(
    ("action", "options", "cause"),
    [([np.nan], {}, "action space"), ([0], {"reward": lambda seen: seen.kpis}, "one number")],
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
    first, last, _ = episode(scenario, [0, 0, 0])
    assert (first[::7].tolist(), last[::7].tolist()) == ([1, 0, 0], [0, 0, 1])
