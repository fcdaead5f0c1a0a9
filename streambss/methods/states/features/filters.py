"""The optional filters of `sensors` mode: a band, a notch, and the recent past as further measurements."""

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.kernels import kernel
from streambss.core.settings import Settings

BAND_ORDER = 2  # of the Butterworth filter at each edge
NOTCH_QUALITY = 15  # the notch's frequency over its width
HISTORY_INSTANTS = 5  # spread evenly over the history, which amounts to the state and four derivatives


class Filters:
    """They are causal, and the same for every channel, so they commute with a linear mixing."""

    def __init__(self, settings: Settings, channels: int) -> None:
        self._sections, reach = (
            _sections_for(settings),
            max(round((settings.history_s or 0) * settings.rate_hz), 1),
        )
        instants = HISTORY_INSTANTS if settings.history_s else 1
        self._delays = np.unique(np.linspace(0, reach, instants).round().astype(int))
        self.width = channels * len(self._delays)
        self.is_active = len(self._sections) > 0 or instants > 1
        self._states = np.zeros((len(self._sections), 2, channels))
        self._first = np.full(channels, np.nan)  # the stream's first finite sample
        self._held = np.zeros(channels)  # the newest one, less that
        self._past = np.full((self._delays[-1], channels), np.nan)  # the newest filtered samples
        self._gain = 0.0 if settings.band_hz and settings.band_hz[0] else 1.0  # for a constant

    def __call__(self, samples: np.ndarray, live: np.ndarray) -> np.ndarray:
        """Through a gap, the filters see the last sample before it."""
        filtered = _filtered(samples, live, self._sections, self._states, self._first, self._held, self._gain)
        if not len(self._past):
            return filtered
        both = np.concatenate([self._past, filtered])
        self._past = both[len(filtered) :]
        delayed = np.stack(
            [both[len(self._past) - delay :][: len(filtered)] for delay in self._delays], axis=1
        )
        return np.where(np.isnan(delayed), filtered[:, None], delayed).reshape(len(filtered), self.width)

    def to_arrays(self) -> Arrays:
        return {"states": self._states, "first": self._first, "held": self._held, "past": self._past}

    def restore(self, saved: ArrayReader) -> None:
        self._states, self._first, self._held, self._past = (
            saved.array(name, *np.shape(own))
            for name, own in self.to_arrays().items()
            if isinstance(own, np.ndarray)
        )


def _sections_for(settings: Settings) -> np.ndarray:
    """Second-order sections (sections, 6), as SciPy lays them out."""
    if not (settings.band_hz or settings.notch_hz):
        return np.empty((0, 6))
    from scipy import signal  # it takes half a second to import

    (low, high), rate_hz, sections = settings.band_hz or (0, np.inf), settings.rate_hz, [np.empty((0, 6))]
    if low > 0:
        sections.append(signal.butter(BAND_ORDER, low, "highpass", fs=rate_hz, output="sos"))
    if high < rate_hz / 2:
        sections.append(signal.butter(BAND_ORDER, high, "lowpass", fs=rate_hz, output="sos"))
    if settings.notch_hz:
        sections.append(np.concatenate(signal.iirnotch(settings.notch_hz, NOTCH_QUALITY, fs=rate_hz))[None])
    return np.vstack(sections)


@kernel()
def _filtered(
    samples: np.ndarray,
    live: np.ndarray,
    sections: np.ndarray,
    states: np.ndarray,
    first: np.ndarray,
    held: np.ndarray,
    gain: float,
) -> np.ndarray:
    """Transposed direct form II. The first sample is taken off beforehand, so an offset causes no transient."""
    result = np.empty_like(samples)
    for row in range(len(samples)):
        for k in range(samples.shape[1]):
            if live[row]:
                if np.isnan(first[k]):
                    first[k] = samples[row, k]
                held[k] = samples[row, k] - first[k]
            value = held[k]
            for s in range(len(sections)):
                out = sections[s, 0] * value + states[s, 0, k]
                states[s, 0, k] = sections[s, 1] * value - sections[s, 4] * out + states[s, 1, k]
                states[s, 1, k] = sections[s, 2] * value - sections[s, 5] * out
                value = out
            result[row, k] = value + gain * first[k] if live[row] else np.nan
    return result
