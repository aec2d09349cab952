"""Signals, kills and full disks, with real processes."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import sysconfig

import psutil
import pytest

import gameagents
import toy_games
from gameagents.storage.checkpoints import sha256_of
from gameagents.storage.run_folder import RunFolder

FOLDER = RunFolder("run")
# A checkpoint brings the first line of metrics forward.
SETTINGS = "env.workers=2", "run.num_envs=2", "faulty.delay=0.002", "checkpoint.every_steps=1", "ppo.epochs=1"
SLOW_WORKERS = ["--game", "faulty", *(f"--bind={setting}" for setting in SETTINGS)]


def has_trained():
    return FOLDER.metrics_file.exists() and FOLDER.metrics_file.stat().st_size > 0


def is_gone(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("number, status", [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_gives_one_message_a_checkpoint_and_no_orphan(spawn, cli, toys, wait_for, number, status):
    process = spawn("run", *SLOW_WORKERS, *toys, "--steps", 10**9, "--out", "run")
    wait_for(has_trained)
    second = cli("run", "--resume", "run", *toys)
    assert second.status == 2 and "another process" in second.err
    workers = process.children()
    os.killpg(process.pid, number)
    _, err = process.communicate(timeout=60)
    assert process.returncode == status and "Traceback" not in err and err.count("Interrupted") == 1
    assert len(workers) == 2 and all(map(is_gone, workers))
    record = FOLDER.read_record()
    assert record["state"] == "interrupted" and FOLDER.checkpoints()[-1] == FOLDER.checkpoint(record["steps"])


def test_workers_end_with_a_killed_parent(spawn, toys, wait_for):
    process = spawn("run", *SLOW_WORKERS, *toys, "--steps", 10**9, "--out", "run")
    wait_for(has_trained)
    workers = process.children()
    process.kill()
    wait_for(lambda: all(map(is_gone, workers)), seconds=10)
    assert len(workers) == 2


def test_a_simulator_run_survives_ctrl_c_and_kill_bit_for_bit(spawn, cli, wait_for):
    settings = ["run.num_envs=2", "learner.rollout_steps=8", "checkpoint.every_steps=1", "sc2.max_loops=200"]
    job = ["run", "--gin", "configs/sc2.gin", "--steps", 480, *(f"--bind={setting}" for setting in settings)]
    assert cli(*job, "--out", "unbroken").status == 0
    process = spawn(*job, "--out", "run")
    wait_for(has_trained)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    interrupted_at = FOLDER.checkpoints()[-1]
    process = spawn("run", "--resume", "run")
    wait_for(lambda: FOLDER.checkpoints()[-1] > interrupted_at)
    process.kill()
    process.wait(60)
    assert FOLDER.checkpoints()[-1] < FOLDER.checkpoint(480)
    assert cli("run", "--resume", "run").status == 0
    assert sha256_of(gameagents.load("run").weights()) == sha256_of(gameagents.load("unbroken").weights())


def test_a_write_that_runs_out_of_room_leaves_the_last_checkpoint_whole(train, spawn, toys):
    train("counter", out="run")
    files = {path: path.read_bytes() for path in FOLDER.checkpoint_folder.iterdir()}
    room = len(files[FOLDER.best_checkpoint]) // 2
    process = spawn(
        "run",
        "--resume",
        "run",
        "--steps",
        128,
        *toys,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    _, err = process.communicate(timeout=90)
    assert process.returncode == 1 and "cannot write" in err and "Traceback" not in err
    assert {path: path.read_bytes() for path in FOLDER.checkpoint_folder.iterdir()} == files
    assert gameagents.resume("run", plugins=[toy_games], progress=False).steps == 128


@pytest.mark.parametrize(
    "program",
    [[shutil.which("gameagents", path=sysconfig.get_path("scripts"))], [sys.executable, "-m", "gameagents"]],
)
def test_ctrl_c_during_the_first_imports_gives_no_traceback(tmp_path, program):
    (tmp_path / "gymnasium.py").write_text("raise KeyboardInterrupt")
    result = subprocess.run(
        [*program, "list"], env=os.environ | {"PYTHONPATH": str(tmp_path)}, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (130, "Interrupted.\n")
