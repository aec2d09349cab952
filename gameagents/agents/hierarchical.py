"""The agent whose manager picks a skill, and holds it for a period."""

from collections.abc import Callable, Collection
from typing import Literal

import torch
from torch import Tensor, nn

from gameagents.agents.base import Prefix
from gameagents.agents.policy_agent import PolicyAgent, PolicyPlayer
from gameagents.config.resolution import Config
from gameagents.envs.interface import Arrays, Interface
from gameagents.errors import InputError
from gameagents.models.levels import REMAINING, SKILL, ManagerNetwork, SkillNetwork
from gameagents.models.network import Network
from gameagents.policy.policy import Tensors

Level = Literal["manager", "skills"]

# What the inputs note of the manager, for the update.
DECIDES = "hierarchy:decides"
MANAGER_LOG_PROB, MANAGER_VALUE = "hierarchy:log_prob", "hierarchy:value"  # only where it decides
MANAGER_STATE = "hierarchy:state"  # of its recurrent core, before the step

_MANAGER_CORE = "manager_core"
_PREPROCESSING = "preprocessor."
_POLICIES: dict[Level, tuple[str, ...]] = {
    "manager": ("manager.",),
    # Without their critic, whose values hold only for one game and one manager.
    "skills": ("network.actor.", "network.conditioner.", "network.heads.", "network.choices."),
}


class HierarchicalAgent(PolicyAgent):
    """Its memory holds the active skill and the steps left to it. With none left, the manager decides."""

    _shortest: int
    _longest: int

    def __init__(self, interface: Interface, config: Config) -> None:
        super().__init__(interface, config)
        self.first_config = config
        self._frozen_at_start: Collection[str] = ()
        self.take_settings(config)

    def build_networks(self, build_trunk: Callable[[], nn.Module], blank: Tensors) -> dict[str, Network]:
        settings, own = self.network_settings, self.config.settings(self.config.learner.name)
        self._skills = SkillNetwork(build_trunk, blank, self.interface.action, settings, own["skills"])
        self._skills.spread(own["initial_spread"])
        self.manager = ManagerNetwork(build_trunk, blank, settings, own["skills"])
        return {"network": self._skills, "manager": self.manager}

    def take_settings(self, config: Config) -> None:
        """Those that no weight depends on, and that each stage of a curriculum can therefore choose anew."""
        own = config.settings(config.learner.name)
        period, self._skills.has_skill_baseline = own["period"], own["skill_baseline"]
        self._shortest, self._longest = (period, period) if isinstance(period, int) else period
        self.mean_period: float = (self._shortest + self._longest) / 2
        with config.located():
            if self._shortest > self._longest:
                raise InputError(f"{config.learner.name}.period: give the shortest first, not {period}")

    def player(self, games: int, greedy: bool = False) -> "HierarchicalPlayer":
        return HierarchicalPlayer(self, games, greedy)

    def parts(self) -> dict[str, Prefix]:
        """A level comes with the preprocessing, without which it would see other inputs than it learnt on."""
        return super().parts() | {level: (_PREPROCESSING, *policy) for level, policy in _POLICIES.items()}

    def freeze(self, names: Collection[str]) -> None:
        self._frozen_at_start = names
        super().freeze(names)

    def freeze_level(self, level: Level | None) -> None:
        """Freeze it beside what `freeze` was given. A new preprocessing has nothing to keep, and adapts."""
        prefixes = () if level is None else _POLICIES[level]
        if level is not None and self.config.section("start").agent is not None:
            prefixes += (_PREPROCESSING,)
        names = [name for name in self.modules.state_dict() if name.startswith(prefixes)]
        super().freeze({*self._frozen_at_start, *names})

    def learns(self, level: Level) -> bool:
        weights = self.modules.named_parameters()
        return any(weight.requires_grad for name, weight in weights if name.startswith(_POLICIES[level]))

    def to(self, device: torch.device, precision: str = "fp32") -> None:
        super().to(device, precision)
        self.manager.set_precision(precision)

    def blank_memory(self, games: int) -> Tensors:
        shapes: dict[str, tuple[int, ...]] = {"skill": (), "remaining": ()}
        if self.manager.state_size:
            shapes[_MANAGER_CORE] = (self.manager.state_size,)
        own = {key: torch.zeros(games, *shape, device=self.device) for key, shape in shapes.items()}
        return super().blank_memory(games) | own

    def complete_inputs(self, inputs: Tensors, memory: Tensors, greedy: bool) -> tuple[Tensors, Tensors]:
        decides = memory["remaining"] == 0
        remaining = torch.where(decides, self._periods(decides, greedy), memory["remaining"])
        inputs |= {DECIDES: decides, REMAINING: remaining}
        decision, manager_state = self._consult_manager(inputs, memory.get(_MANAGER_CORE), greedy)
        inputs |= decision | {SKILL: torch.where(decides, decision[SKILL], memory["skill"].long())}
        memory = memory | {"skill": inputs[SKILL].float(), "remaining": remaining - 1}
        if manager_state is not None:
            inputs[MANAGER_STATE] = memory[_MANAGER_CORE]
            memory |= {_MANAGER_CORE: manager_state}
        return inputs, memory

    def _periods(self, games: Tensor, greedy: bool) -> Tensor:
        """Greedy play leaves nothing to chance, so it takes the middle one."""
        if greedy:
            return torch.full_like(games, int(self.mean_period), dtype=torch.float32)
        return torch.randint(self._shortest, self._longest + 1, games.shape).to(self.device, torch.float32)

    def _consult_manager(
        self, inputs: Tensors, state: Tensor | None, greedy: bool
    ) -> tuple[Tensors, Tensor | None]:
        """On the CPU, a manager without a memory looks only at the games in which it decides."""
        decides = inputs[DECIDES]
        if state is not None or not decides.is_cpu or torch.compiler.is_exporting():
            return self._decide(inputs, state, greedy)
        blank = torch.zeros(len(decides))
        decision = {SKILL: blank.long(), MANAGER_LOG_PROB: blank, MANAGER_VALUE: blank}
        rows = decides.nonzero().squeeze(1)
        if len(rows):
            made, _ = self._decide({key: part[rows] for key, part in inputs.items()}, None, greedy)
            decision = {key: column.index_copy(0, rows, made[key]) for key, column in decision.items()}
        return decision, None

    def _decide(self, inputs: Tensors, state: Tensor | None, greedy: bool) -> tuple[Tensors, Tensor | None]:
        policy, value, state, _ = self.manager(inputs, state)
        choice = policy.choose(greedy)
        value = self.manager.value_head.to_returns(value)
        return choice | {MANAGER_LOG_PROB: policy.log_prob(choice), MANAGER_VALUE: value}, state


class HierarchicalPlayer(PolicyPlayer):
    def roles(self) -> Arrays:
        return {"skill": self.latest.inputs[SKILL].cpu().numpy()}
