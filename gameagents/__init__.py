"""Train agents on games with structured actions."""

from gameagents.components import Command, Finding, Game, Launch, Learner, Model
from gameagents.errors import GameCrashed, InputError, RunError
from gameagents.hookspecs import hookimpl
from gameagents.limits import Range
