import numpy as np
import pytest

import card_games
import gameagents
from gameagents.replays import Replay, find_replays
from gameagents.specs import ActionSpec, Categorical
from gameagents.testing import check_game, examine_game

CARDS = {"plugins": [card_games]}


def shuffled(observation, order):
    return {key: array[order] for key, array in observation.items()}


def test_the_best_card_is_learnt(train):
    run = train("best_card", {"auto.hidden": (32,)}, steps=4000, num_envs=16, **CARDS)
    assert gameagents.evaluate(run.agent, 100, greedy=True).mean_return > 0.9


@pytest.mark.parametrize("settings", [{}, {"network.core": "gru"}, {"network.critic": "separate"}])
def test_the_order_of_a_hand_changes_nothing(train, settings):
    agent = train("flush", settings | {"learner.learning_rate": 0.01}, **CARDS).agent
    env, generator = agent.make_env(), np.random.default_rng(0)
    for seed in range(5):
        observation, order = env.reset(seed=seed)[0], generator.permutation(card_games.HAND)
        other = shuffled(observation, order)
        assert agent.probabilities(other)["lead"] == pytest.approx(
            agent.probabilities(observation)["lead"][order], abs=1e-5
        )
        assert agent.value(other) == pytest.approx(agent.value(observation), abs=1e-4)
        first, second = agent.act_batch([observation, other], greedy=True)
        assert (
            order[second["lead"]] == first["lead"] and (second["discards"] == first["discards"][order]).all()
        )
        agent.reset()


def test_a_later_head_sees_which_card_was_chosen(train):
    settings = {"auto.hidden": (32,), "learner.learning_rate": 0.003}
    run = train("flush", settings, steps=6000, num_envs=16, **CARDS)
    agent, env = run.agent, card_games.Flush()
    observation = env.reset(seed=1)[0]
    observation["hand"][:4], observation["hand"][4:] = [[1, 3, 0], [1, 5, 0], [1, 7, 1], [1, 9, 1]], 0
    observation["playable"][:] = observation["hand"][:, 0]
    player, arrays = agent.player(1), agent.interface.encode([observation])
    actions = player.act(np.zeros(1, int), arrays)
    best = [player.assess(actions | {"lead": np.array([lead])}).best["discards"][0, :4] for lead in (0, 2)]
    assert np.array_equal(best, [[1, 1, 0, 0], [0, 0, 1, 1]])


@pytest.mark.parametrize(
    ("learner", "model"), [("dqn", "auto"), ("acktr", "auto"), ("trpo", "auto"), ("ppo", "mlp")]
)
def test_masked_switches_work_with_other_learners_and_models(train, learner, model):
    """The game fails on any card that its mask forbids."""
    settings = {"dqn.random_steps": 16} if learner == "dqn" else {}
    run = train("flush", settings, learner=learner, model=model, out="run", **CARDS)
    agent = gameagents.load("run", **CARDS)
    score = gameagents.evaluate(agent, 20, record="games")
    assert score.returns == gameagents.evaluate(run.agent, 20).returns
    assert Replay(find_replays(["games"])[0]).interface.action == card_games.Flush.action_spec


@pytest.mark.xdist_group("onnx")
def test_a_game_of_sets_is_checked_and_exported(train):
    check_game("flush", **CARDS)
    assert gameagents.export(train("flush", **CARDS).agent, "flush.onnx") < 1e-3


def test_a_pointer_needs_a_mask_and_a_set_of_its_size(monkeypatch):
    with pytest.raises(ValueError, match="needs a mask"):
        ActionSpec({"action": Categorical(12, over="hand")})
    monkeypatch.setattr(card_games.BestCard, "observation_spec", {})
    assert "declared as Entities of 12" in examine_game("best_card", **CARDS)[0].detail


def test_a_run_keeps_the_chain_of_heads_of_the_agent_that_it_starts_from(train):
    train("flush", {"network.autoregressive": False}, out="plain", **CARDS)
    assert not train("flush", {"start.agent": "plain"}, **CARDS).agent.network_settings.autoregressive
