"""Match the profiles to a model's sources, and publish the matched ones in their own coordinates."""

from dataclasses import dataclass

import numpy as np

from streambss.core.sources import axes_of
from streambss.methods.states.calibration.matching import Match, Mixture, rematched
from streambss.methods.states.chart.chart import Chart
from streambss.methods.states.features.pauses import moving_rows
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.model import StateModel


@dataclass(frozen=True)
class Calibrator:
    row_rate_hz: float
    noise_rows: int
    is_spectrum: bool

    def rematched(
        self, matches: tuple[Match, ...], features: Segments, chart: Chart, model: StateModel
    ) -> tuple[Match, ...]:
        mixture = Mixture(
            features=moving_rows(features, chart.units, self.noise_rows),
            units=chart.units,
            row_rate_hz=self.row_rate_hz,
            is_spectrum=self.is_spectrum,
            sigma=model.published,
            sources=model.sources,
            identities=model.identities,
        )
        return rematched(matches, mixture)


def in_coordinates(
    sigma: np.ndarray, features: np.ndarray, model: StateModel, matches: tuple[Match, ...]
) -> np.ndarray:
    """σ, changed in place so that each matched source is in its profile's coordinates."""
    for match in matches:
        if match.identity is not None:
            own = axes_of(model.sources)[model.identities.index(match.identity)]
            sigma[:, own[0] : own[-1] + 1] = match(features)
    return sigma
