"""From whatever a caller gives to the one array type that the kernels are compiled for."""

import numpy as np
from numpy.typing import ArrayLike

from streambss.core.errors import StreambssError


def as_samples(block: ArrayLike) -> np.ndarray:
    """A float64 copy in C order, (samples, channels)."""
    given = np.asarray(block)
    if given.dtype.kind not in "fiu" or given.ndim not in (1, 2):
        raise StreambssError(
            f"a block holds real numbers as (samples,) or (samples, channels), "
            f"not {given.dtype} of shape {given.shape}"
        )
    return np.array(given[:, None] if given.ndim == 1 else given, dtype=float, order="C")


def at_full_scale(samples: np.ndarray, given: np.dtype) -> np.ndarray:
    """Sound that was `given` as PCM, scaled to ±1."""
    if given.kind == "f" or given.itemsize == 8:
        return samples
    return samples / 2 ** (8 * given.itemsize - 1) - (given.kind == "u")
