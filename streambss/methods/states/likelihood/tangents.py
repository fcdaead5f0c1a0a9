"""The tangent planes of the surface that the measurements lie on, by local principal components."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.spatial import KDTree

NEIGHBOURS, LINKS = 30, 12  # the neighbours used to fit a point's plane, and to propagate its orientation
THIN = 0.1  # a local component with under this share of the first one's variance is curvature or noise


def local_axes(points: np.ndarray) -> tuple[np.ndarray, int]:
    """Each point's principal axes (points, n, n) as columns, strongest first, and the surface's dimension."""
    around = points[KDTree(points).query(points, NEIGHBOURS)[1]]
    around -= around.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(around.mT @ around)
    shares = np.median(variances / (variances[:, -1:] + 1e-300), axis=0)
    return axes[..., ::-1], int(np.count_nonzero(shares > THIN))


def oriented(points: np.ndarray, planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the points joined to the most central one, and their planes, all facing one way.

    The orientation spreads along a minimum spanning tree of nearly parallel neighbours (Hoppe's method).
    """
    links = KDTree(points).query(points, LINKS)[1]
    costs = 1.001 - np.abs(np.linalg.det(planes[:, None].mT @ planes[links]))
    graph = csr_array((costs.ravel(), links.ravel(), LINKS * np.arange(len(points) + 1)), (len(points),) * 2)
    root = np.linalg.norm(points - np.median(points, axis=0), axis=1).argmin()
    joined, parents = breadth_first_order(minimum_spanning_tree(graph), root, directed=False)
    signs, children = np.ones(len(points)), joined[1:]
    for child, turn in zip(
        children, np.linalg.det(planes[children].mT @ planes[parents[children]]), strict=True
    ):
        signs[child] = np.copysign(1, turn) * signs[parents[child]]
    planes = planes.copy()
    planes[..., 0] *= signs[:, None]
    return joined, planes[joined]
