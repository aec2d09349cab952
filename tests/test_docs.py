import re
from pathlib import Path

import pytest

import gameagents
import manual
from gameagents.components import resolve
from gameagents.config.foreign_names import ROWS
from gameagents.config.job import configure
from gameagents.config.schema import PARTS, parameters
from gameagents.config.scoping import scoped_configs
from gameagents.config.sections import SECTIONS
from gameagents.envs.launch import env_maker
from gameagents.hookspecs import __dict__ as hooks
from gameagents.registry import Registry
from gameagents.testing import check_game

PAGES = [manual.DOCS.parent / "README.md", *sorted(manual.DOCS.glob("*.md"))]


def test_the_readmes_links_lead_somewhere():
    """`make docs` checks those of the manual."""
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", PAGES[0].read_text(encoding="utf-8"))
    assert targets and [target for target in targets if not (PAGES[0].parent / target).exists()] == []


def test_the_table_of_other_libraries_names_is_the_one_that_the_hints_use():
    page = (manual.DOCS / "migrating.md").read_text(encoding="utf-8")
    rows = [
        [cell.strip() for cell in line.split("|")[1:-1]] for line in page.splitlines() if line[:3] == "| `"
    ]
    assert [(*(name.strip("`") for name in row[:3]), row[3]) for row in rows] == ROWS


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row.ours)
def test_another_librarys_name_gets_a_hint_to_ours(row):
    registry, (section, parameter) = Registry(), row.ours.split(".")
    learner = "ppo" if parameter in parameters(resolve(registry.learners["ppo"].build)) else "dqn"
    ours = f"{learner if section == 'learner' else section}.{parameter}"
    for name in filter(None, [row.reaver, row.stable_baselines3 and f"PPO.{row.stable_baselines3}"]):
        with pytest.raises(gameagents.InputError, match=f"Did you mean '{ours}'"):
            configure(registry, settings=f"{name} = 1", game="gym/CartPole-v1", learner=learner)


def test_the_examples_of_a_model_a_schedule_and_an_optimiser_train(cli):
    Path("tiny.py").write_text(manual.blocks("plugins.md", "python")[0])
    assert cli(*manual.commands("plugins.md")[0], "--steps", 1).status == 0
    Path("extras.py").write_text(manual.blocks("configuration.md", "python")[0])
    Path("my.gin").write_text(manual.blocks("configuration.md", "gin")[1])
    assert cli("run", "--gin", "my.gin", "--plugin", "extras.py", "--steps", 2000, "--out", "run").status == 0
    assert "Adafactor.weight_decay = 0.01" in Path("run/config.gin").read_text()


def test_every_setting_hook_and_field_of_a_game_is_documented():
    text, registry = "".join(page.read_text(encoding="utf-8") for page in PAGES), Registry()
    names = [f"{name}.{key}" for name, target in SECTIONS.items() for key in parameters(resolve(target))]
    targets = [*PARTS.values(), *(item.build for item in (registry.models | registry.learners).values())]
    names += [key for target in targets for key in parameters(resolve(target))]
    names += [*parameters(gameagents.Game), *(name for name in hooks if name.startswith("gameagents_"))]
    supplied = {"context", "observation_spec", "action_spec"}
    assert [name for name in set(names) - supplied if not re.search(rf"`(\w+\.)?{name}\b", text)] == []


def test_the_example_config_resolves(workdir):
    Path("my.gin").write_text(manual.blocks("configuration.md", "gin")[0])
    assert configure(Registry(), "my.gin").settings("ppo")["entropy_weight"](0) == 0.01


@pytest.mark.parametrize("page", ["curriculum.md", "federated.md"])
def test_the_examples_of_scopes_give_a_game_its_own_gravity(workdir, page):
    Path("my.gin").write_text(manual.blocks(page, "gin")[0])
    first, *_, last = scoped_configs(configure(Registry(), "my.gin"))
    gravities = [env_maker(own)().unwrapped.gravity for own in (first, last)]
    assert gravities[0] < gravities[1] == 9.8


def test_the_example_of_seats_is_a_sound_game_that_a_team_learns(workdir):
    Path("cues.py").write_text(manual.blocks("several-players.md", "python")[0])
    check_game("cues", plugins=["cues.py"])
    run = gameagents.train("cues", plugins=["cues.py"], steps=8000, out="run")
    assert gameagents.evaluate(run.agent, 20, greedy=True).mean_return == 2


def test_the_pycolab_example_is_a_sound_game(workdir):
    Path("cliff.py").write_text(manual.blocks("games.md", "python")[0])
    check_game("cliff", plugins=["cliff.py"], max_steps=20)
