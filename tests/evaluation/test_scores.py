import json

import numpy as np
import pytest
from scipy import stats

import gameagents
import toy_games
from gameagents.evaluation.statistics import mean_interval


def test_the_interval_is_students():
    values = np.random.default_rng(0).normal(size=7)
    assert mean_interval(values) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert mean_interval([3]) is None and mean_interval([3, 3]) == (3, 3)


def test_json_has_the_public_fields_and_repeats(cli, toys, train):
    train("errands", out="run")
    result, again, other = (
        cli("eval", "run", "--episodes", 30, "--seed", s, "--json", *toys).json for s in (1, 1, 2)
    )
    assert result == again and result["returns"] != other["returns"]
    assert (result["game"], result["backend"], result["episodes"], result["mean_length"]) == (
        "errands",
        None,
        30,
        3,
    )
    assert result["ci95"][0] < result["mean_return"] == pytest.approx(np.mean(result["returns"]))
    assert result["lengths"] == [3] * 30 and len(result["weights_sha256"]) == 64


def test_a_score_states_the_settings_that_it_was_played_with(cli):
    options = ["--game", "sc2/MoveToBeacon", "--episodes", 1, "--json"]
    changes = {"sc2.screen": (12, 8), "sc2.backend": "sim"}
    bindings = [word for name, value in changes.items() for word in ("--bind", f"{name}={value!r}")]
    settings = cli("eval", "random", *options, *bindings).json["settings"]
    assert (settings["screen"], settings["step_loops"], settings["backend"]) == ([12, 8], 8, "sim")
    assert settings["functions"] == ["no_op", "select_army", "Move_screen"]
    agent = gameagents.load("random", game="sc2/MoveToBeacon", settings=changes)
    assert gameagents.evaluate(agent, 1).settings == settings


def test_long_episodes_count_in_full_whatever_the_number_of_episodes():
    agent = gameagents.load("random", game="uneven", plugins=[toy_games])
    lengths = gameagents.evaluate(agent, 400).lengths
    assert 75 < lengths.count(100) < 125 and lengths.count(100) + lengths.count(2) == 400
    assert gameagents.evaluate(agent, 10).lengths == lengths[:10]


def test_random_is_uniform_over_legal_functions_and_scripted_plays_by_the_book():
    agent = gameagents.load("random", game="errands", plugins=[toy_games])
    observation = {**toy_games.Errands().reset(seed=0)[0], "legal": np.int8([1, 0, 1, 0])}
    functions = [agent.act(observation)["function"] for _ in range(400)]
    assert set(functions) == {0, 2} and 140 < functions.count(0) < 260
    assert (
        gameagents.evaluate(gameagents.load("scripted", game="errands", plugins=[toy_games])).mean_return == 3
    )


@pytest.mark.parametrize("workers", [0, 1])
def test_what_a_game_prints_stays_out_of_the_json(spawn, toys, workers):
    settings = "--bind", "faulty.fault='print'", "--bind", f"env.workers={workers}"
    out, err = spawn(
        "eval", "random", "--game", "faulty", *settings, "--episodes", 1, "--json", *toys
    ).communicate()
    assert json.loads(out)["returns"] == [5] and "native chatter" in err


def test_a_simulator_score_says_so(cli):
    assert "(simulator)" in cli("eval", "random", "--game", "sc2/MoveToBeacon", "--episodes", 2).out


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        (["random"], "--game"),
        (["scripted", "--game", "counter"], "no scripted baseline"),
        (["nowhere"], "no agent at nowhere"),
        (["."], "no checkpoint"),
        (["run", "--episodes", 0], "--episodes"),
        (["run", "--seed", -1], "at least 0"),
        (["run", "--bind", "errands.width=9"], "the agent has Layers (1, 4, 6)"),
        (["run", "--game", "counter"], "cannot play counter"),
    ],
)
def test_wrong_input(cli, toys, train, arguments, complaint):
    train("errands", out="run")
    result = cli("eval", *arguments, *toys)
    assert result.status == 2 and complaint in result.err and not result.out


@pytest.mark.parametrize("trained_with, expected", [(None, 2), (1, 1), (16, 2)])
def test_evaluation_takes_the_runs_threads_but_no_more_than_the_cores(monkeypatch, trained_with, expected):
    agent = gameagents.load(
        "random", game="counter", plugins=[toy_games], settings={"run.threads": trained_with}
    )
    monkeypatch.setattr("os.sched_getaffinity", lambda _: {0, 1}, raising=False)
    monkeypatch.setattr("torch.get_num_threads", lambda: 8)
    monkeypatch.setattr("torch.set_num_threads", (asked := []).append)
    gameagents.evaluate(agent, 1)
    assert asked == [expected, 8]
