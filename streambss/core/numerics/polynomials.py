"""Legendre polynomials of variables brought into [−1, 1]."""

from functools import cache
from math import comb

import numpy as np

from streambss.core.kernels import kernel
from streambss.core.numerics.monomials import exponents

MOST_SMOOTH_DEGREE = 6  # of the polynomials in σ; doubled for a single coordinate
MOST_SMOOTH_TERMS = 210  # degree 4 in six dimensions


def legendre(values: np.ndarray, degree: int) -> np.ndarray:
    """P_0 to P_degree at `values`: (degree + 1, points), in the precision of `values`."""
    table = np.ones((degree + 1, len(values)), values.dtype)
    table[1] = values
    _bonnet_recursion(table)
    return table


@kernel()
def _bonnet_recursion(table: np.ndarray) -> None:
    x = table[1]
    for n in range(2, len(table)):
        new, last, before = table[n], table[n - 1], table[n - 2]
        for i in range(len(x)):
            new[i] = (2 - 1 / n) * x[i] * last[i] - (1 - 1 / n) * before[i]


def products(variables: np.ndarray, degree: int) -> np.ndarray:
    """Legendre products of `variables` (N, points) up to a total degree: (terms, points), constant first."""
    powers = exponents(len(variables), degree)
    result = legendre(variables[0], degree)[powers[:, 0]]
    for variable, power in zip(variables[1:], powers.T[1:], strict=True):
        result *= legendre(variable, degree)[power]
    return result


@cache
def product_slopes(variables: int, degree: int) -> np.ndarray:
    """D (variables, terms, terms of lower degree), with ∂ `products` / ∂ variable j = D_j @ `products`.

    It follows from P'_n = (2n − 1) P_n−1 + (2n − 5) P_n−3 + …
    """
    powers, lower = exponents(variables, degree), exponents(variables, degree - 1)
    drops = powers[:, None] - lower
    is_alone = np.count_nonzero(drops, axis=2, keepdims=True) == 1
    return np.moveaxis(is_alone * (drops > 0) * (drops % 2) * (2 * lower + 1), 2, 0).astype(float)


def degree_within(variables: int, terms: int, highest: int) -> int:
    """The highest total degree, at least 1, whose `products` have no more than `terms` terms."""
    return max(d for d in range(1, highest + 1) if d == 1 or comb(variables + d, d) <= terms)


def ranks(variables: np.ndarray) -> np.ndarray:
    """Each row of `variables` spread evenly over [−1, 1], which undoes any monotonic warp."""
    result = np.empty(variables.shape)
    np.put_along_axis(result, variables.argsort(), np.linspace(-1, 1, variables.shape[-1]), axis=-1)
    return result


def squash(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Soft-clip into (−1, 1), a differentiable substitute for `ranks`: v / √(1 + v²), and its derivative."""
    shrink = 1 / np.sqrt(1 + values * values)
    return values * shrink, shrink * shrink * shrink


def squashed_products(white: np.ndarray, degree: int) -> np.ndarray:
    """`products` (points, terms) of `white` (points, N), which has unit variance, after soft-clipping."""
    return products(1.3 * squash(white.T / 2.2)[0], degree).T


def smooth_functions(sigma: np.ndarray, most: int = MOST_SMOOTH_TERMS) -> np.ndarray:
    """Polynomials of σ (rows, terms), with the constant first."""
    # Average rank and value: ranks resolve densely visited states, and values resolve rare ones.
    above = sigma.T - sigma.T.min(axis=1, keepdims=True)
    position = ranks(sigma.T) / 2 + above / (above.max(axis=1, keepdims=True) + 1e-300) - 0.5
    return products(
        position, degree_within(len(position), most, MOST_SMOOTH_DEGREE * (1 + (len(position) == 1)))
    ).T
