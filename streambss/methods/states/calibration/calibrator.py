"""Match the profiles to a model's sources, and publish the matched ones in their own coordinates."""

from dataclasses import dataclass

import numpy as np

from streambss.core.numerics.sampling import subsampled
from streambss.core.sources import axes_of
from streambss.methods.states.calibration.matching import Match, Mixture, rematched
from streambss.methods.states.chart.chart import Chart
from streambss.methods.states.features.pauses import moving_rows
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.model import StateModel

MOST_STEPS = 8000


@dataclass(frozen=True)
class Calibrator:
    step_rate_hz: float
    noise_steps: int
    is_spectrum: bool

    def rematched(
        self, matches: tuple[Match, ...], features: Segments, chart: Chart, model: StateModel
    ) -> tuple[Match, ...]:
        moving = subsampled(moving_rows(features, chart.units, self.noise_steps).values, MOST_STEPS)
        return rematched(matches, Mixture(chart, model, moving, self.step_rate_hz, self.is_spectrum))


def in_coordinates(
    sigma: np.ndarray, features: np.ndarray, model: StateModel, matches: tuple[Match, ...]
) -> np.ndarray:
    """σ, changed in place so that each matched source is in its profile's coordinates."""
    for match in matches:
        if match.identity is not None:
            own = axes_of(model.sources)[model.identities.index(match.identity)]
            sigma[:, own[0] : own[-1] + 1] = match(features)
    return sigma
