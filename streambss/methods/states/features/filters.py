"""The optional filters of `sensors` mode: a band, a notch, and the recent past as further measurements."""

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays
from streambss.core.kernels import kernel
from streambss.core.settings import Settings

BAND_ORDER = 2  # of the Butterworth filter at each edge
NOTCH_QUALITY = 15  # the notch's frequency over its width
# After this many samples, a change of this many times the largest so far is taken for a glitch.
SETTLING_SAMPLES, GLITCH = 100, 100
HISTORY_INSTANTS = 5  # spread evenly over the history, which amounts to the state and four derivatives


class Filters:
    """The filters are causal and the same for every channel, so they commute with a linear mixing."""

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
        # Four values for each channel: its first finite sample, its newest good sample minus that first one,
        # its largest change so far, and its number of samples.
        self._inputs = np.zeros((4, channels))
        self._past = np.full((self._delays[-1], channels), np.nan)  # the newest filtered samples
        self._gain = 0.0 if settings.band_hz and settings.band_hz[0] else 1.0  # the filters' gain at 0 Hz

    def __call__(self, samples: np.ndarray, live: np.ndarray) -> np.ndarray:
        """Filter a block. The last good sample replaces a gap or a glitch, which would ring for long."""
        filtered = _filtered(samples, live, self._sections, self._states, self._inputs, self._gain)
        if not len(self._past):
            return filtered
        both = np.concatenate([self._past, filtered])
        self._past = both[len(filtered) :]
        delayed = np.stack(
            [both[len(self._past) - delay :][: len(filtered)] for delay in self._delays], axis=1
        )
        return np.where(np.isnan(delayed), filtered[:, None], delayed).reshape(len(filtered), self.width)

    @property
    def lost_offset(self) -> np.ndarray:
        """The offset that the high-pass removes from each channel, estimated from the first sample."""
        return (1 - self._gain) * self._inputs[0]

    def to_arrays(self) -> Arrays:
        return {"states": self._states, "inputs": self._inputs, "past": self._past}

    def restore(self, saved: ArrayReader) -> None:
        self._states, self._inputs, self._past = (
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
    inputs: np.ndarray,
    gain: float,
) -> np.ndarray:
    """Transposed direct form II. The first sample is taken off, so that an offset causes no transient."""
    result, first, held, largest, count = np.empty_like(samples), inputs[0], inputs[1], inputs[2], inputs[3]
    for row in range(len(samples)):
        for k in range(samples.shape[1]):
            if live[row]:
                first[k], count[k] = first[k] if count[k] else samples[row, k], count[k] + 1
                change = abs(samples[row, k] - first[k] - held[k])
                if count[k] > SETTLING_SAMPLES and change > GLITCH * largest[k] > 0:
                    largest[k] *= 2  # so that a true step is soon let through
                else:
                    held[k], largest[k] = samples[row, k] - first[k], max(largest[k], change)
            value = held[k]
            for s in range(len(sections)):
                out = sections[s, 0] * value + states[s, 0, k]
                states[s, 0, k] = sections[s, 1] * value - sections[s, 4] * out + states[s, 1, k]
                states[s, 1, k] = sections[s, 2] * value - sections[s, 5] * out
                value = out
            result[row, k] = value + gain * first[k] if live[row] else np.nan
    return result
