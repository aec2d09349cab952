"""Gives each stage and each client its own config."""

import itertools
from collections.abc import Callable, Container, Sequence
from dataclasses import replace

from gameagents.config.bindings import Binding
from gameagents.config.job import BUDGETS
from gameagents.config.resolution import Config
from gameagents.config.scopes import Client, Scope, Stage
from gameagents.errors import InputError, counted

MAX_SCOPES = 1000
NO_STAGES = Binding("curriculum", "stages", [], "a stage")
_ENDINGS = (*BUDGETS, "target_return")
_OF_THE_RUN = {"checkpoint", "record", "evaluation", "cluster", "curriculum"}
_OF_THE_RUN |= {"run.seed", "run.device", "run.precision", "run.threads"}
_OF_THE_MODEL = {"run.model", "model", "network", "preprocess", "start"}
_NOT_OF_A_CLIENT = {"run.learner", "run.learners", "run.rollout_workers", "run.score_window"}
_NOT_OF_A_CLIENT |= {f"run.{name}" for name in _ENDINGS} | _OF_THE_RUN | _OF_THE_MODEL


def has_an_end(config: Config) -> bool:
    return any(getattr(config.run, name) is not None for name in _ENDINGS)


def stages_of(config: Config) -> list[Stage]:
    return _named(config.section("curriculum").stages, "curriculum.stages")


def clients_of(config: Config) -> list[Client]:
    clients = config.settings(config.learner.name).get("clients", ()) if config.learner.wraps else ()
    listed = [Client()] * clients if isinstance(clients, int) else clients
    return _named(listed, f"{config.learner.name}.clients")


def stage_configs(config: Config) -> list[Config]:
    """A stage has none of the run's budgets, but only its own."""
    alone = [NO_STAGES, *(Binding("run", name, None, "a stage") for name in _ENDINGS)]
    configs = []
    for stage in stages_of(config):
        bindings = config.bindings_of(stage)
        _refuse(bindings, _OF_THE_RUN, "belongs to the whole run, so a stage cannot set it")
        if config.section("curriculum").models == "shared":
            complaint = "cannot differ between stages that share a model. See curriculum.models"
            _refuse(bindings, {*_OF_THE_MODEL, *config.registry.models}, complaint)
        configs.append(config.derived([*alone, *bindings]))
    return configs


def stage_model_configs(config: Config) -> list[Config]:
    """Enough of each stage's config to build its model, even where its game is not installed."""
    kept = {*_OF_THE_MODEL, "run.learner", "learner", *config.registry.models, *config.registry.learners}
    each = map(config.bindings_of, stages_of(config))
    return [config.derived([NO_STAGES, *filter(_among(kept), bindings)]) for bindings in each]


def client_configs(config: Config) -> list[Config]:
    """Each has the learner that the server drives."""
    inner, configs = config.unwrapped(), []
    for client in clients_of(config):
        bindings = config.bindings_of(client)
        fixed = {*_NOT_OF_A_CLIENT, *config.registry.models, config.learner.name}
        _refuse(bindings, fixed, "is the same for all clients, so one cannot set it")
        configs.append(inner.derived(bindings) if bindings else inner)
    return configs


def scoped_configs(config: Config) -> list[Config]:
    stages = stage_configs(config)
    return [*stages, *(client for item in [config, *stages] for client in client_configs(item))]


def pin_scopes(config: Config) -> None:
    """Store with each stage and client all that its game and learner have of their own, for resuming."""

    def pinned(scope: Scope, own: Config) -> Scope:
        own.launch  # noqa: B018 - which lets the game pin its settings
        differing = {
            f"{name}.{key}": value
            for name, section in own.values.items()
            for key, value in section.items()
            if name not in ("run", "curriculum") and (key, value) not in config.values.get(name, {}).items()
        }
        kept = {setting: value for setting, value in scope.settings.items() if setting not in differing}
        return replace(scope, settings=kept | differing)

    if stages := stages_of(config):
        config.pin("curriculum", stages=list(map(pinned, stages, stage_configs(config))))
    if any(client.settings for client in clients_of(config)):
        config.pin(config.learner.name, clients=list(map(pinned, clients_of(config), client_configs(config))))


def without_last_budget(config: Config) -> list[Binding]:
    """Lets the last stage go on for as long as the run does."""
    if not (stages := stages_of(config)):
        return []
    endings = [f"run.{name}" for name in _ENDINGS]
    kept = {setting: value for setting, value in stages[-1].settings.items() if setting not in endings}
    return [Binding("curriculum", "stages", [*stages[:-1], replace(stages[-1], settings=kept)], "--resume")]


def method_of(config: Config) -> str:
    """How an agent is trained, in a few words."""
    learner, notes = config.learner.name, []
    if config.learner.wraps is not None:
        learner += f" {config.inner_learner.name}"
    if clients := clients_of(config):
        notes.append(counted(len(clients), "client"))
    if config.run.learners > 1:
        notes.append(counted(config.run.learners, "learner"))
    if stages := stages_of(config):
        choices = (str(stage.settings.get("run.learner", learner)) for stage in stages)
        learner = ", then ".join(name for name, _ in itertools.groupby(choices))
        each = " with a model each" if config.section("curriculum").models == "separate" else ""
        notes.append(f"a curriculum of {counted(len(stages), 'stage')}{each}")
    return f"{learner} with {config.model.name}" + (f" ({'; '.join(notes)})" if notes else "")


def _named(scopes: Sequence[Scope], setting: str) -> list:
    if len(scopes) > MAX_SCOPES:
        raise InputError(f"{setting} may hold at most {MAX_SCOPES:,}, not {len(scopes):,}")
    return [replace(scope, name=scope.name or str(number)) for number, scope in enumerate(scopes, 1)]


def _among(names: Container[str]) -> Callable[[Binding], bool]:
    return lambda binding: binding.section in names or f"{binding.section}.{binding.parameter}" in names


def _refuse(bindings: list[Binding], names: Container[str], complaint: str) -> None:
    if wrong := next(filter(_among(names), bindings), None):
        raise InputError(f"{wrong.origin}: {wrong.section}.{wrong.parameter} {complaint}.")
