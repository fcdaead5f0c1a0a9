"""The report's figure for `room` mode on one channel."""

from collections.abc import Iterator

import numpy as np

from streambss.methods.room.one_microphone.model import OneMicrophoneModel
from streambss.viz.style import Picture, colour, panels

DB_PER_NAT = 10 / np.log(10)


def one_microphone_pictures(model: OneMicrophoneModel) -> Iterator[Picture]:
    if (machine := model.machine) is None:
        return
    figure, (usual, factors) = panels(2, xscale="log", xlabel="Hz", ylabel="dB")
    for axes in usual, factors:
        axes.xaxis.set_major_formatter("{x:g}")  # the default is math text, which the style turns off
    usual.plot(
        model.spectra.hz[1:], 10 * np.log10(machine.spectrum / machine.spectrum.max())[1:], color="0.2"
    )
    usual.set_title("usual spectrum")
    for number, loading in enumerate(machine.loadings):
        rise_db = DB_PER_NAT * loading * np.sign(loading.sum())  # a factor's sign is arbitrary
        factors.plot(model.spectra.band_hz, rise_db, ".-", color=colour(number), label=f"factor {number + 1}")
    factors.set_title("change for one standard deviation of its state")
    factors.legend()
    use = "It is being taken out of A." if model.is_split else "It is being left in A."
    yield Picture("The background noise", f"Learnt from the talker's pauses. {use}", figure)
