"""Keep the few points that cover a cloud, however unevenly it is filled."""

import numpy as np

from streambss.kernels import kernel


@kernel()
def farthest_first(points: np.ndarray, favour: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` indices. Each point has the greatest `favour` × distance from those before."""
    nearest = np.full(len(points), np.inf)
    chosen, gaps = [np.argmax(favour)], np.empty(len(points))
    while len(chosen) < most:
        last = points[chosen[-1]]
        for k in range(len(points)):
            squared = 0.0
            for axis in range(len(last)):
                squared += (points[k, axis] - last[axis]) ** 2
            nearest[k] = min(nearest[k], squared)
            gaps[k] = nearest[k] * favour[k] ** 2
        best = np.argmax(gaps)
        if gaps[best] == 0:
            break
        chosen.append(best)
    return np.array(chosen)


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
