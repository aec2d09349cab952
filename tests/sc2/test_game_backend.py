"""The `game` back end: through real pysc2 against our server, and on pysc2's mock and real recordings."""

import os
import signal

import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from gameagents.components import resolve
from gameagents.errors import GameCrashed, InputError
from gameagents_sc2 import MINI_GAMES
from gameagents_sc2.compat import actions
from gameagents_sc2.doctor import examine
from gameagents_sc2.envs import make_env
from gameagents_sc2.game import match
from gameagents_sc2.settings import Settings
from sc2.playing import assert_same, random_action

# isort: split
from pysc2.env import mock_sc2_env, sc2_env
from s2clientprotocol import sc2api_pb2 as api

EVERYTHING = {"functions": "all", "screen_layers": "all", "minimap_layers": "all", "max_units": 256}


def play_both(name, settings, choose, steps, seeds=(7,)):
    """Play the same actions on both back ends, which must agree throughout. Give the endings."""
    endings = []
    with make_env(name, backend="sim", **settings) as sim, make_env(name, backend="game", **settings) as game:
        for attribute in ("observation_space", "action_space", "observation_spec", "action_spec"):
            assert getattr(sim, attribute) == getattr(game, attribute)
        for seed in seeds:
            observation, _ = sim.reset(seed=seed)
            assert_same(observation, game.reset(seed=seed)[0], f"after reset({seed})")
            for step in range(steps):
                action = choose(sim.action_space, observation)
                (observation, *outcome), (other, *other_outcome) = sim.step(action), game.step(action)
                assert_same(observation, other, f"at step {step}")
                assert outcome == other_outcome
                if outcome[1] or outcome[2]:
                    endings.append("terminated" if outcome[1] else "truncated")
                    break
    return endings


def at_random(seed, masked=True):
    generator = np.random.default_rng(seed)
    return lambda space, seen: random_action(space, seen["action_mask"] | (not masked), generator)


@pytest.mark.parametrize("name", MINI_GAMES)
def test_random_play_is_the_same_on_both_back_ends(pysc2_launcher, name):
    settings = {**EVERYTHING, "screen": (36, 30), "minimap": (20, 24), "step_loops": 13}
    play_both(name, settings, at_random(0), steps=30, seeds=(7, None, 2**31 - 1))


@pytest.mark.parametrize("name", MINI_GAMES)
def test_a_whole_scripted_episode_is_the_same_on_both_back_ends(pysc2_launcher, name):
    settings = {"screen_layers": "all", "step_loops": max(16, MINI_GAMES[name].loops // 150)}
    player = resolve(MINI_GAMES[name].scripted)(name, **settings)
    assert len(play_both(name, settings, lambda _, seen: player.act(seen), steps=200)) == 1


@pytest.mark.parametrize(
    ("name", "settings", "ending"),
    [
        ("MoveToBeacon", {"step_loops": 700}, "truncated"),
        ("DefeatRoaches", {"step_loops": 700, "functions": ["no_op"]}, "truncated"),
        ("DefeatRoaches", {"max_loops": 20}, "truncated"),
        ("DefeatRoaches", {"step_loops": 40}, "terminated"),
    ],
)
def test_a_timer_truncates_and_a_defeat_terminates(pysc2_launcher, name, settings, ending):
    assert play_both(name, settings, at_random(1, masked=False), steps=100) == [ending]


def test_gymnasiums_checker_passes(pysc2_launcher):
    with make_env("DefeatRoaches", backend="game", render_mode="rgb_array") as env:
        check_env(env, skip_close_check=True)


def test_any_map_race_and_opponent_reach_the_game(pysc2_launcher, monkeypatch):
    from gameagents_sc2.server.session import Session

    requests = []
    monkeypatch.setattr(Session, "_on_create_game", lambda self, request, out: requests.append(request))
    settings = {"opponent_race": "zerg", "difficulty": "hard", "opponent_build": "rush", "race": "protoss"}
    monkeypatch.setattr(Session, "_on_join_game", lambda self, request, out: requests.append(request))
    with make_env("Simple64", **settings) as env, pytest.raises(GameCrashed):
        env.reset(seed=5)
    create, join = requests
    assert (create.local_map.map_path, create.random_seed) == ("Melee/Simple64.SC2Map", 5)
    bot = create.player_setup[1]
    assert (bot.type, bot.race, bot.difficulty, bot.ai_build) == (
        api.Computer,
        sc2_env.Race.zerg,
        api.Hard,
        api.Rush,
    )
    assert join.race == sc2_env.Race.protoss


def test_the_adapter_plays_pysc2s_mock_environment(pysc2_launcher, monkeypatch):
    calls = []

    class MockMatch(mock_sc2_env.SC2TestEnv):
        def __init__(self, settings, interface_format, seed):
            super().__init__(agent_interface_format=interface_format)

        def ping(self):
            return api.ResponsePing()

        def step(self, sent):
            calls.extend(sent)
            return super().step(sent)

    monkeypatch.setattr(match, "Match", MockMatch)
    env = make_env("Simple64", screen=(6, 4), functions=["no_op", "select_point", "Move_screen"])
    observation, _ = env.reset()
    assert observation in env.observation_space and observation["action_mask"].tolist() == [1, 1, 0]
    action = {"screen": np.array([5, 2]), "queued": 0, "select_point_act": 3}
    outcomes = [env.step(action | {"function": 1 + step % 2})[2:4] for step in range(10)]
    assert calls[-2:] == [actions.FunctionCall(2, [[3], [5, 2]]), actions.FunctionCall(0, [])]
    assert outcomes == [(False, False)] * 9 + [(True, False)]


def test_the_unit_table_agrees_with_the_real_games_catalog(recorded):
    catalog = {unit.unit_id: unit for unit in recorded("AcropolisLE.data", api.ResponseData).units}
    kinds = {spawn.unit for game in MINI_GAMES.values() for spawn in game.setup if spawn.unit.weapon}
    assert len(kinds) == 5
    for kind in kinds:
        real = catalog[kind.id]
        ours = (kind.name, kind.speed, kind.sight, kind.armour)
        assert ours == (real.name, pytest.approx(real.movement_speed, abs=1e-3), real.sight_range, real.armor)
        for weapon in real.weapons[:1]:
            expected = pytest.approx((weapon.damage, weapon.speed, weapon.range), abs=1e-3)
            assert (kind.weapon.damage, kind.weapon.period, kind.weapon.range) == expected


def test_auto_takes_an_installed_game_and_starts_it_only_at_reset(installation, capfd):
    launch = Settings("MoveToBeacon", max_instances=3).launch()
    assert (launch.backend, launch.batched, launch.isolated, launch.max_envs) == ("game", False, True, 3)
    with make_env("MoveToBeacon") as env:
        assert installation.launches() == []
        env.reset(seed=0)
        os.kill(installation.launches()[0], signal.SIGKILL)
        with pytest.raises(GameCrashed):
            env.step(env.action_space.sample())
        assert_same(env.reset(seed=1)[0], make_env("MoveToBeacon", backend="sim").reset(seed=1)[0])
    assert len(installation.launches()) == 2 and not installation.survivors()
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(
    ("fault", "timeout"), [("exit_at_start", 2), ("never_listen", 1), ("drop", 30), ("hang", 2)]
)
def test_a_failing_game_is_a_crash_and_leaves_no_process(installation, fault, timeout):
    installation.plan_faults(fault)
    env = make_env("MoveToBeacon", timeout_seconds=timeout)
    with pytest.raises(GameCrashed, match="StarCraft II failed on MoveToBeacon"):
        env.reset(seed=0)
        for _ in range(3):
            env.step(env.action_space.sample())
    assert len(installation.launches()) == 1 and not installation.survivors()


def statuses():
    return {finding.subject: finding for finding in examine()}


def test_the_doctor_finds_each_fault_and_names_its_remedy(installation, monkeypatch):
    assert {finding.status for finding in examine()} == {"ok"}
    (installation.maps / "BuildMarines.SC2Map").unlink()
    maps = statuses()["StarCraft II maps"]
    assert maps.status == "problem" and "lacks BuildMarines" in maps.detail and "get-the-maps" in maps.remedy
    with pytest.raises(InputError, match=r"lacks .*BuildMarines\.SC2Map"):
        Settings("BuildMarines").launch()
    with pytest.raises(InputError, match=r"^sc2\.version: Unknown game version: 4\.1\.2"):
        Settings("MoveToBeacon", version="4.1.2").launch()
    installation.program.chmod(0o644)
    assert "chmod +x" in statuses()["StarCraft II"].remedy
    monkeypatch.setenv("SC2PATH", str(installation.maps))
    assert statuses()["StarCraft II"].status == "problem"
    monkeypatch.delenv("SC2PATH")
    monkeypatch.setenv("HOME", str(installation.maps))
    assert statuses()["StarCraft II"].status == "note"
