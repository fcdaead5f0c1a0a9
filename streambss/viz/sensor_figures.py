"""Figures for a model of sensors, by the kind of map in use."""

from collections.abc import Iterator

import numpy as np

from streambss.core.numerics.linear import standardised
from streambss.core.sources import owners
from streambss.engine.names import Layout, columns_of
from streambss.methods.states.sensors.method import SensorsMethod
from streambss.viz.state_figures import state_pictures
from streambss.viz.style import Picture, colour, panels

SHOWN_STEPS = 1000
MOST_TRACES = 24


def sensor_pictures(method: SensorsMethod, layout: Layout) -> Iterator[Picture]:
    fit, naming, _ = method.sensors.choice
    if not (fit and naming):
        # The chart's figures follow its own order of sources.
        names = list(layout)
        order = np.argsort(naming.order) if naming else range(len(names))
        yield from state_pictures(method, {names[k]: layout[names[k]] for k in order})
        return
    if len(steps := method.sensors.store.features().newest(SHOWN_STEPS)) < 2:
        return
    sigma, columns = standardised(naming(fit.map(steps.values))), columns_of(layout)[:MOST_TRACES]
    time_s = np.arange(len(steps)) * method.sensors.stride / method.row_rate_hz
    figure, (axes,) = panels(1, 1.2 + 0.5 * len(columns), across=1)
    for k, source in enumerate(owners(naming.sources(fit.sources))[:MOST_TRACES]):
        axes.plot(time_s, sigma[:, k] / 6 - k, color=colour(source), linewidth=0.7)
    axes.set_yticks(-np.arange(len(columns)), columns)
    axes.set_xlabel("seconds")
    yield Picture(
        f"The sources, by a {'linear' if method.sensors.is_linear else 'bent'} map",
        f"The newest stored steps of the first {len(columns)} coordinates, coloured by source. "
        "No trace should show the pattern of another source.",
        figure,
    )
