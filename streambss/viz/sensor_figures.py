"""What the report takes from a model of sensors."""

from collections.abc import Iterator, Sequence

import numpy as np

from streambss.engine.names import Layout
from streambss.methods.states.sensors.method import SensorsMethod
from streambss.viz.source_figures import Weights
from streambss.viz.state_figures import state_pictures
from streambss.viz.style import Picture


def sensor_pictures(method: SensorsMethod, layout: Layout) -> Iterator[Picture]:
    """The chart's figures, if it is in use. They follow its own order of sources."""
    fit, naming, _ = method.sensors.choice
    if not fit:
        names = list(layout)
        order = np.argsort(naming.order) if naming else range(len(names))
        yield from state_pictures(method, {names[k]: layout[names[k]] for k in order})


def stored_rows(method: SensorsMethod) -> tuple[np.ndarray, np.ndarray]:
    """The instants and σ of the stored steps, as if they had no gaps."""
    sigma = method.inverse().to_sigma(method.mapped_steps().values)
    return np.arange(len(sigma)) * method.stride / method.row_rate_hz, sigma


def channel_weights(method: SensorsMethod, labels: Sequence[str]) -> Weights:
    rows, inverse = method.mapped_steps().values, method.inverse()
    weights = inverse.mixing * inverse.to_sigma(rows).std(axis=0) / (rows.std(axis=0)[:, None] + 1e-300)
    return Weights(weights[: method.channels], labels)
