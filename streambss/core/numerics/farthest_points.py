"""Farthest-point sampling: a few points that cover a cloud, however unevenly it is filled."""

import numpy as np

from streambss.core.kernels import kernel


@kernel()
def farthest_points(points: np.ndarray, priorities: np.ndarray, most: int) -> np.ndarray:
    """Up to `most` indices, or as many as there are distinct points.

    Each pick has the greatest product of its priority and its distance from the nearest earlier pick.
    """
    axes = np.ascontiguousarray(points.T)  # so that the inner loops run over points, and vectorise
    nearest, squared = np.full(len(points), np.inf), np.empty(len(points))
    chosen = [int(np.argmax(priorities))]
    while len(chosen) < most:
        squared.fill(0.0)
        for axis in range(len(axes)):
            values, last = axes[axis], axes[axis, chosen[-1]]
            for k in range(len(points)):
                squared[k] += (values[k] - last) ** 2
        best, widest = 0, 0.0
        for k in range(len(points)):
            nearest[k] = min(nearest[k], squared[k])
            if nearest[k] * priorities[k] ** 2 > widest:
                best, widest = k, nearest[k] * priorities[k] ** 2
        if widest == 0:
            break
        chosen.append(best)
    return np.array(chosen)
