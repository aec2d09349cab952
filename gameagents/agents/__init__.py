"""What plays a game. A learner that brings its own kind of agent needs only these names."""

from gameagents.agents.base import Agent
from gameagents.agents.players import Assessment, Player

__all__ = ["Agent", "Assessment", "Player"]
