"""From whatever a caller gives to the one array type that the kernels are compiled for."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from streambss.core.errors import StreambssError
from streambss.core.settings import MOST_CHANNELS, PIECE_SAMPLES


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


def in_pieces(blocks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """The same samples, at most `PIECE_SAMPLES` at a time."""
    for samples in blocks:
        for start in range(0, len(samples), PIECE_SAMPLES):
            yield samples[start : start + PIECE_SAMPLES]


def of_width(blocks: Iterable[np.ndarray], channels: int) -> Iterator[np.ndarray]:
    for samples in blocks:
        check_width(samples.shape[1], channels)
        yield samples


def check_width(channels: int, expected: int | None) -> None:
    if expected is None and not 1 <= channels <= MOST_CHANNELS:
        raise StreambssError(
            f"there are {channels} channels, and 1 to {MOST_CHANNELS} are supported; "
            "check that time runs along axis 0"
        )
    if expected is not None and channels != expected:
        raise StreambssError(
            f"the input has {channels} channel(s) but the model has {expected}; "
            "give it the same channels, or start a new model"
        )
