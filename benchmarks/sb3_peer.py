"""Stable-Baselines3's side of benchmarks/training.py."""

import time
from collections import deque
from statistics import fmean

import gymnasium
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecEnv, VecMonitor, VecNormalize

import gameagents  # noqa: F401 - registers the Gymnasium ids


class Batched2048(VecEnv):
    """Our own compiled 2048, one-hot as our MLP sees it, so that the game holds neither side back."""

    def __init__(self, count):
        self._games, self._all = gymnasium.make_vec("gameagents/2048-v0", count), np.arange(count)
        self._one_hot = np.eye(18, dtype=np.float32)
        super().__init__(count, gymnasium.spaces.Box(0, 1, (16 * 18,)), gymnasium.spaces.Discrete(4))

    def _observe(self):
        observation = self._games.observe(self._all)
        self._masks = observation["action_mask"].astype(bool)
        return self._one_hot[observation["board"]].reshape(self.num_envs, -1)

    def reset(self):
        self._games.reset(seed=self._seeds)
        return self._observe()

    def step_async(self, actions):
        self._actions = actions

    def step_wait(self):
        rewards, over, _ = self._games.step_games(self._all, self._actions)
        self._games.reset_games(np.flatnonzero(over))
        return self._observe(), rewards.astype(np.float32), over, [{} for _ in self._all]

    def env_method(self, name, *arguments, **options):
        return self._masks

    def get_attr(self, name, indices=None):
        return [None] * self.num_envs

    def env_is_wrapped(self, wrapper, indices=None):
        return [False] * self.num_envs

    def set_attr(self, name, value, indices=None):
        raise NotImplementedError

    def close(self):
        self._games.close()


class _UntilScore(BaseCallback):
    def __init__(self, target):
        super().__init__()
        self.target, self.scores, self.reached = target, deque(maxlen=100), False

    def _on_step(self):
        ended = np.flatnonzero(self.locals["dones"])
        self.scores.extend(self.locals["infos"][game]["episode"]["r"] for game in ended)
        self.reached = len(ended) > 0 and len(self.scores) == 100 and fmean(self.scores) >= self.target
        return not self.reached


def train(game, settings, seed, threads, target=None):
    """Give the steps and the seconds, or None for those if `target` was not reached."""
    torch.set_num_threads(threads)
    if game == "2048":
        learner = MaskablePPO
        env = VecNormalize(VecMonitor(Batched2048(settings.envs)), norm_obs=False, gamma=settings.discount)
    else:
        learner, env = PPO, make_vec_env("CartPole-v1", settings.envs)
    activation = {"tanh": torch.nn.Tanh, "relu": torch.nn.ReLU}[settings.activation]
    model = learner(
        "MlpPolicy",
        env,
        n_steps=settings.rollout_steps,
        batch_size=settings.envs * settings.rollout_steps // settings.minibatches,
        n_epochs=settings.epochs,
        gamma=settings.discount,
        gae_lambda=settings.gae_lambda,
        ent_coef=settings.entropy_weight,
        learning_rate=lambda remaining: settings.learning_rate * remaining,
        clip_range=lambda remaining: 0.2 * (remaining if settings.clip_decays else 1),
        policy_kwargs={"net_arch": list(settings.hidden), "activation_fn": activation},
        seed=seed,
        device="cpu",
    )
    until = None if target is None else _UntilScore(target)
    start = time.perf_counter()
    model.learn(settings.steps, until)
    return model.num_timesteps, time.perf_counter() - start if until is None or until.reached else None
