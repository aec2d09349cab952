"""Helper actions."""

import numpy as np
import pytest

import gameagents_sc2
from gameagents.errors import InputError
from gameagents_sc2 import Scenario
from gameagents_sc2.compat import actions
from gameagents_sc2.envs import make_env, make_resolver, make_vector_env
from gameagents_sc2.helpers import HELPERS, IMMOBILE_TYPES
from gameagents_sc2.settings import Settings
from gameagents_sc2.units import BARRACKS, COMMAND_CENTER, MARINE, ROACH, SCV
from sc2.playing import assert_same, at, batch_of, random_action
from sc2.test_game_backend import at_random, play_both

# isort: split
from pysc2.env import run_loop, sc2_env
from pysc2.lib import units as pysc2_units
from s2clientprotocol import sc2api_pb2 as api

FUNCTIONS = ["no_op", *HELPERS]
SELECTED = 6
TOWN = Scenario(
    "Town",
    setup=(
        at(COMMAND_CENTER, (25.5, 24.5)),
        at(MARINE, (30, 34)),
        at(BARRACKS, (32.5, 24.5), (38.5, 24.5)),
        at(SCV, (33, 34), (36, 34)),
    ),
)


@pytest.mark.parametrize("screen", [32, (84, 64)])
@pytest.mark.parametrize(
    ("helper", "selections"),
    [
        ("select_next_unit", [[1], [4], [5], [1]]),
        ("select_next_worker", [[4], [5], [4]]),
        ("select_next_command_center", [[0], [0]]),
        ("select_next_barracks", [[2], [3], [2]]),
        ("select_all_barracks", [[2, 3]]),
    ],
)
def test_a_helper_goes_round_its_units(helper, selections, screen):
    env = make_env(TOWN, backend="sim", functions=FUNCTIONS, screen=screen)
    env.reset(seed=0)
    for expected in selections:
        observation, *_ = env.step({"function": FUNCTIONS.index(helper)})
        assert np.flatnonzero(observation["units"][:, SELECTED]).tolist() == expected


def click(helper, *listed):
    """Each unit is (type, alliance, x, y, is_selected, build_progress)."""
    units = np.zeros((32, 16), np.int16)
    units[: len(listed), [0, 1, 2, 3, 6, 7]] = [(kind.id, *rest) for kind, *rest in listed]
    resolve = make_resolver("DefeatRoaches", backend="sim", functions=["no_op", helper])
    call = resolve({"units": units, "action_mask": np.ones(2)}, {"function": 1})
    return tuple(call["screen"]) if call["function_id"] else None


def test_covered_units_are_passed_over_and_structures_are_clicked_where_they_show():
    first, second = (MARINE, 1, 5, 5, 0, 100), (MARINE, 1, 9, 7, 0, 100)
    assert click("select_next_unit", first, second, (MARINE, 1, 6, 5, 1, 100)) == (5, 5)
    assert click("select_next_unit", first, second, (MARINE, 1, 5, 5, 1, 100)) == (9, 7)
    assert click("select_next_unit", first, second, (ROACH, 4, 5, 5, 0, 100)) == (9, 7)
    assert click("select_next_unit", first, (ROACH, 4, 5, 5, 0, 100)) == (5, 5)
    assert click("select_next_barracks", (BARRACKS, 1, 5, 5, 0, 100)) == (5, 5)
    assert click("select_next_barracks", (BARRACKS, 1, 5, 5, 0, 100), first) == (6, 5)
    # The later row is on top, be it a structure.
    assert click("select_next_barracks", first, (BARRACKS, 1, 5, 5, 0, 100)) == (5, 5)
    assert click("select_next_unit", first, second, (BARRACKS, 1, 4, 4, 0, 100)) == (9, 7)
    assert click("select_next_unit", (BARRACKS, 1, 4, 4, 0, 100), first, second) == (5, 5)
    assert click("select_next_barracks", (BARRACKS, 1, 5, 5, 0, 99), (BARRACKS, 4, 9, 9, 0, 100)) is None


def test_a_worker_that_is_not_mining_is_no_miner():
    env = make_env("CollectMineralsAndGas", backend="sim", functions=["no_op", "select_next_miner"])
    assert env.reset(seed=0)[0]["action_mask"].tolist() == [1, 0]
    units = np.zeros((80, 16), np.int16)
    builds, returns = (
        actions.RAW_FUNCTIONS[name].id for name in ("Build_Barracks_pt", "Harvest_Return_SCV_quick")
    )
    units[:2, [0, 1, 2, 3, 7, 12]] = [(SCV.id, 1, 5, 5, 100, builds), (SCV.id, 1, 9, 7, 100, returns)]
    resolve = make_resolver("CollectMineralsAndGas", backend="sim", functions=["no_op", "select_next_miner"])
    assert resolve({"units": units, "action_mask": np.ones(2)}, {"function": 1})["screen"].tolist() == [9, 7]


def test_a_batch_with_helpers_plays_as_the_resolved_calls_do():
    functions = [*FUNCTIONS, "Harvest_Gather_screen", "Train_SCV_quick"]
    helped = make_vector_env("BuildMarines", num_envs=6, backend="sim", functions=functions)
    plain = make_vector_env("BuildMarines", num_envs=6, backend="sim", functions="all")
    resolve = make_resolver("BuildMarines", backend="sim", functions=functions)
    (observation, _), _ = helped.reset(seed=0), plain.reset(seed=0)
    assert observation["action_mask"][0, :7].tolist() == [1, 1, 1, 1, 1, 0, 0]
    generator, used = np.random.default_rng(0), set()
    for step in range(60):
        chosen = [random_action(helped.single_action_space, np.ones(9), generator) for _ in range(6)]
        rows = [{key: value[game] for key, value in observation.items()} for game in range(6)]
        calls = batch_of(list(map(resolve, rows, chosen)))
        used |= set(calls["function_id"].tolist())
        observation, *_ = helped.step(batch_of(chosen))
        plain.step(calls | {"function": calls["function_id"]})
        # A helper that is not available is refused, and its call is a no_op.
        states = [env.get_state() | {"status.players.action_result": 0} for env in (helped, plain)]
        assert_same(*states, f"at step {step}")
    assert used == {0, 2, 264, 490}


@pytest.mark.parametrize("name", ["CollectMineralShards", "BuildMarines"])
def test_helpers_are_the_same_on_both_back_ends(pysc2_launcher, name):
    settings = {"functions": [*FUNCTIONS, "Smart_screen"], "screen": (36, 30), "max_units": 30}
    play_both(name, settings, at_random(0, masked=False), steps=40)


def test_an_agent_with_helpers_is_labelled_and_plays_in_pysc2(pysc2_launcher, train, cli):
    functions = ["no_op", "select_next_unit", "Move_screen"]
    settings = {"sc2.functions": functions, "sc2.backend": "sim", "sc2.max_loops": 160}
    train("sc2/CollectMineralShards", settings, out="run")
    assert cli("eval", "run", "--episodes", 1, "--json").json["helpers"] == ["select_next_unit"]
    player, clicks = gameagents_sc2.Pysc2Agent("run"), []
    step = player.step

    def watch(timestep):
        call = step(timestep)
        if call.function == actions.FUNCTIONS.select_point.id:
            marines = [unit for unit in timestep.observation.feature_units if unit.alliance == 1]
            clicks.append(call.arguments[1] in [[unit.x, unit.y] for unit in marines])
        return call

    player.step = watch
    options = {"agent_interface_format": player.interface_format, "game_steps_per_episode": 480}
    players = [sc2_env.Agent(sc2_env.Race.terran)]
    with sc2_env.SC2Env(map_name="CollectMineralShards", players=players, **options) as env:
        run_loop.run_loop([player], env, max_episodes=1)
    assert clicks and all(clicks)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"functions": ["no_op", "select_next_unit"], "max_units": 5}, "'select_next_unit' .* at least 21"),
        ({"functions": ["no_op", "select_next_barracks"], "max_units": 21}, "at least 22"),
        ({"functions": ["select_next_unit"]}, "add 'no_op'"),
        ({"functions": ["no_op", "select_next_units"]}, "'select_next_unit'"),
    ],
)
def test_settings_that_do_not_suit_a_helper_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Settings("BuildMarines", backend="sim", **settings).launch()


def test_the_immobile_types_are_those_of_the_real_games_catalog(recorded):
    races = {*pysc2_units.Terran, *pysc2_units.Protoss, *pysc2_units.Zerg}
    catalog = recorded("AcropolisLE.data", api.ResponseData).units
    assert set(IMMOBILE_TYPES) == {unit.unit_id for unit in catalog if not unit.movement_speed} & races
