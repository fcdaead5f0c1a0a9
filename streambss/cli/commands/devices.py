import click


@click.command()
def devices() -> None:
    """List the input devices. A star marks the default."""
    from streambss.io.sources.microphone import input_devices

    for device in input_devices():
        star = "*" if device.is_default else " "
        click.echo(
            f"{star}{device.number:3}  {device.name}  ({device.channels} channel(s), {device.rate_hz:g} Hz)"
        )
