import pytest

from gameagents.agents.building import build_agent
from gameagents.config.job import configure
from gameagents.config.scoping import stage_configs
from gameagents.envs.launch import read_interface
from gameagents.registry import Registry
from gameagents_sc2 import MINI_GAMES
from gameagents_sc2.envs import make_env
from gameagents_sc2.lessons import LESSONS
from gameagents_sc2.scripted.economy import MarineBuilder
from gameagents_sc2.units import BARRACKS, MARINE, SUPPLY_DEPOT


@pytest.mark.parametrize(
    ("name", "unit"), [("BuildDepots", SUPPLY_DEPOT), ("BuildBarracks", BARRACKS), ("TrainMarines", MARINE)]
)
def test_a_lesson_pays_a_point_for_each_new_and_finished_unit_of_its_kind(name, unit):
    env, player = make_env(name, backend="sim"), MarineBuilder(MINI_GAMES["BuildMarines"])
    columns = [feature.name for feature in env.observation_spec["units"].features]
    observation, score, over = env.reset(seed=0)[0], 0, False

    def finished():
        kind, progress = observation["units"].T[[columns.index("unit_type"), columns.index("build_progress")]]
        return ((kind == unit.id) & (progress == 100)).sum()

    given = finished()
    while not over:
        observation, reward, _, over, _ = env.step(player.act(observation))
        score += reward
        assert score == finished() - given
    assert score > 0


@pytest.mark.parametrize("file", ["BuildMarines", "BuildMarines-separate"])
def test_the_shipped_curricula_lead_through_the_lessons_with_the_maps_own_spaces(file):
    config = configure(Registry(), f"configs/sc2/curriculum/{file}.gin", {"sc2.backend": "sim"})
    agent, stages = build_agent(read_interface(config), config), stage_configs(config)
    assert [stage.game.name for stage in stages] == [f"sc2/{name}" for name in (*LESSONS, "BuildMarines")]
    assert not any(agent.interface.differences(read_interface(stage), ("a", "b")) for stage in stages)
