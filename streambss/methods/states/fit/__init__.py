"""Step 4 and the map σ: group the coordinates into sources, fit σ, and select the best model."""
