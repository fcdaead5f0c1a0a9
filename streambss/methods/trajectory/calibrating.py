"""Keep the profiles' matches in step with the model."""

from dataclasses import dataclass, replace

import numpy as np

from streambss.methods.trajectory.chart import Chart
from streambss.methods.trajectory.model import Model
from streambss.methods.trajectory.rebuild import Outcome, Snapshot
from streambss.moments.store import Stretches
from streambss.separation.calibration.matching import Match, Mixture, rematched
from streambss.separation.chart import without_outliers
from streambss.separation.pauses import outside_pauses
from streambss.separation.sources import axes_of


@dataclass(frozen=True)
class Calibrator:
    row_rate_hz: float
    noise_rows: int
    is_spectrum: bool

    def rematched(
        self, matches: tuple[Match, ...], features: Stretches, chart: Chart, model: Model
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
    snapshot: Snapshot
    calibrator: Calibrator
    matches: tuple[Match, ...]

    def rebuild(self) -> Outcome:
        """A match is looked for whenever there is more to go on, and renewed with the model."""
        snapshot, outcome = self.snapshot, self.snapshot.rebuild()
        chart, model = outcome.chart or snapshot.chart, outcome.model or snapshot.model
        is_open = any(match.standard is None for match in self.matches)
        if not (chart and model and (outcome.fitted or (snapshot.frozen and is_open))):
            return outcome
        features = snapshot.features.newest(outcome.relevant_rows or len(snapshot.features))
        return replace(outcome, matches=self.calibrator.rematched(self.matches, features, chart, model))


def moving_rows(features: Stretches, chart: Chart, noise_rows: int) -> Stretches:
    rows = without_outliers(features, chart.units)
    return rows.where(outside_pauses(rows.values / chart.units, noise_rows))


def in_coordinates(
    sigma: np.ndarray, features: np.ndarray, model: Model, matches: tuple[Match, ...]
) -> np.ndarray:
    """σ, with each matched source in its profile's coordinates. It is changed in place."""
    for match in matches:
        if match.identity is not None:
            own = axes_of(model.sources)[model.identities.index(match.identity)]
            sigma[:, own[0] : own[-1] + 1] = match(features)
    return sigma
