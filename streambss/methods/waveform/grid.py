"""Keep the few points that cover a cloud, however unevenly it is filled."""

import numpy as np


def compressed(points: np.ndarray) -> np.ndarray:
    """Radii past 1 shrink to their square root: sound crowds near zero, and is seldom loud."""
    return points / np.sqrt(np.sqrt(1 + np.einsum("...a,...a->...", points, points)))[..., None]


def expanded(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The points that `compressed` takes to `places`, and the factor by which each has grown."""
    squared = (places**2).sum(axis=1)
    stretch = np.sqrt((squared + np.sqrt(squared**2 + 4)) / 2)
    return places * stretch[:, None], stretch


def cell_keys(cells: np.ndarray) -> np.ndarray:
    """One number for each cell of a grid with up to four axes."""
    return cells.clip(-(2**14), 2**14 - 1).astype(np.int64) @ (2**15) ** np.arange(cells.shape[-1])
