"""The compiled moves, values and TD updates of an n-tuple network, for the 4 x 4 board.

A board is 16 exponents in reading order. Its four moves are worked out side by side, in LLVM's portable
vectors. None is wider than 256 bits, because wider ones lower the clock of some processors.
`afterstates` is [move, cell], and `places`, the positions of their weights in the table, is [move, feature].
A feature is one tuple in one symmetry. A row of `layout` is a tuple: its first place, length and cells.
All compiled code is in this file, because numba's cache notices edits only to a function's own.
"""

import math
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils

from gameagents.compiling import cached_kernel, data_pointers, prefetch
from gameagents_2048.rules import lines_of

SIDE, CELLS, MOVES, SYMMETRIES = 4, 16, 4, 8
TILES = 16
"""The exponents that a tuple tells apart. Higher ones count as the last."""

_GRID = np.arange(CELLS).reshape(SIDE, SIDE)
_IMAGES = np.stack([np.rot90(grid, turns).ravel() for grid in (_GRID, _GRID.T) for turns in range(4)], 1)
_LINES = lines_of(SIDE).astype(int).transpose()  # [distance from the wall, line, move]
_SHORTEST_EPISODE = CELLS - 2  # the board must fill up, by one tile a move
_RESTING = -1
_CACHE_LINE_BYTES = 128  # the longest in common use
_BYTE, _WORD, _Vector = ir.IntType(8), ir.IntType(32), ir.VectorType
_BOARD, _TWO_BOARDS = _Vector(_BYTE, CELLS), _Vector(_BYTE, 2 * CELLS)
_DIGITS, _WORDS = _Vector(ir.IntType(16), 2 * SYMMETRIES), _Vector(_WORD, 8)
_F = np.float32
_U = np.uint64

intrinsic: Any = numba.extending.intrinsic
# Nothing is allocated, so the kernels do without reference counts, over which threads would fight.
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy"}
_inlined: Any = numba.extending.register_jitable(forceinline=True, **_OPTIONS)
_kernel = cached_kernel(**_OPTIONS)


def _load(builder: Any, address: Any, kind: Any, index: int = 0) -> Any:
    return builder.load(builder.gep(builder.bitcast(address, kind.as_pointer()), [_WORD(index)]), align=1)


def _store(builder: Any, lanes: Any, address: Any, index: int = 0) -> None:
    address = builder.gep(builder.bitcast(address, lanes.type.as_pointer()), [_WORD(index)])
    builder.store(lanes, address, align=1)


def _pick(builder: Any, order: Any, lanes: Any, more: Any = None) -> Any:
    """Lanes by their numbers, which go on into `more`."""
    numbers = np.ravel(order).tolist()
    return builder.shuffle_vector(lanes, more or lanes, _Vector(_WORD, len(numbers))(numbers))


def _repeat(builder: Any, value: Any, count: int) -> Any:
    return _pick(builder, [0] * count, builder.insert_element(_Vector(value.type, 1)(None), value, _WORD(0)))


def _halves(builder: Any, lanes: Any) -> list[Any]:
    return [_pick(builder, half, lanes) for half in np.arange(lanes.type.count).reshape(2, -1)]


def _widen(builder: Any, lanes: Any) -> list[Any]:
    return [builder.zext(half, _WORDS) for half in _halves(builder, lanes)]


@intrinsic
def _add_tile(typing: Any, board: Any, bits: Any) -> Any:
    """The high half of the random `bits` chooses the empty cell, and the low half the tile."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        board, bits = data_pointers(context, builder, signature, values)
        tiles, wide = _load(builder, board, _BOARD), bits.type
        empty = builder.icmp_unsigned("==", tiles, _BOARD(0))
        ranks = builder.zext(empty, _BOARD)
        for shift in (1, 2, 4, 8):  # a running count
            ranks = builder.add(ranks, _pick(builder, np.arange(CELLS) + CELLS - shift, _BOARD(0), ranks))
        count = builder.zext(builder.extract_element(ranks, _WORD(CELLS - 1)), wide)
        rank = builder.lshr(builder.mul(builder.lshr(bits, wide(32)), count), wide(32))
        rank = _repeat(builder, builder.add(builder.trunc(rank, _BYTE), _BYTE(1)), CELLS)
        is_four = builder.icmp_unsigned("<=", builder.trunc(bits, _WORD), _WORD(2**32 // 10))
        tile = _repeat(builder, builder.select(is_four, _BYTE(2), _BYTE(1)), CELLS)
        chosen = builder.and_(empty, builder.icmp_unsigned("==", ranks, rank))
        _store(builder, builder.or_(tiles, builder.and_(builder.sext(chosen, _BOARD), tile)), board)

    return numba.void(board, numba.uint64), generate


@intrinsic
def _slide(typing: Any, board: Any, afterstates: Any, rewards: Any) -> Any:
    """Make all four moves, with one lane for each line of each. An illegal move has the reward -inf.

    `board` may be one of the `afterstates`.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        board, afterstates, rewards = data_pointers(context, builder, signature, values)
        board, nothing, gained = _load(builder, board, _BOARD), _BOARD(0), _WORDS(0)
        before = [_pick(builder, cells, board) for cells in _LINES]
        tiles = before.copy()

        def close_up(gap: int, lines: Any) -> None:
            pairs = zip([*tiles[gap + 1 :], nothing], tiles[gap:], strict=True)
            tiles[gap:] = [builder.select(lines, behind, own) for behind, own in pairs]

        for place in reversed(range(SIDE - 1)):
            close_up(place, builder.icmp_unsigned("==", tiles[place], nothing))
        for place in range(SIDE - 1):
            same = builder.icmp_unsigned("==", tiles[place], tiles[place + 1])
            merges = builder.and_(same, builder.icmp_unsigned("!=", tiles[place], nothing))
            ones = builder.zext(merges, _BOARD)
            tiles[place] = builder.add(tiles[place], ones)
            close_up(place + 1, merges)
            for one, exponent in zip(_widen(builder, ones), _widen(builder, tiles[place]), strict=True):
                gained = builder.add(gained, builder.shl(one, exponent))

        near, far = (_pick(builder, range(2 * CELLS), *pair) for pair in (tiles[:2], tiles[2:]))
        order = np.argsort(_LINES + CELLS * np.arange(MOVES), axis=None)
        for pair, lanes in enumerate(order.reshape(2, -1)):
            _store(builder, _pick(builder, lanes, near, far), afterstates, pair)

        changes = nothing
        for old, new in zip(before, tiles, strict=True):
            changes = builder.or_(changes, builder.xor(old, new))
        while changes.type.count > MOVES:
            changes = builder.or_(*_halves(builder, changes))
        floats = _Vector(ir.FloatType(), MOVES)
        gained = builder.sitofp(builder.add(*_halves(builder, gained)), floats)
        legal = builder.icmp_unsigned("!=", changes, changes.type(0))
        _store(builder, builder.select(legal, gained, floats(-np.inf)), rewards)

    return numba.void(board, afterstates, rewards), generate


@intrinsic
def _locate(typing: Any, afterstates: Any, layout: Any, places: Any) -> Any:
    """Find every weight of the four afterstates, in the order that `NTupleNetwork.weights` describes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        shape = context.make_array(signature.args[1])(context, builder, values[1]).shape
        tuples, row_length = cgutils.unpack_tuple(builder, shape)
        afterstates, layout, places = data_pointers(context, builder, signature, values)

        # [cell, pair of moves]: what each symmetry of the two afterstates has in that cell.
        images = cgutils.alloca_once(builder, _DIGITS, 2 * CELLS)
        for pair in range(2):
            tiles, highest = _load(builder, afterstates, _TWO_BOARDS, pair), _TWO_BOARDS(TILES - 1)
            tiles = builder.select(builder.icmp_unsigned("<", tiles, highest), tiles, highest)
            for cell, sources in enumerate(_IMAGES):
                lanes = np.append(sources, sources + CELLS)
                # Zero bytes go in between, so that one shuffle also widens the tiles.
                lanes = np.stack([lanes, np.full_like(lanes, 2 * CELLS)], 1)
                _store(builder, _pick(builder, lanes, tiles, _TWO_BOARDS(0)), images, 2 * cell + pair)

        with cgutils.for_range(builder, tuples) as each_tuple:
            row = builder.gep(layout, [builder.mul(each_tuple.index, row_length)])
            first, length = (_load(builder, row, _WORD, field) for field in (0, 1))
            totals = [[cgutils.alloca_once_value(builder, _DIGITS(0)) for _ in range(2)] for _ in range(2)]
            with cgutils.for_range(builder, length) as each_cell:
                cell = _load(builder, builder.gep(row, [each_cell.index]), _WORD, 2)
                for pair, (whole, low) in enumerate(totals):
                    seen = _load(builder, builder.gep(images, [builder.add(cell, cell)]), _DIGITS, pair)
                    for total, digit in (whole, seen), (low, builder.and_(seen, _DIGITS(3))):
                        builder.store(builder.add(builder.shl(builder.load(total), _DIGITS(2)), digit), total)
            shift = builder.shl(builder.sub(length, _WORD(1)), _WORD(1))
            first, shift = (_repeat(builder, word, SYMMETRIES) for word in (first, shift))
            places = builder.bitcast(places, _WORDS.as_pointer())
            for move in range(MOVES):
                # With the tiles read as digits in base 4, whole = 4 * high + low.
                whole, low = (_widen(builder, builder.load(total))[move % 2] for total in totals[move // 2])
                found = builder.add(builder.add(builder.shl(builder.sub(whole, low), shift), low), first)
                index = builder.add(builder.mul(tuples, tuples.type(move)), each_tuple.index)
                _store(builder, found, builder.gep(places, [index]))

    return numba.void(afterstates, layout, places), generate


class _Game(NamedTuple):
    afterstates: np.ndarray
    rewards: np.ndarray
    places: np.ndarray
    last: np.ndarray
    """The places of the afterstate that the last move led to."""
    tally: np.ndarray
    """The score and the length. The length of a game that is no longer played is `_RESTING`."""


@_inlined
def _random_bits(generator: np.ndarray) -> _U:
    """SplitMix64, as in the game itself."""
    generator[0] += _U(0x9E3779B97F4A7C15)
    bits = (generator[0] ^ (generator[0] >> _U(30))) * _U(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> _U(27))) * _U(0x94D049BB133111EB)
    return bits ^ (bits >> _U(31))


@_inlined
def _choose(table: np.ndarray, game: _Game, coming: np.ndarray) -> tuple[int, _F]:
    """Give the best move, or -1 at the end, and the TD error. Meanwhile have the `coming` places fetched."""
    places, rewards = game.places, game.rewards
    left, up, right, down, expected = rewards[0], rewards[1], rewards[2], rewards[3], _F(0)
    for feature in range(len(game.last)):
        left += table[places[0, feature]]
        up += table[places[1, feature]]
        right += table[places[2, feature]]
        down += table[places[3, feature]]
        expected += table[game.last[feature]]
        for move in range(MOVES):
            prefetch(table, coming[move, feature], 0)
    gains, best, target = (left, up, right, down), -1, _F(0)
    for move in range(MOVES):
        # So written that the move is legal even if the weights have diverged.
        better = (rewards[move] >= 0) & ((best < 0) | (gains[move] > target))
        best, target = move if better else best, gains[move] if better else target
    return best, target - expected


@_inlined
def _update(table: np.ndarray, coherence: np.ndarray, places: np.ndarray, error: _F, rate: _F) -> None:
    step = rate * error
    if len(coherence) == 0:
        for feature in range(len(places)):
            table[places[feature]] += step
        return
    for feature in range(len(places)):
        place = places[feature]
        errors, sizes = coherence[place, 0], coherence[place, 1]
        table[place] += step * (abs(errors) / sizes if sizes > 0 else _F(1))
        coherence[place, 0], coherence[place, 1] = errors + error, sizes + abs(error)


@_kernel
def _take_turns(
    table: np.ndarray,
    coherence: np.ndarray,
    layout: np.ndarray,
    rate: _F,
    steps: int,
    generator: np.ndarray,
    both: _Game,
    episodes: np.ndarray,
) -> tuple[int, float]:
    turn, playing, played, total_error = 1, 2, 0, 0.0
    while playing:
        turn = 1 - turn
        afterstates, tally = both.afterstates[turn], both.tally[turn]
        game = _Game(afterstates, both.rewards[turn], both.places[turn], both.last[turn], tally)
        if tally[1] == _RESTING:
            continue
        move, error = _choose(table, game, both.places[1 - turn])
        if tally[1] > 0:
            _update(table, coherence, game.last, error, rate)
            total_error += abs(error)

        board = afterstates[move]  # any will do for a new episode
        if move >= 0:
            tally[0], tally[1], steps = tally[0] + np.int64(game.rewards[move]), tally[1] + 1, steps - 1
            for feature in range(len(game.last)):
                game.last[feature] = game.places[_U(move), feature]
            for feature in range(len(game.last) if len(coherence) else 0):
                prefetch(coherence, _U(2) * game.last[feature], 0)
        else:
            if tally[1] > 0:
                episodes[played, 0], episodes[played, 1], played = tally[0], tally[1], played + 1
            if steps <= 0:
                tally[1], playing = _RESTING, playing - 1
                continue
            tally[0] = tally[1] = 0
            for cell in range(CELLS):
                board[cell] = 0
            _add_tile(board, _random_bits(generator))
        _add_tile(board, _random_bits(generator))
        _slide(board, afterstates, game.rewards)
        _locate(afterstates, layout, game.places)
    return played, total_error


@_kernel
def _weigh(
    table: np.ndarray,
    layout: np.ndarray,
    boards: np.ndarray,
    places: np.ndarray,
    afterstates: np.ndarray,
    rewards: np.ndarray,
    values: np.ndarray,
) -> None:
    for row in range(len(boards)):
        _slide(boards[row], afterstates[row], rewards[row])
        _locate(afterstates[row], layout, places)
        for move in range(MOVES):
            value = _F(0)
            for feature in range(places.shape[1]):
                value += table[places[move, feature]]
            values[row, move] = value


def weigh_moves(table: np.ndarray, layout: np.ndarray, boards: np.ndarray) -> tuple[np.ndarray, ...]:
    """Give the afterstate, the reward and the afterstate's value for each move on each board."""
    places = np.empty((MOVES, len(layout) * SYMMETRIES), np.uint32)
    results = np.empty((len(boards), MOVES, CELLS), np.uint8), *np.empty((2, len(boards), MOVES), np.float32)
    _weigh(table, layout, boards, places, *results)
    return results


def _unshared(dtype: type, *shape: int, fill: float = 0) -> np.ndarray:
    """An array that starts a cache line, and shares none with another thread's."""
    size = np.dtype(dtype).itemsize
    padded: np.ndarray = np.full(math.prod(shape) + 2 * _CACHE_LINE_BYTES // size, fill, dtype)
    start = -padded.ctypes.data % _CACHE_LINE_BYTES // size
    return padded[start : start + math.prod(shape)].reshape(shape)


def learn(
    table: np.ndarray, coherence: np.ndarray, layout: np.ndarray, rate: float, steps: int, seed: int
) -> tuple[np.ndarray, float]:
    """Play whole episodes greedily, for `steps` moves or more, with a TD(0) update after each move.

    Two games take turns, so that the weights of one arrive from memory while the other moves. `rate` is that
    of one weight. `coherence` is empty, or has for each weight the sum of its errors and that of their sizes.
    Gives the score and length of each episode, and the sum of the errors' sizes.
    """
    features = len(layout) * SYMMETRIES
    # Neither game has a legal move yet, so each begins an episode on its first turn.
    both = _Game(
        afterstates=_unshared(np.uint8, 2, MOVES, CELLS),
        rewards=_unshared(np.float32, 2, MOVES, fill=-np.inf),
        places=_unshared(np.uint32, 2, MOVES, features),
        last=_unshared(np.uint32, 2, features),
        tally=_unshared(np.int64, 2, 2),
    )
    generator = _unshared(np.uint64, 1, fill=seed)
    episodes = np.empty((steps // _SHORTEST_EPISODE + 2, 2), np.int64)
    played, total_error = _take_turns(table, coherence, layout, _F(rate), steps, generator, both, episodes)
    return episodes[:played], total_error
