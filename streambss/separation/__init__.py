"""The mathematics of a rebuild: pure functions of the statistics."""
