"""Fit a room's unmixing to the running moments and to the newest windows, which are weighed anew each sweep."""

from dataclasses import replace

import numpy as np

from streambss.methods.sound.room.moments import LOADING, RoomMoments
from streambss.methods.sound.room.talkers import heard_talkers, tallies
from streambss.moments.weighted import unpacked, weighted_moments
from streambss.separation.sound.alignment import aligning_order
from streambss.separation.sound.projection import as_heard, powers, projected
from streambss.separation.sound.variances import output_powers, precisions
from streambss.separation.sound.verdict import DEAD

BLURRED_WINDOWS = 50  # with fewer, neighbouring bins are pooled in full, as a shorter window would pool them


class Fitting:
    def __init__(self, moments: RoomMoments, spectra: np.ndarray) -> None:
        self.moments, self._spectra = moments, spectra
        self._windows = moments.windows + len(spectra)
        self.blur = min(1.0, BLURRED_WINDOWS / self._windows)
        ones = np.ones((1, len(spectra), spectra.shape[2]), np.float32)
        total = moments.shares.sum(axis=0) + weighted_moments(spectra, ones)[0]
        self.covariance = unpacked(total, self.blur, LOADING)
        levels = np.einsum("mmf->mf", total).astype(float)
        self.microphone = int(
            np.argmax(levels.sum(axis=1) > DEAD * levels.sum(axis=1).max())
        )  # the first that works
        emphasis = levels.sum(axis=0) ** 0.25
        self._emphasis = (emphasis / emphasis.sum()).astype(np.float32)

    def sweep(self, count: int, local: bool = True) -> None:
        for _ in range(count):
            moments = self.moments.weighted + weighted_moments(self._spectra, self._precisions(local))
            matrices = [unpacked(one, self.blur, LOADING) for one in moments]
            self.moments = replace(
                self.moments, unmixing=projected(self.moments.unmixing, matrices, self.covariance)
            )

    def align(self) -> None:
        self.moments = self.moments.reordered(aligning_order(self._heard_powers()))

    def heard(self) -> np.ndarray:
        return as_heard(self.moments.unmixing, self.covariance, self.microphone)

    def split(self, settled: int, slack: float) -> tuple[RoomMoments, RoomMoments]:
        """The moments of those of the first `settled` windows that are worth keeping, and of all the others."""
        heard = self._heard_powers()
        each = tallies(heard)
        sums = self.moments.tallies + each.sum(axis=1)
        talkers, _ = heard_talkers(sums, self._windows)
        shares = np.zeros_like(heard)
        shares[talkers] = heard[talkers] + np.float32(1e-30)
        shares /= shares.sum(axis=0)
        weights = np.concatenate([self._precisions(local=True), shares])

        def moments_of(chosen: np.ndarray) -> RoomMoments:
            weighted, shared = np.split(
                weighted_moments(self._spectra[chosen], weights.compress(chosen, axis=1)), 2
            )
            return RoomMoments(
                self.moments.unmixing, weighted, shared, each[:, chosen].sum(axis=1), float(chosen.sum())
            )

        turns = self.moments.tallies[:, 3]
        is_wanted = (turns < 3 * turns[talkers].min() + slack) | (len(talkers) < 2)
        loudness = each[..., 0].sum(axis=0)
        kept = is_wanted[each[..., 0].argmax(axis=0)] & (loudness > PAUSE * sums[:, 0].sum() / self._windows)
        kept[settled:] = False
        return moments_of(kept), moments_of(~kept)

    def _heard_powers(self) -> np.ndarray:
        return output_powers(self.heard().astype(np.complex64), self._spectra)

    def _precisions(self, local: bool) -> np.ndarray:
        means = powers(self.moments.unmixing, self.covariance) / self._windows
        relative = output_powers(
            (self.moments.unmixing / np.sqrt(means)[:, None]).astype(np.complex64), self._spectra
        )
        return precisions(relative, self._emphasis, (1 / means).astype(np.float32), local)


PAUSE = 0.01
