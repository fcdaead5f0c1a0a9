"""The report's figures for the sound modes, `room` and `waveform`."""

from collections.abc import Iterator, Sequence

import numpy as np

from streambss.core.numerics.sampling import subsampled
from streambss.engine.names import Layout
from streambss.methods.room.algebra import product
from streambss.methods.room.covariances import unpacked
from streambss.methods.room.iva import mixing
from streambss.methods.room.method import RoomMethod
from streambss.methods.room.moments import LOADING
from streambss.methods.waveform.method import WaveformMethod
from streambss.viz.style import Picture, colour, panels

SHOWN_S = 6
TOP_HZ = 8000


def room_pictures(method: RoomMethod, layout: Layout) -> Iterator[Picture]:
    yield _room(method, list(layout))
    yield from _newest_sound(method, list(layout))


def waveform_pictures(method: WaveformMethod, layout: Layout) -> Iterator[Picture]:
    yield _sample_map(method, list(layout))
    yield from _newest_sound(method, list(layout))


def _newest_sound(method: RoomMethod | WaveformMethod, names: Sequence[str]) -> Iterator[Picture]:
    rate_hz, end = method.row_rate_hz, method.published.end
    published = method.published.newest(round(SHOWN_S * rate_hz))
    if np.isfinite(published).all(axis=1).sum() > rate_hz:
        heard = method.samples.read(end - len(published), end)[:, :1]
        yield _spectrograms(np.nan_to_num(np.hstack([heard, published])), ["channel 1", *names], rate_hz)


def _sample_map(method: WaveformMethod, names: Sequence[str]) -> Picture:
    blocks, model = method.memory.blocks, method.model
    samples = subsampled(blocks.reshape(-1, blocks.shape[2]), 40_000)
    sigma = model(samples)
    figure, places = panels(len(names) + (len(names) > 1))
    for axes, name, values in zip(places, names, sigma.T, strict=False):
        bands = np.floor(8 * values / np.quantile(np.abs(values), 0.999) / 2) % 2
        axes.scatter(
            *samples.T[:2], c=np.where(bands, "0.75", colour(names.index(name))), s=1.5, linewidths=0
        )
        axes.set(title=f"bands of equal {name}", xlabel="channel 1", ylabel="channel 2")
    if len(names) > 1:
        places[-1].scatter(*sigma.T[:2], color="0.2", s=1, linewidths=0)
        places[-1].set(title="after the map", xlabel=names[0], ylabel=names[1])
    return Picture(
        "The stored samples, and σ's grid lines",
        "The bands are straight for a linear mixture. "
        "After the map, a source that sounds alone lies along its own axis.",
        figure,
    )


def _room(method: RoomMethod, names: Sequence[str]) -> Picture:
    moments, filters, rate_hz = method.memory.moments, method.model.filters, method.row_rate_hz
    hz = np.linspace(0, rate_hz / 2, filters.shape[2])[: moments.unmixing.shape[2]]
    shown = hz < TOP_HZ
    covariance = unpacked(moments.shares.sum(axis=0), 1.0, LOADING)
    directions = mixing(moments.unmixing, covariance)
    # (outputs, talkers, bins): each talker's gain into each output, relative to the first microphone
    gains = np.abs(product(filters[..., : len(hz)].astype(complex), directions) / (directions[0] + 1e-30))
    owners = np.median(gains[..., shown], axis=2).argmax(axis=0)

    figure, (phases, taps) = panels(2)
    for talker, owner in enumerate(owners):
        phase = np.degrees(np.angle(directions[1, talker] * directions[0, talker].conj()))
        phases.scatter(hz[shown] / 1000, phase[shown], s=2, linewidths=0, color=colour(owner))
    phases.set(title="microphone 2 against microphone 1", xlabel="kHz", ylabel="phase, degrees")
    responses = np.fft.irfft(filters)
    delays_ms = 1000 * (np.arange(responses.shape[2]) - np.abs(responses).sum(axis=(0, 1)).argmax()) / rate_hz
    for k, own in enumerate(responses):
        energy = np.convolve((own**2).sum(axis=0), np.ones(round(rate_hz / 500)), "same")
        taps.plot(
            delays_ms, 10 * np.log10(energy + 1e-6), color=colour(k), linewidth=2 - 1.3 * k / len(names)
        )
    taps.set(title="the filters' energy", xlabel="ms of delay", ylabel="dB")
    taps.legend(taps.lines, names)
    return Picture(
        "The talkers' directions, and their filters",
        "Each talker's phase follows a line of its own, whose slope gives their direction; echo scatters it. "
        "Talkers on one line cannot be told apart. A long tail in the filters means a long echo.",
        figure,
    )


def _spectrograms(sounds: np.ndarray, titles: Sequence[str], rate_hz: float) -> Picture:
    figure, places = panels(len(titles), 1.7, across=1)
    length = 2 ** round(np.log2(0.032 * rate_hz))
    for axes, title, sound in zip(places, titles, sounds.T, strict=True):
        padded = np.lib.stride_tricks.sliding_window_view(sound, length)[:: length // 4] * np.hanning(length)
        level = 20 * np.log10(np.abs(np.fft.rfft(padded)).T + 1e-9)
        extent = (-len(sound) / rate_hz, 0, 0, rate_hz / 2000)
        axes.imshow(level, origin="lower", aspect="auto", extent=extent, vmin=level.max() - 65, cmap="magma")
        axes.set(title=title, ylabel="kHz", ylim=(0, 4))
    places[-1].set_xlabel("seconds before the model was saved")
    return Picture("The newest sound", "As it came in, and as it was published.", figure)
