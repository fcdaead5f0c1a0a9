"""From whatever a caller gives to the one array type that the kernels are compiled for."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from streambss.core.errors import StreambssError
from streambss.core.settings import MOST_CHANNELS, PIECE_SAMPLES


def as_samples(block: ArrayLike) -> np.ndarray:
    """A float64 copy in C order, (samples, channels). Masked and missing values become NaN."""
    if isinstance(block, list) and block and np.ma.isMaskedArray(block[0]):
        block = np.ma.array(block)
    given = np.asarray(block)
    if given.dtype == object and hasattr(block, "isna"):  # pandas, with nullable or mixed columns
        with suppress(TypeError, ValueError):
            given = np.asarray(cast(Any, block).astype(float))
    if given.dtype.kind not in "fiu" or given.ndim not in (1, 2):
        raise StreambssError(
            f"a block holds real numbers as (samples,) or (samples, channels), "
            f"not {given.dtype} of shape {given.shape}"
        )
    samples = np.array(given, dtype=float, order="C")
    if given is not block and np.ma.isMaskedArray(block):
        samples[np.ma.getmaskarray(block)] = np.nan
    return samples[:, None] if samples.ndim == 1 else samples


def sample_type(block: ArrayLike) -> np.dtype:
    """For pandas' nullable columns, that of the values which are not missing."""
    if (dtype := np.asarray(block).dtype).kind == "O" and hasattr(block, "dtypes"):
        return np.result_type(*(getattr(own, "numpy_dtype", float) for own in np.ravel(block.dtypes)))
    return dtype


def column_names(block: object) -> tuple[str, ...]:
    """Those of a data frame, if they tell its columns apart."""
    names = tuple(map(str, getattr(block, "columns", ())))
    return names if names and are_distinct_names(names) else ()


def are_distinct_names(names: Sequence[str]) -> bool:
    """Whether columns can be found by these names, in any order. Small numbers are only places."""
    return len(set(names)) == len(names) and not all(
        name.isdecimal() and int(name) <= MOST_CHANNELS for name in names
    )


def require_columns(learnt: Sequence[str], offered: Iterable[str], holder: str, remedy: str) -> None:
    """Refuse an input that lacks one of a model's columns."""
    if absent := set(learnt) - set(offered):
        raise StreambssError(
            f"the model was learnt with a column {min(absent)!r}, which {holder} lacks; "
            f"{remedy} in the model's order: {', '.join(map(repr, learnt))}"
        )


def with_columns(frame: Any, names: Sequence[str]) -> ArrayLike:
    """A data frame's columns of those names, in that order."""
    labels = {str(label): label for label in frame.columns}
    require_columns(names, labels, "this data frame", "rename its columns, or give an array")
    return frame if tuple(labels) == tuple(names) else frame[[labels[name] for name in names]]


def at_full_scale(samples: np.ndarray, given: np.dtype) -> np.ndarray:
    """Sound that was `given` as PCM, scaled to ±1."""
    if given.kind == "f" or given.itemsize == 8:
        return samples
    scaled = samples * 0.5 ** (8 * given.itemsize - 1)
    return scaled - 1 if given.kind == "u" else scaled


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
