import numpy as np
import psutil
import pytest

import gameagents
import toy_games
from gameagents.storage.checkpoints import sha256_of


def score(game, settings, episodes=4, agent="random"):
    return gameagents.evaluate(
        gameagents.load(agent, game=game, settings=settings, plugins=[toy_games]), episodes
    )


def test_workers_give_the_same_weights_as_one_process_with_the_same_settings(train):
    settings = {"errands.height": 3, "errands.width": 7}
    alone, spread = (
        train("errands", settings | {"env.workers": workers}, num_envs=3, plugins=[toy_games.__file__])
        for workers in (0, 2)
    )
    assert sha256_of(alone.agent.weights()) == sha256_of(spread.agent.weights())


@pytest.mark.parametrize("fault, workers", [("crash", 0), ("crash", 2), ("die", 1), ("hang", 2)])
def test_a_lost_episode_is_neither_an_ending_nor_a_score(session, tmp_path, caplog, fault, workers):
    settings = {"faulty.fault": fault, "faulty.once": tmp_path / "failed", "env.workers": workers}
    before = set(psutil.Process().children())
    opened = session("faulty", settings | {"env.timeout_seconds": 5 if fault == "hang" else 60}, num_envs=2)
    advance = opened.trainer.learner.advance(0)
    assert advance.steps == (62 if fault == "die" else 63) and set(advance.episodes) == {(5, 5)}
    assert len(caplog.messages) == 1 and "restarted" in caplog.messages[0]
    opened.trainer.games().batch.close()
    assert set(psutil.Process().children()) <= before


def test_evaluation_plays_a_lost_episode_again(tmp_path):
    assert score("faulty", {"faulty.fault": "crash", "faulty.once": tmp_path / "failed"}).returns == [5] * 4


@pytest.mark.parametrize("fault, workers", [("crash", 0), ("die", 1)])
def test_restarts_are_bounded(caplog, fault, workers):
    with pytest.raises(gameagents.RunError, match="after 2 restarts"):
        score("faulty", {"faulty.fault": fault, "env.workers": workers, "env.max_restarts": 2}, episodes=1)
    assert len(caplog.messages) == 2


@pytest.mark.parametrize("workers", [0, 2])
def test_an_error_in_a_game_comes_with_its_index_and_traceback(cli, toys, workers):
    settings = "--bind", "faulty.fault='reset'", "--bind", f"env.workers={workers}"
    result = cli("run", "--game", "faulty", "--steps", 10, *settings, *toys)
    assert result.status == 1
    assert all(
        part in result.err for part in ("environment 0", "toy_games.py", "ZeroDivisionError: no board")
    )


def test_an_empty_mask_names_the_game_and_the_head(train):
    for play in (lambda: train("stuck"), lambda: score("stuck", {})):
        with pytest.raises(gameagents.RunError, match="game 'stuck': the mask of head 'action'"):
            play()


def test_action_repeat_adds_up_rewards_and_stops_at_the_end():
    result = score("counter", {"env.action_repeat": 2})
    assert (result.returns[0], result.lengths[0]) == (5, 3)


def test_action_repeat_stops_when_the_action_is_no_longer_legal():
    assert score("recall", {"env.action_repeat": 10}).lengths == [2] * 4


def test_act_holds_an_action_as_training_does_while_it_is_legal():
    agent = gameagents.load("random", game="2048", settings={"env.action_repeat": 3})
    board = np.zeros((4, 4), np.uint8)
    moves = np.reshape([agent.act({"board": board, "action_mask": np.ones(4)}) for _ in range(90)], (30, 3))
    assert (moves == moves[:, :1]).all() and len(set(moves[:, 0])) > 1
    assert [agent.act({"board": board, "action_mask": mask}) for mask in np.eye(4)] == [0, 1, 2, 3]


def test_the_step_limit_truncates(session):
    games = session("counter", {"env.max_episode_steps": 2}, num_envs=1).trainer.games()
    steps = [games.step({"action": np.zeros(1, int)}) for _ in range(4)]
    assert [(step.truncated[0], step.terminated[0]) for step in steps] == [(False, False), (True, False)] * 2
    assert steps[3].final_observation["observation"] == 2 and games.observation["observation"] == 0


def test_staggering_spreads_the_games_over_their_course_and_counts_no_cut_episode(session):
    opened = session(
        "counter", {"counter.length": 8, "env.stagger_steps": 8, "ppo.rollout_steps": 17}, num_envs=4
    )
    assert set(opened.trainer.learner.advance(0).episodes) == {(8, 8)}
    assert opened.trainer.games().observation["observation"].flatten().tolist() == [7, 5, 3, 1]
