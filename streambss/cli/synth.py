from pathlib import Path

import click

from streambss.cli.files import Output, check_outputs
from streambss.cli.options import FILE, overwrite_option, positive, seed_option

TRUTH_HZ = 100


@click.command()
@click.argument("scene")
@click.argument("out", type=FILE)
@click.option("--seconds", type=positive, default="120", metavar="SECONDS", show_default=True)
@seed_option
@click.option("--truth", type=FILE, help="Also write the hidden states, to a .csv file.")
@overwrite_option
def synth(scene: str, out: Path, seconds: float, seed: int, truth: Path | None, overwrite: bool) -> None:
    """Write a test mixture to OUT, a .wav file.

    \b
    SCENE is one of:
      voices            two synthetic voices at one microphone: the paper's experiment
      voices-sawtooth   the same, moving so that --route invariants works on 16 minutes
      one-voice         nothing to separate
      sensors           two sources behind eight nonlinear sensors, at 100 Hz
      sensors-sawtooth  the same, moving as voices-sawtooth does
      sensors-coupled   two states that no coordinates separate
    """
    import numpy as np

    from streambss.io.outputs import open_rows, open_wav
    from streambss.synth.scenes import make_scene

    check_outputs([Output(out, (".wav",)), Output(truth, (".csv",))], overwrite=overwrite)
    made = make_scene(scene, seconds=seconds, seed=seed)
    with open_wav(out, made.samples.shape[1], made.rate_hz) as wav:
        wav.append(made.samples)
    if truth:
        time_s = np.arange(round(seconds * TRUTH_HZ)) / TRUTH_HZ
        states = made.truth(time_s)
        with open_rows(truth, [f"state{k + 1}" for k in range(states.shape[1])], TRUTH_HZ) as rows:
            rows.write(time_s, states)
    click.echo(f"wrote {seconds:g} s of {scene} to {out}", err=True)
