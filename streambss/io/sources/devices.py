"""Listing the input devices, and choosing one."""

from contextlib import closing, suppress
from typing import NamedTuple

from streambss.core.errors import StreambssError
from streambss.io.sources import portaudio
from streambss.io.sources.sound_server import ServerSource, SoundServer

CARD_NUMBER = " (hw:"  # how PortAudio ends the name of an ALSA device that is opened directly


class Device(NamedTuple):
    number: int
    name: str
    channels: int  # the most that can be opened; a sound server upmixes to fill them
    rate_hz: float
    is_default: bool
    source: ServerSource | None = None  # the microphone that a sound server connects it to

    @property
    def real_channels(self) -> int:
        return min(len(self.source.channel_map), self.channels) if self.source else self.channels

    @property
    def label(self) -> str:
        return f"{self.name} [{self.source.name}]" if self.source else self.name


def input_devices() -> list[Device]:
    devices = portaudio.call_with_timeout(_portaudio_devices)
    return list(map(_with_source, devices))


def find_device(wanted: str | None) -> Device:
    """By number, by name or part of it, or the system's default."""
    devices = portaudio.call_with_timeout(_portaudio_devices)
    if wanted is None:
        return _with_source(next((device for device in devices if device.is_default), devices[0]))
    matches = [device for device in devices if wanted in (str(device.number), device.name)]
    if not (matches or wanted.isdigit()):
        matches = [device for device in devices if wanted.casefold() in device.name.casefold()]
    if len(matches) != 1:
        raise StreambssError(
            f"{len(matches) or 'no'} input devices match {wanted!r}; give a number from `streambss devices`"
        )
    return _with_source(matches[0])


def current_number(device: Device) -> int:
    """Its number after a rescan. It is found by name, without ALSA's card number, which may have changed."""
    wanted = device.name.partition(CARD_NUMBER)[0]
    alike = [other for other in _portaudio_devices() if other.name.partition(CARD_NUMBER)[0] == wanted]
    if len(found := [other for other in alike if other.name == device.name] or alike) != 1:
        raise StreambssError(f"{device.name!r} is not back")
    return found[0].number


def _portaudio_devices() -> list[Device]:
    sounddevice = portaudio.library()
    default = sounddevice.default.device["input"]
    devices = [
        Device(d["index"], d["name"], d["max_input_channels"], d["default_samplerate"], d["index"] == default)
        for d in sounddevice.query_devices()
        if d["max_input_channels"]
    ]
    if not devices:
        raise StreambssError("there is no input device; connect a microphone, or use `streambss replay FILE`")
    return devices


def _with_source(device: Device) -> Device:
    if CARD_NUMBER in device.name:
        return device
    source = portaudio.call_with_timeout(lambda: _connected_source(device))
    return device._replace(source=source, rate_hz=source.rate_hz) if source else device


def _connected_source(device: Device) -> ServerSource | None:
    """Open a stream without starting it, and ask the sound server where it went.

    It need not go to the default source: ALSA's configuration or the server's own rules may name another.
    """
    sounddevice = portaudio.library()
    with suppress(StreambssError, sounddevice.PortAudioError), closing(SoundServer()) as server:
        clients = server.own_clients()
        with closing(sounddevice.InputStream(device=device.number, channels=min(device.channels, 2))):
            if stream := server.new_stream(clients):
                return server.source_numbered(stream.source)
    return None
