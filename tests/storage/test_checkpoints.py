import dataclasses
import pickle
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch

from gameagents.storage import checkpoints
from gameagents.storage.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from gameagents.storage.run_folder import find_checkpoint


class Bomb:
    def __reduce__(self):
        return Path.touch, (Path("exploded"),)


@pytest.fixture
def saved(train):
    return find_checkpoint(train("counter", out="run").path)


def test_a_state_comes_back_as_it_was(tmp_path):
    state = {
        "dict": {1: (2**100, None)},
        "array": [np.arange(6, dtype=np.uint64)[::2], np.array(True)],
        "t": torch.ones(()),
    }
    write_checkpoint(tmp_path / "file", Checkpoint({}, {}, {}, {}, state))
    assert repr(read_checkpoint(tmp_path / "file", with_state=True).state) == repr(state)


DAMAGE = {
    "pickle": (lambda good: pickle.dumps(Bomb()), "never opened"),
    "empty": (lambda good: b"", "cut off"),
    "cut": (lambda good: good[:-9], "cut off"),
    "header": (lambda good: good.replace(b"counter", b"cuonter"), "checksum"),
    "newer": (lambda good: good.replace(b'"gameagents_format":"1"', b'"gameagents_format":"9"'), "Upgrade"),
    "foreign": (lambda good: safetensors.numpy.save({"w": np.ones(1)}), "not a gameagents checkpoint"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_what_is_not_a_sound_checkpoint_is_refused_by_name(saved, cli, toys, kind):
    damage, complaint = DAMAGE[kind]
    saved.write_bytes(damage(saved.read_bytes()))
    for command in (["eval", "run"], ["run", "--resume", "run"]):
        result = cli(*command, *toys)
        assert result.status == 2 and saved.name in result.err and complaint in result.err
    assert not Path("exploded").exists()


def test_a_changed_weight_is_noticed(saved, cli, toys):
    weight = read_checkpoint(saved).weights["network.heads.0.out.weight"]
    saved.write_bytes(saved.read_bytes().replace(weight.tobytes(), (weight + 1).tobytes()))
    assert "checksum" in cli("eval", "run", *toys).err


@pytest.mark.parametrize(
    "section, parameter, value",
    [
        ("run", "game", "trap:Env"),
        ("run", "model", "trap:build"),
        ("run", "learner", "trap.Learner"),
        ("ppo", "clip", {"@": "trap:run"}),
        ("trap", "x", 1),
    ],
)
def test_a_stored_name_imports_nothing(saved, cli, toys, monkeypatch, workdir, section, parameter, value):
    Path("trap.py").write_text("")
    monkeypatch.syspath_prepend(workdir)
    checkpoint = read_checkpoint(saved)
    config = {**checkpoint.config, section: {**checkpoint.config.get(section, {}), parameter: value}}
    write_checkpoint(saved, dataclasses.replace(checkpoint, config=config))
    result = cli("eval", "run", *toys)
    assert result.status == 2 and "trap" in result.err and "trap" not in sys.modules


def test_a_plugin_file_has_to_be_given_again(cli, toys):
    assert cli("run", "--game", "counter", "--steps", 1, "--out", "run", *toys).status == 0
    result = cli("eval", "run")
    assert result.status == 2 and "--plugin" in result.err


def test_the_sample_of_each_format_opens_and_resumes(cli, workdir):
    for version in range(1, checkpoints.FORMAT + 1):
        shutil.copytree(Path(__file__).parent / "samples" / f"run-{version}", f"run-{version}")
        result = cli("eval", f"run-{version}", "--episodes", 2, "--json").json
        assert result["weights_sha256"] == Path(f"run-{version}/weights.sha256").read_text().strip()
        resumed = cli("run", "--resume", f"run-{version}", "--steps", 32)
        assert resumed.status == 0 and "32 steps" in resumed.out
