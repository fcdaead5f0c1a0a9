"""Keep the profiles' matches in step with the model."""

from dataclasses import dataclass, replace

import numpy as np

from streambss.core.sources import axes_of
from streambss.methods.states.calibration.matching import Match, Mixture, rematched
from streambss.methods.states.chart.chart import Chart
from streambss.methods.states.features.pauses import outside_pauses
from streambss.methods.states.features.scaling import without_outliers
from streambss.methods.states.fit.model import StateModel
from streambss.methods.states.moments.segments import Segments
from streambss.methods.states.rebuild import StateOutcome, StateSnapshot


@dataclass(frozen=True)
class Calibrator:
    row_rate_hz: float
    noise_rows: int
    is_spectrum: bool

    def rematched(
        self, matches: tuple[Match, ...], features: Segments, chart: Chart, model: StateModel
    ) -> tuple[Match, ...]:
        rows = moving_rows(features, chart, self.noise_rows)
        return rematched(
            matches,
            Mixture(
                rows,
                chart.units,
                self.row_rate_hz,
                self.is_spectrum,
                model.published,
                model.sources,
                model.identities,
            ),
        )


@dataclass(frozen=True)
class CalibratedSnapshot:
    snapshot: StateSnapshot
    calibrator: Calibrator
    matches: tuple[Match, ...]

    def rebuild(self) -> StateOutcome:
        """A match is looked for whenever there is more to go on, and renewed with the model."""
        snapshot, outcome = self.snapshot, self.snapshot.rebuild()
        chart, model = outcome.chart or snapshot.chart, outcome.model or snapshot.model
        is_open = any(match.standard is None for match in self.matches)
        if not (chart and model and (outcome.fitted or (snapshot.frozen and is_open))):
            return outcome
        features = snapshot.features.newest(outcome.relevant_rows or len(snapshot.features))
        return replace(outcome, matches=self.calibrator.rematched(self.matches, features, chart, model))


def moving_rows(features: Segments, chart: Chart, noise_rows: int) -> Segments:
    rows = without_outliers(features, chart.units)
    return rows.where(outside_pauses(rows.values / chart.units, noise_rows))


def in_coordinates(
    sigma: np.ndarray, features: np.ndarray, model: StateModel, matches: tuple[Match, ...]
) -> np.ndarray:
    """σ, with each matched source in its profile's coordinates. It is changed in place."""
    for match in matches:
        if match.identity is not None:
            own = axes_of(model.sources)[model.identities.index(match.identity)]
            sigma[:, own[0] : own[-1] + 1] = match(features)
    return sigma
