"""What PulseAudio or PipeWire knows of a PortAudio stream: its source, and that source's channels.

Both answer the PulseAudio protocol. Every request blocks while the server is frozen.
"""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from streambss.core.errors import StreambssError

NO_INDEX = 2**32 - 1  # PA_INVALID_INDEX: the source of a stream that is not connected to any
AUX_POSITIONS = range(12, 44)  # PA_CHANNEL_POSITION_AUX0 to AUX31: channels with no loudspeaker position
PIPEWIRE_LINK_S = 1.0  # PipeWire lists and connects a new stream some time after it is opened

ChannelMap = tuple[int, ...]  # the position of each channel, such as front left


class ServerSource(NamedTuple):
    """A microphone. When it is plugged in again it keeps its name and gets a new number."""

    number: int
    name: str
    channel_map: ChannelMap
    rate_hz: float


class ServerStream(NamedTuple):
    """A recording stream. ALSA replaces it after an overflow, so only its client identifies it."""

    client: int
    source: int
    channel_map: ChannelMap


class SoundServer:
    """A connection for one thread at a time. Any failure raises `StreambssError`."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise StreambssError("there is no sound server")
        try:
            import pulsectl
        except (ImportError, OSError) as error:  # OSError: libpulse is not installed
            raise StreambssError("the sound server cannot be reached without libpulse") from error
        self._errors = (pulsectl.PulseError, pulsectl.PulseDisconnected, pulsectl._pulsectl.pa.CallError)
        self._pulse = _new_client(pulsectl)
        try:
            self._request(lambda: self._pulse.connect(autospawn=False))
            self.is_pipewire = "PipeWire" in self._request(self._pulse.server_info).server_name
        except StreambssError:
            self.close()
            raise

    def close(self) -> None:
        self._pulse.close()

    def sources(self) -> list[ServerSource]:
        return self._request(self._pulse.source_list)

    def source_named(self, name: str) -> ServerSource | None:
        return next((source for source in self.sources() if source.name == name), None)

    def source_numbered(self, number: int) -> ServerSource | None:
        return next((source for source in self.sources() if source.number == number), None)

    def streams(self) -> dict[int, ServerStream]:
        """Each client's recording stream, if it is connected to a source."""
        streams = self._request(self._pulse.source_output_list)
        return {stream.client: stream for stream in streams if stream.source != NO_INDEX}

    def own_clients(self) -> set[int]:
        """This process's connections. ALSA makes one each time that a device is opened."""
        return {
            client.index
            for client in self._request(self._pulse.client_list)
            if client.proplist.get("application.process.id") == str(os.getpid())
        }

    def new_stream(self, old_clients: set[int], wait_s: float = PIPEWIRE_LINK_S) -> ServerStream | None:
        """The stream that this process has opened since `own_clients` returned `old_clients`."""
        deadline = time.perf_counter() + (wait_s if self.is_pipewire else 0)
        while True:
            streams = self.streams()
            if clients := (self.own_clients() - old_clients) & streams.keys():
                return streams[max(clients)]
            if time.perf_counter() >= deadline:
                return None
            time.sleep(0.005)

    def columns(self, source: ServerSource, stream: ServerStream, count: int) -> list[int] | None:
        """Which of the stream's channels are the source's first `count`, or None if any is mixed or missing.

        Servers route channels by position, not by number, and ALSA picks a stream's positions from its
        channel count alone. On PipeWire this holds for a stream opened under `routed_to` with `unmixed`.
        """
        wanted, offered = source.channel_map[:count], stream.channel_map
        offered_aux = [position in AUX_POSITIONS for position in offered]
        if self.is_pipewire:
            # It routes by number if either side has only aux positions, and shifts a stream that has some.
            if any(offered_aux) and not all(offered_aux):
                return None
            if all(offered_aux) or all(position in AUX_POSITIONS for position in source.channel_map):
                return list(range(count))
        elif any(position not in (*offered, *AUX_POSITIONS) for position in source.channel_map):
            return None  # PulseAudio mixes a loudspeaker position that the stream lacks into its neighbours
        if len(set(wanted) & set(offered)) < count:
            return None
        return [offered.index(position) for position in wanted]

    @contextmanager
    def routed_to(self, source: ServerSource, *, unmixed: bool) -> Iterator[None]:
        """Streams that are opened meanwhile connect to `source`.

        PortAudio has no argument for this, but ALSA's plugins read the environment. Moving the stream
        afterwards would be saved by the server as the user's choice for every Python program.
        """
        settings = {"PULSE_SOURCE": source.name}
        if self.is_pipewire:
            settings["PIPEWIRE_NODE"] = str(source.number)
        if self.is_pipewire and unmixed:
            others = os.environ.get("PIPEWIRE_PROPS", "").strip().removeprefix("{").removesuffix("}")
            settings["PIPEWIRE_PROPS"] = f"{{ stream.dont-remix=true {others} }}"
            settings["PULSE_PROP_stream.dont-remix"] = "true"
        previous = {name: os.environ[name] for name in settings if name in os.environ}
        os.environ.update(settings)
        try:
            yield
        finally:
            for name in settings:
                del os.environ[name]
            os.environ.update(previous)

    def _request(self, request: Callable[[], Any]) -> Any:
        try:
            return request()
        except self._errors as error:
            raise StreambssError("the sound server does not answer; check that it is running") from error


def _new_client(pulsectl: Any) -> Any:
    """A `pulsectl.Pulse` that lists sources as `ServerSource` and recording streams as `ServerStream`.

    pulsectl's own objects do not copy `sample_spec`, so their rate is read from memory that libpulse has
    already reused. They also parse every property, which is wasteful in a request made for each block.
    """

    def channel_map(info: Any) -> ChannelMap:
        return tuple(info.channel_map.map[: info.channel_map.channels])

    parsers = {
        pulsectl.PulseSourceInfo: lambda info: ServerSource(
            info.index, os.fsdecode(info.name), channel_map(info), float(info.sample_spec.rate)
        ),
        pulsectl.PulseSourceOutputInfo: lambda info: ServerStream(
            info.client, info.source, channel_map(info)
        ),
    }

    class Client(pulsectl.Pulse):
        def _pulse_info_cb(self, info_class: type, *arguments: Any) -> None:
            super()._pulse_info_cb(parsers.get(info_class, info_class), *arguments)

    return Client("streambss", connect=False)
