"""Reads a condition on observations, such as "player.minerals >= 150 and step < 600".

It has Python's syntax, but is never run as Python, since it comes back from stored files.
"""

import ast
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from gameagents.envs.interface import Arrays
from gameagents.errors import InputError, unknown_name
from gameagents.specs import Entities, ObservationSpec, Vector

MAX_CHARACTERS = 400

Condition = Callable[[Arrays, np.ndarray], np.ndarray]
"""Takes a batch of observations, and the steps so far of their episodes."""

_OPERATORS: dict[type, Callable[..., Any]] = {
    **{ast.Add: np.add, ast.Sub: np.subtract, ast.Mult: np.multiply, ast.Div: np.divide, ast.Mod: np.mod},
    **{ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal},
    **{ast.Eq: np.equal, ast.NotEq: np.not_equal, ast.And: np.logical_and, ast.Or: np.logical_or},
    **{ast.Not: np.logical_not, ast.USub: np.negative},
}


def read_condition(text: str, spec: ObservationSpec) -> Condition:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"a condition may have at most {MAX_CHARACTERS} characters")
    try:
        tree = ast.parse(" ".join(text.split()), mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise InputError(f"cannot read {text!r}: {getattr(error, 'msg', error)}") from None
    term = _Reader(spec).term(tree)

    def condition(observation: Arrays, steps: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.broadcast_to(term(observation, steps) != 0, (len(steps), 1))[:, 0]

    return condition


class _Reader:
    """Each term gives [game, 1]; or, within `count`, [game, entity]."""

    def __init__(self, spec: ObservationSpec, counting: str | None = None) -> None:
        self._spec, self._counting = spec, counting

    def term(self, node: ast.expr) -> Condition:
        match node:
            case ast.Constant(int() | float() as number):
                constant = np.array(float(str(number + 0)))  # by way of text, a huge number becomes infinite
                return lambda *_: constant
            case ast.Name("step"):
                return lambda _, steps: steps[:, None].astype(float)
            case ast.Attribute(ast.Name(entry), str() as feature):
                return self._column(entry, feature)
            case ast.Subscript(ast.Name(entry), ast.Constant(int() as index)):
                return self._column(entry, int(index))
            case ast.Call(ast.Name("count"), [condition], []) if self._counting is None:
                return self._count(condition)
            case ast.UnaryOp(operator, operand) if type(operator) in _OPERATORS:
                inner = self.term(operand)
                return lambda *given: _OPERATORS[type(operator)](inner(*given)).astype(float)
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                return _folded(type(operator), [self.term(left), self.term(right)])
            case ast.BoolOp(operator, operands):
                return _folded(type(operator), list(map(self.term, operands)))
            case ast.Compare(first, operators, others) if all(type(each) in _OPERATORS for each in operators):
                sides = list(map(self.term, [first, *others]))
                links = [_folded(type(each), sides[i : i + 2]) for i, each in enumerate(operators)]
                return _folded(ast.And, links)
        raise InputError(
            f"cannot use {ast.unparse(node)!r}. A condition has numbers, step, entry.feature, entry[index], "
            f"count(...), arithmetic, comparisons, and, or, not. The entries are {', '.join(self._spec)}."
        )

    def _column(self, name: str, key: str | int) -> Condition:
        if name not in self._spec:
            raise InputError(unknown_name("entry", name, self._spec))
        entry = self._spec[name]
        if not (isinstance(entry, Vector) or (isinstance(entry, Entities) and name == self._counting)):
            raise InputError(f"{name!r} is not a vector. One set of entities can stand within count(...).")
        features = [feature.name for feature in entry.features]
        if isinstance(key, str) and key not in features:
            complaint = unknown_name(f"feature of {name}", key, features)
            raise InputError(f"{complaint} An index also does: {name}[0]")
        index = features.index(key) if isinstance(key, str) else key
        if index >= entry.shape[-1]:
            raise InputError(f"{name}[{index}] is past its last index, {entry.shape[-1] - 1}")
        return lambda observation, steps: observation[name][..., index].reshape(len(steps), -1).astype(float)

    def _count(self, condition: ast.expr) -> Condition:
        names = [node.id for node in ast.walk(condition) if isinstance(node, ast.Name)]
        sets = [name for name in names if isinstance(self._spec.get(name), Entities)]
        holds = _Reader(self._spec, sets[0] if sets else "").term(condition)
        if not sets:
            raise InputError(f"count({ast.unparse(condition)}) names no set of entities")

        def count(observation: Arrays, steps: np.ndarray) -> np.ndarray:
            present = observation[sets[0]][..., 0] != 0
            return np.logical_and(holds(observation, steps), present).sum(1, float, keepdims=True)

        return count


def _folded(operator: type, terms: list[Condition]) -> Condition:
    return lambda *given: reduce(_OPERATORS[operator], (term(*given) for term in terms)).astype(float)
