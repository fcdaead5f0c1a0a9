from pathlib import Path

import click

from streambss.cli.files import Output, check_outputs
from streambss.cli.options import FILE


@click.command()
@click.argument("name", type=FILE)
def keys(name: Path) -> None:
    """Make NAME.key, to hand out, and NAME.key_secret, to keep: for streams between machines.

    Each side makes its own pair. The publisher gives --key with its secret, and --allow for each
    subscriber's public key. A subscriber gives --key with its secret, and --server-key.
    """
    from streambss.io.network.keys import PUBLIC, SECRET, make_keys

    public, secret = (name.with_name(name.name + suffix) for suffix in (PUBLIC, SECRET))
    check_outputs([Output(public), Output(secret)], overwrite=None)
    make_keys(name)
    click.echo(f"wrote {public}, and {secret}, which only you should have", err=True)
