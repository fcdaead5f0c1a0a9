"""A bent map of a few sources: a linear one plus multiquadrics, fitted to the stored steps.

Ridge functions along each channel undo its own curve, such as saturation, and are fitted first. Radial
functions then follow any other bend.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.numerics.linear import projected, regress, standardised
from streambss.core.numerics.polynomials import ranks
from streambss.core.numerics.sampling import subsampled
from streambss.core.verdict import DegenerateError, ReasonCode
from streambss.methods.common.likelihood.bent import Fit, VolumeCells
from streambss.methods.common.likelihood.centres import lattice_bending, quadratic_forms, radial_forms
from streambss.methods.common.likelihood.multiquadrics import MultiquadricBasis, SampleMap
from streambss.methods.states.chart.centres import spread_forms
from streambss.methods.states.chart.time_scales import measure_time_scales
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.likelihood.components import Components
from streambss.methods.states.likelihood.entropy import OFFSETS, MotionLikelihood
from streambss.methods.states.likelihood.linear import fit_linear_map
from streambss.methods.states.likelihood.tangents import local_axes, oriented
from streambss.methods.states.moments.motion_scales import FEWEST_STENCILS

# The limit for a map with one output for each principal component. With more components it fits only two.
MOST_BENT_SOURCES = 4
MOST_COMPONENTS = 8
MOST_STENCILS = 4000
FEWEST_LAGS = 150  # the steps must span this many lags, or the motion has covered too few states
RIDGES, RIDGE_PENALTY = 24, 1e-2  # the ridge functions along each channel, and the penalty on their weights
SURFACE_CENTRES, SURFACE_WIDTH, SURFACE_PENALTY = 90, 2.5, 1e-3
POOR_START = 0.06  # a refit that gains more nats a step than this began far from the optimum
COLD_ROUNDS, WARM_ROUNDS = 8, 3


@dataclass(frozen=True, eq=False)
class BentMap:
    offset: np.ndarray  # (width,)
    projection: np.ndarray  # (n, width): gives the points z that `of_points` maps
    of_points: SampleMap

    @classmethod
    def identity(cls, width: int) -> Self:
        linear = SampleMap(_basis(np.empty((0, width + 1, width + 1))), np.eye(width), np.zeros(width))
        return cls(np.zeros(width), np.eye(width), linear)

    @property
    def channels(self) -> np.ndarray:
        """A mask of the channels that the map reads."""
        return np.logical_or.reduce(self.projection != 0)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return self.of_points(projected(rows, self.offset, self.projection))

    def of_outputs(self, chosen: np.ndarray) -> "BentMap":
        own = self.of_points
        return replace(self, of_points=SampleMap(own.basis, own.weights[chosen], own.constants[chosen]))

    def refitted(self, steps: Segments) -> "BentMap":
        """Refit, starting from this map.

        A poor start may leave the fit stuck in a fold, so in that case a fit from scratch is tried too.
        """
        likelihood = self._likelihood(steps, is_radial=True)
        fit = likelihood.fit(likelihood.nearest(self.of_points), WARM_ROUNDS)
        if fit.gain > POOR_START:
            fit = min(fit, self._afresh(steps, likelihood), key=lambda own: own.cost)
        return self._with(fit, steps)

    def bent_afresh(self, steps: Segments) -> "BentMap":
        return self._with(self._afresh(steps, self._likelihood(steps, is_radial=True)), steps)

    def _afresh(self, steps: Segments, likelihood: MotionLikelihood) -> Fit:
        """Fit from scratch, starting at the linear map that comes closest to this one."""
        points = projected(steps.values, self.offset, self.projection)
        weights = regress(points - points.mean(axis=0), ranks(self.of_points(points).T).T).T.copy()
        start = SampleMap(BentMap.identity(points.shape[1]).of_points.basis, weights, np.zeros(len(weights)))
        if len(weights) == points.shape[1]:
            ridges = self._likelihood(steps, is_radial=False)
            start = ridges.fit(ridges.nearest(start), COLD_ROUNDS).map
        return likelihood.fit(likelihood.nearest(start), COLD_ROUNDS)

    def _with(self, fit: Fit, steps: Segments) -> "BentMap":
        """This map with the weights of `fit`, scaled so that its outputs are standardised on `steps`."""
        sigma = replace(self, of_points=fit.map)(subsampled(steps.values, MOST_STENCILS))
        spreads = sigma.std(axis=0) + 1e-300
        scaled = SampleMap(fit.map.basis, fit.map.weights / spreads[:, None], -sigma.mean(axis=0) / spreads)
        return replace(self, of_points=scaled)

    def _likelihood(self, steps: Segments, is_radial: bool) -> MotionLikelihood:
        """The likelihood of `steps`, on a new basis that covers them."""
        points = steps.with_values(projected(steps.values, self.offset, self.projection))
        lag = min(_lag(steps.with_values(self.of_points(points.values))), steps.longest_lag(2 * OFFSETS[-1]))
        paths = points.values[points.stencils(OFFSETS[-1] + 1, lag, MOST_STENCILS)[OFFSETS]]
        if paths.shape[1] < FEWEST_STENCILS:
            raise DegenerateError(ReasonCode.TOO_MANY_GAPS)
        some, size = subsampled(points.values, MOST_STENCILS), len(self.of_points.weights)
        if size < some.shape[1]:
            joined, planes = oriented(some, local_axes(some)[0][..., :size])
            cells, (forms, bending) = VolumeCells.even(some[joined], planes), _surface_basis(some)
        else:
            channels = regress(points.values, steps.values - self.offset)[:, self.channels]
            cells, (forms, bending) = VolumeCells.even(some), _full_basis(points.values, channels, is_radial)
        return MotionLikelihood(paths, cells, _basis(forms), bending)

    def to_arrays(self) -> Arrays:
        return {**vars(self), "of_points": self.of_points.to_arrays()}

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int, outputs: int) -> Self:
        projection = saved.array("projection", None, width)
        saved.require(outputs <= len(projection), "projection")
        of_points = SampleMap.from_arrays(saved.part("of_points"), len(projection), outputs)
        return cls(saved.array("offset", width), projection, of_points)


def fit_bent_map(steps: Segments, used: np.ndarray, size: int | None, on_surface: bool) -> BentMap | None:
    """Fit a map of the `used` channels to `size` outputs, or to as many as their surface has dimensions.

    Returns None if the steps are too few or the dimensions unsupported. More principal components than
    outputs are supported only with `on_surface`.
    """
    rows = steps.values * used
    components = Components.of(rows)
    count = min(max(components.above_noise, size or 0), len(components.variances), MOST_COMPONENTS)
    if count > 2 and not size:
        spreads = components.variances[:count, None] ** 0.25
        size = local_axes(
            subsampled(rows - components.offset, 2000) @ (spreads * components.to_white[:count]).T
        )[1]
    size = size or count
    if not (2 <= size == count <= MOST_BENT_SOURCES or (on_surface and size == 2 < count)):
        return None
    # Components after the first `size` hold only the surface's curvature and noise, so they are not whitened.
    shrunk = np.minimum(1, components.variances[:count] / components.variances[size - 1]) ** 0.5
    projection = shrunk[:, None] * components.to_white[:count]
    sigma = fit_linear_map(rows, components, size, None)(rows)
    if len(steps) < FEWEST_LAGS * _lag(steps.with_values(sigma)):
        return None
    weights = regress((rows - components.offset) @ projection.T, standardised(sigma)).T.copy()
    linear = SampleMap(BentMap.identity(count).of_points.basis, weights, np.zeros(size))
    return BentMap(components.offset, projection, linear).bent_afresh(steps)


def _lag(sigma: Segments) -> int:
    return measure_time_scales(sigma).turning_lag


def _basis(forms: np.ndarray) -> MultiquadricBasis:
    n = forms.shape[1] - 1
    return MultiquadricBasis(np.zeros(n), np.eye(n), np.ascontiguousarray(forms.transpose(1, 2, 0)))


def _full_basis(points: np.ndarray, channels: np.ndarray, is_radial: bool) -> tuple[np.ndarray, np.ndarray]:
    """The quadratic forms and bending energy for `points` that fill their space.

    `channels` has each channel's direction in that space as a column.
    """
    n, forms = points.shape[1], []
    quantiles = (1 - np.cos(np.linspace(0.05, np.pi - 0.05, RIDGES))) / 2  # closer together in the tails
    for direction in (channels / np.linalg.norm(channels, axis=0)).T[:n]:
        knots = np.quantile(points @ direction, quantiles)
        forms.append(quadratic_forms(np.tile(direction, (RIDGES, 1, 1)), knots[:, None], np.gradient(knots)))
    bending = np.zeros((n, n))
    if is_radial:
        radial, centres = radial_forms(points)
        bending, forms = lattice_bending(_basis(radial), centres), [radial, *forms]
    bending = np.pad(bending, (0, n * RIDGES)) + RIDGE_PENALTY * np.diag(
        np.arange(len(bending) + n * RIDGES) >= len(bending)
    )
    return np.concatenate(forms), bending


def _surface_basis(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_full_basis`, for `points` on a surface. A ridge penalty replaces the bending energy."""
    n, forms = points.shape[1], spread_forms(points, SURFACE_CENTRES, SURFACE_WIDTH)
    return forms, SURFACE_PENALTY * np.diag(np.arange(n + len(forms)) >= n)
