"""AlphaZero in the Gumbel form (Danihelka et al. 2022): the network learns what its own search finds."""

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Annotated, Any

import numpy as np
import torch
from torch import Tensor

from gameagents.learners import (
    Advance,
    Algorithm,
    AllReduce,
    Context,
    Optimizer,
    PolicyAgent,
    Rate,
    finite_means,
    rate_at,
)
from gameagents.limits import Fraction, Positive, Range
from gameagents.search import GumbelSearch, Moves, SelfPlay, legal_moves, seat_values
from gameagents_alphazero.symmetry import Symmetries
from gameagents_alphazero.window import POLICY, RETURN, Arrays, Window


def lambda_returns(
    values: np.ndarray, rewards: np.ndarray, carries: np.ndarray, traces: np.ndarray
) -> np.ndarray:
    """Mixes each search's value with what followed. All are [time, game, seat], or broadcast to that.

    `carries` is the discount, or 0 at the end of a game. `traces` is lambda, or 0 where what followed tells
    nothing of the position. Where the last step does not end its game, the search's value stands alone.
    """
    returns = values.copy()
    for time in reversed(range(len(values))):
        is_last = time + 1 == len(values)
        followed = rewards[time] + (0 if is_last else carries[time] * returns[time + 1])
        trace = traces[time] * (carries[time] == 0) if is_last else traces[time]
        returns[time] += trace * (followed - values[time])
    return returns


def _ranks(moves: Moves) -> np.ndarray:
    """The number of each move within its position."""
    return np.arange(len(moves.positions)) - moves.starts[moves.positions]


@dataclass
class AlphaZero(Algorithm):
    context: Context
    _: KW_ONLY
    simulations: Annotated[int, Range(2, 10_000)] = 10
    considered_moves: Annotated[int, Range(2, 1000)] = 16
    value_scale: Positive = 0.1
    temperature: Positive = 1.6
    random_moves: Fraction = 0.1
    symmetries: bool = True
    discount: Fraction = 1.0
    td_lambda: Fraction = 0.6
    rollout_steps: Annotated[int, Range(1, 1000)] = 8
    memory_steps: Annotated[int, Range(1, 10_000_000)] = 40_000
    batch_size: Annotated[int, Range(1, 65_536)] = 256
    reuse: Annotated[float, Range(0, 1000, open_low=True)] = 3.0
    value_weight: Rate = 2.0
    optimizer: str | Callable[..., Any] = "adam"
    optimizer_options: Mapping[str, Any] = field(default_factory=dict)
    learning_rate: Rate = 1e-3
    max_grad_norm: Positive | None = 2.0

    searches = works_in_teams = True

    def __post_init__(self) -> None:
        assert isinstance(self.context.agent, PolicyAgent)
        self.agent = agent = self.context.agent
        self._games = self.context.games()
        self._self_play = SelfPlay(self._games)
        settings: Any = {
            "considered": self.considered_moves,
            "value_scale": self.value_scale,
            "discount": self.discount,
            "temperature": self.temperature,
        }
        self._search = GumbelSearch(agent, self._self_play.model, self.simulations, **settings)
        self._window = Window(self.memory_steps)
        self._symmetries = Symmetries(self._self_play.model)
        if self.symmetries:
            self._symmetries.find(self._self_play.positions())
        rule = self.optimizer, self.optimizer_options, self.max_grad_norm
        self._optimizer = Optimizer(agent.network.parameters(), *rule, section="alphazero")
        self._all_reduce = AllReduce(self.context.team, agent.modules)

    def advance(self, progress: float) -> Advance:
        self._all_reduce.begin()
        returns = self._play()
        self.agent.network.value_head.adapt(*self._all_reduce.joined(self.agent.tensors({"": returns})[""]))
        measures: dict[str, list[Tensor]] = defaultdict(list)
        self.agent.network.train()
        for _ in range(math.ceil(self.reuse * len(returns) / self.batch_size)):
            losses = self.losses(self._window.draw(self.batch_size))
            (losses["policy_loss"] + rate_at(self.value_weight, progress) * losses["value_loss"]).backward()
            losses = {name: loss.detach() for name, loss in losses.items()}
            losses = self._all_reduce.average([self._optimizer.gradient], losses, losses["kl"].new_ones(1))
            losses["grad_norm"] = self._optimizer.step(rate_at(self.learning_rate, progress))
            for name, loss in losses.items():
                measures[name].append(loss)
        self.agent.network.eval()
        self._all_reduce.agree()
        metrics = finite_means(measures) | {"learning_rate": rate_at(self.learning_rate, progress)}
        return Advance(len(returns), self._games.pop_episodes(), metrics)

    def losses(self, rows: Arrays) -> dict[str, Tensor]:
        """The cross-entropy with the search's policy, and half the squared error of the value."""
        agent, network = self.agent, self.agent.network
        moves = legal_moves(agent.interface.action, rows)
        chances = rows[POLICY][moves.positions, _ranks(moves)]
        rows, moves = self._symmetries.apply_at_random(rows, moves)
        given = agent.tensors(rows | {POLICY: chances, "": moves.positions})
        inputs, _ = agent.perceive(given, {})
        log_probs, value = network.judge_actions(inputs, given[""], agent.tensors(moves.actions))
        target, error = given[POLICY], value - network.value_head.from_returns(given[RETURN])
        policy_loss = -(target * log_probs).sum() / len(value)
        return {
            "policy_loss": policy_loss,
            "value_loss": error.square().mean() / 2,
            "kl": policy_loss + torch.xlogy(target, target).sum() / len(value),
        }

    def _play(self) -> np.ndarray:
        """Add a rollout of self-play to the window, and give its movers' returns."""
        agent, teams, games = self.agent, self._self_play.model.teams, self._games.games
        seen, steps = [], []
        judged: dict[int, Any] = {}
        for _ in range(self.rollout_steps):
            positions = self._self_play.positions()
            agent.perceive(agent.tensors(positions.observation), {}, learn=True)
            actions, moves, policy, value = self._search.run(positions, judged=judged)
            table = np.zeros((len(games), moves.counts.max()), np.float32)
            table[moves.positions, _ranks(moves)] = policy
            seen.append({key: positions.observation[key] for key in agent.input_keys} | {POLICY: table})
            # Random moves lead to the positions that weaker players, and other lines of play, bring about.
            is_random, luck = torch.rand(2, len(games), dtype=torch.float64).numpy()
            is_random, drawn = is_random < self.random_moves, moves.starts + (luck * moves.counts).astype(int)
            actions = {
                name: np.where(is_random, moves.actions[name][drawn], actions[name]) for name in actions
            }
            step, rewards = self._self_play.play(actions)
            carry, trace = (
                self.discount * ~step.terminated,
                self.td_lambda * ~(is_random | step.truncated | step.void),
            )
            values = seat_values(value, positions.movers, teams)
            steps.append((positions.movers, values, rewards, carry[:, None], trace[:, None]))
        movers, *columns = map(np.stack, zip(*steps, strict=True))
        returns = np.take_along_axis(lambda_returns(*columns), movers[..., None], 2)[..., 0].astype(
            np.float32
        )
        for rows, own in zip(seen, returns, strict=True):
            self._window.add(rows | {RETURN: own})
        return returns.ravel()

    def get_state(self) -> dict[str, Any]:
        return {
            "optimizer": self._optimizer.get_state(),
            "window": self._window.get_state(),
            "symmetries": self._symmetries.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self._optimizer.set_state(state["optimizer"])
        self._window.set_state(state["window"])
        self._symmetries.set_state(state["symmetries"])
