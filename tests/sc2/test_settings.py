"""Settings, specs and scenarios, with what is wrong in them."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest

from gameagents.errors import InputError
from gameagents.specs import Point
from gameagents_sc2 import MINI_GAMES, Box, Points, Scenario, Spawn, Wave
from gameagents_sc2.compat import actions
from gameagents_sc2.envs import make_env
from gameagents_sc2.settings import Settings
from gameagents_sc2.units import BEACON, MARINE, ROACH
from sc2.playing import at, gameagents_command


@pytest.mark.parametrize("name", MINI_GAMES)
def test_a_launch_pins_every_default_as_json(name):
    launch = Settings(name, screen=(32, 24)).launch()
    stored = json.loads(json.dumps(launch.settings))
    assert (launch.backend, launch.batched, stored["backend"]) == ("sim", True, "sim")
    assert len(stored["screen_layers"]) >= 4 and len(stored["minimap_layers"]) >= 2
    assert Settings(name, **stored).launch() == launch


@pytest.mark.parametrize("name", MINI_GAMES)
def test_the_shipped_config_keeps_the_maps_defaults(name):
    import gameagents

    assert gameagents.load("random", game=f"sc2/{name}").game_settings == Settings(name).pinned()


def test_only_the_heads_in_use_exist():
    spec = make_env("MoveToBeacon", screen=(6, 4)).action_spec
    assert list(spec.heads) == ["function", "screen", "queued", "select_add"]
    assert spec.heads["screen"] == Point(4, 6, over="screen")
    assert [function.arguments for function in spec.functions] == [(), ("select_add",), ("queued", "screen")]


def test_all_functions_keep_their_pysc2_ids():
    spec = make_env("MoveToBeacon", functions="all").action_spec
    assert len(spec.functions) == 573 and spec.functions[331].name == "Move_screen"
    assert list(spec.heads) == ["function", *actions.TYPES._fields]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"functions": ["no_op", "Move_scren"]},
            "sc2.functions: unknown function 'Move_scren'. Did you mean 'Move_screen'?",
        ),
        ({"functions": ["no_op", "no_op"]}, "sc2.functions: 'no_op' is listed twice"),
        ({"functions": []}, "sc2.functions: must be 'all' or a list"),
        ({"functions": "no_op"}, "sc2.functions: must be 'all' or a list"),
        ({"functions": ["Move_screen"]}, "sc2.functions: none of these is always available"),
        (
            {"functions": ["no_op", "Move_Move_minimap"]},
            "sc2.functions: pysc2 never offers 'Move_Move_minimap'; use 'Move_minimap'",
        ),
        ({"screen_layers": ["camera"]}, "sc2.screen_layers: unknown screen layer 'camera'"),
        ({"screen": (32, 0)}, "sc2.screen: must be a size or (width, height)"),
        ({"minimap": (1, 2, 3)}, "sc2.minimap: must be a size or (width, height)"),
        ({"step_loops": 0}, "sc2.step_loops: must be a whole number"),
        ({"backend": "simulator"}, "sc2.backend: unknown back end 'simulator'"),
        ({"backend": "game"}, "sc2.backend: MoveToBeacon is set to run on StarCraft II, which was not found"),
    ],
)
def test_a_wrong_setting_is_named(settings, message):
    with pytest.raises(InputError, match=f"^{re.escape(message)}"):
        Settings("MoveToBeacon", **settings).launch()


def test_other_maps_need_the_game_and_a_known_name():
    with pytest.raises(InputError, match="Did you mean 'sc2/MoveToBeacon'"):
        Settings("MoveToBacon").launch()
    with pytest.raises(InputError, match="the simulator has no Simple64"):
        Settings("Simple64", backend="sim").launch()


ONE_MARINE = at(MARINE, (30, 30))


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"area": Box((0, 64), (20, 36))}, "the area must"),
        ({"seconds": 0}, "seconds must be above 0"),
        ({"selection": "armee"}, "Did you mean 'army'"),
        ({"score_removed": {ROACH: 1}}, "a rule names Roach, which is never spawned"),
        ({"abilities": {MARINE: ["stim"]}}, "unknown ability 'stim'"),
        ({"abilities": {MARINE: ["train_scv"]}}, "only a CommandCenter can have"),
        ({"setup": [at(replace(MARINE, role="structure"), (25, 25))]}, "need a footprint"),
        ({"waves": [Wave([MARINE], [at(BEACON, (25, 25))])]}, "a wave must spawn one of its cleared types"),
        ({"setup": [Spawn(MARINE, 1, Points([]))]}, "non-empty Points"),
        ({"setup": [Spawn(MARINE, 1, (30, 30))]}, "Spawn.where must be a region"),
        ({"setup": [at(MARINE, (float("nan"), 30))]}, "Points.positions must be a finite number"),
        ({"setup": [at(MARINE, (70, 30))]}, "Points.positions must be on the map, from 0 to 64, not 70"),
        (
            {"setup": [replace(at(MARINE, (30, 30)), count=2.5)]},
            "Spawn.count must be a whole number, not 2.5",
        ),
        ({"setup": [at(replace(MARINE, speed=-1), (30, 30))]}, "UnitType.speed must be at least 0, not -1"),
        ({"setup": [at("marine", (30, 30))]}, "Spawn.unit must be a UnitType, not 'marine'"),
        ({"camera": (33, -5)}, "Scenario.camera must be on the map"),
        ({"camera": (33,)}, "Scenario.camera must be 2 numbers"),
        ({"seconds": "60"}, "Scenario.seconds must be a finite number, not '60'"),
        ({"score_killed": [MARINE]}, "Scenario.score_killed must be a dict"),
        ({"setup": [replace(ONE_MARINE, count=500)]}, "holds at most 320"),
        (
            {"setup": [ONE_MARINE, at(replace(MARINE, speed=9), (25, 25))]},
            "two different unit types have the id 48",
        ),
        ({"setup": [at(replace(MARINE, id=5000), (25, 25))]}, "needs an id from 1 to"),
    ],
)
def test_a_wrong_scenario_is_named(rules, message):
    with pytest.raises(InputError, match=f"^scenario 'Odd': .*{re.escape(message)}"):
        Settings(Scenario("Odd", **{"setup": [ONE_MARINE], **rules})).launch()


def test_the_documented_scenario_trains_and_runs_under_pysc2(cli, tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "starcraft2-scenarios.md").read_text()
    (tmp_path / "ambush.py").write_text(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1])
    plugin = ("--plugin", "ambush.py")
    trained = cli("run", *plugin, "--game", "sc2/Ambush", "--steps", 8, "--bind", "run.num_envs=2")
    assert trained.status == 0, trained.err
    arguments = ("-m", "pysc2.bin.agent", "--map", "Ambush", "--norender", "--max_episodes", 1)
    played = gameagents_command("sc2", "exec", *plugin, *arguments, cwd=tmp_path)
    assert "Episode 1 finished" in played.stderr
