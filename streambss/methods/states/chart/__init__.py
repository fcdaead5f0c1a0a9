"""Coordinates on the surface that the measurements lie on, by slow feature analysis."""
