"""The one table of modes. It names their methods without importing them, so subscribers need no Numba."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from streambss.core.errors import StreambssError
from streambss.core.settings import AUDIO_RATES_HZ, Settings

if TYPE_CHECKING:
    from streambss.core.contract import Method


class Mode(NamedTuple):
    method: str  # `module:class` of a `Method`
    takes_sound: bool  # otherwise measurements, each in its own unit
    gives_sound: bool  # otherwise states
    averages_channels: bool = False
    has_filters: bool = False  # a band, a notch and a history
    gives_measurements_back: bool = False  # without some sources; its method then has a `remixing`
    removes_echo: bool = False  # unless `as_heard_at` is set
    leak_causes: str = "noise"  # what a user should suspect when the outputs share their sound

    def method_type(self) -> "type[Method]":
        return resolve_name(self.method)


MODES = {
    "spectral": Mode(
        "streambss.methods.states.method:SpectralMethod",
        takes_sound=True,
        gives_sound=False,
        averages_channels=True,
    ),
    "sensors": Mode(
        "streambss.methods.states.sensors.method:SensorsMethod",
        takes_sound=False,
        gives_sound=False,
        has_filters=True,
        gives_measurements_back=True,
    ),
    "room": Mode(
        "streambss.methods.room.method:RoomMethod",
        takes_sound=True,
        gives_sound=True,
        removes_echo=True,
        leak_causes="two sources in nearly the same direction",
    ),
    "waveform": Mode(
        "streambss.methods.waveform.method:WaveformMethod",
        takes_sound=True,
        gives_sound=True,
        leak_causes="more sources than channels, a delay or a filter between them, clipping or noise",
    ),
}


def check_mode(mode: str | None) -> None:
    if mode is not None and mode not in MODES:
        raise StreambssError(f"there is no mode {mode!r}; choose from {', '.join(MODES)}")


def mode_for(settings: Settings, channels: int) -> str:
    """The mode that was chosen, or else the default for this input."""
    if settings.mode:
        return settings.mode
    if settings.rate_hz < AUDIO_RATES_HZ[0]:
        return "sensors"
    return "room" if channels > 1 else "spectral"


def gives_sound(mode: str) -> bool:
    """False for a mode that this version does not know, as a message may name."""
    return mode in MODES and MODES[mode].gives_sound


def listed_modes(*, giving_sound: bool) -> str:
    return " or ".join(name for name, mode in MODES.items() if mode.gives_sound == giving_sound)


def require_states(mode: str) -> None:
    if gives_sound(mode):
        others = listed_modes(giving_sound=False)
        raise StreambssError(f"profiles are for states, and {mode} mode gives sound; use {others} mode")


def require_remixing(mode: str) -> None:
    if not MODES[mode].gives_measurements_back:
        raise StreambssError(
            f"{mode} mode cannot give its input back without a source; for channels that mix sample by "
            "sample, use sensors mode"
            + (", or else keep the sounds that you want, one to a file" if gives_sound(mode) else "")
        )
