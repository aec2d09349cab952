"""The spaces and specs that both back ends share, built from pysc2's own tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from gameagents.errors import InputError
from gameagents.specs import (
    ActionSpec,
    Categorical,
    Entities,
    Entry,
    Feature,
    Function,
    Head,
    Layers,
    Point,
    Vector,
)
from gameagents_sc2.compat import actions, features
from gameagents_sc2.helpers import HELPERS, Helpers

LAYER_TABLES = {"screen": features.SCREEN_FEATURES, "minimap": features.MINIMAP_FEATURES}

_POINT_ARGUMENTS = {"screen": "screen", "screen2": "screen", "minimap": "minimap"}
_LOOPS_PER_REAL_SECOND = 22.4
_INT16_MAX = int(np.iinfo(np.int16).max)

PLAYER_FEATURES = (
    Feature("player_id", 16),
    Feature("minerals", 2000, logarithmic=True),
    Feature("vespene", 2000, logarithmic=True),
    *(Feature(name, 50) for name in ("food_used", "food_cap", "food_army", "food_workers")),
    Feature("idle_worker_count", 20, logarithmic=True),
    Feature("army_count", 50, logarithmic=True),
    Feature("warp_gate_count", 10),
    Feature("larva_count", 20),
)


def unit_features(width: int, height: int) -> tuple[Feature, ...]:
    """The columns of `units`, under their names in pysc2's `feature_units`."""
    return (
        Feature("unit_type", features.SCREEN_FEATURES.unit_type.scale, categorical=True),
        Feature("alliance", 5, categorical=True),
        Feature("x", width),
        Feature("y", height),
        Feature("health", 1600, logarithmic=True),
        Feature("health_ratio", 255),
        Feature("is_selected"),
        Feature("build_progress", 100),
        Feature("mineral_contents", 1800),
        Feature("vespene_contents", 2250),
        Feature("weapon_cooldown", 16),
        Feature("order_length", 5),
        Feature("order_id_0", len(actions.RAW_FUNCTIONS), categorical=True),
        Feature("buff_id_0", features.SCREEN_FEATURES.buffs.scale, categorical=True),
        Feature("assigned_harvesters", 16),
        Feature("ideal_harvesters", 16),
    )


class Interface:
    """What an agent sees and may do, given settings in which every default is pinned."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.screen = _size(settings["screen"])
        self.minimap = _size(settings["minimap"])
        self.step_loops: int = settings["step_loops"]
        self.max_loops: int | None = settings["max_loops"]
        self.render_fps = max(1, round(4 * _LOOPS_PER_REAL_SECOND / self.step_loops))
        self.layers = {name: tuple(settings[f"{name}_layers"]) for name in LAYER_TABLES}
        chosen = settings["functions"]
        self.function_names = [function.name for function in actions.FUNCTIONS] if chosen == "all" else chosen
        # A helper is a no_op here: it takes no argument, and `helpers` supplies its mask and its click.
        self.functions = [
            actions.FUNCTIONS["no_op" if name in HELPERS else name] for name in self.function_names
        ]
        self.unit_features = unit_features(*self.screen)
        self.helpers = Helpers(
            self.function_names, [column.name for column in self.unit_features], self.screen
        )
        self.observation_spec = self._describe_observation(settings["max_units"])
        self.action_spec = self._describe_action()
        self.observation_space: Any = self._make_observation_space()
        self._limits = {name: _limit(head) for name, head in self.action_spec.heads.items()}
        self.action_space = spaces.Dict(
            [
                (name, spaces.MultiDiscrete(limit) if limit.ndim else spaces.Discrete(int(limit)))
                for name, limit in self._limits.items()
            ]
        )

    def check_actions(self, action: Mapping[str, Any]) -> None:
        """Check one action or a batch of them."""
        for name, limit in self._limits.items():
            if name not in action:
                raise InputError(f"the action lacks {name!r}; it needs {', '.join(self._limits)}")
            values = np.asarray(action[name])
            if ((values < 0) | (values >= limit)).any():
                raise InputError(f"the action's {name!r} must be at least 0 and below {limit}, not {values}")

    def resolve(self, observation: Mapping[str, Any], action: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """The pysc2 call for one action: `function_id`, and every pysc2 argument, zero where unused.

        A function that is not available becomes no_op.
        """
        self.check_actions(action)
        choice = int(action["function"])
        function = self.functions[choice] if observation["action_mask"][choice] else actions.FUNCTIONS.no_op
        if self.helpers.is_helper[choice]:
            units = np.array(observation["units"], np.int16)[None]
            (clicked,), (mode,), (pixel,) = self.helpers.clicks(units, np.array([choice]))
            if clicked:
                function, action = actions.FUNCTIONS.select_point, {"select_point_act": mode, "screen": pixel}
        call = {"function_id": np.array(function.id, np.int64)}
        call |= {
            kind.name: np.zeros(2 if kind.name in _POINT_ARGUMENTS else (), np.int64)
            for kind in actions.TYPES
        }
        return call | {kind.name: np.array(action[kind.name], np.int64) for kind in function.args}

    def _describe_observation(self, max_units: int) -> dict[str, Entry]:
        spec: dict[str, Entry] = {}
        for name, names in self.layers.items():
            width, height = getattr(self, name)
            layers = [getattr(LAYER_TABLES[name], layer) for layer in names]
            spec[name] = Layers(tuple(map(_describe_layer, layers)), height, width)
        spec["player"] = Vector(len(PLAYER_FEATURES), PLAYER_FEATURES)
        points = any(argument.name == "screen" for function in self.functions for argument in function.args)
        spec["units"] = Entities(
            max_units,
            self.unit_features,
            position=("x", "y"),
            point_head="screen" if points else None,
            owner="alliance",
            own_value=int(features.PlayerRelative.SELF),
        )
        return spec

    def _describe_action(self) -> ActionSpec:
        functions = tuple(
            Function(name, tuple(argument.name for argument in function.args))
            for name, function in zip(self.function_names, self.functions, strict=True)
        )
        labels = tuple(function.name for function in functions)
        heads: dict[str, Head] = {"function": Categorical(len(functions), mask="action_mask", labels=labels)}
        used = {name for function in functions for name in function.arguments}
        for argument in actions.TYPES:
            if argument.name not in used:
                continue
            if over := _POINT_ARGUMENTS.get(argument.name):
                width, height = getattr(self, over)
                heads[argument.name] = Point(height, width, over=over)
            else:
                labels = tuple(value.name for value in argument.values or ())
                heads[argument.name] = Categorical(argument.sizes[0], labels=labels)
        return ActionSpec(heads, function_head="function", functions=functions)

    def _make_observation_space(self) -> spaces.Dict:
        entries: list[tuple[str, spaces.Space]] = []
        for name, entry in self.observation_spec.items():
            if isinstance(entry, Layers):
                highs = np.array([_highest_pixel(layer) for layer in entry.features])
                dtype: Any = np.uint8 if highs.max() <= 255 else np.int16
                high = np.broadcast_to(highs[:, None, None], entry.shape).astype(dtype)
                entries.append((name, spaces.Box(0, high, entry.shape, dtype)))
            elif isinstance(entry, Entities):
                highs = np.array([_highest_column(column) for column in entry.features], np.int16)
                entries.append(
                    (name, spaces.Box(0, np.tile(highs, (entry.capacity, 1)), entry.shape, np.int16))
                )
            else:
                entries.append((name, spaces.Box(0, 2**31 - 2, entry.shape, np.int32)))
        return spaces.Dict([*entries, ("action_mask", spaces.MultiBinary(len(self.functions)))])


def _size(resolution: Any) -> tuple[int, int]:
    return (resolution, resolution) if isinstance(resolution, int) else (resolution[0], resolution[1])


def _limit(head: Head) -> np.ndarray:
    return np.array((head.width, head.height) if isinstance(head, Point) else head.size)


def _describe_layer(layer: Any) -> Feature:
    if layer.type is features.FeatureType.CATEGORICAL:
        return Feature(layer.name, layer.scale, categorical=True)
    # pysc2 clips just those amounts that have no upper bound.
    return Feature(layer.name, layer.scale, logarithmic=layer.clip)


def _highest_pixel(layer: Feature) -> int:
    return int(layer.scale) - 1 if layer.categorical else 255 if layer.scale <= 256 else _INT16_MAX


def _highest_column(column: Feature) -> int:
    return int(column.scale) - 1 if column.categorical or column.name in ("x", "y") else _INT16_MAX
