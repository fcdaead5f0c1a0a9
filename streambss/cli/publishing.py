"""From the options to a publisher."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from streambss.cli.options import PublishOptions
from streambss.core.errors import StreambssError
from streambss.io.network.endpoint import default_endpoint
from streambss.io.network.keys import server_keys_of
from streambss.io.network.publisher import Publisher, publishing


def open_publisher(
    options: PublishOptions, lossless: bool, stopping: Callable[[], bool]
) -> AbstractContextManager[Publisher]:
    if bool(options.key) != bool(options.allowed):
        raise StreambssError("encrypting takes both --key, your own, and --allow for each subscriber's")
    server_keys = server_keys_of(options.key, options.allowed) if options.key else None
    endpoint = options.endpoint or default_endpoint()
    return publishing(
        endpoint,
        lossless=lossless,
        server_keys=server_keys,
        unencrypted=options.unencrypted,
        stopping=stopping,
    )
