import importlib.util
import random
import sys

import numpy as np
import pytest

import gameagents
from gameagents.envs import SingleEnv
from gameagents_marauders import PycolabEnv, import_game
from gameagents_marauders.compiled import CompiledMarauders
from gameagents_marauders.envs import Marauders, example
from gameagents_marauders.players import Gunner

LAST_MARAUDER = [" " * 39] * 8 + ["      X".ljust(39)] + [" " * 39] * 6 + example.GAME_ART[-1:]


def trajectory(env, seed, choose, episodes=1):
    steps = []
    for episode in range(episodes):
        board, over = env.reset(seed=None if episode else seed)[0], False
        steps.append((board.tobytes(), None, None))
        while not over:
            board, reward, over, truncated, _ = env.step(choose(board))
            assert not truncated
            steps.append((board.tobytes(), reward, over))
    return steps


def restless(seed):
    generator, gunner = np.random.default_rng(seed), Gunner()
    return lambda board: gunner.act(board) if generator.random() < seed % 3 / 2 else generator.integers(4)


@pytest.mark.parametrize("seed", range(9))
def test_the_twin_equals_pycolab_step_for_step(seed):
    original, twin = (
        trajectory(env, seed, restless(seed), 2) for env in (Marauders(), SingleEnv(CompiledMarauders()))
    )
    assert twin == original


def test_the_winning_shot_is_survived_by_both_engines():
    original, twin, wins = Marauders(LAST_MARAUDER), SingleEnv(CompiledMarauders(art=LAST_MARAUDER)), 0
    for seed in range(0, 300, 3):
        steps = trajectory(original, seed, restless(seed))
        assert steps == trajectory(twin, seed, restless(seed))
        wins += steps[-1][1] == 10
    assert wins > 20


def test_pycolabs_own_game_does_crash_on_those_shots(monkeypatch):
    monkeypatch.setattr(example, "GAME_ART", LAST_MARAUDER)
    env = PycolabEnv(example.make_game, {str(action): action for action in range(4)})
    with pytest.raises(ValueError, match="cannot be empty"):
        for seed in range(0, 300, 3):
            trajectory(env, seed, restless(seed * 3))


def test_environments_neither_use_nor_disturb_the_global_generators():
    def draws():
        return np.random.normal(), np.random.random(), random.random()

    def seed_globals(seed):
        np.random.seed(seed)
        random.seed(seed)
        np.random.normal()

    seed_globals(1)
    expected = draws()
    seed_globals(1)
    first = trajectory(Marauders(), 5, lambda _: 3)
    assert draws() == expected
    other = Marauders()
    other.reset(seed=6)
    assert trajectory(Marauders(), 5, lambda _: (draws(), other.step(3)) and 3) == first


def test_numpy_is_as_it_was_for_others():
    Marauders()
    with pytest.raises(TypeError):
        np.vstack(row for row in np.eye(2))


def test_random_play_scores_as_published_and_cannot_quit():
    agent = gameagents.load("random", game="marauders")
    assert agent.interface.action.labels("action") == ("left", "right", "fire", "wait")
    assert gameagents.evaluate(agent, 1000).mean_return == pytest.approx(48, abs=5)


@pytest.mark.parametrize(
    "name, arguments",
    [
        ("apprehend", ()),
        ("classics.cliff_walk", ()),
        ("shockwave", (0,)),
        ("warehouse_manager", (0,)),
        ("ordeal", ()),
    ],
)
def test_the_adapter_takes_other_pycolab_games(name, arguments):
    module = import_game(f"pycolab.examples.{name}")
    characters = [chr(code) for code in range(32, 127)] if name in ("ordeal", "shockwave") else None
    env = PycolabEnv(
        lambda: module.make_game(*arguments),
        {"a": 0, "b": 1, "c": 2},
        characters=characters,
        render_mode="rgb_array",
    )
    episodes = []
    for _ in range(2):
        steps = [env.reset(seed=3)[0]]
        for action in (0, 2, 1, 1, 2, 0):
            board, reward, *_ = env.step(action)
            assert board in env.observation_space and isinstance(reward, float)
            steps.append(board)
        episodes.append(np.array(steps))
    assert (episodes[0] == episodes[1]).all() and (episodes[0] != episodes[0][0]).any()
    assert env.render().shape[2] == 3


def test_games_import_without_curses(monkeypatch):
    for name in ("curses", "pycolab.examples.hello_world"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, "_curses", None)
    assert importlib.util.find_spec("_curses") is None
    assert import_game("pycolab.examples.hello_world").make_game().rows > 0
    assert "curses" not in sys.modules
