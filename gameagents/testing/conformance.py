"""Runs the checks on a game."""

import traceback
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import torch

import gameagents
from gameagents.components import Finding
from gameagents.config.job import Settings, configure
from gameagents.errors import InputError
from gameagents.registry import PluginSource, Registry
from gameagents.testing.checks import CHECKS
from gameagents.testing.probe import Probe, Violation


def examine_game(
    game: str, *, settings: Settings | None = None, plugins: Iterable[PluginSource] = (), max_steps: int = 200
) -> list[Finding]:
    """Play a few random episodes, of `max_steps` at most, and give one finding a check."""
    config = configure(Registry(plugins), settings=settings, game=game)
    _ = config.launch
    findings: list[Finding] = []
    for check in CHECKS:
        subject = check.__name__.replace("_", " ")
        try:
            with ExitStack() as envs, torch.random.fork_rng([]):
                note = check(Probe(config, envs, max_steps))
            finding = Finding(subject, "ok", "sound") if note is None else Finding(subject, "note", note)
        except Violation as violation:
            finding = Finding(subject, "problem", str(violation), violation.remedy)
        except InputError as error:
            if str(error).startswith(("run.", "--")):
                raise
            remedy = "Make the declared specs agree with the spaces."
            finding = Finding("specs", "problem", str(error), remedy)
        except Exception as error:  # noqa: BLE001 - whatever the game raises is a finding
            finding = Finding(subject, "problem", _describe(error), "Mend this, then run the check again.")
        if finding.status != "problem" or all(finding.detail != earlier.detail for earlier in findings):
            findings.append(finding)
    return findings


def check_game(
    game: str, *, settings: Settings | None = None, plugins: Iterable[PluginSource] = (), max_steps: int = 200
) -> None:
    """For pytest: raise an `AssertionError` that lists the game's problems, if it has any."""
    findings = examine_game(game, settings=settings, plugins=plugins, max_steps=max_steps)
    if problems := [f"{f.subject}: {f.detail}. {f.remedy}" for f in findings if f.status == "problem"]:
        raise AssertionError("\n".join([f"game {game!r} has problems:", *problems]))


def _describe(error: Exception) -> str:
    core = Path(gameagents.__file__).parent
    frames = [f for f in traceback.extract_tb(error.__traceback__) if core not in Path(f.filename).parents]
    place = f" ({frames[-1].filename}:{frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"
