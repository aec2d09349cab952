"""Compiled sampling from one masked categorical head, and the gradient of PPO's loss in the outputs."""

import math

import numpy as np

from gameagents.learners.dense_kernels import Array, compiled

POLICY_MEASURES = ("policy_loss", "clip_fraction", "entropy", "kl")
_F = np.float32


@compiled
def _softmax(out: Array, masks: Array, row: int, probs: Array) -> float:
    """Fill `probs`, and give what to subtract from a legal logit for its log-probability."""
    highest, total = _F(-np.inf), _F(0)
    for choice in range(len(probs)):
        highest = max(highest, out[row, choice]) if masks[row, choice] else highest
    for choice in range(len(probs)):
        probs[choice] = np.exp(out[row, choice] - highest) if masks[row, choice] else 0
        total += probs[choice]
    for choice in range(len(probs)):
        probs[choice] /= total
    return highest + np.log(total)


@compiled
def sample(out: Array, masks: Array, draws: Array) -> tuple[Array, Array]:
    """Give a legal choice for each row, and its log-probability. That is not finite if the mask is empty."""
    choices, log_probs = np.zeros(len(out), np.int64), np.empty(len(out), _F)
    probs = np.empty(masks.shape[1], _F)
    for row in range(len(out)):
        normalizer, left = _softmax(out, masks, row, probs), draws[row]
        for choice in range(len(probs)):
            if probs[choice] > 0 and left >= 0:
                choices[row], left = choice, left - probs[choice]
        log_probs[row] = out[row, choices[row]] - normalizer
    return choices, log_probs


@compiled
def policy_slope(
    out: Array,
    masks: Array,
    choices: Array,
    columns: tuple[Array, Array, Array],
    clip: float,
    entropy_weight: float,
    slope: Array,
) -> Array:
    """Fill in the mean loss's `slope` in the logits, with which `out` begins. Gives the `POLICY_MEASURES`."""
    old_log_prob, advantage, weight = columns
    size, count = masks.shape[1], max(weight.sum(), 1.0)
    means, probs = np.zeros(len(POLICY_MEASURES)), np.empty(size, _F)
    for row in range(len(out)):
        share, normalizer, entropy = weight[row] / count, _softmax(out, masks, row, probs), 0.0
        for choice in range(size):
            entropy -= probs[choice] * (out[row, choice] - normalizer)
        log_ratio = out[row, choices[row]] - normalizer - old_log_prob[row]
        ratio = math.exp(min(log_ratio, 20.0))
        capped = min(ratio, 1 + clip) if advantage[row] > 0 else max(ratio, 1 - clip)
        pull = -advantage[row] * ratio if capped == ratio and log_ratio <= 20 else 0.0
        for choice in range(size):
            spread = probs[choice] * (out[row, choice] - normalizer + entropy)
            surprise = (choice == choices[row]) - probs[choice]
            slope[row, choice] = share * (pull * surprise + entropy_weight * spread)
        measures = -advantage[row] * capped, 1.0 * (abs(ratio - 1) > clip), entropy, ratio - 1 - log_ratio
        for index in range(len(POLICY_MEASURES)):
            means[index] += share * measures[index]
    return means


@compiled
def value_slope(out: Array, target: Array, weight: Array, value_weight: float, slope: Array) -> float:
    """As `policy_slope`, for the value, with which `out` ends. Gives the mean value loss."""
    count, loss = max(weight.sum(), 1.0), 0.0
    for row in range(len(out)):
        share, error = weight[row] / count, out[row, -1] - target[row]
        slope[row, -1] = share * value_weight * error
        loss += share * error * error / 2
    return loss
