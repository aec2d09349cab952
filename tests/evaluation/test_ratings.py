import json
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize

import gameagents
import seat_games
from gameagents.evaluation.ratings import elo_ratings
from gameagents.storage.checkpoints import read_checkpoint

FLAG = "--plugin", seat_games.__file__
CONTEST = {"plugins": [seat_games]}


@pytest.mark.parametrize("seed", range(3))
def test_ratings_are_the_likeliest_and_have_a_mean_of_zero(seed):
    points = np.random.default_rng(seed).integers(0, 3, (4, 4)) ** 6 * (1 - np.eye(4))

    def surprise(elo):
        pairs = ((i, j) for i in range(4) for j in range(4) if i != j)
        return sum((points[i, j] + 0.5) * np.log1p(10 ** ((elo[j] - elo[i]) / 400)) for i, j in pairs)

    naive = 400 * optimize.minimize(lambda x: surprise(400 * x), np.zeros(4)).x
    assert elo_ratings(points)[0] == pytest.approx(naive - naive.mean(), abs=0.5)


def test_the_errors_match_the_spread_of_repeated_tournaments():
    generator, true = np.random.default_rng(0), np.array([-150, 0, 150])
    chances, results = 1 / (1 + 10 ** ((true - true[:, None]) / 400)), []
    for _ in range(200):
        wins = np.triu(generator.binomial(100, chances), 1)
        results.append(elo_ratings(wins + np.tril(100 - wins.T, -1)))
    ratings, errors = np.swapaxes(results, 0, 1)
    assert ratings.std(0) == pytest.approx(errors.mean(0), rel=0.15)


def test_a_round_robin_swaps_the_sides_and_ranks_the_agents(cli, train):
    train("contest", {"env.team": 0}, out="new", **CONTEST)
    result = cli("rate", "random", "scripted", "new", "--episodes", 20, "--json", *FLAG).json
    best, *others = result["ratings"]
    assert best["name"] == "scripted" and all(best["ci95"][0] > other["ci95"][1] for other in others)
    assert [each["wins"] + each["draws"] + each["losses"] for each in result["pairings"]] == [40] * 3
    assert (
        "random against scripted: 0 wins" in cli("rate", "random", "scripted", "--game", "contest", *FLAG).out
    )


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["random", "--game", "contest"], "2 to 100 agents"),
        (["random", "random", "--game", "contest"], "named twice"),
        (["random", "scripted"], "needs a game"),
        (["random", "scripted", "--game", "relay"], "no rivals"),
        (["random", "scripted", "--game", "2048"], "no rivals"),
    ],
)
def test_what_cannot_be_rated_is_refused(cli, arguments, complaint):
    result = cli("rate", *arguments, *FLAG)
    assert result.status == 2 and complaint in result.err


def test_a_run_scores_itself_without_learning_anything_else_and_keeps_the_best(train):
    settings = {"opponent.player": "self", "ppo.rollout_steps": 8}
    scoring = {"evaluation.every_steps": 64, "evaluation.opponents": ["random", "scripted"]}
    scoring |= {"evaluation.episodes": 10, "checkpoint.keep_last": 1}
    plain, scored = (train("contest", settings | more, steps=208, **CONTEST) for more in ({}, scoring))
    assert all((scored.agent.weights()[name] == own).all() for name, own in plain.agent.weights().items())
    lines = map(json.loads, Path(scored, "metrics.jsonl").read_text().splitlines())
    lines = [line for line in lines if "eval/win_rate" in line]
    assert [line["steps"] for line in lines] == [64, 128, 192, 208]
    assert all(line["eval/win_rate"] == line["eval/random/win_rate"] / 2 for line in lines)
    best = max(reversed(lines), key=lambda line: line["eval/mean_return"])
    assert read_checkpoint(Path(scored, "checkpoints/best.safetensors")).about["steps"] == best["steps"]
    assert gameagents.resume(scored, steps=224, progress=False, **CONTEST).steps == 224


@pytest.mark.parametrize(
    ("game", "every", "opponent", "complaint"),
    [
        ("contest", None, "random", "needs evaluation.every_steps"),
        ("contest", 10, "self", "cannot include 'self'"),
        ("contest", 10, "nobody", "evaluation.opponents.*nobody"),
        ("relay", 10, "random", "no seat for an opponent"),
    ],
)
def test_a_wrong_opponent_is_refused_before_training(train, game, every, opponent, complaint):
    with pytest.raises(gameagents.InputError, match=complaint):
        train(
            game, {"evaluation.every_steps": every, "evaluation.opponents": [opponent]}, out="run", **CONTEST
        )
    assert not Path("run").exists()
