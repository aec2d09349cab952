"""Words a sweep's trials for the terminal."""

from collections.abc import Mapping
from typing import Any

from gameagents.sweeps.plan import Plan
from gameagents.sweeps.trials import Trial


def listed(values: Mapping[str, Any]) -> str:
    """`values` are as in the JSON output."""
    shown = {name: f"{value:.4g}" if isinstance(value, float) else value for name, value in values.items()}
    return ", ".join(f"{name} = {value}" for name, value in shown.items()) or "the baseline"


def outcome_of(plan: Plan, trial: Trial) -> str:
    if trial.error is not None:
        return f"{trial.state}: {trial.error}"
    score = f"{trial.means[-1]:,.2f} after {plan.settings.marks[len(trial.means) - 1]:.0%} of the budget"
    return score if trial.state == "running" else f"{score}, {trial.state}"
