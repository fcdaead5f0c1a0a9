"""The error that users are meant to read."""


class StreambssError(ValueError):
    """Bad input or a missing resource. The message is one line with the cause and the remedy."""
