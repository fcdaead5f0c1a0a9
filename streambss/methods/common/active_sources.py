"""Which outputs of a fit are sources, and which are only what it left over."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from streambss.core.arrays import ArrayReader, Arrays

LOUD = 0.9  # the quantile of block powers that is an output's level
OWN = 0.1  # of its level, which a source reaches even while the louder ones rest
STRONG = 0.02  # of the loudest level; a weaker output must rise above its own floor
RISE = 10
FAINTEST = 1e-5


@dataclass(frozen=True)
class ActiveSources:
    identities: tuple[int, ...]  # of the outputs that are published
    heard: int = 0  # sources found
    residue: float = 0.0  # the level of the loudest output that is no source, over that of the loudest of all

    def to_arrays(self) -> Arrays:
        return {"identities": self.identities, "heard": self.heard, "residue": self.residue}

    @classmethod
    def from_arrays(cls, saved: ArrayReader) -> Self:
        identities = saved.integers("identities")
        saved.require(len(set(identities)) == len(identities) > 0, "identities")
        return cls(identities, saved.integer("heard", least=0), saved.number("residue"))


def heard_outputs(powers: np.ndarray) -> tuple[np.ndarray, float]:
    """From (blocks, outputs) as they sound in the input: the sources, loudest first, and the residue.

    What is left of a source is loud only when that source is. Noise in the channels is weak and steady.
    """
    floors, levels = np.quantile(powers, [1 - LOUD, LOUD], axis=0) + 1e-300
    loudest, *rest = np.argsort(-levels)
    heard, residue = [loudest], 0.0
    for output in rest:
        others = (powers[:, heard] / levels[heard]).sum(axis=1)
        alone = np.quantile(powers[others <= np.quantile(others, 1 / 3), output], LOUD)
        least = min(STRONG * levels[loudest], max(RISE * floors[output], FAINTEST * levels[loudest]))
        if alone > max(OWN * levels[output], least):
            heard.append(output)
        else:
            residue = max(residue, levels[output] / levels[loudest])
    return np.array(heard), residue
