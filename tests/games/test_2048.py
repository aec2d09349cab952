import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gameagents
from gameagents_2048.afterstates import Afterstates, _Lines
from gameagents_2048.env import Game2048


def naive_move(board, action):
    """Turn the board so that the move goes left, and slide each row."""
    reward, rows = 0, []
    for row in np.rot90(board, action).tolist():
        tiles, merged = [tile for tile in row if tile], []
        while tiles:
            tile = tiles.pop(0)
            if tiles and tiles[0] == tile:
                tile = tiles.pop(0) + 1
                reward += 2**tile
            merged.append(tile)
        rows.append(merged + [0] * (len(row) - len(merged)))
    return np.rot90(np.array(rows), -action), reward


def naive_mask(board):
    return [int((naive_move(board, action)[0] != board).any()) for action in range(4)]


def play(board, action, seed=0):
    env = Game2048(size=len(board), autoreset_mode="Disabled")
    env.reset(seed=seed)
    env.set_state({**env.get_state(), "boards": np.array(board)})
    observation, reward, terminated, *_ = env.step(np.array([action]))
    return observation["board"][0], observation["action_mask"][0].tolist(), reward[0], terminated[0]


@given(st.integers(2, 6), st.integers(0, 10**6))
def test_moves_against_a_naive_version(size, seed):
    generator = np.random.default_rng(seed)
    board = generator.integers(1, 5, (size, size)) * (
        generator.random((size, size)) < generator.choice([0.5, 0.9, 1])
    )
    for action in range(4):
        slid, expected_reward = naive_move(board, action)
        after, mask, reward, terminated = play(board, action, seed)
        new = after != slid
        assert new.sum() == naive_mask(board)[action] and not slid[new].any() and set(after[new]) <= {1, 2}
        assert (reward, mask, terminated) == (expected_reward, naive_mask(after), not any(mask))


def test_tiles_past_32768_and_one_merge_a_tile():
    board, _, reward, _ = play([[15, 15, 16, 16], [1, 1, 1, 1], [0] * 4, [0] * 4], 0)
    assert board[:2, :2].tolist() == [[16, 17], [2, 2]] and reward == 65536 + 131072 + 8


def test_new_tiles_are_uniform_and_one_in_ten_is_a_four():
    boards = Game2048(20_000).reset(seed=0)[0]["board"].reshape(-1, 16)
    assert ((boards > 0).sum(1) == 2).all()
    assert (boards == 2).sum() / 40_000 == pytest.approx(0.1, abs=0.01)
    assert (boards > 0).mean(0) == pytest.approx([1 / 8] * 16, abs=0.01)


def test_random_play_scores_as_published():
    result = gameagents.evaluate(gameagents.load("random", game="2048"), 2000)
    assert (result.mean_return, result.mean_length) == pytest.approx((1093, 118), rel=0.04)


def test_the_id_may_be_a_bare_number_and_the_size_reaches_workers(cli, workdir):
    (workdir / "my.gin").write_text("run.game = 2048\ngame2048.size = 3\nenv.workers = 2\nrun.num_envs = 2")
    assert cli("run", "--gin", "my.gin", "--steps", 10, "--out", "run").status == 0
    assert gameagents.load("run").interface.observation["board"].shape == (1, 3, 3)


def test_wrong_sizes_and_actions_are_refused():
    with pytest.raises(gameagents.InputError, match="size"):
        gymnasium.make("gameagents/2048-v0", size=1)
    with pytest.raises(ValueError, match="left"):
        play([[1, 0], [0, 0]], 4)


@pytest.mark.parametrize("size", [3, 5])
def test_the_afterstate_model_judges_the_boards_that_the_moves_leave(size):
    env = Game2048(size=size)
    model = Afterstates(env.observation_spec, env.action_spec)
    boards = np.random.default_rng(0).integers(4, size=(30, size, size))
    logits = model({"board": torch.tensor(boards[:, None])}).logits["action"]
    after = torch.tensor(np.array([[naive_move(board, move)[0] for move in range(4)] for board in boards]))
    inputs = _Lines().describe(torch.cat([after, after.transpose(2, 3)], 2).float()).flatten(2)
    torch.testing.assert_close(logits, model.out(model.second(model.first(inputs).relu()).relu()).squeeze(2))
