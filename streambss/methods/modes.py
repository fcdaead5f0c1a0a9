"""The one table of mode names."""

from collections.abc import Callable
from functools import partial
from numbers import Real

from streambss.errors import StreambssError
from streambss.features.log_mel import LogMel
from streambss.features.sensors import Sensors
from streambss.methods.protocol import Method
from streambss.methods.settings import Settings
from streambss.methods.trajectory.method import TrajectoryMethod

LOWEST_AUDIO_HZ = 8000

MODES: dict[str, Callable[[Settings, int], Method]] = {
    "spectral": partial(TrajectoryMethod, LogMel),
    "sensors": partial(TrajectoryMethod, Sensors),
}


def choose_mode(mode: str | None, rate_hz: float) -> str:
    if mode is None:
        return "spectral" if isinstance(rate_hz, Real) and rate_hz >= LOWEST_AUDIO_HZ else "sensors"
    if mode not in MODES:
        raise StreambssError(f"there is no mode {mode!r}; choose {' or '.join(MODES)}")
    return mode
