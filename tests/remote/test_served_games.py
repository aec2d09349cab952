"""A served game is the same game, in every command."""

import re
import signal
import threading
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.registration import find_highest_version

import gameagents
import manual
import toy_games
from gameagents.agents.baselines import RandomAgent
from gameagents.config.job import configure, named
from gameagents.envs import LoadedGame
from gameagents.envs.launch import open_games
from gameagents.envs.stepper import Stepper
from gameagents.registry import Registry
from gameagents.storage.checkpoints import copy_state
from gameagents.testing import check_game
from gameagents_remote.env import RemoteGame
from gameagents_remote.wire import TOKEN_VARIABLE
from remote.peers import HELLO, RESET, Caller

EVERYTHING = spaces.Dict(
    [
        ("real", spaces.Box(-0.1, 0.7, (2, 2), np.float64)),
        ("pair", spaces.Tuple([spaces.Discrete(3, start=5), spaces.MultiBinary(2)])),
        ("many", spaces.MultiDiscrete([2, 3], start=[-1, 4])),
        ("bytes", spaces.Box(0, 9, (2,), np.uint8)),
        ("text", spaces.Text(4, charset="abé")),
    ]
)
SMALL = {
    "ppo.compiled": False,
    "ppo.rollout_steps": 4,
    "ppo.epochs": 1,
    "ppo.minibatches": 1,
    "run.threads": 1,
}
STEADY = {**SMALL, "learner.learning_rate": 0.01}


class Echo(gymnasium.Env):
    observation_space = action_space = EVERYTHING

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        EVERYTHING.seed(int(self.np_random.integers(1000)))
        return EVERYTHING.sample(), {}

    def step(self, action):
        assert action in EVERYTHING
        return action, action["real"].sum(), self.np_random.random() < 0.2, False, {}


class AskedForMasks(toy_games.Counter):
    def action_masks(self):
        return [self.time % 2, True]


MORE = SimpleNamespace(
    gameagents_games=gameagents.hookimpl(
        lambda: [
            gameagents.Game("echo", Echo),
            gameagents.Game("asked", AskedForMasks),
            gameagents.Game("duel", toy_games.Counter, players=2),
        ]
    )
)


def same(first, second):
    return first.keys() == second.keys() and all(
        first[key].dtype == second[key].dtype and np.array_equal(first[key], second[key]) for key in first
    )


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        ("2048", ["game2048.size = 2"]),
        ("marauders", []),
        ("sc2/CollectMineralShards", ["sc2.backend = 'sim'", "sc2.max_loops = 40"]),
        (f"gym/Taxi-v{find_highest_version(None, 'Taxi')}", ["gym.kwargs = {'max_episode_steps': 5}"]),
        ("errands", []),
        ("echo", []),
        ("asked", []),
    ],
)
def test_the_trajectory_is_the_local_one_even_across_a_saved_state(serve, game, settings):
    registry, games = Registry([toy_games, MORE]), np.arange(2)
    config = configure(registry, settings=settings, game=game)
    served = configure(registry, game=serve(game, *settings, plugins=[toy_games, MORE]).id)
    assert (served.launch.backend, served.launch.helpers) == (config.launch.backend, config.launch.helpers)
    with open_games(config, 2) as local, open_games(served, 2) as remote, open_games(served, 2) as restored:
        assert local.interface.differences(remote.interface, ("local", "remote")) == []
        player = RandomAgent(local.interface, config).player(2)
        seen = local.reset(games, [7, 8])
        assert same(seen, remote.reset(games, [7, 8]))
        for time in range(12):
            if time == 7:
                assert restored.set_state(copy_state(remote.get_state()))
                remote = restored
            actions = player.act(games, seen)
            here, there = local.step(games, actions), remote.step(games, actions)
            assert same(here.observation, there.observation) and np.array_equal(here[1:5], there[1:5])
            seen = here.observation
            if here.ended.any() or time % 5 == 4:
                seen = local.reset(games)
                assert same(seen, remote.reset(games))


@pytest.mark.parametrize("moves", [False, True])
def test_training_resumed_on_a_restarted_server_equals_local_training(serve, train, moves):
    local = train("errands", STEADY, gin="configs/gym.gin", steps=16)
    server = serve("errands")
    half = train(server.id, STEADY, steps=8)
    if not moves:
        server.stop()
    server = serve("errands", port=0 if moves else server.server_address[1])
    assert same(
        gameagents.resume(half, steps=16, game=server.id, progress=False).agent.weights(),
        local.agent.weights(),
    )


def test_the_server_of_the_docs_is_sound_and_resumes_exactly(running, train):
    example = {"__name__": "corridor"}
    exec(manual.blocks("remote.md", "python")[0], example)
    game = running(example["Server"](("127.0.0.1", 0), example["Corridor"])).id
    check_game(game, max_steps=2)
    whole, half = train(game, STEADY, steps=48), train(game, STEADY, steps=24)
    resumed = gameagents.resume(half, steps=48, game=game, progress=False)
    assert resumed.episodes == whole.episodes >= 6 and same(resumed.agent.weights(), whole.agent.weights())


def test_every_command_labels_the_back_end_asks_for_consent_and_keeps_no_token(serve, cli, monkeypatch):
    token = "a-secret-of-some-length"
    monkeypatch.setenv(TOKEN_VARIABLE, token)
    launch = gameagents.Launch(settings={}, backend="sim", helpers=("wink",), max_envs=2)
    toy = gameagents.Game("toy", toy_games.Recall, prepare=lambda: launch)
    game = serve(
        "toy", token=token, plugins=[SimpleNamespace(gameagents_games=gameagents.hookimpl(lambda: [toy]))]
    ).id
    Path("my.gin").write_text(f"run.game = {game!r}\n" + "".join(f"{k} = {v}\n" for k, v in SMALL.items()))
    label = f"{game} (simulator)"
    assert label in cli("run", "--gin", "my.gin", "--steps", 8, "--out", "run").out
    score = cli("eval", "run", "--game", game, "--episodes", 2, "--record", "replays", "--json").json
    assert (score["backend"], score["helpers"], score["lengths"]) == ("sim", ["wink"], [4, 4])
    assert "2 of 2" in cli("replay", "verify", "replays", "--game", game).out
    assert label in cli("play", "run", "--game", game).out
    assert cli("report", "run", "--game", game, "--episodes", 1, "--out", "page.html").status == 0
    assert label in Path("page.html").read_text()
    for command in (["eval", "run"], ["run", "--resume", "run"], ["replay", "verify", "replays"]):
        result = cli(*command)
        assert result.status == 2 and "give that id yourself" in result.err
    assert not [path for path in Path().rglob("*") if path.is_file() and token.encode() in path.read_bytes()]


def test_pictures_are_the_games_own(serve):
    local = gymnasium.make("gameagents/2048-v0", render_mode="rgb_array")
    with RemoteGame(serve("2048").address, render_mode="rgb_array") as remote:
        assert same(local.reset(seed=3)[0], remote.reset(seed=3)[0])
        assert np.array_equal(local.render(), remote.render())


def test_a_state_of_format_1_still_opens(serve):
    def entries(**fields):
        return {"dict": list(fields.items())}

    boards = {"array": ["|u1", [1, 4], bytes([1, 1, 0, 0])]}
    generator = entries(
        bit_generator="PCG64", state=entries(state={"hex": "f" * 32}, inc=1), has_uint32=0, uinteger=0
    )
    own = entries(boards=boards, generators={"array": ["<u8", [1], bytes(8)]})
    state = entries(format=1, own=own, generator=generator, over=False)
    with Caller(serve("2048", "game2048.size = 2")) as caller:
        answer = caller.ask(HELLO, RESET, {"op": "set_state", "state": state}, {"op": "step", "action": 0})
    assert answer["reward"] == 4


def test_another_game_at_the_address_is_refused_and_other_settings_void_the_state(serve, caplog):
    server = serve("counter")
    config, port = configure(Registry(), game=server.id), server.server_address[1]
    with open_games(config, 1) as batch:
        batch.reset(np.arange(1), [0])
        state = batch.get_state()
    assert config.changed(named(game=serve("uneven").id)).launch.settings["game"] == "uneven"
    server.stop()
    other = serve("uneven", port=port)
    with pytest.raises(gameagents.InputError, match=r"remote\.game is 'counter'"):
        open_games(config.changed([]), 1)
    other.stop()
    serve("counter", "counter.length = 7", port=port)
    with open_games(config.changed([]), 1) as batch:
        assert not batch.set_state(state) and "settings have changed" in caplog.text


def test_a_crash_on_the_server_is_neither_an_ending_nor_a_score(serve, cli):
    game = serve("faulty", "faulty.fault = 'crash'", "faulty.once = 'crashed'").id
    result = cli("eval", "random", "--game", game, "--episodes", 2, "--json")
    assert result.json["returns"] == [5, 5] and result.err.count("is restarted") == 1
    result = cli("eval", "random", "--game", serve("faulty", "faulty.fault = 'crash'").id, "--episodes", 1)
    assert result.status == 1 and "again after 3 restarts" in result.err


def test_a_server_that_restarts_in_mid_episode_is_waited_for(serve, caplog):
    server, actions = serve("counter"), {"action": np.zeros(2, int)}
    comeback = threading.Timer(0.1, serve, ["counter"], {"port": server.server_address[1]})
    with open_games(configure(Registry(), game=server.id), 2) as batch:
        stepper = Stepper(batch, 0)
        stepper.step(actions)
        server.stop()
        comeback.start()
        saved_meanwhile = copy_state(batch.get_state())
        steps = [stepper.step(actions) for _ in range(6)]
        comeback.join()
        assert steps[0].void.all() and not (steps[0].terminated | steps[0].truncated).any()
        assert stepper.pop_episodes() == [(5, 5), (5, 5)] and "was lost" in caplog.text
        assert not batch.set_state(saved_meanwhile)


def test_a_server_that_comes_back_changed_stops_the_run(serve):
    server = serve("counter")
    with open_games(configure(Registry(), game=server.id), 1) as batch:
        server.stop()
        serve("counter", "counter.reward = 9", port=server.server_address[1])
        with pytest.raises(gameagents.RunError, match="changed its version"):
            batch.reset(np.arange(1), [0])


def test_a_server_takes_its_games_settings_from_any_kind_of_config():
    registry = Registry()
    for name in ("sc2/curriculum/BuildMarines", "gym/federated", "sweeps/cartpole"):
        served, local = (
            LoadedGame(gin=[f"configs/{name}.gin"]),
            configure(registry, f"configs/{name}.gin"),
        )
        assert served.game == local.game
        assert served.settings == local.launch.settings


def test_a_game_for_two_is_refused(serve):
    with pytest.raises(gameagents.InputError, match="game for two"):
        serve("duel", plugins=[MORE])


def test_the_command_serves_on_loopback_without_torch_until_it_is_stopped(spawn, toys):
    Path("torch.py").write_text("raise SystemExit('torch was imported')")
    Path("my.gin").write_text(
        "include 'configs/gym.gin'\nrun.game = 'counter'\nfar = 30\ncounter.offset = %far"
    )
    server = spawn("serve", "--gin", "my.gin", "--bind", "counter.reward = 2", "--port", 0, *toys)
    [address] = re.findall(r"Serving counter at (127\.0\.0\.1:\d+)\.", server.stdout.readline())
    with RemoteGame(address) as env:
        assert env.reset(seed=0)[0] == [30] and env.step(0)[1] == 2
        server.send_signal(signal.SIGTERM)
        assert server.communicate()[1] == "Terminated.\n"


def test_signals_come_from_the_served_game(serve):
    server = serve("toll", plugins=[Path(__file__).parents[1] / "envs" / "test_signals.py"])
    agent = gameagents.load("random", game=server.id, settings={"env.signals": ["win"]})
    assert gameagents.evaluate(agent, 2).signals == {"cost": 3, "win": 1}
