from pathlib import Path

import click

from streambss.cli.files import Output, check_outputs
from streambss.cli.options import FILE, overwrite_option, positive, seed_option
from streambss.core.errors import StreambssError

TRUTH_HZ = 100


@click.command()
@click.argument("scene")
@click.argument("out", type=FILE)
@click.option("--seconds", type=positive, default="120", metavar="SECONDS", show_default=True)
@seed_option
@click.option(
    "--truth", type=FILE, help="Also write the hidden states to a .csv file, or sounds to a .wav file."
)
@overwrite_option
def synth(scene: str, out: Path, seconds: float, seed: int, truth: Path | None, overwrite: bool) -> None:
    """Write a test mixture to OUT, a .wav file or, for sensors, a .csv file.

    \b
    SCENE is one of:
      voices            two synthetic voices at one microphone: the paper's experiment
      voices-sawtooth   the same, moving so that --route invariants works on 16 minutes
      voices-joining    two voices, and a third from half-way
      one-voice         nothing to separate
      whistles          two gliding tones, at a person's pace
      sensors           two sources behind eight nonlinear sensors, at 100 Hz
      sensors-sawtooth  the same, moving as voices-sawtooth does
      sensors-coupled   two states that no coordinates separate
      sensors-2+1       those two, and an independent third
      sensors-four      four sources behind sixteen sensors
      sensors-linear    three sources, mixed by a constant matrix
      signals-waves     a sine, a square wave and a ramp, mixed likewise
      signals-memoryless, signals-resonant, signals-swelling
                        sources that only densities, spectra or levels tell apart
      signals-compressed
                        a pulse and a breath, through two nonlinear sensors
      sounds-saturated  two babbling voices through overdriven inputs, for --mode waveform
      sounds-wrung      the same, turned by an angle that grows with their loudness
      sounds-three      three of them, through three overdriven inputs
      sounds-linear     two of them, mixed by a constant matrix
      sounds-room       two of them in an echoing room, at two microphones
      sounds-array      three of them there, at four microphones
    """
    import numpy as np

    from streambss.io.sinks.row_files import open_csv
    from streambss.io.sinks.sound_file import open_sound
    from streambss.synth.scenes import make_scene

    truth_suffix = ".wav" if scene.startswith("sounds") else ".csv"
    check_outputs([Output(out, (".wav", ".csv")), Output(truth, (truth_suffix,))], overwrite=overwrite)
    made = make_scene(scene, seconds=seconds, seed=seed)

    def write_table(path: Path, stem: str, rate_hz: float, values: np.ndarray) -> None:
        with open_csv(path, [f"{stem}{k + 1}" for k in range(values.shape[1])], is_atomic=True) as rows:
            rows.write(np.arange(len(values)) / rate_hz, values)

    def write_sound(path: Path, samples: np.ndarray) -> None:
        with open_sound(path, samples.shape[1], made.rate_hz, is_atomic=True) as wav:
            wav.append(samples)

    if out.suffix.lower() == ".wav":
        write_sound(out, made.samples)
    elif scene.startswith(("sensors", "signals")):
        write_table(out, "sensor", made.rate_hz, made.samples)
    else:
        raise StreambssError(f"{scene} is sound; end the name {out} in .wav")
    if truth and made.waves is not None:
        write_sound(truth, made.waves)
    elif truth:
        write_table(truth, "state", TRUTH_HZ, made.truth(np.arange(round(seconds * TRUTH_HZ)) / TRUTH_HZ))
    click.echo(f"wrote {seconds:g} s of {scene} to {out}", err=True)
