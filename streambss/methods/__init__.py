"""Ways to separate, behind one protocol."""
