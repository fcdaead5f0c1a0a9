"""Sound files as programs really leave them."""

import io
import os
import socket
import threading
from contextlib import suppress
from functools import cache

import av
import numpy as np
import pytest
import soundfile
import soxr

from streambss import StreambssError
from streambss.io.sources.recordings import open_input
from streambss.io.sources.source import TableOptions
from support import RECORDINGS, needs_recordings, unix_only

RATE_HZ = 16_000
# Silence and then noise, so that a variable bit rate varies.
SOUND = np.rint(np.random.default_rng(0).uniform(-8000, 8000, (4 * RATE_HZ, 2))) / 2**15
SOUND[: RATE_HZ // 2] = 0


class Unseekable(io.BytesIO):
    def seekable(self):
        return False


@cache
def encoded(container, codec, file_type=io.BytesIO, rate_hz=RATE_HZ, with_video=False, **options):
    with av.open(file := file_type(), "w", container, options=options) as output:
        video = with_video and output.add_stream("mpeg4", 1, width=16, height=16)
        track = output.add_stream(codec, rate_hz, layout="stereo")
        if codec == "mp3":
            track.options = {"flags": "+qscale", "global_quality": "236"}
        if video:
            output.mux([*video.encode(av.VideoFrame(16, 16, "yuv420p")), *video.encode(None)])
        frame = av.AudioFrame.from_ndarray(SOUND.reshape(1, -1), "dbl", "stereo")
        frame.sample_rate, frame.pts = rate_hz, 0
        output.mux([*track.encode(frame), *track.encode(None)])
    return file.getvalue()


def saved(container, subtype="PCM_16"):
    soundfile.write(file := io.BytesIO(), SOUND, RATE_HZ, subtype, format=container)
    return file.getvalue()


def wav_stating(data_bytes):
    wav = saved("WAV")
    riff_bytes = min(36 + data_bytes, 2**32 - 1)
    return (
        wav[:4] + riff_bytes.to_bytes(4, "little") + wav[8:40] + data_bytes.to_bytes(4, "little") + wav[44:]
    )


def read_all(path, **options):
    with open_input(str(path), TableOptions(**options)) as audio:
        return np.vstack([block.samples for block in audio.blocks(1000)]), audio.notes


@pytest.fixture(params=["file", pytest.param("pipe", marks=unix_only)])
def read(request, tmp_path):
    def from_a_file(data):
        (tmp_path / "sound").write_bytes(data)
        return read_all(tmp_path / "sound")

    def from_a_pipe(data):
        def write():
            with suppress(BrokenPipeError), os.fdopen(inlet, "wb") as pipe:
                pipe.write(data)

        outlet, inlet = os.pipe()
        threading.Thread(target=write, daemon=True).start()
        with os.fdopen(outlet):
            return read_all(f"/dev/fd/{outlet}")

    return from_a_file if request.param == "file" else from_a_pipe


LOSSLESS = {
    "RF64": lambda: saved("RF64"),
    "FLAC with no length": lambda: encoded("flac", "flac", Unseekable),
    "WAV with no length": lambda: wav_stating(0),
    "WAV with a placeholder": lambda: wav_stating(2**31 - 4096),
    "WAV with a title in Latin-1": lambda: (
        wav_stating(0)[:36] + b"LIST\20\0\0\0INFOINAM\4\0\0\0caf\xe9" + wav_stating(0)[36:]
    ),
    "WAV and a tag": lambda: saved("WAV") + b"TAG" + bytes(125),
}


@pytest.mark.parametrize("name", LOSSLESS)
def test_a_lossless_file_gives_every_sample_and_no_more(read, name):
    samples, notes = read(LOSSLESS[name]())
    np.testing.assert_array_equal(samples, SOUND)
    assert notes == []


LOSSY = {
    "MP3 with no length": (lambda: encoded("mp3", "mp3", Unseekable), 4),
    "joined MP3": (lambda: 2 * encoded("mp3", "mp3"), 8),
    "joined Ogg": (lambda: saved("OGG", "VORBIS") + saved("OGG", "VORBIS"), 8),
    "video": (lambda: encoded("matroska", "aac", with_video=True), 4),
}


@pytest.mark.parametrize("name", LOSSY)
def test_a_lossy_file_is_read_to_its_end(read, name):
    make, seconds = LOSSY[name]
    samples, notes = read(make())
    assert len(samples) / RATE_HZ == pytest.approx(seconds, abs=0.25)
    assert samples[-RATE_HZ:].std() > 0.5 * SOUND[-RATE_HZ:].std()
    assert not any("header" in note for note in notes)


@pytest.mark.parametrize("container", ["WAV", "RF64", "FLAC", "AIFF"])
def test_a_file_cut_short_is_read_as_far_as_it_goes_and_says_so(read, container):
    samples, notes = read(saved(container)[:100_000])
    whole = samples[np.isfinite(samples[:, 0])]
    np.testing.assert_array_equal(whole, SOUND[: len(whole)])
    assert len(whole) > RATE_HZ
    assert "that its header gives" in notes[-1]


def test_a_crashed_recorders_file_is_read_past_its_old_length(tmp_path):
    (tmp_path / "crashed.wav").write_bytes(wav_stating(4000))
    samples, notes = read_all(tmp_path / "crashed.wav")
    np.testing.assert_array_equal(samples, SOUND)
    assert "never finished" in notes[0]


def test_what_follows_a_finished_wav_is_told_of(read):
    samples, notes = read(saved("WAV") + b"ID3" + bytes(5000))
    assert (len(samples), notes[0].split()[:2]) == (len(SOUND), ["5003", "bytes"])


@pytest.mark.parametrize("channels", [3, 5, 6, 7, 8])
@pytest.mark.parametrize("codec", ["VORBIS", "OPUS"])
def test_an_ogg_files_channels_come_as_they_are_stored(tmp_path, channels, codec):
    tone = np.sin(np.arange(RATE_HZ) * 0.03)
    soundfile.write(tmp_path / "array.ogg", np.outer(tone, 0.5 ** np.arange(1, channels + 1)), RATE_HZ, codec)
    assert (np.diff(read_all(tmp_path / "array.ogg")[0].std(axis=0)) < 0).all()


def test_damage_leaves_a_gap_so_that_what_follows_keeps_its_time(tmp_path):
    whole = encoded("ipod", "aac")
    (tmp_path / "memo.m4a").write_bytes(whole[:10_000] + bytes(4000) + whole[14_000:])
    samples, notes = read_all(tmp_path / "memo.m4a")
    assert (len(samples) / RATE_HZ, np.isnan(samples).any()) == (pytest.approx(4, abs=0.1), True)
    assert "damaged or missing in 1 place" in notes[0]


def test_m4a_is_read_from_a_file(tmp_path):
    (tmp_path / "memo.m4a").write_bytes(encoded("ipod", "aac"))
    assert len(read_all(tmp_path / "memo.m4a")[0]) / RATE_HZ == pytest.approx(4, abs=0.1)


def test_joined_files_of_two_rates_are_refused(read):
    with pytest.raises(StreambssError, match=r"changes its rate or channels at 4\.\d s"):
        read(encoded("mp3", "mp3") + encoded("mp3", "mp3", rate_hz=44_100))


def test_a_playlist_fetches_nothing(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / "a.m3u8").write_text(
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n"
        )
        with pytest.raises(StreambssError, match="cannot read"):
            read_all(tmp_path / "a.m3u8")
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(("form", "subtype"), [("s24le", "PCM_24"), ("f32le", "FLOAT"), ("s16le", "PCM_16")])
def test_raw_pcm_gives_its_whole_samples(tmp_path, form, subtype):
    (tmp_path / "x.pcm").write_bytes(saved("RAW", subtype) + b"\1")
    np.testing.assert_array_equal(
        read_all(tmp_path / "x.pcm", raw=form, rate_hz=RATE_HZ, channels=2)[0], SOUND
    )


@needs_recordings
def test_formats_from_other_programs_give_the_references_samples():
    reference = soundfile.read(RECORDINGS / "formats/reference_s16.wav")[0]
    for path in (RECORDINGS / "formats").glob("[fs]*"):
        with open_input(str(path), TableOptions()) as audio:
            samples = np.vstack([block.samples for block in audio.blocks(1000)])
        assert audio.notes == [], path.name
        if path.name.endswith((".ogg", ".opus", ".mp3", ".m4a", "adpcm.wav", "k.wav", "u8.wav")):
            samples = soxr.resample(samples, audio.rate_hz, RATE_HZ)
            assert np.corrcoef(samples[: len(reference), 0], reference[:, 0])[0, 1] > 0.85, path.name
        else:
            np.testing.assert_allclose(samples[:, :2], reference, atol=1e-4, err_msg=path.name)
