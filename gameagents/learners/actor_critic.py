"""What on-policy actor-critic learners share: the rollout, its targets, and a gradient step."""

import math
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any, Literal

import torch
from torch import Tensor, nn

from gameagents.errors import InputError
from gameagents.learners.base import Advance, Algorithm, Context
from gameagents.learners.losses import approximate_kl, value_loss
from gameagents.learners.optimization import Optimizer, finite_means
from gameagents.learners.pooling import Pool
from gameagents.learners.replay_memory import machine_bytes
from gameagents.learners.returns import explained_variance, generalized_advantages, n_step_advantages
from gameagents.learners.rollout import Collector, Rollout, Samples
from gameagents.limits import Count, Fraction, Positive, Range
from gameagents.policy.agent import PolicyAgent
from gameagents.policy.policy import Policy, Tensors
from gameagents.training.schedules import Rate, Schedule, rate_at

RolloutSteps = Annotated[int, Range(1, 100_000)]


@dataclass
class ActorCritic(Algorithm):
    """A subclass writes `policy_loss` and `update`. docs/configuration.md explains the settings."""

    context: Context
    _: KW_ONLY
    rollout_steps: RolloutSteps = 32
    discount: Fraction | Schedule = 0.99
    returns: Literal["gae", "n_step"] = "gae"
    gae_lambda: Fraction = 0.95
    n_steps: Count | None = None
    reward_clip: Positive | None = None
    bootstrap_time_limits: bool = True
    normalize_returns: bool = True
    normalize_advantages: bool = True
    optimizer: str = "adam"
    optimizer_options: Mapping[str, Any] = field(default_factory=dict)
    learning_rate: Rate = 1e-3
    critic_learning_rate: Rate | None = None
    max_grad_norm: Positive | None = 0.5
    value_weight: Rate = 0.5
    entropy_weight: Rate = 0.01
    argument_entropy_weight: Rate | None = None
    samples_at_once: Count | None = None

    _packs_rollouts = True

    def __post_init__(self) -> None:
        assert isinstance(self.context.agent, PolicyAgent)
        config, self.agent, self.network = self.context.config, self.context.agent, self.context.agent.network
        section = config.learner.name
        if self.critic_learning_rate is not None and self.network.critic is None:
            raise InputError(f"{section}.critic_learning_rate needs network.critic = 'separate'")
        if self.n_steps is not None and self.returns != "n_step":
            raise InputError(f"{section}.n_steps needs {section}.returns = 'n_step'")
        if max(rate_at(self.discount, percent / 100) for percent in range(101)) > 1:
            raise InputError(f"{section}.discount must stay at or below 1")
        self._optimizers = {
            prefix: Optimizer(group, self.optimizer, self.optimizer_options, self.max_grad_norm, section)
            for prefix, group in self.weight_groups().items()
            if group
        }
        self._games = self.context.games()
        self._collector = Collector(self.agent, self._games, self._packs_rollouts)
        # Where a game allows fewer environments than were asked for, the batch keeps its size.
        self._length = math.ceil(self.rollout_steps * config.run.num_envs / self._games.batch.size)
        self._refuse_rollouts_too_large(section)
        self._measures: dict[str, list[Tensor]] = defaultdict(list)
        self._pool = Pool(self.context.team, self.agent.modules)
        self.progress = 0.0

    @abstractmethod
    def policy_loss(self, log_prob: Tensor, columns: Tensors) -> Tensors:
        """One value a sample: "policy_loss", and any other measures to report."""

    @abstractmethod
    def update(self, samples: Samples) -> None:
        """Learn from one rollout, through `backward` and `step`."""

    def weight_groups(self) -> dict[str, list[nn.Parameter]]:
        """Each group gets an optimiser. Its key is the prefix of its measures."""
        critic = set(self.network.critic_parameters())
        trained = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        return {"": [p for p in trained if p not in critic], "critic_": [p for p in trained if p in critic]}

    def before_backward(self, log_prob: Tensor, value: Tensor, weight: Tensor) -> None:
        """Sees the network's outputs for each part of the samples, while their graph is alive."""

    def critic_loss(self, value: Tensor, columns: Tensors) -> Tensor:
        return value_loss(value, columns["target"], columns["value"])

    def advance(self, progress: float) -> Advance:
        self.progress = progress
        self._measures.clear()
        self._pool.begin()
        rollout = self._collector.collect(self._length)
        if self._pool.total(rollout.steps):
            self.learn(rollout)
        self._pool.agree()
        metrics = finite_means(self._measures)
        metrics.setdefault("learning_rate", rate_at(self.learning_rate, progress))
        return Advance(rollout.steps, self._games.pop_episodes(), metrics)

    def learn(self, rollout: Rollout) -> None:
        self.network.train()
        try:
            self.update(self._samples(rollout))
        finally:
            self.network.eval()

    def backward(self, samples: Samples) -> Tensors:
        """Add the gradient of the mean loss over `samples`. Gives the mean of each measure."""
        value_weight = rate_at(self.value_weight, self.progress)
        totals = []
        for part, shares in samples.with_shares(self.samples_at_once):
            policy, value, _ = self.network(part.inputs, part.first_state, part.starts)
            log_prob = policy.log_prob(part.actions)
            terms = self.policy_loss(log_prob, part.columns)
            terms["value_loss"] = self.critic_loss(value, part.columns)
            loss = terms["policy_loss"].add(terms["value_loss"], alpha=value_weight)
            terms |= self._with_entropy_bonus(loss, policy, part.actions)
            self.before_backward(log_prob, value, part.columns["weight"])
            terms["loss"].backward(shares)
            with torch.no_grad():
                terms["kl"] = approximate_kl(log_prob - part.columns["log_prob"])
                totals.append(torch.stack(list(terms.values())) @ shares)
        return self.pooled(dict(zip(terms, sum(totals[1:], totals[0]).unbind(), strict=True)), samples)

    def _with_entropy_bonus(self, loss: Tensor, policy: Policy, actions: Tensors) -> Tensors:
        """The entropy's measures, and "loss"."""
        weight = rate_at(self.entropy_weight, self.progress)
        if self.argument_entropy_weight is None:
            with torch.set_grad_enabled(weight > 0 and torch.is_grad_enabled()):
                entropy = policy.entropy(actions)
            return {"entropy": entropy, "loss": loss.sub(entropy, alpha=weight)}
        first, others = policy.entropies(actions)
        loss = loss.sub(first, alpha=weight).sub(
            others, alpha=rate_at(self.argument_entropy_weight, self.progress)
        )
        return {"entropy": first + others, "argument_entropy": others, "loss": loss}

    def pooled(self, means: Tensors, samples: Samples) -> Tensors:
        """Make the gradients and `means` of `samples` those of all the learners' samples, and record them."""
        gradients = [optimizer.gradient for optimizer in self._optimizers.values()]
        means = self._pool.average(gradients, means, samples.columns["weight"])
        self.record(means)
        return means

    def step(self) -> None:
        for prefix, optimizer in self._optimizers.items():
            rate = (
                self.critic_learning_rate
                if prefix and self.critic_learning_rate is not None
                else self.learning_rate
            )
            self.record({f"{prefix}grad_norm": optimizer.step(rate_at(rate, self.progress))})

    def discard_gradients(self) -> None:
        for optimizer in self._optimizers.values():
            optimizer.discard_gradients()

    def record(self, measures: Tensors) -> None:
        for name, value in measures.items():
            self._measures[name].append(value)

    def get_state(self) -> dict[str, Any]:
        optimizers = {f"{prefix}optimizer": item.get_state() for prefix, item in self._optimizers.items()}
        return {"collector": self._collector.get_state(), **optimizers}

    def set_state(self, state: dict[str, Any]) -> None:
        self._collector.set_state(state["collector"])
        for prefix, optimizer in self._optimizers.items():
            optimizer.set_state(state[f"{prefix}optimizer"])

    def advantages(self, rollout: Rollout) -> Tensor:
        """[time, game], in the game's own units."""
        reward, next_value = rollout.reward, rollout.next_value
        if self.reward_clip is not None:
            reward = reward.clamp(-self.reward_clip, self.reward_clip)
        if not self.bootstrap_time_limits:
            next_value = next_value * ~rollout.truncated
        # A step that did not take place gets an error of 0, so those before it bootstrap from its state.
        reward = torch.where(rollout.valid, reward, rollout.value)
        arguments = reward, rollout.value, next_value, rollout.goes_on, rate_at(self.discount, self.progress)
        if self.returns == "gae":
            return generalized_advantages(*arguments, self.gae_lambda)
        return n_step_advantages(*arguments, self.n_steps or len(reward))

    def _refuse_rollouts_too_large(self, section: str) -> None:
        """Inputs are held twice as they are stacked. Packed ones are reckoned from the first step's."""
        agent, games = self.agent, self._games
        inputs, _ = agent.perceive(
            agent.tensors(games.observation), agent.blank_memory(games.batch.size), pack=self._packs_rollouts
        )
        steps, available = self._length * games.batch.size, machine_bytes()
        needed = 2 * self._length * sum(tensor.nbytes for tensor in inputs.values())
        if needed > available:
            raise InputError(
                f"{section}.rollout_steps: a rollout of {steps:,} steps takes {needed / 1e9:,.1f} GB, and "
                f"this machine has {available / 1e9:,.1f}. Lower this setting or run.num_envs."
            )

    def _samples(self, rollout: Rollout) -> Samples:
        advantage, head = self.advantages(rollout), self.network.value_head
        returns = advantage + rollout.value
        all_advantages, all_values, all_returns = self._pool.joined(
            *map(rollout.valid_only, (advantage, rollout.value, returns))
        )
        self.record({"explained_variance": explained_variance(all_values, all_returns)})
        if self.normalize_returns and head.out.weight.requires_grad:
            head.adapt(all_returns)
        if self.normalize_advantages and len(all_advantages) > 1:
            deviation, mean = torch.std_mean(all_advantages)
            advantage = (advantage - mean) / (deviation + 1e-8)
        else:
            advantage = advantage / head.std
        value, target = head.from_returns(rollout.value), head.from_returns(returns)
        return Samples.of(rollout, log_prob=rollout.log_prob, advantage=advantage, value=value, target=target)
