"""Lets a person play a game that has no keys of its own, by typing the numbers of moves."""

import textwrap
from collections.abc import Callable

import numpy as np

from gameagents.envs.batch import blank_actions
from gameagents.envs.interface import Arrays, Interface
from gameagents.errors import printable
from gameagents.specs import Categorical, Entities, Entry, Image, Layers, Point, Tokens

_MAX_CELLS, _MAX_LISTED = 4000, 100


def can_be_typed(interface: Interface) -> bool:
    """Whether each head is one choice, and the observation fits a terminal."""
    entries = interface.observation.values()
    is_small = not any(isinstance(each, Image) or np.prod(each.shape) > _MAX_CELLS for each in entries)
    return is_small and all(isinstance(head, Categorical | Point) for head in interface.action.heads.values())


def observation_text(interface: Interface, observation: Arrays) -> str:
    whole = interface.observations(observation)[0]
    words = {leaf.name: leaf.pick(whole) for leaf in interface.observation_leaves}
    return "\n".join(
        printable(
            f"{name}: {words[name] if isinstance(entry, Tokens) else _text(entry, observation[name][0])}"
        )
        for name, entry in interface.observation.items()
    )


def _text(entry: Entry, values: np.ndarray) -> str:
    if isinstance(entry, Entities):
        rows = {index: row for index, row in enumerate(values) if row[0]}
        return _table([feature.name for feature in entry.features], rows)
    if not isinstance(entry, Layers):
        return " ".join(f"{value:g}" for value in values.astype(float))
    if len(values) > 1 and np.isin(values, (0, 1)).all() and (values.sum(0) == 1).all():
        values = values.argmax(0)[None]  # one layer for each kind of cell
    return "".join(_table(list(map(str, range(entry.width))), dict(enumerate(layer))) for layer in values)


def _table(columns: list[str], rows: dict[int, np.ndarray]) -> str:
    cells = [["", *columns]]
    cells += [[f"{index} |", *(f"{value:g}" for value in row.astype(float))] for index, row in rows.items()]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "".join("\n" + "  ".join(map(str.rjust, row, widths)) for row in cells) + "\n"


def typed_action(interface: Interface, observation: Arrays, ask: Callable[[str], str]) -> Arrays:
    """Ask for each head in turn, until the answer is legal. Arrays have one row."""
    spec, actions = interface.action, blank_actions(interface.action, 1)
    for name, head in spec.heads.items():
        assert isinstance(head, Categorical | Point)
        if not spec.in_use(name, actions)[0]:
            continue
        mask = np.ones(head.size, bool) if head.mask is None else observation[head.mask][0]
        legal = np.flatnonzero(mask if head.given is None else mask[actions[head.given][0]]).tolist()
        if isinstance(head, Point):
            answers = {f"{choice % head.width},{choice // head.width}": choice for choice in legal}
        else:
            answers = {str(choice): choice for choice in legal}
        labels = spec.labels(name)
        listed = [f"{word}={labels[choice]}" if labels else word for word, choice in answers.items()]
        offer = "  ".join(listed[:_MAX_LISTED]) + " ..." * (len(listed) > _MAX_LISTED)
        form = " as column,row" if isinstance(head, Point) else ""
        question, complaint = textwrap.fill(printable(f"Choose the {name}{form}: {offer}"), 78), ""
        while (answer := ",".join(ask(complaint + question).replace(",", " ").split())) not in answers:
            complaint = "That is not on offer.\n"
        actions[name][0] = answers[answer]
    return actions
