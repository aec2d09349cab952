import contextlib
import importlib.util
import ipaddress
import logging
import os
import shutil
import socket
from pathlib import Path

import psutil
import pytest

import gameagents
import toy_games
from gameagents.evaluation.matches import weights_sha256

pytestmark = pytest.mark.xdist_group("ray")

TINY = {"model.hidden": [8], "ppo.rollout_steps": 4, "ppo.epochs": 1, "ppo.minibatches": 2}
FEDERATED = {"federated.clients": 2, "federated.local_updates": 1, "federated.levels": 8}


def actors(node):
    own = {process.pid for process in node.family()}
    listed = psutil.process_iter(["name"])  # which passes over those that end meanwhile
    return [item for item in listed if item.pid in own and item.info["name"].startswith("ray::_Actor")]


@pytest.fixture
def warnings(caplog):
    caplog.set_level(logging.WARNING, "gameagents")
    return lambda: [record.getMessage() for record in caplog.records if record.name.startswith("gameagents")]


def test_a_run_moves_between_local_workers_and_the_cluster_with_the_same_weights(
    cli, train, head, workdir, wait_for
):
    plugin = shutil.copy(toy_games.__file__, "toys.py")
    alone = train("errands", TINY, steps=96)
    stopped = train("errands", TINY, steps=96, out="run", plugins=[plugin], cluster=head.address,
                    callbacks=[lambda status: status.steps >= 32])  # fmt: skip
    assert stopped.agent.config.env.workers == 1
    wait_for(lambda: not actors(head))

    seen = []
    gameagents.resume("run", plugins=[plugin], progress=False,
                      callbacks=[lambda status: seen.extend(actors(head)) or status.steps >= 64])  # fmt: skip
    assert not seen, "a stored file chose the cluster"
    assert cli("run", "--resume", "run", "--plugin", plugin, "--cluster", head.address).status == 0
    result = cli("eval", "run", "--plugin", plugin, "--bind", "env.workers=0", "--episodes", 1, "--json").json
    assert result["weights_sha256"] == weights_sha256(alone.agent)


def test_a_rollout_worker_does_the_same_as_an_actor(train, head):
    settings, counts = TINY | {"run.rollout_workers": 1}, []
    there = train(
        "errands", settings, cluster=head.address, callbacks=[lambda _: counts.append(len(actors(head)))]
    )
    assert set(counts) == {1} and there.agent.config.env.workers == 0
    assert weights_sha256(there.agent) == weights_sha256(train("errands", settings).agent)


def test_federated_clients_do_the_same_as_actors_and_one_that_is_lost_is_done_without(train, head, warnings):
    settings = TINY | FEDERATED | {"run.threads": 1}
    here = train("errands", settings, learner="federated", steps=48)
    taking_part = []

    def watch(status):
        taking_part.append(status.metrics["clients"])
        if status.steps == 64:
            actors(head)[0].kill()

    saving = {"checkpoint.every_steps": 48}
    there = train("errands", settings | saving, learner="federated", steps=104, cluster=head.address,
                  out="run", callbacks=[watch])  # fmt: skip
    at_48 = gameagents.load("run/checkpoints/step-000000000048.safetensors", plugins=[toy_games])
    assert weights_sha256(at_48) == weights_sha256(here.agent)
    assert taking_part == [2, 2, 2, 2, 1, 2, 2] and there.steps == 104
    assert [message.split(":")[0][9:] for message in warnings()] == [
        "failed and is restarted; the round goes on without it"
    ]


def test_the_run_goes_on_when_a_node_is_killed_with_a_worker_and_a_learner_on_it(train, head, join, warnings):
    """The first learner has two workers, and each node gets some of them and of the other learners."""
    other, updates = join(), []
    sizes = {}

    def watch(status):
        updates.append(status.steps)
        if len(updates) == 2:
            sizes.update(head=len(actors(head)), other=len(actors(other)))
            other.kill()
        sizes["afterwards"] = len(actors(head))

    settings = TINY | {"env.workers": 2, "run.learners": 3}
    run = train("counter", settings, steps=150, cluster=head.address, callbacks=[watch])
    assert sizes == {"head": 2, "other": 2, "afterwards": 4}
    assert run.stop_reason == "steps" and run.mean_return == 5
    assert updates[-1] - updates[-2] == 3 * 2 * 4
    assert sorted(message.split()[0] for message in warnings()) == ["environment", "learner"]


def test_a_node_listens_only_on_loopback_and_runs_no_dashboard(head):
    addresses, commands = [], []
    for process in head.family():
        with contextlib.suppress(psutil.NoSuchProcess):  # an actor of the test before
            addresses += [link.laddr.ip for link in process.net_connections()]
            commands.append(" ".join(process.cmdline()))
    ips = [ipaddress.ip_address(address.removeprefix("::ffff:")) for address in addresses]
    assert len(ips) > 3 and all(ip.is_loopback for ip in ips)
    assert any("gcs_server" in command for command in commands)
    assert not any("dashboard.py" in command or "monitor.py" in command for command in commands)


def test_a_local_cluster_ends_with_the_run(train, head):
    others, family = set(psutil.Process().children(recursive=True)), set()
    watch = [lambda _: family.update(psutil.Process().children(recursive=True))]
    assert train("counter", TINY, cluster="local", steps=8, num_envs=1, callbacks=watch).steps == 8
    own = family - others - set(head.family())
    assert len(own) > 3
    _, left = psutil.wait_procs(own, timeout=10)
    assert [process for process in left if process.status() != psutil.STATUS_ZOMBIE] == []


def test_wrong_addresses_are_refused_at_once(cli, toys, train, monkeypatch):
    start = ["run", "--game", "counter", "--steps", 8, *toys, "--cluster"]
    result = cli(*start, "head")
    assert result.status == 2 and "must be HOST:PORT" in result.err
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        port = unused.getsockname()[1]
        for command in (start, ["cluster", "--join"]):
            result = cli(*command, f"127.0.0.1:{port}")
            assert result.status == 1 and "no Ray cluster answers" in result.err
        unused.listen()
        result = cli("cluster", "--port", port)
        assert result.status == 2 and "cannot listen" in result.err
    assert not Path("runs").exists()

    train("counter", TINY, steps=8, out="run")
    result = cli("run", "--resume", "run", *toys, "--cluster", "local")
    assert result.status == 2 and "no workers to move" in result.err

    find_spec = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None if name == "ray" else find_spec(name))
    result = cli(*start, "local")
    assert result.status == 2 and "pip install '.[ray]'" in result.err


def test_joining_without_the_token_says_where_to_get_it(spawn, tmp_path):
    environment = {key: value for key, value in os.environ.items() if not key.startswith("RAY_AUTH")}
    with socket.create_server(("127.0.0.1", 0)) as head:
        address = f"127.0.0.1:{head.getsockname()[1]}"
        node = spawn("cluster", "--join", address, env=environment | {"HOME": str(tmp_path)})
        _, complaint = node.communicate(timeout=120)
    assert node.returncode == 2 and "Copy ~/.ray/auth_token" in complaint and "Traceback" not in complaint
