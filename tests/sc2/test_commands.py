"""Through the command line, and through the core's workers."""

import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy import stats

import gameagents
import gameagents_sc2
from gameagents_sc2.comparison import difference_interval


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    out = tmp_path_factory.mktemp("agent") / "run"
    settings = {"sc2.backend": "sim", "sc2.max_loops": 160, "learner.rollout_steps": 8}
    gameagents.train("sc2/CollectMineralShards", steps=32, num_envs=4, out=out, settings=settings)
    return out


def test_a_saved_agent_is_a_pysc2_agent(pysc2_launcher, agent, monkeypatch):
    from pysc2.env import run_loop, sc2_env

    monkeypatch.setenv("GAMEAGENTS_AGENT", str(agent))
    player = gameagents_sc2.Pysc2Agent(greedy=True)
    with pytest.raises(gameagents.InputError, match="--feature_screen_size 32,32 --feature_minimap_size 8,8"):
        player.setup({"feature_screen": (27, 84, 84)}, None)
    calls, step = [], player.step
    player.step = lambda timestep: calls.append(step(timestep)) or calls[-1]
    options = {
        "players": [sc2_env.Agent(sc2_env.Race.terran)],
        "game_steps_per_episode": 80,
        "random_seed": 3,
    }
    with sc2_env.SC2Env(
        map_name="CollectMineralShards", agent_interface_format=player.interface_format, **options
    ) as env:
        run_loop.run_loop([player], env, max_episodes=1)
    ours = gameagents.load(agent)
    env = ours.make_env()
    observation, _ = env.reset(seed=3)
    assert len(calls) == 11
    for call in calls:
        action = ours.act(observation, greedy=True)
        assert call.function.name == env.action_spec.functions[action["function"]].name
        observation, *_ = env.step(action)


def test_compare_plays_both_back_ends_and_a_crash_costs_no_score(installation, cli):
    installation.plan_faults("die")
    job = "scripted", "--game", "sc2/CollectMineralShards", "--episodes", 3
    settings = "--bind", "sc2.max_loops = 400", "--bind", "sc2.max_instances = 1"
    result = cli("sc2", "compare", *job, *settings, "--json").json
    assert (result["game"]["backend"], result["sim"]["backend"], result["difference"]) == ("game", "sim", 0)
    assert result["game"]["returns"] == result["sim"]["returns"] and min(result["sim"]["returns"]) > 10
    assert result["game"]["lengths"] == [50] * 3
    assert len(installation.launches()) == 2 and not installation.survivors()


def test_restarts_are_bounded(installation, agent):
    installation.plan_faults(*["exit_at_start"] * 5)
    settings = {"sc2.backend": "game", "env.max_restarts": 1}
    with pytest.raises(gameagents.RunError, match="StarCraft II failed"):
        gameagents.evaluate(gameagents.load(agent), 1, settings=settings)
    assert len(installation.launches()) == 2 and not installation.survivors()


def test_training_on_the_game_stops_cleanly_and_its_agent_runs_on_the_simulator(
    installation, tmp_path, monkeypatch
):
    bindings = ("sc2.max_instances = 2", "sc2.max_loops = 80", "run.num_envs = 2")
    bindings += ("learner.rollout_steps = 12", "checkpoint.every_steps = 1")
    command = [sys.executable, "-m", "gameagents", "run", "--gin", "configs/sc2.gin", "--out", "run"]
    command += [f"--bind={binding}" for binding in bindings]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as training:
        try:
            deadline = time.monotonic() + 120
            while not any(path.stat().st_size for path in tmp_path.glob("run/*.jsonl")):
                assert training.poll() is None and time.monotonic() < deadline
                time.sleep(0.1)
        finally:
            training.send_signal(signal.SIGINT)
        assert training.wait(60) == 130, training.stderr.read()
    assert len(installation.launches()) == 2 and not installation.survivors()
    monkeypatch.setenv("SC2PATH", str(tmp_path / "no-game"))
    trained = gameagents.load(tmp_path / "run")
    assert trained.game_settings["backend"] == "game"
    assert gameagents.evaluate(trained, 2, settings={"sc2.backend": "sim"}).lengths == [10, 10]


def test_an_agent_from_the_simulator_scores_the_same_on_the_game(installation, agent):
    real, simulated = (
        gameagents.evaluate(gameagents.load(agent), 1, settings={"sc2.backend": backend})
        for backend in ("game", "sim")
    )
    assert (real.backend, real.returns, real.lengths) == ("game", simulated.returns, [20])


def test_the_interval_is_welchs():
    generator = np.random.default_rng(0)
    first, second = generator.normal(5, 1, 12).tolist(), generator.normal(4, 3, 7).tolist()
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert difference_interval(first, second) == pytest.approx(tuple(expected))
    assert difference_interval([2, 2], [2, 2]) == (0, 0)
    assert difference_interval([1], [2]) is None
