"""Fit the filters to the running moments and to the newest windows, whose weights depend on the filters."""

import math
from copy import copy
from typing import Self

import numpy as np

from streambss.methods.room.counting import BY_CHANCE, solo_powers
from streambss.methods.room.iva import (
    convolutive_filters,
    iterative_projection,
    principal_axes,
    steering_vectors,
)
from streambss.methods.room.moments import RoomMoments, band_covariances, reordered, weighted_covariances
from streambss.methods.room.permutations import activities, agreement, aligned_orders
from streambss.methods.room.prediction import eliminate_past, output_powers, predict
from streambss.methods.room.stft import Stft
from streambss.methods.room.variances import TINY, variances

SPEECH_HZ = 6000  # envelopes come from the bins below this
COLD_ITERATIONS = 8


class RoomFit:
    """A convolutional beamformer by maximum likelihood: WPE and IVA, with one variance for each source.

    `filters` (outputs, bins, x̄) are scaled so that an output has its source's power summed over the
    microphones. `gains` (outputs, bins, microphones) take an output back to each microphone.
    """

    def __init__(
        self, stft: Stft, samples: np.ndarray, earlier: RoomMoments | None, memory_windows: float
    ) -> None:
        self._stft, self._top = stft, stft.bins_up_to(SPEECH_HZ)
        self._spectra, self._usable = stft.spectra(samples)
        self._present = self._spectra[..., stft.past :][..., : len(self._usable)]
        self._input_powers = sum(own.real**2 + own.imag**2 for own in self._present.swapaxes(0, 1))
        self.earlier, self.windows = earlier, int(self._usable.sum())
        self.decay = math.exp(-self.windows / memory_windows)  # of the earlier moments, as these windows join

    def use(self, filters: np.ndarray) -> None:
        self.filters = np.ascontiguousarray(filters, np.complex64)
        self._powers = output_powers(self.filters, self._spectra) * self._usable

    def start_cold(self, outputs: int) -> None:
        """Plain IVA on the present windows, from their principal components."""
        present = np.ascontiguousarray(self._present)

        def covariances(weights: np.ndarray) -> np.ndarray:
            return eliminate_past(weighted_covariances(present, weights * self._usable), 0, 0.0)[0]

        self._axes = principal_axes(covariances(np.ones_like(self._input_powers)[None])[0])
        unmixing = self._axes[..., :outputs]
        for _ in range(COLD_ITERATIONS):
            rows = np.ascontiguousarray(unmixing.transpose(2, 0, 1), np.complex64)
            powers = output_powers(rows, present)
            weights = 1 / variances(powers, powers.mean(axis=2), self._top, broadband=1.0)
            unmixing = iterative_projection(unmixing, covariances(weights), self._axes[..., :outputs])
        self.use(self._without_prediction(self._scaled(unmixing)))

    def iterate(self, broadband: float) -> RoomMoments:
        """Weight the windows by the outputs' `variances`, and fit again. Returns all the moments."""
        moments, microphones = self._own_moments(broadband), self._stft.microphones
        if self.earlier:
            moments = self.earlier.plus(moments, self.decay)
        self._prediction = prediction = predict(self._stft, moments)
        covariances = prediction.residuals[..., :microphones, :microphones]
        # Were the sources free to lie anywhere, a faint part of a talker could pass for the whole.
        self._axes = principal_axes(covariances[-1])
        unmixing = iterative_projection(self._unmixing(), covariances, self._axes[..., : len(self.filters)])
        self.use(convolutive_filters(self._scaled(unmixing), prediction))
        return moments

    def align(self) -> None:
        powers = self._powers[..., self._usable]
        self._reorder(aligned_orders(powers, self.earlier.agreement if self.earlier else None, self._top))

    def solo_shares(self) -> np.ndarray:
        """For n = 1, 2, …: the share of all power with which each bin's n-th output is alone, beyond chance.

        Each bin ranks its outputs by that power, so their order does not matter.
        """
        solo, total = solo_powers(self._powers) / self.windows, self.power
        if earlier := self.earlier:
            solo, total = np.maximum(solo, earlier.solo_powers / earlier.windows), max(total, earlier.power)
        ranked = -np.sort(-solo, axis=0)
        chance = BY_CHANCE * self._powers.sum(axis=2).min(axis=0) / self.windows
        has_others = np.vstack([ranked[:1], ranked[:-1]]) > chance  # elsewhere, no output can be the n-th
        return (ranked - chance * has_others).sum(axis=1) / (total + 1e-30)

    @property
    def power(self) -> float:
        """Of all the outputs, in a mean window."""
        return float(self._powers.sum(dtype=float)) / self.windows

    @property
    def last_share(self) -> float:
        """The last output's share of `power`."""
        return float(self._powers[-1].sum(dtype=float)) / (self.windows * self.power + 1e-30)

    def mean_powers(self) -> np.ndarray:
        """(outputs, bins), with the earlier windows."""
        sums, earlier = self._powers.sum(axis=2).astype(float), self.earlier
        return (sums + earlier.powers) / (self.windows + earlier.windows) if earlier else sums / self.windows

    def levels(self) -> np.ndarray:
        """(outputs, microphones): each output's mean power at each microphone."""
        return np.einsum("kfm,kf->km", np.abs(self.gains) ** 2, self.mean_powers())

    def with_further_output(self) -> Self:
        """A copy with one more output, along the next principal axis. Call after `iterate`."""
        wider = copy(self)
        column = self._axes[..., len(self.filters)]
        head = np.pad(column, [(0, 0), (0, self._stft.later * self._stft.microphones)])
        new = self._prediction.filter(-1, head)[None].astype(np.complex64)
        wider.filters = np.concatenate([self.filters, new])
        wider._powers = np.concatenate([self._powers, output_powers(new, self._spectra) * self._usable])
        wider.earlier = self.earlier and self.earlier.with_further_output(self._stft.microphones)
        return wider

    def drop_output(self) -> None:
        """In each bin, drop the output that is least often alone. Only while there are no earlier moments."""
        # Where none is ever alone, the weakest goes.
        least = (solo_powers(self._powers) + 1e-3 * self._powers.sum(axis=2)).argmin(axis=0)
        places = np.arange(len(self.filters))
        self._reorder(np.argsort(places == least[:, None], axis=1, kind="stable"))
        self.filters, self._powers = self.filters[:-1], self._powers[:-1]

    def _own_moments(self, broadband: float) -> RoomMoments:
        powers, means = self._powers, self.mean_powers()
        expected = variances(powers, means, self._top, broadband)
        if len(powers) < self._stft.microphones:  # the background follows the input, so a bang counts little
            background = self._input_powers + means.sum(axis=0).astype(np.float32)[:, None] + TINY
            expected = np.concatenate([expected, background[None]])
        return RoomMoments(
            band_covariances(self._stft, self._spectra, self._usable / expected),
            powers.sum(axis=2).astype(float),
            solo_powers(powers),
            agreement(activities(powers[..., self._usable]), self._top),
            float(self.windows),
        )

    def _reorder(self, orders: np.ndarray) -> None:
        if (orders != np.arange(orders.shape[1])).any():
            self.filters, self._powers = reordered(self.filters, orders), reordered(self._powers, orders)
            self.earlier = self.earlier and self.earlier.reordered(orders, self._stft)

    def _unmixing(self) -> np.ndarray:
        first = self._stft.past * self._stft.microphones
        return self.filters[..., first : first + self._stft.microphones].transpose(1, 2, 0).astype(complex)

    def _without_prediction(self, unmixing: np.ndarray) -> np.ndarray:
        margins = self._stft.microphones * np.array([(0, 0), (0, 0), (self._stft.past, self._stft.later)])
        return np.pad(unmixing.transpose(2, 0, 1), margins)

    def _scaled(self, unmixing: np.ndarray) -> np.ndarray:
        steering = steering_vectors(unmixing, self._axes[..., : unmixing.shape[2]])
        norms = np.linalg.norm(steering, axis=1, keepdims=True)
        self.gains = (steering.conj() / norms).transpose(2, 0, 1)
        return unmixing * norms
