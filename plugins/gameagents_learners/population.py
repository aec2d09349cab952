"""Several policies in one run: independent, or by Stein variational policy gradient (Liu et al. 2017)."""

import contextlib
import math
from collections import defaultdict
from dataclasses import KW_ONLY, dataclass
from statistics import fmean
from typing import Annotated, Any, Literal

import numpy as np
import torch
from torch import Tensor, nn

from gameagents import InputError
from gameagents.agents import Agent, Player, build_agent
from gameagents.envs import Interface
from gameagents.learners import A2C, PPO, Advance, Algorithm, Context, Member, Rate, rate_at
from gameagents.limits import Natural, Range


def stein_gradients(weights: Tensor, gradients: Tensor, temperature: float) -> Tensor:
    """Both are [member, weight], and the gradients are those of losses.

    Each member takes the others' gradients, weighted by an RBF kernel of the median bandwidth, and is
    pushed away from them in proportion to the `temperature`.
    """
    count = len(weights)
    distances = torch.cdist(weights, weights, compute_mode="donot_use_mm_for_euclid_dist")
    median = distances[*torch.triu_indices(count, count, 1)].quantile(0.5)
    bandwidth = (median.square() / math.log(count + 1)).clamp(min=1e-12)
    kernel = (-distances.square() / bandwidth).exp()
    repulsion = 2 / bandwidth * (kernel.sum(1, keepdim=True) * weights - kernel @ weights)
    return (kernel @ gradients - temperature * repulsion) / count


class PopulationAgent(Agent):
    """It holds every member, and plays as the best one, or as `population.play`."""

    def __init__(self, interface: Interface, config: Any) -> None:
        super().__init__(interface, config)
        settings = config.settings(config.learner.name)
        self._chosen, self.best = settings["play"], 0
        if self._chosen is not None and self._chosen >= settings["members"]:
            raise InputError(f"population.play must be one of the members 0 to {settings['members'] - 1}")
        self.members = [build_agent(interface, config.unwrapped()) for _ in range(settings["members"])]
        self.has_memory = self.acting.has_memory

    @property
    def acting(self) -> Agent:
        return self.members[self.best if self._chosen is None else self._chosen]

    def player(self, games: int, greedy: bool = False) -> Player:
        return self.acting.player(games, greedy)

    def weights(self) -> dict[str, np.ndarray]:
        each = enumerate(member.weights() for member in self.members)
        return {"best": np.array([self.best])} | {
            f"member{n}.{key}": own[key] for n, own in each for key in own
        }

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        self.best = int(weights["best"][0]) % len(self.members)
        for number, member in enumerate(self.members):
            member.load_weights({key: weights[f"member{number}.{key}"] for key in member.weights()})

    def to(self, device: torch.device, precision: str = "fp32") -> None:
        for member in self.members:
            member.to(device, precision)


@dataclass
class Population(Algorithm):
    """Member n is a run of the other learner with the seed `run.seed * members + n`."""

    context: Context
    _: KW_ONLY
    learner: str = "ppo"
    members: Annotated[int, Range(2, 256)] = 4
    update: Literal["independent", "stein"] = "independent"
    temperature: Rate = 0.01
    play: Natural | None = None

    def __post_init__(self) -> None:
        assert isinstance(self.context.agent, PopulationAgent) and self.context.member is not None
        self.agent, config = self.context.agent, self.context.config
        self._share = config.run.steps and config.run.steps / self.members
        with contextlib.ExitStack() as on_failure:
            self._runs: list[Member] = []
            for number, saved in enumerate(self.agent.members):
                run = self.context.member(config.run.seed * self.members + number)
                self._runs.append(on_failure.enter_context(contextlib.closing(run)))
                if config.section("start").agent is not None:
                    run.agent.load_weights(saved.weights())
            if self.update == "stein":
                self._policies = [_policy_weights(run.learner) for run in self._runs]
            self._closing = on_failure.pop_all()
        self.agent.members = [run.agent for run in self._runs]

    def advance(self, progress: float) -> Advance:
        advances = (
            self._stein_round(progress) if self.update == "stein" else self._independent_round(progress)
        )
        means = {
            number: run.mean_return for number, run in enumerate(self._runs) if run.mean_return is not None
        }
        self.agent.best = max(means, key=means.__getitem__, default=0)
        each = defaultdict(list)
        for advance in advances:
            for name, value in advance.metrics.items():
                each[name].append(value)
        metrics = {name: fmean(values) for name, values in each.items()}
        metrics |= {f"member{number}/mean_return": mean for number, mean in means.items()}
        episodes = [episode for advance in advances for episode in advance.episodes]
        finished = all(advance.finished for advance in advances)
        return Advance(sum(advance.steps for advance in advances), episodes, metrics, finished)

    def _independent_round(self, progress: float) -> list[Advance]:
        """Each has an equal share of a budget of steps, and uses it up before the run ends."""
        advances, share = [], self._share
        by_steps_alone = self.context.config.run.minutes is None and self.context.config.run.episodes is None
        while runs := [run for run in self._runs if not share or run.steps < share]:
            for run in runs:
                with run.active():
                    advance = run.learner.advance(run.steps / share if share and by_steps_alone else progress)
                advances.append(run.count(advance))
            if not share or sum(run.steps for run in self._runs) < share * self.members:
                break
        return advances

    def _stein_round(self, progress: float) -> list[Advance]:
        """One update of each, in which they take every gradient step together."""
        learners: list[Any] = [run.learner for run in self._runs]
        rollouts, minibatches = [], []
        for run, learner in zip(self._runs, learners, strict=True):
            with run.active():
                rollouts.append(learner.collect(progress))
                samples = learner.samples(rollouts[-1])
                epochs, parts = (learner.epochs, learner.minibatches) if type(learner) is PPO else (1, 1)
                minibatches.append(
                    [part for _ in range(epochs) for part in samples.split(parts, shuffle=True)]
                )
        for together in zip(*minibatches, strict=False):
            for learner, minibatch in zip(learners, together, strict=True):
                learner.backward(minibatch)
            self._share_gradients(rate_at(self.temperature, progress))
            for learner in learners:
                learner.step()
        return [
            run.count(own.summary(rollout))
            for run, own, rollout in zip(self._runs, learners, rollouts, strict=True)
        ]

    @torch.no_grad()
    def _share_gradients(self, temperature: float) -> None:
        policies: Any = self._policies
        weights = torch.stack([torch.cat([weight.flatten() for weight in policy]) for policy in policies])
        gradients = torch.stack(
            [torch.cat([weight.grad.flatten() for weight in policy]) for policy in policies]
        )
        for policy, shared in zip(policies, stein_gradients(weights, gradients, temperature), strict=True):
            for weight, part in zip(policy, shared.split([weight.numel() for weight in policy]), strict=True):
                weight.grad.copy_(part.view(weight.shape))

    def get_state(self) -> dict[str, Any]:
        return {"members": [run.get_state() for run in self._runs]}

    def set_state(self, state: dict[str, Any]) -> None:
        for run, saved in zip(self._runs, state["members"], strict=True):
            run.set_state(saved)

    def close(self) -> None:
        self._closing.close()


def _policy_weights(learner: Any) -> list[nn.Parameter]:
    if type(learner) not in (A2C, PPO) or getattr(learner, "max_kl", None) is not None:
        raise InputError("population.update: 'stein' takes the gradients of a2c, or of ppo without max_kl")
    if learner.network.critic is None:
        raise InputError(
            "population.update: 'stein' leaves the critics apart, so it needs network.critic = 'separate'"
        )
    critic = set(learner.network.critic_parameters())
    return [weight for weight in learner.network.parameters() if weight not in critic]
