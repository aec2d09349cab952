from pathlib import Path

import pytest

import gameagents
import toy_games
from gameagents.storage.run_folder import RunFolder

SWEEP = """
run.game = 'counter'
run.num_envs = 2
run.steps = 8
ppo.rollout_steps = 2
ppo.epochs = 1
sweep.space = {'counter.reward': [3]}
sweep.baseline = False
sweep.seeds = 1
sweep.episodes = 2
sweep.prune_at = [0.5]
sweep.parallel = 1
"""


@pytest.mark.xdist_group("ray")
def test_a_trial_trains_on_the_cluster_and_its_run_folder_comes_back(cli, toys, ray_cluster):
    Path("my.gin").write_text(SWEEP)
    best = cli("sweep", "--gin", "my.gin", *toys, "--cluster", ray_cluster, "--json").json["best"]
    run = RunFolder(best["runs"][0])
    assert best["curve"] == [15, 15] and [line["steps"] for line in run.read_metrics()] == [4, 8]
    assert run.read_record()["config"]["cluster"] == {"address": None}
    assert not (run.path / ".lock").exists(), "a run that was trained in this folder would have locked it"
    assert gameagents.load(run.path, plugins=[toy_games]).config.settings("counter")["reward"] == 3
