"""`Separator` as a scikit-learn transformer, for arrays of measurements."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from streambss.core.errors import StreambssError
from streambss.core.settings import DEFAULT_ROUTE
from streambss.core.verdict import Verdict
from streambss.engine.mne_raw import as_frame, is_raw
from streambss.engine.names import columns_of
from streambss.engine.samples import as_samples, column_names, with_columns
from streambss.engine.separator import Separator

try:
    from sklearn.base import BaseEstimator, TransformerMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError("SeparatorTransformer needs scikit-learn: pip install 'scikit-learn>=1.6'") from error

FAINTEST_SOURCE = 1e-3  # share of the measurements' variance


class SeparatorTransformer(TransformerMixin, BaseEstimator):
    """Rows are consecutive, evenly spaced samples, so never shuffle them.

    The parameters are `Separator`'s, in `sensors` mode. `rate_hz` matters only to those in seconds or hertz,
    and an MNE `Raw` brings its own.
    `n_components` is scikit-learn's name for a number of one-dimensional `sources`.

    Attributes:
        separator_: The engine, with its evidence and `linear_sources`.
        sources_, verdict_, reason_: Copied from it.
        mixing_, mean_: With a linear map, the measurements are σ @ mixing_.T + mean_, plus their noise.
    """

    def __init__(
        self,
        sources: Sequence[int] | int | None = None,
        *,
        n_components: int | None = None,
        route: str = DEFAULT_ROUTE,
        rate_hz: float = 1.0,
        memory_s: float | None = None,
        band_hz: Sequence[float] | None = None,
        notch_hz: float | None = None,
        history_s: float | None = None,
    ) -> None:
        self.sources, self.n_components, self.route = sources, n_components, route
        self.rate_hz, self.memory_s = rate_hz, memory_s
        self.band_hz, self.notch_hz, self.history_s = band_hz, notch_hz, history_s

    def fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn afresh from all of `X`, and test on held-out stretches of it.

        It warns if the output has fewer columns than `X` and is not shown to hold all of its sources.
        """
        samples = self._samples(X, reset=True, is_for_learning=True)
        self.separator_ = self._new_separator(X)
        self.separator_.process_whole(samples)
        if not self.separator_.models_adopted:
            raise StreambssError(f"no map was learnt from {len(samples)} sample(s): {self.separator_.reason}")
        self._described()
        if sum(self.sources_) < sum(self.separator_.sources):
            warnings.warn(
                f"only the strongest of {sum(self.separator_.sources)} components is given", stacklevel=2
            )
        elif sum(self.sources_) < samples.shape[1] and (
            self.verdict_ == Verdict.UNDECIDED or self._is_cut_short()
        ):
            warnings.warn(f"a source may be missing: {self.reason_}", ConvergenceWarning, stacklevel=2)
        return self

    def partial_fit(self, X: ArrayLike, y: None = None) -> Self:
        """Learn from the rows that follow the last. The sources, and so the output's columns, may change."""
        is_first = not hasattr(self, "separator_")
        samples = self._samples(X, reset=is_first, is_for_learning=True)
        if is_first:
            self.separator_ = self._new_separator(X)
        self.separator_.process(samples)
        while len(self.separator_.flush().time_s):
            pass
        return self._described()

    def transform(self, X: ArrayLike) -> np.ndarray:
        """σ for each row; NaN where the row is not finite."""
        check_is_fitted(self)
        samples = self._samples(X, reset=False)
        chunk = self.separator_.transform(samples)
        sigma = np.full((len(samples), sum(self.sources_)), np.nan)
        sigma[np.rint(chunk.time_s * self.separator_.settings.rate_hz).astype(int)] = chunk.sigma[
            :, : sigma.shape[1]
        ]
        return sigma

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        """The measurements at those values of σ. Set a column to 0 first to leave its source out."""
        check_is_fitted(self)
        if set(column_names(X)) == set(names := self.get_feature_names_out().tolist()):
            X = with_columns(X, names)
        sigma = check_array(X, ensure_all_finite=False)
        if sigma.shape[1] == sum(self.sources_):  # the weaker sources that `n_components=1` leaves out
            sigma = np.pad(sigma, [(0, 0), (0, len(self.separator_.columns) - sigma.shape[1])])
        return self.separator_.inverse_transform(sigma)

    def clean(self, X: Any, remove: Iterable[str] | str = ()) -> Any:
        """`Separator.clean`. Unlike `inverse_transform`, it keeps the noise and whatever else σ omits."""
        check_is_fitted(self)
        return self.separator_.clean(X, remove)

    @property
    def mixing_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.separator_.mixing[:, : sum(self.sources_)]

    @property
    def mean_(self) -> np.ndarray:
        check_is_fitted(self)
        return self.inverse_transform(np.zeros((1, sum(self.sources_))))[0]

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(columns_of(self.separator_.layout)[: sum(self.sources_)], object)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "separator_") and self.separator_.models_adopted > 0

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _is_cut_short(self) -> bool:
        """Whether a linear map leaves motion over. Its verdict tolerates a faint source that it misses."""
        evidence = self.separator_.evidence
        return (
            bool(getattr(evidence, "separation_db", ())) and getattr(evidence, "hidden", 0) > FAINTEST_SOURCE
        )

    def _new_separator(self, X: Any) -> Separator:
        """For one component, the sources are found blind and only the strongest is given."""
        settings = self.get_params() | ({"rate_hz": X.info["sfreq"]} if is_raw(X) else {})
        if (count := settings.pop("n_components")) is not None:
            if self.sources is not None:
                raise StreambssError("n_components and sources say the same thing; give only one of them")
            settings["sources"] = None if count == 1 else count
        return Separator(mode="sensors", **settings)

    def _samples(self, X: ArrayLike, reset: bool, is_for_learning: bool = False) -> np.ndarray:
        if is_raw(X) and reset:
            X = as_frame(X, (), None, is_for_learning)
        elif is_raw(X):
            X = as_frame(X, self.separator_.channel_names, self.separator_.settings.rate_hz, is_for_learning)
        if not reset and column_names(X) and hasattr(self, "feature_names_in_"):
            X = with_columns(X, self.feature_names_in_)
        X = as_samples(X) if np.ma.isMaskedArray(X) else X  # scikit-learn would drop the mask
        return validate_data(self, X, reset=reset, dtype=float, ensure_all_finite=False)

    def _described(self) -> Self:
        self.separator_.channel_names = tuple(getattr(self, "feature_names_in_", ()))
        self.sources_ = (1,) if self.n_components == 1 else self.separator_.sources
        self.verdict_, self.reason_ = self.separator_.verdict, self.separator_.reason
        return self
