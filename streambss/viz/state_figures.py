"""The paper's figures, for a model of states."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.spatial import KDTree

from streambss.core.numerics.linear import regress
from streambss.core.numerics.polynomials import ranks, smooth_functions
from streambss.core.numerics.sampling import subsampled
from streambss.core.results import InvariantMap
from streambss.core.sources import Sources, cross_pairs
from streambss.core.verdict import DegenerateError
from streambss.engine.names import Layout, columns_of
from streambss.methods.states.chart.chart import View
from streambss.methods.states.features.pauses import moving_rows
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.invariants.frames import local_frames
from streambss.methods.states.method import StateMethod
from streambss.methods.states.moments.cubature import Cells
from streambss.viz.style import Picture, colour, panels

POINTS = 4000  # rows drawn in a scatter plot
MOST_PLANES = 3  # pairs of coordinates shown in a figure
GRID_LINES = 9  # for each coordinate


def state_pictures(method: StateMethod, layout: Layout) -> Iterator[Picture]:
    fitted = method.fitted
    if not (fitted.chart and fitted.model):  # a model outlives its chart when the motion's pace changes
        return
    rows = moving_rows(fitted.store.features(), fitted.chart.units, noise_steps=3)
    sigma, columns = rows.with_values(fitted.model.sigma(rows.values)), columns_of(layout)
    surface, states = principal_components(rows.values / fitted.chart.units), subsampled(sigma.values, POINTS)

    figure, places = panels(len(columns), 4, across=2, projection="3d")
    for axes, column, values in zip(places, columns, states.T, strict=True):
        draw_surface(axes, surface, values, f"coloured by {column}")
    yield Picture(
        "The feature surface",
        "The measurements' first three principal components (the paper's Figure 1a). "
        "Each coordinate should vary smoothly over them.",
        figure,
    )
    views = sorted(fitted.chart.views, key=lambda view: len(view.axes))
    yield _cells([view for view in views if len(view.axes) == len(views[0].axes)][:MOST_PLANES])
    if fitted.invariant_maps:
        figure, places = panels(len(layout), 4, across=2, projection="3d")
        for axes, name, found in zip(places, layout, fitted.invariant_maps, strict=False):
            draw_invariants(axes, found, name)
        yield Picture(
            "The invariants",
            "I_A, I_B and so on, with a point for each cell (Figures 1b and 1c); of several dimensions, the "
            "first. A separable source gives a curve, or a manifold. A flat map is no evidence either way.",
            figure,
        )
    if len(columns) > 1:
        yield _grid_lines(surface, states, columns)
        yield _factorisation(sigma, fitted.model.sources, columns, fitted.chart.lag)


def principal_components(features: np.ndarray) -> np.ndarray:
    """The first three, for `POINTS` of the rows; padded with zeros if there are fewer than three."""
    centred = subsampled(features, POINTS) - features.mean(axis=0)
    leading = centred @ np.linalg.svd(centred, full_matrices=False)[2][:3].T
    return np.pad(leading, [(0, 0), (0, 3 - leading.shape[1])])


def draw_surface(axes: Any, surface: np.ndarray, values: np.ndarray, title: str) -> None:
    axes.scatter(*surface.T, c=ranks(values), s=2, linewidths=0, depthshade=False)
    axes.set(title=title, xlabel="PC 1", ylabel="PC 2", zlabel="PC 3")
    _tidy_box(axes)


def draw_invariants(axes: Any, found: InvariantMap, name: str) -> None:
    values = found.values[:, :3]
    usual = values[:, 1] <= 1.5 * np.quantile(values[:, 1], 0.95)  # outliers would set the scale
    axes.scatter(*values[usual].T, c=ranks(found.along[usual, 0]), s=12, linewidths=0, depthshade=False)
    # Odd invariants change sign with σ. Flip their axes to match, or the curve would be seen end on.
    if values[:, 0].mean() < 0:
        axes.invert_xaxis()
        axes.invert_zaxis()
    axes.set(title=f"{name}: {found.shape}", xlabel="I₁₁₁", ylabel="I₁₁₁₁", zlabel="I₁₁₁₁₁")
    _tidy_box(axes)


def _tidy_box(axes: Any) -> None:
    axes.locator_params(nbins=3)
    axes.tick_params(labelsize=8, pad=0)
    axes.set_box_aspect(None, zoom=0.8)


def _cells(views: list[View]) -> Picture:
    figure, places = panels(2 * len(views), across=2)
    for view, coverage, frames in zip(views, places[::2], places[1::2], strict=True):
        size, across = len(view.axes), view.moments.edges.shape[1] + 1
        counts = view.moments.weights.reshape(across, across if size > 1 else 1, -1).sum(axis=2)
        image = coverage.imshow(counts.T, origin="lower", aspect="auto", cmap="Blues", vmin=0)
        figure.colorbar(image, ax=coverage, label="velocities remembered")
        labels = dict(zip(("xlabel", "ylabel"), (f"chart axis {k + 1}" for k in view.axes), strict=False))
        coverage.set(title="cells", xticks=[], yticks=[], **labels)
        frames.set(title="frames", **labels)
        with suppress(DegenerateError):
            _draw_frames(frames, Cells.of(view.moments))
    return Picture(
        "Cell coverage and the local frames",
        "Left: what each cell of the chart has seen; pale cells call for more varied motion. Right: the "
        "directions of M(x) in each cell (eqs. 7 and 8). With separable sources they form a smooth grid.",
        figure,
    )


def _draw_frames(axes: Axes, cells: Cells) -> None:
    def in_plane(values: np.ndarray) -> np.ndarray:
        return np.pad(values, [(0, 0), (0, 1)])[:, :2]

    directions, centres = np.linalg.inv(local_frames(cells)), in_plane(cells.positions)
    directions *= 0.3 * np.ptp(centres) / len(centres) ** 0.5 / np.median(np.linalg.norm(directions, axis=1))
    for k in range(min(2, directions.shape[2])):
        reach = in_plane(directions[..., k])
        axes.add_collection(
            LineCollection(list(np.stack([centres - reach, centres + reach], 1)), color=colour(k))
        )
    axes.autoscale()


def _grid_lines(surface: np.ndarray, states: np.ndarray, columns: Sequence[str]) -> Picture:
    """Each line is drawn only where it was visited, with any further coordinates at their medians."""
    shares = np.stack(
        np.meshgrid(np.linspace(0.02, 0.98, GRID_LINES), np.linspace(0.01, 0.99, 60), indexing="ij")
    )
    lines = np.tile(np.median(states, axis=0), (2, *shares.shape[1:], 1))
    for fixed in range(2):
        for k in range(2):
            lines[fixed, ..., k] = np.quantile(states[:, k], shares[int(k != fixed)])
    points = lines.reshape(-1, states.shape[1])
    seen, wanted = np.split(smooth_functions(np.vstack([states, points])), [len(states)])
    drawn = wanted @ regress(seen, surface)
    drawn[KDTree(states[:, :2]).query(points[:, :2])[0] > 0.25] = np.nan

    figure, places = panels(2, 4.2)
    for axes, second in zip(places, (1, 2), strict=True):
        axes.scatter(surface[:, 0], surface[:, second], s=2, color="0.8", linewidths=0)
        for fixed, own in enumerate(drawn.reshape(2, GRID_LINES, -1, 3)):
            first, *_ = axes.plot(own[..., 0].T, own[..., second].T, color=colour(fixed), linewidth=1)
            first.set_label(f"constant {columns[fixed]}")
        axes.set(xlabel="PC 1", ylabel=f"PC {second + 1}")
    figure.legend(*places[0].get_legend_handles_labels(), loc="outside upper left", ncols=2)
    return Picture(
        "σ's grid lines", "On the feature surface. A linear mixture would make them straight.", figure
    )


def _factorisation(sigma: Segments, sources: Sources, columns: Sequence[str], lag: int) -> Picture:
    before, now, after = sigma.values[sigma.stencils(3, lag, POINTS)]
    motions = {"state": now, "velocity": after - before, "acceleration": after + before - 2 * now}
    pairs = (cross_pairs(sources) or list(combinations(range(len(columns)), 2)))[:MOST_PLANES]
    figure, places = panels(3 * len(pairs), 3.2)
    for k, (i, j) in enumerate(pairs):
        for axes, (title, values) in zip(places[3 * k :], motions.items(), strict=False):
            axes.scatter(*ranks(values.T[[i, j]]), s=2, color="0.2", linewidths=0)
            axes.set(title=title, xlabel=columns[i], ylabel=columns[j], xticks=[], yticks=[], aspect=1)
    return Picture(
        "Does the motion factorise?",
        "Step 7, by rank, on the stored rows. Independent sources fill each square evenly; "
        "any pattern is dependence.",
        figure,
    )
