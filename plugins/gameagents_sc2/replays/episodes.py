"""Splits a mini-game's replay into episodes, and recounts their scores from births and deaths."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from gameagents_sc2.scenario import Scenario
from gameagents_sc2.units import MARINE, MINERAL_SHARD

Event = dict[str, Any]

# The events show neither a beacon being reached nor every load of minerals, and it is not known how
# they tell a baneling's own blast from its removal by the map.
_RECOUNTABLE = ("CollectMineralShards", "DefeatRoaches", "FindAndDefeatZerglings", "BuildMarines")
_NAMES_IN_EVENTS = {MINERAL_SHARD.name: "NaturalMinerals"}
_CHAT = "NNet.Game.STriggerChatMessageEvent"
_BIRTH, _DEATH = "NNet.Replay.Tracker.SUnitBornEvent", "NNet.Replay.Tracker.SUnitDiedEvent"


@dataclass(frozen=True)
class Episode:
    first_loop: int
    last_loop: int
    ending: Literal["terminated", "truncated", "stopped"]
    """'stopped' if the recording ended, or the player restarted, before the episode was over."""
    score: int | None


def split_episodes(
    scenario: Scenario, loops: int, game_events: Iterable[Event], tracker_events: Iterable[Event]
) -> list[Episode]:
    """The game restarts a mini-game by saying "reset" to its script, which acts on the next loop."""
    restarts = {
        event["_gameloop"]
        for event in game_events
        if event["_event"] == _CHAT and event["m_chatMessage"] == b"reset" and event["_gameloop"] < loops
    }
    last_loops = [*sorted(restarts), loops]
    first_loops = [0, *(loop + 1 for loop in last_loops[:-1])]
    scores, army_changes = _tally(scenario, first_loops, tracker_events)
    is_tracked = army_changes is not None
    episodes, army = [], 0
    for index, (first, last) in enumerate(zip(first_loops, last_loops, strict=True)):
        army += army_changes[index] if army_changes else 0
        score = scores[index] if is_tracked and scenario.name in _RECOUNTABLE else None
        if scenario.ends_without_army and is_tracked and army == 0:
            episodes.append(Episode(first, last, "terminated", score))
        else:
            episodes.append(
                Episode(first, last, "truncated" if last - first >= scenario.loops else "stopped", score)
            )
    return [episode for episode in episodes if episode.last_loop > episode.first_loop]


def _tally(
    scenario: Scenario, first_loops: list[int], events: Iterable[Event]
) -> tuple[list[int], list[int] | None]:
    """Each episode's score and its change in the number of marines, which is None if no unit is tracked."""
    for_death, for_birth = (
        {_NAMES_IN_EVENTS.get(kind.name, kind.name): points for kind, points in table.items()}
        for table in (scenario.score_removed, scenario.score_trained)
    )
    scores, army_changes = [0] * len(first_loops), [0] * len(first_loops)
    names: dict[tuple[int, int], str] = {}
    for event in events:
        if event["_event"] not in (_BIRTH, _DEATH):
            continue
        if event["_gameloop"] < 0:
            raise ValueError("an event precedes the game")
        episode = bisect_right(first_loops, event["_gameloop"]) - 1
        in_time = event["_gameloop"] - first_loops[episode] < scenario.loops
        tag = event["m_unitTagIndex"], event["m_unitTagRecycle"]
        if event["_event"] == _BIRTH:
            name = names[tag] = event["m_unitTypeName"].decode(errors="replace")
            scores[episode] += for_birth.get(name, 0) if in_time else 0
            army_changes[episode] += name == MARINE.name
        else:
            name = names.get(tag, "")
            # What the map's script removes, at a restart or between waves, has no killer.
            if in_time and event["m_killerPlayerId"] is not None:
                scores[episode] += for_death.get(name, 0)
            army_changes[episode] -= name == MARINE.name
    return scores, army_changes if names else None
