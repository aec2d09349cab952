"""Train agents on games with structured actions."""

from gameagents import startup  # noqa: F401 - for its effect, before anything slow is imported

# isort: split
import importlib
from typing import TYPE_CHECKING, Any

from gameagents.components import (
    Command,
    Finding,
    Game,
    Keyboard,
    Launch,
    Learner,
    Model,
    ReplayFormat,
    ReplayMoment,
)
from gameagents.envs.registration import register_with_gymnasium as _register_with_gymnasium
from gameagents.errors import GameCrashed, InputError, RunError
from gameagents.hookspecs import hookimpl
from gameagents.limits import Range
from gameagents.registry import Registry as _Registry
from gameagents.registry import list_games

if TYPE_CHECKING:
    from gameagents.agents import Agent
    from gameagents.agents.onnx import export
    from gameagents.evaluation.judging import ReplayEvaluation, evaluate_replays
    from gameagents.evaluation.scores import Evaluation, evaluate
    from gameagents.storage.agents import load
    from gameagents.training.runs import Run, resume, train
    from gameagents.training.status import Status

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "Command",
    "Evaluation",
    "Finding",
    "Game",
    "GameCrashed",
    "InputError",
    "Keyboard",
    "Launch",
    "Learner",
    "Model",
    "Range",
    "ReplayEvaluation",
    "ReplayFormat",
    "ReplayMoment",
    "Run",
    "RunError",
    "Status",
    "evaluate",
    "evaluate_replays",
    "export",
    "hookimpl",
    "list_games",
    "load",
    "resume",
    "train",
]

# These need torch, which takes seconds to import.
_LAZY = {
    "agents": ("Agent",),
    "evaluation.judging": ("ReplayEvaluation", "evaluate_replays"),
    "agents.onnx": ("export",),
    "evaluation.scores": ("Evaluation", "evaluate"),
    "storage.agents": ("load",),
    "training.runs": ("Run", "resume", "train"),
    "training.status": ("Status",),
}


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(importlib.import_module(f"gameagents.{module}"), name)
    raise AttributeError(f"module 'gameagents' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


_register_with_gymnasium(_Registry())
