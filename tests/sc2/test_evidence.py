"""The simulator beside values that were measured on the real game."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from gameagents_sc2 import MINI_GAMES, Box, Order, Points, Scenario, Spawn
from gameagents_sc2.compat import actions, features
from gameagents_sc2.envs import make_vector_env
from gameagents_sc2.server.observations import is_in_frustum
from gameagents_sc2.sim import abilities
from gameagents_sc2.units import (
    BARRACKS,
    COMMAND_CENTER,
    MARINE,
    MINERAL_FIELD,
    REFINERY,
    SCV,
    SUPPLY_DEPOT,
    VESPENE_GEYSER,
    ZERGLING,
)
from sc2.playing import Bench, at
from sc2.test_server import FEATURES, Client, open_env

# isort: split
from s2clientprotocol import error_pb2
from s2clientprotocol import sc2api_pb2 as api

TVT = [f"tvt.observation.loop{loop:05}" for loop in (50, 1000, 2000, 7000, 12000, 13000)]


def places(bench, kind):
    return [(unit.x, unit.y) for unit in bench.units(kind)]


@pytest.mark.parametrize("name", ["BuildMarines", "CollectMineralsAndGas"])
def test_a_barracks_may_overhang_the_edge_as_those_of_a_real_script_do(name):
    scenario = MINI_GAMES[name]
    scenario = replace(scenario, minerals=1000, setup=(*scenario.setup, at(SUPPLY_DEPOT, (33, 35))))
    bench = Bench(scenario=scenario, settings={"step_loops": 8})
    for point in ((35.5, 19.71), (44.23, 19.71)):  # row 60 of a screen of 84
        bench.do("select_rect", "select", (21, 36.9), (44.9, 13.1))
        bench.do("Build_Barracks_screen", "now", point)
    bench.until(lambda: len(bench.units(BARRACKS)) == 2)
    assert sorted(places(bench, BARRACKS)) == [(35.5, 19.5), (44.5, 19.5)]


def test_units_made_on_one_point_fill_the_real_grid():
    marines = np.array(places(Bench(Spawn(MARINE, 10, Points([(30, 28)]))), MARINE)) - (30, 28)
    near, far = 0.6885, 0.75
    sides = [(0, -near), (near, 0), (0, near), (-near, 0)]
    corners = [(far, -far), (far, far), (-far, far), (-far, -far)]
    np.testing.assert_allclose(marines, [(0, 0), *sides, *corners, (0, -1.5)], atol=1e-4)


def test_the_outer_rings_of_the_grid_are_those_of_a_real_replay():
    """The cells in which the first 41 zerglings of SMAC's 2c_vs_64zg are born, around (16, 9)."""
    columns = "16 16 16 16 15 16 16 15 15 16 17 16 14 16 17 15 14 17 16 14"
    columns += " 15 17 17 14 14 16 18 16 13 16 18 15 13 18 16 13 15 17 18 14 13"
    rows = "9 8 9 9 9 8 9 9 8 7 9 10 9 7 9 10 8 8 10 9 7 7 10 10 7 6 9 11 9 6 9 11 8 8 11 9 6 6 10 11 7"
    bench = Bench(Spawn(ZERGLING, 41, Points([(16, 9)])), area=Box((2, 30), (2, 30)))
    real = np.array([columns.split(), rows.split()], int).T
    np.testing.assert_array_equal(np.floor(places(bench, ZERGLING)), real)


def test_marines_that_stand_as_close_as_real_ones_are_not_pushed_apart():
    bench = Bench(Spawn(MARINE, 5, Points([(30, 28)])))
    before = places(bench, MARINE)
    bench.wait(10)
    assert places(bench, MARINE) == before


def test_attack_moving_marines_stop_where_real_ones_do():
    """In a real replay of SMAC's 3m, marines that meet three walking to x 13.36 stop at x 18.4 on average."""
    ours = replace(MARINE, id=1000, passive=True)
    setup = [
        at(ours, (9, 16), orders=[Order("move", (13.36, 16))]),
        at(MARINE, (22.86, 16), enemy=True, orders=[Order("attack", (9, 16))]),
    ]
    scenario = Scenario("S", setup=setup, area=Box((2, 30), (7, 25)))
    env = make_vector_env(scenario, num_envs=64, functions=["no_op"], step_loops=48)
    env.reset(seed=0)
    env.step({"function": np.zeros(64, int)})
    # Stopping as soon as the target is in range would leave it at 18.75 or more.
    assert env.get_state()["units.x"][:, 1].mean() == pytest.approx(18.4, abs=0.2)


def test_a_unit_that_fights_of_its_own_accord_is_listed_with_an_attack_order():
    bench = Bench(at(MARINE, (30, 28), (23, 21)), at(ZERGLING, (35, 28), enemy=True))
    bench.until(lambda: bench.units(ZERGLING)[0].health < 30)
    attack = actions.RAW_ABILITY_ID_TO_FUNC_ID[23]
    assert bench.observation["units"][:2, 11:13].tolist() == [[1, attack], [0, 0]]
    bench.until(lambda: not bench.units(ZERGLING))
    assert bench.observation["units"][0, 11] == 1
    bench.wait(1)
    assert bench.observation["units"][0, 11] == 0


def test_a_geyser_under_a_refinery_is_listed_with_the_same_gas():
    site = (30.5, 34.5)
    setup = (
        at(VESPENE_GEYSER, site),
        at(REFINERY, site),
        at(COMMAND_CENTER, (30.5, 27.5)),
        at(SCV, (30, 31), gather=site),
    )
    bench = Bench(*setup, settings={"screen_layers": ["unit_type"], "step_loops": 8})
    bench.until(lambda: bench.player("vespene"))
    assert bench.observation["units"][:2, [0, 9]].tolist() == [[VESPENE_GEYSER.id, 1996], [REFINERY.id, 1996]]
    assert VESPENE_GEYSER.id not in bench.layer("unit_type")


def test_the_armys_supply_counts_units_in_training_and_the_workers_does_not():
    """Real observations show 13 used with 12 workers, and an army of 25 with 20 marines and 5 in training."""
    bench = Bench(
        at(COMMAND_CENTER, (26.5, 27.5)), at(BARRACKS, (36.5, 27.5)), at(MARINE, (40, 34)), minerals=500
    )
    for point, function in (((26.5, 27.5), "Train_SCV_quick"), ((36.5, 27.5), "Train_Marine_quick")):
        bench.do("select_point", "select", point)
        bench.do(function, "now")
        bench.do(function, "now")
    assert [bench.player(name) for name in ("food_used", "food_army", "food_workers", "army_count")] == [
        3,
        2,
        0,
        1,
    ]


@pytest.mark.parametrize(
    ("kind", "on_screen", "on_minimap"),
    [
        (MARINE, 9, 1),
        (SUPPLY_DEPOT, 69, 9),
        (BARRACKS, 137, 16),
        (COMMAND_CENTER, 293, 25),
        (MINERAL_FIELD, 52, 4),
        (VESPENE_GEYSER, 97, 9),
    ],
)
def test_a_unit_covers_as_many_pixels_as_in_the_real_game_wherever_it_stands(kind, on_screen, on_minimap):
    settings = {"screen": 84, "minimap": 64, "screen_layers": ["player_relative"]}
    for seed in range(4):
        bench = Bench(Spawn(kind, 1, Box((26, 40), (24, 32))), seed=seed, settings=settings)
        pixels = [np.count_nonzero(bench.layer("player_relative", name)) for name in ("screen", "minimap")]
        assert pixels == [on_screen, on_minimap]


@pytest.mark.parametrize("name", [TVT[0], TVT[2], TVT[3]])
def test_a_real_observation_is_drawn_again_from_its_units(recorded, name):
    """This holds the shapes of units, and that a later tag covers an earlier one."""
    seen = recorded(name, api.ResponseObservation).observation
    camera, real = seen.raw_data.player.camera, features.SCREEN_FEATURES.unit_type.unpack(seen)
    near = [u for u in seen.raw_data.units if max(abs(u.pos.x - camera.x), abs(u.pos.y - camera.y)) < 15]
    near.sort(key=lambda unit: unit.tag % 2**32)
    types = {u.unit_type: replace(MARINE, id=u.unit_type, radius=u.radius) for u in near}
    setup = [Spawn(kind, 1, Points([(30, 30)])) for kind in types.values()]
    setup.append(replace(setup[0], count=len(near) - len(setup)))
    bench = Bench(*setup, settings={"screen": 128, "screen_layers": ["unit_type"]})
    simulator = bench.env.vector
    kinds, units = simulator.world["rules"]["kinds"]["type_id"][0].tolist(), simulator.world["units"][0]
    for unit, listed in zip(units, near, strict=False):
        unit["kind"], unit["radius"] = kinds.index(listed.unit_type), listed.radius
        unit["x"], unit["y"] = listed.pos.x - camera.x + 33, listed.pos.y - camera.y + 25
    drawn = simulator.observe(np.arange(1))["screen"][0, 0]
    np.testing.assert_array_equal(drawn != 0, real != 0)
    assert (drawn != real).sum() < 0.03 * np.count_nonzero(real)


def test_a_builder_works_under_its_structure_and_comes_out_afterwards():
    """Real builders were recorded 0.93 and 1.12 from their barracks' centres, and an idle one at 2.0."""
    bench = Bench(at(SCV, (30, 27.5)), at(SUPPLY_DEPOT, (24, 34)), minerals=150, settings={"step_loops": 8})
    bench.do("select_idle_worker", "select")
    bench.do("Build_Barracks_screen", "now", (34.5, 27.5))
    bench.until(lambda: bench.units(BARRACKS))
    bench.wait(1)
    assert math.dist(*places(bench, SCV), (34.5, 27.5)) == pytest.approx(1, abs=0.15)
    bench.do("select_point", "select", bench.units(SCV)[0])
    assert bench.selected() == [bench.units(BARRACKS)[0].slot]
    bench.until(lambda: bench.player("idle_worker_count"))
    assert bench.units(BARRACKS)[0].progress == 1 and bench.units(SCV)[0].x == pytest.approx(32.5)


def test_the_layers_of_build_marines_are_those_of_a_real_observation():
    bench = Bench(
        scenario=MINI_GAMES["BuildMarines"], settings={"screen_layers": "all", "minimap_layers": "all"}
    )
    assert not bench.layer("height_map").any()
    assert (bench.layer("visibility_map", "minimap") == 2).sum() == 352
    on_fields = bench.layer("unit_type") == MINERAL_FIELD.id
    assert set(bench.layer("unit_hit_points")[on_fields]) == {10_000}
    assert set(bench.layer("unit_hit_points_ratio")[on_fields]) == {255}


def test_the_frustum_holds_the_units_that_the_real_game_lists_beyond_the_screen(recorded):
    pairs = []
    for name in TVT:
        seen = recorded(name, api.ResponseObservation).observation.raw_data
        for unit in seen.units:
            dx, dy = unit.pos.x - seen.player.camera.x, unit.pos.y - seen.player.camera.y
            if 12 < max(abs(dx), abs(dy)) < 20:
                pairs.append((is_in_frustum(dx, dy, unit.radius), unit.is_on_screen))
    listed = [ours for ours, real in pairs if real]
    assert np.mean(listed) > 0.5 and np.mean([ours == real for ours, real in pairs]) > 0.8


def test_the_server_lists_units_in_another_order_each_time_and_alike_for_one_seed():
    """On the real game about half of all pairs swap between observations."""

    def orders():
        client = Client("BuildMarines", random_seed=5)
        for _ in range(10):
            client.send(step={"count": 8})
            yield [unit.tag for unit in client.send(observation={}).observation.observation.raw_data.units]

    lists = list(orders())
    swapped = [
        after.index(first) > after.index(second)
        for before, after in itertools.pairwise(lists)
        for first, second in itertools.combinations(before, 2)
    ]
    assert np.mean(swapped) == pytest.approx(0.5, abs=0.1) and lists == list(orders())


def test_the_results_are_the_protocols():
    names = {
        "SUCCESS": "Success",
        "NOT_SUPPORTED": "NotSupported",
        "QUEUE_FULL": "QueueIsFull",
        "NOT_ENOUGH_MINERALS": "NotEnoughMinerals",
        "BAD_TARGET": "CantTargetThatUnit",
        "NEEDS_TECH": "BuildTechRequirementsNotMet",
        "BAD_PLACE": "CantBuildLocationInvalid",
        "TOO_CLOSE_TO_RESOURCES": "CantBuildTooCloseToResources",
        "UNREACHABLE": "CouldntReachTarget",
        "OUT_OF_RANGE": "TargetIsOutOfRange",
    }
    assert {name: error_pb2.ActionResult.Name(getattr(abilities, name)) for name in names} == names


def test_pysc2_shows_why_an_order_was_refused(pysc2_launcher):
    call = actions.FUNCTIONS
    with open_env("BuildMarines", FEATURES) as env:
        env.reset()
        env.step([call.select_rect("select", (0, 0), (83, 83))], step_mul=400)
        results = [
            env.step([action])[0].observation.action_result.tolist()
            for action in (call.Build_SupplyDepot_screen("now", (33, 33)), call.no_op())
        ]
    assert results == [[error_pb2.CantBuildLocationInvalid], []]


def test_an_order_that_fails_later_is_reported_then():
    client = Client("CollectMineralsAndGas")
    workers, field = client.units(SCV.id), min(client.units(341), key=lambda unit: unit.tag)
    refusals = [
        client.command(ability, workers, target_world_space_pos={"x": 33, "y": 21}) for ability in (319, 321)
    ]
    assert [refusal.action.result[0] for refusal in refusals] == [
        abilities.NOT_ENOUGH_MINERALS,
        abilities.NEEDS_TECH,
    ]
    client.command(3666, workers, target_unit_tag=field.tag)
    client.send(step={"count": 800})
    for worker in client.units(SCV.id)[:2]:
        client.command(319, [worker], target_world_space_pos={"x": 33, "y": 21})
    client.send(step={"count": 200})
    (error,) = client.send(observation={}).observation.action_errors
    assert (error.result, error.ability_id) == (abilities.BAD_PLACE, 319)
    assert error.unit_tag in {worker.tag for worker in workers}


def test_the_simulators_info_says_why_an_order_was_refused():
    bench = Bench(at(SCV, (30, 28)), at(MINERAL_FIELD, (24, 27.5)), minerals=400)
    bench.do("Move_screen", "now", (40, 28))
    assert bench.info["action_result"] == abilities.NOT_SUPPORTED
    bench.do("select_idle_worker", "select")
    assert bench.info["action_result"] == abilities.SUCCESS
    bench.do("Build_CommandCenter_screen", "now", (28.5, 27.5))
    assert bench.info["action_result"] == abilities.TOO_CLOSE_TO_RESOURCES


def test_a_site_that_is_walled_off_is_reported_and_refunded():
    wall = at(SUPPLY_DEPOT, *[(34, y) for y in range(20, 37, 2)])
    bench = Bench(at(SCV, (30, 28)), wall, minerals=100)
    bench.do("select_idle_worker", "select")
    bench.do("Build_SupplyDepot_screen", "now", (40, 28))
    bench.until(lambda: bench.info["action_result"] == abilities.UNREACHABLE, limit=200)
    assert bench.player("minerals") == 100 and math.isclose(bench.units(SCV)[0].x, 32.5, abs_tol=0.5)


def test_a_usage_error_has_no_body():
    response = Client("MoveToBeacon").send(quick_load={})
    assert response.error and response.WhichOneof("response") is None
