"""Games whose choices are among a shuffled hand of cards."""

import gymnasium
import numpy as np
from gymnasium import spaces

from gameagents import Game, hookimpl
from gameagents.specs import ActionSpec, Boolean, Categorical, Entities, Feature

HAND, RANKS, SUITS = 12, 13, 4
_COLUMNS = (Feature("present"), Feature("rank", RANKS), Feature("suit", SUITS, categorical=True))


class BestCard(gymnasium.Env):
    """A point for the highest card that may be played, of a hand of 2 to 12."""

    observation_spec = {"hand": Entities(HAND, _COLUMNS)}  # noqa: RUF012
    observation_space = spaces.Dict(hand=spaces.Box(0, RANKS, (HAND, 3)), playable=spaces.MultiBinary(HAND))
    action_space = spaces.Discrete(HAND)
    action_spec = ActionSpec({"action": Categorical(HAND, over="hand", mask="playable")})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        random, self.hand, self.playable = (
            self.np_random,
            np.zeros((HAND, 3), np.float32),
            np.zeros(HAND, np.int8),
        )
        count = random.integers(2, HAND + 1)
        self.hand[:count] = np.c_[
            np.ones(count), 1 + random.permutation(RANKS)[:count], random.integers(SUITS, size=count)
        ]
        self.playable[:count] = random.random(count) < 0.7
        self.playable[random.integers(count)] = 1
        return self.observe(), {}

    def observe(self):
        return {"hand": self.hand.copy(), "playable": self.playable.copy()}

    def step(self, action):
        return self.observe(), self.reward(action), True, False, {}

    def reward(self, card):
        assert self.playable[card]
        return float(card == (self.hand[:, 1] * self.playable).argmax())


class Flush(BestCard):
    """Play any card, and then discard just those playable cards that are of its suit."""

    action_space = spaces.Dict(lead=spaces.Discrete(HAND), discards=spaces.MultiBinary(HAND))
    action_spec = ActionSpec(
        {
            "lead": Categorical(HAND, over="hand", mask="playable"),
            "discards": Boolean(HAND, over="hand", mask="playable"),
        }
    )

    def reward(self, action):
        assert self.playable[action["lead"]] and (action["discards"] <= self.playable).all()
        wanted = self.hand[:, 2] == self.hand[action["lead"], 2]
        return float((action["discards"] == wanted)[self.playable == 1].mean())


@hookimpl
def gameagents_games():
    return [Game("best_card", BestCard), Game("flush", Flush)]
