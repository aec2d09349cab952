"""A unit's current order and the queue behind it."""

from gameagents_sc2.sim.abilities import BUILD_BARRACKS, BUILD_COMMAND_CENTER, IDLE, QUEUE_FULL, SUCCESS
from gameagents_sc2.sim.jit import compiled
from gameagents_sc2.sim.players import owner_of, pay
from gameagents_sc2.sim.state import MAX_QUEUED_ORDERS, NOBODY, Game, Unit


@compiled
def is_build_order(order: int) -> bool:
    return BUILD_COMMAND_CENTER <= order <= BUILD_BARRACKS


@compiled
def refund_unstarted(game: Game, unit: Unit, order: int, target: int) -> None:
    """A structure is paid for when it is ordered. Its order gains a target when work begins."""
    if is_build_order(order) and target == NOBODY:
        pay(owner_of(game, unit), -game.rules.kinds[order - BUILD_COMMAND_CENTER].cost)


@compiled
def leave_workplace(game: Game, unit: Unit) -> None:
    if unit.target != NOBODY and game.units[unit.target].occupant == unit.slot:
        game.units[unit.target].occupant = NOBODY
    if unit.on_site:
        unit.x, unit.y, unit.restless = unit.origin_x, unit.origin_y, True
    unit.hidden = unit.on_site = False
    unit.timer = 0.0


@compiled
def begin_order(game: Game, unit: Unit, order: int, target: int, x: float, y: float) -> None:
    """Replace the current order, and keep the queue."""
    # Repeating an order must not interrupt the attack or the work that it began.
    if order == unit.order and target == unit.target and target != NOBODY:
        return
    refund_unstarted(game, unit, unit.order, unit.target)
    leave_workplace(game, unit)
    unit.order, unit.target, unit.goal_x, unit.goal_y = order, target, x, y
    unit.origin_x, unit.origin_y = unit.x, unit.y
    unit.foe, unit.provoker, unit.wind_up, unit.hits_left = NOBODY, NOBODY, 0.0, 0
    unit.replan_in, unit.stuck, unit.alert = 0, False, True


@compiled
def finish_order(game: Game, unit: Unit) -> None:
    if unit.queued == 0:
        begin_order(game, unit, IDLE, NOBODY, unit.goal_x, unit.goal_y)
        return
    queue = game.orders[unit.slot]
    begin_order(game, unit, queue[0].order, queue[0].target, queue[0].x, queue[0].y)
    unit.queued -= 1
    for index in range(unit.queued):
        queue[index] = queue[index + 1]


@compiled
def clear_queue(game: Game, unit: Unit) -> None:
    for index in range(unit.queued):
        waiting = game.orders[unit.slot, index]
        refund_unstarted(game, unit, waiting.order, waiting.target)
    unit.queued = 0


@compiled
def enqueue(game: Game, unit: Unit, order: int, target: int, x: float, y: float, queued: bool) -> int:
    if not queued or (unit.order == IDLE and unit.queued == 0):
        clear_queue(game, unit)
        begin_order(game, unit, order, target, x, y)
        return SUCCESS
    if unit.queued == MAX_QUEUED_ORDERS:
        return QUEUE_FULL
    waiting = game.orders[unit.slot, unit.queued]
    waiting.order, waiting.target, waiting.x, waiting.y = order, target, x, y
    unit.queued += 1
    return SUCCESS
