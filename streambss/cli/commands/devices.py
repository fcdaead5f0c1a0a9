import click


@click.command()
def devices() -> None:
    """List the input devices. A star marks the default."""
    from streambss.io.sources.microphone import portaudio
    from streambss.io.sources.microphone.devices import input_devices

    for device in portaudio.call(input_devices):
        star = "*" if device.is_default else " "
        figures = f"{device.real_channels} channel(s), {device.rate_hz:g} Hz"
        click.echo(f"{star}{device.number:3}  {device.label}  ({figures})")
