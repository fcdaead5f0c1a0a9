"""Cross-moments of the coordinates' motion: the local moments of eq. 4, as polynomials over the state.

Each coordinate has functions F: products of Legendre polynomials in its state, velocity and acceleration,
all soft-clipped so that rare events cannot dominate. The mean of F_A F_B is then a moment of two coordinates'
motion, weighted by a function of where they are. Motion is a finite difference over three points.
"""

from typing import NamedTuple

import numpy as np

from streambss.core.kernels import kernel
from streambss.core.numerics.monomials import exponents
from streambss.core.numerics.polynomials import product_slopes

# The highest degrees of state, velocity and acceleration. A product is used if Σ degree / highest ≤ 1.
DEGREES = (4, 8, 4)
STATE_DEGREE = 4  # the highest degree of the polynomials f_i of the state: see `CrossMoments`
_EVERY = exponents(3, max(DEGREES))
_USED = (_EVERY / DEGREES).sum(axis=1) < 1.001
POWERS = _EVERY[_USED]  # the degrees of state, velocity and acceleration in each F; the first is constant
FUNCTIONS = len(POWERS)
_SLOPES = product_slopes(3, max(DEGREES))[:, _USED][..., _USED[: len(exponents(3, max(DEGREES) - 1))]]
# The weights that give state, velocity and acceleration from a stencil's three points.
DIFFERENCES = np.array([[1 / 3, 1 / 3, 1 / 3], [-1, 0, 1], [1, -2, 1]])
# The state is soft-clipped as STATE_RANGE × squash(σ / STATE_UNIT): nearly linear, and ±1 at σ = ±2.
STATE_UNIT, STATE_RANGE = 2.5, 1.6


class CrossMoments(NamedTuple):
    """Sums over stencils. f_i(s) is the Legendre polynomial of degree i in the state at stencil point s."""

    products: np.ndarray  # (N × FUNCTIONS, N × FUNCTIONS) Σ F Fᵀ over all coordinates' functions
    lagged: np.ndarray  # (N, FUNCTIONS, FUNCTIONS) Σ F(t) F(t + lag)ᵀ, for each F's autocorrelation
    overlaps: np.ndarray  # (N, FUNCTIONS, 3, STATE_DEGREE + 1) Σ F f_i(s)
    responses: np.ndarray  # the same shape: Σ ∂F/∂σ(s) f_i(s)


def cross_moments(paths: np.ndarray, units: np.ndarray, lag: int) -> tuple[CrossMoments, np.ndarray]:
    """The sums, and the soft-clipped state at the stencils' middle points (N, stencils).

    `paths` (N, 3, stencils) is σ at each stencil's points, in time order. `units` (N, 2) are the sizes of
    velocity and acceleration at which they are soft-clipped.
    """
    size, _, count = paths.shape
    functions, sloped, states = _functions(paths, units, POWERS, _SLOPES.shape[2])
    flat, against = functions.reshape(size * FUNCTIONS, count), states.reshape(size, -1, count).mT
    by_variable = (_SLOPES @ (sloped @ against[:, None])).reshape(size, 3, FUNCTIONS, 3, -1)
    moments = CrossMoments(
        products=(flat @ flat.T).astype(float),
        lagged=(functions[..., lag:] @ functions[..., :-lag].mT) * np.float64(count / max(count - lag, 1)),
        overlaps=(functions @ against).reshape(size, FUNCTIONS, 3, -1).astype(float),
        responses=np.einsum("vs,nvfsi->nfsi", DIFFERENCES, by_variable),
    )
    return moments, states[:, 1, 1]


@kernel(error_model="numpy", fastmath={"contract"})
def _functions(
    paths: np.ndarray, units: np.ndarray, powers: np.ndarray, lower: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """F, the first `lower` F times each soft-clipped variable's slope, and f_i(s). Stencils come last."""
    size, _, count = paths.shape
    functions = np.empty((size, len(powers), count), np.float32)
    sloped = np.empty((size, 3, lower, count), np.float32)
    states = np.empty((size, 3, STATE_DEGREE + 1, count), np.float32)
    tables, slopes = np.empty((3, powers.max() + 1, count), np.float32), np.empty((3, count), np.float32)
    variable = np.empty(count)
    for k in range(size):
        earlier, middle, later = paths[k, 0], paths[k, 1], paths[k, 2]
        for point in range(3):
            _clipped_legendre(paths[k, point], STATE_UNIT, STATE_RANGE, states[k, point], slopes[0])
        for v in range(3):
            a, b, c = DIFFERENCES[v]
            for t in range(count):
                variable[t] = a * earlier[t] + b * middle[t] + c * later[t]
            unit, reach = (units[k, v - 1], 1.0) if v else (STATE_UNIT, STATE_RANGE)
            _clipped_legendre(variable, unit, reach, tables[v], slopes[v])
        for term in range(len(powers)):
            x, y, z = tables[0, powers[term, 0]], tables[1, powers[term, 1]], tables[2, powers[term, 2]]
            function = functions[k, term]
            for t in range(count):
                function[t] = x[t] * y[t] * z[t]
            for v in range(3 if term < lower else 0):
                out, slope = sloped[k, v, term], slopes[v]
                for t in range(count):
                    out[t] = function[t] * slope[t]
    return functions, sloped, states


@kernel(error_model="numpy", fastmath={"contract"})
def _clipped_legendre(
    values: np.ndarray, unit: float, reach: float, table: np.ndarray, slopes: np.ndarray
) -> None:
    """Fill `table` with the polynomials of reach × squash(values / unit), and `slopes` with its slope."""
    for t in range(len(values)):
        shrink = 1 / np.sqrt(unit * unit + values[t] * values[t])
        table[0, t], table[1, t] = 1, reach * values[t] * shrink
        slopes[t] = reach * unit * unit * shrink**3
    for n in range(2, len(table)):  # Bonnet's recursion
        for t in range(len(values)):
            table[n, t] = (2 - 1 / n) * table[1, t] * table[n - 1, t] - (1 - 1 / n) * table[n - 2, t]
