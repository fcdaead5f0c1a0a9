"""MNE's `Raw` recordings, as data frames and back. MNE itself is never imported."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from streambss.core.errors import StreambssError


def is_raw(recording: object) -> bool:
    return hasattr(recording, "get_data") and hasattr(recording, "ch_names")


def signal_channels(raw: Any) -> list[str]:
    """All but the stimulus channels and those marked as bad."""
    kinds = zip(raw.ch_names, raw.get_channel_types(), strict=True)
    return [name for name, kind in kinds if kind != "stim" and name not in raw.info["bads"]]


def as_frame(raw: Any, names: Sequence[str], rate_hz: float | None, skips_bad_spans: bool) -> Any:
    """Its channels of those names, in MNE's units. Spans annotated as bad may be given as gaps."""
    import pandas as pd

    if not hasattr(raw, "first_samp"):
        raise StreambssError(f"give MNE's continuous Raw, not its {type(raw).__name__}")
    if rate_hz and not math.isclose(raw.info["sfreq"], rate_hz, rel_tol=1e-6):
        raise StreambssError(
            f"the recording is at {raw.info['sfreq']:g} Hz but rate_hz is {rate_hz:g}; "
            "give rate_hz=raw.info['sfreq'], or resample the recording"
        )
    if not (present := [name for name in names if name in raw.ch_names] if names else signal_channels(raw)):
        raise StreambssError("the recording has none of the channels that are needed; check its ch_names")
    picks = list(map(raw.ch_names.index, present))
    values = raw.get_data(picks, reject_by_annotation="NaN" if skips_bad_spans else None, verbose="error")
    return pd.DataFrame(values.T, columns=present, copy=False)


def with_values(raw: Any, names: Sequence[str], samples: np.ndarray) -> Any:
    """A copy in which those channels hold the `samples`. Other channels, events and the montage stay."""
    copy = raw.copy().load_data(verbose="error")
    copy[list(map(raw.ch_names.index, names)), :] = samples.T
    return copy
