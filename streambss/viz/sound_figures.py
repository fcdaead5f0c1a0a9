"""The report's figures for the sound modes, `room` and `waveform`."""

from collections.abc import Iterator, Sequence

import numpy as np

from streambss.core.numerics.sampling import subsampled
from streambss.engine.names import Layout
from streambss.methods.room.method import RoomMethod
from streambss.methods.waveform.method import WaveformMethod
from streambss.viz.style import Picture, colour, panels


def room_pictures(method: RoomMethod, layout: Layout) -> Iterator[Picture]:
    memory, model, rate_hz, names = method.memory, method.model, method.row_rate_hz, list(layout)
    figure, (*spectra, taps) = panels(1 + bool(memory.moments))
    for axes in spectra:
        powers = memory.moments.powers
        hz, levels_db = (
            np.linspace(0, rate_hz / 2, powers.shape[1]),
            10 * np.log10(powers / powers.max() + 1e-9),
        )
        for identity, level_db in zip(memory.identities, levels_db, strict=True):
            axes.semilogx(hz[1:], level_db[1:], color=colour(model.active.identities.index(identity)))
        axes.set(title="mean spectra", xlabel="Hz", ylabel="dB")
        axes.xaxis.set_major_formatter("{x:g}")  # the default is math text, which the style turns off
    responses = np.fft.irfft(model.filters)
    delays_ms = 1000 * (np.arange(responses.shape[2]) - np.abs(responses).sum(axis=(0, 1)).argmax()) / rate_hz
    for k, own in enumerate(responses):
        energy = np.convolve((own**2).sum(axis=0), np.ones(round(rate_hz / 500)), "same")
        taps.plot(
            delays_ms, 10 * np.log10(energy + 1e-6), color=colour(k), linewidth=2 - 1.3 * k / len(names)
        )
    taps.set(title="the filters' energy", xlabel="ms of delay", ylabel="dB")
    taps.legend(taps.lines, names)
    yield Picture(
        "The sources' spectra, and their filters",
        "The spectra help to tell which source is which. A long tail in the filters means a long echo.",
        figure,
    )


def waveform_pictures(method: WaveformMethod, layout: Layout) -> Iterator[Picture]:
    yield _sample_map(method, list(layout))


def _sample_map(method: WaveformMethod, names: Sequence[str]) -> Picture:
    blocks, model = method.memory.blocks.before(method.model.high_pass), method.model
    samples = subsampled(blocks.reshape(-1, blocks.shape[2]), 40_000)
    sigma = model.unmixed(samples)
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
