"""Model selection: whether a new chart should replace the present one, judged on the stored steps."""

from streambss.methods.states.chart.chart import Chart
from streambss.methods.states.chart.slow_features import is_dimension
from streambss.methods.states.chart.surface import Unexplained, lacks_a_direction, unexplained_by
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.grouping import is_coupled
from streambss.methods.states.verdict.decision import INDEPENDENT, shortfall
from streambss.methods.states.verdict.factorisation import Dependence, dependence, misfit

# The most misfit that a new chart may have, as a multiple of the old one's. The first limit applies if the
# store holds every step in the old moments. Otherwise replacing the chart discards data, so the new one must
# be clearly better.
TOLERATED_MISFIT, CLEARLY_BETTER = 1.2, 0.7


class ModelSelector:
    def __init__(self, features: Segments, chart: Chart, noise_steps: int) -> None:
        """Every candidate is measured with `chart`'s units and lag."""
        self._steps, self._lag, self._noise_steps = features, chart.lag, noise_steps
        self._scaled = features.values / chart.units

    def prefers(self, new: Chart, old: Chart, is_store_whole: bool) -> bool:
        """Whether `new` should replace `old`.

        A change of sources disrupts every consumer, so it must win by a margin.
        """
        if new.sources == old.sources and len(new.sources) == 1:
            return self.resolves(new) or not self.resolves(old)
        if sorted(new.sources) == sorted(old.sources):
            allowed = TOLERATED_MISFIT if is_store_whole else CLEARLY_BETTER
            return self._misfit(new) < allowed * self._misfit(old)
        if sum(new.sources) > sum(old.sources):
            return self._lacks_dimension(old, new, margin=2)
        if sum(new.sources) < sum(old.sources):
            return self.resolves(new) and not self._lacks_dimension(new, old, margin=1)
        if len(new.sources) > len(old.sources):
            return self._dependence(new).excess < INDEPENDENT
        return is_coupled(self._dependence(old)) and not is_coupled(self._dependence(new))

    def resolves(self, chart: Chart) -> bool:
        """Whether the chart's σ explains the features well enough to be the whole state."""
        return shortfall(self._unexplained(chart), sum(chart.sources)) is None

    def _lacks_dimension(self, fewer: Chart, more: Chart, margin: float) -> bool:
        """Whether `fewer` lacks a dimension that `more` has."""
        without, hidden = self._unexplained(fewer).hidden, self._unexplained(more).hidden
        if is_dimension(without, hidden, len(self._steps)) and without > margin * hidden:
            return True
        return lacks_a_direction(self._scaled, self._sigma(fewer), self._noise_steps)

    def _sigma(self, chart: Chart) -> Segments:
        return self._steps.with_values(chart.sigma(self._steps.values))

    def _misfit(self, chart: Chart) -> float:
        return misfit(self._scaled, self._sigma(chart), chart.sources, self._lag)

    def _unexplained(self, chart: Chart) -> Unexplained:
        return unexplained_by(self._scaled, self._sigma(chart), self._noise_steps)

    def _dependence(self, chart: Chart) -> Dependence:
        return dependence(self._sigma(chart), chart.sources, self._lag)
