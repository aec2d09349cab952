"""Slips that each get one message and status 2. This file is also a plugin."""

import os
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import gin
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import gameagents
from gameagents.compiling import cached_kernel
from gameagents.storage.checkpoints import read_checkpoint, write_checkpoint
from gameagents.storage.run_folder import find_checkpoint

PLUGIN = ["--plugin", __file__]
HUGE = np.finfo(np.float64).max


class Odd(gymnasium.Env):
    """A move that the mask forbids loses at once. Its pictures are floats, unless drawing fails."""

    action_space = spaces.Discrete(3)
    observation_space = spaces.Dict(
        value=spaces.Box(-HUGE, HUGE, (2,), np.float64), action_mask=spaces.MultiBinary(3)
    )

    def __init__(self, goal: Any = None, choices: int = 3, draws: bool = True, render_mode=None):
        assert goal is None or (isinstance(goal["at"], tuple) and isinstance(goal["via"][0], list))
        self.action_space, self.draws, self.render_mode = spaces.Discrete(choices), draws, render_mode

    def observe(self):
        self.mask = self.np_random.permutation(np.array([1, 1, 0], np.int8))
        return {"value": np.full(2, float(self.time)), "action_mask": self.mask}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        is_legal, self.time = bool(self.mask[action]), self.time + 1
        if not is_legal and action == 0:  # With both kinds of refusal, the check compares mask and effect.
            raise ValueError("illegal")
        return self.observe(), 0 if is_legal else -1, self.time == 3 or not is_legal, False, {}

    def render(self):
        if not self.draws:
            raise OSError("no OpenGL")
        return np.full((10, 10, 3), (1.0, 0.0, 0.0))


@gameagents.hookimpl
def gameagents_games():
    return [gameagents.Game("odd", Odd)]


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        (["eval", "~nouser/x"], "no home folder ~nouser"),
        (["run", "--gin", "~nouser/x.gin"], "no home folder ~nouser"),
        (["run", "--game", "2048", "--out", "~nouser/x"], "no home folder ~nouser"),
        (["eval", "x" * 300], "too long"),
        (["run", "--game", "2048", "--out", "x" * 300], "too long"),
        (["run", "--game", "gym/MiniGrid-DoorKey-5x5-v0"], "'gym/minigrid:MiniGrid-DoorKey-5x5-v0'"),
    ],
)
def test_a_name_that_leads_nowhere(cli, workdir, arguments, complaint):
    result = cli(*arguments)
    assert result.status == 2 and complaint in result.err and not list(workdir.iterdir())


@pytest.mark.parametrize(
    "bind, complaint",
    [
        ("ppo.gamma=0.9", "Did you mean 'ppo.discount'"),
        ("learner.ent_coef=0", "Did you mean 'ppo.entropy_weight'"),
        ("ACAgent.discount=0.9", "Did you mean 'ppo.discount'"),
        ("ppo.n_envs=4", "Did you mean 'run.num_envs'"),
        ("ppo.max_grad_norm=float('inf')", "write None for no limit"),
        ("mlp.hidden=[64, width]", "a value is a number"),
        ("run.steps=int(1e5)", "gin runs no Python"),
        ("ppo.clip=1e300", "ppo.clip"),
        ("ppo.optimizer='adafactor'", "one flat tensor"),
        ("odd.choices=50_000_000", "more than 10,000,000 choices"),
    ],
)
def test_a_setting_that_cannot_be_gets_a_hint(cli, workdir, bind, complaint):
    result = cli("run", "--game", "odd", "--steps", 64, "--bind", bind, *PLUGIN)
    assert result.status == 2 and complaint in result.err and "<ast" not in result.err
    assert not list(workdir.iterdir())


def test_a_rollout_larger_than_the_memory_is_refused(train, monkeypatch):
    monkeypatch.setattr("gameagents.memory.machine_bytes", lambda: 10**6)
    with pytest.raises(gameagents.InputError, match=r"ppo\.rollout_steps: a rollout of 200,000 steps"):
        train("counter", {"ppo.rollout_steps": 100_000})


@pytest.mark.parametrize(
    "settings, complaint",
    [
        ({"run.num_envs": 60_000}, "observing 60,000 environments"),
        ({"auto.hidden": [512]}, "run.model: train"),
    ],
)
def test_environments_and_weights_must_fit_in_the_memory(train, monkeypatch, settings, complaint):
    monkeypatch.setattr("gameagents.memory.machine_bytes", lambda: 10**6)
    with pytest.raises(gameagents.InputError, match=complaint):
        train("errands", {"auto.hidden": [8], "run.num_envs": 2} | settings, num_envs=None)


def test_a_folder_of_replays_that_cannot_be_read_is_not_passed_over(cli, monkeypatch):
    Path("replays/locked").mkdir(parents=True)
    scan = os.scandir

    def scan_as_a_user(path):
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied", path)
        return scan(path)

    monkeypatch.setattr(os, "scandir", scan_as_a_user)
    result = cli("replay", "verify", "replays")
    assert result.status == 2 and "locked: Permission denied" in result.err


def test_a_model_too_large_for_its_file_or_for_the_limit_is_not_built(train, cli, toys, monkeypatch):
    checkpoint = read_checkpoint(find_checkpoint(train("counter").path))
    config = checkpoint.config | {"auto": checkpoint.config["auto"] | {"hidden": [8192] * 40}}
    write_checkpoint(Path("bomb.safetensors"), replace(checkpoint, config=config))
    result = cli("eval", "bomb.safetensors", *toys)
    assert result.status == 2 and "needs far more than its" in result.err
    monkeypatch.setattr("gameagents.agents.policy_agent.MAX_WEIGHTS", 100)
    with pytest.raises(gameagents.InputError, match="a model may have 100 weights"):
        train("counter")


def test_a_tuple_stays_one_through_saving_resuming_and_repeating(cli):
    goal = "{'at': (0, 1), 'via': ([2], 3)}"
    assert (
        cli(
            "run", "--game", "odd", "--steps", 64, "--bind", f"odd.goal={goal}", "--out", "run", *PLUGIN
        ).status
        == 0
    )
    assert f"odd.goal = {goal}" in Path("run/config.gin").read_text()
    assert cli("run", "--resume", "run", "--steps", 1024, *PLUGIN).status == 0
    settings = cli("eval", "run", "--episodes", 1, "--record", "out", "--json", *PLUGIN).json["settings"]
    assert settings["goal"] == {"at": [0, 1], "via": [[2], 3]}
    assert cli("replay", "verify", "out", *PLUGIN).status == 0


def test_escapes_in_a_name_or_a_comment_are_shown_as_text(cli, workdir):
    Path("odd.gin").write_text("# \x1b[2J\nrun.game = 'odd' \x1b[2J")
    shown = [
        cli("run", "--gin", "odd.gin", *PLUGIN),
        cli("run", "--game", "odd", "--steps", 64, "--out", "a\x1b[2J", *PLUGIN),
        cli("eval", "a\x1b[2J", "--episodes", 1, *PLUGIN),
    ]
    assert all("\x1b" not in text and "x1b[2J" in text for text in (each.out + each.err for each in shown))


@pytest.mark.xdist_group("onnx")
def test_export_takes_an_entry_named_value_with_the_largest_bounds(train):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert gameagents.export(train("odd", plugins=[__file__]).agent, "odd.onnx") < 1e-4
    inputs = onnxruntime.InferenceSession("odd.onnx").get_inputs()
    assert [given.name for given in inputs] == ["observation/value", "mask/action"]


@pytest.mark.parametrize("draws", [True, False])
def test_a_video_shows_what_can_be_drawn(cli, draws):
    from PIL import Image

    result = cli(
        "play", "random", "--game", "odd", "--bind", f"odd.draws={draws}", "--video", "v.gif", *PLUGIN
    )
    assert (
        result.status == 0 and result.err.count("no OpenGL") == (not draws) and "Traceback" not in result.err
    )
    with Image.open("v.gif") as video:
        assert (
            ((np.array(video.convert("RGB")) - (255, 0, 0)) ** 2).sum(2).min() < 100
            if draws
            else video.n_frames > 1
        )


def test_a_game_in_which_an_illegal_move_loses_has_sound_masks(cli):
    result = cli("plugin", "check", "odd", *PLUGIN)
    assert "masks" in result.out and "forbids a move" not in result.out + result.err


def test_a_plugin_with_gins_own_decorator_loads_twice(cli):
    Path("own.py").write_text(
        "import gin, gameagents\n@gin.configurable\ndef twice_loaded(size=1): pass\n"
        "@gameagents.hookimpl\ndef gameagents_games(): return []"
    )
    assert [cli("list", "--plugin", "own.py").status for _ in range(2)] == [0, 0]
    assert gin.get_configurable("twice_loaded")() is None


def test_a_game_registered_by_a_script_says_why_workers_lack_it(train, monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Odd-v0", gymnasium.envs.registration.EnvSpec("Odd-v0", Odd))
    with pytest.raises(gameagents.InputError, match="worker processes do not run"):
        train("gym/Odd-v0", {"env.workers": 1, "ppo.compiled": False})


def test_a_kernel_runs_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr("numba.core.caching.CacheImpl._locator_classes", [])
    assert cached_kernel()(lambda number: number + 1)(1) == 2


def test_compiling_is_announced_and_is_not_training_time(train, capfd, monkeypatch):
    from numba.core import event

    skipped, monotonic = [], time.monotonic

    def compile_for_an_hour(status):
        with event.trigger_event("numba:compile"), event.trigger_event("numba:compile"):
            skipped.append(3600)

    monkeypatch.setattr(time, "monotonic", lambda: monotonic() + sum(skipped))
    run = train("counter", steps=192, minutes=30, callbacks=[compile_for_an_hour], progress=True)
    assert run.steps == 192 and run.seconds < 1800
    assert capfd.readouterr().err.count("Compiling") == 1
