"""Independent seeds for the parts of a run."""

import zlib

import numpy as np


def derive_seed(seed: int, purpose: str) -> int:
    """A seed below 2**30, so that games which take 31 bits have room for `seed + index`."""
    return int(np.random.SeedSequence([seed, zlib.crc32(purpose.encode())]).generate_state(1)[0]) >> 2
