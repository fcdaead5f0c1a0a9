from pathlib import Path

import click

from streambss.cli.files import PICTURE_SUFFIXES, Output, check_outputs
from streambss.cli.options import FILE, overwrite_option, seed_option

SCORED_S = 20


@click.command()
@click.option("--seconds", type=click.IntRange(2 * SCORED_S, 1800), default=120, show_default=True)
@seed_option
@click.option("--out", type=FILE, help="The picture.  [default: streambss-demo.png, numbered if that exists]")
@overwrite_option
def demo(seconds: int, seed: int, out: Path | None, overwrite: bool) -> None:
    """Run the paper's experiment as a stream, with no hardware.

    Two synthetic voices sound at one microphone. The engine hears only their sum, and its rows are
    scored afterwards against the hidden states.
    """
    from streambss.io.sinks.row_files import unused_path

    out = out or unused_path(Path("streambss-demo.png"))
    check_outputs([Output(out, PICTURE_SUFFIXES)], overwrite=overwrite)
    click.echo(f"streaming {seconds} s of two voices at one microphone (a first run compiles)", err=True)

    from streambss.engine.separator import Separator
    from streambss.synth.scenes import make_scene
    from streambss.synth.trial import run_trial
    from streambss.viz.demo_figure import draw_demo

    scene = make_scene("voices", seconds=seconds, seed=seed)
    separator = Separator(rate_hz=scene.rate_hz)
    trial = run_trial(scene, separator)
    draw_demo(scene, trial, SCORED_S).savefig(out, dpi=110)
    for time_s, verdict in trial.verdicts:
        click.echo(f"{time_s:4.0f} s  {verdict}")
    click.echo(f"verdict: {separator.verdict}: {separator.reason}")
    score = trial.score(seconds - SCORED_S, seconds)
    click.echo(f"score:   {score:.4f} (rank correlation of the worse source over the last {SCORED_S} s)")
    click.echo(f"picture: {out}")
