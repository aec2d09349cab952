"""Afterstate TD(0) (Szubert and Jaskowski 2014), with temporal coherence (Beal and Smith 1999) if asked.

An afterstate is the board after a move and before its new tile. Its value moves towards the reward and the
afterstate's value of the best next move, or towards 0 at the end of the game.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, Any

import numpy as np
import torch

from gameagents import InputError, Range, RunError
from gameagents.learners import Advance, Algorithm, Context, Episode
from gameagents.training import Rate, rate_at
from gameagents_2048.ntuple_agent import NTupleAgent
from gameagents_2048.ntuple_kernels import learn


class AfterstateTD(Algorithm):
    """Each thread plays games of its own, and all update the same weights without locks."""

    def __init__(
        self,
        context: Context,
        *,
        step_size: Rate = 0.1,
        temporal_coherence: bool = False,
        thread_steps: Annotated[int, Range(1, 10_000_000)] = 250_000,
    ) -> None:
        config = context.config
        with config.located():
            if config.game.name != "2048":
                raise InputError(
                    f"run.game: afterstate_td knows only the rules of 2048, not {config.game.name!r}"
                )
            for setting, neutral in {"action_repeat": 1, "max_episode_steps": None}.items():
                if getattr(config.env, setting) != neutral:
                    raise InputError(
                        f"env.{setting} cannot go with afterstate_td, which plays whole games move by move"
                    )
        assert isinstance(context.agent, NTupleAgent)
        self._network = network = context.agent.network
        self._step_size = step_size
        self._thread_steps = thread_steps
        self._threads = torch.get_num_threads()
        # For each weight, the sum of its errors and the sum of their sizes.
        self._coherence = np.zeros((len(network.table) if temporal_coherence else 0, 2), np.float32)
        self._learn = partial(learn, network.table, self._coherence, network.layout)
        self._learn(0.0, 0, 0)  # compiles, before the run's clock starts

    def advance(self, progress: float) -> Advance:
        step_size = rate_at(self._step_size, progress)
        play = partial(self._learn, step_size / self._network.features, self._thread_steps)
        seeds = torch.randint(2**63 - 1, (self._threads,)).tolist()
        with ThreadPoolExecutor(self._threads) as pool:
            tallies, errors = zip(*pool.map(play, seeds), strict=True)
        if not math.isfinite(sum(errors)):
            raise RunError("training diverged: the TD error is not finite. Lower afterstate_td.step_size.")
        episodes = [Episode(float(score), length) for score, length in np.concatenate(tallies).tolist()]
        steps = sum(episode.length for episode in episodes)
        return Advance(steps, episodes, {"td_error": sum(errors) / steps, "step_size": step_size})

    def get_state(self) -> dict[str, Any]:
        # Play reaches only a small share of the weights.
        visited = np.flatnonzero(self._coherence[:, 1]).astype(np.uint32)
        return {"visited": visited, "coherence": self._coherence[visited]}

    def set_state(self, state: dict[str, Any]) -> None:
        self._coherence[:] = 0
        self._coherence[state["visited"]] = state["coherence"]
