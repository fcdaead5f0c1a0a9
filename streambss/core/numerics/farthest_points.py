"""Farthest-point sampling: a few points that cover a cloud, however unevenly it is filled."""

import numpy as np

from streambss.core.kernels import kernel


@kernel()
def farthest_points(points: np.ndarray, favour: np.ndarray, most: int) -> np.ndarray:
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
