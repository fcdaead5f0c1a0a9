"""A grid over whitened samples that is fine near zero and coarser further out."""

import numpy as np


def compressed(points: np.ndarray) -> np.ndarray:
    """z / (1 + ‖z‖²)^¼: a large radius becomes its square root, since loud samples are sparse."""
    return points / np.sqrt(np.sqrt(1 + np.einsum("...a,...a->...", points, points)))[..., None]


def expanded(compact: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse of `compressed`, and the factor by which it scales each point."""
    squared = (compact**2).sum(axis=1)
    growth = np.sqrt((squared + np.sqrt(squared**2 + 4)) / 2)
    return compact * growth[:, None], growth


def cell_keys(cells: np.ndarray) -> np.ndarray:
    """A unique integer for each cell, from its indices along up to four axes."""
    return cells.clip(-(2**14), 2**14 - 1).astype(np.int64) @ (2**15) ** np.arange(cells.shape[-1])
