"""The checks. Each raises `Violation`, or gives None, or a note on what it could not check."""

import contextlib
import warnings
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from gameagents.components import resolve
from gameagents.envs.batch import take
from gameagents.envs.batched import BatchedEnv
from gameagents.envs.checks import check_rewards, one_reward
from gameagents.envs.env_list import EnvList
from gameagents.envs.native import NativeBatch
from gameagents.envs.seats import ACTING, acting_rows, merged
from gameagents.envs.spaces import leaves
from gameagents.errors import BadOutput, RunError
from gameagents.specs import Categorical, Entities
from gameagents.storage.checkpoints import copy_state
from gameagents.testing.probe import Moment, Probe, Violation, same_arrays

SEEDS = range(1, 9)
_MASK_TRIALS = 150


def observations(probe: Probe) -> None:
    env = probe.new_env()
    for seed in SEEDS:
        for time, moment in enumerate(probe.episode(env, seed)):
            place = f"seed {seed}, step {time}"
            for leaf in leaves(env.observation_space, "observation"):
                try:
                    value = leaf.pick(moment.observation)
                except (LookupError, TypeError):
                    remedy = "Give every entry of observation_space."
                    raise Violation(f"{leaf.name!r} is missing ({place})", remedy) from None
                with warnings.catch_warnings(action="ignore"):
                    inside = leaf.space.contains(value)
                if not inside:
                    array = np.asarray(value)
                    is_numeric = array.dtype.kind in "biuf"
                    span = f"from {array.min()} to {array.max()}" if is_numeric else repr(value)
                    raise Violation(
                        f"{leaf.name!r} is {array.dtype} {array.shape}, {span}, "
                        f"outside its space {leaf.space} ({place})",
                        "Give it the space's dtype and shape, and widen the space or clip the values.",
                    )
            _check_categories(probe, moment, place)
            try:
                check_rewards(np.array([one_reward(moment.reward)]))
            except BadOutput:
                remedy = "Give a finite float: 0.0 for none."
                raise Violation(f"the reward is {moment.reward!r} ({place})", remedy) from None
            if not all(isinstance(flag, bool | np.bool_) for flag in (moment.terminated, moment.truncated)):
                raise Violation(f"terminated or truncated is not a bool ({place})", "Wrap both in bool().")


def _check_categories(probe: Probe, moment: Moment, place: str) -> None:
    arrays = probe.encode(moment)
    arrays = merged(arrays) if ACTING in arrays else arrays
    for name, entry in probe.interface.observation.items():
        values = np.moveaxis(arrays[name], -1 if isinstance(entry, Entities) else 1, 0)
        for feature, column in zip(getattr(entry, "features", ()), values, strict=False):
            if feature.categorical and not 0 <= column.min() <= column.max() < feature.scale:
                raise Violation(
                    f"the category {feature.name!r} of {name!r} reaches "
                    f"from {column.min()} to {column.max()} ({place})",
                    f"Categories lie from 0 to below the Feature's scale, now {feature.scale}. Raise it.",
                )


def buffers(probe: Probe) -> None:
    env = probe.new_env()
    for moment in [moment for seed in SEEDS[:2] for moment in probe.episode(env, seed)]:
        if not probe.same(moment, replace(moment, observation=moment.original)):
            remedy = "Return a copy from reset() and step(), such as self.board.copy()."
            raise Violation(
                "an observation changed after it was given out, so the game reuses its buffer", remedy
            )


def masks(probe: Probe) -> str | None:
    spec, env = probe.interface.action, probe.new_env()
    if not spec.masks:
        return None
    episodes: dict[int, list[Moment]] = {seed: [] for seed in SEEDS}
    try:
        for seed, moments in episodes.items():
            for moment in probe.episode(env, seed):
                moments.append(moment)
                if probe.interface.mask_is_outside and moment.mask is None and not moment.ended:
                    remedy = "Put 'action_mask' in the info of reset() and of every step()."
                    raise Violation("a step gave no mask", remedy)
    except RunError as error:
        remedy = "End the episode when no move is left, or add a 'pass' action. A mask has an entry a choice."
        raise Violation(f"{error} (seed {seed}, step {len(moments) - 1})", remedy) from None
    seen = [acting_rows(probe.encode(m)) for moments in episodes.values() for m in moments if not m.ended]
    if all(arrays[key].all() for arrays in seen for key in spec.masks.values()):
        return "the masks never forbade anything"
    is_for_one = probe.interface.seat is probe.interface
    if is_for_one and len(spec.heads) == 1 and isinstance(next(iter(spec.heads.values())), Categorical):
        _compare_mask_with_effects(probe, episodes)
    return None


def _compare_mask_with_effects(probe: Probe, episodes: dict[int, list[Moment]]) -> None:
    """Where a game refuses some moves, as by raising or changing nothing, the mask should mark just those."""
    [(head, key)] = probe.interface.action.masks.items()
    generator, env = np.random.default_rng(0), probe.new_env()
    counts: Counter[tuple[bool, bool]] = Counter()
    examples: dict[tuple[bool, bool], str] = {}
    effective, idle = set(), {}
    for _ in range(_MASK_TRIALS):
        seed = int(generator.choice(list(episodes)))
        time = int(generator.integers(min(len(episodes[seed]) - 1, 40)))
        before = probe.encode(episodes[seed][time])
        if not probe.repeats(env, seed, episodes[seed][: time + 1]):
            return  # The check of seeds reports this.
        choice = int(generator.integers(before[key].shape[1]))
        allowed, changed = bool(before[key][0, choice]), False
        with contextlib.suppress(Exception):
            after = probe.step(env, probe.interface.actions({head: np.array([choice])})[0])
            changed = not same_arrays(before, probe.encode(after)) or after.reward > 0
            # An illegal move that loses at once, as in PettingZoo, has been refused too.
            changed &= allowed or not (after.terminated and after.reward < 0)
        counts[allowed, changed] += 1
        examples[allowed, changed] = example = f"action {choice} at seed {seed}, step {time}"
        if changed:
            effective.add(choice)
        elif allowed:
            idle[choice] = example
    remedy = "Compute the mask for the new state, with 1 for legal, by the rule that step() enforces."
    if counts[False, True] and (counts[False, False] or counts[True, False] > counts[True, True]):
        raise Violation(f"the mask forbids a move that the game accepts: {examples[False, True]}", remedy)
    # An action that never has an effect is a way of waiting.
    if counts[False, False] and (refused := effective & set(idle)):
        raise Violation(f"the mask allows a move that the game ignores: {idle[min(refused)]}", remedy)


def seeds(probe: Probe) -> str | None:
    used = probe.new_env()
    episodes = [list(probe.episode(used, seed)) for seed in SEEDS]
    for env, which, remedy in [
        (probe.new_env(), "a new", "Call super().reset(seed=seed) first, and draw only on self.np_random."),
        (used, "a used", "Set all of the game's state in reset(), and draw only on self.np_random."),
    ]:
        for seed, moments in reversed(list(zip(SEEDS, episodes, strict=True))):
            if not probe.repeats(env, seed, moments):
                detail = f"the same seed and actions give another episode in {which} environment"
                raise Violation(detail, remedy)
    if not all(probe.repeats(used, seed, episodes[0]) for seed in SEEDS[1:]):
        return None
    if used.unwrapped.np_random_seed != SEEDS[-1]:
        remedy = "Begin it with super().reset(seed=seed), and draw on self.np_random."
        raise Violation("reset() ignores its seed", remedy)
    return "every seed gives the same episode, which is right only for a game without chance"


def saved_state(probe: Probe) -> str | None:
    env = probe.new_env()
    if not hasattr(env, "get_state") and not hasattr(env, "set_state"):
        return "there is no get_state(), so a resumed run plays unfinished episodes again from their starts"
    if not hasattr(env, "get_state") or not hasattr(env, "set_state"):
        raise Violation("only one of get_state() and set_state() exists", "Add the other.")
    new_batch = partial(EnvList, probe.new_env, 1, probe.interface)
    for seed in SEEDS:
        moments = list(probe.episode(env, seed))
        next_start = probe.reset(env, None)
        halfway = (len(moments) - 1) // 2
        with new_batch() as source, new_batch() as target:
            games = np.zeros(1, int)
            actions = [probe.interface.encode_actions([moment.action]) for moment in moments[1:]]
            source.reset(games, [seed])
            for action in actions[:halfway]:
                source.step(games, action)
            state = source.get_state()
            assert state is not None
            try:
                stored = copy_state(state)
            except RunError as error:
                remedy = "Let get_state() give a dict of arrays, numbers, text and lists."
                raise Violation(str(error), remedy) from None
            for action in actions[halfway:]:
                source.step(games, action)
            if repr(copy_state(state)) != repr(stored):
                remedy = "Copy arrays and lists in get_state()."
                raise Violation("a saved state changed as the game went on", remedy)
            stored["envs"][0]["last_seed"] += 100  # so that what the state lacks is not restored by luck
            target.set_state(stored)
            remedy = "Let get_state() and set_state() cover every attribute that reset() or step() changes."
            rest = zip(actions[halfway:], moments[halfway + 1 :], strict=True)
            for time, (action, moment) in enumerate(rest, 1):
                outcome = target.step(games, action)
                same = outcome.reward[0] == moment.reward and outcome.ended[0] == moment.ended
                if not same or not same_arrays(outcome.observation, probe.encode(moment)):
                    raise Violation(f"a restored game goes another way, {time} steps later", remedy)
            if not same_arrays(target.reset(games), probe.encode(next_start)):
                raise Violation("after a restored episode, the next one starts differently", remedy)
    return None


def batch(probe: Probe) -> None:
    """A `BatchedEnv` must play each seed as the plain environment does, whatever its neighbours do."""
    game, launch = probe.config.game, probe.config.launch
    if game.vector_env is None or not launch.batched:
        return
    with contextlib.closing(resolve(game.vector_env)(*game.args, num_envs=3, **launch.settings)) as vector:
        if not isinstance(vector, BatchedEnv):
            return
        native, env, games = NativeBatch(vector), probe.new_env(), np.arange(3)
        episodes = [list(probe.episode(env, seed)) for seed in SEEDS[:3]]
        given = [(native.reset(games, SEEDS[:3]), [moments[0] for moments in episodes])]
        while len(games := np.flatnonzero([len(moments) > len(given) for moments in episodes])):
            moments = [episodes[index][len(given)] for index in games]
            outcome = native.step(games, probe.interface.encode_actions([each.action for each in moments]))
            if outcome.reward.tolist() != [moment.reward for moment in moments]:
                remedy = "Give one row for each of `games`."
                raise Violation("the batch pays other rewards than one game", remedy)
            given.append((outcome.observation, moments))
    for observation, moments in given:
        if not all(same_arrays(take(observation, [row]), probe.encode(m)) for row, m in enumerate(moments)):
            remedy = "Give each game its own generator, touch only `games`, and make new arrays in observe()."
            raise Violation("a game in a batch differs from the same game alone", remedy)


def pictures(probe: Probe) -> str | None:
    env = probe.new_env("rgb_array")
    probe.reset(env, 0)
    with contextlib.suppress(NotImplementedError):
        if env.render_mode == "rgb_array":
            picture = np.asarray(env.render())
            if picture.dtype != np.uint8 or picture.ndim != 3 or picture.shape[2] != 3:
                remedy = "Give uint8 [row, column, RGB]."
                raise Violation(f"render() gives {picture.dtype} {picture.shape}", remedy)
            return None
    return "it takes no render_mode='rgb_array', so videos show its observations"


Check = Callable[[Probe], str | None]
CHECKS: list[Check] = [masks, observations, buffers, seeds, saved_state, batch, pictures]
