import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gameagents
import toy_games
from gameagents.devices import choose_device
from gameagents.policy.preprocessing import StackFrames, Standardize
from gameagents.storage.checkpoints import sha256_of
from gameagents.storage.run_folder import RunFolder
from gameagents.training import Linear


def fingerprint(run):
    return sha256_of(gameagents.load(run, plugins=[toy_games]).weights())


def resume(run, **arguments):
    return gameagents.resume(run, plugins=[toy_games], progress=False, **arguments)


def test_the_main_job_from_python(workdir):
    run = gameagents.train(
        "sc2/MoveToBeacon", model="fully_conv", learner="ppo", steps=1000, out="runs/beacon"
    )
    agent = gameagents.load("runs/beacon")
    env = gymnasium.make("gameagents/MoveToBeacon-v0")
    observation, _ = env.reset(seed=0)
    for _ in range(10):
        action = agent.act(observation)
        assert action in env.action_space and observation["action_mask"][action["function"]]
        observation, *_ = env.step(action)
    result = gameagents.evaluate(agent, episodes=2)
    assert (run.backend, result.backend, result.lengths) == ("sim", "sim", [240, 240])


def test_the_run_folder_explains_itself(cli):
    result = cli("run", "--gin", "configs/sc2.gin", "--steps", "1e3", "--seed", 3, "--out", "run")
    assert result.status == 0 and "(simulator)" in result.out
    assert all(part in result.err for part in ("return", "steps/s", "left"))
    record = json.loads(Path("run/run.json").read_text())
    assert (record["seed"], record["backend"], record["state"]) == (3, "sim", "finished")
    assert record["versions"]["torch"] == torch.__version__ and record["config"]["sc2"]["backend"] == "sim"
    lines = RunFolder("run").read_metrics()
    expected = (
        "mean_return mean_length policy_loss value_loss entropy kl grad_norm explained_variance learning_rate"
    )
    assert {*expected.split(), "steps_per_second"} <= set(lines[-1]) and lines[-1]["steps"] == record["steps"]
    events = EventAccumulator("run/tensorboard").Reload().Scalars("entropy")
    assert [(e.step, e.value) for e in events] == [
        (line["steps"], pytest.approx(line["entropy"])) for line in lines
    ]

    assert cli("run", "--gin", "run/config.gin", "--out", "again").status == 0
    assert fingerprint("again") == fingerprint("run")


def test_the_papers_protocol_trains(cli):
    small = ["sc2.screen=(12, 8)", "sc2.minimap=8", "run.num_envs=2"]
    arguments = [word for setting in small for word in ("--bind", setting)]
    assert cli("run", "--gin", "configs/sc2/paper.gin", *arguments, "--steps", 1, "--out", "run").status == 0
    interface = gameagents.load("run").interface
    assert len(interface.action.functions) == 573
    assert [len(interface.observation[name].features) for name in ("screen", "minimap")] == [13, 7]
    assert RunFolder("run").read_metrics()[-1]["steps"] == 2 * 40


def test_the_seed_alone_decides_the_weights_and_the_callers_generator_is_untouched(train):
    state = torch.get_rng_state()
    first, second, other = (fingerprint(train("errands", seed=seed)) for seed in (1, 1, 2))
    assert first == second != other
    assert torch.equal(state, torch.get_rng_state())


@pytest.mark.parametrize(
    "game, settings",
    [
        ("sc2/CollectMineralShards", {"sc2.max_loops": 80}),
        ("errands", {"network.core": "lstm", "network.critic": "separate", "env.max_episode_steps": 2}),
        ("errands", {"env.workers": 2, "run.learner": "a2c", "learner.optimizer": "rmsprop"}),
        ("errands", {"run.model": "sparse_fully_conv", "sparse_fully_conv.grid": 2, "network.core": "gru"}),
        ("marauders", {"env.stagger_steps": 40, "learner.optimizer": "soap"}),
        ("uneven", {"preprocess.vectors": [Standardize(), StackFrames()]}),
    ],
)
def test_a_resumed_run_ends_with_the_weights_of_an_unbroken_one(train, caplog, game, settings):
    settings = settings | {"learner.learning_rate": Linear(0.01), "learner.rollout_steps": 7}
    unbroken = train(game, settings, steps=84)
    broken = train(game, settings, steps=84, callbacks=[lambda status: status.steps >= 28])
    assert (broken.steps, broken.stop_reason) == (28, "callback")
    resumed = resume(broken)
    assert fingerprint(resumed) == fingerprint(unbroken) and not caplog.messages
    assert (resumed.episodes, resumed.mean_return) == (unbroken.episodes, unbroken.mean_return)


def test_games_that_cannot_be_restored_start_anew_with_a_warning(train, caplog):
    assert resume(train("counters", {"counters.mode": "SameStep"}), steps=128).steps == 128
    assert "new episodes begin" in caplog.text


def test_a_finished_run_can_be_extended(train, cli, toys):
    run = train("counter", steps=128)
    assert resume(run).steps == 128
    assert resume(run, steps=256).steps == 256
    assert resume(run, minutes=1e-6).steps == 320
    assert [line["steps"] for line in RunFolder(run.path).read_metrics()] == [64, 128, 192, 256, 320]
    assert "already at 320" in cli("run", "--resume", run.path, "--steps", 100, *toys).err
    assert cli("run", "--resume", run.path, "--bind", "ppo.epochs=1", *toys).status == 2


def test_metrics_past_the_checkpoint_are_dropped_on_resuming(train):
    folder = RunFolder(train("counter", {"checkpoint.every_steps": 64}, steps=192).path)
    folder.checkpoints()[-1].unlink()
    with folder.metrics_file.open("a") as file:
        file.write('{"steps": 25')
    resume(folder.path)
    assert [line["steps"] for line in folder.read_metrics()] == [64, 128, 192]
    assert [event.step for event in EventAccumulator(str(folder.events_folder)).Reload().Scalars("kl")] == [
        64,
        128,
        192,
    ]


@pytest.mark.parametrize(
    "settings, reason, steps",
    [
        ({"run.episodes": 20}, "episodes", 128),
        ({"run.minutes": 1e-7}, "minutes", 64),
        ({"run.target_return": 5, "run.score_window": 30}, "target_return", 192),
        ({"run.target_return": 6, "run.steps": 300}, "steps", 320),
    ],
)
def test_reasons_to_stop(train, settings, reason, steps):
    run = train("counter", settings, steps=None)
    assert (run.stop_reason, run.steps) == (reason, steps)


def test_a_run_without_an_end_is_refused(train):
    with pytest.raises(gameagents.InputError, match="never end"):
        train("counter", steps=None)


def test_the_last_checkpoints_and_the_best_are_kept(train):
    scores = {}
    settings = {"checkpoint.every_steps": 64, "checkpoint.keep_last": 2, "run.score_window": 5}
    run = train("uneven", settings, steps=640, callbacks=[lambda s: scores.update({s.steps: s.mean_return})])
    folder = RunFolder(run.path)
    assert folder.checkpoints() == [folder.checkpoint(576), folder.checkpoint(640)]
    best = gameagents.storage.checkpoints.read_checkpoint(folder.best_checkpoint).about
    assert best["mean_return"] == scores[best["steps"]] == max(filter(None, scores.values()))


def test_starting_from_a_whole_agent_or_a_frozen_part(train):
    source = train("errands", seed=1)
    saved = source.agent.weights()
    whole = train("errands", {"start.agent": source, "ppo.learning_rate": 0, "ppo.normalize_returns": False})
    assert fingerprint(whole) == fingerprint(source)
    part = resume(
        train("errands", {"start.agent": source, "start.part": "trunk", "start.freeze": True}), steps=128
    )
    for name, array in part.agent.weights().items():
        assert np.array_equal(array, saved[name]) == (".trunk." in name), name
    with pytest.raises(gameagents.InputError, match="does not fit"):
        train("errands", {"start.agent": source, "auto.hidden": [7]})


def test_an_existing_folder_is_never_written(train):
    run = train("counter", out="run")
    before = fingerprint(run)
    with pytest.raises(gameagents.InputError, match="--resume run"):
        train("counter", out="run", seed=1)
    with pytest.raises(gameagents.InputError, match="not an empty folder"):
        train("counter", out=".")
    assert fingerprint(run) == before
    assert train("counter").path != train("counter").path


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_checkpoint(train):
    with pytest.raises(gameagents.RunError, match=r"diverged after 128 steps.*step-000000000128"):
        train(
            "faulty",
            {"faulty.fault": "huge", "faulty.at": 70, "checkpoint.every_steps": 64},
            steps=999,
            out="run",
        )
    assert fingerprint("run") == fingerprint(train("faulty", steps=128, gin=()))
    assert RunFolder("run").read_record()["state"] == "failed"


def test_an_exception_in_a_game_saves_the_progress_so_far(train):
    with pytest.raises(gameagents.RunError, match="a bug"):
        train("faulty", {"faulty.fault": "raise", "faulty.at": 70, "env.workers": 2}, steps=999, out="run")
    assert RunFolder("run").checkpoints()[-1].name == "step-000000000128.safetensors"
    assert resume("run", steps=192).steps == 192


def test_the_device_is_cuda_only_if_there_is_one(monkeypatch, cli):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert [choose_device(name).type for name in ("auto", "cpu")] == ["cuda", "cpu"]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device("auto").type == "cpu"
    result = cli("run", "--gin", "configs/sc2.gin", "--device", "cuda")
    assert result.status == 2 and "no CUDA device" in result.err


def test_a_setting_that_the_run_does_not_read_is_announced(train, caplog):
    unread = {"a2c.discount": 0.5, "learner.damping": 1, "cosine.start": 1, "errands.width": 2}
    read = ["learner.epochs = 1", "ppo.clip = @linear()", "linear.start = 0.1", "counter.length = 3"]
    train("counter", unread)
    train("counter", read)
    warned = [record.message.split()[0] for record in caplog.records if "no effect" in record.message]
    assert warned == ["a2c.discount", "learner.damping", "cosine.start", "errands.width"]


@pytest.mark.parametrize("model", ["mlp", "sparse_fully_conv"])
def test_a_rollout_that_cannot_fit_is_refused_packed_or_not(train, monkeypatch, model):
    monkeypatch.setattr("gameagents.memory.machine_bytes", lambda: 10**6)
    with pytest.raises(gameagents.InputError, match=r"ppo\.rollout_steps: a rollout of 200,000 steps"):
        train("errands", {"ppo.rollout_steps": 100_000}, model=model)
