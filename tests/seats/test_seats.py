import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import gameagents
import seat_games
from gameagents.learners.returns import generalized_advantages, values_through_waits
from gameagents.replays import Replay, find_replays
from gameagents.replays.tracks import tracks
from gameagents.testing import examine_game

PLUGINS = [seat_games]
FLAG = ["--plugin", seat_games.__file__]
QUICK = {"learner.learning_rate": 0.01, "learner.rollout_steps": 12, "learner.minibatches": 2}


def baseline(name, game, **settings):
    return gameagents.load(name, game=game, settings=settings, plugins=PLUGINS)


def test_a_step_lasts_until_the_team_acts_again_and_pays_the_mean_of_its_seats():
    result = gameagents.evaluate(baseline("random", "script"), 2)
    assert sorted(zip(result.returns, result.lengths, strict=True)) == [(21 * 37, 4), (21_000, 4)]
    assert (result.wins, result.losses, result.win_rate) == (1, 1, 0.5)
    everyone = gameagents.evaluate(baseline("random", "script"), 1, settings={"env.team": "all"})
    assert (everyone.returns, everyone.lengths, everyone.win_rate) == ([21 * 1111 / 4], [6], None)
    alone = gameagents.evaluate(
        baseline("random", "script"), 1, settings={"env.teams": (0, 1, 2, 3), "env.team": 2}
    )
    assert (alone.returns, alone.lengths) == ([2100], [2])


def test_opponents_act_at_the_same_step_and_are_drawn_by_their_weights():
    agent = baseline("scripted", "contest")
    assert gameagents.evaluate(agent, 10, opponent="scripted").draws == 10
    assert gameagents.evaluate(agent, 200, opponent="random").draws < 30
    mixed = gameagents.evaluate(agent, 400, opponent={"scripted": 3, "random": 1})
    assert 280 < mixed.draws < 340 and mixed.losses == 0 and mixed.opponent == "scripted, random"


@given(st.integers(0, 10**6))
def test_a_transition_runs_from_one_decision_to_the_next(seed):
    generator = torch.Generator().manual_seed(seed)
    reward, value, last, draws, others = torch.rand(5, 9, 1, generator=generator, dtype=torch.float64)
    continues, waiting = draws > 0.2, others > 0.5
    filled = values_through_waits(reward, value, last, continues, waiting, 0.9)
    errors = generalized_advantages(reward, *filled, continues, 0.9, 0.0)
    for start in range(9):
        time, total = start, reward[start].clone()
        while continues[time] and time < 8 and waiting[time + 1]:
            time += 1
            total += 0.9 ** (time - start) * reward[time]
        total += 0.9 ** (time + 1 - start) * (value[time + 1] if continues[time] and time < 8 else last[time])
        torch.testing.assert_close(errors[start], (total - value[start]) * ~waiting[start])


@pytest.mark.parametrize(("learner", "length", "decisions"), [("ppo", 4, 6), ("ppo", 3, 3), ("mappo", 3, 5)])
def test_a_rollout_holds_the_decisions_whose_outcomes_are_known(session, learner, length, decisions):
    settings = {"env.team": 0, "learner.discount": 1, "learner.gae_lambda": 1}
    trainer = session("script", settings, PLUGINS, learner=learner, num_envs=1).trainer.learner
    rollout = trainer._collector.collect(length)
    assert rollout.steps == decisions
    if length == 4:
        returns = (trainer.advantages(rollout) + rollout.value)[rollout.valid]
        assert returns.tolist() == pytest.approx([21, 210, 200, 15, 1500, 600], abs=1e-2)


def test_the_critic_of_the_state_learns_the_return_of_seats_that_wait(session):
    settings = QUICK | {"env.team": 0, "learner.discount": 1}
    learner = session("script", settings, PLUGINS, learner="mappo", num_envs=8).trainer.learner
    for _ in range(25):
        learner.advance(0.0)
    values = learner._head.to_returns(learner._head(learner._trunk(torch.tensor([[0.75, 0, 1, 0, 0]]))))
    assert values[0].tolist() == pytest.approx([15, 150, 1500], abs=60)


@pytest.mark.parametrize(
    ("learner", "core"), [("mappo", None), ("ppo", None), ("mappo", "gru"), ("ppo", "lstm")]
)
def test_a_team_learns_from_a_reward_that_comes_after_the_others_turns(train, learner, core):
    settings = QUICK | {"network.core": core, "network.core_size": 16, "relay.forgetful": core is not None}
    settings |= {"learner.entropy_weight": 0.05}
    run = train(
        "relay", settings, plugins=PLUGINS, learner=learner, steps=18_000 if core else 6000, num_envs=32
    )
    assert gameagents.evaluate(run.agent, 60, greedy=True).mean_return > 2.8


@pytest.mark.parametrize("learner", ["a2c", "acktr", "trpo"])
def test_other_actor_critics_train_a_team(train, learner):
    run = train("contest", {"env.team": "all"}, plugins=PLUGINS, learner=learner, steps=5000, num_envs=16)
    assert gameagents.evaluate(run.agent, 40, greedy=True, opponent="random").mean_return > 1.5


def test_any_learner_trains_one_seat_and_those_that_cannot_train_a_team_say_so(train):
    alone = {"env.team": 1}
    assert train("contest", alone, plugins=PLUGINS, learner="dqn").episodes > 0
    for learner in ("dqn", "vpg", "hippo"):
        with pytest.raises(gameagents.InputError, match=f"{learner} controls one seat"):
            train("contest", plugins=PLUGINS, learner=learner)


@pytest.mark.parametrize("game", ["contest", "script"])
def test_a_team_resumes_exactly_against_a_mixture(train, game):
    settings = {"opponent.player": ["self", "random"], "opponent.copy_every_steps": 16, "network.core": "gru"}
    arguments = {"plugins": PLUGINS, "learner": "mappo", "steps": 60}
    settings |= {"mappo.rollout_steps": 5}
    unbroken = train(game, settings, **arguments)
    broken = train(game, settings, **arguments, callbacks=[lambda status: status.steps > 20])
    resumed = gameagents.resume(broken, plugins=PLUGINS, progress=False)
    np.testing.assert_equal(resumed.agent.weights(), unbroken.agent.weights())
    assert resumed.mean_return == unbroken.mean_return


def test_workers_and_several_learners_play_teams(train):
    arguments = {"plugins": [seat_games.__file__], "learner": "mappo", "steps": 128}
    alone, with_worker = (train("script", {"env.workers": count}, **arguments) for count in (0, 1))
    np.testing.assert_equal(with_worker.agent.weights(), alone.agent.weights())
    assert train("script", {"run.learners": 2}, **arguments).episodes == 32


@pytest.mark.xdist_group("onnx")
def test_every_command_works_with_a_team(cli):
    assert cli("plugin", "check", "contest", *FLAG).status == 0
    run = cli(
        "run", "--game", "contest", "--bind", "run.learner='mappo'", "--steps", 600, "--out", "run", *FLAG
    )
    assert run.status == 0, run.err
    score = cli("eval", "run", "--episodes", 4, "--record", "games", "--json", *FLAG).json
    assert score["win_rate"] == score["wins"] / 4 and "Win rate" in cli("eval", "run", *FLAG).out
    assert cli("replay", "verify", "games", *FLAG).status == 0
    first = find_replays(["games"])[0]
    assert cli("replay", "info", first, "--json").json["returns"] == score["returns"][:1]
    assert "3 frames" in cli("replay", "render", first, "--agent", "run", "--out", "game.gif", *FLAG).out
    judged = cli("eval", "run", "--replays", "games", "--json", *FLAG).json
    assert (judged["replays"], judged["steps"], judged["paired"]["episodes"]) == (4, 12, 4)
    assert cli("report", "run", "--episodes", 4, "--out", "report.html", *FLAG).status == 0
    assert "Win rate" in Path("report.html").read_text()
    assert cli("export", "run", "--out", "seat.onnx", *FLAG).status == 0


def test_a_teams_replays_split_by_seat_and_can_be_cloned(train, workdir):
    gameagents.evaluate(baseline("random", "script", **{"env.team": 0}), 1, record="script")
    each = [
        np.concatenate([s.reward for s in track]) for track in tracks(Replay(find_replays(["script"])[0]))
    ]
    assert [rewards.tolist() for rewards in each] == [[6, 15], [10, 200], [900, 600]]
    gameagents.evaluate(baseline("scripted", "contest"), 20, record="contest")
    settings = {"bc.replays": "contest", "bc.learning_rate": 0.02}
    clone = train("contest", settings, plugins=PLUGINS, learner="bc", steps=2000).agent
    assert gameagents.evaluate(clone, 20, greedy=True).mean_return == 2


def test_a_stored_replay_of_a_team_still_opens(cli, workdir):
    shutil.copy(Path(__file__).parents[1] / "storage" / "samples" / "format-2.replay", "old.replay")
    assert Replay("old.replay").format == 2
    assert cli("replay", "verify", "old.replay", *FLAG).status == 0


def test_an_agent_acts_for_all_the_seats_or_for_one():
    agent = baseline("scripted", "contest")
    env = agent.make_env()
    observation, _ = env.reset(seed=3)
    assert env.step(agent.act(observation))[0]["rewards"].tolist() == [1, 1, 1]
    assert agent.act(env.seats.observation_of(1, observation)) == env.cues[1]


@pytest.mark.parametrize(
    ("game", "settings", "complaint"),
    [
        ("contest", {"env.team": 2}, r"no team 2. The teams are 0 \(seat_0, seat_2\), 1 \(seat_1\)"),
        ("contest", {"env.teams": (0, 2, 2)}, "numbered from 0 without gaps"),
        ("contest", {"env.action_repeat": 2}, "must be 1 for a team"),
        ("contest", {"opponent.player": []}, "at least one agent"),
        ("relay", {"opponent.player": "self"}, "the agent plays every seat"),
        ("gym/CartPole-v1", {"env.team": 0}, "a game for one"),
        ("relay", {"ppo.signal_rewards": {"wins": 1}}, "unknown signal 'wins'"),
    ],
)
def test_settings_that_cannot_work_are_refused(train, game, settings, complaint):
    with pytest.raises(gameagents.InputError, match=complaint):
        train(game, settings, plugins=PLUGINS)


def test_a_signal_can_be_rewarded_without_changing_the_score(train):
    settings = QUICK | {"ppo.signal_rewards": {"win": -20}, "env.team": 1}
    run = train("contest", settings, plugins=PLUGINS, steps=3000, num_envs=16)
    assert 0 <= run.mean_return < 0.3


def test_a_game_in_which_nobody_acts_is_found_out(train, monkeypatch):
    monkeypatch.setattr(seat_games.Script, "turns", ([0], [], [0], [0], [0], [0]))
    assert any("no seat is acting" in finding.detail for finding in examine_game("script", plugins=PLUGINS))
    with pytest.raises(gameagents.RunError, match="no seat of the game is acting"):
        train("script", plugins=PLUGINS)
