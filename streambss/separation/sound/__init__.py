"""Separating sounds and testing the result, as pure functions."""
