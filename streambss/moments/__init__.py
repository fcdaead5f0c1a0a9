"""Fixed-size statistics of the stream, updated as rows arrive."""
