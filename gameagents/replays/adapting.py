"""Shows a replay as an agent with other settings would have seen and played it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gameagents.agents import Agent
from gameagents.components import resolve
from gameagents.envs.batch import Batch, blank_actions
from gameagents.envs.interface import Arrays, Interface
from gameagents.envs.launch import open_games
from gameagents.envs.wrappers import BatchWrapper
from gameagents.errors import InputError, RunError
from gameagents.replays.replaying import ONE_GAME, Rerun, recorded_config, rerun
from gameagents.replays.tracks import tracks
from gameagents.specs import ActionSpec, Categorical, Point
from gameagents.storage.replay_file import Replay, Steps

_STEPS_AT_ONCE = 128


class AdaptedReplay:
    """Iterating gives `Steps` in the agent's terms. After that, `final_observation` is set.

    A team's replay is iterated through its `tracks`.
    """

    def __init__(self, replay: Replay, agent: Agent) -> None:
        self.replay = replay
        self.differences = agent.interface.differences(replay.interface.seat, ("the agent", "the replay"))
        self.final_observation: Arrays = {}
        self._agent = agent
        if self.differences and replay.interface.seat is not replay.interface:
            raise self._misfit("a team's replay cannot be observed afresh")
        if self.differences and replay.header.seed is None:
            raise self._misfit("it has no seed from which to observe it afresh")
        if self.differences and replay.header.game.partition("/")[0] != agent.game.partition("/")[0]:
            raise self._misfit(f"it is of {replay.header.game}, and the agent plays {agent.game}")

    def tracks(self) -> list["AdaptedReplay"]:
        return [
            self if own is self.replay else AdaptedReplay(own, self._agent) for own in tracks(self.replay)
        ]

    def __iter__(self) -> Iterator[Steps]:
        for steps in self._observed_afresh() if self.differences else self.replay:
            legal = self._agent.interface.is_legal(steps.observation, steps.actions)
            yield steps._replace(skipped=steps.skipped | ~legal)
        if not self.differences:
            self.final_observation = self.replay.final_observation()

    def _observed_afresh(self) -> Iterator[Steps]:
        agent, pending = self._agent, []
        try:
            config = recorded_config(self.replay, agent.config.registry, agent.game)
            names = None if config.game.call_names is None else resolve(config.game.call_names)()
            own = agent.config_for(config.game.name)
            with rerun(self.replay, config) as again, open_games(own, 1) as view:
                for step, observation in _follow(again, view):
                    if step is None:
                        self.final_observation = observation
                    else:
                        pending.append(self._translated(step, observation, names))
                    if pending and (step is None or len(pending) == _STEPS_AT_ONCE):
                        yield Steps.joined(pending)
                        pending = []
        except (InputError, RunError) as error:
            raise self._misfit(f"it cannot be observed afresh: {error}") from None

    def _translated(self, step: Steps, observation: Arrays, names: Sequence[str] | None) -> Steps:
        source, target = self.replay.interface, self._agent.interface
        actions, expressible = translate(step.actions, source.action, target.action)
        if not expressible[0] and step.calls and names is not None:
            actions, expressible = translate(*_as_action(step.calls, names, source, target), target.action)
        return Steps(observation, actions, step.reward, step.skipped | ~expressible, {})

    def _misfit(self, reason: str) -> InputError:
        complaint = f"{self.replay.path} does not fit the agent, and {reason}"
        return InputError("\n  ".join([complaint, *self.differences]))


def _follow(again: Rerun, view: Batch) -> Iterator[tuple[Steps | None, Arrays]]:
    """Each step, with its observation in `view`: the same game with other settings."""
    source, inner_view = _innermost(again.batch), _innermost(view)
    recorded = again.replay.interface.action
    assert again.replay.header.seed is not None
    observation = view.reset(ONE_GAME, [again.replay.header.seed])
    for step in again.steps():
        try:
            copied = inner_view.observe_as(source)
        except (ValueError, LookupError, TypeError) as error:
            raise RunError(f"the agent's settings make it another game ({error})") from None
        yield step, copied or observation
        if step is not None and copied is None:
            actions, expressible = translate(step.actions, recorded, view.interface.action)
            outcome = view.step(ONE_GAME, actions) if expressible[0] else None
            if outcome is None or not np.isclose(outcome.reward[0], step.reward[0]):
                raise RunError("with the agent's settings, the recorded actions give another episode")
            observation = outcome.observation


def _as_action(
    call: Arrays, names: Sequence[str], source: Interface, target: Interface
) -> tuple[Arrays, ActionSpec]:
    """The call that one helper action became, in the target's heads but on the source's pixels."""
    heads, actions, chooser = dict(target.action.heads), {}, str(target.action.function_head)
    for name, head in target.action.heads.items():
        if isinstance(head, Point) and name in call and head.over in source.observation:
            height, width = source.observation[head.over].shape[-2:]
            heads[name], actions[name] = Point(height, width), call[name] @ (1, width)
        elif name in call:
            actions[name] = call[name]
        elif name != chooser:
            del heads[name]
    [number] = call["function_id"]
    heads[chooser], actions[chooser] = Categorical(1, labels=(names[number],)), np.zeros(1, np.int64)
    return actions, ActionSpec(heads)


def _innermost(batch: Batch) -> Batch:
    return _innermost(batch.inner) if isinstance(batch, BatchWrapper) else batch


def translate(actions: Arrays, source: ActionSpec, target: ActionSpec) -> tuple[Arrays, np.ndarray]:
    """The nearest actions of `target`, and for each whether it means the same. Names decide, not places."""
    count = len(next(iter(actions.values())))
    translated, expressible = blank_actions(target, count), np.ones(count, bool)
    for name in target.heads:
        known = np.zeros(count, bool)
        if (choice := _translate_head(name, actions, source, target)) is not None:
            known = choice >= 0 if translated[name].ndim == 1 else ~known
            translated[name][known] = choice[known]
        expressible &= known | ~target.in_use(name, translated)
    for name in source.heads.keys() - target.heads.keys():
        expressible &= ~source.in_use(name, actions)
    return translated, expressible


def _translate_head(name: str, actions: Arrays, source: ActionSpec, target: ActionSpec) -> np.ndarray | None:
    """None if the heads do not correspond; -1 for a choice that has no counterpart."""
    old: Any = source.heads.get(name)
    new: Any = target.heads[name]
    if old is None or old.__class__ is not new.__class__:
        return None
    if isinstance(new, Point):
        rows, columns = np.divmod(actions[name], old.width)
        rows = (2 * rows + 1) * new.height // (2 * old.height)
        columns = (2 * columns + 1) * new.width // (2 * old.width)
        return rows * new.width + columns
    old_labels, new_labels = source.labels(name), target.labels(name)
    if old_labels and new_labels:
        places = {label: index for index, label in enumerate(new_labels)}
        return np.array([places.get(label, -1) for label in old_labels])[actions[name]]
    return actions[name] if old.size == new.size else None
