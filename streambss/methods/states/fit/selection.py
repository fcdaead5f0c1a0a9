"""Model selection: compare candidate models on the same newest rows."""

from streambss.methods.states.chart.chart import Chart
from streambss.methods.states.chart.slow_features import is_dimension
from streambss.methods.states.chart.surface import Unexplained, lacks_a_direction, missed
from streambss.methods.states.features.segments import Segments
from streambss.methods.states.fit.grouping import is_coupled
from streambss.methods.states.fit.model import StateModel
from streambss.methods.states.verdict.decision import INDEPENDENT, shortfall
from streambss.methods.states.verdict.factorisation import Dependence, dependence, misfit

COMPARED_ROWS = 16_000


class ModelSelector:
    def __init__(self, features: Segments, chart: Chart, noise_rows: int) -> None:
        self._rows, self._chart, self._noise_rows = features.newest(COMPARED_ROWS), chart, noise_rows
        self._scaled = self._rows.values / chart.units
        # Not `functools.cache`, whose reference cycle would keep the rows in memory.
        self._misfits: dict[StateModel, float] = {}

    def misfit(self, model: StateModel) -> float:
        if model not in self._misfits:
            self._misfits[model] = misfit(self._scaled, self._sigma(model), model.sources, self._chart.lag)
        return self._misfits[model]

    def best(self, models: list[StateModel]) -> StateModel:
        """The model with the lowest misfit, or the first of equals. All must have the same sources."""
        return min(models, key=self.misfit) if len(models) > 1 else models[0]

    def prefers_sources_of(self, new: StateModel, old: StateModel) -> bool:
        """Whether `new`, which has different sources, should replace `old`.

        A change of sources disrupts every consumer, so `new` must win by a margin.
        """
        if sum(new.sources) > sum(old.sources):
            return self._lacks_dimension(old, new, margin=2)
        if sum(new.sources) < sum(old.sources):
            return self.resolves(new) and not self._lacks_dimension(new, old, margin=1)
        if len(new.sources) > len(old.sources):
            return self._dependence(new).excess < INDEPENDENT
        return is_coupled(self._dependence(old)) and not is_coupled(self._dependence(new))

    def resolves(self, model: StateModel) -> bool:
        """Whether the model's σ explains the features well enough to be the whole state."""
        return shortfall(self._missed(model), sum(model.sources)) is None

    def _lacks_dimension(self, fewer: StateModel, more: StateModel, margin: float) -> bool:
        """Whether `fewer` lacks a dimension that `more` has."""
        without, hidden = self._missed(fewer).hidden, self._missed(more).hidden
        if is_dimension(without, hidden, len(self._rows)) and without > margin * hidden:
            return True
        return lacks_a_direction(self._scaled, self._sigma(fewer), self._noise_rows)

    def _sigma(self, model: StateModel) -> Segments:
        return self._rows.with_values(model.sigma(self._rows.values))

    def _missed(self, model: StateModel) -> Unexplained:
        return missed(self._scaled, self._sigma(model), self._noise_rows)

    def _dependence(self, model: StateModel) -> Dependence:
        return dependence(self._sigma(model), model.sources, self._chart.lag)
