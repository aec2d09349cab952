"""Deep Q-learning: double, dueling and n-step, from uniform or prioritised replay."""

import copy
import logging
import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
import torch
from torch import Tensor

from gameagents.agents.policy_agent import to_arrays
from gameagents.agents.q_agent import ActionValues, QAgent, adapt_units, can_change_units
from gameagents.config.job import BUDGETS
from gameagents.envs.batch import take
from gameagents.errors import InputError
from gameagents.learners.base import Advance, Algorithm, Context, NotFinite
from gameagents.learners.epsilon_greedy import EpsilonGreedy
from gameagents.learners.optimization import Optimizer, finite_means
from gameagents.learners.parameter_noise import ParameterNoise
from gameagents.learners.replay_collector import ReplayCollector
from gameagents.limits import Count, Fraction, Natural, Positive, Range
from gameagents.policy.policy import Tensors
from gameagents.schedules import Linear, Piecewise, Rate, Schedule, rate_at

UPDATES_AT_ONCE = 32
"""About so many make one `advance`."""
_MOST_STEPS_AT_ONCE = 1024
_NOISE_MOVES = 32  # the most that a game plays with one draw of parameter noise
_ADAPT_EVERY = 4  # updates between changes of the units of value, which are too dear for each
_log = logging.getLogger(__name__)


@dataclass
class DQN(Algorithm):
    """docs/q-learning.md explains the settings."""

    context: Context
    _: KW_ONLY
    discount: Fraction = 0.99
    n_steps: Annotated[int, Range(1, 1000)] = 5
    reward_clip: Positive | None = None
    bootstrap_time_limits: bool = True
    normalize_returns: bool = True
    double: bool = True
    dueling: bool = True
    target_every_updates: Count = 32
    target_share: Annotated[float, Range(0, 1, open_low=True)] = 1.0
    exploration: Literal["epsilon", "parameter_noise"] = "epsilon"
    epsilon: Fraction | Schedule = Piecewise(((0.0, 1.0), (0.2, 0.03)))  # noqa: RUF009 - it is frozen
    hold_steps: Annotated[int, Range(1, 1000)] = 1
    random_steps: Natural = 1000
    memory_steps: Count | None = None
    replay: Literal["uniform", "prioritized"] = "prioritized"
    priority_exponent: Fraction = 0.6
    priority_offset: Positive = 0.01
    importance_exponent: Fraction | Schedule = Linear(0.4, 1.0)  # noqa: RUF009 - it is frozen
    batch_size: Annotated[int, Range(1, 65_536)] = 128
    steps_per_update: Annotated[float, Range(0.001)] = 16.0
    optimizer: str | Callable[..., Any] = "adam"
    optimizer_options: Mapping[str, Any] = field(default_factory=dict)
    learning_rate: Rate = 1e-3
    max_grad_norm: Positive | None = 1.0

    def __post_init__(self) -> None:
        assert isinstance(self.context.agent, QAgent)
        config, self.agent, self.network = self.context.config, self.context.agent, self.context.agent.network
        section = config.learner.name
        if callable(self.epsilon) and all(getattr(config.run, name) is None for name in BUDGETS):
            raise InputError(
                f"{section}.epsilon is a schedule, which stands still without a budget. "
                "Give --steps or --minutes, or make it a number."
            )
        self._normalizes = self.normalize_returns and can_change_units(self.network)
        if self.normalize_returns and not self._normalizes:
            _log.warning(
                f"{section}.normalize_returns has no effect, as the model computes or has frozen a head. "
                f"If the game's rewards are large, set {section}.reward_clip."
            )
        self.target = copy.deepcopy(self.network)
        self._noise = ParameterNoise(self.agent) if self.exploration == "parameter_noise" else None
        weights, options = self.network.parameters(), self.optimizer_options
        self._optimizer = Optimizer(weights, self.optimizer, options, self.max_grad_norm, section)
        self._games = self.context.games()
        self._epsilon_greedy = EpsilonGreedy(self.agent, self._games, self.hold_steps)
        returns = self.discount, self.reward_clip, self.bootstrap_time_limits
        size, kept = self.memory_steps, self.kept_slots()
        self.collector = ReplayCollector(self.agent, self._games, size, kept, *returns)
        self.buffer = self.collector.buffer
        self.updates = self._steps = 0
        self._updates_due = 0.0
        self.measures: dict[str, list[Tensor]] = defaultdict(list)

    def kept_slots(self) -> int:
        return 0

    def advance(self, progress: float) -> Advance:
        first, epsilon = self._steps, rate_at(self.epsilon, progress)
        noise = self._noise if self._steps >= self.random_steps and self.buffer.priorities.total else None
        wanted = min(UPDATES_AT_ONCE * self.steps_per_update, _MOST_STEPS_AT_ONCE)
        for move in range(math.ceil(wanted / len(self._games.games))):
            if noise is not None and move % _NOISE_MOVES == 0:
                noise.renew(self.collector.inputs(self.buffer.draw(self.batch_size)), epsilon)
            steps = self._play(noise, 1.0 if self._steps < self.random_steps else 0.0 if noise else epsilon)
            self._steps += steps
            if self._steps >= self.random_steps:
                self._updates_due += steps / self.steps_per_update
            while self._updates_due >= 1:
                self._updates_due -= 1
                self.update(progress)
        metrics = self.pop_metrics(progress) | {"epsilon": epsilon}
        metrics |= {} if noise is None else {"noise_scale": noise.scale}
        return Advance(self._steps - first, self._games.pop_episodes(), metrics)

    def update(self, progress: float) -> None:
        """One gradient step on one draw from the memory."""
        slots, head = self.buffer.draw(self.batch_size), self.network.value_head
        returns = self.targets(slots)
        if self._normalizes and self.updates % _ADAPT_EVERY == 0:
            adapt_units(self.network, self.target, returns, self.dueling)
        actions = self.agent.tensors(take(self.buffer.actions, slots))
        self.network.train()
        values = ActionValues(self.network(self.collector.inputs(slots)), self.dueling)
        value = values.of(actions)
        error = value - head.from_returns(returns)
        terms = {"value_loss": error.square() / 2, **self.extra_losses(slots, values, actions)}
        losses = torch.stack(list(terms.values()))
        (losses @ self._shares(slots, progress)).sum().backward()
        self.network.eval()
        self.measures["grad_norm"].append(self._optimizer.step(rate_at(self.learning_rate, progress)))
        self.measures["action_value"].append(head.to_returns(value.detach().mean()))
        for name, loss in zip(terms, losses.detach().mean(1), strict=True):
            self.measures[name].append(loss)
        if self.replay == "prioritized":
            sizes = np.abs(error.detach().cpu().numpy(), dtype=np.float64)
            if not np.isfinite(sizes).all():
                raise NotFinite("an action value is not finite")
            self.buffer.prioritize(slots, (sizes + self.priority_offsets(slots)) ** self.priority_exponent)
        self.updates += 1
        if self.updates % self.target_every_updates == 0:
            self._move_target()

    @torch.no_grad()
    def targets(self, slots: np.ndarray) -> Tensor:
        """In the game's own units."""
        reward, discount, later = self.buffer.returns(slots, self.n_steps)
        inputs = self.collector.inputs(later)
        values = ActionValues(self.target(inputs), self.dueling)
        value = values.best
        if self.double:
            value = values.of(self.network(inputs).policy.choose(greedy=True, check_masks=False))
        known = self.agent.tensors({"reward": reward, "discount": discount})
        return known["reward"].addcmul(known["discount"], self.target.value_head.to_returns(value))

    def extra_losses(self, slots: np.ndarray, values: ActionValues, actions: Tensors) -> Tensors:
        """By name, with one value a slot."""
        return {}

    def priority_offsets(self, slots: np.ndarray) -> np.ndarray | float:
        return self.priority_offset

    def pop_metrics(self, progress: float) -> dict[str, float]:
        means = finite_means(self.measures)
        self.measures.clear()
        return {**means, "learning_rate": rate_at(self.learning_rate, progress)}

    def get_state(self) -> dict[str, Any]:
        return {
            "experience": self.collector.get_state(),
            "detours": self._epsilon_greedy.get_state(),
            "optimizer": self._optimizer.get_state(),
            "target": self.target.state_dict(),
            "counts": [self.updates, self._steps, self._updates_due],
            "noise_scale": self._noise and self._noise.scale,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.collector.set_state(state["experience"])
        self._epsilon_greedy.set_state(state["detours"])
        self._optimizer.set_state(state["optimizer"])
        self.target.load_state_dict(state["target"])
        self.updates, self._steps, self._updates_due = state["counts"]
        if self._noise is not None:
            self._noise.scale = state["noise_scale"]

    @torch.no_grad()
    def _play(self, noise: ParameterNoise | None, random_share: float) -> int:
        network = self.network if noise is None else noise.network
        actions = to_arrays(self.agent.choose(network(self.collector.look()).policy))
        self._epsilon_greedy.override(actions, random_share)
        return self.collector.play(actions)

    def _shares(self, slots: np.ndarray, progress: float) -> Tensor:
        """Of each slot in the loss: its importance weight, scaled so that the largest is 1 / count."""
        priorities = self.buffer.priorities.weights[slots]
        weights = (priorities.min() / priorities) ** rate_at(self.importance_exponent, progress)
        return self.agent.tensors({"shares": weights / len(slots)})["shares"]

    def _move_target(self) -> None:
        olds, news = self.target.state_dict().values(), self.network.state_dict().values()
        for old, new in zip(olds, news, strict=True):
            old.copy_(old.lerp(new, self.target_share) if old.is_floating_point() else new)
