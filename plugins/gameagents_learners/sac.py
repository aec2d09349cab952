"""Soft actor-critic (Haarnoja et al. 2018), and its discrete form (Christodoulou 2019)."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import reduce
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from gameagents import InputError
from gameagents.learners import (
    Advance,
    Algorithm,
    Context,
    Optimizer,
    PolicyAgent,
    Rate,
    ReplayCollector,
    finite_means,
    rate_at,
)
from gameagents.limits import Count, Fraction, Natural, NonNegative, Positive, Range, Width
from gameagents.policy import SquashedGaussian
from gameagents.search import legal_moves
from gameagents.specs import ActionSpec, Categorical, Point, Real
from gameagents_learners.twin_critics import TwinCritics

Tensors = dict[str, Tensor]
_MAX_COMBINATIONS = 4096  # of discrete choices. The critics have an output for each.
_MAX_BOUND = 1e6  # Larger ones stand for none.
_STEPS_AT_ONCE = 64


class SacAgent(PolicyAgent):
    """Its continuous heads are squashed Gaussians. The critics are the learner's."""

    def build_networks(self, build_trunk: Callable[[], nn.Module], blank: Tensors) -> dict[str, Any]:
        _refuse_unsuitable(self.interface.action)
        if self.network_settings.core is not None:
            raise InputError(
                "network.core: sac learns from single steps, so it cannot train one. Use @stack_frames()."
            )
        self.network_settings = replace(self.network_settings, bounded_actions="squashed", critic="shared")
        self.build_trunk, self.blank_inputs = build_trunk, blank
        return super().build_networks(build_trunk, blank)


def _refuse_unsuitable(spec: ActionSpec) -> None:
    heads = spec.heads.values()
    reals = [head for head in heads if isinstance(head, Real)]
    if len(reals) == len(heads):
        if any(abs(bound) >= _MAX_BOUND for head in reals for bound in (*head.low, *head.high)):
            raise InputError("run.learner: sac squashes actions into their bounds, and this game's have none")
    elif not all(isinstance(head, Categorical | Point) for head in heads):
        raise InputError(
            "run.learner: sac needs heads that are all continuous, or all one choice of several. Use ppo."
        )
    elif (count := math.prod(head.size for head in heads)) > _MAX_COMBINATIONS:
        raise InputError(
            f"run.learner: sac values every combination of choices. This game has {count:,}, and the limit "
            f"is {_MAX_COMBINATIONS:,}. Use dqn or ppo."
        )


class Expectation(NamedTuple):
    """Under the policy, with one value a row."""

    value: Tensor
    """Of the lower of the two critics."""
    entropy: Tensor
    target_entropy: Tensor | float
    """Of the mean row."""


@dataclass
class SAC(Algorithm):
    context: Context
    _: KW_ONLY
    discount: Fraction = 0.99
    n_steps: Annotated[int, Range(1, 1000)] = 1
    reward_clip: Positive | None = None
    memory_steps: Count | None = None
    learning_starts: Natural = 500
    batch_size: Annotated[int, Range(1, 65_536)] = 256
    steps_per_update: Annotated[float, Range(0.001)] = 1.0
    critic_hidden: tuple[Width, ...] = (256, 256)
    target_share: Annotated[float, Range(0, 1, open_low=True)] | None = 0.005
    weight_decay: NonNegative = 0.0
    initial_temperature: Positive = 0.2
    target_entropy: float | None = None
    learning_rate: Rate = 1e-3

    def __post_init__(self) -> None:
        assert isinstance(self.context.agent, SacAgent)
        self.agent = agent = self.context.agent
        self._heads: Any = agent.interface.action.heads
        self._sizes = [head.size for head in self._heads.values()]
        self._is_continuous = isinstance(next(iter(self._heads.values())), Real)
        shape = (sum(self._sizes), 0) if self._is_continuous else (0, math.prod(self._sizes))
        self.critics = TwinCritics(agent, self.critic_hidden, *shape).to(agent.device)
        self.target = self.critics if self.target_share is None else copy.deepcopy(self.critics)
        self.log_temperature = nn.Parameter(
            torch.tensor(float(self.initial_temperature), device=agent.device).log()
        )
        decay = {"weight_decay": self.weight_decay} if self.weight_decay else {}
        self._critic_optimizer = Optimizer(self.critics.parameters(), "adamw" if decay else "adam", decay)
        self._optimizer = Optimizer([*agent.network.parameters(), self.log_temperature])
        self._following: list[list[Tensor]] = [list(own.parameters()) for own in (self.target, self.critics)]
        self._games = self.context.games()
        self.collector = ReplayCollector(
            agent, self._games, self.memory_steps, 0, self.discount, self.reward_clip
        )
        self._steps, self._updates_due = 0, 0.0
        self._measures: dict[str, list[Tensor]] = defaultdict(list)

    def advance(self, progress: float) -> Advance:
        first, rate = self._steps, rate_at(self.learning_rate, progress)
        self._measures.clear()
        while self._steps < first + min(_STEPS_AT_ONCE, _STEPS_AT_ONCE * self.steps_per_update):
            with torch.inference_mode():
                actions = self.agent.choose(self.agent.network(self.collector.look()).policy)
            steps = self.collector.play({name: choice.cpu().numpy() for name, choice in actions.items()})
            self._steps += steps
            self._updates_due += steps / self.steps_per_update * (self._steps >= self.learning_starts)
            while self._updates_due >= 1:
                self._updates_due -= 1
                self.update(rate)
        if self._measures:
            self._fit_value_head()
        metrics = finite_means(self._measures) | {"learning_rate": rate}
        return Advance(self._steps - first, self._games.pop_episodes(), metrics)

    def update(self, learning_rate: float) -> None:
        """One step for the critics, and then one for the policy and the temperature."""
        slots = self.collector.buffer.draw_evenly(self.batch_size)
        inputs = self.collector.inputs(slots)
        critic_loss = self.critic_loss(slots, inputs)
        critic_loss.backward()
        self._critic_optimizer.step(learning_rate)
        losses = self.policy_losses(inputs)
        (losses["policy_loss"] + losses["temperature_loss"]).backward()
        losses |= {"value_loss": critic_loss, "grad_norm": self._optimizer.step(learning_rate)}
        for name, loss in losses.items():
            self._measures[name].append(loss.detach())
        if self.target_share is not None:
            with torch.no_grad():
                torch._foreach_lerp_(self._following[0], self._following[1], self.target_share)

    def critic_loss(self, slots: np.ndarray, inputs: Tensors) -> Tensor:
        """Half the squared error of each critic against r + discount * the soft value of what followed."""
        reward, discount, later = self.collector.buffer.returns(slots, self.n_steps)
        played = [self.collector.buffer.actions[name][slots] for name in self._heads]
        known = self.agent.tensors({"reward": reward, "discount": discount, "action": self._encoded(played)})
        with torch.inference_mode():
            following = self.expectation(self.target, self.collector.inputs(later))
            soft_value = following.value.addcmul(self.log_temperature.exp(), following.entropy)
        target = known["reward"].addcmul(known["discount"], soft_value)
        rows = self.critics.encode(inputs)
        if self._is_continuous:
            values = self.critics(torch.cat([rows, known["action"]], 1)).squeeze(2)
        else:
            values = self.critics(rows)[:, torch.arange(len(slots)), known["action"]]
        return nn.functional.mse_loss(values, target.expand_as(values))

    def policy_losses(self, inputs: Tensors) -> Tensors:
        value, entropy, target_entropy = self.expectation(self.critics, inputs)
        value, entropy, temperature = value.mean(), entropy.mean(), self.log_temperature.detach().exp()
        return {
            "policy_loss": -value.addcmul(temperature, entropy),
            "temperature_loss": self.log_temperature * (entropy.detach() - target_entropy),
            "temperature": temperature,
            "entropy": entropy,
            "action_value": value,
        }

    def expectation(self, critics: TwinCritics, inputs: Tensors) -> Expectation:
        """From one draw for continuous actions, and exact for discrete ones. The critics get no gradient."""
        with torch.no_grad():
            rows = critics.encode(inputs)
        if self._is_continuous:
            policy = self.agent.network(inputs).policy
            drawn: Tensors = {}
            units, log_densities = [], []
            for name in self._heads:
                distribution = policy.head(name, drawn)
                assert isinstance(distribution, SquashedGaussian)
                unit, log_density = distribution.rsample()
                units.append(unit)
                log_densities.append(log_density)
                if len(units) < len(self._heads):
                    drawn[name] = distribution.from_units(unit)
            entropy = -reduce(torch.add, log_densities)
            value = critics(torch.cat([rows, *units], 1), frozen=True).squeeze(2).min(0).values
            return Expectation(value, entropy, sum(self._sizes) * self._target_entropy(-1.0))
        masks = {key: inputs[key].cpu().numpy() for key in self.agent.interface.mask_shapes}
        moves = legal_moves(self.agent.interface.action, masks or {"": np.zeros(len(rows))})
        known = self.agent.tensors(
            {
                "row": moves.positions,
                "column": self._encoded(list(moves.actions.values())),
                "count": moves.counts,
            }
        )
        log_prob, _ = self.agent.network.judge_actions(
            inputs, known["row"], self.agent.tensors(moves.actions)
        )
        values = critics(rows, frozen=True).amin(0)[known["row"], known["column"]]
        terms = log_prob.exp() * torch.stack([values, -log_prob])
        value, entropy = terms.new_zeros(2, len(rows)).index_add(1, known["row"], terms)
        return Expectation(value, entropy, known["count"].log().mean() * self._target_entropy(0.3))

    def _target_entropy(self, usual: float) -> float:
        """For each continuous dimension, or as a share of the most that the legal choices allow."""
        return usual if self.target_entropy is None else self.target_entropy

    def _encoded(self, choices: list[np.ndarray]) -> np.ndarray:
        """As the critics take them: in units from -1 to 1, or as the number of the combination."""
        if not self._is_continuous:
            return np.asarray(np.ravel_multi_index(choices, self._sizes))
        low, high = np.concatenate([[head.low, head.high] for head in self._heads.values()], 1)
        return (2 * np.concatenate(choices, 1) - low - high) / (high - low).clip(1e-6)

    @torch.no_grad()
    def _fit_value_head(self) -> None:
        """It only serves `Agent.value` and the judging of replays, so a least-squares fit will do."""
        inputs = self.collector.inputs(self.collector.buffer.draw_evenly(self.batch_size))
        value, head = self.expectation(self.critics, inputs).value, self.agent.network.value_head
        features = nn.functional.pad(self.agent.network(inputs).features, (0, 1), value=1.0).double()
        ridge = torch.eye(features.shape[1]).to(features) * 1e-3 * len(features)
        solution = torch.linalg.solve(
            features.T @ features + ridge, features.T @ (value - value.mean()).double()
        )
        head.out.weight.copy_(solution[:-1])
        head.out.bias.copy_(solution[-1] + value.mean())

    def get_state(self) -> dict[str, Any]:
        return {
            "experience": self.collector.get_state(),
            "extra_modules": {
                "critics": self.critics.state_dict(),
                "target": self.target.state_dict(),
                "log_temperature": self.log_temperature.detach(),
            },
            "optimizer": self._optimizer.get_state(),
            "critic_optimizer": self._critic_optimizer.get_state(),
            "counts": [self._steps, self._updates_due],
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.collector.set_state(state["experience"])
        self.critics.load_state_dict(state["extra_modules"]["critics"])
        self.target.load_state_dict(state["extra_modules"]["target"])
        self.log_temperature.data.copy_(state["extra_modules"]["log_temperature"])
        self._optimizer.set_state(state["optimizer"])
        self._critic_optimizer.set_state(state["critic_optimizer"])
        self._steps, self._updates_due = state["counts"]
