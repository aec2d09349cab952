"""Plain pysc2, and plain protocol messages, against the simulator's server."""

import numpy as np
import pytest

from gameagents_sc2 import MINI_GAMES
from gameagents_sc2.compat import actions
from gameagents_sc2.server.session import Session
from gameagents_sc2.sim.abilities import ABILITIES, BAD_PLACE, BAD_TARGET, NOT_SUPPORTED, SUCCESS

# isort: split
from pysc2.agents import scripted_agent
from pysc2.env import sc2_env
from pysc2.lib import protocol
from s2clientprotocol import sc2api_pb2 as api

FEATURES = {"feature_screen": 84, "feature_minimap": 64}
RAW = {"use_raw_units": True, "action_space": "raw"}


def open_env(name, interface, **options):
    options.setdefault("players", [sc2_env.Agent(sc2_env.Race.terran)])
    interface = sc2_env.parse_agent_interface_format(**interface)
    return sc2_env.SC2Env(map_name=name, agent_interface_format=interface, random_seed=0, **options)


@pytest.mark.parametrize(
    ("agent", "name", "interface", "floor"),
    [
        ("MoveToBeacon", "MoveToBeacon", FEATURES, 4),
        (
            "CollectMineralShardsFeatureUnits",
            "CollectMineralShards",
            {**FEATURES, "use_feature_units": True},
            20,
        ),
        ("CollectMineralShardsRaw", "CollectMineralShards", RAW, 20),
        (
            "DefeatRoachesRaw",
            "DefeatRoaches",
            {**RAW, "raw_resolution": 128, "raw_crop_to_playable_area": True},
            20,
        ),
        (
            "CollectMineralShardsRaw",
            "CollectMineralShards",
            {**RAW, **FEATURES, "raw_crop_to_playable_area": True},
            20,
        ),
    ],
)
def test_pysc2s_own_agents_score(pysc2_launcher, agent, name, interface, floor):
    player = getattr(scripted_agent, agent)()
    with open_env(name, interface, game_steps_per_episode=480) as env:
        player.setup(env.observation_spec()[0], env.action_spec()[0])
        player.reset()
        (timestep,) = env.reset()
        while not timestep.last():
            (timestep,) = env.step([player.step(timestep)])
    assert player.reward + timestep.reward == timestep.observation.score_cumulative.score >= floor


def test_panels_groups_and_last_actions(pysc2_launcher):
    call = actions.FUNCTIONS
    with open_env("CollectMineralsAndGas", FEATURES) as env:
        env.reset()
        env.step([call.select_idle_worker("select_all")])
        seen = env.step([call.select_control_group("set", 4)])[0].observation
        assert seen.multi_select[:, :3].tolist() == [[45, 1, 45]] * 12
        assert seen.control_groups[4].tolist() == [45, 12] and seen.last_actions.tolist() == [4]
        seen = env.step([call.select_point("select", (33, 33))])[0].observation
        assert seen.single_select[:, :3].tolist() == [[18, 1, 1500]]
        seen = env.step([call.Train_SCV_quick("now")], step_mul=136)[0].observation
        assert seen.production_queue.tolist() == [[524, 50]] and seen.build_queue[0, 0] == 45
        assert env.static_data().units[45] == "SCV"


def test_fog_can_be_disabled_and_the_minimap_cropped(pysc2_launcher):
    interface = {**FEATURES, "use_raw_units": True, "crop_to_playable_area": True}
    with open_env("FindAndDefeatZerglings", interface, disable_fog=True) as env:
        seen = env.reset()[0].observation
    assert len(seen.raw_units) == 28 and not np.any(seen.feature_minimap.unit_type)
    assert np.all(seen.feature_minimap.visibility_map[:46] == 2)


@pytest.mark.parametrize(
    ("name", "interface", "options", "message"),
    [
        ("Simple64", FEATURES, {"players": [sc2_env.Agent(1), sc2_env.Bot(2, 1)]}, "the map 'Simple64'"),
        ("MoveToBeacon", {"rgb_screen": 64, "rgb_minimap": 64}, {}, "RGB pictures"),
        ("MoveToBeacon", FEATURES, {"realtime": True}, "real time"),
    ],
)
def test_what_is_not_simulated_says_so(pysc2_launcher, name, interface, options, message):
    with pytest.raises(protocol.ProtocolError, match=f"does not simulate {message}"):
        open_env(name, interface, **options)


class Client:
    def __init__(self, name, **options):
        self.session = Session(MINI_GAMES)
        creation = {"local_map": {"map_path": f"{name}.SC2Map"}, "player_setup": [{"type": 1}]}
        self.send(create_game=creation | options)
        self.send(join_game={"race": 1, "options": {"raw": True}})

    def send(self, **request):
        return self.session.answer(api.Request(**request))

    def units(self, type_id):
        listed = self.send(observation={}).observation.observation.raw_data.units
        return sorted((unit for unit in listed if unit.unit_type == type_id), key=lambda unit: unit.tag)

    def command(self, ability_id, units, **target):
        command = {"ability_id": ability_id, "unit_tags": [unit.tag for unit in units], **target}
        return self.send(action={"actions": [{"action_raw": {"unit_command": command}}]})


def test_raw_commands_run_an_economy_and_report_their_results():
    client = Client("CollectMineralsAndGas")
    workers, field, geyser = client.units(45), client.units(341)[0], client.units(342)[0]
    assert client.command(3666, workers, target_unit_tag=field.tag).action.result == [SUCCESS]
    assert client.units(45)[0].orders[0].target_unit_tag == field.tag
    client.send(step={"count": 600})
    results = [
        client.command(320, workers, target_unit_tag=geyser.tag),
        client.command(319, workers, target_world_space_pos={"x": 30, "y": 27}),
        client.command(3794, workers),
        client.command(3794, workers, target_world_space_pos={"x": float("nan"), "y": 1}),
        client.command(3794, [field], target_world_space_pos={"x": 30, "y": 22}),
        client.command(380, workers),
    ]
    expected = [SUCCESS, BAD_PLACE, BAD_TARGET, BAD_TARGET, NOT_SUPPORTED, NOT_SUPPORTED]
    assert [response.action.result[0] for response in results] == expected
    client.send(step={"count": 700})
    assert client.units(20)[0].assigned_harvesters == 1
    assert not any(unit.is_selected for unit in client.units(45))
    assert "does not simulate Lift" in client.command(3679, client.units(18)).error[0]


def test_a_raw_camera_move_and_a_quick_save():
    client = Client("FindAndDefeatZerglings")
    client.send(quick_save={})
    before = client.send(observation={})
    client.send(
        action={"actions": [{"action_raw": {"camera_move": {"center_world_space": {"x": 20, "y": 99}}}}]}
    )
    camera = client.send(observation={}).observation.observation.raw_data.player.camera
    assert (camera.x, camera.y) == (20, 44)
    client.send(quick_load={})
    assert client.send(observation={}) == before


def test_requests_out_of_turn_or_beyond_the_simulator_get_errors():
    assert "needs a game" in Session(MINI_GAMES).answer(api.Request(step={})).error[0]
    client = Client("MoveToBeacon")
    for name in ("query", "start_replay", "replay_info"):
        assert f"does not simulate {name} requests" in client.send(**{name: {}}).error[0]
    assert "the debug command draw" in client.send(debug={"debug": [{"draw": {}}]}).error[0]
    assert client.send(step={"count": 10**6}).status == api.ended
    assert client.send(step={}).error == ["Game has already ended"]
    assert client.send(restart_game={}).status == api.in_game


def test_ability_ids_agree_with_pysc2():
    for ability in ABILITIES:
        for function in actions.ABILITY_IDS[ability.id]:
            assert (function.general_id or function.ability_id) == ability.general_id
            assert function.function_type in actions.POINT_REQUIRED_FUNCS[ability.needs_point]
