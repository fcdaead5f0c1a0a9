"""Frames: the directions in which the sources move, for the whole chart and in each cell."""

from itertools import combinations, product

import numpy as np
from scipy.optimize import linear_sum_assignment

from streambss.separation.cubature import Cells
from streambss.separation.linear import joint_rotation, plane_rotation, whitener


def common_frame(cells: Cells) -> np.ndarray:
    """The (N, N) map of the chart that best diagonalises every cell's velocity covariance.

    Equally quick sources leave the slow coordinates rotated; this turns them back.
    """
    white = whitener(np.cov(cells.positions.T, aweights=cells.counts))
    covariances = white @ cells.covariances() @ white.T
    weights = np.sqrt(cells.counts) / np.trace(covariances, axis1=1, axis2=2)
    return joint_rotation(covariances * weights[:, None, None]) @ white


def turned_frames(frame: np.ndarray) -> list[np.ndarray]:
    """`frame`, and the same turned by 30° and 60° in each plane.

    A short stream hardly settles the rotation, and integration cannot recover from a start that is
    45° out. With quarter turns being mere relabellings, one of these is within 15°.
    """
    frames = [frame]
    for (i, j), angle in product(combinations(range(len(frame)), 2), (np.pi / 6, np.pi / 3)):
        frames.append(plane_rotation(len(frame), i, j, np.array(angle)) @ frame)
    return frames


def paper_frames(cells: Cells) -> np.ndarray:
    """M (cells, N, N) with I_kl = δ_kl (eq. 7) and Σ_m I_klmm diagonal (eq. 8)."""
    white = whitener(cells.covariances())
    velocities = cells.deviations @ white.mT
    weights = cells.weights * (velocities**2).sum(axis=2)
    return np.linalg.eigh((velocities.mT * weights[:, None, :]) @ velocities)[1].mT @ white


def local_frames(cells: Cells) -> np.ndarray:
    """The paper's frames, steadied, with row k of each pointing along chart axis k.

    Eq. 8 leaves M undefined wherever two sources' kurtoses are equal, which happens along whole
    lines. So M is turned to diagonalise all third and fourth cumulants together. For separable
    data that is the same M wherever eq. 8 defines one, and it obeys eq. 9 for any data.
    """
    frames = paper_frames(cells)
    velocities = cells.deviations @ frames.mT
    count, nodes, size = velocities.shape
    pairs = (velocities[..., :, None] * velocities[..., None, :]).reshape(count, nodes, -1)
    weighted = pairs * cells.weights[..., None]
    delta = np.eye(size)
    gaussian = np.sum([np.einsum(f"{p}->klmn", delta, delta) for p in ("kl,mn", "km,ln", "kn,lm")], axis=0)
    third = (velocities.mT @ weighted).reshape(count, -1, size, size)
    fourth = (pairs.mT @ weighted).reshape(count, -1, size, size) - gaussian.reshape(-1, size, size)
    # A fourth cumulant's estimate has four times the variance of a third's.
    frames = joint_rotation(np.concatenate([third, fourth / 2], axis=1)) @ frames

    # Eq. 10 leaves each cell's order and signs free. The chart is close to σ, so it settles them.
    along_axes = frames * np.sqrt(np.diagonal(cells.covariances(), axis1=1, axis2=2))[:, None, :]
    return np.array([closest_relabelling(a) for a in along_axes]) @ frames


def closest_relabelling(similarity: np.ndarray) -> np.ndarray:
    """The permutation with reflections, P, that gives P @ similarity the largest diagonal."""
    targets, picks = linear_sum_assignment(-np.abs(similarity.T))
    relabelling = np.zeros_like(similarity)
    relabelling[targets, picks] = np.copysign(1, similarity[picks, targets])
    return relabelling
