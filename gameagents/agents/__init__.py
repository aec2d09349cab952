"""What plays a game. A learner that brings its own kind of agent needs only these names."""

from gameagents.agents.base import Agent
from gameagents.agents.building import build_agent
from gameagents.agents.players import Assessment, Player

__all__ = ["Agent", "Assessment", "Player", "build_agent"]
