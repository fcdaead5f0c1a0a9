"""Fit a room's unmixing to the running moments and to the newest windows, which each sweep reweights."""

from copy import copy
from dataclasses import replace

import numpy as np

from streambss.methods.room.algebra import adjoint, product, solve
from streambss.methods.room.covariances import unpacked, weighted_moments
from streambss.methods.room.iva import iterative_projection, mixing, power_iteration, powers, projected_back
from streambss.methods.room.moments import LOADING, RoomMoments
from streambss.methods.room.permutations import aligning_order
from streambss.methods.room.talkers import activity, heard_talkers, worth_keeping
from streambss.methods.room.variances import output_powers, precisions

SILENT_MICROPHONE = 1e-7  # a microphone below this share of the loudest one's power cannot be the reference
INERTIA = 0.2  # in a warm fit, a new permutation must beat the present one by up to this much correlation
THOROUGH_PROJECTIONS = 8  # for each sweep of a thorough cold start with more microphones than outputs
# Up to this many windows, each bin is averaged equally with its neighbours, as a shorter window would do.
# With more, the neighbours' weight falls in inverse proportion.
SMOOTHED_WINDOWS = 4


class IvaFit:
    """One fit, to the running `moments` plus the newest windows' `spectra` (windows, M, bins).

    Fitting changes the unmixing in `moments`, and the number and order of its outputs. It never adds the
    newest windows to its sums; `split` returns their moments for that.
    """

    def __init__(self, moments: RoomMoments, spectra: np.ndarray) -> None:
        self.moments, self._spectra = moments, spectra
        self.windows = moments.windows + len(spectra)
        self.smoothing = min(1.0, SMOOTHED_WINDOWS / self.windows)
        self._newest = weighted_moments(spectra, np.ones((1, len(spectra), spectra.shape[2]), np.float32))[0]
        total = moments.shares.sum(axis=0) + self._newest
        self.covariance = unpacked(total, self.smoothing, LOADING)
        levels = np.einsum("mmf->mf", total).astype(float)
        live = np.flatnonzero(levels.sum(axis=1) > SILENT_MICROPHONE * levels.sum(axis=1).max())
        self.microphone, self._last_microphone = int(live[0]), int(live[-1])
        emphasis = levels.sum(axis=0) ** 0.25
        self._emphasis = (emphasis / emphasis.sum()).astype(np.float32)

    @property
    def outputs(self) -> int:
        return len(self.moments.unmixing)

    def sweep(self, count: int, local: bool = True, projections: int = 1) -> None:
        """Run `count` AuxIVA iterations. Each estimates the variances anew; see `precisions` for `local`."""
        if self.outputs == 1:  # with no other source to reject, every filter is equally likely
            self.moments = replace(
                self.moments, unmixing=power_iteration(self.moments.unmixing, self.covariance)
            )
            return
        for _ in range(count):
            moments = self.moments.weighted + weighted_moments(self._spectra, self._precisions(local))
            matrices = [unpacked(one, self.smoothing, LOADING) for one in moments]
            for _ in range(projections):
                unmixing = iterative_projection(self.moments.unmixing, matrices, self.covariance)
                self.moments = replace(self.moments, unmixing=unmixing)

    def align(self, is_warm: bool) -> None:
        """Permutation alignment: give each talker the same output in every bin."""
        if self.outputs > 1:
            columns = self._scaled_powers()
            if self.moments.windows:  # if talkers take turns, the past says as much as the newest windows
                past = powers(
                    self.scaled_unmixing(), unpacked(self.moments.shares.sum(axis=0), self.smoothing, LOADING)
                )
                copies = round(min(self.moments.windows, len(self._spectra)) / 2)
                columns = np.hstack([columns, past[:, None].repeat(copies, axis=1)], dtype=np.float32)
            self.moments = self.moments.reordered(
                aligning_order(columns, INERTIA * is_warm * self.moments.windows / self.windows)
            )

    def cold_start(self, is_thorough: bool = False) -> None:
        """Fit from a poor start. Broadband variances come first, because they tie the bins together."""
        # With more microphones than outputs, a loud talker's echo is slow to leave a faint one's output.
        projections = THOROUGH_PROJECTIONS if is_thorough and self.outputs < self._spectra.shape[1] else 1
        self.sweep(4, False, projections)
        for _ in range(2):
            self.align(is_warm=False)
            self.sweep(1, projections == 1, projections)
            self.sweep(1, True, projections)

    def with_extra_output(self) -> "IvaFit":
        """A copy with one more output, refitted."""
        wider = copy(self)
        wider.moments = self.moments.with_extra_output(self.covariance, self._last_microphone)
        wider.cold_start()
        return wider

    def scaled_unmixing(self) -> np.ndarray:
        """The unmixing after projection back to the reference microphone."""
        return projected_back(self.moments.unmixing, self.covariance, self.microphone)

    def residual_share(self) -> float:
        """The share of the newest windows' power outside the span of the talkers' steering vectors."""
        newest, directions = unpacked(self._newest, 0.0, 0.0), mixing(self.moments.unmixing, self.covariance)
        pseudoinverse = solve(product(adjoint(directions), directions), adjoint(directions))
        inside = np.einsum("kmf,mkf->", product(pseudoinverse, newest), directions).real
        return max(0.0, float(1 - inside / np.einsum("mmf->", newest).real))

    def talkers(self, is_expected: bool) -> np.ndarray:
        sums = self.moments.activity + self._activity(self._scaled_powers()).sum(axis=1)
        return heard_talkers(sums, self.windows, is_expected)

    def split(self, due: int, slack: float) -> tuple[RoomMoments, RoomMoments]:
        """The newest windows' moments in two parts: those that may join the running moments, and the others.

        Only the first `due` windows may join, and only if they are `worth_keeping`.
        """
        scaled_powers = self._scaled_powers()
        each, shares = self._activity(scaled_powers), scaled_powers + np.float32(1e-30)
        weights = np.concatenate([self._precisions(local=True), shares / shares.sum(axis=0)])

        def moments_of(chosen: np.ndarray) -> RoomMoments:
            sets = np.split(weighted_moments(self._spectra[chosen], weights.compress(chosen, axis=1)), 2)
            return RoomMoments(
                self.moments.unmixing, sets[0], sets[1], each[:, chosen].sum(axis=1), float(chosen.sum())
            )

        kept = worth_keeping(self.moments.activity, each, slack)
        kept[due:] = False
        return moments_of(kept), moments_of(~kept)

    def _activity(self, scaled_powers: np.ndarray) -> np.ndarray:
        long_term = powers(self.scaled_unmixing(), self.covariance)
        return activity(scaled_powers, (long_term / long_term.sum(axis=0)).astype(np.float32))

    def _scaled_powers(self) -> np.ndarray:
        return output_powers(self.scaled_unmixing().astype(np.complex64), self._spectra)

    def _precisions(self, local: bool) -> np.ndarray:
        means = powers(self.moments.unmixing, self.covariance) / self.windows
        relative = output_powers(
            (self.moments.unmixing / np.sqrt(means)[:, None]).astype(np.complex64), self._spectra
        )
        return precisions(relative, self._emphasis, (1 / means).astype(np.float32), local)
