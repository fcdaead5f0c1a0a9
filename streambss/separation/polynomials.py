"""Legendre polynomials of variables brought into [−1, 1]."""

import numpy as np
from numpy.polynomial.legendre import legvander

from streambss.moments.monomials import exponents


def legendre(values: np.ndarray, degree: int) -> np.ndarray:
    """(degree + 1, points)"""
    return legvander(values, degree).T


def products(variables: np.ndarray, degree: int) -> np.ndarray:
    """All polynomials of `variables` (N, points) up to a total degree: (terms, points), 1 first."""
    powers = exponents(len(variables), degree)
    result = legendre(variables[0], degree)[powers[:, 0]]
    for variable, power in zip(variables[1:], powers.T[1:], strict=True):
        result *= legendre(variable, degree)[power]
    return result


def ranks(variables: np.ndarray) -> np.ndarray:
    """Each row of `variables` spread evenly over [−1, 1], which undoes any monotonic warp."""
    result = np.empty(variables.shape)
    np.put_along_axis(result, variables.argsort(), np.linspace(-1, 1, variables.shape[-1]), axis=-1)
    return result


def squash(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A smooth stand-in for `ranks` that has a slope: v / √(1 + v²), and its derivative."""
    shrink = 1 / np.sqrt(1 + values * values)
    return values * shrink, shrink * shrink * shrink
