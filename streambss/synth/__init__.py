"""Mixtures with known sources, and their scores."""
