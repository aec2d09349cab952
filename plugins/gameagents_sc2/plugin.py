"""The hooks of the StarCraft II plugin."""

from collections.abc import Iterator
from dataclasses import replace

from gameagents import Command, Finding, Game, ReplayFormat, hookimpl
from gameagents_sc2.lessons import LESSONS
from gameagents_sc2.maps import MINI_GAMES, MOVE_TO_BEACON
from gameagents_sc2.registration import ANY_MAP, scenario_game


@hookimpl
def gameagents_games() -> Iterator[Game]:
    for name, scenario in MINI_GAMES.items():
        config = "configs/sc2.gin" if scenario is MOVE_TO_BEACON else f"configs/sc2/fully_conv/{name}.gin"
        # By name, so that a Gymnasium spec holds only plain values.
        yield replace(scenario_game(scenario, config=config), args=(name,))
    for name, lesson in LESSONS.items():
        yield replace(scenario_game(lesson, config="configs/sc2/fully_conv/BuildMarines.gin"), args=(name,))
    yield ANY_MAP


@hookimpl
def gameagents_commands() -> list[Command]:
    return [Command("sc2", "gameagents_sc2.cli:sc2", description="Run pysc2 programs; compare back ends.")]


@hookimpl
def gameagents_replay_formats() -> list[ReplayFormat]:
    describe, play = "gameagents_sc2.replays.summary:describe", "gameagents_sc2.replays.playback:play"
    return [ReplayFormat(".SC2Replay", describe, play, settings={"sc2.backend": "game"})]


@hookimpl
def gameagents_doctor() -> list[Finding]:
    from gameagents_sc2.doctor import examine

    return list(examine())
