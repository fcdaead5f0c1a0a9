"""From a source through the engine to sinks. The only threads and processes."""
