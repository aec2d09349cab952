import importlib.util

import numpy as np
import pyspiel
import pytest
from gymnasium import spaces
from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test

import gameagents
import seat_games
import test_opponents
from gameagents.envs import LoadedGame
from gameagents.testing import check_game
from gameagents_pettingzoo import aec_env, parallel_env
from gameagents_pettingzoo.games import _registered
from gameagents_pettingzoo.padding import Padding

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def make(game, **settings):
    return LoadedGame(game, settings=settings).make()


def random_actions(observation, generator):
    masks = observation["seats"]["action_mask"]
    return (generator.random(masks.shape) * masks).argmax(1)


@pytest.mark.parametrize(
    ("name", "teams"),
    [
        ("classic.tictactoe_v3", (0, 1)),
        ("classic.rps_v2", (0, 1)),
        ("classic.hanabi_v5", (0, 0)),
        ("mpe.simple_spread_v4", (0, 0, 0)),
        ("mpe.simple_speaker_listener_v4", (0, 0)),
        ("mpe.simple_tag_v4", (0, 0, 0, 1)),
        ("mpe.simple_crypto_v3", (0, 1, 1)),
    ],
)
def test_teams_are_inferred(name, teams):
    assert make(f"pettingzoo/{name}").seats.teams == teams


@pytest.mark.parametrize("api", ["aec", "parallel"])
def test_both_interfaces_give_pettingzoos_own_observations_rewards_and_state(api):
    name = "mpe.simple_speaker_listener_v4"
    ours, theirs = (
        make(f"pettingzoo/{name}", **{"pettingzoo.api": api}),
        _registered("parallel", name)[name].make(),
    )
    (observation, _), (seen, _) = ours.reset(seed=5), theirs.reset(seed=5)
    generator = np.random.default_rng(0)
    assert observation["seats"]["action_mask"][0].tolist() == [1, 1, 1, 0, 0]
    while theirs.agents:
        actions = generator.integers(3, size=2)
        np.testing.assert_array_equal(observation["state"], theirs.state())
        for _ in range(2 if api == "aec" else 1):
            for seat in np.flatnonzero(observation["acting"]):
                own = seen[theirs.possible_agents[seat]]
                np.testing.assert_array_equal(
                    observation["seats"]["observation"][seat], np.pad(own, (0, 11 - len(own)))
                )
            observation, _, terminated, truncated, _ = ours.step(actions)
        seen, rewards, *_ = theirs.step(dict(zip(theirs.agents, actions, strict=True)))
        assert observation["rewards"].tolist() == list(rewards.values())
    assert truncated and not terminated and observation["acting"].all()


def test_spaces_that_cannot_be_padded_are_refused():
    with pytest.raises(gameagents.InputError, match="cannot be padded"):
        Padding([spaces.Discrete(2)] * 2, [spaces.Discrete(2), spaces.Box(0, 1, (2,))], has_masks=False)


def test_chance_hidden_information_and_rewards_are_openspiels():
    env, generator = make("openspiel/kuhn_poker(players=3)"), np.random.default_rng(0)
    cards = []
    for seed in range(400):
        observation, _ = env.reset(seed=seed)
        cards.append(env.state.history()[0])
        total = np.zeros(3)
        while not env.state.is_terminal():
            [seat] = np.flatnonzero(observation["acting"])
            assert observation["seats"]["observation"][seat].tolist() == env.state.information_state_tensor(
                seat
            )
            assert np.count_nonzero(observation["seats"]["observation"].any(1)) == 1
            observation, *_ = env.step(random_actions(observation, generator))
            total += observation["rewards"]
        assert total.tolist() == env.state.returns()
    assert np.bincount(cards).min() > 75


def test_a_game_that_the_deal_decides_has_one_step(monkeypatch):
    env = make("openspiel/tic_tac_toe")
    finished = pyspiel.load_game("tic_tac_toe").new_initial_state()
    for move in (0, 3, 1, 4, 2):
        finished.apply_action(move)
    monkeypatch.setattr(env, "_game", type("Dealt", (), {"new_initial_state": lambda self: finished})())
    assert env.reset(seed=0)[0]["acting"].any()
    observation, _, terminated, *_ = env.step(np.zeros(2, int))
    assert terminated and observation["rewards"].tolist() == [1, -1]


@pytest.mark.parametrize(
    "game",
    [
        "pettingzoo/classic.leduc_holdem_v4",
        "pettingzoo/mpe.simple_adversary_v3",
        "openspiel/goofspiel(num_cards=4)",
        "openspiel/negotiation",
        "openspiel/catch",
    ],
)
def test_a_game_passes_the_checks_trains_and_records(cli, game):
    check_game(game, max_steps=6)
    small = [
        "--bind",
        "run.num_envs=2",
        "--bind",
        "learner.rollout_steps=8",
        "--bind",
        "preprocess.calibrate=False",
    ]
    assert cli("run", "--game", game, "--steps", 32, "--out", "run", *small).status == 0
    assert cli("eval", "run", "--episodes", 2, "--record", "games").status == 0
    assert cli("replay", "verify", "games").status == 0


def test_an_agent_learns_to_beat_random_play(train):
    settings = {"learner.rollout_steps": 16, "linear.start": 0.01}
    run = train("openspiel/tic_tac_toe", settings, steps=8000, num_envs=32)
    assert gameagents.evaluate(run.agent, 200, greedy=True).win_rate > 0.75


@pytest.mark.parametrize(
    ("game", "binding", "complaint"),
    [
        ("pettingzoo/classic.conect_four_v3", "run.seed=0", "Did you mean 'classic.connect_four_v3'"),
        ("pettingzoo/classic.go_v6", "pettingzoo.api='parallel'", "has no parallel interface"),
        ("pettingzoo/classic.go_v6", "pettingzoo.kwargs={'size': 3}", "refuses them"),
        ("openspiel/tic_tac_to", "run.seed=0", "Did you mean 'tic_tac_toe'"),
        ("openspiel/go(size=9)", "run.seed=0", "cannot load"),
        ("openspiel/cribbage", "run.seed=0", "gives no tensors"),
        ("openspiel/crossword", "run.seed=0", "gives no tensors"),
        ("openspiel/mfg_garnet", "run.seed=0", "mean-field"),
        ("openspiel/hex", "openspiel.tensor='information_state'", "gives only the 'observation'"),
    ],
)
def test_a_game_that_cannot_be_played_is_refused_with_the_reason(cli, game, binding, complaint):
    result = cli("run", "--game", game, "--bind", binding)
    assert result.status == 2 and complaint in result.err


@pytest.mark.parametrize(
    ("module", "game", "extra"),
    [
        ("pettingzoo", "pettingzoo/classic.go_v6", "pettingzoo"),
        ("mpe2", "pettingzoo/mpe.simple_v3", "pettingzoo"),
        ("pyspiel", "openspiel/hex", "openspiel"),
    ],
)
def test_a_missing_library_says_how_to_install_it(cli, monkeypatch, module, game, extra):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        "importlib.util.find_spec", lambda name, *rest: None if name == module else find(name, *rest)
    )
    result = cli("run", "--game", game)
    assert result.status == 2 and f"pip install '.[{extra}]'" in result.err


@pytest.mark.parametrize("game", ["smac/MMM", "sc2/per_unit/DefeatRoaches", "contest"])
def test_our_simultaneous_games_pass_pettingzoos_tests(game, monkeypatch, tmp_path):
    monkeypatch.setenv("SC2PATH", str(tmp_path))
    parallel_api_test(parallel_env(game, plugins=[seat_games]), num_cycles=60)
    parallel_seed_test(lambda: parallel_env(game, plugins=[seat_games]), num_cycles=10)
    api_test(aec_env(game, plugins=[seat_games]), num_cycles=30)


@pytest.mark.parametrize("game", ["nim", "relay", "openspiel/tic_tac_toe"])
def test_our_games_in_turns_pass_pettingzoos_tests(game):
    plugins = [seat_games, *test_opponents.PLUGINS]
    api_test(aec_env(game, plugins=plugins), num_cycles=30)
    with pytest.raises(gameagents.InputError, match="use aec_env"):
        parallel_env(game, plugins=plugins)
