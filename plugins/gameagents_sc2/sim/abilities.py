"""The simulated abilities. A set of them is an integer with one bit for each."""

from typing import NamedTuple


class Ability(NamedTuple):
    name: str
    id: int
    """The id that the game lists."""
    general_id: int
    """The id that pysc2 sends back."""
    needs_point: bool


ABILITIES = (
    Ability("stop", 4, 3665, False),
    Ability("smart", 1, 1, True),
    Ability("move", 16, 3794, True),
    Ability("patrol", 17, 3795, True),
    Ability("hold", 18, 3793, False),
    Ability("attack", 23, 3674, True),
    Ability("spray", 26, 3684, True),
    Ability("rally_units", 195, 3673, True),
    Ability("rally_workers", 203, 3690, True),
    Ability("gather", 295, 3666, True),
    Ability("return", 296, 3667, False),
    Ability("repair", 316, 3685, True),
    Ability("heal", 386, 386, True),
    Ability("halt", 348, 3660, False),
    Ability("cancel_training", 308, 3671, False),
    Ability("cancel_building", 314, 3659, False),
    Ability("build_command_center", 318, 318, True),
    Ability("build_supply_depot", 319, 319, True),
    Ability("build_refinery", 320, 320, True),
    Ability("build_barracks", 321, 321, True),
    Ability("train_scv", 524, 524, False),
    Ability("train_marine", 560, 560, False),
)
(
    STOP,
    SMART,
    MOVE,
    PATROL,
    HOLD,
    ATTACK,
    SPRAY,
    RALLY_UNITS,
    RALLY_WORKERS,
    GATHER,
    RETURN,
    REPAIR,
    HEAL,
    HALT,
    CANCEL_TRAINING,
    CANCEL_BUILDING,
    BUILD_COMMAND_CENTER,
    BUILD_SUPPLY_DEPOT,
    BUILD_REFINERY,
    BUILD_BARRACKS,
    TRAIN_SCV,
    TRAIN_MARINE,
) = range(len(ABILITIES))

BY_GAME_ID = {
    game_id: index for index, ability in enumerate(ABILITIES) for game_id in (ability.id, ability.general_id)
}

# A unit's order is the ability that it is carrying out.
IDLE = STOP

# The conditions of pysc2's interface functions share the abilities' bit set.
ALWAYS, NEVER, SEVERAL_SELECTED, HAS_IDLE_WORKER, HAS_ARMY, SHOWS_PRODUCTION = range(32, 38)

# What a command answers: values of the protocol's ActionResult.
SUCCESS, NOT_SUPPORTED, QUEUE_FULL, NOT_ENOUGH_MINERALS, BAD_TARGET = 1, 2, 7, 9, 36
NEEDS_TECH, BAD_PLACE, TOO_CLOSE_TO_RESOURCES, UNREACHABLE, OUT_OF_RANGE = 40, 44, 47, 208, 209
