"""SMAC and the mini-games per unit: their features against plain references, on both back ends."""

import math

import numpy as np
import pytest

from gameagents import GameCrashed, InputError
from gameagents.testing import check_game
from gameagents_sc2 import units
from gameagents_sc2.per_unit import features
from gameagents_sc2.per_unit import settings as per_unit
from gameagents_sc2.smac import settings as smac
from gameagents_sc2.smac.maps import SMAC_MAPS

# SMAC's own sizes of an observation, the state and the actions.
SIZES = {"3m": (30, 48, 9), "8m": (80, 168, 14), "2s3z": (80, 120, 11), "MMM2": (176, 322, 18)}
SIZES |= {"corridor": (156, 282, 30), "2c_vs_64zg": (332, 342, 70), "bane_vs_bane": (336, 984, 30)}


def choose(observation, generator, eagerness=1):
    """At random, and with a higher `eagerness` mostly targets."""
    masks = observation["seats"]["action_mask"]
    weights = generator.random(masks.shape) * masks
    weights[..., 6:] *= eagerness
    return weights.argmax(-1)


def battle(name, seed=0, eagerness=10, **settings):
    """Gives the environment before each step with what that step then gave."""
    env, generator = smac.make_env(name, backend="sim", **settings), np.random.default_rng(seed)
    observation, _ = env.reset(seed=seed)
    while True:
        observation, reward, terminated, truncated, info = env.step(choose(observation, generator, eagerness))
        yield env.vector, observation, reward, info
        if terminated or truncated:
            return


@pytest.mark.parametrize("name", SMAC_MAPS)
def test_every_map_has_a_fight_and_keeps_its_walkers_on_the_ground(name):
    damage = 0
    for env, observation, reward, _ in battle(name):
        damage += reward
        assert env.single_observation_space.contains(observation)
        engine = env.games.world["units"][0]
        walkers = engine[engine["alive"] & (engine["moves"] == 0) & (engine["role"] == 0)]
        assert env.games.pathable[walkers["y"].astype(int), walkers["x"].astype(int)].all()
    assert damage > 0 or not observation["acting"].all()
    if name in SIZES:
        seat = observation["seats"]
        assert (
            seat["observation"].shape[1],
            len(observation["state"]),
            seat["action_mask"].shape[1],
        ) == SIZES[name]


def test_observations_and_the_state_are_laid_out_as_smacs():
    for env, observation, *_ in battle("2s3z"):
        table = env.games.units[0][env._fighters["row"][0]]
        alive = table["serial"] > 0
        codes = np.eye(2)[[0, 0, 1, 1, 1, *(table["type_id"][5:] - units.ZEALOT.id)]]
        shields = table["shield"] / np.where(table["max_health"] == 80, 80, 50)
        bodies = np.column_stack([table["health"] / table["max_health"], shields, codes])
        for seat in np.flatnonzero(alive[:5]):
            own, rows = table[seat], []
            for index in [*range(5, 10), *(ally for ally in range(5) if ally != seat)]:
                dx, dy = table["x"][index] - own["x"], table["y"][index] - own["y"]
                distance = math.hypot(dx, dy)
                row = [index < 5 or distance <= 6, distance / 9, dx / 9, dy / 9, *bodies[index]]
                rows += list(np.multiply(row, alive[index] and distance < 9))
            moves = [
                8 <= own["y"] + dy < 24 and 2 <= own["x"] + dx < 30
                for dx, dy in ((0, 1), (0, -1), (1, 0), (-1, 0))
            ]
            np.testing.assert_allclose(
                observation["seats"]["observation"][seat], [*moves, *rows, *bodies[seat]], atol=1e-5
            )
        places = (np.column_stack([table["x"], table["y"]]) - 16) / 28
        cooldowns = table["cooldown"][:5] / [35, 35, 22, 22, 22]
        allies = np.column_stack([bodies[:5, 0], cooldowns, places[:5], bodies[:5, 1:]]) * alive[:5, None]
        enemies = np.column_stack([bodies[5:, 0], places[5:], bodies[5:, 1:]]) * alive[5:, None]
        np.testing.assert_allclose(observation["state"][:65], [*allies.flat, *enemies.flat], atol=1e-5)
        assert observation["state"][65:].reshape(5, 11).sum(1).tolist() == [1] * 5
        assert observation["seats"]["action_mask"][:, 0].tolist() == (~alive[:5]).tolist()


@pytest.mark.parametrize(("sparse", "perfect"), [(False, 20), (True, 20 / 365)])
def test_a_won_battle_is_worth_what_it_is_in_smac(sparse, perfect):
    env = smac.make_env("3m", backend="sim", reward_sparse=sparse)
    observation, _ = env.reset(seed=0)
    env.vector.games.world["units"]["health"][0, :3] = 45
    env.vector.games.world["rules"]["kinds"]["damage"][0, 5] = 0.5  # of the enemy's marines
    total, terminated = 0, False
    while not terminated:
        targets = observation["seats"]["action_mask"][:, 6:]
        observation, reward, terminated, _, info = env.step(
            np.where(targets.any(1), 6 + targets.argmax(1), 1)
        )
        total += reward
    assert total == pytest.approx(perfect) and info["win"]


def test_the_enemies_are_numbered_anew_in_each_episode_and_the_agents_never():
    env = smac.make_vector_env("3m", num_envs=60, backend="sim")
    env.reset(seed=0)
    rows = env._fighters["row"]
    assert len(np.unique(rows[:, :3], axis=0)) == 1 and len(np.unique(rows[:, 3:], axis=0)) == 6


@pytest.mark.parametrize(
    ("module", "name", "seeds"),
    [
        (smac, "MMM", (7, None)),
        (smac, "2s_vs_1sc", (7,)),
        (per_unit, "DefeatZerglingsAndBanelings", (7, None)),
    ],
)
def test_both_back_ends_agree(pysc2_launcher, module, name, seeds):
    generator = np.random.default_rng(0)
    with module.make_env(name, backend="sim") as sim, module.make_env(name, backend="game") as game:
        assert not hasattr(game, "get_state")
        for seed in seeds:
            observation, _ = sim.reset(seed=seed)
            np.testing.assert_equal(game.reset(seed=seed)[0], observation)
            for _ in range(45):
                action = choose(observation, generator, eagerness=3)
                own, other = sim.step(action), game.step(action)
                np.testing.assert_equal(other, own)
                observation = own[0]
                if own[2] or own[3]:
                    break


def test_a_crash_of_the_real_game_is_reported_and_it_starts_again(pysc2_launcher, monkeypatch):
    with smac.make_env("3m", backend="game") as env:
        env.reset(seed=0)
        with monkeypatch.context() as patch, pytest.raises(GameCrashed, match="failed on 3m"):
            patch.setattr("pysc2.lib.remote_controller.RemoteController.step", lambda *_: open("/"))  # noqa: PTH123, SIM115
            env.step(np.ones(3, int))
        assert env.reset(seed=0)[0]["acting"].all()


def test_an_installed_game_is_used_and_a_missing_map_is_named(installation):
    with pytest.raises(InputError, match=r"lacks .*SMAC_Maps/3m.SC2Map.*smac.backend = 'sim'"):
        smac.SmacSettings("3m").launch()
    (installation.folder / "Maps" / "SMAC_Maps").mkdir()
    (installation.folder / "Maps" / "SMAC_Maps" / "3m.SC2Map").write_bytes(b"map")
    assert smac.SmacSettings("3m").launch().backend == "game"


@pytest.mark.parametrize("game", ["smac/MMM", "sc2/per_unit/DefeatRoaches"])
def test_the_checks_for_plugins_pass(game):
    check_game(game, max_steps=25)


@pytest.mark.parametrize("action", [[0, 1], [1, 1, 9], [1, -1, 1]])
def test_an_action_outside_the_space_is_refused(action):
    env = smac.make_vector_env("3m", backend="sim")
    env.reset(seed=0)
    with pytest.raises(InputError, match="3 whole numbers from 0 to 8"):
        env.step(np.array([action]))


def test_a_marine_sees_and_moves_in_the_frame_of_its_nearest_target():
    env = per_unit.make_env("CollectMineralShards", backend="sim", step_loops=1)
    observation, _ = env.reset(seed=1)
    table = env.vector.games.units[0]
    places = table["x"] + 1j * table["y"]
    offsets = np.array(sorted(places[2:] - places[0], key=abs))
    turned = offsets / (offsets[0] / abs(offsets[0])) / 8
    seen = observation["seats"]["observation"][0, 18 : 18 + 20 * 8].reshape(20, 8)
    np.testing.assert_allclose(
        seen[:, 1:4], np.column_stack([turned.real, turned.imag, abs(turned)]), atol=1e-5
    )
    env.step(np.array([1 + features.DIRECTIONS // 4, 0]))
    moved = table["x"] + 1j * table["y"] - places
    assert np.angle(moved[0] / offsets[0]) == pytest.approx(math.pi / 2, abs=1e-3) and moved[1] == 0


def test_new_marines_take_seats_and_the_reward_is_the_maps_score():
    env = per_unit.make_env("DefeatRoaches", backend="sim")
    observation, _ = env.reset(seed=0)
    env.vector.games.world["rules"]["kinds"]["damage"][0, 6] = 0.5  # of the roaches
    counts, total, damage = [], 0, 0
    while total < 160:
        counts.append(int(observation["acting"].sum()))
        observation, reward, _, _, info = env.step(np.full(24, features.FIRST_TARGET))
        total, damage = total + reward, damage + info["damage"]
    assert sorted(set(counts)) == [9, 14, 19, 24] and observation["acting"].all()
    assert total == 160 and 16 * 100 < damage < 16 * 150
