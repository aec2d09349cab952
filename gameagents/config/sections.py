"""The settings that belong to the core. docs/settings.md explains each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from gameagents.config.scopes import Stage
from gameagents.limits import Count, Natural, Positive, Range, Width

MAX_WORKERS = 4096
MAX_SIMULATIONS = 100_000
Simulations = Annotated[int, Range(0, MAX_SIMULATIONS)]
SECTIONS = {
    "run": "gameagents.config.sections:RunSettings",
    "env": "gameagents.config.sections:EnvSettings",
    "checkpoint": "gameagents.config.sections:CheckpointSettings",
    "record": "gameagents.config.sections:RecordSettings",
    "evaluation": "gameagents.config.sections:EvaluationSettings",
    "start": "gameagents.config.sections:StartSettings",
    "network": "gameagents.config.sections:NetworkSettings",
    "opponent": "gameagents.config.sections:OpponentSettings",
    "curriculum": "gameagents.config.sections:CurriculumSettings",
    "cluster": "gameagents.config.sections:ClusterSettings",
    "gin": "gameagents.config.sections:GinSettings",
    "preprocess": "gameagents.policy.preprocessing:PreprocessSettings",
}


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    game: str
    model: str = "auto"
    learner: str = "ppo"
    num_envs: Annotated[int, Range(1, 65_536)] = 16
    steps: Count | None = None
    minutes: Positive | None = None
    episodes: Count | None = None
    target_return: float | None = None
    score_window: Annotated[int, Range(1, 100_000)] = 100
    seed: Natural = 0
    device: Literal["auto", "cpu", "cuda"] = "auto"
    precision: Literal["fp32", "bf16", "auto"] = "fp32"
    threads: Annotated[int, Range(1, 1024)] | None = None
    learners: Annotated[int, Range(1, 256)] = 1
    rollout_workers: Annotated[int, Range(0, MAX_WORKERS)] = 0


@dataclass(frozen=True, kw_only=True)
class EnvSettings:
    workers: Annotated[int, Range(0, MAX_WORKERS)] = 0
    action_repeat: Annotated[int, Range(1, 1000)] = 1
    max_episode_steps: Count | None = None
    stagger_steps: Count | None = None
    signals: tuple[str, ...] = ()
    team: Natural | Literal["all"] | None = None
    teams: tuple[Natural, ...] = ()
    max_restarts: Annotated[int, Range(0, 100)] = 3
    timeout_seconds: Annotated[float, Range(0, 86_400, open_low=True)] = 600.0


@dataclass(frozen=True, kw_only=True)
class CheckpointSettings:
    every_steps: Count | None = None
    every_seconds: Positive | None = 30.0
    keep_last: Count = 3
    keep_best: bool = True


@dataclass(frozen=True, kw_only=True)
class RecordSettings:
    every_steps: Count | None = None
    episodes: Annotated[int, Range(1, 1000)] = 1


@dataclass(frozen=True, kw_only=True)
class EvaluationSettings:
    every_steps: Count | None = None
    episodes: Annotated[int, Range(1, 100_000)] = 50
    opponents: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class StartSettings:
    agent: str | None = None
    part: str | None = None
    freeze: bool = False


@dataclass(frozen=True, kw_only=True)
class NetworkSettings:
    critic: Literal["shared", "separate"] = "shared"
    core: Literal["lstm", "gru"] | None = None
    core_size: Width = 128
    autoregressive: bool | None = None
    last_action: bool | None = None
    bounded_actions: Literal["gaussian", "beta", "squashed"] = "gaussian"
    initial_std: Positive = 0.6


@dataclass(frozen=True, kw_only=True)
class OpponentSettings:
    player: str | Sequence[str] | Mapping[str, Positive] = "random"
    copies: Annotated[int, Range(1, 1000)] = 8
    copy_every_steps: Count = 10_000
    search: Simulations = 0


@dataclass(frozen=True, kw_only=True)
class CurriculumSettings:
    stages: tuple[Stage, ...] = ()
    models: Literal["shared", "separate"] = "shared"


@dataclass(frozen=True, kw_only=True)
class ClusterSettings:
    address: str | None = None


@dataclass(frozen=True, kw_only=True)
class GinSettings:
    bindings: Mapping[str, Any] = field(default_factory=dict)
    """Those of users' own `@gin.configurable`s."""
