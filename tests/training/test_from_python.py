import threading

import gymnasium
import numpy as np
import pytest
import torch

import gameagents
import manual
import seat_games
import toy_games


def same_weights(first, second):
    return all((second.weights()[name] == array).all() for name, array in first.weights().items())


def test_an_environment_a_function_and_a_class_train_as_the_plugins_game_does(train):
    original = toy_games.Recall()
    named, *given = (
        train(game).agent for game in ("recall", original, toy_games.Recall, lambda: toy_games.Recall())
    )
    assert all(same_weights(named, agent) and agent.game == "python/Recall" for agent in given)
    assert not hasattr(original, "time")


def test_a_given_environment_reaches_workers_and_must_be_given_again(train):
    def make():
        return gymnasium.make("CartPole-v1", max_episode_steps=3)

    run = train(make, {"env.workers": 1}, out="run")
    assert run.mean_return == 3
    with pytest.raises(gameagents.InputError, match="Give it again, as game="):
        gameagents.evaluate(gameagents.load("run"), 1)
    assert gameagents.evaluate(
        gameagents.load("run", game=make(), settings={"env.workers": 0}), 2
    ).returns == [3, 3]
    assert gameagents.resume("run", game=make, steps=128, progress=False).steps == 128


def test_what_is_no_environment_or_cannot_be_copied_is_refused(train):
    locked = toy_games.Recall()
    locked.lock = threading.Lock()
    for game, complaint in [(locked, "Give a function"), (3, "not int"), (lambda: None, "not NoneType")]:
        with pytest.raises(gameagents.InputError, match=complaint):
            train(game)


def test_the_manuals_example_asks_the_agent_in_a_callback(workdir):
    names = {}
    exec(manual.blocks("commands.md", "python")[0], names)
    assert names["values"][0] != names["values"][-1] == names["run"].agent.value(names["observation"])


def test_a_callback_can_score_the_agent_and_training_keeps_its_precision(train):
    plain = train("recall", {"run.precision": "bf16"}, steps=192)
    scored = train(
        "recall",
        {"run.precision": "bf16"},
        steps=192,
        callbacks=[lambda s: not gameagents.evaluate(s.agent, 2)],
    )
    assert same_weights(plain.agent, scored.agent)


@pytest.mark.parametrize("game", ["gym/Taxi", "gym/CartPole-v1", "recall", "errands"])
def test_a_list_and_a_vector_environments_batch_get_the_actions_of_single_calls(train, game):
    agent = train(game).agent
    vector = gymnasium.vector.SyncVectorEnv([agent.make_env] * 3)
    batch, info = vector.reset(seed=[0, 1, 2])
    singles, infos = map(list, zip(*(agent.make_env().reset(seed=seed) for seed in range(3)), strict=True))
    expected = [agent.act(*pair, greedy=True) for pair in zip(singles, infos, strict=True)]
    np.testing.assert_equal(agent.act_batch(singles, infos, greedy=True), expected)
    actions = agent.act_batch(batch, info, greedy=True)
    np.testing.assert_equal(list(gymnasium.vector.utils.iterate(vector.action_space, actions)), expected)
    values = [agent.value(*pair) for pair in zip(singles, infos, strict=True)]
    assert agent.value(batch, info) == pytest.approx(values, abs=1e-4) == agent.value(singles, infos)


def test_probabilities_are_those_of_sampling_and_disturb_neither_memory_nor_chance(train):
    agent = train("recall", {"network.core": "gru", "learner.learning_rate": 0.03}, steps=512).agent
    env = agent.make_env()
    observation, _ = env.reset(seed=0)
    assert agent.probabilities(observation).tolist() == [1, 0, 0, 0]
    for _ in range(3):
        agent.act_batch([observation] * 2000)
        observation = env.step(0)[0]
    agent.reset(np.arange(2000) == 0)
    state = torch.get_rng_state()
    chances = agent.probabilities([observation] * 2000)
    assert (agent.probabilities([observation] * 2000) == chances).all() and state.equal(torch.get_rng_state())
    assert chances[0] == pytest.approx(agent.probabilities(observation), abs=1e-5) != chances[1]
    drawn = np.bincount(agent.act_batch([observation] * 2000), minlength=4) / 2000
    assert drawn == pytest.approx(chances[1], abs=0.05)


def test_each_row_holds_its_own_action(workdir):
    agent = gameagents.load("random", game="gym/Pendulum-v1", settings={"env.action_repeat": 2})
    observations = np.zeros((2, 3), np.float32)
    first = agent.act_batch(observations)
    agent.reset([1])
    second, third = agent.act_batch(observations), agent.act_batch(observations)
    assert (first == second).ravel().tolist() == [True, False] == (second != third).ravel().tolist()


def test_a_team_has_values_by_seat_and_a_baseline_has_none(train):
    agent = train("contest", plugins=[seat_games]).agent
    env = agent.make_env()
    whole, _ = env.reset(seed=0)
    assert agent.probabilities(whole).shape == (3, 4) and agent.value([whole, whole]).shape == (2, 3)
    assert agent.value(env.seats.observation_of(2, whole)) == pytest.approx(agent.value(whole)[2], abs=1e-5)
    with pytest.raises(gameagents.InputError, match="neither a policy nor a critic"):
        gameagents.load("random", game="contest", plugins=[seat_games]).value(whole)
    with pytest.raises(gameagents.InputError, match="no observations"):
        agent.act_batch([])
