"""Listing the input devices, and choosing one. Run these through `portaudio.call`."""

from contextlib import closing, suppress
from typing import NamedTuple

from streambss.core.errors import StreambssError
from streambss.io.sources.microphone import portaudio
from streambss.io.sources.microphone.sound_server import ServerSource, SoundServer

CARD_NUMBER = " (hw:"  # how PortAudio ends the name of an ALSA device that is opened directly


class Device(NamedTuple):
    number: int
    name: str
    host_api: int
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
    return list(map(_with_source, _portaudio_devices()))


def find_device(wanted: str | None) -> Device:
    """The device with that number, name or part of a name; the system's default for None."""
    devices = _portaudio_devices()
    default = next((device for device in devices if device.is_default), devices[0])
    if wanted is None:
        return _with_source(default)
    matches = [device for device in devices if wanted in (str(device.number), device.name)]
    if not (matches or wanted.isdigit()):
        matches = [device for device in devices if wanted.casefold() in device.name.casefold()]
    # Windows lists each microphone under several host APIs.
    matches = [device for device in matches if device.host_api == default.host_api] or matches
    if len(matches) != 1:
        raise StreambssError(
            f"{len(matches) or 'no'} input devices match {wanted!r}; give a number from `streambss devices`"
        )
    return _with_source(matches[0])


def current_number(device: Device) -> int:
    """The device's current number. It is found by name, ignoring ALSA's card number, which may change."""
    wanted = device.name.partition(CARD_NUMBER)[0], device.host_api
    alike = [
        own for own in _portaudio_devices() if (own.name.partition(CARD_NUMBER)[0], own.host_api) == wanted
    ]
    found = [own for own in alike if own[:2] == device[:2]] or [
        own for own in alike if own.name == device.name
    ]
    if len(found or alike) != 1:
        raise StreambssError(f"{device.name!r} is gone; connect it again")
    return (found or alike)[0].number


def _portaudio_devices() -> list[Device]:
    sounddevice = portaudio.library()
    default = sounddevice.default.device["input"]
    devices = [
        Device(
            d["index"],
            d["name"],
            d["hostapi"],
            d["max_input_channels"],
            d["default_samplerate"],
            d["index"] == default,
        )
        for d in sounddevice.query_devices()
        if d["max_input_channels"]
    ]
    if not devices:
        raise StreambssError("there is no input device; connect a microphone, or use `streambss replay FILE`")
    return devices


def _with_source(device: Device) -> Device:
    if CARD_NUMBER in device.name:
        return device
    source = _connected_source(device)
    return device._replace(source=source, rate_hz=source.rate_hz) if source else device


def _connected_source(device: Device) -> ServerSource | None:
    """Open a stream without starting it, and ask the sound server which source it was connected to.

    That need not be the default source: ALSA's configuration or the server's own rules may name another.
    """
    sounddevice = portaudio.library()
    with suppress(StreambssError, sounddevice.PortAudioError), closing(SoundServer()) as server:
        clients = server.own_clients()
        with closing(sounddevice.InputStream(device=device.number, channels=min(device.channels, 2))):
            if stream := server.new_stream(clients):
                return server.source_numbered(stream.source)
    return None
