"""The vanilla policy gradient: REINFORCE on whole episodes (Williams 1992)."""

from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import torch
from torch import Tensor

from gameagents.learners.actor_critic import ActorCritic, RolloutSteps
from gameagents.learners.linear_baseline import linear_baseline
from gameagents.learners.losses import likelihood_ratio, policy_gradient_loss
from gameagents.learners.rollout import Rollout, Samples
from gameagents.learners.whole_episodes import WholeEpisodes, episode_numbers, episode_times
from gameagents.limits import Count, Fraction, Range
from gameagents.policy.policy import Tensors
from gameagents.specs import Vector


@dataclass(kw_only=True)
class VPG(ActorCritic):
    """docs/policy-gradient.md explains the settings."""

    rollout_steps: RolloutSteps = 8
    samples_at_once: Count | None = 4096
    batch_episodes: Count | None = None
    baseline: Literal["none", "linear", "learned"] = "learned"
    epochs: Count = 1
    max_ratio: Annotated[float, Range(1)] | None = None
    # Returns run to the episode's end, so these are not settings here.
    returns: Literal["gae", "n_step"] = field(default="gae", init=False)
    gae_lambda: Fraction = field(default=1.0, init=False)
    n_steps: Count | None = field(default=None, init=False)

    controls_several_seats = False
    _packs_rollouts = False  # they are joined, cut and saved, for as long as an episode lasts

    def __post_init__(self) -> None:
        super().__post_init__()
        self._episodes = WholeEpisodes()
        spec = self.agent.observation_spec
        self._vectors = [name for name in self.network.entries if isinstance(spec.get(name), Vector)]

    def policy_loss(self, log_prob: Tensor, columns: Tensors) -> Tensors:
        ratio = likelihood_ratio(log_prob.detach() - columns["log_prob"])
        if self.max_ratio is not None:
            ratio = ratio.clamp(max=self.max_ratio)
        return {"policy_loss": policy_gradient_loss(log_prob, ratio * columns["advantage"])}

    def critic_loss(self, value: Tensor, columns: Tensors) -> Tensor:
        return super().critic_loss(value, columns) if self.baseline == "learned" else torch.zeros_like(value)

    def learn(self, rollout: Rollout) -> None:
        self._episodes.add(rollout)
        if self._episodes.ended >= (self.batch_episodes or self.context.config.run.num_envs):
            super().learn(self.with_baseline(self._episodes.pop()))

    def update(self, samples: Samples) -> None:
        samples = samples.without_void()
        for _ in range(self.epochs):
            self.backward(samples)
            self.step()

    def with_baseline(self, episodes: Rollout) -> Rollout:
        """Put the baseline in place of the values, so that an advantage is the return minus the baseline."""
        value = final_value = torch.zeros_like(episodes.value)
        if self.baseline == "learned":
            value, final_value = episodes.value, episodes.next_value
        elif self.baseline == "linear":
            returns, valid = self.advantages(replace(episodes, value=value, next_value=value)), episodes.valid
            games = torch.arange(valid.shape[1], device=valid.device)
            half = (episode_numbers(episodes) + games) % 2 == 0
            vectors = [episodes.inputs[name][valid] for name in self._vectors]
            baseline = linear_baseline(vectors, episode_times(episodes)[valid], returns[valid], half[valid])
            value = value.masked_scatter(valid, baseline)
        next_value = torch.where(episodes.continues, value.roll(-1, 0), final_value)
        return replace(episodes, value=value, next_value=next_value)

    def get_state(self) -> dict[str, Any]:
        return {**super().get_state(), "episodes": self._episodes.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._episodes.set_state(state["episodes"], len(self._games.games), self.agent.device)
