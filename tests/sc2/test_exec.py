"""`gameagents sc2 exec`, on small programs in the style of each version of pysc2."""

import copy
import json
import os
import pickle
import re
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from gameagents_sc2.compat import actions, features
from gameagents_sc2.legacy.hints import print_hint
from gameagents_sc2.legacy.versions import APIS
from gameagents_sc2.server import supervisor
from sc2.playing import gameagents_command

# isort: split
from pysc2.lib.named_array import NamedDict, NamedNumpyArray

SCRIPT = """
import multiprocessing, sys
from absl import flags
from pysc2.env import sc2_env

def count_units(name):
    flags.FLAGS(["script"])
    interface = sc2_env.parse_agent_interface_format(use_raw_units=True, action_space="raw")
    players = [sc2_env.Agent(sc2_env.Race.terran)]
    env = sc2_env.SC2Env(map_name=name, players=players, agent_interface_format=interface)
    print(len(env.reset()[0].observation.raw_units), flush=True)

if __name__ == "__main__":
    count_units(sys.argv[1])
    worker = multiprocessing.get_context("spawn").Process(target=count_units, args=["MoveToBeacon"])
    worker.start()
    worker.join()
    print(sys.argv[2:])
    sys.exit(7)
"""

FOR_1_2 = """
import json, multiprocessing, sys
import gflags
import numpy as np
from future.builtins import range
from pysc2.env import sc2_env
from pysc2.lib import actions, app, features, stopwatch

def play(pipe):
    with sc2_env.SC2Env(map_name="MoveToBeacon", agent_race="T", difficulty=1, screen_size_px=(32, 24),
                        minimap_size_px=(16, 16), step_mul=8, visualize=True) as env:
        steps = [env.reset()[0]]
        steps.append(env.step([actions.FunctionCall(7, [[0]])])[0])
        while not steps[-1].last():
            layer = steps[-1].observation["screen"][features.SCREEN_FEATURES.player_relative.index]
            y, x = (layer == 3).nonzero()
            target = [x.mean(keepdims=True).astype(np.int), y.mean(keepdims=True).astype(np.int)]
            steps.append(env.step([actions.FunctionCall(331, [[0], target])])[0])
        pipe.send((steps, env.observation_spec(), env.action_spec(), env.state))

def main(argv):
    stopwatch.sw.enabled = stopwatch.sw.trace = False
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=play, args=[theirs]).start()
    theirs.close()
    steps, observation_spec, action_spec, state = ours.recv()
    first = steps[0].observation
    print(json.dumps({
        "keys": sorted(first),
        "same_keys": first.keys() == observation_spec.keys(),
        "same_spec": observation_spec == features.Features(None, (32, 24), (16, 16)).observation_spec(),
        "shapes": [first["screen"].shape, observation_spec["minimap"], type(first["screen"]).__name__],
        "functions": [len(action_spec.functions), len(actions.FUNCTIONS), action_spec.types.screen.sizes],
        "scale": features.SCREEN_FEATURES.unit_type.scale,
        "selected": np.stack(step.observation["single_select"][0][0] for step in steps[:2]).tolist(),
        "loops": [np.asscalar(first["game_loop"]), len(steps), state.name],
        "score": np.float(sum(step.reward for step in steps)),
    }))

if __name__ == "__main__":
    app.run(main)
"""

FOR_2_AND_LATER = """
import json, pickle, sys
import numpy as np
from pysc2.env import sc2_env
from pysc2.lib import actions, features, static_data

interface = sc2_env.parse_agent_interface_format(32, 16, use_feature_units=True)
interface = pickle.loads(pickle.dumps(interface))
players = {"players": [sc2_env.Agent(sc2_env.Race.terran)]} if "players" in sys.argv else {}
with sc2_env.SC2Env(
    map_name="CollectMineralsAndGas", agent_interface_format=interface, realtime=True, **players
) as env:
    first = env.reset()[0].observation
    worker = next(unit for unit in first.feature_units if unit.unit_type == 45)
    second = env.step([actions.FUNCTIONS.select_point("select", (worker.x, worker.y))])[0].observation
    spec, functions = env.observation_spec()[0], env.action_spec()[0].functions
    assert spec.keys() == first.keys() and len(functions) == len(actions.FUNCTIONS)
    assert spec.feature_screen == first.feature_screen.shape == (len(features.SCREEN_FEATURES), 32, 32)
    assert spec.feature_units[1] == len(worker) == len(features.FeatureUnit)
    assert 45 in np.unique(first.feature_screen.unit_type) and second.single_select[0].unit_type == 45
    print(json.dumps([
        len(first), len(first.feature_screen), len(first.feature_minimap), len(worker), len(functions),
        len(static_data.UNIT_TYPES), len(first.single_select), int(first.game_loop[0]),
        549 in second.available_actions,
    ]))
"""

STUBBORN = """
import os, signal, subprocess, sys, threading, time

def note(number, frame):
    print("got", number, flush=True)

for number in (signal.SIGINT, signal.SIGTERM):
    signal.signal(number, note)
threading.Thread(target=time.sleep, args=[600]).start()
deaf = "import signal, time; [signal.signal(n, signal.SIG_IGN) for n in (2, 15)]; print(); time.sleep(600)"
workers = [
    subprocess.Popen([sys.executable, "-Suc", deaf], stdout=subprocess.PIPE, start_new_session=apart)
    for apart in (False, True)
]
for worker in workers:
    worker.stdout.readline()
print(os.getpid(), *(worker.pid for worker in workers), flush=True)
time.sleep(600)
"""


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")


def run_script(folder, text, *options, arguments=()):
    (folder / "script.py").write_text(text)
    return gameagents_command("sc2", "exec", *options, "script.py", *arguments, cwd=folder)


def test_exec_runs_pysc2s_launcher(tmp_path):
    arguments = "--map MoveToBeacon --max_episodes 2 --agent pysc2.agents.scripted_agent.MoveToBeacon"
    done = gameagents_command("sc2", "exec", "-m", "pysc2.bin.agent", *arguments.split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    scores = [int(score) for score in re.findall(r"after 1920 game steps.*\b(\d+)\)?\]$", done.stderr, re.M)]
    assert len(scores) == 2 and min(scores) > 18
    assert "runs without its window" in done.stderr and "Traceback" not in done.stderr
    assert "No replay was saved" in done.stderr and not list(tmp_path.iterdir())


def test_exec_passes_arguments_and_status_and_reaches_spawned_workers(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = gameagents_command("sc2", "exec", "script.py", "DefeatRoaches", "--help", "--plugin", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (7, "13\n2\n['--help', '--plugin']\n"), done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.py"], "no script 'missing.py'"),
        (["-m", "no.such"], "no module 'no.such'"),
        (["-m", "pysc2.bin.nothing"], "no module 'pysc2.bin.nothing'"),
        (["-m"], "-m needs"),
        (["--api", "5", "-m", "pysc2.bin.agent"], "'5' is not one of"),
    ],
)
def test_exec_names_what_is_missing(cli, arguments, message):
    result = cli("sc2", "exec", *arguments)
    assert result.status == 2 and message in result.err and "Traceback" not in result.err


def test_a_program_for_1_2_sees_1_2_also_in_a_spawned_worker(tmp_path):
    done = run_script(tmp_path, FOR_1_2, "--api", "1.2")
    assert done.returncode == 0, done.stderr
    seen = json.loads(done.stdout)
    assert seen.pop("score") > 18
    assert seen == {
        "keys": [
            *("available_actions", "build_queue", "cargo", "cargo_slots_available", "control_groups"),
            *(
                "game_loop",
                "minimap",
                "multi_select",
                "player",
                "score_cumulative",
                "screen",
                "single_select",
            ),
        ],
        "same_keys": True,
        "same_spec": True,
        "shapes": [[17, 24, 32], [7, 16, 16], "ndarray"],
        "functions": [524, 524, [32, 24]],
        "scale": 1850,
        "selected": [0, 48],
        "loops": [8, 240, "LAST"],
    }


def test_the_launcher_of_1_2_has_its_flags_and_a_later_one_points_to_it(tmp_path):
    arguments = "-m pysc2.bin.agent --map MoveToBeacon --screen_resolution 32 --agent_race T --max_episodes 1"
    arguments += " --agent pysc2.agents.scripted_agent.MoveToBeacon"
    done = gameagents_command("sc2", "exec", "--api", "1.2", *arguments.split(), cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "0/screen [32, 32]" in done.stdout and "for 240 steps" in done.stdout
    assert int(re.search(r"score: \D*(?:32\()?(\d+)", done.stderr)[1]) > 18
    done = gameagents_command("sc2", "exec", *arguments.split(), cwd=tmp_path)
    assert done.returncode == 1 and "with --api 1.2," in done.stderr


# Keys, screen and minimap layers, unit columns, functions, unit types, rows of an empty selection, the first
# observation's loop, and whether a function of 3.0 is on offer. The figures are those of the releases.
@pytest.mark.parametrize(
    ("api", "arguments", "expected"),
    [
        ("2.0.1", [], [16, 17, 7, 26, 541, 217, 1, 8, False]),
        ("2", [], [18, 17, 7, 28, 549, 236, 1, 0, False]),
        ("3", ["players"], [25, 27, 11, 46, 573, 259, 0, 0, True]),
    ],
)
def test_each_version_has_its_tables(tmp_path, api, arguments, expected):
    done = run_script(tmp_path, FOR_2_AND_LATER, "--api", api, arguments=arguments)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected
    assert "does not run in real time" in done.stderr


def test_older_calls_get_a_hint_in_the_program_its_threads_and_its_workers(tmp_path):
    script = """
import multiprocessing, threading
from pysc2.env import sc2_env
from pysc2.lib import stopwatch

interface = sc2_env.parse_agent_interface_format(32, 32)
for kind, options in (
    (multiprocessing.get_context("fork").Process, {"screen_size_px": (32, 32)}),
    (multiprocessing.get_context("fork").Process, {}),
    (threading.Thread, {"agent_interface_format": interface}),
):
    task = kind(target=sc2_env.SC2Env, kwargs={"map_name": "MoveToBeacon", **options})
    task.start()
    task.join()
stopwatch.sw.enabled = True
"""
    done = run_script(tmp_path, script)
    hints = re.findall(r"^Hint: .* with (.*), before", done.stderr, re.M)
    assert (done.returncode, hints) == (1, ["--api 1.2", "--api 1.2", "--api 2", "--api 2 or --api 1.2"])


@pytest.mark.parametrize(("error", "api"), [("KeyError: 'screen'", "1.2"), ("KeyError: 'screens'", "4")])
def test_no_hint_where_no_older_version_would_help(capsys, error, api):
    print_hint(error, APIS[api])
    assert not capsys.readouterr().err


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("number", "again", "status"),
    [(signal.SIGTERM, False, 143), (signal.SIGINT, True, 130), (signal.SIGKILL, False, -signal.SIGKILL)],
)
def test_a_signal_ends_a_program_that_resists_and_all_that_it_started(tmp_path, number, again, status):
    (tmp_path / "script.py").write_text(STUBBORN)
    # A second signal must cut the time of grace short.
    grace = (
        f"from {supervisor.__package__} import supervisor; supervisor.GRACE_SECONDS = {600 if again else 1}"
    )
    command = [sys.executable, "-c", f"{grace}; import gameagents.__main__", "sc2", "exec", "script.py"]
    options = {"stdout": subprocess.PIPE, "text": True, "env": {**os.environ, "TMPDIR": str(tmp_path)}}
    with subprocess.Popen(command, cwd=tmp_path, start_new_session=True, **options) as launcher:
        family = [int(pid) for pid in launcher.stdout.readline().split()]
        os.killpg(launcher.pid, number)
        if number != signal.SIGKILL:
            assert launcher.stdout.readline() == f"got {int(number)}\n"
        if again:
            time.sleep(2 * supervisor._ECHO_SECONDS)
            os.killpg(launcher.pid, number)
        assert launcher.wait(60) == status
        assert launcher.stdout.read() == ""
    deadline = time.monotonic() + 30
    while not all(map(is_gone, family)) and time.monotonic() < deadline:
        time.sleep(0.05)
    assert [is_gone(pid) for pid in family] == [True] * 3


@pytest.mark.parametrize(
    "operation",
    [
        np.unique,
        np.median,
        lambda array: np.unique(array, return_counts=True)[1],
        lambda array: array.flatten()[:3],
        lambda array: array[array.nonzero()],
        lambda array: array.reshape(1, 1, -1)[0, :, :2],
        lambda array: np.ma.masked_equal(array, 0).sum(),
        lambda array: re.findall(r"-\d", repr(array)),
    ],
)
def test_numpy_treats_pysc2s_arrays_as_its_own(operation):
    values = np.random.default_rng(0).integers(-2, 4, (2, 3, 5))
    named = NamedNumpyArray(values, [["a", "b"], None, None])
    for ours, plain in ((named, values), (named.b, values[1]), (named.b[2], values[1, 2])):
        np.testing.assert_array_equal(operation(ours), operation(plain))


def test_pysc2s_video_writer_is_there_when_it_is_asked_for():
    from pysc2.lib import video_writer

    assert video_writer.VideoWriter.__base__.__name__ == "FFmpegWriter" and not hasattr(video_writer, "other")


def test_names_still_work_and_wrong_ones_still_fail():
    units = NamedNumpyArray(np.arange(21).reshape(3, 7), [None, features.UnitLayer])
    assert units[1].health == units[1, "health"] == np.delete(units, 0, axis=0)[0].health == 9
    assert not hasattr(units[0], "speed") and not hasattr(units, "health")
    with pytest.raises(IndexError):
        units[3]
    for duplicate in (
        copy.deepcopy(NamedDict(units=units)),
        pickle.loads(pickle.dumps(NamedDict(units=units))),
    ):
        duplicate["player"] = 1
        assert (duplicate.units[2].health, duplicate.player) == (16, 1)
    assert actions.TYPES.screen.fn([np.array([3.5]), np.array([[4]])]) == (3, 4)
