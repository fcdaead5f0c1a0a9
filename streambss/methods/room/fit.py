"""Fit a room's unmixing to the running moments, and to the newest windows, weighed anew each sweep."""

from copy import copy
from dataclasses import replace

import numpy as np

from streambss.methods.room.algebra import adjoint, product, solve
from streambss.methods.room.covariances import unpacked, weighted_moments
from streambss.methods.room.iva import as_heard, mixing, powers, projected, strongest
from streambss.methods.room.moments import LOADING, RoomMoments
from streambss.methods.room.permutations import aligning_order
from streambss.methods.room.talkers import activity, heard_talkers, worth_keeping
from streambss.methods.room.variances import output_powers, precisions

SILENT_MICROPHONE = 1e-7  # of the loudest one's power: a fainter one cannot be the reference
INERTIA = 0.2
SPARE_PROJECTIONS = 8
BLURRED_WINDOWS = 4  # with fewer, neighbouring bins are pooled in full, as a shorter window would pool them


class IvaFit:
    """Its `moments` change only in their unmixing and their outputs. The windows stay apart until `split`."""

    def __init__(self, moments: RoomMoments, spectra: np.ndarray) -> None:
        self.moments, self._spectra = moments, spectra
        self.windows = moments.windows + len(spectra)
        self.blur = min(1.0, BLURRED_WINDOWS / self.windows)
        self._newest = weighted_moments(spectra, np.ones((1, len(spectra), spectra.shape[2]), np.float32))[0]
        total = moments.shares.sum(axis=0) + self._newest
        self.covariance = unpacked(total, self.blur, LOADING)
        levels = np.einsum("mmf->mf", total).astype(float)
        live = np.flatnonzero(levels.sum(axis=1) > SILENT_MICROPHONE * levels.sum(axis=1).max())
        self.microphone, self._last_microphone = int(live[0]), int(live[-1])
        emphasis = levels.sum(axis=0) ** 0.25
        self._emphasis = (emphasis / emphasis.sum()).astype(np.float32)

    @property
    def outputs(self) -> int:
        return len(self.moments.unmixing)

    def sweep(self, count: int, local: bool = True, projections: int = 1) -> None:
        if self.outputs == 1:  # with nobody to tell it from, any filter is as likely as another
            self.moments = replace(self.moments, unmixing=strongest(self.moments.unmixing, self.covariance))
            return
        for _ in range(count):
            moments = self.moments.weighted + weighted_moments(self._spectra, self._precisions(local))
            matrices = [unpacked(one, self.blur, LOADING) for one in moments]
            for _ in range(projections):
                unmixing = projected(self.moments.unmixing, matrices, self.covariance)
                self.moments = replace(self.moments, unmixing=unmixing)

    def align(self, is_settled: bool) -> None:
        if self.outputs > 1:
            columns = self._heard_powers()
            if self.moments.windows:  # if the talkers take turns, the past tells as much as the present
                past = powers(self.heard(), unpacked(self.moments.shares.sum(axis=0), self.blur, LOADING))
                copies = round(min(self.moments.windows, len(self._spectra)) / 2)
                columns = np.hstack([columns, past[:, None].repeat(copies, axis=1)], dtype=np.float32)
            self.moments = self.moments.reordered(
                aligning_order(columns, INERTIA * is_settled * self.moments.windows / self.windows)
            )

    def settle(self, is_thorough: bool = False) -> None:
        """From far off. Whole windows' variances come first, for they bind the bins together."""
        # With spare microphones, a faint talker's output is slow to let go of a loud one's echo.
        projections = SPARE_PROJECTIONS if is_thorough and self.outputs < self._spectra.shape[1] else 1
        self.sweep(4, False, projections)
        for _ in range(2):
            self.align(is_settled=False)
            self.sweep(1, projections == 1, projections)
            self.sweep(1, True, projections)

    def widened(self) -> "IvaFit":
        """With one more output, settled."""
        wider = copy(self)
        wider.moments = self.moments.with_spare(self.covariance, self._last_microphone)
        wider.settle()
        return wider

    def heard(self) -> np.ndarray:
        return as_heard(self.moments.unmixing, self.covariance, self.microphone)

    def rest(self) -> float:
        """The share of the newest windows' power that lies outside the talkers' directions."""
        newest, directions = unpacked(self._newest, 0.0, 0.0), mixing(self.moments.unmixing, self.covariance)
        spanning = solve(product(adjoint(directions), directions), adjoint(directions))
        inside = np.einsum("kmf,mkf->", product(spanning, newest), directions).real
        return max(0.0, float(1 - inside / np.einsum("mmf->", newest).real))

    def talkers(self, is_expected: bool) -> np.ndarray:
        sums = self.moments.activity + self._activity(self._heard_powers()).sum(axis=1)
        return heard_talkers(sums, self.windows, is_expected)

    def split(self, settled: int, slack: float) -> tuple[RoomMoments, RoomMoments]:
        """The moments of those of the first `settled` windows that are worth keeping, and of the others."""
        heard = self._heard_powers()
        each, shares = self._activity(heard), heard + np.float32(1e-30)
        weights = np.concatenate([self._precisions(local=True), shares / shares.sum(axis=0)])

        def moments_of(chosen: np.ndarray) -> RoomMoments:
            sets = np.split(weighted_moments(self._spectra[chosen], weights.compress(chosen, axis=1)), 2)
            return RoomMoments(
                self.moments.unmixing, sets[0], sets[1], each[:, chosen].sum(axis=1), float(chosen.sum())
            )

        kept = worth_keeping(self.moments.activity, each, slack)
        kept[settled:] = False
        return moments_of(kept), moments_of(~kept)

    def _activity(self, heard: np.ndarray) -> np.ndarray:
        usual = powers(self.heard(), self.covariance)
        return activity(heard, (usual / usual.sum(axis=0)).astype(np.float32))

    def _heard_powers(self) -> np.ndarray:
        return output_powers(self.heard().astype(np.complex64), self._spectra)

    def _precisions(self, local: bool) -> np.ndarray:
        means = powers(self.moments.unmixing, self.covariance) / self.windows
        relative = output_powers(
            (self.moments.unmixing / np.sqrt(means)[:, None]).astype(np.complex64), self._spectra
        )
        return precisions(relative, self._emphasis, (1 / means).astype(np.float32), local)
