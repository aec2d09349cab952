"""What the real game sends and the simulator does not, served to the `game` back end and to replay import."""

import logging
import random
from types import SimpleNamespace

import numpy as np
import pytest

import gameagents_sc2
from gameagents.errors import GameCrashed, InputError
from gameagents_sc2.compat import features
from gameagents_sc2.envs import make_env
from gameagents_sc2.game import match
from gameagents_sc2.game.translation import Translator
from gameagents_sc2.interface import Interface
from gameagents_sc2.replays import playback
from gameagents_sc2.replays.episodes import Episode
from gameagents_sc2.server.session import Session
from gameagents_sc2.settings import Settings
from sc2.playing import assert_same

# isort: split
from s2clientprotocol import error_pb2
from s2clientprotocol import sc2api_pb2 as api

# The units within the screen, of 23, 11, 13, 21, 63 and 52 that the game flags as `is_on_screen`.
UNITS_ON_SCREEN = {50: 23, 1000: 2, 2000: 13, 7000: 20, 12000: 41, 13000: 38}
AS_RECORDED = {"screen": 128, "minimap": 128, "functions": "all", "max_units": 256}
IDLE = {"functions": ["no_op"]}
NO_OP = {"function": 0}
SMART_SCREEN = 451


@pytest.fixture
def tamper(pysc2_launcher, monkeypatch):
    """`tamper(kind, change)` lets `change` rewrite the server's answers of a kind. It gives the requests."""
    changes, requests, answer = {}, [], Session.answer

    def tampered(session, request):
        response, kind = answer(session, request), request.WhichOneof("request")
        requests.append(kind)
        if kind in changes:
            changes[kind](getattr(response, kind))
        return response

    monkeypatch.setattr(Session, "answer", tampered)
    return lambda kind, change: changes.update({kind: change}) or requests


@pytest.fixture
def frame(recorded):
    return lambda loop: recorded(f"tvt.observation.loop{loop:05}", api.ResponseObservation)


def shuffled(message, seed):
    units = list(message.observation.raw_data.units)
    random.Random(seed).shuffle(units)
    other = api.ResponseObservation.FromString(message.SerializeToString())
    other.observation.raw_data.ClearField("units")
    other.observation.raw_data.units.extend(units)
    return other


def look(tamper, message, **settings):
    """The back end's observation and picture, when the game sends this message."""

    def widen(info):
        info.start_raw.playable_area.p1.x, info.start_raw.playable_area.p1.y = 80, 150

    tamper("game_info", widen)
    tamper("observation", lambda out: out.CopyFrom(message))
    with make_env("MoveToBeacon", backend="game", render_mode="rgb_array", **AS_RECORDED | settings) as env:
        observation, _ = env.reset()
        assert observation in env.observation_space
        return observation, env.render()


def watch(name, observe, episodes, **settings):
    """Import from a game that shows `observe(loop)`."""
    loop = 0

    def step(count):
        nonlocal loop
        loop += count

    info = api.ResponseGameInfo(start_raw={"map_size": {"x": 160, "y": 160}})
    game = SimpleNamespace(
        status_ended=False, step=step, observe=lambda: observe(loop), game_info=lambda: info
    )
    translator = Translator(Interface(Settings(name, **settings).pinned()))
    viewer = playback._Viewer(game, translator, SimpleNamespace(map_name=name, loops=episodes[-1].last_loop))
    return [list(viewer.moments(episode)) for episode in episodes]


@pytest.mark.parametrize(("loop", "count"), UNITS_ON_SCREEN.items())
def test_a_recorded_observation_passes_as_it_is(tamper, frame, loop, count):
    settings = {"screen_layers": "all", "minimap_layers": "all"}
    observation, _ = look(tamper, frame(loop), **settings)
    seen, layer = frame(loop).observation, features.SCREEN_FEATURES.unit_type
    np.testing.assert_array_equal(observation["screen"][layer.index], layer.unpack(seen))
    assert observation["player"][1] == seen.player_common.minerals
    assert observation["action_mask"][SMART_SCREEN]
    camera, expected = seen.raw_data.player.camera, []
    for unit in sorted(seen.raw_data.units, key=lambda unit: unit.tag):
        x, y = (unit.pos.x - camera.x + 12) * 128 // 24, (camera.y - unit.pos.y + 12) * 128 // 24
        if 0 <= x < 128 and 0 <= y < 128:
            expected.append([unit.unit_type, unit.alliance, x, y])
    assert [row[:4] for row in observation["units"].tolist() if row[0]] == expected and len(expected) == count
    episodes = [Episode(0, 8, "stopped", None)]
    ((imported, _),) = watch("MoveToBeacon", lambda _: frame(loop), episodes, **AS_RECORDED, **settings)
    assert_same(imported.observation, observation)


def test_neither_a_cut_list_nor_the_picture_depends_on_the_order_of_units(tamper, frame):
    (observation, picture), (other, other_picture) = (
        look(tamper, shuffled(frame(12000), seed), max_units=10) for seed in (0, 1)
    )
    assert observation["units"][:, 0].all()
    assert_same(observation, other)
    np.testing.assert_array_equal(picture, other_picture)


def as_pysc2_reads_it(message, **options):
    """In an environment of the user's own, which cannot read these abilities and orders."""
    message.ClearField("actions")
    message.observation.ClearField("abilities")
    layout = features.AgentInterfaceFormat(features.Dimensions(128, 128), use_feature_units=True, **options)
    return features.Features(layout, map_size=SimpleNamespace(x=160, y=160)).transform_obs(message)


@pytest.mark.parametrize("has_tags", [False, True])
def test_a_pysc2_agent_sees_the_same_units_in_any_order(frame, has_tags):
    translator = Translator(Interface(Settings("MoveToBeacon", **AS_RECORDED).pinned()))
    first, second = (
        translator.observation(
            as_pysc2_reads_it(shuffled(frame(12000), seed), send_observation_proto=has_tags)
        )
        for seed in (0, 1)
    )
    assert_same(first, second)
    assert np.count_nonzero(first["units"][:, 0]) == UNITS_ON_SCREEN[12000]


def test_a_layer_that_the_build_lacks_is_named(tamper, frame, caplog):
    layers = {"minimap_layers": ["player_relative", "pathable"]}
    cause = "sc2.minimap_layers: StarCraft II does not send pathable"
    with pytest.raises(InputError, match=cause):
        look(tamper, frame(50), **layers)
    with caplog.at_level(logging.WARNING, "gameagents.sc2"):
        look(tamper, frame(50), minimap_layers="all")
        translator = Translator(Interface(Settings("MoveToBeacon", **AS_RECORDED, **layers).pinned()))
        translator.observation(as_pysc2_reads_it(frame(50)))
    assert f"{cause}, buildable." in caplog.text and "pathable layer is all zeros" in caplog.text


def test_abilities_that_pysc2_does_not_know_are_passed_over(tamper):
    tamper("observation", lambda out: out.observation.abilities.add(ability_id=99_999))
    with make_env("MoveToBeacon", backend="game") as env:
        assert env.reset()[0]["action_mask"].tolist() == [1, 1, 0]


def test_a_game_that_does_not_advance_is_a_crash_and_starts_again(tamper):
    with make_env("MoveToBeacon", backend="game", **IDLE) as env:
        env.reset()
        with pytest.raises(InputError, match="must be at least 0"):
            env.step({"function": 1})
        requests = tamper("observation", lambda out: out.observation.ClearField("game_loop"))
        with pytest.raises(GameCrashed, match="didn't advance"):
            env.step(NO_OP)
        tamper("observation", lambda out: None)
        env.reset()
        assert env.step(NO_OP)[1:4] == (0, False, False) and requests.count("create_game") == 2


def test_a_missing_game_is_wrong_input_and_no_crash():
    with make_env("MoveToBeacon", backend="game") as env, pytest.raises(InputError, match="was not found"):
        env.reset()


# What each map shows on the loops of an episode, by its script, and the score that was earned by the end.
STALE_SCORES = [
    ("CollectMineralsAndGas", [50, 0, 0, 0, 5], 5),
    ("FindAndDefeatZerglings", [46, 46, 0, 0, 1], 1),
]


@pytest.mark.parametrize("step_loops", [1, 4])
@pytest.mark.parametrize(("name", "shown", "earned"), STALE_SCORES)
def test_rewards_add_up_to_the_score_that_was_earned(tamper, name, shown, earned, step_loops):
    messages = {}

    def show(out):
        out.observation.score.score = shown[out.observation.game_loop]
        messages[out.observation.game_loop] = out.SerializeToString()

    tamper("observation", show)
    settings, expected = {"step_loops": step_loops, **IDLE}, [0] * (4 // step_loops - 1) + [earned]
    with make_env(name, backend="game", **settings) as env:
        for _ in range(2):
            env.reset()
            assert [env.step(NO_OP)[1] for _ in expected] == expected
    episodes = [Episode(0, 4, "stopped", None), Episode(5, 9, "stopped", None)]
    imported = watch(
        name, lambda loop: api.ResponseObservation.FromString(messages[loop % 5]), episodes, **settings
    )
    assert [[moment.reward for moment in moments[:-1]] for moments in imported] == [expected, expected]


def matches_after_each_reset(requests, name, resets, **settings):
    counts = []
    with make_env(name, backend="game", **IDLE, **settings) as env:
        for _ in range(resets):
            env.reset()
            counts.append(requests.count("create_game"))
            env.step(NO_OP)
    return counts


def test_a_new_match_begins_when_the_game_asks_for_one(tamper):
    answers = iter([False, True, False])
    requests = tamper("restart_game", lambda out: setattr(out, "need_hard_reset", next(answers)))
    assert matches_after_each_reset(requests, "MoveToBeacon", 4) == [1, 1, 2, 2]


def test_a_new_match_begins_before_the_end_of_time_on_a_build_that_does_not_ask(tamper, monkeypatch):
    assert (
        match.LOOPS_BEFORE_A_NEW_MATCH + max(game.loops for game in gameagents_sc2.MINI_GAMES.values())
        < 2**19
    )
    monkeypatch.setattr(match, "LOOPS_BEFORE_A_NEW_MATCH", 2 * 1920)
    requests = tamper("restart_game", lambda out: None)
    assert matches_after_each_reset(requests, "MoveToBeacon", 5, step_loops=1920) == [1, 1, 2, 2, 3]


def test_a_new_match_brings_back_a_field_that_was_mined_out(tamper):
    def mine_out(out):
        if requests.count("create_game") == 1 and requests.count("restart_game") == 2:
            units = out.observation.raw_data.units
            units.remove(next(unit for unit in units if unit.mineral_contents))

    requests = tamper("observation", mine_out)
    assert matches_after_each_reset(requests, "BuildMarines", 4) == [1, 1, 2, 2]


def test_a_refused_order_says_why(tamper):
    def answer(result):
        return lambda out: out.result.__setitem__(0, result)

    with make_env("MoveToBeacon", backend="game") as env:

        def result_of(function):
            action = {"function": function, "screen": (3, 3), "queued": 0, "select_add": 0}
            return env.step(action)[-1]["action_result"]

        env.reset(seed=0)
        no_op, select_army, move = range(3)
        assert [result_of(function) for function in (no_op, move, select_army, move)] == [1, 2, 1, 1]
        tamper("observation", lambda out: out.action_errors.add(result=error_pb2.CouldntReachTarget))
        assert result_of(move) == result_of(no_op) == error_pb2.CouldntReachTarget
        tamper("action", answer(error_pb2.NotEnoughMinerals))
        assert result_of(move) == error_pb2.NotEnoughMinerals


@pytest.mark.parametrize(
    ("name", "result", "terminated"),
    [
        ("MoveToBeacon", api.Victory, False),
        ("TrainMarines", api.Victory, True),
        ("TrainMarines", api.Tie, False),
    ],
)
def test_a_win_ends_the_game_except_on_the_mini_games(tamper, pysc2_launcher, name, result, terminated):
    pysc2_launcher.install([Settings(name).scenario])
    with make_env(name, backend="game", **IDLE) as env:
        env.reset()
        tamper("observation", lambda out: out.player_result.add(player_id=1, result=result))
        assert env.step(NO_OP)[2:4] == (terminated, not terminated)
