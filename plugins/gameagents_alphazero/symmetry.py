"""The ways to mirror or turn a board under which a game's rules stay the same. They are found by trial."""

from itertools import product
from typing import Any, NamedTuple

import numpy as np
import torch

from gameagents.search import ForwardModel, Moves, Positions, Successors, legal_moves
from gameagents.specs import Layers
from gameagents_alphazero.window import Arrays

UNKNOWN = -1
_TRIAL_MOVES = 1000


class Symmetry(NamedTuple):
    flips_rows: bool
    flips_columns: bool
    transposes: bool
    images: np.ndarray
    """The move that each move becomes, or `UNKNOWN` for one that the trial never met."""

    def turned(self, boards: np.ndarray) -> np.ndarray:
        boards = boards[..., :: -1 if self.flips_rows else 1, :: -1 if self.flips_columns else 1]
        return boards.swapaxes(-1, -2) if self.transposes else boards


def _board_names(model: ForwardModel) -> list[str]:
    return [name for name, entry in model.interface.observation.items() if isinstance(entry, Layers)]


class Symmetries:
    """Shows each position to the network in one of its equivalent forms."""

    def __init__(self, model: ForwardModel) -> None:
        self._model = model
        self.found: list[Symmetry] = []

    def find(self, starts: Positions) -> None:
        """Keep those that hold in random games from the first of `starts`, if a move is a single choice."""
        start = Positions(
            starts.states[:1], starts.movers[:1], {key: own[:1] for key, own in starts.observation.items()}
        )
        [head, *others] = self._model.interface.action.heads.values()
        boards = [start.observation[name] for name in _board_names(self._model)]
        if others or not boards:
            return
        are_square = all(board.shape[-1] == board.shape[-2] for board in boards)
        [_, *ways] = product((False, True), (False, True), (False, True) if are_square else (False,))
        candidates = [Symmetry(*way, images=np.full(head.size, UNKNOWN)) for way in ways]
        self.found = [symmetry for symmetry in candidates if _Trial(self._model, symmetry).passes(start)]

    def apply_at_random(self, rows: Arrays, moves: Moves) -> tuple[Arrays, Moves]:
        """The `moves` keep their order. A row with a move whose image is unknown stays as it is."""
        if not self.found:
            return rows, moves
        [name] = moves.actions
        ways = torch.randint(len(self.found) + 1, moves.counts.shape).numpy()
        boards, choices = {key: rows[key].copy() for key in _board_names(self._model)}, moves.actions[name]
        for way, symmetry in enumerate(self.found):
            images = symmetry.images[moves.actions[name]]
            is_turned = (ways == way) & (np.minimum.reduceat(images, moves.starts) != UNKNOWN)
            choices = np.where(is_turned[moves.positions], images, choices)
            for board in boards.values():
                board[is_turned] = symmetry.turned(board[is_turned])
        masks = {key: np.zeros_like(rows[key]) for key in self._model.interface.mask_shapes}
        for mask in masks.values():
            mask[moves.positions, choices] = True
        return rows | boards | masks, moves._replace(actions={name: choices})

    def get_state(self) -> list[Any]:
        """A resumed run's games are past their start, so it could not find them again."""
        return [list(symmetry) for symmetry in self.found]

    def set_state(self, state: list[Any]) -> None:
        self.found = [Symmetry(*fields) for fields in state]


class _Trial:
    """Plays a game beside its image, and fills in the symmetry's `images` on the way."""

    def __init__(self, model: ForwardModel, symmetry: Symmetry) -> None:
        self._model, self._symmetry, self._boards = model, symmetry, _board_names(model)

    def passes(self, start: Positions) -> bool:
        if not self._is_image(start, start):
            return False
        images, generator = self._symmetry.images, np.random.default_rng(0)
        game = twin = start
        for _ in range(_TRIAL_MOVES):
            moves, answers = self._legal(game), self._legal(twin)
            unknown = moves[images[moves] == UNKNOWN]
            if len(moves) != len(answers) or not np.isin(images[moves], [*answers, UNKNOWN]).all():
                return False
            move = generator.choice(unknown if len(unknown) else moves)
            after = self._play(game, move)
            answers = np.setdiff1d(answers, images) if images[move] == UNKNOWN else images[[move]]
            tried = {answer: self._play(twin, answer) for answer in answers}
            fitting = [answer for answer, result in tried.items() if self._agree(after, result)]
            if not fitting:
                return False
            if len(fitting) == 1:
                images[move] = fitting[0]
            game, twin = (
                (after.positions, tried[fitting[0]].positions) if after.continues[0] else (start, start)
            )
        return True

    def _legal(self, position: Positions) -> np.ndarray:
        [choices] = legal_moves(self._model.interface.action, position.observation).actions.values()
        return choices

    def _play(self, position: Positions, move: int) -> Successors:
        action = dict.fromkeys(self._model.interface.action.heads, np.array([move]))
        return self._model.play(position.states, position.movers, action)

    def _agree(self, after: Successors, twin: Successors) -> bool:
        if after.continues[0] != twin.continues[0] or (after.rewards != twin.rewards).any():
            return False
        return not after.continues[0] or self._is_image(after.positions, twin.positions)

    def _is_image(self, game: Positions, twin: Positions) -> bool:
        return game.movers[0] == twin.movers[0] and all(
            np.array_equal(
                self._symmetry.turned(own) if name in self._boards else own, twin.observation[name]
            )
            for name, own in game.observation.items()
            if name in self._model.interface.observation
        )
