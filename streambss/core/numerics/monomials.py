"""Monomials as tuples of exponents, which index the moments, and recurrences that compute them."""

from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np


@cache
def exponents(dimensions: int, degree: int) -> np.ndarray:
    """Every monomial up to `degree`, (terms, dimensions): 1, then each variable, then by degree."""
    every = [
        tuple(factors.count(axis) for axis in range(dimensions))
        for factors in combinations_with_replacement(range(dimensions + 1), degree)  # the extra axis is 1
    ]
    return np.array(sorted(every, key=lambda e: (sum(e), e[::-1])))


class Recurrences(NamedTuple):
    """Steps (term, term with one factor fewer, axis of that factor) for the kernel to run in order."""

    build: np.ndarray  # monomial[term] = monomial[lower] * v[axis] gives all monomials of v
    shift: np.ndarray  # sums[term] += sums[lower] * d[axis] turns sums of v^a into sums of (v + d)^a


@cache
def recurrences(dimensions: int, degree: int) -> Recurrences:
    terms = [tuple(e) for e in exponents(dimensions, degree)]
    index = {e: k for k, e in enumerate(terms)}

    def step(e: tuple[int, ...], axis: int) -> tuple[int, int, int]:
        return index[e], index[(*e[:axis], e[axis] - 1, *e[axis + 1 :])], axis

    build = [step(e, int(np.argmax(e))) for e in terms[1:]]
    # A Taylor shift by Pascal's triangle, one row per pass, so no binomial coefficients are needed.
    shift = [
        step(e, axis)
        for axis in range(dimensions)
        for row in range(degree)
        for e in reversed(terms)
        if e[axis] > row
    ]
    return Recurrences(np.array(build, np.uint32), np.array(shift, np.uint32))
