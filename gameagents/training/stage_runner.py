"""Takes an agent through the stages of a curriculum."""

import contextlib
from dataclasses import replace
from typing import Any

import torch

from gameagents.agents import Agent
from gameagents.agents.building import build_agent
from gameagents.agents.staged import StagedAgent, stage_prefix
from gameagents.components import labelled
from gameagents.config.resolution import Config
from gameagents.config.scoping import NO_STAGES, has_an_end, stage_configs, stages_of
from gameagents.envs.interface import Interface
from gameagents.envs.launch import read_interface
from gameagents.errors import InputError
from gameagents.learners.base import Advance
from gameagents.processes.hosts import Hosts
from gameagents.processes.process_group import ProcessGroup
from gameagents.training.data_parallel import start_trainer
from gameagents.training.starting import start_from_saved_agent
from gameagents.training.status import Tally
from gameagents.training.trainer import Trainer, require_same_spaces


class StageRunner:
    """A stage's games and learner live only while it is trained."""

    def __init__(self, config: Config, agent: Agent, hosts: Hosts, resuming: bool) -> None:
        self._hosts = hosts
        self._stages, self._configs = stages_of(config), stage_configs(config)
        self._shared = not isinstance(agent, StagedAgent)
        self._agents = agent.members if isinstance(agent, StagedAgent) else [agent] * len(self._stages)
        for index, own in enumerate(self._configs):
            with own.located():
                self._check(index, config)
                if index == 0 or not self._shared:
                    start_from_saved_agent(self._agents[index], own, not resuming, stage_prefix(index))
                if not resuming:
                    self._try_out(index)
        self._trainer: Trainer | None = None
        self._enter(0, 0.0)

    @property
    def config(self) -> Config:
        """That of the present stage."""
        return self._configs[self._index]

    @property
    def in_last_stage(self) -> bool:
        return self._index == len(self._stages) - 1

    @property
    def ended_stage(self) -> int | None:
        return self._index + 1 if self._stage_is_over() and not self.in_last_stage else None

    def stop_reason(self) -> str | None:
        return "curriculum" if self.in_last_stage and self._stage_is_over() else None

    def advance(self, progress: float, steps: int) -> Advance:
        if self.ended_stage is not None:
            self._go_on(progress)
        # Schedules begin anew in each stage. One without a budget has what is left of the run's.
        has_budget = self._tally.status({}).completion is not None
        of_the_rest = (progress - self._begun_at) / max(1 - self._begun_at, 1e-9)
        own_progress = self._tally.progress if has_budget else max(0.0, of_the_rest)
        advance = self._open().advance(own_progress, self._tally.steps)
        self._learner_has_finished = advance.finished
        return replace(advance, metrics={**advance.metrics, "stage": self._index + 1}, finished=False)

    def count(self, advance: Advance, seconds: float) -> None:
        self._tally.add(advance, seconds)

    def describe(self, number: int | None = None) -> str:
        """A stage, counted from 1; by default the present one."""
        number = number or self._index + 1
        own = self._configs[number - 1]
        return f"stage {number} of {len(self._stages)}, on {labelled(own.game.name, own.launch.backend)}"

    def outline(self) -> list[dict[str, Any]]:
        return [
            {"name": stage.name, "game": own.game.name, "backend": own.launch.backend}
            for stage, own in zip(self._stages, self._configs, strict=True)
        ]

    def get_state(self, with_games: bool) -> dict[str, Any]:
        course = {
            "index": self._index,
            "begun_at": self._begun_at,
            "tally": self._tally.get_state(),
            "learner_has_finished": self._learner_has_finished,
            "game_version": self.config.game.version,
        }
        return {"course": course, **({} if self._trainer is None else self._trainer.get_state(with_games))}

    def set_state(self, state: dict[str, Any], steps: int) -> None:
        course = state["course"]
        self._enter(course["index"], course["begun_at"])
        self._tally.set_state(course["tally"])
        self._learner_has_finished = course["learner_has_finished"]
        if "learner" in state:
            same_game = course["game_version"] == self.config.game.version
            self._open().set_state(state if same_game else {**state, "games": None}, steps)

    def close(self) -> None:
        trainer, self._trainer = self._trainer, None
        if trainer is not None:
            trainer.close()

    def _stage_is_over(self) -> bool:
        return self._learner_has_finished or self._tally.stop_reason() is not None

    def _enter(self, index: int, progress: float) -> None:
        self._index, self._begun_at = index, progress
        self._tally = Tally(self._configs[index].run)
        self._learner_has_finished = False

    def _open(self) -> Trainer:
        if self._trainer is None:
            with self.config.located():
                agent = self._agents[self._index]
                self._trainer = start_trainer(self.config, agent, self._hosts, self._index)
        return self._trainer

    def _go_on(self, progress: float) -> None:
        before, after = self._index, self._index + 1
        old, new = self._configs[before], self._configs[after]
        keeps_optimizer = self._shared and _optimizer(old) == _optimizer(new)
        moments = self._open().optimizer_states() if keeps_optimizer else {}
        self.close()
        self._enter(after, progress)
        if self._stages[after].inherits:
            self._agents[after].load_weights(self._agents[before].weights())
        self._open().take_optimizer_states(moments)

    def _check(self, index: int, whole: Config) -> None:
        stage, own, agent = self._stages[index], self._configs[index], self._agents[index]
        subject = f"curriculum.stages: stage {stage.name!r}"
        require_same_spaces(agent.interface, read_interface(own), subject)
        if own.game.name != whole.game.name:
            alone = whole.as_written([NO_STAGES, *whole.bindings_of(stage)])
            _require_functions(read_interface(alone), agent.interface, f"{subject} plays {own.game.name}")
        if index < len(self._stages) - 1 and not has_an_end(own):
            raise InputError(
                f"{subject} would never end. Set {stage.name}/run.steps or {stage.name}/run.target_return."
            )
        if self._shared and (stage.acts_when is not None or stage.inherits):
            setting = "inherits" if stage.inherits else "acts_when"
            raise InputError(f"{subject} sets {setting}, which needs curriculum.models = 'separate'")
        if self._shared and own.inner_learner.agent != whole.inner_learner.agent:
            raise InputError(
                f"{subject} cannot share a model, as {own.inner_learner.name} and "
                f"{whole.inner_learner.name} train different kinds of agent"
            )
        if stage.inherits and (index == 0 or _shapes(agent) != _shapes(self._agents[index - 1])):
            raise InputError(f"{subject} inherits, which needs a stage before it with the same model")

    def _try_out(self, index: int) -> None:
        """Let the stage's learner refuse its settings now, and not after hours."""
        own, agent = self._configs[index], self._agents[index]
        with torch.random.fork_rng([]):
            spare = build_agent(agent.interface, own)
            if self._shared and _shapes(spare) != _shapes(agent):
                name = self._stages[index].name
                raise InputError(f"curriculum.stages: stage {name!r} changes the shape of the shared model")
            team = ProcessGroup() if own.run.learners > 1 else None
            with contextlib.closing(Trainer(own, spare, self._hosts, team=team)):
                pass


def _require_functions(wanted: Interface, given: Interface, subject: str) -> None:
    """A stage gets the settings that the run's game has chosen, which may not do for its own."""
    names = {function.name for function in given.action.functions}
    if missing := [function.name for function in wanted.action.functions if function.name not in names]:
        raise InputError(
            f"{subject}, but would get the functions of the run's game, without {', '.join(missing[:12])}. "
            "List the functions for the whole run in the game's settings."
        )


def _shapes(agent: Agent) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in agent.weights().items()}


def _optimizer(config: Config) -> tuple[Any, ...]:
    settings = config.values[config.learner.name]
    return config.learner.name, *map(settings.get, ("optimizer", "optimizer_options", "freeze"))
