"""Trust region policy optimisation (Schulman et al. 2015)."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
from torch import Tensor, nn

from gameagents.learners.actor_critic import ActorCritic, RolloutSteps
from gameagents.learners.losses import likelihood_ratio
from gameagents.learners.natural_gradient import Product, conjugate_gradients, fisher_product, flat_gradient
from gameagents.learners.optimization import assign, flattened
from gameagents.learners.rollout import Samples
from gameagents.limits import Count, Positive, Range
from gameagents.policy.policy import Policy, Tensors
from gameagents.schedules import Rate, rate_at


class _Part(NamedTuple):
    """As many samples as pass through the network at once, with the policy before the step."""

    samples: Samples
    shares: Tensor
    policy: Policy
    log_prob: Tensor


@dataclass(kw_only=True)
class TRPO(ActorCritic):
    """The optimiser and its rates are the critic's. docs/policy-gradient.md explains the settings."""

    rollout_steps: RolloutSteps = 32
    max_kl: Rate = 0.02
    cg_iterations: Count = 10
    damping: Positive = 0.003
    fisher_samples: Count | None = 1024
    line_search_steps: Count = 10
    line_search_shrink: Annotated[float, Range(0, 1, open_low=True)] = 0.8
    critic_epochs: Count = 4
    critic_minibatches: Count = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        self._critic_weights = self._weight_groups()["critic_"]
        critic = set(self._critic_weights)
        self._weights = [w for w in self.network.parameters() if w.requires_grad and w not in critic]

    def _weight_groups(self) -> dict[str, list[nn.Parameter]]:
        # Fitting a shared trunk to the returns would move the policy past its KL limit.
        weights = list(self.network.critic_parameters()) or self.network.value_head.parameters()
        return {"critic_": [weight for weight in weights if weight.requires_grad]}

    def policy_loss(self, log_prob: Tensor, columns: Tensors) -> Tensors:
        return {"policy_loss": -likelihood_ratio(log_prob - columns["log_prob"]) * columns["advantage"]}

    def update(self, samples: Samples) -> None:
        if self._weights:
            self._improve_policy(samples)
        if self._critic_weights:
            self._fit_critic(samples)

    def _improve_policy(self, samples: Samples) -> None:
        parts, max_kl = self._parts(samples), rate_at(self.max_kl, self.progress)
        start = flattened(self._weights).detach()
        gradient = torch.zeros_like(start)
        before: Tensors = {}
        for part in parts:
            measures = self._measure(part)
            gradient += flat_gradient(measures["loss"], self._weights)
            before = _added(before, measures)

        product = self.damped_fisher(samples, parts)
        direction = conjugate_gradients(product, gradient, self.cg_iterations)
        curvature = direction @ gradient
        # The KL of a short step s is s'Fs / 2.
        full_step = -direction * (2 * max_kl / curvature).sqrt()
        tries = range(self.line_search_steps if curvature > 0 else 0)
        for scale in (self.line_search_shrink**attempt for attempt in tries):
            assign(self._weights, start + scale * full_step)
            after: Tensors = {}
            with torch.no_grad():
                for part in parts:
                    after = _added(after, self._measure(part))
            if after["kl"] <= max_kl and after["loss"] < before["loss"]:
                break
        else:
            assign(self._weights, start)
            scale, after = 0.0, before
        self.record({**after, "grad_norm": gradient.norm(), "step_scale": start.new_tensor(scale)})

    def damped_fisher(self, samples: Samples, parts: list[_Part]) -> Product:
        if self.fisher_samples is not None and self.fisher_samples < len(samples):
            parts = self._parts(next(samples.in_parts_of(self.fisher_samples, shuffle=True)))

        def product_on(part: _Part) -> Product:
            kl = part.policy.kl(self.forward(part.samples).policy, part.samples.actions)
            return fisher_product(kl @ part.shares, self._weights)

        if len(parts) == 1:
            product = product_on(parts[0])
            return lambda vector: product(vector) + self.damping * vector
        # Keeping every part's graph would take the memory that `samples_at_once` is to save.
        return lambda vector: sum((product_on(part)(vector) for part in parts), self.damping * vector)

    def _fit_critic(self, samples: Samples) -> None:
        value_weight = rate_at(self.value_weight, self.progress)
        for _ in range(self.critic_epochs):
            for minibatch in samples.split(self.critic_minibatches, shuffle=True):
                losses = []
                for part, shares in minibatch.with_shares(self.samples_at_once):
                    value = self.forward(part).value
                    loss = self.critic_loss(value, part.columns) @ shares
                    (value_weight * loss).backward(inputs=self._critic_weights)
                    losses.append(loss.detach())
                self.record({"value_loss": torch.stack(losses).sum()})
                self.step()

    @torch.no_grad()
    def _parts(self, samples: Samples) -> list[_Part]:
        parts = []
        for part, shares in samples.with_shares(self.samples_at_once):
            policy = self.forward(part).policy
            # A policy computes each head when first asked, which must be before the weights change.
            parts.append(_Part(part, shares, policy, policy.log_prob(part.actions)))
        return parts

    def _measure(self, part: _Part) -> Tensors:
        policy, actions = self.forward(part.samples).policy, part.samples.actions
        terms = self.policy_loss(policy.log_prob(actions), part.samples.columns | {"log_prob": part.log_prob})
        terms |= self._with_entropy_bonus(terms["policy_loss"], policy, actions)
        with torch.no_grad():
            terms["kl"] = part.policy.kl(policy, actions)
        return {name: values @ part.shares for name, values in terms.items()}


def _added(totals: Tensors, measures: Tensors) -> Tensors:
    return {name: value.detach() + totals.get(name, 0) for name, value in measures.items()}
