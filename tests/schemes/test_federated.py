from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gameagents
import toy_games
from gameagents import InputError
from gameagents.storage.checkpoints import read_checkpoint
from gameagents.storage.run_folder import RunFolder
from gameagents.training.federated import server
from gameagents.training.federated.messages import Codec, dequantize, quantize

TINY = {"model.hidden": [8], "learner.rollout_steps": 4, "ppo.epochs": 1, "ppo.minibatches": 2}
FALLING = {"learner.learning_rate": {"@": "linear", "start": 0.01}}
WHOLE = {"federated.clients": 3, "federated.participation": 0.6, "federated.local_updates": 2}


def same_weights(first, second):
    weights = first.agent.weights(), second.agent.weights()
    return all(np.array_equal(array, weights[1][name]) for name, array in weights[0].items())


@given(st.integers(1, 127), st.integers(1, 9), st.integers(0, 2**32), st.sampled_from([1e-30, 1, 1e15]))
def test_quantising_follows_the_formula(levels, size, seed, scale):
    values = (np.random.default_rng(seed).normal(size=(3, size)) * scale).astype(np.float32)
    values[1] = 0
    draws = np.random.default_rng(1).random(values.shape)
    got = dequantize(*quantize(values, levels, np.random.default_rng(1)), levels)
    for bucket, rounded, chances in zip(values.tolist(), got, draws, strict=True):
        norm = sum(value**2 for value in bucket) ** 0.5
        for value, result, chance in zip(bucket, rounded, chances, strict=True):
            exact = levels * abs(value) / norm if norm else 0
            level = int(exact) + (1 - chance < exact - int(exact))
            assert result == pytest.approx(np.sign(value) * norm * level / levels, rel=1e-5, abs=0)


def test_quantising_has_no_bias_and_small_buckets_have_less_variance():
    random = np.random.default_rng(0)
    before, after = {"w": np.zeros(256, np.float32)}, {"w": random.normal(size=256).astype(np.float32)}
    errors = {}
    for size in (16, 256):
        codec = Codec(before, ["w"], 2, size)
        errors[size] = np.array(
            [codec.changed(before, codec.change(before, after, random))["w"] - after["w"] for _ in range(400)]
        )
        assert np.abs(errors[size].mean(0)).max() < 4.5 * errors[size].std(0).max() / 400**0.5
    assert errors[16].var() < errors[256].var() / 4


def test_statistics_travel_exactly_whatever_their_type():
    before = {"w": np.zeros((5, 3), np.float32), "count": np.array(1.0), "seen": np.zeros(2, np.int64)}
    after = {"w": np.eye(5, 3, dtype=np.float32), "count": np.array(1 / 3), "seen": np.array([7, 2**40])}
    codec = Codec(before, ["w"], 127, 4)
    got = codec.changed(before, codec.change(before, after, np.random.default_rng(0)))
    assert (got["count"], got["seen"].tolist()) == (1 / 3, [7, 2**40])
    np.testing.assert_allclose(got["w"], after["w"], atol=1e-6)


@pytest.mark.parametrize(
    ("game", "learner", "settings"),
    [
        ("errands", "ppo", {"network.core": "gru"}),
        ("gym/CartPole-v1", "a2c", {"a2c.optimizer": "rmsprop"}),
        ("counter", "vpg", {"network.critic": "separate"}),
    ],
)
def test_one_client_without_quantising_is_plain_training(train, game, learner, settings):
    settings = TINY | FALLING | settings
    alone = {"federated.clients": 1, "federated.local_updates": 3, "federated.learner": learner}
    plain = train(game, settings, learner=learner, steps=100)
    federated = train(game, settings | alone, learner="federated", steps=100)
    assert same_weights(plain, federated)
    assert (plain.steps, plain.episodes) == (federated.steps, federated.episodes)


@pytest.mark.parametrize(("levels", "rate"), [(None, 1.0), (None, 0.5), (4, 1.0)])
def test_the_server_averages_and_counts_what_crosses(session, monkeypatch, levels, rate):
    crossed = []
    take_part = server.Client.take_part

    def watched(client, orders):
        loaded = []
        load = client.agent.load_weights
        with monkeypatch.context() as patch:
            patch.setattr(
                client.agent, "load_weights", lambda weights: loaded.append(weights) or load(weights)
            )
            report = take_part(client, orders)
        crossed.append((client, orders, report, loaded[0]))
        return report

    monkeypatch.setattr(server.Client, "take_part", watched)
    settings = TINY | WHOLE | {"federated.levels": levels, "federated.server_rate": rate}
    opened, took_part, caught_up = session("errands", settings, learner="federated", num_envs=2), set(), 0
    for _ in range(8):
        before = {name: array.copy() for name, array in opened.agent.weights().items()}
        crossed.clear()
        advance = opened.advance()
        clients, orders, reports, starts = zip(*crossed, strict=True)
        assert len(set(clients)) == 2 and advance.steps == 2 * 2 * 2 * 4
        assert all(np.array_equal(start[name], before[name]) for start in starts for name in before)
        assert advance.counts["bits_up"] == 8 * sum(len(report.change) for report in reports)
        down = b"".join(part for sent in orders for part in [sent.whole or b"", *sent.changes])
        assert advance.counts["bits_down"] == 8 * len(down)
        took_part.update(clients)
        caught_up += any(len(sent.changes) > 1 for sent in orders)
        name = next(name for name in before if name.startswith("network.heads"))
        mean = np.mean([client.agent.weights()[name] - before[name] for client in clients], 0)
        moved = opened.agent.weights()[name] - before[name]
        if levels is None:
            np.testing.assert_allclose(moved, rate * mean, atol=1e-6)
            assert advance.counts["bits_up"] * 2 == advance.counts["bits_at_full_precision"]
        else:
            assert moved.ravel() @ mean.ravel() > 0
            assert advance.counts["bits_up"] * 10 < advance.counts["bits_at_full_precision"]
    assert len(took_part) == 3 and bool(caught_up) == (levels is not None)


def test_clients_play_their_own_games_and_the_run_resumes_exactly(cli, toys, train):
    Path("three.gin").write_text(
        "include 'configs/learners/federated.gin'\n"
        "federated.clients = [@short/client(), @long/client(), @client()]\n"
        "federated.participation = 0.7\nfederated.levels = 8\nfederated.local_updates = 2\n"
        "short/counter.length = 2\nlong/run.game = 'uneven'\nuneven.reward = 10\n"
        "preprocess.vectors = [@standardize()]\n"
    )
    whole = train("counter", TINY | FALLING, gin="three.gin", steps=320, out="whole")
    tally = read_checkpoint(RunFolder("whole").checkpoints()[-1], with_state=True).state["tally"]
    assert set(zip(tally["lengths"], tally["scores"], strict=True)) == {(2, 2), (2, 20), (5, 5)}
    train("counter", TINY | FALLING, gin="three.gin", steps=320, out="broken",
          callbacks=[lambda status: status.steps >= 100])  # fmt: skip
    result = cli("run", "--resume", "broken", *toys)
    resumed = cli("eval", "broken", "--episodes", 1, "--json", *toys).json
    assert resumed["weights_sha256"] == gameagents.evaluate(whole.agent, 1).weights_sha256
    assert resumed["method"] == "federated ppo with auto (3 clients)"
    bits = whole.totals["bits_up"] + whole.totals["bits_down"]
    assert f"sent {bits:,} bits" in result.out
    assert RunFolder("broken").read_metrics()[-1]["bits_up"] == whole.totals["bits_up"]
    assert cli("report", "broken", "--episodes", 2, "--out", "page.html", *toys).status == 0
    assert f"sent {bits:,} bits" in Path("page.html").read_text()


def test_after_an_error_in_a_round_the_run_resumes_with_all_at_the_same_weights(train, monkeypatch):
    clients = [{"@": "client"}, {"@": "client", "settings": {"faulty.fault": "raise", "faulty.once": "once"}}]
    settings = TINY | {"federated.clients": clients, "federated.levels": 2, "federated.local_updates": 1}
    with pytest.raises(gameagents.RunError, match="a bug"):
        train("faulty", settings | {"faulty.at": 10}, learner="federated", out="run")
    latest = RunFolder("run").checkpoints()[-1]
    saved = read_checkpoint(latest)
    assert saved.about["steps"] == 32
    run = gameagents.resume("run", steps=48, plugins=[toy_games], progress=False)
    state = read_checkpoint(RunFolder(run.path).checkpoints()[-1], with_state=True).state
    for client in state["learner"]["clients"].values():
        assert all(
            np.array_equal(client["servers_weights"][name], saved.weights[name]) for name in saved.weights
        )


def test_it_learns_through_coarse_quantising(train):
    settings = {"federated.clients": 2, "federated.levels": 4, "federated.bucket_size": 32}
    settings |= {"federated.local_updates": 2, "ppo.rollout_steps": 8, "ppo.minibatches": 1}
    run = train("recall", settings | FALLING | {"preprocess.entries": {"cue": [{"@": "stack_frames"}]}},
                learner="federated", steps=6000, num_envs=16)  # fmt: skip
    assert gameagents.evaluate(run.agent, 30, greedy=True).mean_return == 1


@pytest.mark.parametrize(
    ("lines", "complaint"),
    [
        ("federated.learner = 'dqn'", "dqn is not a policy-gradient learner"),
        ("federated.learner = 'federated'", "drives another learner itself"),
        ("federated.learner = 'pop'", "Did you mean 'ppo'"),
        ("federated.clients = [@a/client()]\na/federated.clients = 2", "gin:2: a client cannot set"),
        ("federated.clients = []", "at least one client"),
        ("federated.clients = [@stage()]", "must be"),
        ("federated.clients = 5000", "at most 1,000"),
        ("run.learners = 2", "federated cannot average its gradients"),
        (
            "federated.clients = [@a/client()]\na/network.core = 'gru'",
            "gin:2: network.core is the same for all",
        ),
        ("federated.clients = [@a/client()]\na/errands.width = 3", "client 'a' must observe and act as"),
        ("federated.clients = [@a/client()]\na/ppo.n_steps = 3", "gin:2: ppo.n_steps needs"),
        ("federated.clients = [@a/client()]\nb/errands.width = 3", "gin:2: nothing refers to @b/stage"),
    ],
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(train, lines, complaint):
    Path("bad.gin").write_text(lines)
    with pytest.raises(InputError, match=complaint):
        train("errands", gin="bad.gin", learner="federated", out="run")
    assert not Path("run").exists()
