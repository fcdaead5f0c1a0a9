"""Importing this loads the engine and the kernels of the state modes. The commands' fork server does so."""

import av  # noqa: F401
import numpy as np

from streambss import Separator

Separator(rate_hz=16_000).process(np.random.default_rng(0).normal(size=16_000))
Separator(rate_hz=100).process(np.sin(np.arange(900)[:, None] * [0.1, 0.13]))
