from collections import defaultdict

import numpy as np
import pytest
import torch

import gameagents
from gameagents_2048 import rules
from gameagents_2048.env import Game2048
from gameagents_2048.ntuple_kernels import learn, weigh_moves
from gameagents_2048.ntuple_network import NTupleNetwork

GIN = "configs/2048/ntuple.gin"
TUPLES = ((0, 1, 2), (5, 4))
SMALL = {"ntuple.tuples": [[0, 1, 2], [0, 1, 4], [4, 5, 6]], "afterstate_td.thread_steps": 2000}
FLAGS = [word for name, value in SMALL.items() for word in ("--bind", f"{name}={value}")]
LINES = rules.lines_of(4)
GRID = np.arange(16).reshape(4, 4)
SYMMETRIES = [np.rot90(grid, turns).ravel().tolist() for grid in (GRID, GRID.T) for turns in range(4)]


def random_network(tuples=TUPLES, **settings):
    env = Game2048()
    network = NTupleNetwork(env.observation_spec, env.action_spec, tuples=tuples, **settings)
    network.table[:] = np.random.default_rng(0).random(len(network.table), np.float32)
    return network


def naive_moves(board):
    """The legal moves, each with its reward and afterstate."""
    moves = {}
    for move, lines in enumerate(LINES.tolist()):
        after, reward = [0] * 16, 0
        for line in lines:
            tiles = [board[cell] for cell in line if board[cell]]
            for cell in line:
                after[cell] = tiles.pop(0) if tiles else 0
                if tiles and tiles[0] == after[cell]:
                    after[cell] = tiles.pop(0) + 1
                    reward += 2 ** after[cell]
        if after != board:
            moves[move] = reward, after
    return moves


def naive_features(board, tuples):
    for cells in tuples:
        for symmetry in SYMMETRIES:
            tiles, index = [min(board[symmetry[cell]], 15) for cell in cells], 0
            for digit in [tile // 4 for tile in tiles] + [tile % 4 for tile in tiles]:
                index = 4 * index + digit
            yield "cells_" + "_".join(map(str, cells)), index


def naive_value(weights, board, tuples=TUPLES, start=0):
    """In single precision and the kernel's order, as rounding decides between symmetric moves."""
    return sum((weights[name][index] for name, index in naive_features(board, tuples)), np.float32(start))


def with_new_tile(board, generator):
    boards = np.array([board], np.uint8)
    rules._add_tile.py_func(boards, 0, rules._draw.py_func(generator, 0))
    return boards[0].tolist()


def naive_episode(weights, sums, rate, generator, errors):
    """Pauses before each move, and at last gives the score and length."""
    board, last, score, length = with_new_tile([0] * 16, generator), None, 0, 0
    while True:
        board = with_new_tile(board, generator)
        yield None
        moves = list(naive_moves(board).values())
        gains = [naive_value(weights, after, start=reward) for reward, after in moves]
        if last is not None:
            error = max(gains, default=np.float32(0)) - naive_value(weights, last)
            errors.append(abs(float(error)))
            for name, index in naive_features(last, TUPLES):
                total, size = (0, 0) if sums is None else sums[name, index]
                weights[name][index] += np.float32(rate) * error * (abs(total) / size if size else 1)
                if sums is not None:
                    sums[name, index] = total + error, size + abs(error)
        if not moves:
            yield [score, length]
        reward, board = moves[np.argmax(gains)]
        last, score, length = board, score + reward, length + 1


def naive_expectimax(weights, board, depth):
    values = [-np.inf] * 4
    for move, (reward, after) in naive_moves(board).items():
        outcomes = [
            chance * naive_best(weights, [*after[:cell], tile, *after[cell + 1 :]], depth - 1)
            for cell in range(16)
            for tile, chance in [(1, 0.9), (2, 0.1)]
            if depth and after[cell] == 0
        ]
        values[move] = reward + (sum(outcomes) / after.count(0) if depth else naive_value(weights, after))
    return values


def naive_best(weights, board, depth):
    return max((value for value in naive_expectimax(weights, board, depth) if value > -np.inf), default=0)


def test_moves_and_values_against_a_naive_version():
    tuples = ((15, 0, 7, 9, 2, 4), (3,), (1, 2, 6, 10))
    network, generator = random_network(tuples), np.random.default_rng(0)
    boards = generator.integers(1, 4, (100, 16)) + generator.integers(0, 15, (100, 1))
    boards = (boards * (generator.random((100, 16)) < generator.choice([0.4, 0.9, 1], (100, 1)))).astype("u1")
    results = weigh_moves(network.table, network.layout, boards)
    for board, afterstates, rewards, values in zip(boards.tolist(), *results, strict=True):
        moves = naive_moves(board)
        assert rewards.tolist() == [moves[move][0] if move in moves else -np.inf for move in range(4)]
        for move, (_, after) in moves.items():
            assert afterstates[move].tolist() == after
            assert values[move] == naive_value(network.weights(), after, tuples)


@pytest.mark.parametrize("coherent", [False, True])
@np.errstate(over="ignore")
def test_learning_against_a_naive_version(coherent):
    network, weights, rate, steps, seed = random_network(), random_network().weights(), 0.01, 450, 2**62 + 1
    coherence = np.zeros((len(network.table) * coherent, 2), np.float32)
    episodes, total_error = learn(network.table, coherence, network.layout, rate, steps, seed)

    sums, errors, expected = defaultdict(lambda: (0, 0)) if coherent else None, [], []
    arguments = weights, sums, rate, np.array([seed], np.uint64), errors
    games = [naive_episode(*arguments) for _ in range(2)]
    assert [next(game) for game in games] == [None, None]
    while games:
        game = games.pop(0)
        if ending := next(game):
            expected.append(ending)
            if steps > 0:
                games.append(naive_episode(*arguments))
                next(games[-1])
        else:
            steps -= 1
            games.append(game)

    assert len(expected) > 2 and episodes.tolist() == expected
    assert total_error == pytest.approx(sum(errors))
    np.testing.assert_array_equal(network.table, np.concatenate(list(weights.values())))


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_expectimax_against_a_naive_version(depth, monkeypatch):
    monkeypatch.setattr("gameagents_2048.ntuple_network._BOARDS_AT_ONCE", 2)
    network = random_network(search_depth=depth)
    over = [3, 4, 3, 4, 4, 3, 4, 3] * 2
    boards = [over, [*over[:15], 0], [1, 1, 5, 6, 2, 7, 8, 9, 3, 4, 5, 6, 7, 8, 9, 10]]
    expected = [naive_expectimax(network.weights(), board, depth) for board in boards]
    np.testing.assert_allclose(network.move_values(np.array(boards)), expected, rtol=1e-5)
    assert network.move_values(np.array([over])).tolist() == [[-np.inf] * 4]


@pytest.mark.parametrize("coherent", [False, True])
def test_one_thread_resumes_exactly(train, coherent):
    settings = SMALL | {"run.threads": 1, "afterstate_td.temporal_coherence": coherent}
    whole = train(None, settings, gin=GIN, steps=10_000)
    half = train(None, settings, gin=GIN, steps=10_000, callbacks=[lambda status: status.steps > 4000])
    resumed = gameagents.resume(half, progress=False)
    assert half.steps < whole.steps and (resumed.steps, resumed.mean_return) == (
        whole.steps,
        whole.mean_return,
    )
    np.testing.assert_array_equal(resumed.agent.network.table, whole.agent.network.table)


def test_every_thread_plays_games_of_its_own_from_the_initial_value(session):
    settings = SMALL | {"run.threads": 2, "afterstate_td.step_size": 0, "ntuple.initial_value": 480}
    opened = session("2048", settings, model="ntuple", learner="afterstate_td")
    advance = opened.advance()
    half = len(advance.episodes) // 2
    assert torch.get_num_threads() == 2 and 4000 <= advance.steps < 6000
    assert advance.episodes[:half] != advance.episodes[half:]
    assert opened.agent.network.move_values(np.array([1] + [0] * 15)).max() == 480


def test_it_learns_and_goes_through_the_commands(cli, workdir):
    result = cli("run", "--gin", GIN, *FLAGS, "--bind", "run.threads=2", "--steps", 100_000, "--out", "run")
    assert result.status == 0, result.err
    assert "td_error" in (workdir / "run/metrics.jsonl").read_text()
    plain = cli("eval", "run", "--episodes", 10, "--json").json
    assert plain["mean_return"] > 3000
    arguments = ["--bind", "ntuple.search_depth=1"]
    searching = cli("eval", "run", *arguments, "--episodes", 1, "--record", "games", "--json").json
    assert searching["weights_sha256"] == plain["weights_sha256"]
    assert cli("replay", "verify", "games").status == 0
    judging = ["eval", "run", "--replays", "games", "--no-pairs", "--json"]
    assert cli(*judging).json["agreement"] < cli(*judging, *arguments).json["agreement"] == 1
    other = cli("eval", "run", "--bind", "ntuple.tuples=[[0, 1, 3], [0, 1, 4], [4, 5, 6]]")
    assert other.status != 0 and "does not fit this model" in other.err


def test_divergence_keeps_the_last_good_checkpoint(train):
    with pytest.raises(gameagents.RunError, match="step_size"):
        train(None, SMALL | {"afterstate_td.step_size": 50}, gin=GIN, steps=50_000, out="run")
    assert np.isfinite(gameagents.load("run").network.table).all()


@pytest.mark.parametrize(
    "binding, complaint",
    [
        ("game2048.size=5", "4 x 4"),
        ("run.game='gym/CartPole-v1'", "only 2048"),
        ("run.model='mlp'", "only the model 'ntuple'"),
        ("run.learner='ppo'", "is not a torch module"),
        ("ntuple.tuples=[]", "1 to 16 different tuples"),
        ("ntuple.tuples=[[0], [0]]", "1 to 16 different tuples"),
        ("ntuple.tuples=[[0, 0]]", "1 to 6 different cells"),
        ("ntuple.tuples=[[0, 1, 2, 3, 4, 5, 6]]", "1 to 6 different cells"),
        ("ntuple.tuples=[[16]]", "at most 15"),
        ("env.action_repeat=2", "whole games"),
        ("env.max_episode_steps=9", "whole games"),
    ],
)
def test_what_cannot_work_is_refused(cli, binding, complaint):
    result = cli("run", "--gin", GIN, *FLAGS, "--bind", binding, "--steps", 1)
    assert result.status == 2 and complaint in result.err
