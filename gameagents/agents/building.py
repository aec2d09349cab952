"""Builds the untrained agent that a config describes."""

from gameagents.agents.base import Agent
from gameagents.agents.staged import StagedAgent
from gameagents.components import Learner, resolve
from gameagents.config.resolution import Config
from gameagents.config.scoping import stage_model_configs
from gameagents.envs.interface import Interface


def build_agent(interface: Interface, config: Config) -> Agent:
    """The untrained agent of the config's learner."""
    curriculum = config.section("curriculum")
    if curriculum.stages and curriculum.models == "separate":
        members = [build_agent(interface, own) for own in stage_model_configs(config)]
        return StagedAgent(interface, config, members)
    with config.configurables.bound():
        own = config.unwrapped() if config.learner.agent == Learner.agent else config
        agent: Agent = resolve(own.learner.agent)(interface, own)
    agent.config = config
    return agent
