"""From σ to a consumer's own coordinates, by matching a source to a reference recording of it."""
