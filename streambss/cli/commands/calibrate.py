from itertools import chain
from pathlib import Path

import click

from streambss.cli.files import Output, check_outputs
from streambss.cli.options import FILE, InputOptions, input_options, overwrite_option
from streambss.engine.modes import listed_modes


@click.command()
@click.argument("clean")
@click.option("--coordinates", type=FILE, required=True, help="A table of time_s and each coordinate.")
@click.option("--name", required=True, metavar="NAME", help="Under which the source will be published.")
@click.option("--out", type=FILE, required=True, help="The profile, for --profile.")
@click.option("--mode", metavar="MODE", help=f"{listed_modes(giving_sound=False)}.  [default: by the input]")
@input_options
@overwrite_option
def calibrate(
    clean: str,
    coordinates: Path,
    name: str,
    out: Path,
    mode: str | None,
    table: InputOptions,
    overwrite: bool,
) -> None:
    """Make a source's profile from a take in which it is alone.

    CLEAN is sound or a table. --coordinates gives the source's trajectory during it, in the
    coordinates that your consumer knows.
    """
    from streambss.cli.inputs import open_file
    from streambss.engine import profile as profiles
    from streambss.io.sources.tables.table import Table
    from streambss.io.sources.trajectory_file import read_trajectory

    check_outputs([Output(out)], inputs=[clean, coordinates], overwrite=overwrite)
    time_s, states, names = read_trajectory(coordinates, table.decimal, table.dates)
    with open_file(clean, table, None, is_whole=True) as source:
        blocks = (block.samples for block in source.blocks(2**16 // source.channels))
        first = next(blocks)
        profile = profiles.calibrate(
            chain([first], blocks),
            rate_hz=source.rate_hz,
            time_s=time_s - (source.began_s if isinstance(source, Table) else 0),
            states=states,
            name=name,
            coordinates=names,
            mode=mode or source.mode,
        )
    profile.save(out)
    for note in source.notes:
        click.echo(f"{clean}: {note}", err=True)
    seconds = len(profile.known) / profile.row_rate_hz
    click.echo(f"wrote {name} ({', '.join(map(repr, names))}) to {out}, from {seconds:.0f} s", err=True)
