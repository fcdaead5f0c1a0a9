"""Frames: the directions in which the sources move, for the whole chart and in each cell."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from streambss.core.numerics.linear import joint_rotation, whitened, whitener
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.moments.cubature import Cells
from streambss.methods.states.moments.motion import motion_of, paths_of

ORDER_WEIGHTS = (2.0, 0.8, 0.35)  # for cumulants of order 2, 3 and 4: the inverse of their sampling errors


def in_common_frame(points: Segments, lag: int) -> np.ndarray:
    """Rotate the chart so that each axis lies within one source, by joint diagonalisation as in JADE.

    Slow feature analysis cannot find the rotation between equally slow sources. Every cumulant of state,
    velocity and acceleration that spans two sources vanishes (eq. 20), so all are diagonalised together.
    """
    white, size = whitened(points.values), points.values.shape[1]
    motion = motion_of(paths_of(points.with_values(white), lag)).T  # (stencils, 3, N)
    motion /= np.sqrt((motion**2).mean(axis=(0, 2), keepdims=True)) + 1e-300
    samples = motion.reshape(len(motion), -1)
    lengths = (samples**2).sum(axis=1)
    samples = samples[lengths <= 4 * np.quantile(lengths, 0.9)]
    cumulants = _cumulants(samples - samples.mean(axis=0), np.full(len(samples), 1 / len(samples)))
    slices = np.concatenate([weight * found for weight, found in zip(ORDER_WEIGHTS, cumulants, strict=True)])
    slices = slices.reshape(-1, 3, size, 3, size).swapaxes(2, 3).reshape(-1, size, size)
    return white @ joint_rotation(slices + slices.mT, sweeps=6).T


def _cumulants(centred: np.ndarray, weights: np.ndarray) -> list[np.ndarray]:
    """Orders 2, 3 and 4 of `centred` (..., samples, N), each as a stack of matrices (..., K, N, N)."""
    *stack, count, size = centred.shape
    pairs = (centred[..., :, None] * centred[..., None, :]).reshape(*stack, count, -1)
    weighted = pairs * weights[..., None]
    second = weighted.sum(axis=-2).reshape(*stack, size, size)
    pairings = ("...kl,...mn", "...km,...ln", "...kn,...lm")
    gaussian = np.sum([np.einsum(f"{p}->...klmn", second, second) for p in pairings], axis=0)
    fourth = (pairs.mT @ weighted).reshape(gaussian.shape) - gaussian
    return [found.reshape(*stack, -1, size, size) for found in (second, centred.mT @ weighted, fourth)]


def paper_frames(cells: Cells) -> np.ndarray:
    """M (cells, N, N) with I_kl = δ_kl (eq. 7) and Σ_m I_klmm diagonal (eq. 8)."""
    white = whitener(cells.covariances())
    velocities = cells.deviations @ white.mT
    weights = cells.weights * (velocities**2).sum(axis=2)
    return np.linalg.eigh((velocities.mT * weights[:, None, :]) @ velocities)[1].mT @ white


def local_frames(cells: Cells) -> np.ndarray:
    """The paper's frames, stabilised, with row k of each pointing along chart axis k.

    Eq. 8 leaves M undefined wherever two sources' kurtoses are equal, which happens along whole lines. So
    M is rotated to diagonalise all third and fourth cumulants jointly, as in JADE. For separable data that
    is the same M wherever eq. 8 defines one, and it obeys eq. 9 for any data.
    """
    frames = paper_frames(cells)
    _, third, fourth = _cumulants(cells.deviations @ frames.mT, cells.weights)
    # A fourth cumulant's estimate has four times the variance of a third's.
    frames = joint_rotation(np.concatenate([third, fourth / 2], axis=1)) @ frames

    # Eq. 10 leaves each cell's row order and signs free. The chart is close to σ, so match them to its axes.
    along_axes = frames * np.sqrt(np.diagonal(cells.covariances(), axis1=1, axis2=2))[:, None, :]
    return np.array([closest_relabelling(a) for a in along_axes]) @ frames


def closest_relabelling(similarity: np.ndarray) -> np.ndarray:
    """The signed permutation matrix P that gives P @ similarity the largest diagonal."""
    targets, picks = linear_sum_assignment(-np.abs(similarity.T))
    relabelling = np.zeros_like(similarity)
    relabelling[targets, picks] = np.copysign(1, similarity[picks, targets])
    return relabelling
