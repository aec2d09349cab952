import gymnasium
import numpy as np
import pytest
import torch
from scipy.stats import chisquare

import gameagents
import toy_games
from gameagents.envs.stepper import Step
from gameagents.learners import replay_collector
from gameagents.learners.replay_buffer import ReplayBuffer
from gameagents.learners.sum_tree import SumTree
from gameagents.policy.preprocessing import Grayscale, Resize, StackFrames, Trail
from gameagents.storage.replay_file import Steps

ONLY_PLAYING = {"dqn.random_steps": 10**6, "dqn.epsilon": 1, "dqn.steps_per_update": 2, "run.threads": 1}
ONLY_PLAYING |= {"run.model": "mlp", "mlp.hidden": [2]}


def numbered_memory(size, kept=0, history=0):
    return ReplayBuffer({"id": np.zeros(1, int)}, {"id": np.zeros(1, int)}, size, kept, 0.9, history)


def keep_episode(memory, length):
    ids = {"id": np.arange(-length - 1, -1)}
    return memory.keep(Steps(ids, ids, np.ones(length), np.zeros(length, bool), {}), {"id": [-1]}, True)


@pytest.mark.parametrize("size", [1, 16, 17, 300, 5000])
def test_the_sum_tree_equals_a_search_of_the_running_total(size):
    random, tree, weights = np.random.default_rng(size), SumTree(size), np.zeros(size)
    for _ in range(5):
        places = random.permutation(size)[: size // 2 + 1]
        weights[places] = random.random(len(places)) * (np.arange(len(places)) % 3 < 2)
        tree.set(places, weights[places])
    shares = random.random(500)
    assert tree.total == pytest.approx(weights.sum())
    assert (tree.find(shares) == np.searchsorted(weights.cumsum(), shares * weights.sum())).all()
    assert tree.find(np.array([0.0, 1.0])).tolist() == np.flatnonzero(weights)[[0, -1]].tolist()


def test_draws_follow_the_priorities_even_after_a_million_changes():
    random, memory = np.random.default_rng(0), numbered_memory(1000)
    every = np.arange(1000)
    for _ in range(1000):
        memory.priorities.set(every, np.exp(random.normal(0, 10, 1000)))
    memory.priorities.set(every, 0.0)
    memory.prioritize(np.array([3, 500, 998]), np.array([1.0, 1.0, 100.0]))
    assert memory.priorities.total == 102
    with torch.random.fork_rng():
        torch.manual_seed(0)
        slots, counts = np.unique([memory.draw(1) for _ in range(2040)], return_counts=True)
    assert slots.tolist() == [3, 500, 998] and chisquare(counts, [20, 20, 2000]).pvalue > 0.01
    assert np.unique(memory.draw(102), return_counts=True)[1].tolist() == [1, 1, 100]  # stratified


@pytest.mark.parametrize("size, history", [(1000, 0), (12, 0), (31, 2)])
def test_returns_and_histories_equal_those_of_a_plain_list_of_episodes(size, history):
    """Observation n is followed by action n and reward n. Games end in all three ways."""
    random, memory = np.random.default_rng(0), numbered_memory(size, kept=4, history=history)
    keep_episode(memory, 3)
    fresh = iter(range(1, 10**6))
    playing = [[next(fresh)] for _ in range(3)]
    episode_of, game_over = {}, set()
    for _ in range(60):
        starts, before = np.array([(len(episode) == 1, episode[-1]) for episode in playing]).T
        terminated, truncated, void = random.integers(10, size=3) == np.arange(3)[:, None]
        ended, final = np.flatnonzero(terminated | truncated | void), []
        for game, episode in enumerate(playing):
            if not void[game]:
                episode_of[episode[-1]] = episode
                episode.append(next(fresh))
            if terminated[game]:
                game_over.add(episode[-1])
            if game in ended:
                final.append(episode[-1])
                playing[game] = [next(fresh)]
        step = Step(before, terminated, truncated, void, ended, {"id": np.array(final)})
        after = np.array([episode[-1] for episode in playing])
        memory.add(starts > 0, {"id": before}, {"id": before}, step, {"id": after})

        ids, slots = memory.observations["id"], 4 + np.flatnonzero(memory.priorities.weights[4:])
        assert len(set(ids[ids != 0])) == (ids != 0).sum() and set(before[~void]) <= set(ids[slots])
        assert (memory.actions["id"][slots] == ids[slots]).all()
        trail = np.array([ids[earlier] for earlier, _ in memory.trail(slots)]).T
        for slot, shown, reward, discount, later in zip(slots, trail, *memory.returns(slots, 3), strict=True):
            episode = episode_of[ids[slot]]
            time = episode.index(ids[slot])
            *paid, last = episode[time : time + 4]
            assert reward == pytest.approx(sum(0.9**delay * pay for delay, pay in enumerate(paid)))
            assert discount == pytest.approx(0 if last in game_over else 0.9 ** len(paid))
            assert last in game_over or ids[later] == last
            assert shown.tolist() == [episode[max(time - back, 0)] for back in range(history, -1, -1)]
    assert len(slots) == len(episode_of) if size == 1000 else len(slots) > size // 2
    assert ids[:4].tolist() == [-4, -3, -2, -1] and memory.priorities.weights[:4].tolist() == [1, 1, 1, 0]


def test_new_steps_get_the_highest_priority_so_far():
    memory = numbered_memory(10, kept=4)
    memory.prioritize(keep_episode(memory, 1)[:1], np.array([7.0]))
    ids, no = {"id": np.ones(1)}, np.zeros(1, bool)
    memory.add(~no, ids, ids, Step(np.ones(1), no, no, no, np.zeros(0, int), {}), ids)
    assert memory.priorities.weights[4:].tolist() == [7] + [0] * 9


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_no_stored_step_leads_from_a_final_observation_to_a_reset(session, mode):
    learner = session(
        "counters", ONLY_PLAYING | {"counters.mode": mode}, learner="dqn", num_envs=2
    ).trainer.learner
    steps, memory = learner.advance(0).steps, learner.buffer
    slots, times = np.flatnonzero(memory.priorities.weights), memory.observations["observation"][:, 0]
    reward, discount, later = memory.returns(slots, 1)
    assert len(slots) == steps and (reward == 1).all() and set(times[slots][discount == 0]) == {1, 2}
    assert (times[later] == times[slots] + 1)[discount > 0].all()


class Pixels:
    observation_space = gymnasium.spaces.Box(0, 255, (40, 50, 3), np.uint8)

    def observe(self):
        return self.np_random.integers(256, size=(40, 50, 3), dtype=np.uint8)


@pytest.mark.parametrize(
    "game, entry, steps, stored_shape",
    [
        ("counter", "observation", [Grayscale(), Resize(height=4, width=5), StackFrames()], (4, 5, 1)),
        ("errands", "screen", [Trail(steps=3)], (1, 4, 6)),
        ("errands", "screen", [Trail(steps=2), StackFrames(frames=2)], (1, 4, 6)),
    ],
)
def test_a_frame_is_stored_once_in_its_own_type_and_drawn_as_it_was_seen(
    session, monkeypatch, game, entry, steps, stored_shape
):
    for name in ("observation_space", "observe"):
        monkeypatch.setattr(toy_games.Counter, name, getattr(Pixels, name))
    settings = ONLY_PLAYING | {"preprocess.entries": {entry: steps}, "dqn.steps_per_update": 0.5}
    learner = session(game, settings, learner="dqn", num_envs=1).trainer.learner
    seen = []
    learner.network.register_forward_pre_hook(lambda _, given: seen.append(given[0][entry]))
    learner.advance(0)
    stored, slots = learner.buffer.observations[entry], np.flatnonzero(learner.buffer.priorities.weights)
    assert (stored.dtype, stored.shape[1:]) == (np.uint8, stored_shape) and slots.tolist() == list(range(16))
    assert torch.equal(learner.collector.inputs(slots)[entry], torch.cat(seen))


def test_a_memory_that_will_not_fit_is_refused_with_its_size(cli, toys, workdir, monkeypatch):
    monkeypatch.setattr(replay_collector, "machine_bytes", lambda: 8 * 10**9)
    settings = ["--bind", "run.learner='dqn'", "--bind", "dqn.memory_steps=1e9"]
    result = cli("run", *toys, "--game", "counter", "--steps", 10, *settings)
    assert result.status == 2 and not list(workdir.iterdir())
    assert "of 45 bytes each, take 45.0 GB" in result.err and "has 8.0 GB" in result.err


def test_a_memory_too_small_for_the_games_is_refused(train):
    with pytest.raises(gameagents.InputError, match="at least 8 for 2 games"):
        train("counter", {"dqn.memory_steps": 7}, learner="dqn")


def test_even_draws_ignore_priorities_but_never_give_an_empty_slot():
    memory = numbered_memory(10, kept=8)
    slots = keep_episode(memory, 3)
    memory.prioritize(slots[:1], np.array([100.0]))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        drawn, counts = np.unique([memory.draw_evenly(32)[0] for _ in range(600)], return_counts=True)
    assert drawn.tolist() == [0, 1, 2] and chisquare(counts).pvalue > 0.01
