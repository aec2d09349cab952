"""The device, threads and random generator that torch works with."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from gameagents.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from malloc.h
_MAX_DEFAULT_THREADS = 8  # our networks are too small to keep more busy


def choose_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"run.device must be 'auto', 'cpu' or 'cuda', not {name!r}")
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError("run.device is 'cuda', but torch finds no CUDA device. Use --device auto or cpu.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def choose_precision(name: str, device: torch.device) -> str:
    """'auto' is bf16 where the hardware multiplies in it. Elsewhere it would be emulated, slowly."""
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"


def keep_freed_memory() -> None:
    """Stop glibc from handing each freed tensor back to the system, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**30)
        mallopt(_M_MMAP_THRESHOLD, 2**25)  # the most that every glibc takes


def default_threads(at_most: int | None = None) -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _MAX_DEFAULT_THREADS
    return min(torch.get_num_threads(), allowed, _MAX_DEFAULT_THREADS, at_most or allowed)


@contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def torch_settings(seed: int, device: torch.device, threads: int) -> Iterator[None]:
    """Seed torch and set its threads, and afterwards leave both as the caller had them."""
    on_cuda = device.type == "cuda"
    with torch.random.fork_rng([torch.cuda.current_device()] if on_cuda else []), torch_threads(threads):
        torch.default_generator.manual_seed(seed)
        if on_cuda:
            torch.cuda.manual_seed(seed)
        yield


def get_generators(device: torch.device) -> dict[str, torch.Tensor]:
    on_cuda = {"cuda": torch.cuda.get_rng_state()} if device.type == "cuda" else {}
    return {"cpu": torch.get_rng_state(), **on_cuda}


def set_generators(device: torch.device, states: dict[str, torch.Tensor]) -> None:
    torch.set_rng_state(states["cpu"])
    if device.type == "cuda" and "cuda" in states:
        torch.cuda.set_rng_state(states["cuda"])


class RandomStream:
    """torch's random numbers for one of several trainers that take turns in a process."""

    def __init__(self, seed: int, device: torch.device, threads: int | None) -> None:
        self._device, self._settings = device, (seed, device, threads or 1)
        with torch_settings(*self._settings):
            self.state = get_generators(device)

    @contextmanager
    def active(self) -> Iterator[None]:
        with torch_settings(*self._settings):
            set_generators(self._device, self.state)
            yield
            self.state = get_generators(self._device)


def constant(values: Any, dtype: torch.dtype | None = None) -> torch.Tensor:
    """As an attribute of a module, it moves to the module's device, and is not saved with the weights."""
    return torch.nn.Buffer(torch.as_tensor(values, dtype=dtype), persistent=False)
