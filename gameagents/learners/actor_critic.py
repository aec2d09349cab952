"""What on-policy actor-critic learners share: the rollout, its targets, and a gradient step."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import torch
from torch import Tensor, nn

from gameagents.agents.policy_agent import PolicyAgent
from gameagents.envs.seats import ACTING, acting_rows
from gameagents.envs.signals import COST, DRAW, WIN
from gameagents.errors import InputError, unknown_name
from gameagents.learners.all_reduce import AllReduce
from gameagents.learners.base import Advance, Algorithm, Context
from gameagents.learners.collector import Collector
from gameagents.learners.losses import approximate_kl, policy_gradient_loss, value_loss
from gameagents.learners.optimization import Optimizer, finite_means
from gameagents.learners.remote_games import RemoteGames
from gameagents.learners.returns import (
    explained_variance,
    generalized_advantages,
    n_step_advantages,
    values_through_waits,
)
from gameagents.learners.rollout import Rollout, Samples
from gameagents.learners.team_collector import TeamCollector
from gameagents.limits import Count, Fraction, Positive, Range
from gameagents.memory import require_memory
from gameagents.models.heads import ValueHead
from gameagents.models.network import NetworkOutput
from gameagents.policy.policy import Policy, Tensors
from gameagents.schedules import Rate, Schedule, rate_at

RolloutSteps = Annotated[int, Range(1, 100_000)]


@dataclass
class ActorCritic(Algorithm):
    """An on-policy learner. As it stands it is A2C, and a subclass changes it by overriding its hooks.

    The fields are its gin settings, to which a subclass that is a dataclass can add. It has `agent`, the
    agent's `network`, the run's `progress` from 0 to 1, and its `extra_modules` as `extras`.
    """

    context: Context
    _: KW_ONLY
    rollout_steps: RolloutSteps = 32
    discount: Fraction | Schedule = 0.99
    returns: Literal["gae", "n_step"] = "gae"
    gae_lambda: Fraction = 0.95
    n_steps: Count | None = None
    reward_clip: Positive | None = None
    signal_rewards: Mapping[str, float | Schedule] = field(default_factory=dict)
    bootstrap_time_limits: bool = True
    normalize_returns: bool = True
    normalize_advantages: bool = True
    center_values: bool = False
    optimizer: str | Callable[..., Any] = "adam"
    optimizer_options: Mapping[str, Any] = field(default_factory=dict)
    learning_rate: Rate = 1e-3
    critic_learning_rate: Rate | None = None
    max_grad_norm: Positive | None = 0.5
    value_weight: Rate = 0.5
    entropy_weight: Rate = 0.01
    argument_entropy_weight: Rate | None = None
    samples_at_once: Count | None = None

    value_heads: ClassVar[Sequence[str]] = ()
    """Further critics, by the name of the signal or `extra_columns` entry whose return each predicts.

    For each, samples get the column "<name>_advantage", in that name's own units.
    """
    controls_several_seats = True
    _packs_rollouts = True
    _sees_states = False

    def __post_init__(self) -> None:
        assert isinstance(self.context.agent, PolicyAgent)
        config, self.agent, self.network = self.context.config, self.context.agent, self.context.agent.network
        section = config.learner.name
        if self.critic_learning_rate is not None and self.network.critic is None:
            raise InputError(f"{section}.critic_learning_rate needs network.critic = 'separate'")
        if self.n_steps is not None and self.returns != "n_step":
            raise InputError(
                f"{section}.n_steps needs {section}.returns = 'n_step'. "
                f"What Stable-Baselines3 calls n_steps is {section}.rollout_steps."
            )
        if max(rate_at(self.discount, percent / 100) for percent in range(101)) > 1:
            raise InputError(f"{section}.discount must stay at or below 1")
        if unknown := set(self.signal_rewards) - (known := {*config.signals, COST, WIN, DRAW}):
            raise InputError(
                f"{section}.signal_rewards: {unknown_name('signal', min(unknown), sorted(known))}"
            )
        self._critics = {name: ValueHead(self.network.feature_size) for name in self.value_heads}
        critics = {f"{name}_critic": head for name, head in self._critics.items()}
        self.extras = nn.ModuleDict({**self.extra_modules(), **critics}).to(self.agent.device).eval()
        # Other people's hooks expect tensors, and so does the joining of several workers' rollouts.
        self._packs_rollouts &= (
            type(self).__module__.startswith(__package__) and not config.run.rollout_workers
        )
        make = partial(Optimizer, name=self.optimizer, options=self.optimizer_options, section=section)
        groups = {prefix: group for prefix, group in self._weight_groups().items() if group}
        self._optimizers = {key: make(own, max_grad_norm=self.max_grad_norm) for key, own in groups.items()}
        self._games = self.context.games()
        self._collector = Collector(self.agent, self._games, self._packs_rollouts, self._critics)
        if ACTING in self._games.observation:
            self._packs_rollouts = False
            self._collector = TeamCollector(self.agent, self._games, self._critics, self._sees_states)
        # Where a game allows fewer environments than were asked for, the batch keeps its size.
        self._length = math.ceil(self.rollout_steps * config.run.num_envs / len(self._games.games))
        self._refuse_rollouts_too_large(section)
        self._measures: dict[str, list[Tensor]] = defaultdict(list)
        self._all_reduce = AllReduce(self.context.team, nn.ModuleList([self.agent.modules, self.extras]))
        self.progress = 0.0

    def extra_modules(self) -> Mapping[str, nn.Module]:
        """Hook: modules to train with the policy and save with the run. They become `self.extras[name]`."""
        return {}

    def intrinsic_rewards(self, rollout: Rollout) -> Tensor | None:
        """Hook: [time, game], to add to the rewards for learning. Scores stay the game's own."""
        return None

    def extra_columns(self, rollout: Rollout) -> Tensors:
        """Hook: tensors of [time, game, ...] that the losses will find in `samples.columns`."""
        return {}

    def extra_losses(self, samples: Samples, output: NetworkOutput) -> Tensors:
        """Hook: losses to add, each with one value a sample or one in all. They are logged by name."""
        return {}

    def policy_loss(self, log_prob: Tensor, columns: Tensors) -> Tensors:
        """Hook: "policy_loss", and any other measures to log, each with one value a sample."""
        return {"policy_loss": policy_gradient_loss(log_prob, columns["advantage"])}

    def critic_loss(self, value: Tensor, columns: Tensors) -> Tensor:
        """Hook: one value a sample, in the value head's own units."""
        return value_loss(value, columns["target"], columns["value"])

    def learn(self, rollout: Rollout) -> None:
        """Hook: learn from one rollout, through `samples` and `update`."""
        self.update(self.samples(rollout))

    def update(self, samples: Samples) -> None:
        """Hook: take the gradient steps for one rollout, through `backward` and `step`."""
        self.backward(samples)
        self.step()

    def advance(self, progress: float) -> Advance:
        rollout = self.collect(progress)
        self._learn_if_any(rollout)
        return self.summary(rollout)

    def collect(self, progress: float) -> Rollout:
        """The first part of `advance`: a rollout, with any rewards that are only for learning."""
        self.progress = progress
        self._measures.clear()
        self._all_reduce.begin()
        if isinstance(self._games, RemoteGames):
            rollout = self._games.collect(self._length, self.extras)
        else:
            rollout = self._collector.collect(self._length)
        for name, weight in self.signal_rewards.items():
            earned = rate_at(weight, progress) * rollout.signals.get(name, 0.0)
            rollout = replace(rollout, reward=rollout.reward + earned)
        with torch.no_grad():
            bonus = self.intrinsic_rewards(rollout)
        if bonus is not None:
            bonus = _shaped_like(rollout.reward, bonus, "intrinsic_rewards()")
            self.record({"intrinsic_reward": bonus.mean()})
            rollout = replace(rollout, reward=rollout.reward + bonus)
        return rollout

    def summary(self, rollout: Rollout) -> Advance:
        """The last part of `advance`, after `learn`."""
        self._all_reduce.agree()
        metrics = finite_means(self._measures)
        metrics.setdefault("learning_rate", rate_at(self.learning_rate, self.progress))
        steps = rollout.steps if rollout.seats is None else rollout.seats.game_steps
        return Advance(steps, self._games.pop_episodes(), metrics)

    def forward(self, samples: Samples) -> NetworkOutput:
        """The network's differentiable output for the samples, under its present weights."""
        return self.network(samples.inputs, samples.first_state, samples.starts)

    def backward(self, samples: Samples) -> Tensors:
        """Add the gradient of the mean loss over `samples`. Gives the mean of each measure."""
        value_weight = rate_at(self.value_weight, self.progress)
        totals = []
        for part, shares in samples.with_shares(self.samples_at_once):
            output = self.forward(part)
            log_prob = output.policy.log_prob(part.actions)
            terms = self.policy_loss(log_prob, part.columns)
            terms["value_loss"] = self.critic_loss(output.value, part.columns)
            loss = terms["policy_loss"].add(terms["value_loss"], alpha=value_weight)
            for name, head in self._critics.items():
                error = head(output.features) - part.columns[f"{name}_target"]
                terms[f"{name}_value_loss"] = error.square() / 2
                loss = loss.add(terms[f"{name}_value_loss"], alpha=value_weight)
            for name, extra in self.extra_losses(part, output).items():
                terms[name] = _shaped_like(loss, extra, f"the extra loss {name!r}")
                loss = loss + terms[name]
            terms |= self._with_entropy_bonus(loss, output.policy, part.actions)
            self._before_backward(log_prob, output.value, part.columns["weight"])
            terms["loss"].backward(shares)
            with torch.no_grad():
                terms["kl"] = approximate_kl(log_prob - part.columns["log_prob"])
                totals.append(torch.stack(list(terms.values())) @ shares)
        return self._all_reduced(dict(zip(terms, sum(totals[1:], totals[0]).unbind(), strict=True)), samples)

    def _weight_groups(self) -> dict[str, list[nn.Parameter]]:
        """Each group gets an optimiser. Its key is the prefix of its measures."""
        critic = set(self.network.critic_parameters())
        trained = [p for p in (*self.network.parameters(), *self.extras.parameters()) if p.requires_grad]
        return {"": [p for p in trained if p not in critic], "critic_": [p for p in trained if p in critic]}

    def _before_backward(self, log_prob: Tensor, value: Tensor, weight: Tensor) -> None:
        """Sees the network's outputs for each part of the samples, while their graph is alive."""

    def _learn_if_any(self, rollout: Rollout) -> None:
        trained = nn.ModuleList([self.network, self.extras]).train()
        try:
            if self._all_reduce.total(rollout.steps):
                self.learn(rollout)
        finally:
            trained.eval()

    def _with_entropy_bonus(self, loss: Tensor, policy: Policy, actions: Tensors) -> Tensors:
        """The entropy's measures, and "loss"."""
        weight = rate_at(self.entropy_weight, self.progress)
        if self.argument_entropy_weight is None:
            with torch.set_grad_enabled(weight > 0 and torch.is_grad_enabled()):
                entropy = policy.entropy(actions)
            return {"entropy": entropy, "loss": loss.sub(entropy, alpha=weight)}
        first, others = policy.entropies(actions)
        others_weight = rate_at(self.argument_entropy_weight, self.progress)
        loss = loss.sub(first, alpha=weight).sub(others, alpha=others_weight)
        return {"entropy": first + others, "argument_entropy": others, "loss": loss}

    def _all_reduced(self, means: Tensors, samples: Samples) -> Tensors:
        """Make the gradients and `means` of `samples` those of all the learners' samples, and record them."""
        gradients = [optimizer.gradient for optimizer in self._optimizers.values()]
        means = self._all_reduce.average(gradients, means, samples.columns["weight"])
        self.record(means)
        return means

    def step(self) -> None:
        """Apply and clear the gradients."""
        for prefix in self._optimizers:
            self.record(self._step_of(prefix))

    def _step_of(self, prefix: str) -> Tensors:
        is_own = prefix and self.critic_learning_rate is not None
        rate: Any = self.critic_learning_rate if is_own else self.learning_rate
        return {f"{prefix}grad_norm": self._optimizers[prefix].step(rate_at(rate, self.progress))}

    def discard_gradients(self) -> None:
        for optimizer in self._optimizers.values():
            optimizer.discard_gradients()

    def record(self, measures: Tensors) -> None:
        """Log the mean of each of these numbers over the update."""
        for name, value in measures.items():
            self._measures[name].append(value.detach())

    def get_state(self) -> dict[str, Any]:
        optimizers = {f"{prefix}optimizer": item.get_state() for prefix, item in self._optimizers.items()}
        extras = self.extras.state_dict()
        return {"collector": self._collector.get_state(), "extra_modules": extras, **optimizers}

    def set_state(self, state: dict[str, Any]) -> None:
        self._collector.set_state(state["collector"])
        self.extras.load_state_dict(state.get("extra_modules", {}))
        for prefix, optimizer in self._optimizers.items():
            optimizer.set_state(state[f"{prefix}optimizer"])

    def advantages(self, rollout: Rollout) -> Tensor:
        """Hook: [time, game], in the game's own units."""
        reward, next_value = rollout.reward, rollout.next_value
        if self.reward_clip is not None:
            reward = reward.clamp(-self.reward_clip, self.reward_clip)
        if not self.bootstrap_time_limits:
            next_value = next_value * ~rollout.truncated
        discount, value, valid = rate_at(self.discount, self.progress), rollout.value, rollout.valid
        if (seats := rollout.seats) is not None:
            valid = valid | seats.waiting
            if not seats.values_waits:
                given = reward, value, next_value, rollout.continues
                value, next_value = values_through_waits(*given, seats.waiting, discount)
        # A step that did not take place gets an error of 0, so those before it bootstrap from its state.
        arguments = torch.where(valid, reward, value), value, next_value, rollout.continues, discount
        if self.returns == "gae":
            return generalized_advantages(*arguments, self.gae_lambda)
        return n_step_advantages(*arguments, self.n_steps or len(reward))

    def samples(self, rollout: Rollout) -> Samples:
        """The rollout with the columns "log_prob", "advantage", "value" and "target", and any extra ones."""
        advantage, head = self.advantages(rollout), self.network.value_head
        returns = advantage + rollout.value
        own = map(rollout.valid_only, (advantage, rollout.value, returns))
        all_advantages, all_values, all_returns = self._all_reduce.joined(*own)
        self.record({"explained_variance": explained_variance(all_values, all_returns)})
        if self.normalize_returns and head.out.weight.requires_grad:
            head.adapt(all_returns)
        values = rollout.value
        if self.center_values and head.out.bias.requires_grad:
            # A critic that must learn a large offset by gradient steps picks up differences between states
            # that are not there. Until the first reward, the policy would follow those.
            offset = all_advantages.mean()
            head.out.bias.data += offset / head.std
            advantage, all_advantages, values = advantage - offset, all_advantages - offset, values + offset
        if self.normalize_advantages and len(all_advantages) > 1:
            deviation, mean = torch.std_mean(all_advantages)
            advantage = (advantage - mean) / (deviation + 1e-8)
        else:
            advantage = advantage / head.std
        value, target = head.from_returns(values), head.from_returns(returns)
        columns = {"log_prob": rollout.log_prob, "advantage": advantage, "value": value, "target": target}
        with torch.no_grad():
            columns |= self.extra_columns(rollout)
        return Samples.of(rollout, **columns, **self._critic_columns(rollout, rollout.signals | columns))

    def _critic_columns(self, rollout: Rollout, rewards: Tensors) -> Tensors:
        columns = {}
        for name, head in self._critics.items():
            if name not in rewards:
                raise InputError(f"value_heads: {unknown_name('signal or column', name, rewards)}")
            value, later = rollout.extra_values[name].unbind(2)
            own = {
                "value": value,
                "next_value": later,
                "seats": rollout.seats and rollout.seats._replace(values_waits=False),
            }
            advantage = self.advantages(replace(rollout, reward=rewards[name], **own))  # type: ignore[arg-type]
            head.adapt(*self._all_reduce.joined(rollout.valid_only(advantage + value)))
            columns[f"{name}_advantage"] = advantage
            columns[f"{name}_target"] = head.from_returns(advantage + value)
        return columns

    def _present_inputs(self) -> tuple[Tensors, Tensors]:
        """What is to be acted on next, with a blank memory."""
        observation = acting_rows(self._games.observation)
        return self.agent.tensors(observation), self.agent.blank_memory(len(next(iter(observation.values()))))

    def _refuse_rollouts_too_large(self, section: str) -> None:
        """Inputs are held twice as they are stacked. Packed ones are reckoned from the first step's."""
        agent, games = self.agent, self._games
        inputs, _ = agent.perceive(*self._present_inputs(), pack=self._packs_rollouts)
        what = f"{section}.rollout_steps: a rollout of {self._length * len(games.games):,} steps"
        needed = 2 * self._length * sum(tensor.nbytes for tensor in inputs.values())
        require_memory(needed, what, "Lower this setting or run.num_envs.")


def _shaped_like(wanted: Tensor, given: Tensor, source: str) -> Tensor:
    """Broadcasting [n] with [n, 1] would give a wrong result in silence."""
    if given.ndim and given.shape != wanted.shape:
        raise InputError(f"{source} must have the shape {tuple(wanted.shape)}, not {tuple(given.shape)}")
    return given.to(wanted).expand_as(wanted)
