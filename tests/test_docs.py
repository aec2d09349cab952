import re
from pathlib import Path

import pytest

import gameagents
import manual
from gameagents.components import resolve
from gameagents.config.job import configure
from gameagents.config.schema import PARTS, parameters
from gameagents.config.scoping import scoped_configs
from gameagents.config.sections import SECTIONS
from gameagents.envs.launch import env_maker
from gameagents.hookspecs import __dict__ as hooks
from gameagents.registry import Registry
from gameagents.testing import check_game

PAGES = [manual.DOCS.parent / "README.md", *sorted(manual.DOCS.glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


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


def test_the_pycolab_example_is_a_sound_game(workdir):
    Path("cliff.py").write_text(manual.blocks("games.md", "python")[0])
    check_game("cliff", plugins=["cliff.py"], max_steps=20)
