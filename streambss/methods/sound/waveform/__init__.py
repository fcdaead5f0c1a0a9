"""Sounds that were mixed sample by sample, through an unknown nonlinearity."""
