"""Asks Optuna what to try and what to prune.

Each question gets a new study, made from the trials so far. So sweep.json is the only state, and a
resumed sweep draws what an unbroken one would.
"""

from collections.abc import Sequence

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial, TrialState

from gameagents.seeds import derive_seed
from gameagents.sweeps.plan import Plan
from gameagents.sweeps.space import Point
from gameagents.sweeps.trials import Trial

# Samplers ignore failed trials, and would go on drawing where training diverges. TPE ranks a pruned one
# that has no scores last.
_STATES = {"running": TrialState.RUNNING, "complete": TrialState.COMPLETE, "lost": TrialState.FAIL}

optuna.logging.set_verbosity(optuna.logging.WARNING)


def next_point(plan: Plan, trials: Sequence[Trial]) -> Point:
    """A point that has not been tried. The space must still have one."""
    settings, seed = plan.settings, derive_seed(plan.base.run.seed, f"trial {len(trials)}")
    distributions = _distributions(plan)
    random = optuna.samplers.RandomSampler(seed)
    guided = optuna.samplers.TPESampler(seed=seed, n_startup_trials=settings.startup_trials)
    study = optuna.create_study(direction="maximize", sampler=guided if settings.sampler == "tpe" else random)
    study.add_trials(_frozen(trial, distributions) for trial in trials if trial.point)
    point, tried = study.ask(distributions).params, [trial.point for trial in trials]
    # The same point with the same seeds would give the same scores.
    while point in tried:
        point = optuna.create_study(sampler=random).ask(distributions).params
    return point


def should_prune(plan: Plan, trial: Trial, trials: Sequence[Trial]) -> bool:
    """The baseline is there for comparison, so it always runs to its end."""
    settings = plan.settings
    pruner = optuna.pruners.PercentilePruner(100 - 100 * settings.prune_quantile, settings.startup_trials)
    study = optuna.create_study(direction="maximize")
    study.add_trials(_frozen(other, {}) for other in trials)
    return bool(trial.point) and pruner.prune(study, _frozen(trial, {}))


def check_point(plan: Plan, trial: Trial) -> None:
    """Raise a `ValueError` or a `KeyError` if a stored trial does not lie in the space."""
    _frozen(trial, _distributions(plan) if trial.point else {})


def _distributions(plan: Plan) -> dict[str, BaseDistribution]:
    return {name: dimension.distribution for name, dimension in plan.space.items()}


def _frozen(trial: Trial, distributions: dict[str, BaseDistribution]) -> FrozenTrial:
    return optuna.trial.create_trial(
        state=_STATES.get(trial.state, TrialState.PRUNED),
        value=trial.means[-1] if trial.state == "complete" else None,
        params={name: trial.point[name] for name in distributions},
        distributions=distributions,
        intermediate_values={} if trial.state == "failed" else dict(enumerate(trial.means)),
    )
