"""Find the rows in which nothing moves, such as room noise before the sources start.

A pause that the sources share says nothing about their motion, yet it would count as dependence,
and a chart would spend a coordinate on it.
"""

import numpy as np

from streambss.methods.states.features.scaling import without_outliers
from streambss.methods.states.features.segments import Segments

SPAN_STEPS = 64  # steps are classified in spans of this length
# A span is noise if its autocorrelation at `noise_steps` is below NOISE_SHARE, and motion if that is above
# MOTION_SHARE.
NOISE_SHARE, MOTION_SHARE = 0.25, 0.5
FAINT = 0.1  # a pause also has under this share of a typical moving span's motion
FEWEST_MOVING_SPANS = 8


def outside_pauses(features: np.ndarray, noise_steps: int) -> np.ndarray:
    """A mask of the rows outside pauses. All rows are kept unless some show clear, sustained motion."""
    if len(features) < FEWEST_MOVING_SPANS * SPAN_STEPS:
        return np.ones(len(features), np.bool_)
    spans = features[len(features) % SPAN_STEPS :].reshape(-1, SPAN_STEPS, features.shape[1])
    spans = spans - spans.mean(axis=1, keepdims=True)
    variance = np.einsum("srw,srw->s", spans, spans)
    motion = np.einsum("srw,srw->s", spans[:, noise_steps:], spans[:, :-noise_steps])
    moving = motion > MOTION_SHARE * variance
    sustained = np.convolve(moving, [1, 1, 1], "same") == 3  # three spans running, unlike a click or a bang
    if sustained.sum() < FEWEST_MOVING_SPANS:
        return np.ones(len(features), np.bool_)
    still = (motion <= NOISE_SHARE * variance) & (motion < FAINT * np.median(motion[sustained]))
    still = np.convolve(still, [1, 1, 1], "same") > 0  # widened by a span, to cover the pause's edges
    return np.pad(~still.repeat(SPAN_STEPS), (len(features) % SPAN_STEPS, 0), mode="edge")


def moving_rows(features: Segments, units: np.ndarray, noise_steps: int) -> Segments:
    """The rows that are neither outliers nor in a pause."""
    rows = without_outliers(features, units)
    return rows.where(outside_pauses(rows.values / units, noise_steps))
