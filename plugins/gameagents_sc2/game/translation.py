"""Between pysc2's observations and calls, and the spaces of an `Interface`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from gameagents_sc2.compat import actions, features
from gameagents_sc2.interface import LAYER_TABLES, Interface
from gameagents_sc2.scenario import CAMERA_WIDTH


class Translator:
    def __init__(self, interface: Interface) -> None:
        self.interface = interface
        self._function_ids = np.array([function.id for function in interface.functions])
        self._columns = [features.FeatureUnit[feature.name] for feature in interface.unit_features]
        self._y_column = self._columns.index(features.FeatureUnit.y)
        self._layer_indices = {
            name: [getattr(LAYER_TABLES[name], layer).index for layer in layers]
            for name, layers in interface.layers.items()
        }

    def interface_format(self) -> Any:
        """What pysc2 must be asked for."""
        return features.AgentInterfaceFormat(
            feature_dimensions=features.Dimensions(self.interface.screen, self.interface.minimap),
            use_feature_units=True,
            send_observation_proto=True,
            allow_cheating_layers="unit_type" in self.interface.layers["minimap"],
        )

    def observation(self, seen: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """Values are clipped to the spaces: a newer game may have ids that pysc2's tables lack."""
        values = {
            name: np.asarray(seen[f"feature_{name}"])[indices]
            for name, indices in self._layer_indices.items()
        }
        values |= {"player": np.asarray(seen["player"]), "units": self._units(seen)}
        spaces = self.interface.observation_space
        observation = {
            name: np.clip(value, 0, spaces[name].high).astype(spaces[name].dtype)
            for name, value in values.items()
        }
        observation["action_mask"] = np.isin(self._function_ids, seen["available_actions"]).astype(np.int8)
        self.interface.helpers.write_masks(observation["units"][None], observation["action_mask"][None])
        return observation

    def _units(self, seen: Mapping[str, Any]) -> np.ndarray:
        rows = np.zeros(self.interface.observation_space["units"].shape, np.int64)
        listed = np.asarray(seen["feature_units"]).reshape(-1, len(features.FeatureUnit))[: len(rows)]
        rows[: len(listed)] = listed[:, self._columns]
        width, height = self.interface.screen
        if width != height:
            # pysc2 scales y by the height, although the game's pixels are square.
            raw = seen["_response_observation"]().observation.raw_data
            for row, unit in zip(rows, (unit for unit in raw.units if unit.is_on_screen), strict=False):
                below_camera = raw.player.camera.y - unit.pos.y
                row[self._y_column] = math.floor(below_camera * (width / CAMERA_WIDTH) + height / 2)
        return rows

    def call(self, observation: Mapping[str, Any], action: Mapping[str, Any]) -> Any:
        numbers = self.interface.resolve(observation, action)
        function = actions.FUNCTIONS[int(numbers["function_id"])]
        return actions.FunctionCall(
            function.id, [np.atleast_1d(numbers[argument.name]).tolist() for argument in function.args]
        )

    def action(self, observation: Mapping[str, Any], call: Any) -> dict[str, Any] | None:
        """The available action that makes a call, or None. A pysc2 function comes before a helper."""
        interface, spaces = self.interface, self.interface.action_space
        arguments = zip(actions.FUNCTIONS[call.function].args, call.arguments, strict=True)
        given = {kind.name: np.array(values, np.int64).squeeze() for kind, values in arguments}
        blank = {name: np.zeros(space.shape or (), np.int64) for name, space in spaces.items()}
        is_helper, is_available = interface.helpers.is_helper, observation["action_mask"] != 0
        for choice in np.flatnonzero((self._function_ids == call.function) & ~is_helper & is_available):
            if all(value in spaces[name] for name, value in given.items()):
                return blank | given | {"function": choice}
        for choice in np.flatnonzero(is_helper & is_available):
            action = blank | {"function": choice}
            if self.call(observation, action) == (call.function, [list(values) for values in call.arguments]):
                return action
        return None
