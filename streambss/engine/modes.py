"""The one table of mode names."""

from collections.abc import Callable
from functools import partial

from streambss.core.contract import Method
from streambss.core.errors import StreambssError
from streambss.core.settings import AUDIO_RATES_HZ, Settings
from streambss.methods.common.sound_method import SoundMethod
from streambss.methods.room.learner import RoomLearner
from streambss.methods.states.features.front_end import FrontEnd
from streambss.methods.states.features.log_mel import LogMel
from streambss.methods.states.features.sensors import Sensors
from streambss.methods.states.method import StateMethod
from streambss.methods.waveform.learner import WaveformLearner

# Of the modes that give states.
FRONT_ENDS: dict[str, Callable[[float, int], FrontEnd]] = {"spectral": LogMel, "sensors": Sensors}
MODES: dict[str, Callable[[Settings, int], Method]] = {
    **{mode: partial(StateMethod, front_end) for mode, front_end in FRONT_ENDS.items()},
    "waveform": partial(SoundMethod, WaveformLearner),
    "room": partial(SoundMethod, RoomLearner),
}


def check_mode(mode: str | None) -> None:
    if mode is not None and mode not in MODES:
        raise StreambssError(f"there is no mode {mode!r}; choose from {', '.join(MODES)}")


def mode_for(settings: Settings, channels: int) -> str:
    """The one that was chosen, or else the input's default."""
    if settings.mode:
        return settings.mode
    if settings.rate_hz < AUDIO_RATES_HZ[0]:
        return "sensors"
    return "room" if channels > 1 else "spectral"
