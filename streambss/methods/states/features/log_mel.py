"""The paper's front end (Section III), built for the stream's own sample rate.

Pre-emphasis, 25 ms windows every 5 ms, log energies in 12 mel bands up to 8 kHz, pairs averaged.
A change of level adds one constant to every band, which the chart removes.
"""

import numpy as np
import scipy.fft

from streambss.core.errors import StreambssError
from streambss.core.kernels import kernel
from streambss.core.rows import Rows

BANDS = 12
TOP_HZ = 8000.0
WINDOW_S = 0.025
WINDOWS_PER_S = 200
RATES_HZ = (2_000, 768_000)  # the lowest and highest sample rates accepted
EMPHASIS_AT_16_KHZ = 0.97  # the pre-emphasis coefficient; it is rescaled to keep its corner frequency
FLOOR = 1e-10  # share of a window's energy added to each band, so that an empty band's logarithm is finite
SILENT_LOG_ENERGY = -200.0  # below that of any float32 sound


class LogMel:
    """Several channels are averaged into one."""

    width = BANDS
    row_rate_hz = WINDOWS_PER_S / 2
    noise_rows = 3
    is_spectrum = True

    def __init__(self, rate_hz: float, channels: int) -> None:
        if not RATES_HZ[0] <= rate_hz <= RATES_HZ[1]:
            raise StreambssError(
                f"spectral mode takes audio at {RATES_HZ[0]} to {RATES_HZ[1]} Hz, not {rate_hz:g} Hz; "
                "for measurements, use sensors mode"
            )
        length = round(WINDOW_S * rate_hz)
        self._hop = rate_hz / WINDOWS_PER_S  # fractional at 44.1 kHz, so rows stay 10 ms apart
        self._taper = np.hanning(length + 2)[1:-1]
        self._emphasis = EMPHASIS_AT_16_KHZ ** (16_000 / rate_hz)
        self._fft_length = scipy.fft.next_fast_len(length, real=True)
        self._bank, self._band_bins = mel_bank(rate_hz, self._fft_length)
        self.first_row_s = (self._hop + length - 1) / 2 / rate_hz
        self.pending = np.zeros(1)  # starts one sample before the next window, for the pre-emphasis
        self.rows_made = 0

    def push(self, samples: np.ndarray) -> Rows:
        windows, self.pending = _cut_windows(
            self.pending,
            samples,
            2 * self.rows_made,
            self._hop,
            self._taper,
            self._emphasis,
            self._fft_length,
        )
        self.rows_made += len(windows) // 2
        if not len(windows):
            return Rows(np.empty((0, BANDS)), np.empty(0, np.bool_))
        return Rows(*_paired_log_energies(scipy.fft.rfft(windows), self._bank, self._band_bins))


def mel_bank(rate_hz: float, fft_length: int) -> tuple[np.ndarray, np.ndarray]:
    """The triangular mel filter bank (bands, bins), and the range of FFT bins under each band (bands, 2)."""
    edges_hz = np.geomspace(700, 700 + min(TOP_HZ, rate_hz / 2), BANDS + 2) - 700
    bins_hz = np.fft.rfftfreq(fft_length, 1 / rate_hz)
    bank = np.array([np.interp(bins_hz, edges_hz[k : k + 3], [0, 1, 0]) for k in range(BANDS)])
    return bank, np.searchsorted(bins_hz, np.column_stack([edges_hz[:-2], edges_hz[2:]]))


@kernel()
def _cut_windows(
    pending: np.ndarray,
    samples: np.ndarray,
    first: int,
    hop: float,
    taper: np.ndarray,
    emphasis: float,
    fft_length: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Mix down, pre-emphasise and taper every complete pair of windows from number `first` on.

    Returns those windows, and the samples that later ones still need.
    """
    wave = np.empty(len(pending) + len(samples))
    for i in range(len(pending)):
        wave[i] = pending[i]
    mono, channels = wave[len(pending) :], samples.shape[1]
    for i in range(len(samples)):
        mono[i] = samples[i, 0]
    for channel in range(1, channels):
        for i in range(len(samples)):
            mono[i] += (samples[i, channel] - mono[i]) / (channel + 1)

    origin, count = int(first * hop), 0
    while int((first + count + 1) * hop) - origin + len(taper) < len(wave):
        count += 2
    windows = np.zeros((count, fft_length), np.float32)
    for k in range(count):
        from_start, window = wave[int((first + k) * hop) - origin :], windows[k]
        for i in range(len(taper)):
            window[i] = taper[i] * (from_start[i + 1] - emphasis * from_start[i])
    return windows, wave[int((first + count) * hop) - origin :].copy()


@kernel(fastmath={"reassoc"})
def _paired_log_energies(
    spectra: np.ndarray, bank: np.ndarray, band_bins: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Log mel energies averaged over each pair of windows, and which rows are finite and not silent."""
    rows = np.empty((len(spectra) // 2, BANDS))
    live = np.zeros(len(rows), np.bool_)
    power, energy, total = np.empty(band_bins[-1, 1]), np.empty((2, BANDS)), np.empty(2)
    for row in range(len(rows)):
        for k in range(2):
            spectrum = spectra[2 * row + k]
            for i in range(len(power)):
                power[i] = np.float64(spectrum[i].real) ** 2 + np.float64(spectrum[i].imag) ** 2
            total[k] = 0.0
            for band in range(BANDS):
                first, last = band_bins[band, 0], band_bins[band, 1]
                weights, under, summed = bank[band, first:last], power[first:last], 0.0
                for i in range(len(under)):
                    summed += weights[i] * under[i]
                energy[k, band] = summed
                total[k] += summed
        finite = np.isfinite(total[0] + total[1])
        live[row] = finite and total[0] > 0 and total[1] > 0
        for band in range(BANDS):
            if live[row]:
                product = (energy[0, band] + FLOOR * total[0]) * (energy[1, band] + FLOOR * total[1])
                rows[row, band] = 0.5 * np.log(product)
            else:
                rows[row, band] = SILENT_LOG_ENERGY if finite else np.nan
    return rows, live
