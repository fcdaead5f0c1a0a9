"""The likelihood's data: patches of the blocks' spectra, and a histogram of their samples on a grid."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.fft import dct

from streambss.methods.common.likelihood.grid import cell_keys, compressed

PATCH = 8  # neighbouring DCT coefficients in a patch: 125 Hz
QUIET = 1e-4  # patches below this share of a typical block's power get less weight
NOISE_MARGIN = 10  # patches within this factor of the noise floor also get less weight
CELL = {2: 0.07, 3: 0.22, 4: 0.45}  # the side of a grid cell in `compressed` coordinates, by channel count


@dataclass(frozen=True)
class Patches:
    blocks: np.ndarray  # (blocks, length, n) of whitened input
    weights: np.ndarray  # (blocks, patches), with a sum of 1
    points: np.ndarray  # (cells, n): the mean sample in each cell of a fine grid
    masses: np.ndarray  # (cells,): the weight of the samples in each; a block's samples share its weight

    @classmethod
    def of(cls, blocks: np.ndarray) -> "Patches":
        count, length, n = blocks.shape
        coefficients = spectra(blocks.mT).reshape(count, n, -1, PATCH)
        power = np.einsum("bapk,bapk->bp", coefficients, coefficients) / (n * PATCH)
        # Noise is not mixed as the sources are, so patches of noise would bias the map.
        weights = power / (power + QUIET + NOISE_MARGIN * np.quantile(power, 0.1))
        weights[weights < 0.1 * weights.max()] = 0
        weights /= weights.sum()
        shares = weights.sum(axis=1) / length
        samples, shares = blocks[shares > 0].reshape(-1, n), np.repeat(shares[shares > 0], length)
        cells = np.unique(cell_keys(np.floor(compressed(samples) / CELL[n])), return_inverse=True)[1]
        masses = np.bincount(cells, shares)
        points = np.column_stack([np.bincount(cells, shares * axis) for axis in samples.T]) / masses[:, None]
        return cls(blocks, weights, points, masses)

    def in_one_cell(self) -> "Patches":
        """These patches with one cell, which suffices for a linear map's constant determinant."""
        return replace(self, points=self.points[:1], masses=np.ones(1))


def spectra(blocks: np.ndarray) -> np.ndarray:
    """The DCT along the last axis. The mean's coefficient is zeroed, as it says nothing about velocity."""
    coefficients = dct(blocks, norm="ortho")
    coefficients[..., 0] = 0
    return coefficients
