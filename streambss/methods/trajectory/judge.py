"""Which of two models is better. Both are judged on the same newest rows."""

from streambss.methods.trajectory.chart import Chart
from streambss.methods.trajectory.model import Model
from streambss.moments.store import Stretches
from streambss.separation.factorisation import Dependence, dependence, misfit
from streambss.separation.grouping import is_tied
from streambss.separation.slowness import is_dimension
from streambss.separation.surface import Missed, lacks_a_direction, missed
from streambss.separation.verdict import INDEPENDENT, shortfall

JUDGED_ROWS = 16_000


class Judge:
    def __init__(self, features: Stretches, chart: Chart, noise_rows: int) -> None:
        self._rows, self._chart, self._noise_rows = features.newest(JUDGED_ROWS), chart, noise_rows
        self._scaled = self._rows.values / chart.units
        self._misfits: dict[Model, float] = {}  # a cached method would be a cycle, and keep the rows alive

    def misfit(self, model: Model) -> float:
        if model not in self._misfits:
            self._misfits[model] = misfit(self._scaled, self._sigma(model), model.sources, self._chart.lag)
        return self._misfits[model]

    def best(self, models: list[Model]) -> Model:
        """Of models with the same sources; the first wins a tie."""
        return min(models, key=self.misfit) if len(models) > 1 else models[0]

    def prefers_sources_of(self, new: Model, old: Model) -> bool:
        """For models with different sources. A change troubles every consumer, so it takes a margin."""
        if sum(new.sources) > sum(old.sources):
            return self._falls_short(old, new, margin=2)
        if sum(new.sources) < sum(old.sources):
            return self.resolves(new) and not self._falls_short(new, old, margin=1)
        if len(new.sources) > len(old.sources):
            return self._dependence(new).excess < INDEPENDENT
        return is_tied(self._dependence(old)) and not is_tied(self._dependence(new))

    def resolves(self, model: Model) -> bool:
        """Whether its σ is the whole state."""
        return shortfall(self._missed(model), sum(model.sources)) is None

    def _falls_short(self, fewer: Model, more: Model, margin: float) -> bool:
        """Whether `fewer` lacks a dimension that `more` has."""
        without, hidden = self._missed(fewer).hidden, self._missed(more).hidden
        if is_dimension(without, hidden, len(self._rows)) and without > margin * hidden:
            return True
        return lacks_a_direction(self._scaled, self._sigma(fewer), self._noise_rows)

    def _sigma(self, model: Model) -> Stretches:
        return self._rows.holding(model.sigma(self._rows.values))

    def _missed(self, model: Model) -> Missed:
        return missed(self._scaled, self._sigma(model), self._noise_rows)

    def _dependence(self, model: Model) -> Dependence:
        return dependence(self._sigma(model), model.sources, self._chart.lag)
