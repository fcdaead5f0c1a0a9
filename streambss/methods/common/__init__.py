"""What methods share: streaming, playing and testing sound, and matching sources between models."""
