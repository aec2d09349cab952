"""Owners, the enemy's orders, scores and outcomes, and two agents on the server."""

import math
import re
import threading
from dataclasses import replace

import numpy as np
import pytest
from gymnasium.vector import AutoresetMode

import manual
from gameagents.errors import InputError
from gameagents_sc2 import Box, Order, Scenario, Spawn, UnitType, Wave, Weapon
from gameagents_sc2.compat import actions
from gameagents_sc2.envs import make_vector_env
from gameagents_sc2.server.session import Session
from gameagents_sc2.sim import kernels
from gameagents_sc2.sim.abilities import OUT_OF_RANGE
from gameagents_sc2.sim.functions import pack_functions
from gameagents_sc2.sim.rules import pack_rules
from gameagents_sc2.sim.state import CALL
from gameagents_sc2.units import (
    BANELING,
    BARRACKS,
    COMMAND_CENTER,
    MARINE,
    MINERAL_FIELD,
    MINERAL_SHARD,
    ROACH,
    SCV,
    SUPPLY_DEPOT,
    ZERGLING,
)
from sc2.invariants import check_invariants
from sc2.playing import Bench, at, gameagents_command

# isort: split
from pysc2.env import sc2_env
from s2clientprotocol import sc2api_pb2 as api

CRAWLER = UnitType(
    "SpineCrawler", 98, role="structure", health=300, radius=1, footprint=(2, 2), weapon=Weapon(25, 1.85, 7)
)
TARGET = replace(ROACH, name="Target", id=1000, armour=0, regeneration=0, weapon=None)


@pytest.mark.parametrize("enemy", [False, True])
def test_an_armed_structure_fires_at_what_is_in_range_and_stays_put(enemy):
    bench = Bench(
        at(CRAWLER, (26, 28), enemy=enemy), at(TARGET, (34.4, 28), (26, 35.5), (36, 22), enemy=not enemy)
    )
    bench.wait(400)
    assert [(unit.x, unit.health) for unit in bench.units(TARGET)] == [(36, 145)]
    assert (bench.units(CRAWLER)[0].x, bench.units(CRAWLER)[0].y) == (26, 28)


def test_an_armed_structure_takes_a_target_in_range_and_cannot_be_moved():
    bench = Bench(at(CRAWLER, (26, 28)), at(TARGET, (29, 28), (26, 34), (40, 28), enemy=True))
    bench.do("select_point", "select", (26, 28))
    assert 12 in bench.available() and 331 not in bench.available()
    bench.do("Attack_screen", "now", (40, 28))
    assert bench.info["action_result"] == OUT_OF_RANGE
    bench.do("Smart_screen", "now", (26, 34))
    bench.until(lambda: len(bench.units(TARGET)) == 2)
    assert bench.units(TARGET)[0].x == 29 and bench.units(TARGET)[0].health >= 145 - 25


def die(bench, *slots):
    bench.env.vector.world["units"]["health"][0, list(slots)] = 0
    before = bench.score
    bench.wait(1)
    return bench.score - before


@pytest.mark.parametrize(
    ("rules", "loss", "kill"),
    [
        ({"score_removed": {MARINE: 1}}, 0, 1),
        ({"score_removed": {MARINE: -1}}, -1, 0),
        ({"score_killed": {MARINE: 0.5}, "score_lost": {MARINE: -0.25}}, -0.25, 0.5),
    ],
)
def test_a_mirror_match_tells_losses_from_kills(rules, loss, kill):
    bench = Bench(at(MARINE, (23, 28)), at(MARINE, (43, 28), enemy=True), **rules)
    assert (die(bench, 0), die(bench, 1)) == (loss, kill)


def test_a_type_that_one_side_has_scores_with_either_sign():
    bench = Bench(at(MARINE, (23, 28)), at(ROACH, (43, 28), enemy=True), score_removed={MARINE: 2, ROACH: -3})
    assert (die(bench, 0), die(bench, 1)) == (2, -3)


def test_losing_a_trained_unit_does_not_score_where_the_enemy_has_its_type():
    scenario = Scenario(
        "S", setup=(at(BARRACKS, (26, 28)), at(MARINE, (43, 28), enemy=True)), score_removed={MARINE: 1}
    )
    assert pack_rules(scenario)["kinds"]["score_lost"].max() == 0


def test_damage_scores_by_the_hit_points_that_are_lost():
    rules = {"score_damage_dealt": 0.1, "score_damage_taken": -0.01}
    bench = Bench(
        at(replace(MARINE, health=1000), (30, 28)),
        at(replace(TARGET, weapon=ROACH.weapon), (34, 28), enemy=True),
        **rules,
    )
    bench.until(lambda: not bench.units(TARGET))
    bench.wait(10)
    # 25 shots of 6 would make 150.
    assert bench.score == pytest.approx(0.1 * 145 - 0.01 * (1000 - bench.units(MARINE)[0].health))
    assert bench.units(MARINE)[0].health < 1000


def test_a_blast_scores_as_damage_and_friendly_fire_only_costs():
    bench = Bench(at(BANELING, (30, 28)), at(TARGET, (31, 28), (31, 29), enemy=True), score_damage_dealt=1)
    bench.until(lambda: not bench.units(BANELING))
    assert bench.score == 2 * 20
    bench = Bench(
        at(MARINE, (30, 28), (32, 28)), selection="army", score_damage_dealt=1, score_damage_taken=-2
    )
    bench.do("Attack_screen", "now", (32, 28))
    bench.until(lambda: len(bench.units(MARINE)) == 1)
    assert bench.score == -2 * 45


@pytest.mark.parametrize(("dead", "outcome", "points"), [([1], 1, 7.5), ([0], -1, -2), ([0, 1], 0, 0)])
def test_an_episode_ends_in_a_victory_a_defeat_or_a_tie(dead, outcome, points):
    endings = {"ends_without_army": True, "ends_without_enemy": True}
    bench = Bench(
        at(MARINE, (23, 28)), at(CRAWLER, (42, 28), enemy=True), score_victory=7.5, score_defeat=-2, **endings
    )
    bench.wait(1)
    assert not bench.terminated
    assert die(bench, *dead) == points
    assert (bench.terminated, bench.truncated, bench.info["outcome"]) == (True, False, outcome)


def test_a_wave_puts_off_the_victory():
    pack = at(ZERGLING, (43, 28), enemy=True)
    bench = Bench(at(MARINE, (23, 28)), pack, waves=[Wave([ZERGLING], [pack])], ends_without_enemy=True)
    die(bench, 1)
    assert not bench.terminated


@pytest.mark.parametrize("mode", [AutoresetMode.SAME_STEP, AutoresetMode.NEXT_STEP])
def test_a_batch_gives_the_outcome_of_an_episode_that_has_ended(mode):
    scenario = Scenario(
        "S", setup=(at(MARINE, (30, 28)), at(ROACH, (32, 28), enemy=True)), ends_without_army=True
    )
    env = make_vector_env(scenario, num_envs=2, functions=["no_op"], step_loops=500, autoreset_mode=mode)
    env.reset(seed=0)
    info = env.step({"function": np.zeros(2, int)})[4]
    assert info.get("final_info", info)["outcome"].tolist() == [-1, -1]
    reported = env.step({"function": np.zeros(2, int)})[4]["_outcome"]
    assert reported.tolist() == [mode is AutoresetMode.SAME_STEP] * 2


def test_the_enemy_carries_out_its_orders_in_turn():
    orders = [Order("move", (40, 34)), Order("attack", (24, 34)), Order("hold")]
    bench = Bench(at(TARGET, (30, 34)), at(MARINE, (40, 22), enemy=True, orders=orders))
    bench.until(lambda: math.dist((bench.units(MARINE)[0].x, bench.units(MARINE)[0].y), (40, 34)) < 0.2)
    assert bench.units(TARGET)[0].health == 145
    bench.until(lambda: not bench.units(TARGET))
    bench.wait(150)
    assert bench.units(MARINE)[0].x == pytest.approx(24, abs=0.1)


def test_a_passive_unit_attacks_only_when_told_to():
    bench = Bench(
        at(replace(ROACH, passive=True), (30, 28)), at(MARINE, (33, 28), enemy=True), selection="army"
    )
    bench.wait(100)
    assert bench.units(MARINE)[0].health == 45 and bench.units(ROACH)[0].health < 145
    bench.do("Attack_screen", "now", (33, 28))
    bench.until(lambda: not bench.units(MARINE), limit=100)


@pytest.mark.parametrize(
    ("spawn", "rules", "message"),
    [
        (at(MARINE, (30, 28), orders=[Order("atack", (1, 1))]), {}, "Did you mean 'attack'"),
        (at(MARINE, (30, 28), orders=[Order("move")]), {}, "needs a point"),
        (at(MARINE, (30, 28), orders=[Order("hold", (1, 1))]), {}, "takes no point"),
        (
            at(MARINE, (30, 28), orders=[Order("move", (math.nan, 1))]),
            {},
            "Order.point must be a finite number",
        ),
        (at(MARINE, (30, 28), orders=[Order("hold")] * 9), {}, "at most 8"),
        (at(CRAWLER, (30, 28), orders=[Order("move", (1, 1))]), {}, "cannot be given the order"),
        (at(MARINE, (30, 28)), {"players": 3}, "1 or 2"),
        (at(MARINE, (30, 28)), {"ends_without_enemy": True}, "enemy=True"),
        (at(MARINE, (30, 28)), {"score_killed": {MARINE: math.inf}}, "score_killed must be a finite number"),
    ],
)
def test_a_faulty_scenario_is_refused_with_the_cause(spawn, rules, message):
    with pytest.raises(InputError, match=message):
        pack_rules(Scenario("S", setup=[spawn], **rules))


def _base(x, side, enemy):
    return (
        at(MINERAL_FIELD, (x - 6.5 * side, 27.5)),
        at(COMMAND_CENTER, (x, 27.5), enemy=enemy),
        at(SUPPLY_DEPOT, (x, 22), enemy=enemy),
        at(CRAWLER, (x, 33), enemy=enemy),
        Spawn(SCV, 4, Box((x - 1, x + 1), (23, 24)), enemy=enemy, gather=(x - 6.5 * side, 27.5)),
        Spawn(MARINE, 3, Box((x - 1, x + 1), (31, 32)), enemy=enemy),
    )


def test_the_invariants_hold_while_both_players_act_at_random():
    shards = Spawn(MINERAL_SHARD, 3, Box((30, 36), (20, 36)))
    setup = (*_base(27.5, 1, False), *_base(38.5, -1, True))
    rules = {"area": Box((19, 47), (19, 37)), "minerals": 600, "fog": True, "score_gathered": 1}
    env = make_vector_env(
        Scenario("S", players=2, setup=(*setup, shards), waves=[Wave([MINERAL_SHARD], [shards])], **rules),
        num_envs=8,
        functions="all",
    )
    observation, _ = env.reset(seed=0)
    generator, functions = np.random.default_rng(0), pack_functions(list(actions.FUNCTIONS))
    useful = [2, 3, 6, 7, 12, 42, 91, 168, 220, 264, 331, 451, 453, 477, 490]
    for _ in range(230):
        for owner in (1, 2):
            calls = np.zeros(8, CALL)
            calls["function"] = generator.choice(useful, 8)
            calls["screen"], calls["screen2"] = generator.integers(32, size=(2, 8, 2))
            kernels.act(env.world, np.arange(8), owner, env._view, functions, calls)
        kernels.advance(env.world, np.arange(8), 8)
        check_invariants(env, env.observe(np.arange(8)))
    players = env.world["status"]["players"]
    for name in ("gathered_minerals", "spent_minerals", "killed_units_value"):
        assert players[name][:, 1:].sum(axis=0).min() > 0, name
    assert observation["player"][0, 0] == 1


DUEL = Scenario(
    "TestDuel",
    players=2,
    fog=True,
    setup=(at(MARINE, (24, 28)), at(MARINE, (42, 28), (42, 29), (42, 27), enemy=True)),
    selection="army",
    ends_without_enemy=True,
    score_killed={MARINE: 10},
    score_lost={MARINE: -1},
)


def test_two_pysc2_agents_play_each_other_and_each_sees_its_own_side(pysc2_launcher):
    pysc2_launcher.install([DUEL])
    interface = sc2_env.parse_agent_interface_format(
        feature_screen=48, feature_minimap=8, use_feature_units=True
    )
    players = [sc2_env.Agent(sc2_env.Race.terran)] * 2
    options = {"players": players, "agent_interface_format": interface, "random_seed": 0}
    with sc2_env.SC2Env(map_name=DUEL.name, **options) as env:
        for _ in range(2):
            timesteps = env.reset()
            seen = [timestep.observation for timestep in timesteps]
            assert [view.player.player_id for view in seen] == [1, 2]
            assert [view.feature_units[:, 1].tolist() for view in seen] == [[1], [1, 1, 1]]
            calls = [actions.FUNCTIONS.no_op(), actions.FUNCTIONS.Attack_screen("now", (4, 18))]
            while not timesteps[0].last():
                timesteps, calls = env.step(calls), [actions.FUNCTIONS.no_op()] * 2
            assert [timestep.observation.score_cumulative.score for timestep in timesteps] == [-1, 10]
            assert [result.result for result in env._obs[0].player_result] == [api.Defeat, api.Victory]


def test_the_game_waits_for_both_agents_and_one_that_leaves_loses():
    host, guest = (Session({DUEL.name: DUEL}) for _ in range(2))
    creation = {"local_map": {"map_path": DUEL.name}, "player_setup": [{"type": api.Participant}] * 2}
    host.answer(api.Request(create_game=creation))
    joining = api.Request(join_game={"race": 1, "options": {"raw": True}, "server_ports": {"game_port": 7}})
    answers = []

    def play():
        host.answer(joining)
        answers.extend(
            host.answer(api.Request(**{name: body}))
            for name, body in (("step", {"count": 20}), ("observation", {}))
        )

    thread = threading.Thread(target=play, daemon=True)
    thread.start()
    assert guest.answer(joining).join_game.player_id == 2
    assert guest.answer(api.Request(step={"count": 8})).step.simulation_loop == 8
    assert "one agent" in guest.answer(api.Request(restart_game={})).error[0]
    assert not answers
    guest.close()
    thread.join(60)
    assert (answers[0].step.simulation_loop, answers[0].status) == (8, api.ended)
    assert answers[1].observation.player_result[0].result == api.Victory


def test_a_map_for_one_takes_a_computer_and_no_second_agent():
    session = Session({DUEL.name: replace(DUEL, players=1)})
    for second, refused in ((api.Computer, False), (api.Participant, True)):
        creation = {"local_map": {"map_path": DUEL.name}, "player_setup": [{"type": 1}, {"type": second}]}
        assert bool(session.answer(api.Request(create_game=creation)).error) == refused


def test_the_manuals_duel_runs_between_two_random_agents(tmp_path):
    (tmp_path / "duel.py").write_text(manual.blocks("starcraft2-scenarios.md", "python")[1])
    page = (manual.DOCS / "starcraft2-scenarios.md").read_text(encoding="utf-8").replace("\\\n", "")
    command = re.search(r"gameagents (sc2 exec --plugin duel.*)", page)[1]
    done = gameagents_command(*command.split(), cwd=tmp_path)
    assert done.returncode == 0 and re.search(r"Outcome: \[-?\d, -?\d\]", done.stderr), done.stderr
