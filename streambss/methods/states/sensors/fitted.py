"""What `sensors` mode has learnt besides the chart, and which work each rebuild is given."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays, optional
from streambss.core.results import InvariantMap
from streambss.core.rows import Rows
from streambss.core.settings import Settings
from streambss.core.sources import Sources
from streambss.core.verdict import ReasonCode, Verdict, undecided
from streambss.methods.states.fit.naming import Naming
from streambss.methods.states.fitted import RESTRIDE, STORE_STEPS
from streambss.methods.states.likelihood.fit import FEWEST_TESTED, LikelihoodFit
from streambss.methods.states.likelihood.linear import LinearMap
from streambss.methods.states.likelihood.verdict import LikelihoodAssessment
from streambss.methods.states.moments.store import RowStore
from streambss.methods.states.rebuild import TESTED_SHARE
from streambss.methods.states.sensors.rebuild import Decision, MapInUse, SensorSnapshot
from streambss.methods.states.sensors.selection import ChartState
from streambss.methods.states.verdict.decision import DEPENDENT

SEARCH_GROWTH = 1.4  # new maps are sought each time that the mixture's steps have grown by this factor
TEST_STEPS = STORE_STEPS // 2  # between full tests, once the searches have become rare
REFIT_STEPS = 1200  # between refits of a bent map


@dataclass
class FittedSensors:
    """The linear or bent map, with a store and a stride of its own.

    The stride starts at 1, because a linear map can use every row however slow the motion is. It doubles
    towards the chart's stride only when the store is full and no map has passed the test.
    """

    store: RowStore
    stride: int = 1
    choice: MapInUse = field(default_factory=MapInUse)
    models_adopted: int = 0  # not counting the chart's
    next_learnt: int = 0  # the first step that the map has not learnt from
    last_test: int = 0  # the first step after the last full test
    last_search: int = 0  # the first step after the last search for new maps
    first_tested: int = 0  # earlier steps are of another stream

    def add(self, first: int, rows: Rows) -> np.ndarray:
        """Store the steps among these rows. Returns σ as named, with no columns while the chart is in use."""
        (fit, naming, _), steps = self.choice, slice(-first % self.stride, None, self.stride)
        sigma = stored = np.empty((len(rows.live), 0))
        if fit and naming:
            # Only the named σ is continuous from one bent map to the next, so that is what the test reads.
            stored = np.empty_like(sigma := naming(fit.map(rows.values)))
            stored[:, naming.columns] = sigma
        self.store.append(rows.values[steps], stored[steps], rows.live[steps])
        return sigma

    @property
    def is_separable(self) -> bool:
        return bool(self.choice.fit and self.choice.fit.is_separable)

    def is_too_coarse(self, wanted_stride: int | None) -> bool:
        """Whether the motion has become too quick for the steps. An exact linear map holds at any pace."""
        fit = self.choice.fit
        return bool(wanted_stride and RESTRIDE * wanted_stride <= self.stride and not (fit and fit.is_exact))

    def follow_pace(self, wanted_stride: int | None) -> None:
        store, is_full = self.store, self.store.rows_relevant >= 0.8 * STORE_STEPS
        if wanted_stride and self.is_too_coarse(wanted_stride):
            self.stride = wanted_stride
            self.forget_before(store.rows_stored)
            self.set_assessment(undecided(ReasonCode.MIXTURE_CHANGED))
        elif wanted_stride and wanted_stride > self.stride and is_full and not self.is_separable:
            store.subsample(2)
            self.stride, self.last_search, self.next_learnt = 2 * self.stride, 0, store.rows_stored

    def is_search_due(self, read_steps: int, is_chart_plausible: bool) -> bool:
        """Whether to fit new candidates. This becomes rarer as the steps grow.

        It stops once the store is full, if the map in use has passed its test or is a plausible chart.
        """
        relevant, fit = self.store.rows_relevant, self.choice.fit
        if (self.is_separable if fit else is_chart_plausible) and relevant > read_steps:
            return False
        earlier = relevant - (self.store.rows_stored - self.last_search)
        return (
            relevant >= max(SEARCH_GROWTH * earlier, 2 * FEWEST_TESTED)
            or relevant - earlier >= 4 * read_steps
        )

    def snapshot(
        self,
        chart: ChartState,
        settings: Settings,
        retention: float,
        read_steps: int,
        searches: bool,
        frozen: bool,
    ) -> SensorSnapshot:
        store, fit = self.store, self.choice.fit
        held, stored = min(store.rows_relevant, read_steps), store.rows_stored
        new_steps, is_bent = min(stored - self.next_learnt, held), bool(fit and not self.is_linear)
        # The oldest steps were mapped by earlier, poorer maps.
        unseen = store.published(min(int(TESTED_SHARE * held), stored - self.first_tested) if fit else 0)
        is_untested = bool(fit and (fit.assessment.verdict == Verdict.LEARNING or fit.is_suspect))
        is_test_due = stored - self.last_test >= min(TEST_STEPS, held // (2 if self.is_separable else 6))
        tests = is_untested or (is_test_due and len(unseen) >= min(held // 4, TEST_STEPS))
        # A bent map is refitted only if it has passed, or is close and has two dimensions. A poor one needs a
        # new search, and refits in more dimensions are slow.
        is_near = self.is_separable or bool(fit and fit.misfit < DEPENDENT and sum(fit.sources) == 2)
        learns = not frozen and (not is_bent or (is_near and new_steps >= min(REFIT_STEPS, held // 6)))
        if new_steps < FEWEST_TESTED and fit and (self.is_separable or fit.is_suspect):
            tests = learns = False  # the new steps wait until they can be checked for a change
        reads_all = searches or tests or is_bent or not fit
        return SensorSnapshot(
            steps=store.features(
                stored - (held if reads_all else new_steps) * bool(fit or searches or self.choice.naming)
            ),
            unseen=unseen if reads_all else unseen[max(len(unseen) - new_steps, 0) :],
            new_steps=new_steps,
            choice=self.choice,
            chart=chart,
            requested=settings.sources,
            has_history=bool(settings.history_s),
            retention=retention,
            searches=searches,
            tests=tests,
            learns=learns,
            is_store_whole=store.rows_relevant <= held or not self.is_linear,
        )

    @property
    def is_linear(self) -> bool:
        return bool(self.choice.fit and isinstance(self.choice.fit.map, LinearMap))

    def adopt(self, snapshot: SensorSnapshot, decision: Decision, steps_stored: int, frozen: bool) -> None:
        """Apply a finished rebuild. `steps_stored` is the store's count when that rebuild began."""
        old, fit = self.choice.fit, decision.choice.fit
        self.choice = decision.choice
        self.models_adopted += bool(fit and not (old and fit.map is old.map))
        if decision.is_new or (old and not fit):
            self.store.forget_published(sum(fit.sources) if fit else 0)
        if decision.is_new or snapshot.tests:
            self.last_test = steps_stored
        if snapshot.searches:
            self.last_search = steps_stored
        if decision.is_new or snapshot.learns or frozen:
            self.next_learnt = steps_stored
        if decision.has_changed:  # the map serves until the new mixture has been learnt
            self.set_assessment(undecided(ReasonCode.MIXTURE_CHANGED))
            self.forget_before(steps_stored - snapshot.new_steps)

    def set_assessment(self, assessment: LikelihoodAssessment) -> None:
        if fit := self.choice.fit:
            self.choice = self.choice._replace(fit=replace(fit, assessment=assessment))

    def forget_before(self, step: int) -> None:
        """Forget the steps before `step`, which are of another mixture."""
        self.store.forget_before(step)
        self.last_search = self.last_test = self.next_learnt = step

    def to_arrays(self) -> Arrays:
        fit, naming, maps = self.choice
        return {
            "store": self.store.to_arrays(),
            "stride": self.stride,
            "fit": optional(fit),
            "naming": optional(naming),
            "invariant_maps": [found.to_arrays() for found in maps],
            **{name: getattr(self, name) for name in _COUNTS},
        }

    @classmethod
    def from_arrays(cls, saved: ArrayReader, width: int, chart_sources: Sources) -> Self:
        fit = LikelihoodFit.from_arrays(part, width) if (part := saved.optional("fit")) else None
        sources = fit.sources if fit else chart_sources
        naming = Naming.from_arrays(part, width, sources) if (part := saved.optional("naming")) else None
        maps = tuple(map(InvariantMap.from_arrays, saved.parts("invariant_maps")))
        saved.require((naming is not None or not fit) and len(maps) in (0, len(sources)), "naming.present")
        return cls(
            store=RowStore.from_arrays(saved.part("store"), STORE_STEPS, width, sum(sources) if fit else 0),
            stride=saved.integer("stride", least=1),
            choice=MapInUse(fit, naming, maps),
            **{name: saved.integer(name, least=0) for name in _COUNTS},
        )


_COUNTS = ("models_adopted", "next_learnt", "last_test", "last_search", "first_tested")
