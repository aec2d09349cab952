"""The checkpoint: one safetensors file, with all that is not an array as JSON in its header."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import torch

from gameagents.envs.interface import Arrays
from gameagents.errors import InputError, RunError
from gameagents.files import check_format, write_atomically

FORMAT = 1
SUFFIX = ".safetensors"
_WEIGHTS = "weights/"
_STATE = "state/"


@dataclass(frozen=True)
class Checkpoint:
    config: dict[str, dict[str, Any]]
    interface: dict[str, Any]
    weights: Arrays
    about: dict[str, Any]
    """Steps, back end and the like, for people."""
    state: dict[str, Any] | None = None
    """What resuming needs beside the weights."""


def sha256_of(arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name in sorted(arrays):
        array = np.asarray(arrays[name], order="C")
        digest.update(f"{name} {array.dtype.name} {array.shape}\n".encode())
        digest.update(array.reshape(-1).view(np.uint8).data)
    return digest.hexdigest()


def write_checkpoint(path: Path, checkpoint: Checkpoint) -> None:
    arrays = {_WEIGHTS + name: np.asarray(array, order="C") for name, array in checkpoint.weights.items()}
    state_arrays: Arrays = {}
    state = _pack(checkpoint.state, state_arrays)
    header = {name: getattr(checkpoint, name) for name in ("config", "interface", "about")}
    header |= {"weights_sha256": sha256_of(arrays), "state": state, "state_sha256": sha256_of(state_arrays)}
    text = json.dumps(header)
    metadata = {"gameagents_format": str(FORMAT), "header": text, "header_sha256": _sha256(text)}
    write_atomically(path, safetensors.numpy.save(arrays | state_arrays, metadata))


def read_checkpoint(path: Path, with_state: bool = False) -> Checkpoint:
    with malformed_as_input_error(path), safetensors.safe_open(path, "numpy") as file:
        metadata = file.metadata() or {}
        if "gameagents_format" not in metadata:
            raise InputError(f"{path} holds tensors, but is not a gameagents checkpoint")
        check_format(path, int(metadata["gameagents_format"]), FORMAT)

        def verified(prefix: str, expected: str) -> Arrays:
            arrays = {name: file.get_tensor(name) for name in file.keys() if name.startswith(prefix)}  # noqa: SIM118
            if sha256_of(arrays) != expected:
                raise ValueError("its contents do not match their checksum")
            return arrays

        if _sha256(metadata["header"]) != metadata["header_sha256"]:
            raise ValueError("its header does not match its checksum")
        header = json.loads(metadata["header"])
        stored = verified(_WEIGHTS, header["weights_sha256"])
        weights = {name.removeprefix(_WEIGHTS): array for name, array in stored.items()}
        state = _unpack(header["state"], verified(_STATE, header["state_sha256"])) if with_state else None
        return Checkpoint(dict(header["config"]), header["interface"], weights, header["about"], state)


@contextmanager
def malformed_as_input_error(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except safetensors.SafetensorError as error:
        raise InputError(
            f"{path} is cut off, or is not a checkpoint ({error}). Checkpoints are safetensors files; "
            "pickles, such as torch.save writes, are never opened."
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError, AssertionError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {type(error).__name__}: {error}") from None


def _sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _pack(value: Any, arrays: Arrays) -> Any:
    """Move the arrays of a state into `arrays`. What JSON cannot tell apart becomes {kind: content}."""
    if isinstance(value, torch.Tensor | np.ndarray):
        name = f"{_STATE}{len(arrays)}"
        array = np.asarray(value.detach().cpu() if isinstance(value, torch.Tensor) else value, order="C")
        if array.dtype.kind not in "biuf":
            raise RunError(f"a saved state cannot hold an array of {array.dtype}. Use numbers.")
        arrays[name] = array
        return {"tensor" if isinstance(value, torch.Tensor) else "array": name}
    if isinstance(value, Mapping):
        return {"dict": [[_pack(key, arrays), _pack(item, arrays)] for key, item in value.items()]}
    if isinstance(value, tuple | list):
        items = [_pack(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    raise RunError(f"a saved state cannot hold a {type(value).__name__}. Use arrays and JSON values.")


def _unpack(value: Any, arrays: Arrays) -> Any:
    match value:
        case {"tensor": name}:
            return torch.tensor(arrays[name])
        case {"array": name}:
            return arrays[name].copy()
        case {"dict": items}:
            return {_unpack(key, arrays): _unpack(item, arrays) for key, item in items}
        case {"tuple": items}:
            return tuple(_unpack(item, arrays) for item in items)
        case list():
            return [_unpack(item, arrays) for item in value]
    return value


def copy_state(state: Any) -> Any:
    """The state as it would come back from a checkpoint."""
    arrays: Arrays = {}
    return _unpack(json.loads(json.dumps(_pack(state, arrays))), arrays)
