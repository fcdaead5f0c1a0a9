"""`sensors` mode's measurements from σ, and without some sources, by whichever map is in use."""

from collections.abc import Callable

import numpy as np

from streambss.core.contract import Removal
from streambss.core.settings import Settings
from streambss.methods.states.features.sensors import Sensors
from streambss.methods.states.sensors.inverse import InverseMap


class SensorRemixing:
    """With a history, the map reads several instants, and the first `channels` columns are the present."""

    def __init__(
        self,
        settings: Settings,
        channels: int,
        inverse: Callable[[], InverseMap],
        lost_offset: Callable[[], np.ndarray],
    ) -> None:
        """`lost_offset` gives the constant that the band's high-pass has taken off each channel."""
        self._settings, self._channels = settings, channels
        self._inverse, self._lost_offset = inverse, lost_offset

    def mixing(self) -> np.ndarray:
        return self._inverse().mixing[: self._channels]

    def measurements(self, sigma: np.ndarray) -> np.ndarray:
        return self._inverse().measurements(sigma)[:, : self._channels]

    def removal(self) -> Removal:
        """A matrix commutes with the band and the notch, so it cleans the samples as they came.

        A bent map does not, and one with a history would amplify what the filters took out. Those clean the
        filtered samples.
        """
        front_end, channels = Sensors(self._settings, self._channels), self._channels

        def changes(samples: np.ndarray, removed: np.ndarray) -> np.ndarray:
            rows, live = front_end.push(samples)
            if not removed.any():
                return np.zeros(samples.shape)
            inverse = self._inverse()
            unfiltered = np.where(live[:, None], samples - self._lost_offset(), np.nan)
            commutes = inverse.is_linear and not self._settings.history_s
            return inverse.without(unfiltered if commutes else rows, removed)[:, :channels] - unfiltered

        return changes
