"""Judges an agent on recorded episodes."""

import heapq
import itertools
import math
import os
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gameagents.agents import Agent
from gameagents.components import resolve
from gameagents.devices import default_threads, torch_settings
from gameagents.evaluation.pairing import Paired, Pairing
from gameagents.replays.adapting import AdaptedReplay
from gameagents.replays.following import Follower, Verdict
from gameagents.replays.importing import import_replay
from gameagents.schedules import rate_at
from gameagents.specs import Categorical, Head, Point, Real
from gameagents.storage.checkpoints import sha256_of
from gameagents.storage.replay_file import SUFFIX, Replay, find_replays

_WORST_MOMENTS = 10
_MEANS = ("agreement", "log_likelihood", "distance")
_REAL_TOLERANCE = 1e-4
_ROUNDING = 1e-5  # of a log-probability, between batches of different sizes


@dataclass(frozen=True)
class ReplayEvaluation:
    """The fields are those of `gameagents eval --replays --json`. docs/replays.md defines them."""

    replays: int
    steps: int
    skipped_steps: int
    agreement: float | None
    log_likelihood: float | None
    per_head: dict[str, dict[str, Any]]
    value_error: float | None
    disagreements: list[dict[str, Any]]
    paired: Paired | None
    unpaired: dict[str, int]
    backends: list[str]


def evaluate_replays(
    agent: Agent,
    replays: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    *,
    seed: int = 0,
    greedy: bool = False,
    paired: bool = True,
) -> ReplayEvaluation:
    """Compare the agent's choices with those in replay files or folders, which are read one at a time.

    With `paired`, it also plays from the recorded starts; `seed` and `greedy` are for those episodes.
    """
    registry = agent.config.registry
    paths = find_replays(replays, [SUFFIX, *registry.replay_formats])  # type: ignore[arg-type]
    for path in paths:  # so that a bad file is named before the work starts
        if registry.replay_format(path) is None:
            AdaptedReplay(Replay(path), agent)
    totals, pairing = _Totals(agent), Pairing(agent, seed, greedy)
    agent.to(torch.device("cpu"))
    with torch_settings(0, torch.device("cpu"), default_threads(agent.config.run.threads)):
        for name, replay in _opened(paths, agent):
            adapted = AdaptedReplay(replay, agent)
            totals.add_replay(name, adapted)
            if paired:
                pairing.add(adapted)
    return totals.result(pairing.finish(), dict(pairing.left_out))


def _opened(paths: list[Path], agent: Agent) -> Iterator[tuple[str, Replay]]:
    for path in paths:
        foreign = agent.config.registry.replay_format(path)
        if foreign is None:
            yield str(path), Replay(path)
            continue
        config = agent.config_for(resolve(foreign.describe)(path)["game"])
        with tempfile.TemporaryDirectory() as folder:
            for number, imported in enumerate(import_replay(path, foreign, config, Path(folder))):
                yield f"{path}, episode {number}", Replay(imported)
                imported.unlink()


class _Totals:
    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._sha256 = sha256_of(agent.weights())
        self._learner = agent.config.settings(agent.config.inner_learner.name)
        self._sums: dict[str, float] = defaultdict(float)
        self._heads: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self._counts: Counter[str] = Counter()
        self._backends: set[str] = set()
        self._worst: list[tuple[float, int, dict[str, Any]]] = []
        self._order = itertools.count(0, -1)

    def add_replay(self, name: str, adapted: AdaptedReplay) -> None:
        self._counts["replays"] += 1
        tracks = adapted.tracks()
        for number, track in enumerate(tracks):
            self._add_episode(name if track is adapted else f"{name}, seat {number}", track)

    def _add_episode(self, name: str, adapted: AdaptedReplay) -> None:
        header, follower = adapted.replay.header, Follower(self._agent)
        is_own = header.player.get("weights_sha256") == self._sha256
        rewards: list[float] = []
        values: list[float] = []
        for steps in adapted:
            for verdict in follower.verdicts(steps):
                self._add_choices(name, len(rewards), verdict, is_own)
                rewards += verdict.steps.reward.tolist()
                if verdict.assessment is not None and verdict.assessment.value is not None:
                    values += verdict.assessment.value.tolist()
        self._backends |= {str(header.backend)} if header.backend else set()
        if values and "discount" in self._learner:
            bootstraps = self._learner.get("bootstrap_time_limits", True)
            continues = header.ending == "stopped" or (header.ending == "truncated" and bootstraps)
            realised = follower.final_value(adapted.final_observation) if continues else 0.0
            clip = self._learner.get("reward_clip") or math.inf
            discount = rate_at(self._learner["discount"], 1.0)
            for reward, value in zip(reversed(rewards), reversed(values), strict=True):
                realised = min(max(reward, -clip), clip) + discount * realised
                self._sums["squared_error"] += (value - realised) ** 2
            self._counts["values"] += len(values)

    def result(self, paired: Paired | None, unpaired: dict[str, int]) -> ReplayEvaluation:
        counts, sums = self._counts, self._sums
        per_head = {
            name: {
                "steps": int(head["steps"]),
                **{key: _mean(head.get(key), head["steps"]) for key in _MEANS},
            }
            for name, head in self._heads.items()
        }
        squared_error = _mean(sums.get("squared_error"), counts["values"])
        return ReplayEvaluation(
            replays=counts["replays"],
            steps=counts["steps"],
            skipped_steps=counts["steps"] - counts["judged"],
            agreement=_mean(sums.get("agreement"), counts["judged"]),
            log_likelihood=_mean(sums.get("log_likelihood"), counts["judged"]),
            per_head=per_head,
            value_error=None if squared_error is None else math.sqrt(squared_error),
            disagreements=[moment for *_, moment in sorted(self._worst, reverse=True)],
            paired=paired,
            unpaired=unpaired,
            backends=sorted(self._backends),
        )

    def _add_choices(self, name: str, first_step: int, verdict: Verdict, is_own: bool) -> None:
        interface, (steps, best, assessment, _) = self._agent.interface, verdict
        judged = ~steps.skipped
        agrees, log_prob = judged.copy(), np.zeros(len(judged))
        for head_name, head in interface.action.heads.items():
            in_use, sums = judged & interface.in_use(head_name, steps.actions), self._heads[head_name]
            same, distance = _compare(head, steps.actions[head_name], best[head_name])
            if assessment is not None:
                own = assessment.log_probs[head_name]
                if is_own and head_name in assessment.probabilities:
                    same |= own >= np.log(assessment.probabilities[head_name].max(1)) - _ROUNDING
                log_prob += np.where(in_use, own, 0)
                sums["log_likelihood"] += float(own[in_use].sum())
            if distance is not None:
                sums["distance"] += float(distance[in_use].sum())
            sums["steps"] += int(in_use.sum())
            sums["agreement"] += int(same[in_use].sum())
            agrees &= same | ~in_use
        self._counts.update(steps=len(judged), judged=int(judged.sum()))
        self._sums["agreement"] += int(agrees.sum())
        if assessment is not None:
            self._sums["log_likelihood"] += float(log_prob.sum())
        differing = np.flatnonzero(judged & ~agrees)
        for row in differing[np.argsort(log_prob[differing], kind="stable")[:_WORST_MOMENTS]].tolist():
            moment = {
                "replay": name,
                "step": first_step + row,
                "recorded": interface.action.describe(steps.actions, row),
                "agent": interface.action.describe(best, row),
                "log_likelihood": None if assessment is None else float(log_prob[row]),
            }
            heapq.heappush(self._worst, (-log_prob[row], next(self._order), moment))
            if len(self._worst) > _WORST_MOMENTS:
                heapq.heappop(self._worst)


def _compare(head: Head, recorded: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Whether they are the same, and for points and reals how far apart."""
    if isinstance(head, Point):
        offset = np.subtract(divmod(recorded, head.width), divmod(chosen, head.width))
        return recorded == chosen, np.hypot(*offset)
    if isinstance(head, Real):
        chosen = np.clip(chosen, head.low, head.high)
        same = np.isclose(recorded, chosen, _REAL_TOLERANCE, _REAL_TOLERANCE).all(1)
        return same, np.linalg.norm(recorded - chosen, axis=1)
    return recorded == chosen if isinstance(head, Categorical) else (recorded == chosen).all(1), None


def _mean(total: float | None, count: float) -> float | None:
    return None if total is None or not count else total / count
