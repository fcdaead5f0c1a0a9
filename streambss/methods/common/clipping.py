"""Find the samples at which an input stage has clipped."""

import numpy as np


def clipped_samples(blocks: np.ndarray, tolerance: float = 0.0) -> np.ndarray:
    """(blocks, length, channels) of bool, for samples of that shape, which may be NaN.

    A channel's highest or lowest value is a clipping level if the signal stays at it for three samples, or
    returns to it in under half of the blocks; a periodic signal returns to its peak in most of them.
    Values within `tolerance` of the level, as a share of it, count as being at it.
    """
    channels = np.ascontiguousarray(blocks.transpose(2, 0, 1))
    clipped = np.zeros(channels.shape, bool)
    for values, found in zip(channels, clipped, strict=True):
        low, high = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
        if not low < high:
            continue
        for at_level in (values <= low + tolerance * abs(low), values >= high - tolerance * abs(high)):
            stays = (at_level[:, 2:] & at_level[:, 1:-1] & at_level[:, :-2]).any()
            if stays or (at_level.sum() > 1 and at_level.any(axis=1).mean() < 0.5):
                found |= at_level
    return clipped.transpose(1, 2, 0)
