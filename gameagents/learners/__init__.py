"""Learning algorithms. A plugin's own learner needs only the names exported here."""

from gameagents.envs.stepper import Episode
from gameagents.learners.base import Advance, Algorithm, Context

__all__ = ["Advance", "Algorithm", "Context", "Episode"]
