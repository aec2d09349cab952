"""Whole sweeps, through the command line."""

import importlib.util
import json
import re
import shutil
import signal
import threading
from pathlib import Path

import psutil

import manual
from gameagents.config.job import layer
from gameagents.config.schema import parameters
from gameagents.processes.hosts import HostLost
from gameagents.registry import Registry
from gameagents.storage.checkpoints import read_checkpoint, sha256_of
from gameagents.storage.run_folder import RunFolder, find_checkpoint
from gameagents.sweeps.plan import Plan
from gameagents.sweeps.settings import SweepSettings

SAMPLE = Path(__file__).parent / "samples" / "sweep-1"
ONE_TRIAL = "sweep.space = {'counter.reward': [3]}\nsweep.baseline = False\n"
# With no optimiser, whose imports would take a new process seconds.
IDLE_LEARNER = """
import gameagents
from gameagents.learners import Advance, Algorithm

class Idle(Algorithm):
    def __init__(self, context): pass
    def advance(self, progress): return Advance(1)
    def get_state(self): return {}
    def set_state(self, state): pass

@gameagents.hookimpl
def gameagents_learners():
    return [gameagents.Learner("idle", Idle)]
"""


def weights(run):
    return sha256_of(read_checkpoint(find_checkpoint(run)).weights)


def stored(folder="sweep"):
    return json.loads(Path(folder, "sweep.json").read_text())


def test_the_best_config_is_found_and_run_takes_it(sweep, cli, toys, hosts):
    text = "sweep.space = {'counter.reward': [3]}\nsweep.seeds = 2\nsweep.parallel = 3"
    result = sweep(text, "--seed", 5, "--json").json
    best = result["best"]
    assert [trial["mean_return"] for trial in result["trials"]] == [2, 6]
    assert (best["settings"], best["seed_returns"], result["seeds"]) == (
        {"counter.reward": 3},
        [6, 6],
        [5, 6],
    )
    assert result["trials"][0]["settings"] == {} and hosts.most_at_once == 3
    assert "sweep" not in RunFolder(best["runs"][0]).read_record()["config"]
    assert cli("run", "--gin", result["best_gin"], *toys, "--out", "again").status == 0
    assert weights("again") == weights(best["runs"][0]) != weights(best["runs"][1])
    assert cli("eval", best["runs"][1], *toys, "--episodes", 1, "--json").json["mean_return"] == 6

    shown = cli("sweep", "--resume", "sweep", *toys)
    assert "optimistically biased" in shown.out and "--seed 7" in shown.out and len(hosts.tasks) == 4
    report = re.search("gameagents (report .*)", shown.out)[1].split()
    assert cli(*report, "--episodes", 1).status == 0 and "counter.reward" in Path("sweep.html").read_text()


def test_a_poor_trial_is_pruned_half_way(sweep):
    text = "sweep.space = {'counter.reward': [0.5]}\nsweep.prune_at = [0.5]\nsweep.startup_trials = 1"
    result = sweep(text, "--json").json
    baseline, poor = result["trials"]
    assert (poor["state"], poor["curve"], poor["mean_return"]) == ("pruned", [1], None)
    assert [RunFolder(trial["runs"][0]).read_record()["steps"] for trial in (baseline, poor)] == [8, 4]
    assert result["best"] == baseline and "No trial beat" in Path("sweep/best.gin").read_text()


def test_a_run_that_ends_early_keeps_its_score(sweep, hosts):
    text = "run.target_return = 1\nrun.score_window = 1\nsweep.prune_at = [0.6, 0.8]"
    assert sweep(ONE_TRIAL + text, "--json").json["best"]["curve"] == [6, 6, 6] and len(hosts.tasks) == 1


def test_trials_that_diverge_or_are_refused_do_not_end_the_sweep(sweep):
    text = "sweep.space = {'ppo.learning_rate': [1e30], 'ppo.optimizer': ['adam', 'abacus']}"
    result = sweep(text, "--json").json
    assert [trial["state"] for trial in result["trials"]] == ["complete", "failed", "failed"]
    errors = " ".join(trial["error"] for trial in result["trials"][1:])
    assert "diverged" in errors and "abacus" in errors


def test_a_sweep_in_which_all_fail_says_why(sweep):
    result = sweep("run.game = 'faulty'\nfaulty.fault = 'raise'\nsweep.space = {'faulty.at': [1]}")
    summary = result.err[result.err.index("Error: all 2 trials failed") :]
    assert result.status == 1 and "trial 0 and 1 more" in summary and "a bug" in summary
    assert not Path("sweep/best.gin").exists()


def test_a_sweep_that_travels_pauses_and_stops_ends_as_a_plain_one(sweep, cli, toys, hosts):
    where = ["--cluster", "local"]  # The hosts are still inline, but work in folders of their own.
    text = "sweep.space = {'ppo.clip': {'low': 0.1, 'high': 0.3}}\nsweep.trials = 1\nsweep.baseline = False\n"
    text += "run.steps = 16\nsweep.parallel = 1\n"
    assert sweep(text + "sweep.trials = 2", out="unbroken").status == 0

    def interrupt(task, carry_out):
        signal.raise_signal(signal.SIGTERM)
        return carry_out(task)

    plain, hosts.meddle, hosts.tasks = hosts.meddle, interrupt, []
    stopped = sweep(text + "sweep.prune_at = [0.5]", *where)
    assert stopped.status == 143 and "gameagents sweep --resume sweep --plugin" in stopped.err
    hosts.meddle = plain
    result = cli("sweep", "--resume", "sweep", "--bind", "sweep.trials=2", *toys, *where, "--json").json
    assert [task.until for task in hosts.tasks] == [0.5, 1, 0.5, 1]
    assert [trial["point"] for trial in stored()["trials"]] == [
        t["point"] for t in stored("unbroken")["trials"]
    ]
    for [run] in (trial["runs"] for trial in result["trials"]):
        assert weights(run) == weights(run.replace("sweep", "unbroken"))
        assert [line["steps"] for line in RunFolder(run).read_metrics()] == [4, 8, 12, 16]
    assert "cluster" not in json.dumps(stored())


def test_ctrl_c_saves_the_run_in_a_real_worker_and_leaves_no_orphan(cli, toys, tiny, wait_for):
    Path("my.gin").write_text(
        ONE_TRIAL + "checkpoint.every_seconds = None\nrun.learner = 'idle'\nrun.steps = 1e12"
    )
    Path("idle.py").write_text(IDLE_LEARNER)
    run, before, workers = RunFolder("sweep/trial-000/seed-0"), set(psutil.Process().children()), []

    def interrupt():
        wait_for(lambda: run.metrics_file.exists() and run.checkpoints())
        workers.extend(set(psutil.Process().children()) - before)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    result = cli("sweep", *tiny, "--gin", "my.gin", *toys, "--plugin", "idle.py", "--out", "sweep")
    assert result.status == 130 and "gameagents sweep --resume sweep" in result.err
    record = run.read_record()
    assert record["state"] == "interrupted" and run.checkpoints()[1:] == [run.checkpoint(record["steps"])]
    assert len(workers) == 1 and not workers[0].is_running() and not Path("sweep/.stop").exists()


def test_a_trial_whose_processes_keep_dying_is_given_up_until_the_sweep_resumes(sweep, cli, toys, hosts):
    def die(task, carry_out):
        if len(hosts.tasks) == 1:
            carry_out(task)  # with its answer lost, so the mark must not be overshot later
        raise HostLost("its worker process died")

    plain, hosts.meddle = hosts.meddle, die
    result = sweep(ONE_TRIAL + "sweep.prune_at = [0.5]")
    assert result.status == 1 and "died, 3 times in a row" in result.err
    steps = []
    hosts.meddle = lambda task, carry_out: (
        plain(task, carry_out),
        steps.append(RunFolder(task.folder).read_record()["steps"]),
    )[0]
    assert cli("sweep", "--resume", "sweep", *toys, "--json").json["best"]["mean_return"] == 6
    assert steps == [4, 8]


def test_the_files_that_a_kill_leaves_resume_without_repeating_work(sweep, cli, toys, hosts, monkeypatch):
    prune = RunFolder.prune

    def copy_in_mid_run(run, keep_last):
        if run.path == Path("sweep/trial-001/seed-0") and run.checkpoints()[-1] == run.checkpoint(4):
            shutil.copytree("sweep", "killed")
            assert "another process" in cli("sweep", "--resume", "sweep", *toys).err
        prune(run, keep_last)

    monkeypatch.setattr(RunFolder, "prune", copy_in_mid_run)
    assert sweep("sweep.space = {'counter.reward': [3]}\ncheckpoint.every_steps = 4").status == 0
    run, hosts.tasks = RunFolder("killed/trial-001/seed-0"), []
    [first_line] = run.read_metrics()
    assert cli("sweep", "--resume", "killed", *toys).status == 0
    assert [task.folder for task in hosts.tasks] == [run.path] and run.read_metrics()[0] == first_line
    assert stored("killed") == stored() and weights(run.path) == weights("sweep/trial-001/seed-0")


def test_a_folder_of_the_first_format_resumes_and_is_guarded(cli, toys, hosts):
    shutil.copytree(SAMPLE, "sweep")

    def refusal(*arguments, old="", new=""):
        Path("sweep/sweep.json").write_text((SAMPLE / "sweep.json").read_text().replace(old, new))
        result = cli("sweep", "--resume", "sweep", *toys, *arguments)
        assert result.status == 2
        return result.err

    result = cli("sweep", "--resume", "sweep", *toys, "--json").json
    assert [trial["mean_return"] for trial in result["trials"]] == [2, 6] and len(hosts.tasks) == 1
    assert "--steps cannot go with --resume" in refusal("--steps", 5)
    assert "can change only" in refusal("--bind", "sweep.seeds=2")
    assert "cannot change games" in refusal("--game", "recall")
    assert "Upgrade" in refusal(old='"format": 1', new='"format": 2')
    assert "damaged" in refusal(old='"counter.reward": 0', new='"counter.reward": 7')
    assert "damaged" in refusal(old='"complete"', new='"done"')
    assert "cannot go on" in refusal(old='"backend": null', new='"backend": "sim"')
    assert "If you trust it" in refusal(old="'counter'", new="'gym/this:Game-v0'")


def test_mistakes_are_refused_before_anything_is_written(sweep, cli, monkeypatch):
    assert sweep("sweep.space = {'ppo.epocs': [1, 2]}").status == 2
    assert sweep("sweep.space = {'ppo.epochs': [1, 2]}", "--game", "gym/CartPoel-v1").status == 2
    assert "does not exist" in cli("sweep", "--resume", "sweep").err and not Path("sweep").exists()
    assert "already holds a sweep" in sweep(ONE_TRIAL, out=shutil.copytree(SAMPLE, "used")).err
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "optuna" else find(name))
    result = sweep(ONE_TRIAL)
    assert result.status == 2 and "pip install '.[sweep]'" in result.err


def test_simulator_scores_are_labelled(cli, toys, hosts):
    shutil.copytree(SAMPLE, "sweep")
    Path("simulated.py").write_text(
        "import gameagents, toy_games\n"
        "def prepare(length: int = 5, reward: float = 1.0):\n"
        "    return gameagents.Launch(settings={'length': length, 'reward': reward}, backend='sim')\n"
        "@gameagents.hookimpl\n"
        "def gameagents_games():\n"
        "    return [gameagents.Game('counter', toy_games.Counter, prepare=prepare)]\n"
    )
    Path("sweep/sweep.json").write_text(json.dumps({**stored(), "backend": "sim"}))
    result = cli("sweep", "--resume", "sweep", "--plugin", "simulated.py")
    assert all("counter (simulator)" in text for text in (*result[1:], Path("sweep/best.gin").read_text()))


def test_the_manual_names_every_setting_and_its_examples_are_sound(workdir):
    page = (manual.DOCS / "sweeps.md").read_text(encoding="utf-8")
    assert [name for name in parameters(SweepSettings) if f"`sweep.{name}`" not in page] == []
    Path("my.gin").write_text(manual.blocks("sweeps.md", "gin")[0])
    registry = Registry()
    for name in ("my.gin", "configs/sweeps/cartpole.gin"):
        assert len(Plan(layer(registry, name), registry).space) == 4


def test_a_setting_of_a_users_configurable_can_be_searched(sweep, hosts):
    Path("prizes.py").write_text("import gin\n@gin.configurable\ndef prize(size=1.0):\n    return size\n")
    text = "counter.reward = @prize()\nsweep.space = {'prize.size': [4]}"
    result = sweep(text, "--plugin", "prizes.py", "--json").json
    assert [trial["mean_return"] for trial in result["trials"]] == [2, 8]
