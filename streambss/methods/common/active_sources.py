"""Count the active sources: which outputs of a fit are sources, and which are only leakage or noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays

LOUD = 0.9  # an output's level is this quantile of its block powers
SOLO_SHARE = 0.1  # a source reaches this share of its level even while the louder sources are quiet
STRONG = 0.02  # an output above this share of the loudest level is not taken for noise
RISE = 10  # a weaker one must reach this multiple of its own noise floor
FAINTEST = 1e-5  # and this share of the loudest level


@dataclass(frozen=True)
class ActiveSources:
    identities: tuple[int, ...]  # of the outputs that are published
    heard: int = 0  # how many sources were found
    # the level of the loudest output that is not a source, relative to the loudest of all
    residue: float = 0.0

    def to_arrays(self) -> Arrays:
        return {"identities": self.identities, "heard": self.heard, "residue": self.residue}

    @classmethod
    def from_arrays(cls, saved: ArrayReader) -> Self:
        identities = saved.integers("identities")
        saved.require(len(set(identities)) == len(identities) > 0, "identities")
        return cls(identities, saved.integer("heard", least=0), saved.number("residue"))


def heard_outputs(powers: np.ndarray) -> tuple[np.ndarray, float]:
    """The outputs that are sources, loudest first, and the residue (see `ActiveSources`).

    `powers` is (blocks, outputs), scaled to each output's loudness in the input. Leakage from a source is
    loud only when that source is, and noise in the channels is weak and steady, so neither counts.
    """
    floors, levels = np.quantile(powers, [1 - LOUD, LOUD], axis=0) + 1e-300
    loudest, *quieter = np.argsort(-levels)
    heard, residue = [loudest], 0.0
    for output in quieter:
        others = (powers[:, heard] / levels[heard]).sum(axis=1)
        alone = np.quantile(powers[others <= np.quantile(others, 1 / 3), output], LOUD)
        least = min(STRONG * levels[loudest], max(RISE * floors[output], FAINTEST * levels[loudest]))
        if alone > max(SOLO_SHARE * levels[output], least):
            heard.append(output)
        else:
            residue = max(residue, levels[output] / levels[loudest])
    return np.array(heard), residue
