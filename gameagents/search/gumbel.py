"""Search that a network guides, in the Gumbel form (Danihelka et al. 2022)."""

import math
from dataclasses import KW_ONLY, dataclass
from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch

from gameagents.agents.base import Agent
from gameagents.agents.policy_agent import PolicyAgent
from gameagents.envs.batch import take
from gameagents.envs.forward_model import ForwardModel, Moves, Positions, legal_moves
from gameagents.envs.interface import Arrays
from gameagents.errors import InputError
from gameagents.search import kernels
from gameagents.search.forest import Forest

Judged = dict[int, tuple[np.ndarray, float]]
"""The log-probabilities of a position's moves and its value, by the hash of its observation."""


class Advice(NamedTuple):
    """What a search has found in some positions."""

    actions: Arrays
    """The move to play in each."""
    moves: Moves
    policy: np.ndarray
    """The improved probability of each of the `moves`."""
    value: np.ndarray
    """Of each position under that policy, for its mover."""


def seat_values(values: np.ndarray, movers: np.ndarray, teams: tuple[int, ...]) -> np.ndarray:
    """[position, seat], from the movers' values. What one team gains, the others lose in equal parts."""
    team = np.array(teams)
    return values[:, None] * np.where(team[movers, None] == team, 1.0, -1 / max(team.max(), 1))


@cache
def halving_schedule(considered: int, simulations: int) -> np.ndarray:
    """[number of moves considered, simulation]: how many visits the move to try next has had so far.

    This is sequential halving. Its phases share the budget, and each keeps the better half of the moves.
    """
    schedule = np.tile(np.arange(simulations), (considered + 1, 1))
    for count in range(2, considered + 1):
        visits: list[int] = []
        phases, left, rounds = math.ceil(math.log2(count)), count, 0
        while len(visits) < simulations:
            for _ in range(max(1, simulations // (phases * left))):
                visits, rounds = visits + [rounds] * left, rounds + 1
            left = max(2, left // 2)
        schedule[count] = visits[:simulations]
    return schedule


def require_guide(agent: Agent) -> PolicyAgent:
    if type(agent) is not PolicyAgent:
        raise InputError(f"{agent.name} cannot guide a search, which needs a plain policy with a critic")
    if agent.has_memory:
        raise InputError(
            "a search judges each position alone, so its network can have no network.core, "
            "network.last_action or stacked frames"
        )
    return agent


@dataclass
class GumbelSearch:
    """Improves an agent's policy by trying `simulations` moves in each position."""

    agent: PolicyAgent
    model: ForwardModel
    simulations: int
    _: KW_ONLY
    considered: int = 16
    """The most moves that are tried at a root."""
    value_scale: float = 0.1
    """The weight of the moves' values beside their priors: c_scale, for values of deviation 1."""
    discount: float = 1.0
    temperature: float = 1.0
    """Divides the policy's logits. Above 1, more of the moves that the policy dislikes are tried."""

    def __post_init__(self) -> None:
        require_guide(self.agent)

    @torch.inference_mode()
    def run(self, roots: Positions, greedy: bool = False, judged: Judged | None = None) -> Advice:
        """Unless `greedy`, the moves to try are drawn from the policy, without replacement.

        The network judges each position once. Runs with the same weights can share one `judged` for that.
        """
        judged = {} if judged is None else judged
        forest = Forest(self.model, roots, self.simulations)
        moves, scale = forest.root_moves, self.value_scale / float(self.agent.network.value_head.std)
        forest.judge_latest(*self._judge(roots, judged))
        noise = self.model.generator.gumbel(size=len(moves.positions)) * (not greedy)
        considered = min(self.considered, self.simulations)
        schedule = halving_schedule(considered, self.simulations)[moves.counts.clip(max=considered)]
        for wanted in schedule.T.copy():
            logits = np.empty(len(forest.edges))
            leaves, _ = kernels.choose_at_roots(forest.nodes, forest.edges, scale, noise, wanted, logits)
            kernels.descend_by_policy(forest.nodes, forest.edges, scale, leaves, logits)
            returns = np.zeros((forest.size, len(self.model.teams)))
            if new := forest.expand(leaves):
                trees, positions, _ = new
                priors, values = self._judge(positions, judged)
                forest.judge_latest(priors, values)
                returns[trees] = seat_values(values, positions.movers, self.model.teams)
            forest.back_up(leaves, returns, self.discount)
        most, logits = np.maximum.reduceat(forest.edges["visits"][: len(noise)], moves.starts), noise.copy()
        best, value = kernels.choose_at_roots(forest.nodes, forest.edges, scale, noise, most, logits)
        return Advice(forest.actions(best), moves, np.exp(logits), value)

    def _judge(self, positions: Positions, judged: Judged) -> tuple[np.ndarray, np.ndarray]:
        agent, network = self.agent, self.agent.network
        seen = {key: positions.observation[key] for key in agent.input_keys}
        keys = _hashes(seen)
        if new := {key: row for row, key in enumerate(keys) if key not in judged}:
            seen = take(seen, np.array(list(new.values())))
            moves = legal_moves(agent.interface.action, seen)
            inputs, _ = agent.perceive(agent.tensors(seen), {})
            rows = torch.from_numpy(moves.positions).to(agent.device)
            log_probs, value = network.judge_actions(inputs, rows, agent.tensors(moves.actions))
            flat, values = log_probs.cpu().numpy(), network.value_head.to_returns(value).tolist()
            priors = [flat[start:end] for start, end in pairwise([0, *moves.counts.cumsum().tolist()])]
            judged.update(zip(new, zip(priors, values, strict=True), strict=True))
        all_priors, all_values = zip(*(judged[key] for key in keys), strict=True)
        return np.concatenate(all_priors) / self.temperature, np.array(all_values)


def _hashes(observation: Arrays) -> list[int]:
    """One of 64 bits for each row."""
    rows = np.hstack(
        [np.ascontiguousarray(own).reshape(len(own), -1).view("u1") for own in observation.values()]
    )
    return list(map(hash, rows.view(f"V{rows.shape[1]}").ravel().tolist()))
