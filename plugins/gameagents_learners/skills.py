"""Skills without a task (Florensa et al. 2017): the policy is paid for making its code recognisable."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from gameagents import InputError
from gameagents.errors import unknown_name
from gameagents.learners import PPO, Optimizer, PolicyAgent, PolicyPlayer, Rate, Rollout, rate_at
from gameagents.limits import Count, Natural, NonNegative, Range, Width
from gameagents.models import EntryEncoder, RecurrentCore, SkillNetwork, dense, initialized
from gameagents.specs import Categorical, Point

Tensors = dict[str, Tensor]
Latent = Literal["categorical", "bernoulli", "gaussian"]
_CODE, _HAS_CODE = "code", "has_code"  # in the agent's memory


def draw_codes(latent: Latent, count: int, size: int) -> Tensor:
    """[count, size], from the prior. A categorical code is one-hot."""
    if latent == "categorical":
        return torch.eye(size)[torch.randint(size, (count,))]
    return torch.randn(count, size) if latent == "gaussian" else torch.randint(2, (count, size)).float()


def log_likelihood(latent: Latent, prediction: Tensor, codes: Tensor) -> Tensor:
    """Of the codes, under logits or a Gaussian of deviation 1. A prediction of zeros is the prior."""
    if latent == "categorical":
        return (prediction.log_softmax(-1) * codes).sum(-1)
    if latent == "bernoulli":
        return (codes * prediction - functional.softplus(prediction)).sum(-1)
    return ((codes - prediction).square() + math.log(2 * math.pi)).sum(-1) / -2


class Regressor(nn.Module):
    """Predicts the code from chosen entries of the observations, and heads of the actions."""

    def __init__(self, agent: PolicyAgent, entries: list[str], settings: Mapping[str, Any]) -> None:
        super().__init__()
        self._heads, sees = agent.interface.action.heads, settings["regressor_sees"] or entries
        self._signs_only, self._noise = settings["regressor_signs"], settings["regressor_noise"]
        self._columns = dict(sees) if isinstance(sees, Mapping) else dict.fromkeys(sees, ())
        if unknown := set(self._columns) - (known := {*entries, *self._heads}):
            raise InputError(f"skills.regressor_sees: {unknown_name('entry or head', min(unknown), known)}")
        self._entries = [name for name in self._columns if name in entries]
        self.encoders: Any = nn.ModuleList(
            EntryEncoder(agent.observation_spec[name]) for name in self._entries
        )
        sizes: dict[str, Any] = {name: head.size for name, head in self._heads.items()}
        sizes |= {name: own.flat_size for name, own in zip(self._entries, self.encoders, strict=True)}
        for name, columns in self._columns.items():
            if max(columns, default=0) >= sizes[name]:
                raise InputError(f"skills.regressor_sees: {name!r} has the columns 0 to {sizes[name] - 1}")
        size, width = (
            sum(len(own) or sizes[name] for name, own in self._columns.items()),
            settings["regressor_hidden"],
        )
        self.dense = dense(size, [width, width])
        self.core = RecurrentCore("gru", width, width) if settings["regressor"] == "recurrent" else None
        self.out = initialized(nn.Linear(width * (2 if self.core else 1), settings["skills"]), 0.1)

    def forward(self, rollout: Rollout, state: Tensor) -> tuple[Tensor, Tensor]:
        """The predictions as [time, game, size], and the recurrent state after them."""
        parts = [
            self._numbers(name, rollout)[:, list(own) or slice(None)] for name, own in self._columns.items()
        ]
        seen = torch.cat(parts, 1)
        seen = seen + self._noise * torch.randn_like(seen) if self._noise else seen
        hidden = self.dense(seen.sign() if self._signs_only else seen)
        if self.core is not None:
            hidden, state = self.core(hidden, state, rollout.starts)
        return self.out(hidden).unflatten(0, rollout.starts.shape), state

    def _numbers(self, name: str, rollout: Rollout) -> Tensor:
        if name in self._entries:
            return self.encoders[self._entries.index(name)](rollout.inputs[name].flatten(0, 1)).flatten(1)
        head, choices = self._heads[name], rollout.actions[name].flatten(0, 1)
        return (
            functional.one_hot(choices, head.size).float()
            if isinstance(head, Categorical | Point)
            else choices
        )


class SkillsAgent(PolicyAgent):
    """It draws a code at the start of each episode. Its network is that of the skills of `hippo`."""

    def build_networks(self, build_trunk: Callable[[], nn.Module], blank: Tensors) -> dict[str, Any]:
        self._settings = own = self.config.settings(self.config.learner.name)
        if own["play"] is not None and own["play"] >= own["skills"]:
            raise InputError(f"skills.play must be one of the skills 0 to {own['skills'] - 1}")
        network = SkillNetwork(
            build_trunk, blank, self.interface.action, self.network_settings, own["skills"]
        )
        network.spread(own["initial_spread"])
        self.regressor = Regressor(
            self, [name for name in network.entries if name in self.interface.observation], own
        )
        return {"network": network, "regressor": self.regressor}

    def blank_memory(self, games: int) -> Tensors:
        own = {_CODE: torch.zeros(games, self._settings["skills"]), _HAS_CODE: torch.zeros(games, 1)}
        return super().blank_memory(games) | {key: tensor.to(self.device) for key, tensor in own.items()}

    def complete_inputs(self, inputs: Tensors, memory: Tensors, greedy: bool) -> tuple[Tensors, Tensors]:
        """Greedy play leaves nothing to chance, so it takes skill 0 unless it is told another."""
        own, codes = self._settings, memory[_CODE]
        if greedy or own["play"] is not None:
            new = torch.eye(own["skills"])[own["play"] or 0]
        else:
            new = draw_codes(own["latent"], len(codes), own["skills"])
        codes = torch.where(memory[_HAS_CODE] > 0, codes, new.to(self.device))
        memory = memory | {_CODE: codes, _HAS_CODE: torch.ones_like(memory[_HAS_CODE])}
        return inputs | SkillNetwork.inputs_for(codes), memory

    def player(self, games: int, greedy: bool = False) -> PolicyPlayer:
        return (_SkillPlayer if self._settings["latent"] == "categorical" else PolicyPlayer)(
            self, games, greedy
        )


class _SkillPlayer(PolicyPlayer):
    def roles(self) -> dict[str, np.ndarray]:
        return {"skill": SkillNetwork.codes_in(self.latest.inputs).argmax(1).cpu().numpy()}


@dataclass(kw_only=True)
class Skills(PPO):
    """PPO on a bonus: how much likelier the regressor finds the episode's code than the prior does."""

    skills: Annotated[int, Range(2, 256)] = 6
    latent: Latent = "categorical"
    initial_spread: Annotated[float, Range(0, 10)] = 0.3
    play: Natural | None = None
    regressor: Literal["feedforward", "recurrent"] = "feedforward"
    regressor_sees: Sequence[str] | Mapping[str, tuple[Natural, ...]] = ()
    regressor_signs: bool = False
    regressor_noise: NonNegative = 0.0
    regressor_hidden: Width = 64
    regressor_steps: Count = 4
    regressor_learning_rate: Rate = 3e-3
    game_reward_weight: Rate = 0.0
    compiled: bool = field(default=False, init=False)

    works_in_teams = controls_several_seats = False

    def __post_init__(self) -> None:
        if self.play is not None:
            raise InputError("skills.play is for playing one skill. Training needs them all.")
        super().__post_init__()
        assert isinstance(self.agent, SkillsAgent)
        self._regressor = self.agent.regressor
        self._regressor_optimizer = Optimizer(self._regressor.parameters(), max_grad_norm=1.0)
        self._state = torch.zeros(
            len(self.context.games().games), self.regressor_hidden, device=self.agent.device
        )

    def learn(self, rollout: Rollout) -> None:
        codes, first_state = SkillNetwork.codes_in(rollout.inputs), self._state
        with torch.no_grad():
            prediction, self._state = self._regressor(rollout, first_state)
        prior = log_likelihood(self.latent, torch.zeros_like(codes), codes)
        bonus = log_likelihood(self.latent, prediction, codes) - prior
        self.record({"intrinsic_reward": rollout.valid_only(bonus).mean()})
        if self.latent == "categorical":  # on steps that the regressor has not learnt from
            is_right = prediction.argmax(-1) == codes.argmax(-1)
            self.record({"regressor_accuracy": rollout.valid_only(is_right).float().mean()})
        super().learn(
            replace(rollout, reward=bonus + rate_at(self.game_reward_weight, self.progress) * rollout.reward)
        )
        for _ in range(self.regressor_steps):
            loss = -rollout.valid_only(
                log_likelihood(self.latent, self._regressor(rollout, first_state)[0], codes)
            ).mean()
            loss.backward()
            self._regressor_optimizer.step(rate_at(self.regressor_learning_rate, self.progress))
            self.record({"regressor_loss": loss})

    def get_state(self) -> dict[str, Any]:
        own = {"regressor_optimizer": self._regressor_optimizer.get_state(), "regressor_state": self._state}
        return super().get_state() | own

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        self._regressor_optimizer.set_state(state["regressor_optimizer"])
        if state["regressor_state"].shape == self._state.shape:
            self._state = state["regressor_state"].to(self.agent.device)
